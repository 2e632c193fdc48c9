//! Tables that others made, with their own ids, collations, triggers and rights.

use crate::support::{Sandbox, on_all, on_both, on_sqlite_and_postgres};

const ITEM: &str = "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', name = 'name' }\n";

const MANUALS: &str = "
    table.manual = { at = 'manual', key = ['sku'], fields.sku = '@sku' }
    table.chapter = { parent = 'manual', at = 'chapter', fields.title = '@title' }
    table.step = { parent = 'chapter', at = 'step', key = ['name'], fields.name = '.' }";

/// `body` may use NEW.
fn add_trigger(sandbox: &Sandbox, table: &str, condition: &str, body: &str) {
    let start = format!("CREATE TRIGGER own AFTER INSERT ON {table} FOR EACH ROW WHEN ({condition})");
    sandbox.execute(&match sandbox.is_postgres() {
        true => format!(
            "CREATE FUNCTION own() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {body}; RETURN NULL; END$$;
             {start} EXECUTE FUNCTION own()"
        ),
        false => format!("{start} BEGIN {body}; END"),
    });
}

fn load_manual(sandbox: &Sandbox, expected: &str) {
    let chapters: String =
        ('a'..='l').map(|title| format!("<chapter title='{title}'><step>{title}</step></chapter>")).collect();
    sandbox.write("p.toml", MANUALS);
    sandbox.load("UPDATE", &format!("<all><manual sku='A'>{chapters}</manual></all>")).is(0, expected);
    let steps = sandbox.rows("SELECT title, name FROM step JOIN chapter ON chapter.id = chapter_id");
    assert_eq!(steps, ('a'..='l').map(|title| format!("{title}|{title}")).collect::<Vec<_>>());
}

#[test]
fn rows_with_random_ids_get_their_own_children_and_then_are_unchanged() {
    on_sqlite_and_postgres(|sandbox| {
        let (kind, default) =
            if sandbox.is_postgres() { ("uuid", "gen_random_uuid()") } else { ("text", "hex(randomblob(16))") };
        let id = format!("id {kind} PRIMARY KEY DEFAULT ({default})");
        sandbox.execute(&format!(
            "CREATE TABLE manual ({id}, sku text UNIQUE); CREATE TABLE chapter ({id}, manual_id {kind}, title text);
             CREATE TABLE step ({id}, chapter_id {kind}, name text)"
        ));
        load_manual(sandbox, "1 inserted");
        load_manual(sandbox, "1 unchanged");
    });
}

#[test]
fn a_row_that_a_trigger_adds_gets_no_children() {
    on_sqlite_and_postgres(|sandbox| {
        sandbox.execute("CREATE TABLE chapter (id ID, manual_id bigint, title text)");
        add_trigger(
            sandbox,
            "chapter",
            "NEW.title = 'c'",
            "INSERT INTO chapter (manual_id, title) VALUES (NEW.manual_id, 'x')",
        );
        load_manual(sandbox, "1 inserted");
    });
}

#[test]
fn a_collation_decides_which_keys_are_equal() {
    on_all(|sandbox| {
        let loose = sandbox.choose("text COLLATE NOCASE", "citext", "text COLLATE utf8mb4_general_ci");
        if sandbox.is_postgres() {
            sandbox.execute("CREATE EXTENSION citext");
        }
        sandbox.execute(&format!(
            "CREATE TABLE item (id ID, sku {loose}, name text); CREATE TABLE offer (id ID, item_id bigint, seller {loose}, stock text)"
        ));
        let offers =
            "[table.offer]\nparent = 'item'\nkey = ['seller']\nfields = { seller = 'seller', stock = 'stock' }";
        sandbox.write("p.toml", format!("{ITEM}{offers}"));
        let file = "sku,name,seller,stock\nab,first,acme,1\nAB,second,ACME,2\n";
        for options in ["UPDATE --dry-run", "UPDATE"] {
            sandbox.load(options, file).is(0, "1 inserted, 1 updated");
        }
        assert_eq!(sandbox.rows("SELECT sku, name, seller, stock FROM item, offer"), ["ab|second|acme|2"]);
    });
}

#[test]
fn a_record_whose_key_a_trigger_respells_is_refused() {
    on_sqlite_and_postgres(|sandbox| {
        sandbox.execute("CREATE TABLE item (id ID, sku text, name text)");
        add_trigger(sandbox, "item", "true", "UPDATE item SET sku = upper(sku) WHERE id = NEW.id");
        sandbox.write("p.toml", ITEM);
        sandbox.load("UPDATE", "sku,name\nab,x\nCD,y\n").is(3, "1 inserted, 1 rejected").says("changed its key");
    });
}

#[test]
fn sqlite_finds_a_time_in_any_of_its_spellings() {
    let sandbox = Sandbox::sqlite();
    sandbox.execute(
        "CREATE TABLE price (day datetime UNIQUE, n integer); INSERT INTO price VALUES
         ('2025-03-01 14:30:00', 1), ('2025-03-02T14:30:00.000Z', 1), ('2025-03-03 14:30:00.250000+00:00', 1)",
    );
    sandbox.write("p.toml", "table.price = { id = false, key = ['day'], fields = { day = 'day', n = 'n' } }");
    let file = "day,n\n2025-03-01 14:30,2\n2025-03-02T15:30+01:00,2\n2025-03-03T14:30:00.25Z,2\n";
    sandbox.load("INITIAL", file).is(3, "3 rejected");
    sandbox.load("UPDATE", file).is(0, "3 updated");
    sandbox.load("DELETE", file).is(0, "3 deleted");
    assert!(sandbox.rows("SELECT * FROM price").is_empty());
}

#[test]
fn sqlite_blames_a_record_for_a_triggers_words_and_replaces_no_row() {
    let sandbox = Sandbox::sqlite();
    sandbox.execute(
        "CREATE TABLE item (id ID, sku text UNIQUE, name text UNIQUE ON CONFLICT REPLACE, root AS (sqrt(length(name))));
         CREATE TRIGGER guard BEFORE INSERT ON item BEGIN
           SELECT RAISE(ABORT, 'database is locked') WHERE NEW.sku = 'B';
           SELECT RAISE(ABORT, 'no such brand: ' || NEW.name) WHERE NEW.sku = 'C';
         END",
    );
    sandbox.write("p.toml", ITEM);
    sandbox.load("UPDATE", "sku,name\nA,bolt\nB,b\nC,c\nD,bolt\n").is(3, "1 inserted, 3 rejected");
    assert_eq!(sandbox.rows("SELECT sku, root FROM item"), ["A|2"]);
}

#[test]
fn a_missing_right_fails_the_run_and_a_policy_rejects_its_record() {
    let Some(owner) = Sandbox::postgres() else { return };
    let user = format!("loader_{}", owner.db.rsplit('/').next().unwrap());
    owner.execute(&format!("CREATE ROLE {user} LOGIN; CREATE TABLE item (id ID, sku text UNIQUE, name text); GRANT SELECT ON item TO {user}"));
    let sandbox = Sandbox { db: owner.db.replace("postgres@", &format!("{user}@")), ..Sandbox::sqlite() };
    sandbox.write("p.toml", ITEM);
    let load = || sandbox.load("UPDATE", "sku,name\nA,a\nB,b\n");
    load().fails(1, "grant this user CREATE");
    owner.execute(&format!(
        "GRANT CREATE ON SCHEMA public TO {user}; ALTER TABLE item ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON item USING (sku <> 'B')"
    ));
    load().is(1, "");
    owner.execute(&format!("GRANT INSERT ON item TO {user}"));
    load().is(3, "1 inserted, 1 rejected");
}

#[test]
fn a_lock_holds_for_a_table_that_two_ledgers_reach() {
    let Some(owner) = Sandbox::postgres() else { return };
    owner.execute("CREATE TABLE item (id ID, sku text UNIQUE, name text); CREATE SCHEMA ann; CREATE SCHEMA bob");
    owner.write("p.toml", ITEM);
    owner.write("in.csv", "sku,name\nA,a\n");
    let url = |schema: &str| format!("{}?options=-csearch_path%3D{schema},public", owner.db);
    let run = format!("{} run p.toml in.csv --mode UPDATE --db {}", crate::support::binary().display(), url("bob"));
    let under_lock = || owner.impex(&format!("lock item --db {} -- {run}", url("ann")));
    under_lock().fails(1, "another search_path");
    owner.execute("CREATE TABLE bob.item (id ID, sku text UNIQUE, name text)");
    under_lock().succeeds();
}

#[test]
fn a_renamed_table_is_not_in_the_way() {
    on_both(|sandbox| {
        sandbox.write("p.toml", ITEM);
        for year in [2024, 2025] {
            sandbox.load("UPDATE", "sku,name\nA,a\n").is(0, "1 inserted");
            sandbox.execute(&format!("ALTER TABLE item RENAME TO item_{year}"));
        }
    });
}

#[test]
fn a_files_id_is_not_taken_for_the_tables_in_silence() {
    on_both(|sandbox| {
        let id = if sandbox.is_postgres() { "serial" } else { "integer" };
        sandbox.execute(&format!(
            "CREATE TABLE item (id {id} PRIMARY KEY, sku text); INSERT INTO item (sku) VALUES ('OLD')"
        ));
        sandbox.write("in.csv", "ID,sku\n1,A\n");
        sandbox.write("p.toml", sandbox.impex("init in.csv --table item").succeeds().stdout);
        sandbox.load("UPDATE", "ID,sku\n1,A\n").is(0, "1 inserted");
        sandbox.write("p.toml", "table.item = { key = ['id'], fields = { id = 'ID', sku = 'sku' } }");
        assert_eq!(sandbox.load("UPDATE", "ID,sku\n7,B\n").stderr.contains("sequence"), sandbox.is_postgres());
    });
}

#[test]
fn a_reference_that_gives_only_its_context_is_none() {
    for kind in ["ref", "lookup"] {
        let sandbox = Sandbox::sqlite();
        let parent = format!("{{ {kind} = 'node', match = {{ tree = 'tree', code = 'up' }} }}");
        sandbox.write("p.toml", format!("table.node = {{ key = ['tree', 'code'], fields = {{ tree = 'tree', code = 'code', up_id = {parent} }} }}"));
        sandbox.load("UPDATE", "tree,code,up\nt,a,\nt,b,a\nt,c,a\n").is(0, "3 inserted");
        sandbox.load("UPDATE", "tree,code\nt,b\n").is(0, "1 unchanged");
        sandbox.load("UPDATE", "tree,code,up\nt,c,\n").is(0, "1 updated");
        assert_eq!(sandbox.rows("SELECT code FROM node WHERE up_id IS NOT NULL"), ["b"]);
    }
}

#[test]
fn wide_rows_are_updated() {
    on_all(|sandbox| {
        let names: Vec<String> = (0..900).map(|number| format!("c{number}")).collect();
        let fields: String = names.iter().map(|name| format!("{name} = '{name}'\n")).collect();
        sandbox.write("p.toml", format!("[table.item]\nkey = ['sku']\n[table.item.fields]\nsku = 'sku'\n{fields}"));
        let members =
            |names: &[String], value: u8| names.iter().map(|name| format!(",\"{name}\":{value}")).collect::<String>();
        for (value, changed, expected) in [(1, 900, "2 inserted"), (2, 1, "2 updated")] {
            let (all, some) = (members(&names, value), members(&names[..changed], value));
            sandbox.write("in.jsonl", format!("{{\"sku\":\"A\"{all}}}\n{{\"sku\":\"B\"{some}}}"));
            sandbox.impex("run p.toml in.jsonl --mode UPDATE --set Bulker.NumberThreads=1 --json").is(0, expected);
        }
        assert_eq!(sandbox.rows("SELECT sku, c0, c899 FROM item"), ["A|2|2", "B|2|1"]);
    });
}
