//! One top-level table in XML, with a look-up, a keyed list, a `ref` column and a link table.

mod files;
mod simple;

use std::ops::Range;

use proptest::collection;
use proptest::prelude::*;

use super::{Run, Scenario};
use crate::support::Sandbox;
use simple::Model;

/// In each of them the table `item` refuses a stock of 13.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Items {
    /// The run never writes `brand`, so nothing keeps it to one bulker.
    KnownBrands,
    /// The look-up creates the brands that it misses.
    CreatedBrands,
    /// The same, and no two items may have one name.
    UniqueNames,
}

const KNOWN_BRANDS: [&str; 3] = ["w", "x", "y"];

const DESCRIPTOR: &str = r#"
[table.item]
at = "item"
key = ["sku"]
mode = "@mode"

[table.item.fields]
sku = "@sku"
name = { required = true }
stock = { type = "integer" }
brand_id = { lookup = "brand", match = { code = "brand" }, missing = "MISSING" }
successor_id = { ref = "item", match = { sku = "successor" } }

[table.price]
parent = "item"
at = "prices/price"
key = ["currency"]
list_mode = "prices/@mode"
mode = "@mode"
fields.currency = "@currency"
fields.amount = { from = ".", type = "decimal", value = "amount + 0.15" }
fields.cents = { type = "integer", value = "(amount * 100) | int" }

[table.link]
parent = "item"
at = "links/link"
key = ["target_id"]
fields = { target_id = { ref = "item", match = { sku = "." } } }
"#;

impl Scenario for Items {
    fn prepare(&self, sandbox: &Sandbox) {
        let missing = if *self == Self::KnownBrands { "reject" } else { "create" };
        sandbox.write("p.toml", DESCRIPTOR.replace("MISSING", missing));
        let unique = if *self == Self::UniqueNames { "UNIQUE" } else { "" };
        let mut sql = format!(
            "DROP TABLE IF EXISTS item; DROP TABLE IF EXISTS price; DROP TABLE IF EXISTS link; DROP TABLE IF EXISTS brand;
             CREATE TABLE item (id ID, sku text UNIQUE, name text {unique}, stock integer CHECK (stock <> 13),
                                brand_id bigint, successor_id bigint);"
        );
        if *self == Self::KnownBrands {
            sql += "CREATE TABLE brand (id ID, code text UNIQUE);";
            for code in KNOWN_BRANDS {
                sql += &format!("INSERT INTO brand (code) VALUES ('{code}');");
            }
        }
        sandbox.execute(&sql);
    }

    fn stored(&self, sandbox: &Sandbox) -> Vec<Vec<String>> {
        let queries = [
            "SELECT i.sku, i.name, i.stock, code, CASE WHEN i.successor_id IS NOT NULL THEN coalesce(s.sku, 'lost') END
             FROM item i LEFT JOIN item s ON s.id = i.successor_id LEFT JOIN brand ON brand.id = i.brand_id",
            "SELECT sku, currency, amount, cents FROM price LEFT JOIN item ON item.id = item_id",
            "SELECT i.sku, t.sku FROM link LEFT JOIN item i ON i.id = item_id LEFT JOIN item t ON t.id = target_id",
            "SELECT code FROM brand",
        ];
        queries.iter().map(|sql| sandbox.rows(sql)).collect()
    }

    fn allows_several_bulkers(&self) -> bool {
        *self == Self::KnownBrands
    }

    fn runs(&self, count: usize, records: Range<usize>) -> BoxedStrategy<Vec<Run>> {
        let variant = *self;
        let with_expectations = move |files: Vec<files::File>| {
            let mut model = Model::new(variant);
            let mut runs = Vec::new();
            for file in files {
                let expected = model.run(&file);
                runs.push(Run {
                    edits: String::new(),
                    mode: file.mode,
                    settings: file.settings,
                    text: file.xml(),
                    expected,
                });
            }
            runs
        };
        collection::vec(files::file(records), count).prop_map(with_expectations).boxed()
    }
}
