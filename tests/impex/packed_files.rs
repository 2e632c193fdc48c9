//! Workbooks and archives.

use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};

use crate::support::Sandbox;
use crate::support::archives::{gzip, zip};

const ITEM: &str =
    "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', price = { type = 'decimal' }, day = { type = 'date' } }";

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
        sandbox.impex("run pies-brands in.gz").fails(1, "raise MaxExpansion");
    }
    sandbox.write("in.gz", &gzip(b"<PIES><Items></Items></PIES>")[..20]);
    sandbox.impex("run pies in.gz").fails(1, "get the whole file");
    assert!(!sandbox.path("test.db").exists());
}

#[test]
fn a_member_that_is_left_out_is_named_and_keeps_a_full_sync_from_pruning() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ITEM);
    sandbox.load("UPDATE", "sku\nA\nB\n").succeeds();
    let sync = "run p.toml in.zip --mode UPDATE --json --prune --max-prune 5";
    sandbox.write("in.zip", zip(&[("a.csv", b"sku\nA\n"), ("b.txt", b"sku\nB\n")]));
    sandbox.impex(sync).fails(1, "nothing was pruned").says("`b.txt` is not read");
    sandbox.write("in.zip", zip(&[("a.txt", b"sku\nA\n"), ("b.txt", b"sku\nB\n"), ("README.txt", b"Hello")]));
    sandbox.impex(sync).is(0, "2 unchanged").says("`README.txt` is not read");
    sandbox.write("in.zip", zip(&[("a.csv", b"sku\nA\n"), ("b.txt", b"sku\nB\n")]));
    sandbox.impex(&format!("{sync} --source ignore=b.txt")).is(0, "1 unchanged");
    assert_eq!(sandbox.rows("SELECT sku FROM item"), ["A"]);
}

#[test]
fn a_tar_in_a_padded_gzip_is_unpacked() {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, text) in [("./a.csv", "price,sku\n1.5,A\n"), ("b/b.csv", "price,sku\n2.5,B\n")] {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        builder.append_data(&mut header, name, text.as_bytes()).unwrap();
    }
    let tar = builder.into_inner().unwrap();
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ITEM);
    sandbox.write("in.tgz", [gzip(&tar[..600]), gzip(&tar[600..]), vec![0; 100]].concat());
    sandbox.impex("run p.toml in.tgz --mode UPDATE --json").is(0, "2 inserted");
    assert_eq!(sandbox.rows("SELECT sku, price FROM item"), ["A|1.5", "B|2.5"]);
    sandbox.write("in.tar", &tar[..520]);
    sandbox.impex("run p.toml in.tar --mode UPDATE").fails(1, "get the whole file");
}

#[test]
fn a_file_of_a_kind_that_is_not_read_is_called_by_its_name() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ITEM);
    let files = [
        (zip(&[("xl/workbook.bin", b"")]), ".xlsb"),
        (zip(&[("word/document.xml", b"<a/>")]), "no workbook"),
        (b"7z\xbc\xaf\x27\x1c".into(), "7z archive"),
        (b"<html><table><tr><td>sku".into(), "web page"),
        (b"s\0k\0u\0".into(), "encoding=utf-16le"),
    ];
    for (bytes, message) in files {
        sandbox.write("in.xls", bytes);
        sandbox.impex("run p.toml in.xls --mode UPDATE").fails(1, message);
    }
}

#[test]
fn no_member_is_lost_in_silence() {
    let sandbox = Sandbox::with(ITEM);
    let load = |name: &str, bytes: &[u8]| {
        sandbox.write(name, bytes);
        sandbox.impex(&format!("run p.toml {name} --mode UPDATE --json"))
    };
    let mut tar = tar::Builder::new(Vec::new());
    for name in ["a.csv", "b.csv"] {
        let mut header = tar::Header::new_ustar();
        header.set_size(6);
        tar.append_data(&mut header, name, &b"sku\nA\n"[..]).unwrap();
    }
    load("cut.tar", &tar.into_inner().unwrap()[..1024]).fails(1, "breaks off");

    let mut twins = zip(&[("x.csv", b"sku\nA\n"), ("y.csv", b"sku\nB\n")]);
    while let Some(at) = twins.windows(5).position(|name| name == b"y.csv") {
        twins[at] = b'x';
    }
    load("twins.zip", &twins).fails(1, "the same name");
    let members: [(&str, &[u8]); 3] =
        [("bolts.txt", b"sku\nA\n"), ("thumbscrews.txt", b"sku\nB\n"), ("README_de.txt", b"Hallo")];
    load("texts.zip", &zip(&members)).is(0, "2 inserted");

    sandbox.write("a.csv", "sku\nA\n");
    sandbox.write("b.csv", "sku\n");
    sandbox
        .impex("run p.toml a.csv b.csv --mode UPDATE --prune --max-prune 5 --allow-empty")
        .fails(1, "b.csv has no records");
}
