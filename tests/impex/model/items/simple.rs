//! The modes as the manual states them, for the items' descriptor, with no batches and no database.

use std::collections::{BTreeMap, BTreeSet};

use super::files::{File, Record};
use super::{Items, KNOWN_BRANDS};
use crate::model::run::{Expected, Mode, Outcome, Text, resulting, row};

pub struct Model {
    variant: Items,
    items: BTreeMap<&'static str, Item>,
    brands: BTreeSet<&'static str>,
}

#[derive(Clone, Default, PartialEq)]
struct Item {
    name: Text,
    stock: Text,
    brand: Text,
    successor: Text,
    prices: BTreeMap<&'static str, u8>,
    links: BTreeSet<&'static str>,
}

impl Model {
    pub fn new(variant: Items) -> Self {
        let brands = if variant == Items::KnownBrands { KNOWN_BRANDS.into() } else { BTreeSet::new() };
        Self { variant, items: BTreeMap::new(), brands }
    }

    pub fn run(&mut self, file: &File) -> Expected {
        let mut expected = Expected::default();
        for record in &file.records {
            let outcome = self.apply_data(record, record.mode.unwrap_or(file.mode), &mut expected);
            expected.outcomes.push(outcome);
        }
        for (index, record) in file.records.iter().enumerate() {
            let outcome = expected.outcomes[index];
            let is_loaded = matches!(outcome, Outcome::Inserted | Outcome::Updated | Outcome::Unchanged);
            let is_deleted_later = (index..file.records.len())
                .any(|later| file.records[later].sku == record.sku && expected.outcomes[later] == Outcome::Deleted);
            if !is_loaded || is_deleted_later {
                continue;
            }
            let has_changed = self.apply_relations(record, record.mode.unwrap_or(file.mode), &mut expected);
            expected.changes_relations |= has_changed;
            if has_changed && outcome == Outcome::Unchanged {
                expected.outcomes[index] = Outcome::Updated;
            }
        }
        expected.stored = self.stored();
        expected
    }

    fn apply_data(&mut self, record: &Record, mode: Mode, expected: &mut Expected) -> Outcome {
        let stored = self.items.get(record.sku).cloned();
        match (mode, &stored) {
            (Mode::Delete, None) => return Outcome::Ignored,
            (Mode::Delete, Some(_)) => {
                self.delete(record.sku);
                return Outcome::Deleted;
            }
            _ if !self.is_valid(record) => return Outcome::Rejected,
            (Mode::Initial, Some(_)) => return Outcome::Rejected,
            (Mode::Ignore, Some(_)) => return Outcome::Ignored,
            _ => {}
        }
        let mut item = stored.clone().unwrap_or_default();
        item.name = resulting(item.name, record.name, mode);
        item.stock = resulting(item.stock, record.stock, mode);
        item.brand = resulting(item.brand, record.brand, mode);
        let Some(prices) = resulting_prices(&item.prices, record, mode) else { return Outcome::Rejected };
        item.prices = prices;
        if item.name.is_none() {
            return Outcome::Rejected;
        }
        if mode == Mode::Omit {
            return Outcome::Omitted;
        }
        let is_name_taken = self.variant == Items::UniqueNames
            && self.items.iter().any(|(sku, other)| *sku != record.sku && other.name == item.name);
        if item.stock == Some("13") || is_name_taken {
            expected.has_database_refusal = true;
            return Outcome::Rejected;
        }
        if let Some(brand) = item.brand {
            self.brands.insert(brand);
        }
        let outcome = match stored {
            None => Outcome::Inserted,
            Some(stored) if stored == item => Outcome::Unchanged,
            Some(_) => Outcome::Updated,
        };
        self.items.insert(record.sku, item);
        outcome
    }

    /// Whether it passes the checks that need no stored item.
    fn is_valid(&self, record: &Record) -> bool {
        let is_brand_unknown = record.brand.is_some_and(|brand| !brand.is_empty() && !self.brands.contains(brand));
        let lacks_brand = self.variant == Items::KnownBrands && is_brand_unknown;
        record.stock != Some("many") && record.name != Some("") && !lacks_brand
    }

    fn delete(&mut self, sku: &str) {
        self.items.remove(sku);
        for item in self.items.values_mut() {
            item.links.remove(sku);
            if item.successor == Some(sku) {
                item.successor = None;
            }
        }
    }

    /// Tells whether the item changed.
    fn apply_relations(&mut self, record: &Record, mode: Mode, expected: &mut Expected) -> bool {
        let mut item = self.items[record.sku].clone();
        let is_unresolved = record.successor.is_some_and(|sku| !sku.is_empty() && !self.items.contains_key(sku));
        if is_unresolved {
            expected.unresolved += 1;
        } else if item.successor.is_none() || matches!(mode, Mode::Update | Mode::Replace) {
            item.successor = resulting(item.successor, record.successor, mode);
        }
        if mode == Mode::Replace {
            item.links.clear();
        }
        for sku in record.links.iter().flatten() {
            if self.items.contains_key(sku) {
                item.links.insert(sku);
            } else {
                expected.unresolved += 1;
            }
        }
        let has_changed = item != self.items[record.sku];
        self.items.insert(record.sku, item);
        has_changed
    }

    fn stored(&self) -> Vec<Vec<String>> {
        let mut items = Vec::new();
        let mut prices = Vec::new();
        let mut links = Vec::new();
        for (sku, item) in &self.items {
            items.push(row(&[Some(sku), item.name, item.stock, item.brand, item.successor]));
            for (currency, amount) in &item.prices {
                prices.push(format!("{sku}|{currency}|{amount}.15|{amount}15"));
            }
            for target in &item.links {
                links.push(format!("{sku}|{target}"));
            }
        }
        let brands = self.brands.iter().map(|brand| brand.to_string()).collect();
        vec![items, prices, links, brands]
    }
}

/// None if a row in INITIAL exists already.
fn resulting_prices(
    stored: &BTreeMap<&'static str, u8>,
    record: &Record,
    mode: Mode,
) -> Option<BTreeMap<&'static str, u8>> {
    let given = record.prices.clone().unwrap_or_default();
    let list_mode = given.mode.unwrap_or(mode);
    let mut prices = stored.clone();
    if list_mode == Mode::Replace {
        prices.retain(|currency, _| given.by_currency.contains_key(currency));
    }
    for (currency, price) in given.by_currency {
        let is_stored = prices.contains_key(currency);
        match price.mode.unwrap_or(list_mode) {
            Mode::Initial if is_stored => return None,
            Mode::Ignore if is_stored => {}
            Mode::Omit => {}
            Mode::Delete => {
                prices.remove(currency);
            }
            _ => {
                prices.insert(currency, price.amount);
            }
        }
    }
    Some(prices)
}
