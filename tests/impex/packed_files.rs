//! Workbooks and archives.

use std::io::{Cursor, Write};

use flate2::write::GzEncoder;
use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::support::Sandbox;

const ITEM: &str =
    "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', price = { type = 'decimal' }, day = { type = 'date' } }";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        writer.start_file(*name, SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn workbook() -> Vec<u8> {
    let mut book = Workbook::new();
    book.add_worksheet().set_name("Notes").unwrap().write_row(0, 0, ["sku", "remark"]).unwrap();
    let sheet = book.add_worksheet().set_name("Spring").unwrap();
    sheet.write(0, 0, "Our prices").unwrap().write_row(2, 1, ["Day", "SKU", "Price"]).unwrap();
    sheet
        .write_with_format(
            3,
            1,
            ExcelDateTime::from_ymd(2022, 3, 25).unwrap(),
            &Format::new().set_num_format("d-mmm-yy"),
        )
        .unwrap();
    sheet.write_row(3, 2, [12_345.0, 0.000_075]).unwrap().write_row(4, 2, [4_006_381_333_931.0, 0.1 + 0.2]).unwrap();
    sheet
        .write(6, 2, "=A1")
        .unwrap()
        .write(6, 3, "1,234")
        .unwrap()
        .write(7, 2, "E")
        .unwrap()
        .write(7, 3, 1.234)
        .unwrap();
    sheet.write(8, 2, Formula::new("=NA()").set_result("#N/A")).unwrap();
    book.save_to_buffer().unwrap()
}

#[test]
fn a_workbook_is_read_from_the_sheet_that_fits_and_its_rejects_are_a_workbook() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ITEM);
    sandbox.write("in.xlsx", workbook());
    let ran = sandbox
        .impex("run p.toml in.xlsx --mode UPDATE --json")
        .is(3, "3 inserted, 2 rejected")
        .says("--source decimal=,");
    assert_eq!(ran.errors(), ["7|item|'=A1|price|1,234|invalid_value", "9|item|||#N/A|invalid_value"]);
    let line = format!(
        "run p.toml {} --mode UPDATE --json --source decimal=, --source sheet=spring",
        ran.path("rejects").display()
    );
    sandbox.impex(&line).is(3, "1 inserted, 1 rejected");
    let expected = ["12345|0.000075|2022-03-25", "4006381333931|0.3|-", "=A1|1.234|-", "E|1.234|-"];
    assert_eq!(sandbox.rows("SELECT sku, price, day FROM item"), expected);
    sandbox.impex("run p.toml in.xlsx --mode UPDATE --json --source decimal=,").is(3, "4 unchanged, 1 rejected");
    sandbox.impex("run p.toml in.xlsx --source sheet=Sprng").fails(1, "did you mean `Spring`?");
}

#[test]
fn archives_are_unpacked_and_their_names_never_become_paths() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ITEM);
    sandbox.write("in.csv.gz", gzip(b"sku\nA\n"));
    sandbox.impex("run p.toml in.csv.gz --mode UPDATE --json").is(0, "1 inserted");
    let members: [(&str, &[u8]); 5] = [
        ("readme.txt", b"hello"),
        ("__MACOSX/._a.csv", b"\0"),
        ("../../x.csv", b"sku,day\nB,soon\n"),
        ("b.json.gz", &gzip(b"[{\"sku\": 1}]")),
        ("c.xlsx", &workbook()),
    ];
    sandbox.write("in.zip", zip(&members));
    let ran = sandbox
        .impex("run p.toml in.zip --mode UPDATE --json")
        .is(3, "4 inserted, 3 rejected")
        .says("in.zip!../../x.csv:2");
    assert_eq!(ran.path("rejects"), ran.path("log").with_file_name("x.rejects.csv"));
    assert_eq!(std::fs::read_dir(sandbox.path("impex/temp")).unwrap().count(), 0);
}

#[test]
fn a_gzip_is_refused_once_its_start_expands_too_much() {
    let sandbox = Sandbox::sqlite();
    // The whole file would have room for it.
    sandbox.write("in.gz", [gzip(&vec![b'0'; 1 << 20]).repeat(70), vec![0; 8 << 20]].concat());
    sandbox.impex("run pies in.gz --set MaxExpansion=10").fails(1, "raise MaxExpansion");
}

#[test]
fn a_workbook_cannot_repeat_a_long_text_without_end() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", "[table.t]\nkey = ['k']\nfields.k = 'k'");
    for (rows, columns, remedy) in [(1200, 1, "raise MaxExpansion"), (1, 600, "raise MaxRecordSize")] {
        let (mut book, text) = (rust_xlsxwriter::Workbook::new(), "x".repeat(30_000));
        let sheet = book.add_worksheet();
        sheet.write_string(0, 0, "k").unwrap();
        for (row, column) in (1..=rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
            sheet.write_string(row, column, &text).unwrap();
        }
        book.save(sandbox.path("in.xlsx")).unwrap();
        sandbox.impex("run p.toml in.xlsx --mode UPDATE").fails(1, remedy);
    }
}

#[test]
fn a_bomb_and_a_cut_archive_are_refused_before_anything_is_written() {
    let sandbox = Sandbox::sqlite();
    let huge = vec![b'0'; 33 << 20];
    for bytes in [gzip(&huge), zip(&[("xl/workbook.xml", &huge)])] {
        sandbox.write("in.gz", bytes);
        sandbox.impex("run pies in.gz").fails(1, "raise MaxExpansion");
    }
    sandbox.write("in.gz", &gzip(b"<PIES><Items></Items></PIES>")[..20]);
    sandbox.impex("run pies in.gz").fails(1, "get the whole file");
    assert!(!sandbox.path("test.db").exists());
}
