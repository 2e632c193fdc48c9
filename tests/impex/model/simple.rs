//! The modes as the manual states them, for one descriptor, with no batches and no database.

use std::collections::{BTreeMap, BTreeSet};

use super::files::{File, Mode, Record, Text};

const OUTCOMES: [&str; 7] = ["inserted", "updated", "unchanged", "deleted", "ignored", "omitted", "rejected"];

#[derive(Default)]
pub struct Model {
    items: BTreeMap<&'static str, Item>,
    brands: BTreeSet<&'static str>,
    has_unique_names: bool,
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

#[derive(Default)]
pub struct Expected {
    outcomes: Vec<&'static str>,
    pub unresolved: usize,
    /// Whether a constraint refused a record, which a dry run cannot know.
    pub needs_database: bool,
}

impl Model {
    pub fn new(has_unique_names: bool) -> Self {
        Self { has_unique_names, ..Self::default() }
    }

    pub fn run(&mut self, file: &File) -> Expected {
        let mut expected = Expected::default();
        for record in &file.records {
            let outcome = self.data(record, record.mode.unwrap_or(file.mode), &mut expected.needs_database);
            expected.outcomes.push(outcome);
        }
        for (index, record) in file.records.iter().enumerate() {
            let is_deleted_later = (index..file.records.len())
                .any(|later| file.records[later].sku == record.sku && expected.outcomes[later] == "deleted");
            if OUTCOMES[..3].contains(&expected.outcomes[index]) && !is_deleted_later {
                let has_changed = self.relations(record, record.mode.unwrap_or(file.mode), &mut expected.unresolved);
                if has_changed && expected.outcomes[index] == "unchanged" {
                    expected.outcomes[index] = "updated";
                }
            }
        }
        expected
    }

    fn data(&mut self, record: &Record, mode: Mode, needs_database: &mut bool) -> &'static str {
        let stored = self.items.get(record.sku).cloned();
        match (mode, &stored) {
            ("DELETE", None) => return "ignored",
            ("DELETE", Some(_)) => {
                self.items.remove(record.sku);
                for item in self.items.values_mut() {
                    item.links.remove(record.sku);
                    item.successor.take_if(|sku| *sku == record.sku);
                }
                return "deleted";
            }
            _ if record.stock == Some("many") || record.name == Some("") => return "rejected",
            ("INITIAL", Some(_)) => return "rejected",
            ("IGNORE", Some(_)) => return "ignored",
            _ => {}
        }
        let mut item = stored.clone().unwrap_or_default();
        for (own, given) in
            [(&mut item.name, record.name), (&mut item.stock, record.stock), (&mut item.brand, record.brand)]
        {
            *own = given.map_or(own.filter(|_| mode != "REPLACE"), |text| Some(text).filter(|text| !text.is_empty()));
        }
        if item.name.is_none() || !apply_prices(record, mode, &mut item.prices) {
            return "rejected";
        }
        if mode == "OMIT" {
            return "omitted";
        }
        let is_taken = self.has_unique_names
            && self.items.iter().any(|(sku, other)| *sku != record.sku && other.name == item.name);
        if item.stock == Some("13") || is_taken {
            *needs_database = true;
            return "rejected";
        }
        self.brands.extend(item.brand);
        self.items.insert(record.sku, item.clone());
        stored.map_or("inserted", |stored| if stored == item { "unchanged" } else { "updated" })
    }

    fn relations(&mut self, record: &Record, mode: Mode, unresolved: &mut usize) -> bool {
        let mut item = self.items[record.sku].clone();
        let may_change = item.successor.is_none() || matches!(mode, "UPDATE" | "REPLACE");
        match record.successor {
            Some(sku) if !sku.is_empty() && !self.items.contains_key(sku) => *unresolved += 1,
            Some(sku) if may_change => item.successor = Some(sku).filter(|sku| !sku.is_empty()),
            None if mode == "REPLACE" => item.successor = None,
            _ => {}
        }
        if mode == "REPLACE" {
            item.links.clear();
        }
        for sku in record.links.iter().flatten() {
            *unresolved += usize::from(!self.items.contains_key(sku));
            item.links.extend(self.items.contains_key(sku).then_some(sku));
        }
        self.items.insert(record.sku, item.clone()) != Some(item)
    }

    pub fn stored(&self) -> [Vec<String>; 4] {
        let items = || self.items.iter();
        let cells =
            |item: &Item| [item.name, item.stock, item.brand, item.successor].map(|text| text.unwrap_or("-")).join("|");
        [
            items().map(|(sku, item)| format!("{sku}|{}", cells(item))).collect(),
            items()
                .flat_map(|(sku, item)| {
                    item.prices.iter().map(move |(currency, amount)| format!("{sku}|{currency}|{amount}"))
                })
                .collect(),
            items().flat_map(|(sku, item)| item.links.iter().map(move |target| format!("{sku}|{target}"))).collect(),
            self.brands.iter().map(|brand| brand.to_string()).collect(),
        ]
    }
}

/// False if a row in INITIAL exists already.
fn apply_prices(record: &Record, mode: Mode, stored: &mut BTreeMap<&'static str, u8>) -> bool {
    let list_mode = record.prices.as_ref().and_then(|prices| prices.mode).unwrap_or(mode);
    let rows = record.prices.as_ref().map(|prices| prices.rows.clone()).unwrap_or_default();
    stored.retain(|currency, _| list_mode != "REPLACE" || rows.contains_key(currency));
    for (currency, (amount, own)) in rows {
        match (own.unwrap_or(list_mode), stored.contains_key(currency)) {
            ("INITIAL", true) => return false,
            ("OMIT", _) | ("IGNORE", true) => None,
            ("DELETE", _) => stored.remove(currency),
            _ => stored.insert(currency, amount),
        };
    }
    true
}

impl Expected {
    pub fn exit(&self) -> i32 {
        if self.unresolved > 0 || self.outcomes.contains(&"rejected") { 3 } else { 0 }
    }

    pub fn records(&self) -> String {
        let counts = OUTCOMES.map(|outcome| (self.outcomes.iter().filter(|other| **other == outcome).count(), outcome));
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, outcome)| format!("{count} {outcome}"))
            .collect::<Vec<_>>()
            .join(", ")
    }
}
