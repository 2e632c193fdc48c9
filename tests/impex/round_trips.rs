//! Whatever impex exports, it imports.

use calamine::{Data, Reader, Xlsx, open_workbook};
use rust_xlsxwriter::Workbook;
use serde_json::json;

use crate::support::{Ran, Sandbox, on_all, on_both, sample};

/// Each sheet's name and rows.
type Sheets = Vec<(String, Vec<Vec<Data>>)>;

const FORMATS: [&str; 5] = ["xml", "csv", "xlsx", "json", "jsonl"];

/// Each shipped pipeline, with the name of its sample.
fn shipped() -> Vec<(String, String)> {
    let files = std::fs::read_dir(sample("")).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let with_pipeline = |file: String| match file.as_str() {
        "product-categories.xml" => None,
        "price-lists.csv" => Some(("price-lists-csv".into(), file)),
        _ => Some((file.split('.').next()?.into(), file)),
    };
    files.filter_map(with_pipeline).collect()
}

/// All that is stored, with references by their targets' keys and no ids.
fn contents(sandbox: &Sandbox, pipeline: &str) -> String {
    sandbox.write("all.json", "{% block record %}{{ record }}\n{% endblock %}");
    sandbox.impex(&format!("export {pipeline} --template all.json")).succeeds().stdout
}

fn run(sandbox: &Sandbox, pipeline: &str, file: &str, mode: &str) -> Ran {
    sandbox.impex(&format!("run {pipeline} {file} --mode {mode} --json --param now=2025-01-01T00:00:00Z"))
}

fn prepared_for(pipeline: &str, sandbox: Sandbox) -> Sandbox {
    if pipeline == "member-products" {
        run(&sandbox, "member-line-codes", &sample("member-line-codes.csv"), "UPDATE").succeeds();
    }
    sandbox
}

/// Exports a sample, and loads that into an empty database and into the one that it came from.
fn check_round_trips(kind: &Sandbox, pipeline: &str, file: &str, formats: &[&str]) {
    let first = prepared_for(pipeline, kind.sibling());
    run(&first, pipeline, &sample(file), "UPDATE");
    let expected = contents(&first, pipeline);
    let sizes = |sandbox: &Sandbox| Vec::from_iter(sandbox.data().into_iter().map(|(table, rows)| (table, rows.len())));
    for format in formats {
        let out = first.path(&format!("out.{format}")).display().to_string();
        let export = first.impex(&format!("export {pipeline} -o {out} --json")).succeeds().json;
        assert!(export["exported"].as_i64() > Some(0), "{export}");
        // Intershop's CSV form has only a part of a price list.
        let is_whole = (pipeline, *format) != ("price-lists", "csv");
        let again = run(&first, pipeline, &out, if is_whole { "REPLACE" } else { "UPDATE" }).succeeds().json;
        assert_eq!(again["records"]["read"], again["records"]["unchanged"], "{pipeline} as {format}: {again}");
        if is_whole {
            assert_eq!(export["notices"], json!([]), "{pipeline} as {format}");
            let second = prepared_for(pipeline, kind.sibling());
            run(&second, pipeline, &out, "UPDATE").succeeds();
            assert_eq!(expected, contents(&second, pipeline), "{pipeline} as {format}");
            assert_eq!(sizes(&first), sizes(&second));
        }
    }
}

#[test]
fn every_shipped_pipeline_reads_its_own_export_in_every_format() {
    for (pipeline, file) in shipped() {
        check_round_trips(&Sandbox::sqlite(), &pipeline, &file, &FORMATS);
    }
}

#[test]
fn every_shipped_pipeline_reads_its_own_export_from_a_server() {
    for server in [Sandbox::postgres(), Sandbox::mysql()].iter().flatten() {
        for (pipeline, file) in shipped() {
            check_round_trips(server, &pipeline, &file, &[file.rsplit('.').next().unwrap()]);
        }
    }
}

fn read_sheets(sandbox: &Sandbox) -> Sheets {
    let mut book: Xlsx<_> = open_workbook(sandbox.path("out.xlsx")).unwrap();
    book.worksheets().into_iter().map(|(name, range)| (name, range.rows().map(Vec::from).collect())).collect()
}

/// Saves the exported workbook as another program would, after an edit, and imports it.
fn import_edited(sandbox: &Sandbox, options: &str, edit: impl FnOnce(&mut Sheets)) -> Ran {
    let mut sheets = read_sheets(sandbox);
    edit(&mut sheets);
    let mut book = Workbook::new();
    for (name, rows) in sheets {
        let sheet = book.add_worksheet().set_name(name).unwrap();
        for (row, column, cell) in
            (0..).zip(&rows).flat_map(|(row, cells)| (0..).zip(cells).map(move |(column, cell)| (row, column, cell)))
        {
            match cell {
                Data::Empty => {}
                Data::Float(number) => _ = sheet.write(row, column, *number).unwrap(),
                Data::Bool(flag) => _ = sheet.write(row, column, *flag).unwrap(),
                other => _ = sheet.write(row, column, other.to_string()).unwrap(),
            }
        }
    }
    book.save(sandbox.path("edited.xlsx")).unwrap();
    sandbox.impex(&format!("run products edited.xlsx --json --mode {options}"))
}

fn sheet<'a>(sheets: &'a mut Sheets, name: &str) -> &'a mut Vec<Vec<Data>> {
    &mut sheets.iter_mut().find(|(other, _)| other == name).unwrap().1
}

fn replace_cell(rows: &mut [Vec<Data>], old: Data, new: Data) {
    *rows.iter_mut().flatten().find(|cell| **cell == old).unwrap() = new;
}

fn export_products(sandbox: &Sandbox) {
    run(sandbox, "products", &sample("products.xml"), "UPDATE").succeeds();
    sandbox.impex("export products -o out.xlsx").succeeds();
}

#[test]
fn a_workbook_survives_sorting_and_one_edited_cell_changes_one_value() {
    on_all(|sandbox| {
        export_products(sandbox);
        let prices = read_sheets(sandbox).into_iter().find(|(name, _)| name == "product_list_price").unwrap().1;
        assert_eq!(prices[0][..2], ["product.sku", "currency"].map(|heading| Data::String(heading.into())));
        let reverse = |sheets: &mut Sheets| {
            sheets
                .iter_mut()
                .for_each(|(_, rows)| rows.split_first_mut().into_iter().for_each(|(_, below)| below.reverse()))
        };
        import_edited(sandbox, "REPLACE", reverse).is(0, "5 unchanged").has_no_notice();
        let edit = |sheets: &mut Sheets| replace_cell(sheet(sheets, "product_list_price"), 34.9.into(), 35.5.into());
        let edited = import_edited(sandbox, "UPDATE", edit).is(0, "1 updated, 4 unchanged");
        assert_eq!(edited.json["scorecard"]["changes"], json!({"product_list_price.amount": 1}));
    });
}

#[test]
fn a_column_or_sheet_that_was_taken_out_leaves_its_data_alone() {
    let sandbox = Sandbox::sqlite();
    export_products(&sandbox);
    let before = sandbox.data();
    for name in read_sheets(&sandbox).into_iter().map(|(name, _)| name).filter(|name| !name.starts_with("impex_")) {
        import_edited(&sandbox, "UPDATE", |sheets| sheets.retain(|(other, _)| *other != name)).succeeds();
        assert_eq!(sandbox.data(), before, "without {name}");
    }
    let keep_key = |sheets: &mut Sheets| sheet(sheets, "product").iter_mut().for_each(|row| row.truncate(1));
    import_edited(&sandbox, "UPDATE", keep_key).is(0, "5 unchanged");
    let drop_key = |sheets: &mut Sheets| sheet(sheets, "product_text").iter_mut().for_each(|row| _ = row.remove(0));
    import_edited(&sandbox, "UPDATE", drop_key).fails(1, "the sheet `product_text` lacks `product.sku`");
}

#[test]
fn a_bad_cell_rejects_its_record_and_a_row_without_a_record_is_told() {
    let sandbox = Sandbox::sqlite();
    export_products(&sandbox);
    let text = |text: &str| Data::String(text.into());
    let spoil = |sheets: &mut Sheets| replace_cell(sheet(sheets, "product_list_price"), 34.9.into(), text("dear"));
    let rejects = import_edited(&sandbox, "UPDATE", spoil).is(3, "4 unchanged, 1 rejected").path("rejects");
    std::fs::rename(rejects, sandbox.path("rejects.xlsx")).unwrap();
    sandbox.impex("run products rejects.xlsx --mode UPDATE --json").is(3, "1 rejected");
    std::fs::copy(sandbox.path("rejects.xlsx"), sandbox.path("out.xlsx")).unwrap();
    let mend = |sheets: &mut Sheets| replace_cell(sheet(sheets, "product_list_price"), text("dear"), 40.0.into());
    import_edited(&sandbox, "UPDATE", mend).is(0, "1 updated");
    let mistype = |sheets: &mut Sheets| {
        mend(sheets);
        replace_cell(sheet(sheets, "product_text"), text("POT-BLUE"), text("POT-BLU"));
    };
    let notices = import_edited(&sandbox, "UPDATE", mistype).notices();
    assert!(notices.contains("1 row of the sheet `product_text` cannot be read"), "{notices}");
}

#[test]
fn an_export_in_another_unit_refers_to_that_unit() {
    const LINKS: &str = "SELECT DISTINCT p.domain, t.domain FROM product_link l
                         JOIN product p ON p.id = l.product_id JOIN product t ON t.id = l.target_id";
    on_both(|sandbox| {
        run(sandbox, "products", &sample("products.xml"), "UPDATE --unit first").succeeds();
        for format in FORMATS {
            sandbox.impex(&format!("export products --unit first -o out.{format}")).succeeds();
            run(sandbox, "products", &format!("out.{format}"), &format!("UPDATE --unit {format}")).is(0, "5 inserted");
        }
        assert_eq!(
            sandbox.rows(LINKS),
            ["csv", "first", "jsonl", "json", "xlsx", "xml"].map(|it| format!("{it}|{it}"))
        );
    });
}

const PARTS: &str = "source = { format = 'csv', decimal = ',', split.tags = '|' }
guards.missing_fields = 'hold'
[table.part]
key = ['code']
[table.part.fields]
code = { value = 'brand ~ number', export = false }
brand = { from = 'brand', value = 'brand | upper' }
number = 'number'
weight = { type = 'float' }
[table.tag]
parent = 'part'
at = 'tags'
key = ['name']
fields.name = '.'";

#[test]
fn a_workbook_keeps_lists_with_a_key_that_is_not_exported_and_long_numbers_with_a_decimal_comma() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", PARTS);
    sandbox.load("UPDATE", "brand;number;weight;tags\na;1;0,30000000000000004;x\nb;2;2,5;y|z\n").is(0, "2 inserted");
    sandbox.impex("export p.toml -o out.xlsx").succeeds();
    let notices = run(&sandbox, "p.toml", "out.xlsx", "REPLACE").is(0, "2 unchanged").notices();
    assert!(notices.contains("it is not checked by the guard `missing_fields`"), "{notices}");
}

#[test]
fn a_text_that_mentions_the_mark_makes_no_export_of_a_file() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", PARTS);
    sandbox.load("UPDATE", "brand;number;weight;tags\na;1;1;see impex_by_name too\n").is(0, "1 inserted");
    assert_eq!(sandbox.rows("SELECT code, name FROM part, tag"), ["A1|see impex_by_name too"]);
}

#[test]
fn fields_that_share_an_element_are_not_read_back_from_xml() {
    let sandbox = Sandbox::sqlite();
    sandbox
        .write("p.toml", "source.format = 'csv'\n[table.t]\nkey = ['k']\nfields = { k = 'k', 'a b' = 'x', a_b = 'y' }");
    sandbox.load("UPDATE", "k,x,y\n1,2,3\n").succeeds();
    sandbox.impex("export p.toml -o out.xml").succeeds();
    run(&sandbox, "p.toml", "out.xml", "UPDATE").fails(2, "`a b` and `a_b` have the same name");
}
