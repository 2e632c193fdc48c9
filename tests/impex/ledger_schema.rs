//! What impex adds to a PostgreSQL database beside the rows: its own tables, and comments.

use crate::support::Sandbox;

const ITEM: &str = r#"[table.item]
description = "What we sell"
key = ["sku"]
fields = { sku = { description = "The maker's number" }, name.update = "unless_edited" }"#;

const SCHEMAS: &str = "SELECT DISTINCT schemaname FROM pg_tables WHERE tablename LIKE 'impex%'";

#[test]
fn the_ledger_can_have_a_schema_of_its_own_which_later_commands_find() {
    let Some(sandbox) = Sandbox::postgres() else { return };
    sandbox.write("p.toml", ITEM);
    sandbox.load("UPDATE --ledger-schema Imports", "sku,name\nA,a\n").is(0, "1 inserted");
    sandbox.load("UPDATE", "sku,name\nA,b\n").is(0, "1 updated");
    sandbox.impex("undo 2 --json").is(0, "1 updated");
    assert_eq!([sandbox.tables(), sandbox.rows(SCHEMAS)], [["item"], ["Imports"]]);
}

#[test]
fn a_ledger_stays_in_its_place() {
    let Some(sandbox) = Sandbox::postgres() else { return };
    sandbox.write("p.toml", ITEM);
    sandbox.load("UPDATE", "sku,name\nA,a\n").is(0, "1 inserted");
    assert_eq!(sandbox.load("UPDATE --ledger-schema imports", "sku,name\nA,b\n").is(0, "1 updated").json["run"], 2);
    assert_eq!(sandbox.rows(SCHEMAS), ["public"]);
}

#[test]
fn a_new_table_has_the_descriptions_as_comments() {
    let Some(sandbox) = Sandbox::postgres() else { return };
    sandbox.write("p.toml", ITEM);
    sandbox.load("UPDATE", "sku\nA\n").is(0, "1 inserted");
    let comments = "SELECT description FROM pg_description WHERE objoid = 'item'::regclass";
    assert_eq!(sandbox.rows(comments), ["The maker's number", "What we sell"]);
}
