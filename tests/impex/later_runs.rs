//! Time passes before a resume, a confirmation, a retry or the next export.

use serde_json::json;

use crate::support::{Sandbox, on_both, wait_until};

const ITEM: &str = "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', price = { type = 'integer' } }\n";

fn prices(sandbox: &Sandbox) -> Vec<String> {
    sandbox.rows("SELECT sku, price FROM item")
}

/// Run 2 fails before it writes 20 for A, B and C. Run 3 then changes A, and deletes B.
fn fail_before_a_later_run(sandbox: &Sandbox, later_options: &str) {
    sandbox.write("p.toml", format!("{ITEM}mode = 'mode'"));
    sandbox.load("UPDATE", "sku,price\nA,10\nB,10\nC,10\n");
    sandbox.write("old.csv", "sku,price\nX,none\nA,20\nB,20\nC,20\n");
    sandbox.impex("run p.toml old.csv --mode UPDATE --set MaxErrors=0").fails(1, "");
    sandbox
        .load(&format!("UPDATE {later_options}"), "sku,price,mode\nA,30,\nB,,DELETE\n")
        .is(0, "1 updated, 1 deleted");
}

#[test]
fn a_resume_spares_what_a_later_run_has_changed() {
    on_both(|sandbox| {
        fail_before_a_later_run(sandbox, "");
        sandbox.impex("resume 2 --set MaxErrors=none --json").is(3, "1 updated, 3 rejected").says("the later run 3");
        assert_eq!(prices(sandbox), ["A|30", "C|20"]);
    });
}

#[test]
fn a_resume_overwrites_on_the_users_word_and_history_is_in_the_order_of_changes() {
    on_both(|sandbox| {
        fail_before_a_later_run(sandbox, "");
        sandbox.impex("resume 2 --set MaxErrors=none --overwrite-newer").fails(3, "overwrites them");
        assert_eq!(prices(sandbox), ["A|20", "B|20", "C|20"]);
        let history = sandbox.impex("history p.toml A --json").json;
        let events = history
            .as_array()
            .unwrap()
            .iter()
            .map(|event| (event["run"].as_i64().unwrap(), event["resumed_by"].is_string()));
        assert_eq!(events.collect::<Vec<_>>(), [(1, false), (3, false), (2, true)]);
        assert_eq!(sandbox.impex("export p.toml --since 3 --format jsonl").stdout.lines().count(), 3);
    });
}

#[test]
fn a_resume_asks_where_it_cannot_know_what_is_newer() {
    let sandbox = Sandbox::sqlite();
    fail_before_a_later_run(&sandbox, "--set History=off");
    sandbox.impex("resume 2 --set MaxErrors=none --json").is(1, "1 rejected").says("without history");

    sandbox.write("all.csv", "sku,price\nA,30\n");
    sandbox.impex("run p.toml all.csv --mode UPDATE --prune").fails(1, "inserts and updates are stored");
    sandbox.load("UPDATE", "sku,price\nC,10\n").is(0, "1 unchanged");
    sandbox.impex("resume 4 --max-prune 1").fails(1, "the later run 5 may have named");
    assert_eq!(sandbox.impex("resume 4 --max-prune 1 --overwrite-newer --json").json["pruned"], 1);
}

#[test]
fn a_confirmation_and_a_retry_spare_what_is_newer() {
    on_both(|sandbox| {
        sandbox.write("impex/config/p.toml", format!("settings.DefaultImportMode = 'UPDATE'\n{ITEM}"));
        let worker = sandbox.serve();
        let client = sandbox.operator(&worker);
        let upload =
            |options: &str, text: &str| client.run(&format!("POST /api/runs?pipeline=p&name=in.csv{options}"), text);
        upload("", "sku,price\nA,10\nB,10\n");
        upload("&dry_run=true&prune=true", "sku,price\nA,20\nB,20\n");
        upload("", "sku,price\nA,30\nNEW,30\n");
        assert_eq!(client.run("POST /api/runs/2/confirm", "")["status"], "failed");
        assert_eq!(prices(sandbox), ["A|30", "B|20", "NEW|30"]);

        let wait_for = |id: &str, status: &str| {
            wait_until(status, || client.get(&format!("/api/entries/{id}")).json["status"] == status)
        };
        for (id, price, status) in [("old", "ten", "error"), ("new", "40", "processed"), ("bad", "ten", "error")] {
            let entry = json!({"id": id, "type": "p", "key": "A", "data": {"sku": "A", "price": price}});
            client.send("POST /api/entries", &entry.to_string()).is(202);
            wait_for(id, status);
        }
        let correction = json!({"data": {"sku": "A", "price": 10}}).to_string();
        client.send("POST /api/entries/old/retry", &correction).is(409).says("newer entry `new`");
        client.send("POST /api/entries/old/retry?overwrite_newer=true", &correction).is(200);
        wait_for("old", "processed");
        assert_eq!(
            client.send("POST /api/entries/bad/retry", r#"{"mode": "OMIT"}"#).is(200).json["status"],
            "discarded"
        );
    });
}

#[test]
fn since_has_every_record_whose_export_has_changed() {
    on_both(|sandbox| {
        let link = "[table.link]\nparent = 'item'\nkey = ['to_id']\nfields.to_id = { ref = 'item', match.sku = 'to' }";
        sandbox.write("p.toml", format!("{ITEM}{link}"));
        sandbox.load("UPDATE", "sku,price,to\nPOT,1,LID\nLID,2,\nCUP,3,\n").is(0, "3 inserted");
        let name = sandbox.other_spelling("item");
        sandbox.write("other.toml", ITEM.replace("key = ['sku']", &format!("into = '{name}'\nkey = ['price']")));
        sandbox.write("other.csv", "price,sku\n2,CAP\n");
        let since = |run: u8| {
            let lines = sandbox.impex(&format!("export p.toml --since {run} --format jsonl")).succeeds().stdout;
            lines.lines().map(|line| line.split('"').nth(3).unwrap()).collect::<Vec<_>>().join(" ")
        };
        sandbox.impex("run other.toml other.csv --mode UPDATE").succeeds();
        assert_eq!(since(1), "CAP POT");
        sandbox.load("DELETE", "sku\nCAP\n").is(0, "1 deleted");
        assert_eq!(since(3), "POT");
        sandbox.impex("undo 4").succeeds();
        assert_eq!(since(5), "CAP POT");
        assert_eq!(since(7), "");
        sandbox.impex("run other.toml other.csv --mode UPDATE --set History=off").succeeds();
        sandbox.impex("export p.toml --since 8 --format jsonl").fails(1, "no history");
    });
}

#[test]
fn a_price_list_comes_back_from_its_workbook_unchanged() {
    let sandbox = Sandbox::sqlite();
    sandbox.impex(&format!("run price-lists {} --mode UPDATE", crate::support::sample("price-lists.xml"))).succeeds();
    sandbox.execute("UPDATE price_scale_step SET unit = 'box'");
    let before = sandbox.data();
    sandbox.impex("export price-lists -o prices.xlsx").succeeds();
    sandbox.impex("run price-lists prices.xlsx --mode UPDATE").succeeds();
    assert_eq!(sandbox.data(), before);
}
