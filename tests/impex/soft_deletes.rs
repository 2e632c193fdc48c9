//! `soft_delete`: a deleted row stays, with a mark.

use crate::support::{Sandbox, on_both};

const ITEM: &str = r#"
[table.item]
key = ["sku"]
soft_delete = { column = "deleted_at", deleted = "params.now" }
fields = { sku = "sku", name = "name" }
[table.tag]
parent = "item"
key = ["name"]
fields.name = "tag"
"#;

const LIVE: &str = "SELECT sku FROM item WHERE deleted_at IS NULL";

fn with_items(sandbox: &Sandbox) {
    sandbox.write("p.toml", ITEM);
    sandbox.load("UPDATE", "sku,name,tag\nA,a,x\nB,b,y\nC,c,z\n").is(0, "3 inserted");
}

#[test]
fn a_deleted_row_keeps_its_lists_is_not_exported_and_returns_with_its_id() {
    on_both(|sandbox| {
        with_items(sandbox);
        let before = sandbox.data();
        sandbox.load("DELETE --dry-run", "sku\nA\nA\n").is(0, "1 deleted, 1 ignored");
        let ran = sandbox.load("DELETE", "sku\nA\nA\n").is(0, "1 deleted, 1 ignored");
        assert_eq!(ran.json["tables"]["item"]["deleted"], 1);
        assert_eq!(sandbox.rows(LIVE), ["B", "C"]);
        assert_eq!(sandbox.impex("export p.toml").stdout, "sku,name,tag\nB,b,y\nC,c,z\n");
        sandbox.load("INITIAL", "sku,name,tag\nA,a,x\n").is(0, "1 updated");
        assert_eq!(sandbox.data(), before);
        let events = sandbox.impex("history p.toml A --json").json;
        assert_eq!([0, 1, 2].map(|event| &events[event]["action"]), ["inserted", "deleted", "updated"]);
        sandbox.impex("undo 4").succeeds();
        assert_eq!(sandbox.rows(LIVE), ["B", "C"]);
        sandbox.impex("undo 2").succeeds();
        assert_eq!(sandbox.data(), before);
    });
}

#[test]
fn a_prune_marks_once_and_its_share_is_of_the_live_rows() {
    on_both(|sandbox| {
        with_items(sandbox);
        let prune = |limit: &str, file| sandbox.load(&format!("UPDATE --prune --max-prune {limit}"), file);
        assert_eq!(prune("34%", "sku\nA\nB\n").is(0, "2 unchanged").json["pruned"], 1);
        assert_eq!(prune("0", "sku\nA\nB\n").is(0, "2 unchanged").json["pruned"], 0);
        prune("34%", "sku\nA\n").fails(1, "1 of 2");
        assert_eq!((sandbox.rows(LIVE), sandbox.rows("SELECT name FROM tag").len()), (vec!["A".into(), "B".into()], 3));
        sandbox.impex("undo 2").succeeds();
        assert_eq!(sandbox.rows(LIVE), ["A", "B", "C"]);
    });
}

#[test]
fn a_flag_or_a_status_can_be_the_mark() {
    on_both(|sandbox| {
        sandbox.execute("CREATE TABLE item (id ID, sku text UNIQUE, active boolean NOT NULL, status text)");
        let cases = [
            ("column = 'active', deleted = 'false', live = 'true'", "A|0|-", "A|1|-"),
            ("column = 'status', deleted = \"'gone'\", live = \"'draft'\"", "A|1|gone", "A|1|draft"),
        ];
        for (keys, deleted, returned) in cases {
            sandbox.write(
                "p.toml",
                format!("[table.item]\nkey = ['sku']\nsoft_delete = {{ {keys} }}\nfields.sku = 'sku'"),
            );
            sandbox.load("IGNORE", "sku\nA\n").succeeds();
            sandbox.load("DELETE", "sku\nA\n").is(0, "1 deleted");
            assert_eq!(sandbox.rows("SELECT sku, active, status FROM item"), [deleted]);
            sandbox.load("UPDATE", "sku\nA\n").is(0, "1 updated");
            assert_eq!(sandbox.rows("SELECT sku, active, status FROM item"), [returned]);
        }
    });
}

#[test]
fn replace_marks_the_rows_of_a_list_and_no_reference_finds_a_deleted_row() {
    on_both(|sandbox| {
        let descriptor = ITEM
            .replace("fields.name = \"tag\"", "fields.name = 'tag'\nsoft_delete = 'deleted_at'")
            .replace("name = \"name\"", "next_id = { ref = 'item', match.sku = 'next' }");
        sandbox.write("p.toml", descriptor);
        sandbox.load("UPDATE", "sku,tag\nA,x\nB,x\n").is(0, "2 inserted");
        sandbox.load("DELETE", "sku\nB\n").is(0, "1 deleted");
        sandbox.load("REPLACE", "sku,tag,next\nA,y,B\n").is(3, "1 updated").relations("1 unresolved");
        assert_eq!(sandbox.rows("SELECT name, deleted_at IS NULL FROM tag"), ["x|0", "x|1", "y|1"]);
        assert_eq!(sandbox.impex("export p.toml").stdout, "sku,next,tag\nA,,y\n");
    });
}

#[test]
fn a_deletion_notes_the_stamp_that_it_overwrites_and_spares_a_protected_one() {
    let stamps =
        "by = { param = 'who', stamp = true }, first = { param = 'who', stamp = true, update = 'unless_edited' }";
    let sandbox =
        Sandbox::with(&format!("[table.t]\nkey = 'k'\nsoft_delete = 'gone'\nfields = {{ k = 'k', {stamps} }}"));
    sandbox.load("UPDATE --param who=ann", "k\nA\nB\n").is(0, "2 inserted");
    sandbox.load("UPDATE --param who=bob --prune --max-prune 1", "k\nA\n").succeeds();
    assert_eq!(sandbox.rows("SELECT by, first FROM t WHERE k = 'B'"), ["bob|ann"]);
    sandbox.impex("undo 2").succeeds();
    assert_eq!(sandbox.rows("SELECT by, first FROM t WHERE k = 'B'"), ["ann|ann"]);
}
