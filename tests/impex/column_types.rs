//! A value is stored as it was meant or refused, whatever its column's type.

use crate::support::Sandbox;

fn describe(sandbox: &Sandbox, fields: &str) {
    sandbox.write("p.toml", format!("[table.item]\nkey = ['sku']\nfields = {{ sku = 'sku', {fields} }}"));
}

#[test]
fn expressions_compute_exactly_in_fields_rules_and_exports() {
    let sandbox = Sandbox::sqlite();
    sandbox.write(
        "p.toml",
        "[table.item]\nkey = ['sku']\nrules = [{ check = 'price + 0.1 != 0.3' }]\n[table.item.fields]\nsku = 'sku'
         qty = { type = 'integer', value = 'qty * 2' }
         price = { type = 'decimal', export = '(price * 100) | int' }",
    );
    sandbox.load("UPDATE", "sku;qty;price\nA;12;19,99\nB;;1,1\nC;1;0,2\n").is(3, "2 inserted, 1 rejected");
    assert_eq!(sandbox.rows("SELECT sku, qty FROM item"), ["A|24", "B|-"]);
    assert!(sandbox.impex("export p.toml --format csv").stdout.contains(",1999"));
    sandbox.write("t.txt", "{% block record %}{{ record.price * 3 }} {% endblock %}");
    assert_eq!(sandbox.impex("export p.toml --template t.txt").stdout.trim(), "59.97 3.3");
}

#[test]
fn a_field_does_not_take_the_first_of_several_values() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("in.jsonl", "{\"sku\": \"A\", \"sizes\": [38, 40]}\n{\"sku\": \"B\", \"sizes\": [38]}");
    describe(&sandbox, "size = 'sizes'");
    sandbox.impex("run p.toml in.jsonl --mode UPDATE --json").is(3, "1 inserted, 1 rejected").says("several values");
    describe(&sandbox, "size = 'sizes[1]'");
    sandbox.impex("run p.toml in.jsonl --mode UPDATE --json").is(0, "1 inserted, 1 unchanged");
}

/// Each type with a text that fits, how it is stored, and a text that it would round or cut.
#[test]
fn postgres_types_take_what_fits_once_and_refuse_the_rest() {
    let Some(sandbox) = Sandbox::postgres() else { return };
    sandbox.execute(
        "CREATE DOMAIN amount AS numeric(8,2); CREATE DOMAIN price AS amount;
         CREATE DOMAIN code AS varchar(2); CREATE DOMAIN country AS code",
    );
    let cases = [
        ("money", "19.99", "$19.99", "19.999"),
        ("price", "1.5", "1.50", "1.999"),
        ("country", "AT", "AT", "AUT"),
        ("numeric(3,-2)", "12300", "12300", "149"),
        ("numeric(8,2)[]", "{1.5, 2}", "{1.50,2.00}", "{1.999}"),
        ("price[]", "{1.5}", "{1.50}", "{1.999}"),
        ("varchar(2)[]", "{DE, FR}", "{DE,FR}", "{DEU}"),
        ("time(0)", "9:30", "09:30:00", "17:59:59.7"),
        ("interval(0)", "90 minutes", "01:30:00", "0.5 seconds"),
        ("bit(3)", "101", "101", "1011"),
        ("\"char\"", "a", "a", "ab"),
        ("jsonb", "{\"b\":1,\"a\":2}", "{\"a\": 2, \"b\": 1}", "{"),
        ("uuid", "6F9619FF8B864011B42D00C04FC964FF", "6f9619ff-8b86-4011-b42d-00c04fc964ff", "6F"),
    ];
    describe(&sandbox, "v = 'v'");
    for (type_name, fitting, stored, unfitting) in cases {
        sandbox
            .execute(&format!("DROP TABLE IF EXISTS item; CREATE TABLE item (id ID, sku text UNIQUE, v {type_name})"));
        let file = format!("sku,v\nA,\"{}\"\nB,\"{unfitting}\"\n", fitting.replace('"', "\"\""));
        sandbox.load("UPDATE", &file).is(3, "1 inserted, 1 rejected");
        sandbox.load("UPDATE", &file).is(3, "1 unchanged, 1 rejected");
        sandbox.load("UPDATE", &format!("sku,v\nA,\"{unfitting}\"\n")).is(3, "1 rejected");
        assert_eq!(sandbox.rows("SELECT v::text FROM item"), [stored], "{type_name}");
        let cleared = sandbox.load("UPDATE", "sku,v\nA,\n").is(0, "1 updated").json["run"].clone();
        sandbox.impex(&format!("undo {cleared} --json")).is(0, "1 updated");
        assert_eq!(sandbox.rows("SELECT v::text FROM item"), [stored], "{type_name} after an undo");
    }
}

#[test]
fn a_character_that_the_database_lacks_rejects_only_its_record() {
    let Some(mut sandbox) = Sandbox::postgres() else { return };
    let name = format!("{}_latin1", sandbox.db.rsplit('/').next().unwrap());
    sandbox.execute(&format!("CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0"));
    sandbox.db += "_latin1";
    describe(&sandbox, "price = { type = 'decimal' }");
    let ran = sandbox.load("UPDATE", "sku,price,Deposit €\nÄ,1,1\nŠ,2,1\nC,ask €,1\n").is(3, "1 inserted, 2 rejected");
    assert_eq!(ran.errors(), ["3|item|Š|||database", "4|item|C|price|ask €|invalid_value"]);
    assert_eq!(sandbox.impex("runs 1 --json").json["unread"]["Deposit €"], 3);
}

#[test]
fn postgres_guesses_nothing_within_an_array_a_range_or_a_time() {
    let Some(sandbox) = Sandbox::postgres() else { return };
    sandbox.execute("CREATE TABLE t (k text PRIMARY KEY, d date[], r real[], s timestamp[], c time, p daterange)");
    sandbox.write("p.toml", "[table.t]\nid = false\nkey = 'k'\nfields = { k = 'k', d.all = true, r.all = true, s.all = true, c = 'c', p = 'p' }");
    let refused =
        ["d:03/04/2025", "d:2025-01-02 10:00", "r:0.123456789012", "c:10:00:00+05", "c:now", "p:[03/04/2025,)"];
    let line = |text: &str| {
        text.split_once(':').map(|(name, value)| format!("{{\"k\": \"{text}\", \"{name}\": \"{value}\"}}\n")).unwrap()
    };
    let good = r#"{"k": "good", "d": "3.4.2025", "r": 0.5, "s": "2025-01-02T10:00:00+05:00", "c": "9:30 PM", "p": "[3.4.2025,)"}"#;
    let text = refused.map(line).concat() + good;
    sandbox.load("UPDATE", &text).is(3, "1 inserted, 6 rejected");
    let stored = r#"{2025-04-03}|{0.5}|{"2025-01-02 05:00:00"}|21:30:00|[2025-04-03,)"#;
    assert_eq!(sandbox.rows("SELECT d::text, r::text, s::text, c::text, p::text FROM t"), [stored]);
    sandbox.load("UPDATE", &text).is(3, "1 unchanged, 6 rejected");
}
