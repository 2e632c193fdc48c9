use crate::support::{Sandbox, on_both};

const ITEM: &str = r#"
[table.item]
at = "items/item"
key = ["sku"]
fields = { sku = "@sku", name = "name", n = { type = "integer" }, shop = "/head/shop" }
"#;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ITEM);
    sandbox
}

#[test]
fn other_spellings_of_a_document_give_the_same_rows() {
    let clean = r#"<r><items><item sku="1"><name>é &amp; b</name></item></items></r>"#;
    let declared = format!("\u{feff}<?xml version='1.0' encoding='UTF-16'?>{clean}");
    let utf_16: Vec<u8> = declared.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let files: [&[u8]; 4] = [
        b"<?xml version='1.0' encoding='ISO-8859-1'?><r><items><item sku = '1'><name>\xe9 &#38; b</name></item></items></r>",
        "\u{feff}<!DOCTYPE r SYSTEM 'absent.dtd'>\r\n<x:r xmlns:x='u'><x:items><x:item x:sku='1'><x:name>\r\n é &amp; b\r\n</x:name></x:item></x:items></x:r>".as_bytes(),
        "<r><!-- c --><items><?pi?><item sku='1'><name>é<!-- c --> <![CDATA[&]]> b</name></item></items></r>".as_bytes(),
        &utf_16,
    ];
    let sandbox = sandbox();
    sandbox.load("REPLACE", clean).is(0, "1 inserted");
    for bytes in files {
        sandbox.write("in.xml", bytes);
        sandbox.impex("run p.toml in.xml --mode REPLACE --json").is(0, "1 unchanged");
    }
}

#[test]
fn a_reject_file_keeps_header_and_ancestors_and_loads_once_mended() {
    let sandbox = sandbox();
    let file =
        |items: &str| format!("<r xmlns='u'>\n<head><shop>north</shop></head>\n<items>{items}\n</items>\n</r>\n");
    let bad = "\n  <item sku='2'><!-- as written -->\n    <n>two</n></item>";
    let ran = sandbox
        .load("UPDATE", &file(&format!("\n  <item sku='1'/>{bad}\n  <item sku='3'/>")))
        .is(3, "2 inserted, 1 rejected");
    assert_eq!(ran.errors(), ["6|item|2|n|two|invalid_value"]);
    assert_eq!(ran.file("rejects"), file(bad));
    sandbox.load("UPDATE", &ran.file("rejects").replace("two", "2")).is(0, "1 inserted");
    assert_eq!(sandbox.rows("SELECT shop FROM item"), ["north"; 3]);
}

#[test]
fn a_file_that_breaks_off_fails_and_the_whole_records_before_stay() {
    on_both(|sandbox| {
        sandbox.write("p.toml", ITEM);
        let truncated = "<r><items>\n<item sku='1'/>\n<item sku='2'/>\n<item sku='3'><name>cut";
        sandbox.load("UPDATE", truncated).is(1, "2 inserted").says("in.xml:4: the file breaks off");
        let mismatched = "<r><items>\n<item sku='1'/>\n<item sku='4'><name></nam></item></items></r>";
        sandbox.load("UPDATE", mismatched).is(1, "1 unchanged").says("in.xml:3: ");
    });
}

#[test]
fn entities_are_never_expanded_and_sizes_are_limited() {
    let sandbox = sandbox();
    sandbox.write("secret.txt", "secret");
    let file = "<!DOCTYPE r [<!ENTITY e SYSTEM 'secret.txt'>]><r><items><item sku='1'><name>&e;</name></item><item sku='2'/></items></r>";
    assert_eq!(sandbox.load("UPDATE", file).is(3, "1 inserted, 1 rejected").errors(), ["1|item|1||&e;|malformed"]);
    let deep = format!("<r><items><item>{}", "<a>".repeat(100_000));
    sandbox.load("UPDATE", &deep).is(1, "").says("nested more than 256 deep");
    let large = format!("<r><items><item>{}", "x".repeat(3 << 20));
    sandbox.load("UPDATE --set MaxRecordSize=1", &large).is(1, "").says("MaxRecordSize");
}

#[test]
fn a_late_decimal_comma_in_a_list_puts_a_dot_in_doubt() {
    let prices = "[table.price]\nparent = 'item'\nat = 'price'\nfields = { net = { type = 'decimal' } }";
    let item = |sku: &str, net: &str| format!("<item sku='{sku}'><price><net>{net}</net></price></item>");
    let filler: String = (0..1500).map(|number| item(&number.to_string(), "20")).collect();
    let cases = [
        (item("Z", "12,50"), 3, "1501 inserted, 1 rejected"),
        (item("Z", "12&#x2C;50"), 3, "1501 inserted, 1 rejected"),
        (item("12,50", "1"), 0, "1502 inserted"),
    ];
    for (last, exit, counts) in cases {
        let sandbox = Sandbox::sqlite();
        sandbox.write("p.toml", format!("{ITEM}{prices}"));
        sandbox.load("UPDATE", &format!("<r><items>{}{filler}{last}</items></r>", item("A", "1.250"))).is(exit, counts);
    }
}

#[test]
fn plain_entities_and_defaults_of_the_doctype_and_those_of_html_are_expanded() {
    let sandbox = Sandbox::sqlite();
    sandbox.write(
        "p.toml",
        "[table.item]\nat = 'item'\nkey = ['sku']\nfields = { sku = '@sku', name = 'name', unit = '@unit' }",
    );
    let file = r#"<!DOCTYPE items [<!-- <!ENTITY maker "no"> --><!ENTITY maker "Norda &amp; Co"><!ENTITY copy SYSTEM "c.txt">
        <!ATTLIST item sku ID #REQUIRED unit (box|each) "each">]><items>
        <item sku="A&eacute;"><name>&maker; 60&nbsp;cm</name></item>
        <item sku="B" unit="&maker;"/>
        <item sku="C"><name>&copy;</name></item>
        <item sku="D"><name>By <b>&maker;</b></name></item></items>"#;
    sandbox.load("UPDATE", file).is(3, "2 inserted, 2 rejected");
    assert_eq!(sandbox.rows("SELECT sku, name, unit FROM item"), ["Aé|Norda & Co 60\u{a0}cm|each", "B|-|Norda & Co"]);
    let bomb = format!(
        "<!DOCTYPE items [<!ENTITY x '{}'>]><items><item sku='E'><name>{}</name></item></items>",
        "x".repeat(900),
        "&x;".repeat(2000)
    );
    sandbox.load("UPDATE --set MaxRecordSize=1", &bomb).is(3, "1 rejected").says("too large");
}

#[test]
fn records_in_another_place_and_a_renamed_element_are_told() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", "[table.item]\nat = 'item'\nkey = ['sku']\nfields = { sku = '@sku', price = 'price' }");
    let renamed = "<items><item sku='A'><amount>1</amount></item><item sku='B'/></items>";
    sandbox.load("UPDATE", renamed).says("no record of `item` has `price`, and `amount` is not read");
    sandbox.load("UPDATE --source rename=amount=price", renamed).is(0, "1 updated, 1 unchanged").has_no_notice();
    let moved = "<items><item sku='A'/><sale><item sku='B'><price>2</price></item></sale></items>";
    sandbox.load("UPDATE --prune --max-prune 5", moved).fails(1, "nothing was pruned").says("it lies in `sale`");
    sandbox.load("UPDATE --prune --max-prune 5 --source ignore=sale", moved).succeeds();
    assert_eq!(sandbox.rows("SELECT sku, price FROM item"), ["A|1"]);
}

#[test]
fn a_mended_reject_file_keeps_a_decimal_comma_that_was_chosen() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", "[table.t]\nat = 'i'\nkey = ['k']\nfields = { k = '@k', n = { type = 'decimal' } }");
    let first = sandbox.load("UPDATE --source decimal=,", "<r><i k=''><n>1.250</n></i></r>").is(3, "1 rejected");
    let rejects = first.path("rejects");
    std::fs::write(&rejects, first.file("rejects").replace("k=''", "k='a'")).unwrap();
    sandbox.impex(&format!("run p.toml {} --mode UPDATE --json", rejects.display())).is(0, "1 inserted");
    assert_eq!(sandbox.rows("SELECT n FROM t"), ["1250"]);
}

#[test]
fn what_stands_around_the_records_is_found_or_told() {
    let table = |at: &str, path: &str| {
        format!("[table.t]\nat = '{at}'\nkey = 'sku'\nfields = {{ sku = '@sku', cur = '{path}' }}")
    };
    let cases = [
        ("*/item", "/head/cur", "<head><cur>EUR</cur></head><new><item sku='A'/></new>", "EUR", ""),
        ("*/item", "/cur", "<cur>EUR</cur><new><item sku='A'/></new>", "EUR", ""),
        ("item", "/cur", "<waehrung>EUR</waehrung><item sku='A'/>", "EUR", ""),
        ("item", "../cur", "<item sku='A'/><cur>EUR</cur>", "-", "comes after the records"),
        ("item", "../cur", "<cur>EUR</cur><item sku='A'/><cur>USD</cur><item sku='A'/>", "EUR", "comes again"),
        ("item", "../cur", "<cur>EUR</cur><item sku='A'/><cur>USD</cur>", "EUR", ""),
        ("g/item", "../cur", "<g><cur>EUR</cur><item sku='A'/></g><cur>USD</cur>", "EUR", ""),
        ("item", "../waehrung", "<waehrung>EUR</waehrung><item sku='A'/>", "EUR", ""),
        ("item", "/cur", "<cur>EUR</cur><item sku='A'/><group><item sku='B'/></group>", "EUR", "lies in `group`"),
        (
            "item",
            "/head/cur",
            "<head><cur>EUR</cur><item><x/></item></head><item sku='A'/>",
            "EUR",
            "lies in `head/item`",
        ),
    ];
    for (at, path, content, stored, notice) in cases {
        let sandbox = Sandbox::with(&table(at, path));
        let notices =
            sandbox.load("UPDATE --source rename=waehrung=cur", &format!("<c>{content}</c>")).succeeds().notices();
        assert_eq!(sandbox.rows("SELECT cur FROM t"), [stored], "{content}");
        assert!(notices.contains(notice) && notices.is_empty() == notice.is_empty(), "{content}: {notices}");
    }
}

#[test]
fn many_namesakes_are_numbered_as_few_are() {
    let list = "[table.o]\nparent = 't'\nat = 'o'\nfields = { v = '.', n = { from = 'position()', type = 'integer' } }";
    let sandbox = Sandbox::with(&format!("[table.t]\nat = 'p'\nkey = 'k'\nfields.k = '@k'\n{list}"));
    let rows: String = (1..=300).map(|n| format!("<o>{n}</o><other/>")).collect();
    sandbox.load("UPDATE", &format!("<r><p k='A'>{rows}</p></r>")).succeeds();
    assert_eq!(sandbox.rows("SELECT count(*) FROM o WHERE v = cast(n AS text)"), ["300"]);
}
