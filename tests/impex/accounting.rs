use std::fs::File;

use crate::support::{Sandbox, on_both};

const ITEM: &str = r#"
[table.item]
key = ["sku"]
fields = { sku = { value = "sku | upper" }, name = "name", stock = { type = "integer" } }
"#;

#[test]
fn a_reject_changes_nothing_is_kept_as_written_and_loads_once_mended() {
    on_both(|sandbox| {
        sandbox.write("p.toml", ITEM);
        sandbox.load("UPDATE", "sku,stock\nA,5\n");
        let ran = sandbox
            .load("UPDATE", "sku;name;stock\n a ;\"two\nlines\";abc\nb;=1+1;x\nc;;3\n")
            .is(3, "1 inserted, 2 rejected");
        assert_eq!(sandbox.rows("SELECT sku, stock FROM item"), ["A|5", "C|3"]);
        assert_eq!(ran.errors(), ["2|item|A|stock|abc|invalid_value", "4|item|B|stock|x|invalid_value"]);
        assert!(ran.file("errors").starts_with("file,line,table,key,field,value,code,reason\nin.csv,2,"));
        let rejects = ran.file("rejects");
        assert!(
            rejects.starts_with("sku;name;stock;impex_error\n a ;\"two\nlines\";abc;stock: not a whole number"),
            "{rejects}"
        );
        assert!(rejects.contains("\nb;'=1+1;x;"), "a spreadsheet would run it: {rejects}");
        sandbox.load("UPDATE", &rejects.replace(";abc;", ";6;").replace(";x;", ";7;")).is(0, "1 inserted, 1 updated");
        assert_eq!(sandbox.rows("SELECT sku, name, stock FROM item"), ["A|two\nlines|6", "B|=1+1|7", "C|-|3"]);
    });
}

#[test]
fn max_errors_stops_at_the_record_that_exceeds_it_with_any_number_of_threads() {
    on_both(|sandbox| {
        sandbox.write("p.toml", ITEM);
        let rows: String =
            (1..=400).map(|number| format!("{number},{}\n", if number % 10 == 0 { "x" } else { "1" })).collect();
        for threads in [1, 3] {
            let options = format!(
                "REPLACE --set MaxErrors=2 --set BatchSize=7 --set Validator.NumberThreads={threads} --set Bulker.NumberThreads={threads}"
            );
            let ran = sandbox
                .load(&options, &format!("sku,stock\n{rows}"))
                .is(1, "27 inserted, 3 rejected")
                .says("more than 2 records");
            assert_eq!((ran.errors().len(), &ran.json["status"]), (3, &"failed".into()));
            sandbox.execute("DELETE FROM item");
        }
    });
}

#[test]
fn a_file_without_records_fails_unless_that_is_allowed() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ITEM);
    sandbox.load("REPLACE", "sku,stock\n").is(1, "").says("no records");
    sandbox.load("REPLACE", "").is(1, "").says("it is empty");
    sandbox.load("REPLACE --allow-empty", "sku,stock\n").is(0, "");
    sandbox
        .impex(&format!("run products {} --mode UPDATE", crate::support::sample("categories.xml")))
        .fails(1, "it holds category (4)");
}

#[test]
fn json_is_printed_also_when_the_run_cannot_start() {
    let sandbox = Sandbox::sqlite();
    let ran = sandbox.impex("run products nowhere.xml --mode UPDATE --json").is(1, "").says("cannot read nowhere.xml");
    assert!(ran.json["status"] == "failed" && ran.json["error"].as_str().unwrap().contains("nowhere.xml"));
    sandbox.impex("run prodcts nowhere.xml --json").is(2, "").says("did you mean `products`?");
}

#[test]
fn standard_input_serves_both_passes() {
    let sandbox = Sandbox::sqlite();
    let input = File::open(crate::support::sample("products.xml")).unwrap();
    sandbox
        .wait(sandbox.command("run products - --mode UPDATE --json").stdin(input).spawn().unwrap())
        .is(0, "5 inserted")
        .relations("6 added");
}

#[test]
fn the_ledger_keeps_each_runs_report() {
    on_both(|sandbox| {
        sandbox.write("p.toml", ITEM);
        assert_eq!(sandbox.impex("runs --json").json, serde_json::json!([]));
        let reports = ["sku\nA\n", "sku,stock\nA,x\n", ""].map(|file| sandbox.load("UPDATE", file).json);
        assert_eq!(sandbox.impex("runs 2 --json").json, reports[1]);
        let listed = sandbox.impex("runs").stdout;
        let statuses: Vec<&str> = listed.lines().map(|line| line.split_whitespace().nth(3).unwrap()).collect();
        assert_eq!(statuses, ["status", "failed", "partial", "success"]);
        sandbox.impex("runs 9").fails(2, "there is no run 9");
    });
}

#[test]
fn the_log_follows_its_level_and_facility_and_names_the_threads() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ITEM);
    let ran = sandbox.load("UPDATE --set LogLevel=DEBUG --set LogFacility=Nightly", "sku\nA\n").says("DEBUG Nightly: ");
    for thread in ["run1-parser", "run1-validator-1", "run1-bulker-1"] {
        assert!(ran.file("log").contains(&format!("DEBUG Nightly [{thread}]")), "{thread}");
    }
    assert!(!ran.stderr.contains(['\r', '\x1b']), "a pipe gets no progress bar");
    assert_eq!(sandbox.load("UPDATE --set LogLevel=ERROR", "sku\nA\n").stderr, "");
}
