use crate::support::{Sandbox, on_both};

const ITEM: &str = "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', name = 'Product Name' }";

#[test]
fn a_file_as_people_save_it_gives_the_same_rows_as_the_clean_one() {
    let clean = "sku,Product Name\n00601,Tée\nB,\"x, y\"\n";
    let utf_16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        "\u{feff}sku;Product Name\r\n00601;Tée\r\nB;x, y\r\n",
        "PRODUCT_NAME\t SKU \rTée\t00601\rx, y\tB",
        "sep=|\nsku|product name\n\n00601|Tée\n|\nB|x, y\n\n",
        "Price list, spring\n\nsku,Product Name,,\n00601,Tée\nB,\"x, y\",,\n",
    ];
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ITEM);
    sandbox.load("REPLACE", clean).is(0, "2 inserted");
    for bytes in texts.map(str::as_bytes).into_iter().chain([&utf_16[..]]) {
        sandbox.write("in.csv", bytes);
        sandbox.impex("run p.toml in.csv --mode REPLACE --json").is(0, "2 unchanged");
    }
}

#[test]
fn a_malformed_row_costs_no_other() {
    let rows: [&[u8]; 6] = [b"B,one,too many", b"B", b"B,\"stray", b"B,\"half\" way", b"B,caf\xe9", b"B,a\0b"];
    on_both(|sandbox| {
        sandbox.write("p.toml", ITEM);
        sandbox.load("UPDATE", "sku\nA\nC\nD\n");
        for (number, row) in rows.iter().enumerate() {
            let rest = format!("\nC,\"quoted {number}\"\nD,3.5\" disk {number}\n");
            sandbox
                .write("in.csv", [format!("sku,Product Name\nA,{number}\n").as_bytes(), row, rest.as_bytes()].concat());
            let errors =
                sandbox.impex("run p.toml in.csv --mode UPDATE --json").is(3, "3 updated, 1 rejected").errors();
            assert!(errors.len() == 1 && errors[0].starts_with("3|item|"), "{errors:?}");
        }
    });
}

#[test]
fn a_row_just_over_the_size_limit_is_rejected_alone() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ITEM);
    let file = format!("sku,Product Name\nA,a\nB,{}\nC,c\n", "x".repeat(1 << 20));
    sandbox.load("UPDATE --set MaxRecordSize=1", &file).is(3, "2 inserted, 1 rejected").says("MaxRecordSize");
}

#[test]
fn a_file_with_other_headings_says_what_it_has() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ITEM);
    sandbox.load("UPDATE", "article,title\n1,x\n").is(1, "").says("the file starts with: article, title");
}

#[test]
fn a_dot_is_not_taken_for_a_decimal_mark_beside_decimal_commas() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', price = { type = 'decimal' } }");
    let file = "sku;price\nA;1.234\nB;12,50\n";
    sandbox.load("UPDATE", file).is(3, "1 inserted, 1 rejected").says("source.decimal");
    sandbox.load("UPDATE --source decimal=,", file).is(0, "1 inserted, 1 unchanged");
    assert_eq!(sandbox.rows("SELECT price FROM item"), ["12.5", "1234"]);
}

#[test]
fn a_decimal_comma_counts_wherever_it_stands_in_a_field_of_numbers() {
    let fields = "sku = 'sku', note = 'note', price = { type = 'decimal' }, weight = { type = 'float', from = 'weight', value = 'weight | trim' }";
    let filler: String = (0..1500).map(|number| format!("F{number},,20,1\n")).collect();
    let file = |last: &str| format!("sku,note,price,weight\nA,,1.250,1\nB,,1,1.250\n{filler}{last}");
    let cases = [
        (file("Z,,\"12,50\",1\n"), true),
        (file("Z,,1,\"-1,5e-3 \""), true),
        (file("Z,,12|50,1\n").replace(',', ";").replace('|', ","), true),
        (file("Z,\"12,50\",1,1\n"), false),
        (file("Z,,\"1,234.5\",1\n"), false),
    ];
    for (text, is_unclear) in cases {
        let utf_16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let (exit, counts) = if is_unclear { (3, "1501 inserted, 2 rejected") } else { (0, "1503 inserted") };
        for (bytes, options) in [(text.as_bytes(), ""), (&utf_16, " --set BatchSize=7 --set Validator.NumberThreads=3")]
        {
            let sandbox = Sandbox::sqlite();
            sandbox.write("p.toml", format!("[table.item]\nkey = ['sku']\nfields = {{ {fields} }}"));
            sandbox.write("in.csv", bytes);
            sandbox.impex(&format!("run p.toml in.csv --mode UPDATE --json{options}")).is(exit, counts);
        }
    }
}

#[test]
fn each_file_has_decimal_commas_of_its_own_and_so_have_its_chunks() {
    let Some(sandbox) = Sandbox::postgres() else { return };
    sandbox.write("p.toml", "chunked = true\n[table.t]\nkey = ['k']\nfields = { k = 'k', n = { type = 'decimal' } }");
    let filler: String = (0..1500).map(|number| format!("F{number},20\n")).collect();
    sandbox.write("commas.csv", format!("k,n\nA,1.250\n{filler}Z,\"12,50\"\n"));
    sandbox.write("points.csv", "k,n\nB,1.250\n");
    let _worker = sandbox.serve();
    let ran = sandbox.impex("submit p.toml commas.csv points.csv --mode UPDATE --set ChunkSize=500 --wait --json");
    let ran = ran.is(3, "1502 inserted, 1 rejected");
    assert_eq!(ran.errors(), ["2|t|A|n|1.250|invalid_value"]);
    assert_eq!(ran.json["passes"][0]["chunks"], 3);
}

#[test]
fn headings_of_one_pattern_become_a_list() {
    let sandbox = Sandbox::sqlite();
    let texts = "[table.text]\nparent = 'item'\nat = 'locale'\nkey = ['locale']\nfields = { locale = '@locale', name = 'name', note = 'note' }";
    sandbox.write("p.toml", format!("source.columns = ['name-{{locale}}', 'note-{{locale}}']\n{ITEM}\n{texts}"));
    sandbox.load("UPDATE", "sku,name-en,note-de,name-de,name-fr\nA,pot,blau,Kanne,\n").is(0, "1 inserted");
    sandbox.load("UPDATE", "sku,note-de\nA,\n").is(0, "1 updated");
    assert_eq!(sandbox.rows("SELECT locale, name, note FROM text"), ["de|Kanne|-", "en|pot|-"]);
}

const PRICED: &str = "[table.t]\nkey = 'sku'\nfields = { sku = 'sku', name = 'name', price.type = 'decimal' }";

#[test]
fn rows_under_other_headings_are_never_taken_or_left_in_silence() {
    let sandbox = Sandbox::with(PRICED);
    for text in ["sku,name\nA,a\nB,b\nsku,name,price\nD,d,1\n", "A,a,1\nsku,name,price\nD,d,1\n"] {
        sandbox.load("UPDATE --prune", text).fails(1, "above the headings");
    }
    sandbox.load("UPDATE", "Prices,as of,2025\nsku,price,name\nD,1,d\n").has_no_notice();
    for text in [
        "Price list,2025\nsku,price\nD,1\n",
        "Sorted by:,SKU,\nDate:,today,\nsku,price\nD,1\n",
        "sku,name,unit\nD,Name,SKU\n",
    ] {
        assert!(!sandbox.load("UPDATE", text).succeeds().notices().contains("above the headings"));
    }
    for text in ["sku,name\nA,Lamp\nNAME,SKU\nDesk,B\n", "sku,name,price\nA,Lamp,1\nean,sku,price\n4001,B,2\n"] {
        sandbox.load("UPDATE", text).fails(1, "other headings start here");
    }
    assert_eq!(sandbox.rows("SELECT sku FROM t"), ["A", "D"]);
}

#[test]
fn a_broken_cell_and_a_chance_sum_store_and_lose_nothing() {
    let sandbox = Sandbox::with(PRICED);
    sandbox.load("UPDATE", "sku,name\nA,\"one\nB,two\nsay \"hi\" there\"\nC,c\n").is(3, "1 inserted, 1 rejected");
    sandbox.load("UPDATE", "sku, name\nA, \"one\nB,two, more\"\n").is(3, "2 rejected");
    sandbox.load("UPDATE", "sku,name,price\nD,,5\nSUM 41,,5\nE,,7\n").is(3, "2 inserted, 1 rejected");
    sandbox.load("UPDATE", &format!("sku;name\nF;{}\n", "x,".repeat(17_000))).is(0, "1 inserted");
    assert_eq!(sandbox.rows("SELECT sku FROM t"), ["C", "D", "E", "F"]);
}

#[test]
fn a_reject_file_has_every_column_and_a_name_of_its_own() {
    let sandbox = Sandbox::with(PRICED);
    let ran = sandbox.load("UPDATE", "sku,price,impex_guarded,name\nA,x,,Lamp\n");
    assert!(ran.file("rejects").starts_with("sku,price,name,impex_error\nA,x,Lamp,"));
    for name in ["a/x.csv", "b/x.csv", "2-x.csv"] {
        sandbox.write(name, "sku,price\nA,x\n");
    }
    let ran = sandbox.impex("run p.toml a/x.csv b/x.csv 2-x.csv --mode UPDATE --json");
    assert_eq!(
        ran.json["files"]["rejects"].as_array().unwrap().iter().collect::<std::collections::HashSet<_>>().len(),
        3
    );
    sandbox.write("wide.csv", format!("sku,{}\nA,1\n", "x".repeat(70_000)));
    sandbox.impex("run p.toml wide.csv --mode UPDATE").succeeds();
}
