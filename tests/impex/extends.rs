//! `extends`: a descriptor on top of another.

use crate::support::{Sandbox, on_both, sample};

const BASE: &str = r#"[table.item]
key = ["sku"]
rules = [{ check = "n > 0" }]
fields = { sku = "sku", n = { type = "integer" }, note = "note" }"#;

#[test]
fn a_descriptor_adds_to_its_base_overrides_it_and_takes_from_it() {
    on_both(|sandbox| {
        sandbox.write("base.toml", BASE);
        let own = "rules = [{ check = 'n < 9' }]\nfields = { n = 'count', note = false, colour = 'colour' }";
        sandbox.write("p.toml", format!("extends = 'base.toml'\n[table.item]\n{own}"));
        sandbox.write("in.csv", "sku,count,colour\nA,1,red\nB,0,\nC,9,\n");
        sandbox.impex("submit p.toml in.csv --mode UPDATE").succeeds();
        sandbox.impex("serve --drain").succeeds();
        sandbox.impex("runs 1 --json").is(0, "1 inserted, 2 rejected");
        assert_eq!(sandbox.rows("SELECT * FROM item"), ["1|A|1|red"]);
    });
}

#[test]
fn a_shipped_pipeline_can_be_extended_under_its_own_name() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("pipelines/products.toml", "extends = 'products'\ntable.product.if_new = 'ignore'");
    let ran = sandbox.impex(&format!("run products {} --mode UPDATE --json", sample("products.xml"))).succeeds();
    assert_eq!(ran.json["records"]["ignored"], ran.json["records"]["read"]);
}

#[test]
fn a_run_is_not_resumed_after_its_base_has_changed() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("base.toml", BASE);
    sandbox.write("p.toml", "extends = 'base.toml'");
    sandbox.load("UPDATE --set MaxErrors=0", "sku,n\nA,0\n").fails(1, "");
    sandbox.write("base.toml", BASE.replace("n > 0", "n >= 0"));
    sandbox.impex("resume 1").fails(1, "has changed");
}

#[test]
fn a_mistake_is_reported_in_the_file_that_has_it() {
    let sandbox = Sandbox::sqlite();
    let cases = [
        ("\nextends = 'p.toml'".into(), "base.toml:2", "p.toml"),
        ("extends = 'nowhere'".into(), "base.toml:1", "nowhere"),
        (BASE.replace("integer", "intger"), "base.toml:4", "integer"),
    ];
    sandbox.write("p.toml", "extends = 'base.toml'");
    for (base, place, remedy) in cases {
        sandbox.write("base.toml", base);
        sandbox.impex("check p.toml").fails(2, place).says(remedy);
    }
}

#[test]
fn a_single_rule_is_added_to_those_of_the_base() {
    let sandbox = Sandbox::with("extends = 'base.toml'\ntable.t.rules = { check = 'v < 100' }");
    sandbox.write(
        "base.toml",
        "[table.t]\nkey = 'k'\nfields = { k = 'k', v.type = 'integer' }\nrules = [{ check = 'v > 0' }]",
    );
    sandbox.load("UPDATE", "k,v\nA,-5\nB,500\nC,5\n").is(3, "1 inserted, 2 rejected");
}
