//! Workbooks, as their sender sees them.

use rust_xlsxwriter::{Format, Formula, Workbook, Worksheet};

use crate::support::archives::zip;
use crate::support::{Ran, Sandbox};

const ITEM: &str =
    "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', brand = 'brand', price = { type = 'decimal' } }";
const ROWS: &str = "SELECT sku, brand, price FROM item";
const SEEN: [&str; 2] = ["00742|Norda|12.5", "B-2|Norda|80.25"];

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ITEM);
    sandbox
}

fn add_sheet<'a>(book: &'a mut Workbook, name: &str, rows: &[&[&str]]) -> &'a mut Worksheet {
    let sheet = book.add_worksheet().set_name(name).unwrap();
    for (number, row) in (0..).zip(rows) {
        sheet.write_row(number, 0, row.iter().copied()).unwrap();
    }
    sheet
}

fn load(sandbox: &Sandbox, bytes: impl AsRef<[u8]>, options: &str) -> Ran {
    sandbox.write("in.xlsx", bytes);
    sandbox.impex(&format!("run p.toml in.xlsx --mode UPDATE --json {options}"))
}

fn ods(rows: &str) -> Vec<u8> {
    let text = |text: &str| {
        format!(r#"<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>"#)
    };
    let headings = ["sku", "brand", "price"].map(text).concat();
    let table = format!(
        r#"<table:table table:name="Prices"><table:table-row>{headings}</table:table-row>{rows}</table:table>"#
    );
    let content = format!("<office:document-content>{table}</office:document-content>");
    zip(&[
        ("mimetype", b"application/vnd.oasis.opendocument.spreadsheet"),
        ("META-INF/manifest.xml", b"<manifest:manifest/>"),
        ("content.xml", content.as_bytes()),
    ])
}

#[test]
fn an_xlsx_has_merged_cells_padded_numbers_and_formulas_without_results() {
    let mut book = Workbook::new();
    let sheet = add_sheet(&mut book, "Prices", &[&["sku", "brand", "price"], &[], &[], &["B-2", "", "80.25"]]);
    let padded = Format::new().set_num_format("00000");
    sheet.merge_range(1, 0, 1, 2, "Lighting", &Format::new()).unwrap();
    sheet.write_number_with_format(2, 0, 742, &padded).unwrap().write_number(2, 2, 12.5).unwrap();
    sheet.merge_range(2, 1, 4, 1, "Norda", &Format::new()).unwrap();
    sheet.write_number_with_format(4, 0, 9, &padded).unwrap().write(4, 2, Formula::new("=C3*2")).unwrap();
    sheet.write_number(5, 0, 4_006_381_000_017_123_000.0).unwrap();
    let sandbox = sandbox();
    let ran = load(&sandbox, book.save_to_buffer().unwrap(), "").is(3, "2 inserted, 2 rejected");
    let ran = ran.says("a formula without a result").says("rounded its digits").says("line 2 is left out as a caption");
    assert_eq!(sandbox.rows(ROWS), SEEN);
    load(&sandbox, std::fs::read(ran.path("rejects")).unwrap(), "").is(3, "2 rejected").says("item 00009");
    sandbox.execute("UPDATE item SET sku = '742' WHERE sku = '00742'");
    load(&sandbox, book.save_to_buffer().unwrap(), "").is(3, "2 unchanged, 2 rejected");
}

#[test]
fn xls_and_ods_are_read_alike() {
    let content = ods(r#"<table:table-row>
        <table:table-cell office:value-type="float" office:value="742"><text:p>00742</text:p></table:table-cell>
        <table:table-cell office:value-type="string" table:number-rows-spanned="2"><text:p>Norda</text:p></table:table-cell>
        <table:table-cell office:value-type="float" office:value="12.5"/></table:table-row><table:table-row>
        <table:table-cell office:value-type="string"><text:p>B-2</text:p></table:table-cell><table:covered-table-cell/>
        <table:table-cell office:value-type="float" office:value="80.25" table:formula="of:=1"/></table:table-row>
        <table:table-row table:number-rows-repeated="1048000"><table:table-cell table:number-columns-repeated="1024"/></table:table-row>"#
        .replace("\n        ", "")
        .as_str());
    for bytes in [content, include_bytes!("../fixtures/prices.xls").into()] {
        let sandbox = sandbox();
        load(&sandbox, bytes, "").is(0, "2 inserted").has_no_notice();
        assert_eq!(sandbox.rows(ROWS), SEEN);
    }
    let number = r#"<table:table-cell office:value-type="float" office:value="1" table:number-columns-repeated="2"/>"#;
    let formula = format!(r#"<table:table-row>{number}<table:table-cell table:formula="of:=1"/></table:table-row>"#);
    load(&sandbox(), ods(&formula), "").is(3, "1 rejected").says("a formula without a result");
    let bomb = format!(r#"<table:table-row table:number-rows-repeated="9000000">{number}</table:table-row>"#);
    load(&sandbox(), ods(&bomb), "").fails(1, "up to 5000000 cells");
}

#[test]
fn further_sheets_are_read_or_named() {
    let mut book = Workbook::new();
    add_sheet(&mut book, "Lamps, small", &[&["sku", "price"], &["A", "1"]]);
    add_sheet(&mut book, "Desks", &[&["price", "sku"], &["2", "B"], &["x", "C"]]);
    add_sheet(&mut book, "Archive", &[&["sku", "brand", "price"], &["A", "Old", "9"]]).set_hidden(true);
    add_sheet(&mut book, "Notes", &[&["Prices are net."]]);
    let bytes = book.save_to_buffer().unwrap();
    let sandbox = sandbox();
    let ran = load(&sandbox, &bytes, "--prune").is(1, "1 inserted").says("nothing was pruned");
    ran.says("the sheets `Desks`, `Archive` are not read").says("the sheet `Notes` is not read");
    let all = load(&sandbox, &bytes, "--source sheet=* --source ignore=Archive,Notes --source optional=brand");
    let all = all.is(3, "1 inserted, 1 unchanged, 1 rejected").says("in.xlsx[Desks]:3").has_no_notice();
    assert_eq!(sandbox.rows(ROWS), ["A|-|1", "B|-|2"]);
    let rejects = std::fs::read(all.path("rejects")).unwrap();
    load(&sandbox, rejects, "--source sheet=archive,Desks").is(3, "1 rejected");
    load(&sandbox, &bytes, "--source sheet=archive,Desks").is(3, "1 updated, 1 unchanged, 1 rejected");
}

#[test]
fn headings_over_two_rows_answer_to_the_lowest_or_to_both() {
    let mut book = Workbook::new();
    let sheet = add_sheet(&mut book, "Prices", &[&[], &["", "net", "gross"], &["A", "10", "12"]]);
    sheet.merge_range(0, 0, 1, 0, "sku", &Format::new()).unwrap();
    sheet.merge_range(0, 1, 0, 2, "price", &Format::new()).unwrap();
    let sandbox = Sandbox::sqlite();
    sandbox
        .write("p.toml", "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', net = 'net', gross = 'price gross' }");
    load(&sandbox, book.save_to_buffer().unwrap(), "--source heading_rows=2").is(0, "1 inserted").has_no_notice();
    assert_eq!(sandbox.rows("SELECT sku, net, gross FROM item"), ["A|10|12"]);
}

#[test]
fn shared_texts_that_are_too_large_for_memory_give_the_same_cells() {
    let mut book = Workbook::new();
    let sheet = add_sheet(&mut book, "Prices", &[&["sku", "brand", "price"], &["A", " <Norda> & Co_x000D_", "1"]]);
    let sandbox = sandbox();
    let mut random = fastrand::Rng::with_seed(1);
    for row in 2..600 {
        let text: String = std::iter::repeat_with(|| random.alphabetic()).take(300).collect();
        sheet.write_row(row, 0, [format!("K{row}"), text.repeat(100)]).unwrap();
    }
    load(&sandbox, book.save_to_buffer().unwrap(), "").is(0, "599 inserted");
    assert_eq!(sandbox.rows(&format!("{ROWS} WHERE sku = 'A'")), ["A|<Norda> & Co_x000D_|1"]);
    assert_eq!(sandbox.rows("SELECT count(DISTINCT brand) FROM item WHERE length(brand) = 30000"), ["598"]);
}

#[test]
fn the_spaces_of_an_ods_count_towards_its_limit() {
    let cell = r#"<table:table-cell table:number-columns-repeated="100" office:value-type="string"><text:p>x<text:s text:c="32000"/></text:p></table:table-cell>"#;
    load(&sandbox(), ods(&format!("<table:table-row>{cell}</table:table-row>").repeat(100)), "")
        .fails(1, "this one is larger");
}
