//! Rows are written in batches. PostgreSQL's log tells how many statements that takes.

use std::fs;

use crate::support::Sandbox;
use crate::support::postgres::SHARED;

/// Loads a file, and counts the statements that write the tables whose names start with `prefix`.
fn count_writes(sandbox: &Sandbox, prefix: &str, text: &str, records: &str) -> usize {
    let server = SHARED.as_ref().unwrap();
    let pattern = regex::Regex::new(&format!("(COPY|INSERT INTO|UPDATE|DELETE FROM) \"{prefix}")).unwrap();
    let count = || pattern.find_iter(&String::from_utf8_lossy(&fs::read(server.folder.join("log")).unwrap())).count();
    let name = sandbox.db.rsplit('/').next().unwrap();
    sandbox.execute(&format!("ALTER DATABASE {name} SET log_statement = 'all'"));
    let before = count();
    sandbox.load("UPDATE --set Bulker.NumberThreads=1", text).is(0, records);
    count() - before
}

#[test]
fn inserts_between_updates_share_statements_under_a_second_unique_constraint() {
    let Some(sandbox) = Sandbox::postgres() else { return };
    sandbox.execute("CREATE TABLE mixed (id ID, sku text UNIQUE, ean text UNIQUE, n integer)");
    sandbox.write("p.toml", "[table.mixed]\nkey = ['sku']\nfields = { sku = 'sku', ean = 'ean', n = 'n' }");
    let file = |step: usize, n: u32| {
        let rows: String = (0..600).step_by(step).map(|number| format!("s{number},e{number},{n}\n")).collect();
        format!("sku,ean,n\n{rows}")
    };
    assert_eq!(count_writes(&sandbox, "mixed", &file(2, 1), "300 inserted"), 1);
    assert_eq!(count_writes(&sandbox, "mixed", &file(1, 2), "300 inserted, 300 updated"), 2);
    assert_eq!(count_writes(&sandbox, "mixed", &file(1, 2), "600 unchanged"), 0);
}

#[test]
fn interleaved_tables_and_their_lists_take_a_statement_each() {
    let Some(sandbox) = Sandbox::postgres() else { return };
    sandbox.execute("CREATE TABLE woven_a (id ID, k text UNIQUE, code text UNIQUE)");
    let descriptor = "
        table.woven_a = { at = 'a', key = ['k'], fields = { k = '@k', code = '@code' } }
        table.woven_b = { at = 'b', key = ['k'], fields.k = '@k' }
        table.woven_tag = { parent = 'woven_b', at = 'tag', key = ['name'], fields.name = '.' }";
    sandbox.write("p.toml", descriptor);
    let pair = |n| format!("<a k='{n}' code='c{n}'/><b k='{n}'><tag>x</tag><tag>y</tag></b>");
    let text = format!("<all>{}</all>", (0..200).map(pair).collect::<String>());
    assert_eq!(count_writes(&sandbox, "woven", &text, "400 inserted"), 3);
}
