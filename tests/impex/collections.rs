//! The types `json` and `uuid`, fields that take all matches, and lists within a cell.

use serde_json::{Value, json};

use crate::support::{Sandbox, on_both};

fn stored_json(sandbox: &Sandbox, column: &str) -> Vec<Value> {
    let texts = sandbox.rows(&format!("SELECT CAST({column} AS text) FROM item"));
    texts.iter().map(|text| serde_json::from_str(text).unwrap_or_default()).collect()
}

/// An export that is loaded again changes nothing.
#[track_caller]
fn assert_round_trip(sandbox: &Sandbox, file: &str, records: usize) {
    sandbox.impex(&format!("export p.toml -o {file}")).succeeds();
    sandbox.impex(&format!("run p.toml {file} --mode REPLACE --json")).is(0, &format!("{records} unchanged"));
}

#[test]
fn json_and_uuids_compare_by_meaning() {
    on_both(|sandbox| {
        sandbox.write("p.toml", "[table.item]\nkey = ['guid']\nfields = { guid.type = 'uuid', data.type = 'json' }");
        let guid = "0a1b2c3d-0000-4000-8000-00000000abcd";
        let file = |guid: &str, data: &str| format!("guid,data\n{guid},\"{}\"\n", data.replace('"', "\"\""));
        sandbox.load("UPDATE", &file(guid, r#"{"b": 1.50, "a": [12345678901234567890123, "é"]}"#)).is(0, "1 inserted");
        let same = file(&format!("{{{}}}", guid.to_uppercase()), r#"{"a":[12345678901234567890123,"\u00e9"],"b":1.5}"#);
        sandbox.load("UPDATE", &same).is(0, "1 unchanged");
        assert!(sandbox.rows("SELECT CAST(data AS text) FROM item")[0].contains("12345678901234567890123"));
        for (guid, data) in [("0a1b", "1"), (guid, "{a: 1}"), (guid, r#"{"a": 1, "a": 2}"#)] {
            sandbox.load("UPDATE", &file(guid, data)).is(3, "1 rejected");
        }
        assert_round_trip(sandbox, "out.csv", 1);
    });
}

#[test]
fn all_and_members_collect_matches_and_merge_keeps_the_other_members() {
    on_both(|sandbox| {
        sandbox.write(
            "p.toml",
            r#"[table.item]
            at = "//item"
            key = ["sku"]
            [table.item.fields]
            sku = "@sku"
            tags = { from = "tags/tag", all = true }
            summary = { from = "//bullet", all = true, value = "summary | join('; ')", export = false }
            facts = { type = "json", from = "fact", members = { name = "@name", value = "." }, merge = true }"#,
        );
        let file = |body: &str| format!("<shop><a><b><item sku='A'>{body}</item></b></a></shop>");
        let first = "<tags><tag>x</tag><tag>y</tag></tags><bullet>1</bullet><more><bullet>2</bullet></more>\
                     <fact name='w'>1</fact><fact name='h'>2</fact>";
        sandbox.load("UPDATE", &file(first)).is(0, "1 inserted");
        assert_eq!(sandbox.rows("SELECT summary FROM item"), ["1; 2"]);
        assert_eq!(stored_json(sandbox, "tags"), [json!(["x", "y"])]);
        sandbox.load("UPDATE", &file("<tags/><fact name='h'/><fact name='d'>3</fact>")).is(0, "1 updated");
        assert_eq!(
            [stored_json(sandbox, "tags"), stored_json(sandbox, "facts")],
            [[json!([])], [json!({"w": "1", "d": "3"})]]
        );
        let twice = sandbox.load("UPDATE", &file("<fact name='d'>3</fact><fact name='d'>4</fact>")).is(3, "1 rejected");
        assert!(twice.file("errors").contains("all = true"));
        sandbox.impex("undo 2").succeeds();
        assert_eq!(stored_json(sandbox, "facts"), [json!({"w": "1", "h": "2"})]);
    });
}

#[test]
fn collections_are_exported_as_they_are_read() {
    on_both(|sandbox| {
        sandbox.write(
            "p.toml",
            r#"[table.item]
            at = "item"
            key = ["sku"]
            fields.sku = "@sku"
            fields.sizes = { from = "sizes/size", all = true, type = "integer" }
            fields.facts = { from = "fact", members = { name = "@name", value = "." } }"#,
        );
        let file =
            "<r><item sku='A'><sizes><size>1</size><size>2</size></sizes><fact name='w'>a &amp; b</fact></item></r>";
        sandbox.load("UPDATE", file).is(0, "1 inserted");
        assert_eq!(stored_json(sandbox, "sizes"), [json!([1, 2])]);
        assert_round_trip(sandbox, "out.xml", 1);
        assert_round_trip(sandbox, "out.json", 1);
    });
}

#[test]
fn all_fills_an_array_column() {
    let Some(sandbox) = Sandbox::postgres() else { return };
    sandbox.execute("CREATE TABLE item (id ID, sku text UNIQUE, tags text[], sizes smallint[])");
    let fields = "fields = { sku = 'sku', tags.all = true, sizes = { all = true, type = 'integer' } }";
    sandbox.write(
        "p.toml",
        format!("source.split = {{ tags = '|', sizes = '|' }}\n[table.item]\nkey = ['sku']\n{fields}"),
    );
    let file = "sku,tags,sizes\nA,\"a,b|NULL|{\"\"\\}\",1|2\nB,x,99999\n";
    sandbox.load("UPDATE", file).is(3, "1 inserted, 1 rejected");
    assert_eq!(sandbox.rows("SELECT tags[1], tags[2], tags[3], sizes[2] FROM item"), ["a,b|NULL|{\"\\}|2"]);
    sandbox.load("UPDATE", file).is(3, "1 unchanged, 1 rejected");
    assert_round_trip(&sandbox, "out.csv", 1);
}

#[test]
fn a_json_file_gives_its_parts_as_they_stand() {
    on_both(|sandbox| {
        sandbox.write("p.toml", "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', data.type = 'json' }");
        let values = [json!("text"), json!([1]), json!({"a": [], "b": {"c": null}})];
        let records: Vec<Value> = (0..).zip(&values).map(|(sku, data)| json!({"sku": sku, "data": data})).collect();
        sandbox.write("in.json", json!(records).to_string());
        sandbox.impex("run p.toml in.json --mode UPDATE --json").is(0, "3 inserted");
        assert_eq!(stored_json(sandbox, "data"), values);
        assert_round_trip(sandbox, "out.json", 3);
    });
}

#[test]
fn a_cell_holds_lists_of_pairs() {
    on_both(|sandbox| {
        sandbox.write(
            "p.toml",
            r#"source.split = { variants = { at = ["|", ","], pairs = "=" }, facts = { at = ",", pairs = "=" } }
            [table.item]
            key = ["sku"]
            fields = { sku = "sku", facts = { from = "facts/*", members = { name = "name()", value = "." } } }
            [table.variant]
            parent = "item"
            at = "variants"
            key = ["sku"]
            fields = { sku = "sku", size = "size" }"#,
        );
        let file = "sku,variants,facts\nP,\"sku=A,size=M|sku=B,size=L\",\"colour=red,note=a=b\"\n";
        sandbox.load("UPDATE", file).is(0, "1 inserted");
        assert_eq!(sandbox.rows("SELECT sku, size FROM variant"), ["A|M", "B|L"]);
        assert_eq!(stored_json(sandbox, "facts"), [json!({"colour": "red", "note": "a=b"})]);
        assert_round_trip(sandbox, "out.csv", 1);
    });
}
