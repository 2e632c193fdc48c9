//! `source.schema`.

use std::process::Command;

use crate::support::{Sandbox, installed, on_both, on_path};

const DESCRIPTOR: &str =
    "source.schema = 'xsd/shop.xsd'\n[table.item]\nat = 'item'\nkey = ['sku']\nfields.sku = '@sku'";
const TYPES: &str = r#"<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="urn:shop">
  <simpleType name="size"><restriction base="string"><enumeration value="S"/><enumeration value="M"/></restriction></simpleType>
</schema>"#;
const SHOP: &str = r#"<schema xmlns="http://www.w3.org/2001/XMLSchema" xmlns:s="urn:shop" targetNamespace="urn:shop" elementFormDefault="qualified">
  <include schemaLocation="https://shop.invalid/schemas/types.xsd"/>
  <element name="shop">
    <complexType><sequence>
      <element name="sent" type="date"/>
      <element name="item" maxOccurs="unbounded"><complexType>
        <sequence>
          <element name="name" type="string"/>
          <element name="size" type="s:size" minOccurs="0" maxOccurs="2"/>
          <element name="price" type="decimal"/>
        </sequence>
        <attribute name="sku" type="string" use="required"/><attribute name="ean" type="long"/>
      </complexType></element>
    </sequence></complexType>
    <unique name="one-ean"><selector xpath="s:item"/><field xpath="@ean"/></unique>
  </element>
</schema>"#;

fn set_up(sandbox: &Sandbox) {
    sandbox.write("p.toml", DESCRIPTOR);
    sandbox.write("xsd/shop.xsd", SHOP);
    sandbox.write("xsd/types.xsd", TYPES);
}

/// Each item is on a line of its own, from the second on.
fn shop(items: &[&str]) -> String {
    let items = items.iter().enumerate().map(|(sku, body)| format!("<item sku='{sku}'>{body}</item>\n"));
    format!("<shop xmlns='urn:shop'><sent>2026-03-01</sent>\n{}</shop>", items.collect::<String>())
}

const VALID: &str = "<name>Pot</name><price>2</price>";

#[test]
fn a_violation_rejects_its_record_and_says_what_was_expected() {
    let file = shop(&[
        VALID,
        "<name>Pot</name>",
        "<name>Pot</name><size>XL</size><price>2</price>",
        "<price>2</price>",
        VALID,
    ]);
    on_both(|sandbox| {
        set_up(sandbox);
        sandbox.load("OMIT", &file).is(3, "2 omitted, 3 rejected");
        let ran = sandbox.load("UPDATE", &file).is(3, "2 inserted, 3 rejected");
        let lines: Vec<_> = ran.errors().iter().map(|error| error.split('|').next().unwrap().to_owned()).collect();
        assert_eq!(lines, ["3", "4", "5"]);
        ran.says("`size` violates the schema").says("expected is `size`, `price`").says("expected is `name`");
        assert_eq!(sandbox.rows("SELECT sku FROM item"), ["0", "4"]);
    });
}

#[test]
fn a_violation_outside_the_records_fails_the_run_and_nothing_is_pruned() {
    let sandbox = Sandbox::sqlite();
    set_up(&sandbox);
    sandbox.load("UPDATE", &shop(&[VALID, VALID])).succeeds();
    let one = shop(&[VALID]);
    for (file, element) in
        [(one.replace("2026-03-01", "March"), "sent"), (one.replace("</shop>", "<end/></shop>"), "end")]
    {
        sandbox.load("UPDATE --prune --max-prune 9", &file).fails(1, &format!("`{element}` violates the schema"));
    }
    let foreign = sandbox.load("UPDATE", &shop(&[VALID, VALID]).replace("urn:shop", "urn:shop:2"));
    let foreign =
        foreign.fails(1, "the file is in the namespace urn:shop:2, and the schema describes the namespace urn:shop");
    assert_eq!(foreign.counts("records"), "");
    assert_eq!(sandbox.rows("SELECT sku FROM item"), ["0", "1"]);
}

#[test]
fn uniqueness_across_records_is_checked() {
    let sandbox = Sandbox::sqlite();
    set_up(&sandbox);
    sandbox.load("UPDATE", &shop(&[VALID, VALID]).replace("<item ", "<item ean='7' ")).is(3, "1 inserted, 1 rejected");
}

#[test]
fn a_schema_that_lacks_a_part_is_refused_before_any_record() {
    let sandbox = Sandbox::sqlite();
    set_up(&sandbox);
    sandbox.impex("check p.toml").succeeds();
    std::fs::remove_file(sandbox.path("xsd/types.xsd")).unwrap();
    sandbox.impex("check p.toml").fails(2, "types.xsd");
    sandbox.load("UPDATE", &shop(&[VALID])).fails(2, "types.xsd");
}

#[test]
fn seeded_records_get_the_verdicts_of_xmllint() {
    let Some(xmllint) = installed("xmllint", on_path("xmllint")) else { return };
    let sandbox = Sandbox::sqlite();
    set_up(&sandbox);
    sandbox.write("xsd/shop.xsd", SHOP.replace("https://shop.invalid/schemas/", ""));
    let names = ["", "<name/>", "<name>A &amp; B</name>", "<name><b/></name>", "<name x='1'/>", "<name/>", "<name/>"];
    let sizes =
        ["", "", "", "<size>S</size>", "<size><![CDATA[M]]></size>", "<size> S</size>", "<size>&#83;</size>", "text"];
    let prices = [
        "",
        "<price> 2.50 </price>",
        "<price>1<!-- -->2</price>",
        "<price>1e3</price>",
        "<price/>",
        "<price>-.5</price>",
    ];
    let mut random = fastrand::Rng::with_seed(21);
    let mut body =
        || [&names[..], &sizes, &sizes, &sizes, &prices].map(|parts| *random.choice(parts).unwrap()).concat();
    let bodies: Vec<String> = (0..400).map(|_| body()).collect();
    let ran = sandbox.load("OMIT", &shop(&bodies.iter().map(String::as_str).collect::<Vec<_>>()));
    let rejected: Vec<String> = ran.errors().iter().map(|error| error.split('|').next().unwrap().to_owned()).collect();
    let verdict = Command::new(xmllint)
        .args(["--noout", "--schema", "xsd/shop.xsd", "in.xml"])
        .current_dir(sandbox.path(""))
        .output();
    let verdict = String::from_utf8(verdict.unwrap().stderr).unwrap();
    let mut invalid: Vec<&str> =
        verdict.lines().filter_map(|line| line.strip_prefix("in.xml:")?.split(':').next()).collect();
    invalid.dedup();
    assert!((50..390).contains(&invalid.len()), "{verdict}");
    assert_eq!(rejected, invalid);
}
