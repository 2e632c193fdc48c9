//! Random files over few keys, so that records meet.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use proptest::prelude::*;
use proptest::{collection, option, sample};

use crate::model::run::{Mode, Settings, Text, own_mode, run_mode, settings, text, xml_element, xml_mode};

#[derive(Clone, Debug)]
pub struct File {
    pub mode: Mode,
    pub records: Vec<Record>,
    pub settings: Settings,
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

#[derive(Clone, Debug, Default)]
pub struct Prices {
    pub mode: Option<Mode>,
    pub by_currency: BTreeMap<&'static str, Price>,
}

#[derive(Clone, Debug)]
pub struct Price {
    pub mode: Option<Mode>,
    pub amount: u8,
}

const SKUS: &[&str] = &["A", "B", "C", "D", "E", "F", "G", "H"];
const NAMES: &[&str] = &["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", ""];
const CURRENCIES: &[&str] = &["EUR", "USD", "CHF"];

prop_compose! {
    pub fn file(length: Range<usize>)(
        mode in run_mode(),
        records in collection::vec(record(), length),
        settings in settings(),
    ) -> File {
        File { mode, records, settings }
    }
}

prop_compose! {
    fn record()(
        sku in sample::select(SKUS),
        mode in own_mode(0.5),
        name in text(0.85, NAMES),
        stock in text(0.6, &["0", "1", "2", "3", "4", "5", "6", "", "13", "many"]),
        brand in text(0.3, &["w", "x", "y", "z", ""]),
        successor in text(0.4, &["A", "B", "C", "H", "nowhere", ""]),
        prices in option::of(prices()),
        links in option::of(collection::btree_set(sample::select(SKUS), 0..4)),
    ) -> Record {
        let prices = prices.filter(|_| mode != Some(Mode::Omit));
        Record { sku, mode, name, stock, brand, successor, prices, links }
    }
}

prop_compose! {
    fn prices()(
        mode in own_mode(0.3),
        by_currency in collection::btree_map(sample::select(CURRENCIES), price(), 0..3),
    ) -> Prices {
        Prices { mode, by_currency }
    }
}

prop_compose! {
    fn price()(mode in own_mode(0.2), amount in 1..4_u8) -> Price {
        Price { mode, amount }
    }
}

impl File {
    pub fn xml(&self) -> String {
        format!("<items>\n{}</items>", self.records.iter().map(Record::xml).collect::<String>())
    }
}

impl Record {
    fn xml(&self) -> String {
        let mut xml = format!("<item sku='{}'{}>", self.sku, xml_mode(self.mode));
        xml += &xml_element("name", self.name);
        xml += &xml_element("stock", self.stock);
        xml += &xml_element("brand", self.brand);
        xml += &xml_element("successor", self.successor);
        if let Some(prices) = &self.prices {
            xml += &format!("<prices{}>", xml_mode(prices.mode));
            for (currency, price) in &prices.by_currency {
                xml += &format!("<price currency='{currency}'{}>{}.0</price>", xml_mode(price.mode), price.amount);
            }
            xml += "</prices>";
        }
        if let Some(links) = &self.links {
            xml += "<links>";
            for sku in links {
                xml += &format!("<link>{sku}</link>");
            }
            xml += "</links>";
        }
        xml + "</item>\n"
    }
}
