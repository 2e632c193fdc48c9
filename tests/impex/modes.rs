use crate::support::{Sandbox, on_all};

const FLAT: &str = r#"
[table.item]
key = ["sku"]
mode = "mode"
fields = { sku = "sku", text = "text", n = { type = "integer", default = 7 } }
"#;

const NESTED: &str = r#"
[table.item]
at = "item"
key = ["sku"]
mode = "@mode"
fields = { sku = "@sku" }

[table.price]
parent = "item"
at = "prices/price"
key = ["currency"]
list_mode = "prices/@mode"
mode = "@mode"
fields = { currency = "@c", amount = { from = ".", type = "decimal" } }

[table.note]
parent = "item"
at = "notes/note"
fields = { text = "." }

[table.note_tag]
parent = "note"
at = "@tag"
fields = { tag = "." }
"#;

#[test]
fn each_mode_treats_a_stored_and_a_new_record_as_the_manual_says() {
    let cases: [(&str, i32, &str, &[&str]); 6] = [
        ("INITIAL", 3, "1 inserted, 1 rejected", &["A|old|5", "B|new|7"]),
        ("IGNORE", 0, "1 inserted, 1 ignored", &["A|old|5", "B|new|7"]),
        ("UPDATE", 0, "1 inserted, 1 updated", &["A|new|5", "B|new|7"]),
        ("REPLACE", 0, "1 inserted, 1 updated", &["A|new|7", "B|new|7"]),
        ("DELETE", 0, "1 deleted, 1 ignored", &[]),
        ("OMIT", 0, "2 omitted", &["A|old|5"]),
    ];
    on_all(|sandbox| {
        sandbox.write("p.toml", FLAT);
        for (mode, exit, records, rows) in cases {
            sandbox.load("REPLACE", "sku,text,n,mode\nA,old,5,\nB,,,DELETE\n");
            sandbox.load(mode, "sku,text\nA,new\nB,new\n").is(exit, records);
            assert_eq!(sandbox.rows("SELECT sku, text, n FROM item"), rows, "{mode}");
        }
    });
}

#[test]
fn absent_keeps_empty_clears_and_zero_is_a_value() {
    on_all(|sandbox| {
        sandbox.write("p.toml", FLAT);
        sandbox.load("UPDATE", "sku,text,n\nA,x,5\n");
        sandbox.load("UPDATE", "sku,n\nA,0\n").is(0, "1 updated");
        assert_eq!(sandbox.rows("SELECT text, n FROM item"), ["x|0"]);
        sandbox.load("UPDATE", "sku,text\nA,\n").is(0, "1 updated");
        assert_eq!(sandbox.rows("SELECT text, n FROM item"), ["-|0"]);
    });
}

#[test]
fn the_last_of_equal_keys_in_one_batch_wins() {
    on_all(|sandbox| {
        sandbox.write("p.toml", FLAT);
        sandbox.load("UPDATE", "sku,n\nA,1\nA,2\n").is(0, "1 inserted, 1 updated");
        assert_eq!(sandbox.rows("SELECT n FROM item"), ["2"]);
    });
}

#[test]
fn replace_keeps_the_id_and_what_points_at_it() {
    on_all(|sandbox| {
        sandbox.write("p.toml", FLAT);
        sandbox.load("UPDATE", "sku,text\nA,x\n");
        sandbox.execute("CREATE TABLE basket (item_id bigint REFERENCES item (id) ON DELETE CASCADE); INSERT INTO basket VALUES (1)");
        sandbox.load("REPLACE", "sku,n\nA,1\n").is(0, "1 updated");
        assert_eq!(sandbox.rows("SELECT id, text FROM item JOIN basket ON item_id = id"), ["1|-"]);
    });
}

#[test]
fn a_rows_mode_beats_its_lists_which_beats_the_records() {
    let cases: [(&str, &str, &[&str]); 7] = [
        ("UPDATE", r#"<prices><price c="USD">3</price></prices>"#, &["CHF|2", "EUR|1", "USD|3"]),
        ("UPDATE", r#"<prices mode="REPLACE"><price c="USD">3</price></prices>"#, &["USD|3"]),
        ("UPDATE", r#"<prices><price c="EUR" mode="DELETE"/></prices>"#, &["CHF|2"]),
        ("UPDATE", r#"<prices mode="REPLACE"><price c="EUR" mode="IGNORE">9</price></prices>"#, &["EUR|1"]),
        ("REPLACE", r#"<prices mode="UPDATE"><price c="EUR">9</price></prices>"#, &["CHF|2", "EUR|9"]),
        ("REPLACE", "", &[]),
        ("IGNORE", r#"<prices mode="REPLACE"/>"#, &["CHF|2", "EUR|1"]),
    ];
    on_all(|sandbox| {
        sandbox.write("p.toml", NESTED);
        for (mode, prices, expected) in cases {
            sandbox.load(
                "REPLACE",
                r#"<r><item sku="A"><prices><price c="EUR">1</price><price c="CHF">2</price></prices></item></r>"#,
            );
            assert_eq!(
                sandbox.load("DELETE", &format!(r#"<r><item sku="A" mode="{mode}">{prices}</item></r>"#)).exit,
                0
            );
            assert_eq!(sandbox.rows("SELECT currency, amount FROM price"), expected, "{mode} {prices}");
        }
    });
}

#[test]
fn a_list_without_a_key_is_replaced_as_a_whole_and_keeps_its_order() {
    on_all(|sandbox| {
        sandbox.write("p.toml", NESTED);
        let notes =
            |notes: &str| sandbox.load("UPDATE", &format!(r#"<r><item sku="A"><notes>{notes}</notes></item></r>"#));
        let stored = || sandbox.rows("SELECT note.id, text, tag FROM note LEFT JOIN note_tag ON note_id = note.id");
        notes(r#"<note tag="t">z</note><note>a</note><note>z</note>"#).is(0, "1 inserted");
        assert_eq!(stored(), ["1|z|t", "2|a|-", "3|z|-"]);
        notes(r#"<note tag="t">z</note><note>a</note><note>z</note>"#).is(0, "1 unchanged");
        notes("<note>b</note>").is(0, "1 updated");
        assert_eq!(stored(), ["1|b|-"]);
        sandbox.load("DELETE", r#"<r><item sku="A"/></r>"#).is(0, "1 deleted");
        assert!(stored().is_empty());
    });
}

#[test]
fn null_parts_of_a_key_are_equal() {
    on_all(|sandbox| {
        sandbox.write("p.toml", "[table.item]\nkey = ['a', 'b']\nid = false\nfields = { a = 'a', b = 'b', v = 'v' }");
        sandbox.load("INITIAL", "a,b,v\n1,,x\n1,2,y\n1,,z\n").is(3, "2 inserted, 1 rejected");
        sandbox.load("UPDATE", "a,b,v\n1,,z\n").is(0, "1 updated");
        sandbox.load("UPDATE", "a,b,v\n,,z\n").is(3, "1 rejected");
        assert_eq!(sandbox.rows("SELECT * FROM item"), ["1|-|z", "1|2|y"]);
        sandbox.load("DELETE", "a,b\n1,\n").is(0, "1 deleted");
        assert_eq!(sandbox.rows("SELECT * FROM item"), ["1|2|y"]);
    });
}

#[test]
fn a_dry_run_writes_nothing_whatever_its_records_say() {
    on_all(|sandbox| {
        sandbox.write("p.toml", FLAT);
        sandbox.load("UPDATE", "sku,n\nA,1\n");
        let before = sandbox.dump(|_| true);
        let file = "sku,n,mode\nA,,DELETE\nA,2,\nB,3,INITIAL\nB,4,\nC,x,\n";
        assert!(sandbox.load("OMIT", file).is(3, "4 omitted, 1 rejected").file("rejects").contains("C,x"));
        sandbox.load("UPDATE --dry-run", file).is(3, "2 inserted, 1 updated, 1 deleted, 1 rejected");
        assert_eq!(sandbox.dump(|_| true), before);
    });
}

#[test]
fn without_a_valid_mode_records_are_omitted_and_the_run_is_partial() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", FLAT);
    sandbox.write("in.csv", "sku,mode\nA,UPDATE\nB,\n");
    sandbox.impex("run p.toml in.csv --json").is(3, "1 inserted, 1 omitted").says("--mode UPDATE");
    sandbox
        .impex("run p.toml in.csv --json --set DefaultImportMode=MERGE")
        .is(3, "2 omitted")
        .says("`MERGE` is not a mode");
    sandbox.impex("run p.toml in.csv --mode MERGE").fails(2, "use one of IGNORE");
    sandbox.load("UPDATE", "sku,mode\nC,MERGE\n").is(3, "1 omitted").says("not a mode");
}
