use std::io::Read;

use serde_json::json;

use crate::support::{Sandbox, on_both, sample};

const FLAT: &str = "[table.t]\nkey = ['unit', 'k']\nfields = { unit = { param = 'unit' }, k = 'k', v = 'v', n = { type = 'decimal' } }";

#[test]
fn awkward_text_comes_back_from_every_format() {
    let pieces = [
        "=", "+", "-", "@", "'", "\"", ",", ";", "|", "\t", "\n", "\r", "\r\n", " ", "<b>", "&amp;", "]]>", "\\", "ä",
        "€", "😀", "007", "1e5", "x", "_x000D_", "\u{a0}", "\u{85}",
    ];
    let mut random = fastrand::Rng::with_seed(8);
    let mut text = || (0..random.usize(1..6)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
    let flat: Vec<_> =
        (0..300).map(|k| json!({"k": format!("{}{k}", text()), "v": text(), "n": f64::from(k - 150) / 8.0})).collect();
    let nested: Vec<_> = (0..100).map(|k| json!({"@k": format!("{}{k}", text()), "v": text(), "notes": {"note": [{"@by": text(), "#text": format!("{}x", text())}, "y"]}})).collect();
    let descriptor = "[table.t]\nat = 'item'\nkey = ['k']\nfields = { k = '@k', v = 'v' }\n[table.note]\nparent = 't'\nat = 'notes/note'\nfields = { by = '@by', text = '.' }";
    on_both(|sandbox| {
        for (descriptor, records, files) in [
            (FLAT, json!(flat), ["o.csv", "o.xlsx", "o.jsonl"]),
            (descriptor, json!({"item": nested}), ["o.xml", "o.json", "o.jsonl"]),
        ] {
            let sandbox = sandbox.sibling();
            sandbox.write("p.toml", descriptor);
            sandbox.write("in.json", records.to_string());
            let count =
                sandbox.impex("run p.toml in.json --mode UPDATE --json").succeeds().json["records"]["inserted"].clone();
            for file in files {
                sandbox.impex(&format!("export p.toml -o {file} --indent")).succeeds();
                let again =
                    sandbox.impex(&format!("run p.toml {file} --mode REPLACE --dry-run --diff")).succeeds().stdout;
                assert!(again.starts_with("\nDry run"), "{file}: {again}");
                sandbox.impex(&format!("run p.toml {file} --mode REPLACE --json")).is(0, &format!("{count} unchanged"));
            }
        }
    });
}

#[test]
fn a_csv_cell_never_runs_as_a_formula_unless_it_is_raw() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", FLAT);
    sandbox.load("UPDATE", "k,v,n\nb,=1+1,-2\na,plain,\n").succeeds();
    assert_eq!(sandbox.impex("export p.toml").stdout, "k,v,n,impex_guarded\na,plain,,\nb,'=1+1,-2,\n");
    assert_eq!(sandbox.impex("export p.toml --raw").stdout, "k,v,n\na,plain,\nb,=1+1,-2\n");
    assert_eq!(sandbox.impex("export p.toml --where k=a").stdout, "k,v,n\na,plain,\n");
}

#[test]
fn records_are_selected_by_unit_by_value_and_by_run() {
    on_both(|sandbox| {
        sandbox.write("p.toml", FLAT);
        sandbox.impex("export p.toml").fails(1, "import a file first");
        sandbox.load("UPDATE", "k,v,n\nc,x,1\na,x,2\nb,,1\n").succeeds();
        sandbox.load("UPDATE --unit other", "k,v\nz,x\n").succeeds();
        let keys = |options: &str| {
            sandbox
                .impex(&format!("export p.toml {options}"))
                .succeeds()
                .stdout
                .lines()
                .skip(1)
                .map(|line| &line[..1])
                .collect::<String>()
        };
        assert_eq!(
            ["", "--unit other", "--where v=x", "--where v=x --where t.n=1.0", "--where v=", "--since 1"].map(keys),
            ["abc", "z", "ac", "c", "b", ""]
        );
        sandbox.load("UPDATE", "k,v\na,x\nb,y\nd,y\n").succeeds();
        assert_eq!(["--since 1", "--since 3", "--since 10"].map(keys), ["bd", "bd", ""]);
        sandbox.impex("export p.toml --where w=1").fails(2, "no record has a field `w`");
        sandbox.load("UPDATE --set History=off", "k,v\na,y\n").succeeds();
        sandbox.impex("export p.toml --since 1").fails(1, "has no history");
    });
}

#[test]
fn a_file_is_encoded_and_compressed_and_appears_whole_or_not_at_all() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", FLAT);
    sandbox.load("UPDATE", "k,v,n\na,Grüße,1.5\nb,茶,\n").succeeds();
    sandbox
        .impex("export p.toml -o o.csv.gz --where k=a --encoding windows-1252 --source decimal=, --source delimiter=;")
        .succeeds();
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(sandbox.path("o.csv.gz")).unwrap())
        .read_to_end(&mut bytes)
        .unwrap();
    assert_eq!(bytes, b"k;v;n\na;Gr\xfc\xdfe;1,5\n");
    sandbox.impex("export p.toml -o wide.csv --encoding utf-16le").succeeds();
    sandbox.impex("run p.toml wide.csv --mode UPDATE --json").is(0, "2 unchanged");
    sandbox.impex("export p.toml -o o.xml --encoding windows-1252 --where k=b").succeeds();
    assert!(sandbox.read("o.xml").contains("<v>&#33590;</v>"));

    sandbox.write("out/o.csv", "earlier");
    sandbox.impex("export p.toml -o out/o.csv --encoding windows-1252").fails(1, "it has no `茶`");
    assert_eq!((sandbox.read("out/o.csv").as_str(), sandbox.path("out").read_dir().unwrap().count()), ("earlier", 1));
}

#[test]
fn a_template_is_escaped_for_its_format() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", FLAT);
    sandbox.load("UPDATE", "k,v\na,\"=<\"\",\"\n").succeeds();
    for (extension, value) in [("xml", "=&lt;&#34;,"), ("json", r#""=<\",""#), ("csv", r#""'=<"",""#), ("txt", "=<\",")]
    {
        sandbox.write(&format!("t.{extension}"), "{% block head %}[{% endblock %} {% block record %}{{ record.v }}{% endblock %} {% block foot %}]{{ count }}{% endblock %}");
        assert_eq!(
            sandbox.impex(&format!("export p.toml --template t.{extension}")).succeeds().stdout,
            format!("[{value}]1")
        );
    }
    sandbox.write("none.txt", "{{ record.v }}");
    sandbox.impex("export p.toml --template none.txt").fails(2, "has no block `record`");

    sandbox.impex(&format!("run products {} --mode UPDATE", sample("products.xml"))).succeeds();
    let feed =
        sandbox.impex("export products --template google-merchant --param shop=https://tea.example").succeeds().stdout;
    assert!(
        feed.starts_with("<?xml")
            && feed.ends_with("</rss>\n")
            && feed.contains("<g:link>https://tea.example/products/POT-BLUE</g:link>"),
        "{feed}"
    );
    assert!(regex::Regex::new(r"<g:price>\d+\.\d\d [A-Z]{3}</g:price>").unwrap().is_match(&feed), "{feed}");
}

#[test]
fn check_names_a_field_that_cannot_be_run_backwards_and_the_descriptor_can_say_how() {
    let sandbox = Sandbox::sqlite();
    let descriptor = "[table.t]\nkey = ['k']\nfields.k = 'k'\nfields.price = { from = 'cents', value = 'price | int / 100', type = 'decimal' }";
    sandbox.write("p.toml", descriptor);
    sandbox.impex("check p.toml").succeeds().says("p.toml:4: `price` of `t` is not exported");
    sandbox.load("UPDATE", "k,cents\na,1999\n").succeeds();
    assert_eq!(sandbox.impex("export p.toml").says("is not exported").stdout, "k\na\n");
    sandbox.write("p.toml", descriptor.replace("type =", "export = 'price * 100', type ="));
    assert_eq!(
        (sandbox.impex("check p.toml").stderr.as_str(), sandbox.impex("export p.toml").stdout.as_str()),
        ("", "k,cents\na,1999\n")
    );
}

#[test]
fn headings_of_a_pattern_follow_the_records() {
    let sandbox = Sandbox::sqlite();
    let texts =
        "[table.text]\nparent = 't'\nat = 'locale'\nkey = ['locale']\nfields = { locale = '@locale', name = 'name' }";
    sandbox.write(
        "p.toml",
        format!(
            "source = {{ fold = 'k', columns = ['name-{{locale}}'] }}\n[table.t]\nkey = ['k']\nfields.k = 'k'\n{texts}"
        ),
    );
    let file = "k,name-de,name-en\na,Tee,\nb,Topf,Pot\n";
    sandbox.load("UPDATE", &format!("{file}b,,\n")).succeeds();
    assert_eq!(sandbox.impex("export p.toml").stdout, file);
}

#[test]
fn records_that_share_rows_are_written_together_or_named_by_check() {
    let sandbox = Sandbox::sqlite();
    let head = "[table.head]\nkey = ['number']\nonce_per = 'Order'\nwhen = 'number'\nfields = { number = 'Order', customer = 'Customer' }\n[table.line]\nkey = ['head_id', 'sku']\nfields.sku = 'SKU'";
    sandbox.write("p.toml", format!("{head}\nfields.head_id = {{ lookup = 'head', match.number = 'Order' }}"));
    let file = "Order,Customer,SKU\n1,a,x\n1,a,y\n2,b,x\n,,z\n";
    sandbox.load("UPDATE", file).succeeds();
    assert_eq!(sandbox.impex("export p.toml").stdout, file);
    sandbox.write("p.toml", format!("{head}\nfields.head_id = 'Order'"));
    sandbox.impex("check p.toml --db other.db").says("`line` is exported apart from `head`");
}

#[test]
fn a_parameter_in_the_key_selects_the_records() {
    let sandbox =
        Sandbox::with("[table.t]\nkey = ['supplier', 'k']\nfields = { supplier.param = 'supplier', k = 'k', n = 'n' }");
    sandbox.load("UPDATE --param supplier=A", "k,n\nX,1\n").succeeds();
    sandbox.load("UPDATE --param supplier=B", "k,n\nX,2\n").succeeds();
    assert_eq!(sandbox.impex("export p.toml --param supplier=A").succeeds().stdout, "k,n\nX,1\n");
    sandbox.impex("export p.toml").succeeds().says("every `supplier` are mixed");
}

#[test]
fn a_nested_record_is_found_under_any_spelling_that_the_database_joins() {
    let sandbox = Sandbox::with(
        "[table.list]\nat = 'list'\nid = false\nkey = 'code'\nfields.code = '@code'\n[table.entry]\nat = 'list/entry'\nkey = ['list', 'sku']
         fields = { sku = '@sku', list = { lookup = 'list', match.code = '../@code' } }",
    );
    sandbox.execute(
        "CREATE TABLE list (code text COLLATE NOCASE PRIMARY KEY); INSERT INTO list VALUES ('A'), ('B');
         CREATE TABLE entry (id ID, list text COLLATE NOCASE, sku text); INSERT INTO entry (list, sku) VALUES ('a', '1'), ('A', '2'), ('B', '3')",
    );
    assert_eq!(sandbox.impex("export p.toml").succeeds().stdout.matches("<entry").count(), 3);
}

#[test]
fn what_a_file_cannot_say_is_told() {
    let tree = "{ lookup = 'node', match.name = 'path', missing = 'create', tree = { separator = '/', parent_column = 'up' } }";
    let sandbox = Sandbox::with(&format!(
        "[table.t]\nkey = 'k'\nfields = {{ k = 'k', 'łącze' = 'łącze', at.type = 'timestamp', node_id = {tree} }}"
    ));
    sandbox.execute(
        "CREATE TABLE node (id ID, name text, up integer); INSERT INTO node VALUES (1, 'Music', NULL), (2, 'AC/DC', 1), (3, 'Pop', 1);
         CREATE TABLE t (id ID, k text, łącze text, at datetime, node_id integer);
         INSERT INTO t VALUES (1, 'A', '¥5', '2024-01-05 10:00:00', 2), (2, 'B', NULL, NULL, 9), (3, 'C', NULL, NULL, 3)",
    );
    assert!(sandbox.impex("export p.toml").says("lacks 2 references").stdout.contains("Music/Pop"));
    assert_eq!(sandbox.impex("export p.toml --where at=2024-01-05T10:00:00Z").stdout.lines().count(), 2);
    sandbox.impex("export p.toml --format xml --encoding windows-1252 -o o.xml").fails(1, "it has no `ł`");
    sandbox.write("k.toml", "[table.t]\nkey = 'k'\nfields = { k = 'k', 'łącze' = 'n' }");
    sandbox.impex("export k.toml --encoding shift_jis -o o.csv").fails(1, "it has no `¥`");
    sandbox.execute("UPDATE t SET łącze = x'ff00'");
    sandbox.impex("export p.toml -o o.json").fails(1, "binary data");

    let sandbox = Sandbox::with(
        "source.columns = ['name-{locale}']\n[table.t]\nkey = 'k'\nfields.k = 'k'
         [table.text]\nparent = 't'\nat = 'locale'\nkey = 'locale'\nfields = { locale = '@locale', name = 'name' }",
    );
    sandbox.load("UPDATE", "k,name-de\nA,Lampe\n").succeeds();
    sandbox.execute("UPDATE text SET locale = NULL");
    sandbox.impex("export p.toml -o o.csv").fails(1, "a heading needs it");
}

#[test]
fn a_field_may_be_called_table() {
    let table =
        |name: &str| format!("[table.{name}]\nat = '{name}'\nkey = 'k'\nfields = {{ k = '@k', table = '@table' }}\n");
    let sandbox = Sandbox::with(&(table("a") + &table("b")));
    sandbox.load("UPDATE", "<r><a k='1' table='oak'/><b k='2' table='a'/></r>").succeeds();
    for file in ["o.csv", "o.xlsx", "o.jsonl"] {
        sandbox.impex(&format!("export p.toml -o {file}")).succeeds();
        sandbox.impex(&format!("run p.toml {file} --mode UPDATE --json")).is(0, "2 unchanged");
    }
}
