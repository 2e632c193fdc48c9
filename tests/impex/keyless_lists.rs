//! Lists whose rows have no key, and lists whose stored rows share one.

use crate::support::{Sandbox, on_both};

fn descriptor(list: &str) -> String {
    format!("[table.item]\nkey = 'sku'\nfields.sku = 'sku'\n[table.part]\nparent = 'item'\nat = 'part'\n{list}")
}

fn record(parts: &str) -> String {
    format!(r#"{{"sku": "A", "part": [{}]}}"#, parts.replace('\'', "\""))
}

#[test]
fn a_row_that_is_omitted_or_deleted_takes_no_other_along() {
    let sandbox = Sandbox::with(&descriptor("mode = 'm'\nfields.url = 'url'"));
    sandbox.load("UPDATE", &record("{'url': 'a'}, {'url': 'b'}")).is(0, "1 inserted");
    sandbox.load("UPDATE", &record("{'url': 'a', 'm': 'OMIT'}")).is(0, "1 unchanged");
    sandbox.load("UPDATE", &record("{'url': 'a', 'm': 'UPDTE'}, {'url': 'b'}")).is(3, "1 rejected");
    sandbox.load("UPDATE", &record("{'url': 'z', 'm': 'DELETE'}")).is(0, "1 unchanged");
    sandbox.load("UPDATE", &record("{'url': 'b', 'm': 'DELETE'}")).is(0, "1 updated");
    assert_eq!(sandbox.rows("SELECT url FROM part"), ["a"]);
}

#[test]
fn a_reference_follows_the_file_beside_a_stamp_and_is_never_another_rows() {
    let sandbox = Sandbox::with(&descriptor(
        "mode = 'm'\nfields = { n = 'n', to_id = { ref = 'item', match.sku = 'to' }, by = { param = 'who', stamp = true } }",
    ));
    let links = || sandbox.rows("SELECT n, sku FROM part LEFT JOIN item ON item.id = to_id");
    sandbox.load("UPDATE --param who=a", "sku\nX\nY\n").succeeds();
    sandbox.load("UPDATE --param who=a", &record("{'n': '1', 'to': 'X'}")).is(0, "1 inserted");
    sandbox.load("UPDATE --param who=b", &record("{'n': '1', 'to': 'Y'}")).is(0, "1 updated");
    assert_eq!(links(), ["1|Y"]);
    sandbox.load("UPDATE --param who=b", &record("{'n': '9', 'to': 'none'}, {'n': '1', 'to': 'Y'}")).is(3, "1 updated");
    assert_eq!(links(), ["1|Y", "9|-"]);
    sandbox.load("UPDATE --param who=b", &record("{'to': 'Y', 'm': 'DELETE'}")).is(3, "1 rejected");
}

#[test]
fn with_random_ids_a_row_keeps_its_own_columns_wherever_it_stands() {
    let sandbox = Sandbox::with(&descriptor("fields.url = 'url'"));
    sandbox.execute(
        "CREATE TABLE part (id text PRIMARY KEY DEFAULT (hex(randomblob(8))), item_id integer, url text, note text)",
    );
    sandbox.load("UPDATE", &record("{'url': 'x'}")).is(0, "1 inserted");
    sandbox.execute("UPDATE part SET note = 'about x'");
    sandbox.load("UPDATE", &record("{'url': 'new'}, {'url': 'x'}")).is(0, "1 updated");
    assert_eq!(sandbox.rows("SELECT url, note FROM part"), ["new|-", "x|about x"]);
}

#[test]
fn a_review_shows_every_row_without_an_id_that_would_go() {
    on_both(|sandbox| {
        let rule = "[[table.part.rules]]\ncheck = \"url != 'z'\"\nlevel = 'hold'";
        sandbox.write("p.toml", descriptor(&format!("id = false\nfields.url = 'url'\n{rule}")));
        sandbox.load("UPDATE", &record("{'url': 'a'}, {'url': 'b'}, {'url': 'c'}")).is(0, "1 inserted");
        sandbox.load("UPDATE", &record("{'url': 'c'}, {'url': 'a'}, {'url': 'b'}")).is(0, "1 unchanged");
        sandbox.load("UPDATE", &record("{'url': 'z'}")).is(3, "1 held");
        assert_eq!(sandbox.impex("review 3 --changes").stdout.matches("delete").count(), 3);
        assert_eq!(sandbox.impex("approve 3 --json").is(0, "1 updated").json["tables"]["part"]["deleted"], 3);
    });
}

#[test]
fn of_two_stored_rows_with_one_key_neither_is_chosen() {
    let sandbox = Sandbox::with(&descriptor("key = 'cur'\nfields = { cur = 'cur', n = 'n' }"));
    sandbox.execute("CREATE TABLE part (id ID, item_id integer, cur text, n text)");
    sandbox.load("UPDATE", &record("{'cur': 'EUR', 'n': '5'}")).is(0, "1 inserted");
    sandbox.execute("INSERT INTO part (item_id, cur, n) VALUES (1, 'EUR', '6')");
    sandbox.load("UPDATE", &record("{'cur': 'EUR', 'n': '1'}")).is(3, "1 rejected");
    sandbox.load("REPLACE", &record("{'cur': 'EUR', 'n': '1'}")).is(0, "1 updated");
    assert_eq!(sandbox.rows("SELECT n FROM part"), ["1"]);
}
