//! Keys that a spreadsheet or an editor has changed.

use crate::support::{Sandbox, on_both};

const ITEM: &str = "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', name = 'name' }";
const DAMAGED: &str = "sku,name\nCAFE\u{301},new\nA-1\u{200b},new\n=\"00742\",new\n'0815,new\n";

#[test]
fn a_damaged_key_finds_the_clean_one() {
    on_both(|sandbox| {
        sandbox.write("p.toml", ITEM);
        sandbox.load("UPDATE", DAMAGED).is(0, "4 inserted").says("invisible character");
        assert_eq!(sandbox.rows("SELECT sku FROM item"), ["00742", "0815", "A-1", "CAF\u{c9}"]);
        sandbox.load("UPDATE --prune", DAMAGED).is(0, "4 unchanged");
        sandbox.load("INITIAL", DAMAGED).is(3, "4 rejected");
    });
}

#[test]
fn a_key_that_is_stored_damaged_is_still_found() {
    on_both(|sandbox| {
        let price = "[table.price]\nkey = ['item_id']\nfields.item_id = { lookup = 'item', match = { sku = 'sku' } }";
        sandbox.write("p.toml", ITEM);
        sandbox.load("UPDATE", "sku,name\nB,old\n").succeeds();
        sandbox.execute("UPDATE item SET sku = 'CAFE\u{301}'");
        sandbox.execute("INSERT INTO item (sku) VALUES ('A-1\u{200b}'), ('=\"00742\"'), ('''0815')");
        sandbox.load("UPDATE --prune --dry-run", DAMAGED).is(0, "4 updated");
        sandbox.load("UPDATE --prune", DAMAGED).is(0, "4 updated");
        sandbox.load("UPDATE", "sku,name\nCAF\u{c9},new\n").is(0, "1 unchanged");
        assert_eq!(sandbox.rows("SELECT count(*) FROM item"), ["4"]);
        sandbox.write("p.toml", price);
        sandbox.load("UPDATE", "sku\nCAF\u{c9}\nA-1\u{200b}\n").is(0, "2 inserted");
    });
}

#[test]
fn a_rounded_key_is_refused_and_keeps_a_full_sync_from_pruning() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ITEM);
    sandbox.load("UPDATE", "sku,name\n4006381000017,Lamp\n603E709,Desk\n").is(0, "2 inserted");
    let rounded = "sku;name\n4,00638E+12;Lamp\n603E709;4.00638E+12\n";
    let ran =
        sandbox.load("UPDATE --prune --max-prune 5", rounded).is(1, "1 updated, 1 rejected").says("nothing was pruned");
    assert!(ran.file("warnings").contains("rounded its digits away"));
    sandbox.execute("INSERT INTO item (sku) VALUES ('4.00638E+12')");
    sandbox.load("DELETE", "sku\n4.00638E+12\n").is(0, "1 deleted");
}

#[test]
fn a_key_that_comes_twice_is_told_unless_its_rows_fill_a_list() {
    on_both(|sandbox| {
        sandbox.write("p.toml", ITEM);
        let ran = sandbox.load("UPDATE", "sku,name\nA,x\nB,y\nA,z\n").succeeds();
        ran.says("1 record has the same key as an earlier one, as at in.csv:2 and in.csv:4");
        sandbox.write(
            "p.toml",
            format!("{ITEM}\n[table.tag]\nparent = 'item'\nkey = ['tag']\nfields = {{ tag = 'tag' }}"),
        );
        sandbox.load("UPDATE", "sku,name,tag\nA,x,1\nA,x,2\n").succeeds().has_no_notice();
        sandbox.load("UPDATE", "sku,name,tag\nA,x,1\nA,y,2\n").says("the same key");
    });
}
