//! What an expression reads when a value is faulty, absent, spared, or written with a decimal comma.

use crate::support::Sandbox;

fn table(keys: &str) -> Sandbox {
    Sandbox::with(&format!("[table.t]\n{keys}"))
}

#[test]
fn a_faulty_value_deletes_nothing() {
    let sandbox = table(
        r#"key = "sku"
        mode.value = "'UPDATE' if stock > 0 else 'DELETE'"
        fields = { sku = "sku", stock.type = "integer" }"#,
    );
    sandbox.load("UPDATE", "sku,stock\nA,5\n").is(0, "1 inserted");
    sandbox.load("UPDATE", "sku,stock\nA,12 pcs\n").is(3, "1 rejected");

    let sandbox = table(
        r#"key = "sku"
        when = "gross > 0"
        fields = { sku = "sku", net.type = "decimal", gross = { type = "decimal", value = "net * 2" } }"#,
    );
    sandbox.load("UPDATE", "sku,net\nA,5\nB,5\n").is(0, "2 inserted");
    sandbox.load("UPDATE --prune --max-prune 5", "sku,net\nA,5.O0\nB,5\n").is(3, "1 unchanged, 1 rejected");
    assert_eq!(sandbox.rows("SELECT sku FROM t"), ["A", "B"]);

    let sandbox = table("key = 'code'\nfields = { sku = 'sku', size.type = 'integer', code.value = 'sku ~ size' }");
    sandbox.load("UPDATE", "sku,size\nA,\nA,42\n").is(0, "2 inserted");
    sandbox.load("DELETE", "sku,size\nA,4 2\n").is(3, "1 rejected");
}

#[test]
fn a_field_that_follows_from_a_default_is_there_for_when_and_the_key() {
    let sandbox = table(
        r#"key = "code"
        when = "gross > 0"
        [table.t.fields]
        sku = "sku"
        size.default = "U"
        full = { value = "sku ~ '-' ~ size", store = false }
        code.value = "'X' ~ full"
        net.type = "decimal"
        vat = { type = "decimal", default = 1.2 }
        gross = { type = "decimal", value = "net * vat" }"#,
    );
    sandbox.load("UPDATE", "sku,net\nA,20\nB,5\n").is(0, "2 inserted");
    assert_eq!(sandbox.rows("SELECT code, gross FROM t"), ["XA-U|24", "XB-U|6"]);
}

#[test]
fn a_row_reads_its_parent_as_that_would_be_stored() {
    let sandbox = table(
        r#"at = "p"
        key = "sku"
        fields.sku = "@sku"
        fields.vat = { from = "@vat", type = "decimal", default = 20 }
        fields.factor = { type = "decimal", value = "1 + vat / 100", store = false }
        [table.price]
        parent = "t"
        at = "price"
        key = "cur"
        fields = { cur = "@cur", net = { from = ".", type = "decimal" }, gross = { type = "decimal", value = "net * factor" } }"#,
    );
    for (vat, net, gross) in [("", 10, "12"), ("vat='50'", 10, "15"), ("", 20, "30")] {
        sandbox.load("UPDATE", &format!("<r><p sku='A' {vat}><price cur='EUR'>{net}</price></p></r>")).succeeds();
        assert_eq!(sandbox.rows("SELECT gross FROM price"), [gross]);
    }
}

#[test]
fn a_looked_up_column_is_not_taken_for_empty_where_the_target_stays() {
    let sandbox = table(
        r#"key = "sku"
        fields.sku = "sku"
        fields.net.type = "decimal"
        fields.tax_id = { lookup = "tax", match.code = "tax" }
        fields.gross = { type = "decimal", value = "net * tax_id.rate" }"#,
    );
    sandbox.execute("CREATE TABLE tax (id ID, code text, rate numeric); INSERT INTO tax VALUES (1, 'S', 1.2)");
    sandbox.load("UPDATE", "sku,net,tax\nA,10,S\n").is(0, "1 inserted");
    let ran = sandbox.load("UPDATE", "sku,net\nA,20\nB,5\n").is(3, "1 inserted, 1 rejected");
    assert!(ran.file("errors").contains("give `tax_id` too"));
    assert_eq!(sandbox.rows("SELECT gross FROM t"), ["-", "12"]);
}

#[test]
fn a_result_follows_the_value_that_is_spared() {
    let sandbox = table(
        r#"key = "sku"
        fields = { sku = "sku", net = { type = "decimal", update = "unless_edited" }, gross = { type = "decimal", value = "net * 2" } }"#,
    );
    sandbox.load("UPDATE", "sku,net\nA,10\n").is(0, "1 inserted");
    sandbox.execute("UPDATE t SET net = 50, gross = 100");
    sandbox.load("UPDATE", "sku,net\nA,11\n").is(0, "1 unchanged");
}

#[test]
fn a_dot_groups_only_where_the_file_wrote_it() {
    let cases = [
        ("raw | float", "1250"),
        ("raw", "1250"),
        ("(weight | replace(' g', '') | float) * 1", "1250"),
        ("weight | replace(' g', '')", "1250"),
        ("comma | float", "1.25"),
        ("comma | replace(',', '.')", "1.25"),
        ("comma | replace(',', '.') | float", "1.25"),
        ("'%.3f' | format(comma | float)", "1.25"),
        ("raw or stored.f0", "1250"),
        ("'-' ~ raw", "-1250"),
        ("bare | float", "1250"),
        ("point | float", "1.25"),
        ("point", "1.25"),
        ("(raw | float) * (params.rate | float)", "1356.25"),
    ];
    let field = |(index, (text, _))| format!("fields.f{index} = {{ type = 'decimal', value = {text:?} }}\n");
    let fields: String = cases.into_iter().enumerate().map(field).collect();
    let inputs = ["raw", "weight", "comma"].map(|name| format!("fields.{name}.store = false\n")).concat();
    let helpers = r#"fields.bare = { value = "weight | replace(' g', '')", store = false }
        fields.point = { value = "comma | replace(',', '.')", store = false }"#;
    let sandbox = table(&format!("key = 'sku'\nid = false\nfields.sku = 'sku'\n{helpers}\n{inputs}{fields}"));
    sandbox
        .load("UPDATE --source decimal=, --param rate=1.085", "sku;raw;weight;comma\nA;1.250;1.250 g;1,250\n")
        .is(0, "1 inserted");
    assert_eq!(sandbox.rows("SELECT * FROM t"), [format!("A|{}", cases.map(|(_, stored)| stored).join("|"))]);

    let sandbox = table("key = 'sku'\nfields = { sku = 'sku', n = { type = 'decimal', value = 'n or stored.n' } }");
    sandbox.load("UPDATE --source decimal=,", r#"{"sku": "A", "n": 1.125}"#).is(0, "1 inserted");
    sandbox.load("UPDATE", "sku;n\nA;1.250\nB;12,50\n").is(3, "1 inserted, 1 rejected");
    assert_eq!(sandbox.rows("SELECT n FROM t"), ["1.125", "12.5"]);
}

#[test]
fn rows_of_one_key_are_computed_from_both_and_warn_of_another_target() {
    let sandbox = table(
        r#"at = "p"
        key = "sku"
        fields.sku = "@sku"
        [table.o]
        parent = "t"
        at = "o"
        key = "k"
        fields.k = "@k"
        fields.a = { from = "@a", type = "integer" }
        fields.b = { from = "@b", type = "integer" }
        fields.c = { type = "integer", value = "a * b" }
        fields.brand_id = { lookup = "brand", match.code = "@brand", missing = "create" }"#,
    );
    let ran =
        sandbox.load("UPDATE", "<r><p sku='A'><o k='1' a='1' b='2' brand='x'/><o k='1' a='5' brand='y'/></p></r>");
    assert!(ran.is(0, "1 inserted").file("warnings").contains("says 'x'"));
    assert_eq!(sandbox.rows("SELECT a, b, c FROM o"), ["5|2|10"]);
}

#[test]
fn a_parameter_is_required_wherever_its_field_stands() {
    let sandbox = table(
        "key = 'sku'\nfields = { sku = 'sku', note = { from = 'note', param = 'member' }, member.param = 'member' }",
    );
    sandbox.load("UPDATE", "sku\nA\n").fails(2, "needs the parameter `member`");
}

#[test]
fn a_default_neither_deletes_nor_refuses_a_stored_row() {
    let sandbox = table(
        r#"key = "sku"
        mode.value = "'DELETE' if stock == 0 else 'UPDATE'"
        when = "stock is not defined or stock > 0"
        fields.sku = "sku"
        fields.n.type = "integer"
        fields.boxes = { type = "integer", default = 0 }
        fields.stock = { type = "integer", value = "boxes * 2" }
        fields.share = { type = "decimal", value = "n / boxes" }
        [table.o]
        parent = "t"
        key = "k"
        fields = { k = "sku", twice = { type = "decimal", value = "share * 2" } }"#,
    );
    sandbox.load("UPDATE", "sku,boxes,n\nA,4,4\n").is(0, "1 inserted");
    sandbox.load("UPDATE", "sku,n\nA,12\n").is(0, "1 updated");
    assert_eq!(sandbox.rows("SELECT stock, share, twice FROM t, o"), ["8|3|6"]);
}

#[test]
fn what_follows_from_a_protected_field_is_known_to_a_prune_and_to_the_rows_below() {
    let sandbox = table(
        r#"key = "sku"
        prune_scope = ["range"]
        fields.sku = "sku"
        fields.brand.update = "unless_edited"
        fields.range.value = "brand | upper"
        fields.tax_id = { lookup = "tax", match.code = "tax", update = "unless_edited" }
        [table.o]
        parent = "t"
        key = "k"
        fields = { k = "sku", rate = { type = "decimal", value = "tax_id.rate" } }"#,
    );
    sandbox.execute("CREATE TABLE tax (id ID, code text, rate numeric); INSERT INTO tax VALUES (1, 'S', 1.2)");
    sandbox.load("UPDATE", "sku,brand,tax\nA,x,S\nB,x,S\nC,y,S\n").is(0, "3 inserted");
    sandbox.load("UPDATE --prune --max-prune 5", "sku,brand,tax\nA,x,S\n").is(0, "1 unchanged");
    assert_eq!(sandbox.rows("SELECT k, rate FROM o"), ["A|1.2", "C|1.2"]);
}
