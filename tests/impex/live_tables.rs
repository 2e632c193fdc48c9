//! An application writes to the tables while impex does, and between a run and its undo.

use serde_json::json;

use crate::support::{Ran, Sandbox, on_both, on_servers, wait_until};

const ITEM: &str = "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', price = { type = 'integer' } }\n";

/// Runs a command while the application has an open write, and commits that once the command waits for it.
fn beside(sandbox: &Sandbox, write: &str, command: &str, meanwhile: impl FnOnce()) -> Ran {
    let mut application = sandbox.application();
    application.batch_execute(&format!("BEGIN; {write}")).unwrap();
    let child = sandbox.command(command).spawn().unwrap();
    wait_until("the command waits", || sandbox.has_waiting_statement());
    meanwhile();
    application.batch_execute("COMMIT").unwrap();
    sandbox.wait(child)
}

fn load_items(sandbox: &Sandbox) {
    sandbox.write("p.toml", ITEM);
    sandbox.load("UPDATE", "sku,price\nA,10\nB,10\n").is(0, "2 inserted");
}

#[test]
fn a_run_overwrites_only_what_it_has_read() {
    on_servers(|sandbox| {
        load_items(sandbox);
        let run = "run p.toml in.csv --set Bulker.NumberThreads=1 --json --mode";
        for (file, old, new) in [("A,20\nB,20", 15, 20), ("A,30", 25, 30)] {
            sandbox.write("in.csv", format!("sku,price\n{file}\n"));
            beside(sandbox, &format!("UPDATE item SET price = {old} WHERE sku = 'A'"), &format!("{run} UPDATE"), || {})
                .succeeds();
            let history = sandbox.impex("history p.toml A --json").json;
            let latest = history.as_array().unwrap().last().unwrap();
            assert_eq!(latest["rows"][0]["fields"]["price"], json!({"old": old, "new": new}));
        }
        beside(sandbox, "UPDATE item SET sku = 'Z' WHERE sku = 'A'", &format!("{run} DELETE"), || {})
            .is(0, "1 ignored");
    });
}

#[test]
fn an_undo_keeps_what_commits_meanwhile() {
    on_servers(|sandbox| {
        load_items(sandbox);
        sandbox.load("UPDATE", "sku,price\nA,20\nB,20\nC,20\nD,20\n");
        beside(sandbox, "UPDATE item SET price = 98 WHERE sku = 'A'", "undo 2", || {}).fails(1, "nothing was undone");
        beside(sandbox, "UPDATE item SET price = 99 WHERE sku = 'C'", "undo 2 --skip-conflicts", || {}).fails(3, "");
        assert_eq!(sandbox.rows("SELECT sku, price FROM item"), ["A|98", "B|10", "C|99"]);
    });
}

#[test]
fn a_file_that_is_overwritten_while_it_is_read_fails_the_run() {
    on_servers(|sandbox| {
        load_items(sandbox);
        let version = |price: u8| {
            let rows: String = (0..30_000).map(|number| format!("S{number},{price},{:200}\n", "x")).collect();
            format!("sku,price,padding\nA,{price},x\n{rows}")
        };
        sandbox.write("in.csv", version(1));
        let run = "run p.toml in.csv --mode UPDATE --set BufferSize=1 --set Bulker.NumberThreads=1";
        beside(sandbox, "UPDATE item SET price = 0", run, || sandbox.write("in.csv", version(2)))
            .fails(1, "changed during the run");
        assert!(sandbox.rows("SELECT sku FROM item WHERE price = 2").is_empty());
    });
}

#[test]
fn an_undo_leaves_the_row_that_has_taken_over_an_id() {
    let sandbox = Sandbox::sqlite();
    sandbox.execute("CREATE TABLE item (id ID, sku text UNIQUE, price integer); INSERT INTO item VALUES (1, 'B', 10)");
    sandbox.write("p.toml", format!("{ITEM}[table.tag]\nparent = 'item'\nkey = ['name']\nfields.name = 'tag'"));
    sandbox.load("UPDATE", "sku,price\nB,20\n").is(0, "1 updated");
    sandbox.load("UPDATE", "sku,tag\nB,sale\n").is(0, "1 updated");
    sandbox.execute("DELETE FROM item; INSERT INTO item (sku, price) VALUES ('Z', 20)");
    for run in [2, 1] {
        assert!(
            sandbox.impex(&format!("undo {run} --json")).fails(1, "").file("errors").contains("another row has its id")
        );
    }
    assert_eq!(sandbox.rows("SELECT sku, price, name FROM item JOIN tag ON item_id = item.id"), ["Z|20|sale"]);
}

#[test]
fn an_undo_does_not_guess_among_rows_without_a_unique_key() {
    on_both(|sandbox| {
        sandbox.execute("CREATE TABLE item (sku text, price integer); INSERT INTO item VALUES ('A', 10)");
        sandbox.write("p.toml", format!("{ITEM}id = false"));
        sandbox.load("UPDATE", "sku,price\nA,20\n").is(0, "1 updated");
        sandbox.execute("INSERT INTO item VALUES ('A', 20)");
        sandbox.impex("undo 1").fails(1, "nothing was undone");
    });
}

#[test]
fn a_record_that_stays_keeps_the_chain_that_it_points_at() {
    on_both(|sandbox| {
        sandbox
            .write("p.toml", ITEM.replace("fields = {", "fields = { next_id = { ref = 'item', match.sku = 'next' },"));
        let rows: String = (0..300).map(|number| format!("{number},1,{}\n", number + 1)).collect();
        sandbox.load("UPDATE", &format!("sku,price,next\n{rows}300,1,\n")).is(0, "301 inserted");
        sandbox.execute("UPDATE item SET price = 2 WHERE sku = '100'");
        sandbox.impex("undo 1 --skip-conflicts --json").is(3, "100 deleted, 201 rejected");
        assert_eq!(sandbox.rows("SELECT count(*), count(next_id) FROM item"), ["201|200"]);
    });
}
