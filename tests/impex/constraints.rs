//! A record that a foreign key or a unique constraint refuses is named with its field and value.

use crate::support::{Sandbox, on_both};

const ITEM: &str =
    "table.item = { key = ['sku'], fields = { sku = 'sku', shop = 'shop', size = 'size', ean = 'ean' } }";

fn prepare(sandbox: &Sandbox, constraints: &str) {
    sandbox.write("p.toml", ITEM);
    sandbox.execute(&format!(
        "CREATE TABLE size (shop text, code text, PRIMARY KEY (shop, code)); INSERT INTO size VALUES ('n', 'S'), ('w', 'M');
         CREATE TABLE item (id ID, sku text UNIQUE, shop text, size text, ean text, {constraints})"
    ));
}

#[test]
fn a_deferred_foreign_key_refuses_its_records_alone() {
    on_both(|sandbox| {
        prepare(sandbox, "FOREIGN KEY (shop, size) REFERENCES size (shop, code) DEFERRABLE INITIALLY DEFERRED");
        let options = "UPDATE --set Bulker.NumberThreads=1";
        let ran = sandbox.load(options, "sku,shop,size\nA,n,S\nB,n,M\nC,,XL\nD,w,M\n").is(3, "3 inserted, 1 rejected");
        assert_eq!(ran.errors(), ["3|item|B|shop/size|n/M|database"]);
        assert!(ran.file("errors").contains("no row of `size` has it"));

        // One that changes a part of the key is left to the database.
        let ran = sandbox.load(options, "sku,shop,size\nA,w,S\nC,x,y\nD,n,S\n").is(3, "1 updated, 2 rejected");
        assert_eq!(ran.errors(), ["2|item|A|||database", "3|item|C|shop/size|x/y|database"]);
        assert_eq!(sandbox.rows("SELECT sku, shop, size FROM item"), ["A|n|S", "C|-|XL", "D|n|S"]);
    });
}

#[test]
fn a_refused_record_leaves_its_unique_value_to_the_next() {
    on_both(|sandbox| {
        prepare(sandbox, "UNIQUE (ean), FOREIGN KEY (shop, size) REFERENCES size (shop, code), CHECK (sku <> 'E')");
        let file = "sku,shop,size,ean\nA,n,S,1\nB,n,S,1\nC,n,M,2\nD,n,S,2\nE,n,S,3\nF,n,S,3\nG,n,S,\nH,n,S,\n";
        let ran = sandbox.load("INITIAL", file).is(3, "5 inserted, 3 rejected");
        assert_eq!(ran.errors(), ["3|item|B|ean|1|database", "4|item|C|shop/size|n/M|database", "6|item|E|||database"]);
        let again = sandbox.load("INITIAL", "sku,ean\nA,1\nI,2\nJ,9\n").is(3, "1 inserted, 2 rejected");
        assert_eq!(again.errors(), ["2|item|A|||exists", "3|item|I|ean|2|database"]);
    });
}

#[test]
fn a_foreign_key_that_is_not_enforced_refuses_nothing() {
    let Some(sandbox) = Sandbox::postgres() else { return };
    prepare(&sandbox, "UNIQUE (ean), FOREIGN KEY (shop, size) REFERENCES size (shop, code)");
    sandbox.execute("ALTER TABLE item DISABLE TRIGGER ALL");
    sandbox.load("UPDATE", "sku,shop,size,ean\nA,n,S,1\nB,n,S,1\nC,n,M,2\n").is(3, "2 inserted, 1 rejected");
}
