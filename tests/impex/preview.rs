use serde_json::{Value, json};

use crate::model::Scenario;
use crate::model::items::Items;
use crate::support::{Sandbox, on_both};

const FIRST: &str = "<r><item sku='A'><name>a</name><prices><price currency='EUR'>1</price></prices></item>
    <item sku='B'><name>b</name></item></r>";
const SECOND: &str = "<r><item sku='C'><name>c</name></item>
    <item sku='A'><name>new</name><prices><price currency='EUR'>2.5</price></prices><links><link>C</link></links></item>
    <item sku='B' mode='DELETE'/></r>";

#[test]
fn a_diff_shows_each_records_changes_in_file_order() {
    on_both(|sandbox| {
        Items::CreatedBrands.prepare(sandbox);
        sandbox.load("UPDATE", FIRST);
        let before = sandbox.dump(|_| true);
        let ran = sandbox.load("UPDATE --dry-run --diff", SECOND);
        let lines: Vec<Value> = ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let [added, changed, deleted, report] = &lines[..] else { panic!("{}{}", ran.stdout, ran.stderr) };
        assert_eq!(
            [&added["key"], &added["action"], &deleted["key"], &deleted["action"]],
            ["C", "inserted", "B", "deleted"]
        );
        assert_eq!(deleted["rows"][0]["fields"]["name"], json!({"old": "b", "new": null}));
        assert_eq!((&changed["line"], &changed["fields"], &report["dry_run"]), (&json!(2), &json!(3), &json!(true)));
        let text = sandbox.impex("run p.toml in.xml --mode UPDATE --dry-run --diff").stdout;
        let expected = "~ item A: updated, 3 fields (in.xml:2)
    name: 'a' → 'new'
    ~ price currency='EUR'
        amount: '1.15' → '2.65'
        cents: 115 → 265
    + link target_id='C'\n";
        assert!(text.contains(expected), "{text}");
        assert_eq!(sandbox.dump(|_| true), before);
    });
}

#[test]
fn a_user_who_may_only_read_can_preview() {
    let Some(mut sandbox) = Sandbox::postgres() else { return };
    Items::CreatedBrands.prepare(&sandbox);
    sandbox.load("UPDATE", FIRST);
    sandbox.execute("CREATE ROLE reader LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader");
    sandbox.db = sandbox.db.replace("postgres@", "reader@");
    sandbox.load("UPDATE --dry-run --prune", SECOND).is(0, "1 inserted, 1 updated, 1 deleted").relations("1 added");
    sandbox.impex("undo 1 --dry-run --json").is(0, "2 deleted");
    sandbox.load("UPDATE", SECOND).fails(1, "permission denied");
}
