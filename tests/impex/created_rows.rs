//! Lookups that create a whole row, or a path of rows.

use crate::support::{Sandbox, on_both};

#[test]
fn a_lookup_creates_a_whole_row_with_its_id() {
    on_both(|sandbox| {
        sandbox.execute(
            "CREATE TABLE brand (id uuid PRIMARY KEY NOT NULL, name text UNIQUE, slug varchar(12) NOT NULL, country text);
             CREATE TABLE item (id ID, sku text UNIQUE, brand_id uuid REFERENCES brand (id))",
        );
        sandbox.write(
            "p.toml",
            r#"[table.item]
            key = ["sku"]
            fields.sku = "sku"
            [table.item.fields.brand_id]
            lookup = "brand"
            match.name = "brand"
            missing = "create"
            create = { id.value = "uuid()", slug.value = "name | slug", country = "country" }"#,
        );
        let file = "sku,brand,country\nA,Müller & Söhne,DE\nB,Käthe's,DE\nC,Käthe's,AT\n";
        for options in ["UPDATE --dry-run", "UPDATE"] {
            let ran = sandbox.load(options, &file.replace("& Söhne", "& Söhne KG")).is(3, "2 inserted, 1 rejected");
            assert!(ran.file("errors").contains("`slug` of the row to create"));
            assert_eq!(ran.json["tables"]["brand"]["inserted"], 1);
        }
        sandbox.load("UPDATE", file).is(0, "1 inserted, 2 unchanged");
        let stored = sandbox.rows("SELECT sku, slug, country FROM item JOIN brand ON brand.id = brand_id");
        assert_eq!(stored, ["A|muller-sohne|DE", "B|kathes|DE", "C|kathes|DE"]);
        sandbox.impex("undo 2").succeeds();
        assert_eq!(sandbox.rows("SELECT slug FROM brand"), ["kathes"]);
    });
}

#[test]
fn each_level_of_a_path_is_found_or_created_below_the_one_before() {
    on_both(|sandbox| {
        sandbox.execute(
            "CREATE TABLE category (id ID, name text, parent_id bigint REFERENCES category (id), depth integer, url text);
             INSERT INTO category (name) VALUES ('Home')",
        );
        sandbox.write(
            "p.toml",
            r#"[table.item]
            key = ["sku"]
            fields.sku = "sku"
            [table.item.fields.category_id]
            lookup = "category"
            match.name = "category"
            missing = "create"
            tree = { separator = ">", parent_column = "parent_id" }
            create = { depth.value = "depth", url.value = "path | slug" }"#,
        );
        let file = "sku,category\nA,Home > Lamps > Desk\nB,Office>Desk\nC,Home>Lamps\n";
        for options in ["UPDATE --dry-run", "UPDATE"] {
            assert_eq!(sandbox.load(options, file).is(0, "3 inserted").json["tables"]["category"]["inserted"], 4);
        }
        let stored = sandbox.rows("SELECT sku, depth, url FROM item JOIN category ON category.id = category_id");
        assert_eq!(stored, ["A|3|home-lamps-desk", "B|2|office-desk", "C|2|home-lamps"]);
        let exported = sandbox.impex("export p.toml").succeeds().stdout;
        assert_eq!(exported, file.replace(" > ", ">"));
        sandbox.load("UPDATE", &exported).is(0, "3 unchanged");
        sandbox.impex("undo 1").succeeds();
        assert_eq!(sandbox.rows("SELECT name FROM category"), ["Home"]);
    });
}

#[test]
fn a_column_that_the_file_lacks_is_left_to_the_database_and_a_path_has_a_limit() {
    let sandbox = Sandbox::with(
        "[table.t]\nkey = 'k'\nfields.k = 'k'\n[table.t.fields.node_id]\nlookup = 'node'\nmatch.name = 'path'\nmissing = 'create'
         tree = { separator = '/', parent_column = 'parent_id' }\ncreate.since = 'since'",
    );
    sandbox.execute("CREATE TABLE node (id ID, parent_id integer, name text, since text DEFAULT (lower('EVER')))");
    sandbox
        .load("UPDATE", &format!("k,path,since\nA,a,\nB,b,2020\nC,{},\n", "c/".repeat(257)))
        .is(3, "2 inserted, 1 rejected");
    assert_eq!(sandbox.rows("SELECT name, since FROM node"), ["a|ever", "b|2020"]);
    sandbox.impex("undo 1").succeeds();
    assert!(sandbox.rows("SELECT name FROM node").is_empty());
}
