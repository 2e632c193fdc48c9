//! A run that trips a guard writes nothing, and waits for a person.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::support::{Ran, Sandbox, on_all, sample};

const ITEM: &str =
    "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', name = 'name', price = { type = 'decimal' } }\n";

/// Of so many items, the first `in_cents` have their price in cents.
pub fn items(count: usize, in_cents: usize) -> String {
    let row = |n: usize| format!("S{n:02},Item {n},{}\n", if n < in_cents { (n + 1) * 100 } else { n + 1 });
    format!("sku,name,price\n{}", (0..count).map(row).collect::<String>())
}

/// Loads twenty items under these guards.
pub fn start(sandbox: &Sandbox, guards: &str) {
    sandbox.write("p.toml", format!("{ITEM}[guards]\n{guards}"));
    sandbox.load("UPDATE", &items(20, 0)).is(0, "20 inserted");
}

fn trips(ran: &Ran) -> Vec<String> {
    let text = |trip: &serde_json::Value| format!("{}: {}", trip["guard"], trip["message"]).replace('"', "");
    ran.json["guards"].as_array().unwrap().iter().map(text).collect()
}

#[test]
fn each_guard_says_its_figure_and_its_limit_and_nothing_is_written() {
    on_all(|sandbox| {
        start(sandbox, "min_records = ['80%', 5]\nmax_changes = '25%'\nmax_rejects = 1\nmissing_fields = 'hold'");
        let before = sandbox.data();
        let cases = [
            ("UPDATE", items(20, 6), "max_changes: would update 6 of 20 records (30%); the limit is 25%"),
            ("UPDATE", items(15, 0), "min_records: has 15 records, and run 1 had 20 (75%); the limit is 80%"),
            (
                "UPDATE --prune",
                items(16, 2),
                "max_changes: would update 2 and prune 4 of 20 records (30%); the limit is 25%",
            ),
            (
                "DELETE",
                "sku\nS00\nS01\nS02\nS03\nS04\nS05\n".into(),
                "max_changes: would delete 6 of 20 records (30%); the limit is 25%",
            ),
            ("DELETE", "sku\nS00\n".into(), "min_records: has 1 record; the limit is 5"),
            (
                "UPDATE",
                items(20, 1) + "X,,free\nY,,free\n",
                "max_rejects: would refuse 2 of 22 records (9%); the limit is 1",
            ),
            (
                "UPDATE",
                items(21, 0).replace("price", "cost"),
                "missing_fields: lacks `price`, which the files of run 1 had",
            ),
        ];
        for (options, file, trip) in cases {
            let dry = sandbox.load(&format!("{options} --dry-run"), &file);
            let ran = sandbox.load(options, &file).fails(4, "`impex review");
            assert_eq!((trips(&ran), &ran.json["status"]), (vec![trip.to_owned()], &json!("held")));
            assert_eq!((dry.exit, trips(&dry)), (4, trips(&ran)));
            assert_eq!(
                [&dry.json["records"], &dry.json["pruned"]],
                ["records", "pruned"].map(|it| &ran.json["preview"][it])
            );
            assert_eq!(sandbox.data(), before, "{trip}");
        }
        assert_eq!(sandbox.impex("review --json").json.as_array().unwrap().len(), 7);
        sandbox.impex("undo 2").fails(1, "wrote nothing");
        sandbox.impex("resume 2").fails(1, "impex approve 2");
        sandbox.load("UPDATE", &items(20, 5)).is(0, "5 updated, 15 unchanged");
        assert_eq!(sandbox.impex("review").stdout, "Nothing waits for review.\n");
        sandbox.impex("approve 2").fails(1, "superseded by run 9");
    });
}

#[test]
fn a_review_shows_what_an_approval_applies_without_the_file_or_the_descriptor() {
    on_all(|sandbox| {
        start(sandbox, "max_changes = 3");
        let before = sandbox.data();
        let file = items(16, 10).replace("Item 12", "=1+1") + "N,New,5\n";
        sandbox.load("UPDATE --prune", &file).is(4, "5 unchanged, 12 held");
        for name in ["in.csv", "p.toml"] {
            std::fs::remove_file(sandbox.path(name)).unwrap();
        }
        assert_eq!(sandbox.impex("purge --older-than 0s --json").json["runs"], json!([1]));
        std::fs::remove_dir_all(sandbox.path("impex/log")).unwrap();

        let text = sandbox.impex("review 2").succeeds().stdout;
        let lines = [
            "waiting: the whole run",
            "would update 11 and prune 4",
            "item.price       10        0",
            "S00    1  100  +9900%",
            "price: '1' → '100'",
        ];
        for line in lines {
            assert!(text.contains(line), "`{line}` is not in: {text}");
        }
        let csv = sandbox.impex("review 2 --changes").stdout;
        assert!(csv.contains("in.csv,14,item,S12,updated,item,,updated,name,Item 12,'=1+1,\n"), "{csv}");
        assert!(csv.contains(",,item,S19,deleted,item,,deleted,price,20,,\n"), "{csv}");
        assert_eq!(sandbox.impex("review 2 --changes --json").stdout.lines().count(), 16);
        sandbox.impex("approve 2 --key S00").fails(2, "held as a whole");
        sandbox.impex("approve 2 --unit other").fails(1, "is of the unit default");

        let approval = sandbox.impex("approve 2 --json").is(0, "1 inserted, 11 updated, 5 unchanged");
        assert_eq!([&approval.json["approves"], &approval.json["pruned"]], [2, 4]);
        let decision = &sandbox.impex("review 2 --json").json["decisions"][0];
        assert_eq!(
            [&decision["status"], &decision["by"], &decision["run"]],
            [&json!("approved"), &approval.json["user"], &json!(3)]
        );
        assert!(decision["at"].as_str() >= approval.json["started"].as_str());
        sandbox.impex("approve 2").fails(1, "approved by");
        sandbox.impex("discard 2").fails(1, "approved by");
        sandbox.impex("undo 3").succeeds();
        assert_eq!(sandbox.data(), before);
    });
}

#[test]
fn an_approval_that_would_do_more_than_was_shown_waits_again() {
    let moves = [
        "UPDATE item SET price = 0.5 WHERE sku = 'S15'",
        "UPDATE item SET name = 'Edited' WHERE sku = 'S00'",
        "INSERT INTO item (sku) VALUES ('another')",
        "INSERT INTO item (sku, name) VALUES ('N', 'Theirs')",
    ];
    on_all(|sandbox| {
        start(sandbox, "max_changes = 3");
        sandbox.load("UPDATE --prune", &(items(19, 10) + "N,New,5\n")).fails(4, "");
        for (run, sql) in (2..).zip(moves) {
            sandbox.execute(sql);
            let before = sandbox.data();
            let again = sandbox.impex(&format!("approve {run} --json")).fails(4, "since stored data has moved");
            assert_eq!((sandbox.data(), &again.json["run"]), (before, &json!(run + 1)), "{sql}");
            sandbox.impex(&format!("approve {run}")).fails(1, &format!("superseded by run {}", run + 1));
        }
        // It does less than was shown.
        sandbox.execute("UPDATE item SET price = 200 WHERE sku = 'S01'");
        sandbox.impex("approve 6 --json").is(0, "11 updated, 9 unchanged");
        assert_eq!(sandbox.rows("SELECT count(*), sum(price) FROM item"), ["20|5640"]);
    });
}

#[test]
fn of_several_approvals_at_once_only_one_is_applied() {
    on_all(|sandbox| {
        start(sandbox, "max_changes = 3\n[locks]\ntables = 'shared'");
        sandbox.load("UPDATE", &items(20, 10)).fails(4, "");
        let approvals = [(); 4].map(|()| sandbox.command("approve 2 --json --wait").spawn().unwrap());
        let mut exits = approvals.map(|approval| sandbox.wait(approval).exit);
        exits.sort();
        assert_eq!(exits, [0, 1, 1, 1]);
    });
}

#[test]
fn a_held_run_waits_once_and_only_a_later_file_supersedes_it() {
    on_all(|sandbox| {
        start(sandbox, "max_changes = 3");
        let waiting = || {
            Vec::from_iter(sandbox.impex("review --json").json.as_array().unwrap().iter().map(|it| it["run"].clone()))
        };
        for in_cents in [10, 10, 12, 15] {
            sandbox.load("UPDATE", &items(20, in_cents)).fails(4, "");
        }
        assert_eq!(waiting(), [3, 4, 5]);
        sandbox.load("UPDATE --unit other", &items(20, 0)).succeeds();
        sandbox.impex("approve 4").succeeds();
        assert_eq!(waiting(), [5]);
        assert_eq!(sandbox.impex("discard 5").stdout, "Discarded run 5.\n");
        sandbox.impex("approve 5").fails(1, "discarded by");
        assert_eq!(sandbox.rows("SELECT count(*) FROM item WHERE price >= 100"), ["12"]);
    });
}

#[test]
fn a_run_can_only_tighten_guards_and_check_refuses_those_that_cannot_be_read() {
    let sandbox = Sandbox::sqlite();
    start(&sandbox, "max_changes = '25%'");
    sandbox
        .load("UPDATE --guard max_changes=100%", &items(20, 6))
        .fails(4, "can only tighten")
        .says("the limit is 25%");
    sandbox.load("UPDATE --guard max_changes=1", &items(20, 2)).fails(4, "the limit is 1");
    sandbox.load("UPDATE --guard missing_fields=hold", "sku\nS00\n").fails(4, "lacks `name`, `price`");
    sandbox.load("UPDATE --guard max_change=1", "").fails(2, "did you mean `max_changes`?");
    sandbox.load("OMIT --guard min_records=100", &items(1, 0)).is(0, "1 omitted");
    for mistake in ["max_changes = '120%'", "min_records = -1", "max_rejects = 0.5", "missing_fields = true", "max = 1"]
    {
        sandbox.write("p.toml", format!("{ITEM}[guards]\n{mistake}"));
        sandbox.impex("check p.toml").fails(2, "p.toml:5");
    }
}

#[test]
fn shares_are_of_the_runs_own_scope_and_of_the_last_run_that_still_stands() {
    on_all(|sandbox| {
        let descriptor =
            ITEM.replace("key = ['sku']\nfields = {", "key = ['shop', 'sku']\nfields = { shop.param = 'unit',");
        sandbox.write("p.toml", format!("guards = {{ max_changes = '25%', min_records = '50%' }}\n{descriptor}"));
        sandbox.load("UPDATE --unit large", &items(90, 0)).succeeds();
        sandbox.load("UPDATE", &items(10, 0)).succeeds();
        sandbox.load("UPDATE", &items(40, 3)).fails(4, "would update 3 of 10 records");
        sandbox.load("UPDATE", &items(40, 2)).succeeds();
        sandbox.load("UPDATE", &items(10, 2)).fails(4, "run 4 had 40");
        sandbox.impex("undo 4").succeeds();
        sandbox.load("DELETE", "sku\nS09\n").is(0, "1 deleted");
        sandbox.load("UPDATE", &items(4, 0)).fails(4, "run 2 had 10");
    });
}

#[test]
fn a_prune_beyond_its_limit_fails_as_without_guards_and_names_one() {
    on_all(|sandbox| {
        start(sandbox, "max_rejects = 0");
        let ran = sandbox.load("UPDATE --prune", &items(10, 1)).is(1, "1 updated, 9 unchanged");
        ran.says("inserts and updates are stored. The guard max_changes=10% would have held the whole run");
        assert_eq!(sandbox.rows("SELECT count(*), max(price) FROM item"), ["20|100"]);
        assert_eq!(sandbox.impex("resume 2 --max-prune 10 --json").json["pruned"], 10);
    });
}

#[test]
fn a_guarded_run_that_fails_writes_nothing_and_a_deferred_key_costs_only_its_record() {
    on_all(|sandbox| {
        sandbox.execute("CREATE TABLE known (name text PRIMARY KEY); INSERT INTO known VALUES ('ok')");
        let name = "name text REFERENCES known (name) DEFERRABLE INITIALLY DEFERRED";
        sandbox.execute(&format!("CREATE TABLE item (id ID, sku text UNIQUE, {name}, price numeric)"));
        sandbox.write("p.toml", format!("guards.max_rejects = 1\n{ITEM}at = 'item'"));
        let broken = sandbox.load("UPDATE", "<all><item><sku>A</sku></item><item>").is(1, "1 omitted");
        assert_eq!((&broken.json["rolled_back"], sandbox.rows("SELECT * FROM item")), (&json!(true), vec![]));
        sandbox.load("UPDATE", "sku,name\nA,ok\nB,no\nC,no\n").is(4, "2 rejected, 1 held");
        sandbox.load("UPDATE", "sku,name\nA,ok\nB,no\n").is(3, "1 inserted, 1 rejected");
    });
}

#[test]
fn a_document_with_lists_and_links_is_held_from_a_pipe_and_approved_whole() {
    on_all(|sandbox| {
        let text = std::fs::read_to_string(sample("products.xml")).unwrap();
        let mut command = sandbox.command("run products - --mode UPDATE --guard min_records=9 --json");
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        sandbox.wait(child).is(4, "5 held");
        assert_eq!(sandbox.data(), []);
        sandbox.impex("approve 1 --json").is(0, "5 inserted").relations("6 added");

        sandbox.write("in.xml", text.replace("product-link", "link"));
        let ran = sandbox.impex("run products in.xml --mode REPLACE --guard missing_fields=hold --json");
        ran.fails(4, "lacks `product-links/product-link");
        assert_eq!(sandbox.impex("approve 3 --json").succeeds().json["relations"]["added"], 0);
    });
}

#[test]
fn assets_are_fetched_only_once_a_guarded_run_has_committed() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", "table.item = { key = ['sku'], fields = { sku = 'sku', image.fetch = true } }");
    sandbox.write("images/a.png", "picture");
    let options = "UPDATE --set Assets.Source=images --guard min_records=2";
    sandbox.load(options, "sku,image\nA,a.png\n").is(4, "1 held");
    assert!(!sandbox.path("impex/assets/a.png").exists());
    assert_eq!(sandbox.impex("approve 1 --json").is(0, "1 inserted").json["assets"]["fetched"], 1);
    assert_eq!(sandbox.read("impex/assets/a.png"), "picture");
}

#[test]
fn an_approval_deletes_no_other_row_than_was_shown() {
    let sandbox =
        Sandbox::with(&format!("{ITEM}[table.price]\nparent = 'item'\nat = 'p'\nkey = 'cur'\nfields.cur = '.'"));
    sandbox.load("UPDATE", r#"{"sku": "A", "p": ["EUR", "GBP"]}"#).succeeds();
    sandbox.load("REPLACE --guard max_changes=0", r#"{"sku": "A", "p": ["EUR"]}"#).fails(4, "");
    sandbox.execute("UPDATE price SET cur = 'USD' WHERE cur = 'GBP'");
    sandbox.impex("approve 2").fails(4, "");
    assert_eq!(sandbox.rows("SELECT cur FROM price"), ["EUR", "USD"]);
}

#[test]
fn a_share_is_of_the_scopes_that_the_changed_records_were_in() {
    let sandbox = Sandbox::with(&format!("{ITEM}prune_scope = ['name']\n[guards]\nmax_changes = '50%'"));
    sandbox.load("UPDATE", "sku,name,price\nA,x,1\nB,x,2\nC,x,3\n").succeeds();
    sandbox.load("UPDATE", "sku,price\nA,100\nB,200\nC,300\n").fails(4, "");
    sandbox.load("UPDATE --dry-run", "sku,name\nA,y\nB,y\nC,y\n").fails(4, "");
}

#[test]
fn a_run_that_applies_nothing_supersedes_nothing_and_a_resume_prunes_within_the_guard() {
    let sandbox = Sandbox::sqlite();
    start(&sandbox, "max_changes = '50%'");
    sandbox.load("UPDATE", &items(20, 20)).fails(4, "");
    sandbox.impex("run p.toml in.csv").fails(3, "no mode is set");
    sandbox.impex("approve 2").succeeds();

    sandbox.load("UPDATE --prune", &items(15, 20)).fails(1, "--max-prune");
    sandbox.execute("INSERT INTO item (sku) SELECT 'new ' || sku FROM item");
    sandbox.impex("resume 5 --max-prune 100%").fails(1, "the limit is 50%");
    assert_eq!(sandbox.rows("SELECT count(*) FROM item"), ["40"]);
}
