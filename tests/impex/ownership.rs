//! `update`, `stored`, `if_new` and `new_id`: what a run leaves to the application.

use serde_json::json;

use crate::support::{Sandbox, on_both};

const PRODUCT: &str = r#"
[table.product]
key = ["sku"]
[table.product.fields]
sku = "sku"
name = { update = "unless_edited" }
text = { update = "if_empty" }
code = { update = "never" }
"#;

const ALL: &str = "SELECT sku, name, text, code FROM product";

fn with_an_edit(sandbox: &Sandbox) {
    sandbox.write("p.toml", PRODUCT);
    sandbox.load("UPDATE", "sku,name,text,code\nA,a,,1\nB,b,old,1\n").is(0, "2 inserted");
    sandbox.execute("UPDATE product SET name = 'edited' WHERE sku = 'B'");
}

#[test]
fn a_run_spares_what_it_does_not_own_and_counts_it() {
    on_both(|sandbox| {
        with_an_edit(sandbox);
        sandbox.execute("INSERT INTO product (sku, name) VALUES ('C', 'by hand')");
        let file = "sku,name,text,code\nA,a2,new,2\nB,b2,new,2\nC,c2,,\n";
        let kept = json!({"product.name": 2, "product.text": 1, "product.code": 2});
        for options in ["UPDATE --dry-run", "UPDATE"] {
            assert_eq!(sandbox.load(options, file).is(0, "1 updated, 2 unchanged").json["scorecard"]["kept"], kept);
        }
        assert_eq!(sandbox.rows(ALL), ["A|a2|new|1", "B|edited|old|1", "C|by hand|-|-"]);
        sandbox.load("REPLACE", "sku\nA\nB\n").is(0, "1 updated, 1 unchanged");
        assert_eq!(sandbox.rows(ALL), ["A|-|new|1", "B|edited|old|1", "C|by hand|-|-"]);
    });
}

#[test]
fn overwrite_takes_the_fields_back_also_in_a_queued_job() {
    on_both(|sandbox| {
        with_an_edit(sandbox);
        sandbox.write("in.csv", "sku,name,text,code\nB,b2,new,2\n");
        sandbox.impex("submit p.toml in.csv --mode UPDATE --overwrite").succeeds();
        sandbox.impex("serve --drain").succeeds();
        assert_eq!(sandbox.rows(ALL), ["A|a|-|1", "B|b2|new|2"]);
        sandbox.load("UPDATE", "sku,name\nB,b3\n").is(0, "1 updated");
    });
}

#[test]
fn what_was_written_is_known_after_a_purge_an_undo_and_a_run_without_history() {
    on_both(|sandbox| {
        with_an_edit(sandbox);
        sandbox.load("UPDATE --set History=off", "sku,name\nA,a2\nB,b2\n").is(0, "1 updated, 1 unchanged");
        sandbox.impex("purge --older-than 0s").succeeds();
        let ran = sandbox.load("UPDATE", "sku,name\nA,a3\nB,b3\n").is(0, "1 updated, 1 unchanged");
        assert_eq!(Vec::from_iter(ran.json["tables"].as_object().unwrap().keys()), ["product"]);
        let rows = &sandbox.impex("history p.toml A --json").json[0]["rows"];
        assert_eq!(rows.as_array().unwrap().len(), 1, "{rows}");
        assert_eq!(rows[0]["fields"], json!({"name": {"old": "a2", "new": "a3"}}));
        let undo = sandbox.impex("undo 3 --json").is(0, "1 updated");
        assert_eq!(Vec::from_iter(undo.json["tables"].as_object().unwrap().keys()), ["product"]);
        sandbox.load("UPDATE", "sku,name\nA,a4\n").is(0, "1 updated");
    });
}

#[test]
fn the_rows_of_a_list_are_owned_one_by_one() {
    on_both(|sandbox| {
        let label = "[table.label]\nparent = 'product'\nat = 'label'\nkey = ['lang']\n\
                     fields = { lang = '@lang', text = { from = '.', update = 'unless_edited' } }";
        sandbox.write("p.toml", format!("[table.product]\nat = 'p'\nkey = ['sku']\nfields.sku = '@sku'\n{label}"));
        let file = |n| format!("<r><p sku='A'><label lang='de'>de{n}</label><label lang='en'>en{n}</label></p></r>");
        sandbox.load("UPDATE", &file(1)).is(0, "1 inserted");
        sandbox.execute("UPDATE label SET text = 'edited' WHERE lang = 'de'");
        sandbox.load("REPLACE", &file(2)).is(0, "1 updated");
        assert_eq!(sandbox.rows("SELECT text FROM label"), ["edited", "en2"]);
    });
}

#[test]
fn expressions_and_rules_read_the_stored_row_with_all_its_columns() {
    on_both(|sandbox| {
        sandbox.execute(
            "CREATE TABLE item (id ID, sku text UNIQUE, price numeric(9, 2), lowest numeric(9, 2), floor integer)",
        );
        sandbox.write(
            "p.toml",
            r#"[table.item]
            key = ["sku"]
            rules = [{ check = "stored is none or price >= stored.floor", message = "it is below the floor" }]
            fields.sku = "sku"
            fields.price = { type = "decimal" }
            fields.lowest = { type = "decimal", value = "price if stored is none else [price, stored.lowest] | min" }"#,
        );
        sandbox.load("UPDATE", "sku,price\nA,10.50\nB,10\nA,12\n").is(0, "2 inserted, 1 updated");
        sandbox.execute("UPDATE item SET floor = 9");
        let ran = sandbox.load("UPDATE", "sku,price\nA,9.99\nB,8\n").is(3, "1 updated, 1 rejected");
        assert_eq!(ran.errors(), ["3|item|B|price|8|rule"]);
        assert_eq!(sandbox.rows("SELECT sku, price, lowest FROM item"), ["A|9.99|9.99", "B|10|10"]);
    });
}

#[test]
fn a_price_feed_creates_no_product() {
    on_both(|sandbox| {
        with_an_edit(sandbox);
        for (choice, exit, counts) in [("ignore", 0, "1 updated, 1 ignored"), ("reject", 3, "1 updated, 1 rejected")] {
            sandbox.write("p.toml", PRODUCT.replace("key =", &format!("if_new = '{choice}'\nkey =")));
            sandbox.load("UPDATE", &format!("sku,name\nA,{choice}\nZ,z\n")).is(exit, counts);
        }
        assert_eq!(sandbox.rows("SELECT sku FROM product"), ["A", "B"]);
    });
}

#[test]
fn ids_and_times_are_made_once_and_a_stamp_follows_only_real_changes() {
    on_both(|sandbox| {
        sandbox.execute(
            "CREATE TABLE item (id uuid PRIMARY KEY NOT NULL, sku text UNIQUE, n integer, made timestamptz NOT NULL, changed timestamptz);
             CREATE TABLE tag (id varchar(26) PRIMARY KEY NOT NULL, item_id uuid NOT NULL REFERENCES item (id), name text)",
        );
        sandbox.write(
            "p.toml",
            r#"[table.item]
            key = ["sku"]
            new_id = "uuid()"
            fields = { sku = "sku", n = "n", made = { param = "now", update = "never" }, changed = { param = "now", stamp = true } }
            [table.tag]
            parent = "item"
            key = ["name"]
            new_id = "ulid()"
            fields.name = "tag""#,
        );
        sandbox.load("UPDATE --dry-run", "sku,n,tag\nA,1,x\nB,1,y\n").is(0, "2 inserted");
        sandbox.load("UPDATE", "sku,n,tag\nA,1,x\nB,1,y\n").is(0, "2 inserted");
        let ids = "SELECT item.id, made, tag.id FROM item JOIN tag ON item_id = item.id WHERE length(tag.id) = 26";
        let before = sandbox.rows(ids);
        assert_eq!(before.len(), 2);
        let ran = sandbox
            .load("REPLACE --param now=2999-01-01T00:00:00Z", "sku,n,tag\nA,2,x\nB,1,y\n")
            .is(0, "1 updated, 1 unchanged");
        assert!(ran.json["scorecard"]["kept"].as_object().is_none_or(|kept| kept.is_empty()));
        assert_eq!(sandbox.rows(ids), before);
        assert_eq!(sandbox.rows("SELECT sku FROM item WHERE changed > made"), ["A"]);
        assert_eq!(sandbox.impex("export p.toml").succeeds().stdout, "sku,n,tag\nA,2,x\nB,1,y\n");
        sandbox.impex("undo 2").succeeds();
        sandbox.impex("undo 1 --json").is(0, "2 deleted");
        assert_eq!(sandbox.data(), []);
    });
}

#[test]
fn check_names_the_mistakes_in_the_keys_for_an_applications_table() {
    let sandbox = Sandbox::sqlite();
    sandbox.execute("CREATE TABLE item (id ID, sku text UNIQUE, n integer)");
    let cases = [
        ("fields.sku = { value = 'stored.sku' }", "stored"),
        ("fields.sku = 'sku'\nsoft_delete = 'deleted_at'", "deleted_at"),
        ("fields.sku = 'sku'\nfields.n = { value = 'stored.m' }", "`m`"),
        ("fields.sku = 'sku'\nfields.n = { update = 'sometimes' }", "unless_edited"),
        ("fields.sku = 'sku'\nfields.n = { merge = true }", "only a JSON object"),
        ("fields.sku = 'sku'\nwhen = 'stored is none'", "cannot read `stored`"),
    ];
    for (lines, message) in cases {
        sandbox.write("p.toml", format!("[table.item]\nkey = ['sku']\n{lines}"));
        sandbox.impex("check p.toml").fails(2, message).says(&format!("p.toml:{}", 2 + lines.lines().count()));
    }
}
