use serde_json::json;

use crate::support::{Sandbox, on_both};

const ITEM: &str = "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', text = 'text', n = { type = 'integer' } }";

#[test]
fn history_tells_who_changed_a_record_and_from_what_to_what() {
    on_both(|sandbox| {
        sandbox.write("p.toml", ITEM);
        sandbox.load("UPDATE", "sku,text,n\nA,x,1\nB,x,1\n");
        sandbox.load("UPDATE", "sku,text,n\nB,y,1\nA,x,1\n");
        sandbox.load("UPDATE", "sku,text,n\nB,y,1\nA,,2\n");
        sandbox.load("DELETE", "sku\nA\n");
        let events = sandbox.impex("history p.toml A --json").json;
        let brief = |event: &serde_json::Value| json!([event["run"], event["action"], event["file"], event["line"]]);
        let expected = [
            json!([1, "inserted", "in.csv", 2]),
            json!([3, "updated", "in.csv", 3]),
            json!([4, "deleted", "in.csv", 2]),
        ];
        assert_eq!(events.as_array().unwrap().iter().map(brief).collect::<Vec<_>>(), expected);
        assert_eq!(
            events[1]["rows"][0]["fields"],
            json!({"text": {"old": "x", "new": null}, "n": {"old": 1, "new": 2}})
        );
        assert_eq!((&events[1]["fields"], &events[1]["user"]), (&json!(2), &json!(whoami::username().unwrap())));
        assert!(sandbox.impex("history p.toml A").stdout.contains("n: 1 → 2"));
        assert!(sandbox.impex("history p.toml Z").stdout.contains("no change of Z"));
    });
}

#[test]
fn purging_removes_old_history_and_files_and_says_what_can_no_longer_be_undone() {
    on_both(|sandbox: &Sandbox| {
        sandbox.write("p.toml", ITEM);
        let first = sandbox.load("UPDATE", "sku,n\nA,1\nB,x\n");
        sandbox.load("UPDATE", "sku,n\nA,1\n");
        assert_eq!(sandbox.impex("purge --older-than 30d --json").json["runs"], json!([]));
        assert!(sandbox.impex("purge --older-than 0s --dry-run").stdout.contains("could no longer be undone: 1."));
        assert!(first.path("rejects").exists());
        let purged = sandbox.impex("purge --older-than 0s --json").json;
        assert_eq!([&purged["runs"], &purged["no_longer_undoable"]], [&json!([1, 2]), &json!([1])]);
        assert!(!first.path("rejects").exists() && sandbox.rows("SELECT id FROM impex_journal").is_empty());
        sandbox.impex("undo 1").fails(1, "has been purged");
        sandbox.impex("runs 1 --json").is(0, "1 inserted, 1 rejected");
    });
}
