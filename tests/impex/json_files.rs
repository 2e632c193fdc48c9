use crate::support::{Ran, Sandbox};

const ORDER: &str = r#"
[table.sale]
key = ["number"]
fields = { number = "number", total = { type = "decimal" }, city = "ship to", extra = "extra" }

[table.line]
parent = "sale"
at = "lines"
key = ["sku"]
list_mode = { from = "lines", value = "'REPLACE'" }
fields = { sku = "sku" }
"#;

fn load(sandbox: &Sandbox, name: &str, text: &str) -> Ran {
    sandbox.write(name, text);
    sandbox.impex(&format!("run p.toml {name} --mode UPDATE --json"))
}

#[test]
fn an_array_and_lines_give_the_same_rows_with_numbers_as_written() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ORDER);
    let first = r#"{"number": 12345678901234567890, "total": 7.5e-5, "ship to": "K\u00f6ln \"1\"", "extra": {"a": [1]}, "lines": [{"sku": "A"}, {"sku": "B"}]}"#;
    let second = r#"{"number": "2", "total": null, "lines": []}"#;
    load(&sandbox, "in.json", &format!("[\n{first},\n{second}\n]")).is(0, "2 inserted");
    assert_eq!(
        sandbox.rows("SELECT number, total, city, extra FROM sale"),
        [r#"12345678901234567890|0.000075|Köln "1"|{"a": [1]}"#, "2|-|-|-"]
    );
    load(&sandbox, "in.jsonl", &format!("\u{feff}{first}\r\n\r\n{second}")).is(0, "2 unchanged");
    load(&sandbox, "in.txt", r#"{"number": "12345678901234567890", "lines": []}"#).is(0, "1 updated");
    assert!(sandbox.rows("SELECT * FROM line").is_empty());
}

#[test]
fn a_reject_file_is_json_whichever_records_it_keeps() {
    let sandbox = Sandbox::sqlite();
    let fields = "{ k = 'k', n = { type = 'integer' }, shop = '/shop' }";
    sandbox.write("p.toml", format!("[table.t]\nat = 'data/items'\nkey = ['k']\nfields = {fields}"));
    for bad in 1..8 {
        let is_bad = |number: &u8| bad >> number & 1 == 1;
        let item =
            |number: u8| format!(r#"{{"k": "{bad}.{number}", "n": {}}}"#, if is_bad(&number) { "\"x\"" } else { "1" });
        let items = (0..3).map(item).collect::<Vec<_>>().join(",\n ");
        let text = format!(r#"{{"shop": "[,", "data": [{{"items": [ {items} ]}}, {{"items": {{"k": 0}}, "z": 1}}]}}"#);
        let rejects = load(&sandbox, "in.json", &text).file("rejects");
        serde_json::from_str::<serde_json::Value>(&rejects).expect(&rejects);
        load(&sandbox, "in.json", &rejects.replace("\"x\"", "2"))
            .is(0, &format!("{} inserted", (0..3).filter(is_bad).count()));
    }
    assert_eq!(sandbox.rows("SELECT count(*) FROM t WHERE shop = '[,'"), ["22"]);
}

#[test]
fn a_bad_line_costs_no_other_but_a_broken_array_fails() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ORDER);
    let ran = load(&sandbox, "in.jsonl", "{\"number\": 1}\n{\"number\": 2\n{\"number\": 3}\n")
        .is(3, "2 inserted, 1 rejected");
    assert!(ran.errors()[0].starts_with("2|sale|"));
    load(&sandbox, "in.jsonl", &ran.file("rejects").replace('2', "2}")).is(0, "1 inserted");
    load(&sandbox, "in.json", "[{\"number\": 4},\n{\"number\": 5},\n{\"number\": \"6")
        .is(1, "2 inserted")
        .says("in.json:3: the file breaks off");
    load(&sandbox, "in.json", "[{\"number\": 4},\n{number: 5}]")
        .is(1, "1 unchanged")
        .says("in.json:2: the JSON is not well-formed");
    load(&sandbox, "in.json", &"[".repeat(100_000)).is(1, "").says("nested more than 256 deep");
}

#[test]
fn a_late_decimal_comma_puts_strings_in_doubt_but_no_numbers() {
    let filler: String = (0..1500).map(|number| format!("{{\"k\":{number},\"n\":20}},")).collect();
    let first = r#"{"k":"A","n":"1.250"},{"k":"B","n":1.250},{"k":"C","@n":1.250}"#;
    let cases = [
        (r#""n":"12,50""#, 3, "1503 inserted, 1 rejected"),
        (r#""n":"12\u002c50\n""#, 3, "1503 inserted, 1 rejected"),
        (r#""note":"12,50","sizes":[12,50]"#, 0, "1504 inserted"),
    ];
    for (last, exit, counts) in cases {
        let sandbox = Sandbox::sqlite();
        sandbox
            .write("p.toml", "[table.t]\nkey = ['k']\nfields = { k = 'k', n = { from = 'n|@n', type = 'decimal' } }");
        load(&sandbox, "in.json", &format!(r#"[{first},{filler}{{"k":"Z",{last}}}]"#)).is(exit, counts);
        assert_eq!(sandbox.rows("SELECT n FROM t WHERE k IN ('B', 'C')"), ["1.25"; 2]);
    }
}

#[test]
fn half_a_character_costs_its_record_and_a_repeated_member_is_told() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', name = 'name' }");
    sandbox.write("in.json", r#"[{"sku": "A", "name": "x \ud83d"}, {"name": "y", "sku": "B", "name": "z"}]"#);
    let ran = sandbox.impex("run p.toml in.json --mode UPDATE --json").is(3, "1 inserted, 1 rejected");
    ran.says("in the middle of a character").says("has the member `name` twice");
}

#[test]
fn an_unclear_number_stays_unclear_in_its_reject_file() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', price = { type = 'decimal' } }");
    sandbox.write("in.json", r#"[{"sku": "A", "price": "12,50"}, {"sku": "B", "price": "1.250"}]"#);
    let rejects =
        sandbox.impex("run p.toml in.json --mode UPDATE --json").is(3, "1 inserted, 1 rejected").path("rejects");
    sandbox
        .impex(&format!("run p.toml {} --mode UPDATE --json", rejects.display()))
        .is(3, "1 rejected")
        .says("source.decimal");
}
