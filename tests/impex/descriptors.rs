use crate::support::{Sandbox, on_both};

#[test]
fn check_shows_every_mistake_at_once_with_line_and_remedy() {
    let sandbox = Sandbox::sqlite();
    let descriptor = r#"[source]
formt = "xml"
[table.item]
at = "items/item"
key = ["skew"]
[table.item.fields]
sku = "@sku["
n = { type = "intger" }
d = { type = "date", default = "soon" }
e = { value = "sku | uper" }
f = { value = "missing + 1" }
[table.price]
parent = "itm"
fields = { a = "a" }
"#;
    sandbox.write("p.toml", descriptor);
    let stderr =
        sandbox.impex("check p.toml").fails(2, "did you mean `format`?").says("did you mean `integer`?").stderr;
    let lines: Vec<&str> = stderr.lines().filter_map(|line| line.strip_prefix("p.toml:")?.split(':').next()).collect();
    assert_eq!(lines, ["2", "5", "7", "8", "9", "10", "11", "13"], "{stderr}");
    assert_eq!(stderr.matches("  help: ").count(), 8);
}

#[test]
fn paths_find_what_xpath_would() {
    let cases = [
        ("a/b", "1"),
        ("a/b[2]", "2"),
        ("a/b[@x='y']", "2"),
        ("a/b[not(@x)]", "1"),
        ("a/b[@x][1]", "2"),
        ("a/b[1][@x]", "-"),
        (
            "*/../*/../*/../*/../*/../*/../*/../*/../*/../*/../*/../*/../*/../*/../*/../*/../*/../*/../*/../*/../none",
            "-",
        ),
        ("a/*/@x", "y"),
        ("none|c", "3"),
        ("(none|a)/b", "1"),
        ("name()", "item"),
        ("../@id", "g"),
        ("/head/sent", "today"),
        ("mixed", "a<br/>b"),
        ("a/text()", "-"),
    ];
    let sandbox = Sandbox::sqlite();
    let fields: String = cases.iter().enumerate().map(|(index, (path, _))| format!("f{index} = {path:?}\n")).collect();
    sandbox
        .write("p.toml", format!("[table.t]\nat = 'group/item'\nkey = ['f0']\nid = false\n[table.t.fields]\n{fields}"));
    let file = r#"<r><head><sent>today</sent></head><group id="g"><item><a><b>1</b><b x="y">2</b></a><c> 3 </c><mixed>a<br/>b</mixed></item></group></r>"#;
    sandbox.load("UPDATE", file).is(0, "1 inserted");
    assert_eq!(sandbox.rows("SELECT * FROM t"), [cases.map(|(_, value)| value).join("|")]);
}

#[test]
fn required_values_expressions_and_rules_apply_to_the_record_as_it_would_be_stored() {
    let descriptor = r#"
        [table.item]
        key = ["sku"]
        when = "sku != 'skip'"
        [table.item.fields]
        sku = "sku"
        name = { required = true }
        net = { type = "decimal" }
        rate = { type = "decimal", default = 0.1 }
        gross = { value = "net * (1 + rate)", type = "decimal" }
        [[table.item.rules]]
        check = "gross < 100"
        message = "too dear"
        [[table.item.rules]]
        check = "name | length > 1"
        level = "warn"
    "#;
    on_both(|sandbox| {
        sandbox.write("p.toml", descriptor);
        let ran =
            sandbox.load("UPDATE", "sku,name,net\nA,x,30\nskip,,\nB,,1\n").is(3, "1 inserted, 1 ignored, 1 rejected");
        assert_eq!(ran.json["warnings"], 1);
        sandbox.load("UPDATE", "sku,rate\nA,0.2\nC,0.2\n").is(3, "1 updated, 1 rejected");
        sandbox.load("UPDATE", "sku,net\nA,90\n").is(3, "1 rejected").says("too dear");
        assert_eq!(sandbox.rows("SELECT name, net, gross FROM item"), ["x|30|36"]);
    });
}

#[test]
fn what_no_field_reads_is_listed_once_with_a_count() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", "[table.t]\nat = 'item'\nkey = ['k']\nfields = { k = '@k', b = 'a/b' }");
    let file = r#"<r><note>n</note><item k="1" x="1"><a><b>1</b><c>2</c></a></item><item k="2"><a><c><d>3</d></c></a></item></r>"#;
    assert_eq!(
        sandbox.load("UPDATE", file).json["unread"],
        serde_json::json!({"item/@x": 1, "item/a/c": 2, "note": 1})
    );
}

#[test]
fn a_required_parameter_is_asked_for() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", "[table.t]\nkey = ['shop', 'k']\nfields = { shop = { param = 'shop' }, k = 'k' }");
    sandbox.load("UPDATE", "k\n1\n").fails(2, "--param shop=VALUE");
    sandbox.load("UPDATE --param shop=north", "k\n1\n").is(0, "1 inserted");
    assert_eq!(sandbox.rows("SELECT shop FROM t"), ["north"]);
}

#[test]
fn searches_within_searches_have_a_limit() {
    let with = |path: &str| Sandbox::with(&format!("[table.t]\nat = 'p'\nkey = 'k'\nfields.k = '{path}'"));
    with("a[.//b[../c[d[e]]]]").impex("check p.toml").succeeds();
    with("a[.//b[../c[.//d]]]").impex("check p.toml").fails(2, "within each other");
}
