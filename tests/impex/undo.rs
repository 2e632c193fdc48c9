use proptest::prelude::*;

use crate::model::items::Items;
use crate::model::{Scenario, for_seeded};
use crate::support::{Sandbox, on_all, on_both, sample};

const ITEM: &str = r#"
[table.item]
key = ["sku"]
mode = "mode"
fields = { sku = "sku", text = "text", n = { type = "integer" }, next_id = { ref = "item", match = { sku = "next" } } }
"#;

#[test]
fn undoing_random_runs_restores_every_table_exactly_and_so_does_undoing_the_undos() {
    on_both(|sandbox| {
        let variants = prop::sample::select(&[Items::KnownBrands, Items::CreatedBrands, Items::UniqueNames][..]);
        let cases = variants.prop_flat_map(|items| (Just(items), items.runs(3, 1..40), any::<[bool; 3]>()));
        for_seeded(6, &cases, |(items, runs, prunes)| {
            items.prepare(sandbox);
            let mut steps = Vec::new();
            for (run, prunes) in runs.iter().zip(prunes) {
                let before = sandbox.data();
                let prune = if prunes { "--prune --max-prune 100%" } else { "" };
                let ran = sandbox.load(&format!("{} {prune}", run.options()), &run.text);
                steps.push((ran.json["run"].clone(), before));
            }
            for _ in 0..2 {
                let undo = |(run, expected): (serde_json::Value, _)| {
                    let (before, dry) = (sandbox.data(), sandbox.impex(&format!("undo {run} --json --dry-run")));
                    assert_eq!(sandbox.data(), before);
                    let ran = sandbox.impex(&format!("undo {run} --json")).fails(0, "");
                    assert_eq!(sandbox.data(), expected, "after undoing run {run}");
                    for counts in ["records", "relations", "tables"] {
                        assert_eq!(dry.json[counts], ran.json[counts], "the preview's {counts}: {}", dry.stderr);
                    }
                    (ran.json["run"].clone(), before)
                };
                steps = steps.into_iter().rev().map(undo).collect();
            }
        });
    });
}

#[test]
fn the_shipped_pipelines_are_undone_with_their_children_and_relations() {
    on_both(|sandbox| {
        for (pipeline, file) in [("products", "products.xml"), ("pies", "pies.xml"), ("price-lists", "price-lists.xml")]
        {
            let run = |mode: &str| {
                let before = sandbox.data();
                let ran = sandbox.impex(&format!("run {pipeline} {} --json --mode {mode}", sample(file)));
                assert_ne!(sandbox.data(), before, "{pipeline} {mode}: {}", ran.stderr);
                (ran.json["run"].clone(), before)
            };
            let runs = [run("UPDATE"), run("DELETE")];
            for (run, before) in runs.iter().rev() {
                sandbox.impex(&format!("undo {run}")).fails(0, "");
                assert_eq!(&sandbox.data(), before, "{pipeline}");
            }
            sandbox.impex(&format!("run {pipeline} {} --mode UPDATE", sample(file)));
        }
    });
}

#[test]
fn what_has_changed_since_is_a_conflict_and_can_be_skipped() {
    on_both(|sandbox| {
        sandbox.write("p.toml", ITEM);
        sandbox.load("UPDATE", "sku,text,n\nA,a,1\nB,b,1\nC,c,1\nD,d,1\n");
        sandbox.load("UPDATE", "sku,n,mode\nA,2,\nB,2,\nC,,DELETE\nD,2,\nE,2,\nF,2,\nG,2,\n");
        sandbox.load("UPDATE", "sku,text\nB,other field\nC,back\nE,changed\n");
        sandbox.load("UPDATE", "sku,n,next\nA,3,\nH,3,F\n");
        let before = sandbox.data();
        let refused = sandbox.impex("undo 2 --json").is(1, "3 omitted, 4 rejected").says("--skip-conflicts");
        let conflicts = ["2|item|A|n|3|conflict", "4|item|C|||conflict", "6|item|E|||conflict", "7|item|F|||conflict"];
        assert_eq!((refused.errors(), sandbox.data()), (conflicts.map(String::from).into(), before));
        sandbox.impex("undo 2 --json --skip-conflicts").is(3, "2 updated, 1 deleted, 4 rejected");
        let rows = ["A|a|3", "B|other field|1", "C|back|-", "D|d|1", "E|changed|2", "F|-|2", "H|-|3"];
        assert_eq!(sandbox.rows("SELECT sku, text, n FROM item"), rows);
    });
}

#[test]
fn columns_and_tables_that_no_descriptor_maps_come_back_too() {
    on_all(|sandbox| {
        let bytes = if sandbox.is_postgres() { ("bytea", "'\\x00ff'") } else { ("blob", "x'41ff'") };
        sandbox.execute(&format!(
            "CREATE TABLE item (id ID, sku text UNIQUE, text text, n bigint, next_id bigint, own {}, price numeric);
             CREATE TABLE basket (item_id bigint REFERENCES item (id) ON DELETE CASCADE, note text);
             INSERT INTO item (sku, own, price) VALUES ('A', {}, 1.50); INSERT INTO basket VALUES (1, 'gift')",
            bytes.0, bytes.1
        ));
        sandbox.write("p.toml", ITEM);
        let hex = if sandbox.is_postgres() { "own" } else { "hex(own)" };
        let all = || sandbox.rows(&format!("SELECT id, sku, {hex}, price, note FROM item JOIN basket ON item_id = id"));
        let before = all();
        sandbox.load("DELETE", "sku\nA\n").is(0, "1 deleted");
        sandbox.impex("undo 1 --json").is(0, "1 inserted");
        assert_eq!((all(), before.len()), (before, 1));
    });
}

#[test]
fn an_undo_that_is_killed_has_changed_nothing_and_is_resumed() {
    on_both(|sandbox| {
        sandbox.write("p.toml", ITEM);
        sandbox.load("UPDATE", "sku\nA\nB\n");

        assert_eq!(sandbox.impex("IMPEX_KILL_AT=2 undo 1").exit, -1);
        crate::support::wait_until("it shows", || sandbox.impex("runs 2 --json").json["status"] == "crashed");
        assert_eq!(sandbox.rows("SELECT sku FROM item"), ["A", "B"]);
        sandbox.impex("resume 2 --json").is(0, "2 deleted");
        sandbox.impex("undo 1").fails(1, "has been undone by run 2");
    });
}

#[test]
fn without_history_there_is_no_undo() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ITEM);
    sandbox.load("UPDATE --set History=off", "sku\nA\n");
    sandbox.impex("undo 1").fails(1, "History=off");
    sandbox.impex("undo 2").fails(2, "there is no run 2");
}

#[test]
fn rows_that_a_foreign_key_of_two_columns_deletes_come_back() {
    crate::support::on_all(|sandbox| {
        sandbox.execute(
            "CREATE TABLE item (number integer NOT NULL, version integer NOT NULL, sku text UNIQUE, PRIMARY KEY (number, version));
             CREATE TABLE label (name text, number integer, version integer, spare integer,
                 FOREIGN KEY (number, version) REFERENCES item (number, version) ON DELETE CASCADE,
                 FOREIGN KEY (spare, version) REFERENCES item (number, version) ON DELETE CASCADE);
             INSERT INTO item VALUES (1, 1, 'A'), (1, 2, 'B');
             INSERT INTO label VALUES ('a', 1, 1, NULL), ('b', 1, 2, NULL)",
        );
        sandbox.write(
            "p.toml",
            "table.item = { key = ['sku'], id = false, fields = { sku = 'sku', number = 'n', version = 'v' } }",
        );
        let before = sandbox.data();
        sandbox.load("DELETE", "sku\nA\n").is(0, "1 deleted");
        assert_eq!(sandbox.rows("SELECT name FROM label"), ["b"]);
        sandbox.impex("undo 1").succeeds();
        assert_eq!(sandbox.data(), before);
    });
}
