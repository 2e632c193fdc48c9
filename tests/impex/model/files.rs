//! Random files over few keys, so that records meet.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::{collection, option, sample};

pub const DESCRIPTOR: &str = r#"
[table.item]
at = "item"
key = ["sku"]
mode = "@mode"


[table.item.fields]
sku = "@sku"
name = { required = true }
stock = { type = "integer" }
brand_id = { lookup = "brand", match = { code = "brand" }, missing = "create" }
successor_id = { ref = "item", match = { sku = "successor" } }

[table.price]
parent = "item"
at = "prices/price"
key = ["currency"]
list_mode = "prices/@mode"
mode = "@mode"
fields = { currency = "@currency", amount = { from = ".", type = "decimal" } }

[table.link]
parent = "item"
at = "links/link"
key = ["target_id"]
fields = { target_id = { ref = "item", match = { sku = "." } } }
"#;

pub type Mode = &'static str;

/// None is absent, and "" is empty.
pub type Text = Option<&'static str>;

#[derive(Clone, Debug)]
pub struct File {
    pub mode: Mode,
    pub records: Vec<Record>,
    /// Validators, bulkers, batch size and commit size.
    pub settings: [usize; 4],
}

#[derive(Clone, Debug)]
pub struct Record {
    pub sku: &'static str,
    pub mode: Option<Mode>,
    pub name: Text,
    pub stock: Text,
    pub brand: Text,
    pub successor: Text,
    pub prices: Option<Prices>,
    pub links: Option<BTreeSet<&'static str>>,
}

#[derive(Clone, Debug)]
pub struct Prices {
    pub mode: Option<Mode>,
    pub rows: BTreeMap<&'static str, (u8, Option<Mode>)>,
}

const SKUS: &[&str] = &["A", "B", "C", "D", "E", "F", "G", "H"];
const MODES: &[Mode] = &["UPDATE", "UPDATE", "REPLACE", "INITIAL", "IGNORE", "DELETE", "OMIT"];
const NAMES: &[&str] = &["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", ""];

pub fn file() -> impl Strategy<Value = File> {
    let settings = (1..4_usize, 1..4_usize, sample::select(&[1, 2, 3, 7, 100][..]), sample::select(&[1, 3, 50][..]));
    (sample::select(&MODES[..5]), collection::vec(record(), 1..40), settings)
        .prop_map(|(mode, records, settings)| File { mode, records, settings: settings.into() })
}

fn record() -> impl Strategy<Value = Record> {
    let maybe = |likelihood: f64, texts: &'static [&'static str]| option::weighted(likelihood, sample::select(texts));
    let rows = collection::btree_map(sample::select(&["EUR", "USD", "CHF"][..]), (1..4_u8, maybe(0.2, MODES)), 0..3);
    let prices = option::of((maybe(0.3, MODES), rows).prop_map(|(mode, rows)| Prices { mode, rows }));
    let links = option::of(collection::btree_set(sample::select(SKUS), 0..4));
    let stock = maybe(0.6, &["0", "1", "2", "3", "4", "5", "6", "", "13", "many"]);
    let fields =
        (maybe(0.85, NAMES), stock, maybe(0.3, &["x", "y", "z", ""]), maybe(0.4, &["A", "B", "C", "H", "nowhere", ""]));
    (sample::select(SKUS), maybe(0.5, MODES), fields, prices, links).prop_map(
        |(sku, mode, (name, stock, brand, successor), prices, links)| Record {
            sku,
            mode,
            name,
            stock,
            brand,
            successor,
            prices: prices.filter(|_| mode != Some("OMIT")),
            links,
        },
    )
}

impl File {
    pub fn options(&self) -> String {
        let keys = ["Validator.NumberThreads", "Bulker.NumberThreads", "BatchSize", "CommitSize"];
        keys.iter()
            .zip(self.settings)
            .fold(self.mode.into(), |options, (key, value)| format!("{options} --set {key}={value}"))
    }

    pub fn xml(&self) -> String {
        format!("<items>\n{}</items>", self.records.iter().map(Record::xml).collect::<String>())
    }
}

impl Record {
    fn xml(&self) -> String {
        let mode = |mode: Option<Mode>| mode.map(|mode| format!(" mode='{mode}'")).unwrap_or_default();
        let fields = [("name", self.name), ("stock", self.stock), ("brand", self.brand), ("successor", self.successor)];
        let mut inner: String =
            fields.iter().filter_map(|(name, text)| Some(format!("<{name}>{}</{name}>", (*text)?))).collect();
        if let Some(prices) = &self.prices {
            let rows = prices.rows.iter().map(|(currency, (amount, own))| {
                format!("<price currency='{currency}'{}>{amount}.0</price>", mode(*own))
            });
            inner += &format!("<prices{}>{}</prices>", mode(prices.mode), rows.collect::<String>());
        }
        if let Some(links) = &self.links {
            inner += &format!(
                "<links>{}</links>",
                links.iter().map(|sku| format!("<link>{sku}</link>")).collect::<String>()
            );
        }
        format!("<item sku='{}'{}>{inner}</item>\n", self.sku, mode(self.mode))
    }
}
