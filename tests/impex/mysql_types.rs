//! On MariaDB and MySQL a value is stored as it was meant or refused, although the tests' server has a lax mode.

use crate::support::Sandbox;

fn prepare(sandbox: &Sandbox, columns: &str, fields: &str) {
    sandbox.execute(&format!("DROP TABLE IF EXISTS item; CREATE TABLE item (id ID, sku text UNIQUE, {columns})"));
    sandbox.write("p.toml", format!("[table.item]\nkey = ['sku']\nfields = {{ sku = 'sku', {fields} }}"));
}

/// Each type with a text that fits, how it is exported, and a text that the server would change.
const TYPES: [(&str, &str, &str, &str); 25] = [
    ("tinyint unsigned", "255", "255", "-1"),
    ("tinyint", "-128", "-128", "128"),
    ("mediumint", "8388607", "8388607", "8388608"),
    ("int unsigned", "4294967295", "4294967295", "4294967296"),
    ("bigint unsigned", "9223372036854775807", "9223372036854775807", "-1"),
    ("tinyint(1)", "yes", "true", "2"),
    ("bit(3)", "5", "5", "8"),
    ("year", "2025", "2025", "25"),
    ("decimal(6,2) unsigned", "1.5", "1.50", "-1"),
    ("decimal(6,2)", "19.9", "19.90", "1.9999"),
    ("float", "1234567", "1234567", "16777217"),
    ("double(6,2)", "0.1", "0.1", "0.1259"),
    ("date", "2025-03-31", "2025-03-31", "0000-00-00"),
    ("datetime", "2025-03-30T03:30:00+02:00", "2025-03-30T01:30:00Z", "2025-03-30T01:30:00.5Z"),
    ("TIMESTAMP(3) NULL", "2025-03-30T01:30:00.25Z", "2025-03-30T01:30:00.25Z", "1960-01-01T00:00:00Z"),
    ("time", "9:30", "09:30:00", "930"),
    ("enum('red','it''s','2')", "IT'S", "it's", "1"),
    ("set('a','b','c')", "c,a", "a,c", "a,d"),
    ("binary(16)", "6F9619FF8B864011B42D00C04FC964FF", "6f9619ff-8b86-4011-b42d-00c04fc964ff", "sixteen letters!"),
    ("binary(3)", "abc", "abc", "ab"),
    ("varchar(3) CHARACTER SET utf8mb3", "äö€", "äö€", "😀"),
    ("varchar(3) CHARACTER SET latin1", "ä€?", "ä€?", "ł"),
    ("varchar(3) CHARACTER SET cp1251", "Юля", "Юля", "ä"),
    ("char(3)", "ab", "ab", "abcd"),
    ("json", "[1.5]", "[1.5]", "{"),
];

#[test]
fn each_type_takes_what_fits_once_and_refuses_the_rest() {
    let Some(sandbox) = Sandbox::mysql() else { return };
    let list = |each: &dyn Fn(usize) -> String| (0..TYPES.len()).map(each).collect::<Vec<_>>().join(",");
    prepare(&sandbox, &list(&|n| format!("c{n} {}", TYPES[n].0)), &list(&|n| format!("c{n} = 'c{n}'")));
    let row = |sku: &str, bad: usize| {
        format!("{sku},{}\n", list(&|n| format!("\"{}\"", if n == bad { TYPES[n].3 } else { TYPES[n].1 })))
    };
    let header = format!("sku,{}\n", list(&|n| format!("c{n}")));
    let bad_rows: String = (0..TYPES.len()).map(|n| row(&format!("B{n}"), n)).collect();
    let file = format!("{header}{}{bad_rows}", row("A", usize::MAX));
    sandbox.load("UPDATE", &file).is(3, "1 inserted, 25 rejected");
    sandbox.load("UPDATE", &file).is(3, "1 unchanged, 25 rejected");
    let exported = || {
        let text = sandbox.impex("export p.toml --raw --where sku=A").succeeds().stdout;
        csv::Reader::from_reader(text.as_bytes())
            .records()
            .next()
            .unwrap()
            .unwrap()
            .iter()
            .skip(1)
            .map(String::from)
            .collect::<Vec<_>>()
    };
    assert_eq!(exported(), TYPES.map(|(_, _, stored, _)| stored));

    // An update takes another way into the table, and an undo yet another.
    let keys: String = (0..TYPES.len()).map(|n| format!("B{n}\n")).collect();
    sandbox.load("REPLACE", &format!("sku\nA\n{keys}")).is(0, "25 inserted, 1 updated");
    sandbox.load("UPDATE", &file).is(3, "1 updated, 25 rejected");
    assert_eq!(exported(), TYPES.map(|(_, _, stored, _)| stored));
    let run = sandbox.load("DELETE", "sku\nA\n").is(0, "1 deleted").json["run"].clone();
    sandbox.impex(&format!("undo {run}")).succeeds();
    assert_eq!(exported(), TYPES.map(|(_, _, stored, _)| stored));
}

#[test]
fn what_only_a_lax_server_would_take_survives_an_update_and_an_undo() {
    let Some(sandbox) = Sandbox::mysql() else { return };
    prepare(
        &sandbox,
        "day datetime NOT NULL DEFAULT '0000-00-00 00:00:00', flag tinyint(1), big bigint unsigned, weight float, n int,
         place point, changed TIMESTAMP NULL ON UPDATE CURRENT_TIMESTAMP",
        "day = 'day', flag = 'flag', n = 'n', weight = 'weight'",
    );
    sandbox.execute(
        "INSERT INTO item (sku, flag, big, weight, place) VALUES ('A', 7, 18446744073709551615, 1234567, point(1, 2))",
    );
    let stored = || {
        sandbox.rows("SELECT CAST(day AS text), flag, big, weight + 0e0, ST_AsText(place), n FROM item WHERE sku = 'A'")
    };
    let before = stored();
    assert_eq!(before, ["0000-00-00 00:00:00|7|18446744073709551615|1234567|POINT(1 2)|-"]);
    sandbox.load("UPDATE", "sku,day,flag,n\nA,2025-01-01,no,1\nB,,,\n").is(3, "1 updated, 1 rejected");
    sandbox.load("DELETE", "sku\nA\n").is(0, "1 deleted");
    for run in [2, 1] {
        sandbox.impex(&format!("undo {run}")).succeeds();
    }
    assert_eq!(stored(), before);
}

#[test]
fn a_time_is_one_instant_in_a_timestamp_and_utc_in_a_datetime() {
    let Some(sandbox) = Sandbox::mysql() else { return };
    prepare(&sandbox, "instant TIMESTAMP NULL, wall datetime", "instant = 'at', wall = 'at'");
    sandbox.load("UPDATE", "sku,at\nA,1970-01-01T02:00:09+02:00\n").is(0, "1 inserted");
    assert_eq!(sandbox.rows("SELECT unix_timestamp(instant), wall FROM item"), ["9|1970-01-01T00:00:09Z"]);
}

#[test]
fn a_key_that_its_column_cannot_hold_finds_no_other_row() {
    let Some(sandbox) = Sandbox::mysql() else { return };
    sandbox.execute(
        "CREATE TABLE brand (id ID, code varchar(2) CHARACTER SET cp1251 UNIQUE); INSERT INTO brand (code) VALUES ('?'), ('ab')",
    );
    prepare(&sandbox, "brand_id bigint", "brand_id = { lookup = 'brand', match.code = 'brand' }");
    sandbox.load("UPDATE", "sku,brand\nA,ä\nB,abc\nC,AB\nD,?\n").is(3, "2 inserted, 2 rejected");
    assert_eq!(sandbox.rows("SELECT sku, brand_id FROM item"), ["C|2", "D|1"]);
}

#[test]
fn whole_numbers_in_a_column_with_decimals_are_unchanged() {
    crate::support::on_servers(|sandbox| {
        prepare(sandbox, "qty decimal(12,4)", "qty = { type = 'integer' }");
        for expected in ["1 inserted", "1 unchanged"] {
            sandbox.load("UPDATE", "sku,qty\nA,50\n").is(0, expected);
        }
    });
}

#[test]
fn binary_ids_are_made_pointed_at_and_undone() {
    let Some(sandbox) = Sandbox::mysql() else { return };
    sandbox.execute(
        "CREATE TABLE item (id binary(16) PRIMARY KEY, sku text UNIQUE, next_id binary(16));
         CREATE TABLE tag (item_id binary(16), name text, PRIMARY KEY (item_id, name), FOREIGN KEY (item_id) REFERENCES item (id))",
    );
    sandbox.write(
        "p.toml",
        "table.item = { key = ['sku'], new_id = 'uuid()', fields = { sku = 'sku', next_id = { ref = 'item', match.sku = 'next' } } }
         table.tag = { parent = 'item', key = ['name'], id = false, fields.name = 'tag' }",
    );
    let file = "sku,next,tag\nA,B,x\nB,A,y\n";
    for (options, expected) in
        [("UPDATE --dry-run", "2 inserted"), ("UPDATE", "2 inserted"), ("REPLACE", "2 unchanged")]
    {
        sandbox.load(options, file).is(0, expected);
    }
    assert_eq!(sandbox.impex("export p.toml").stdout, file);
    sandbox.impex("undo 1 --json").is(0, "2 deleted");
}

#[test]
fn a_computed_column_may_round_and_a_uuid_may_be_a_text_of_any_collation() {
    let Some(sandbox) = Sandbox::mysql() else { return };
    sandbox.execute(
        "CREATE TABLE item (id ID, sku char(36) COLLATE utf8mb4_unicode_ci UNIQUE, net decimal(6,2),
                            gross decimal(6,2) AS (net * 1.19) STORED)",
    );
    sandbox.write("p.toml", "table.item = { key = ['sku'], fields = { sku = { type = 'uuid' }, net = 'net' } }");
    for (net, expected) in [("1.11", "1 inserted"), ("2.22", "1 updated")] {
        sandbox.load("UPDATE", &format!("sku,net\n6f9619ff-8b86-4011-b42d-00c04fc964ff,{net}\n")).is(0, expected);
    }
    assert_eq!(sandbox.rows("SELECT gross FROM item"), ["2.64"]);
}
