//! The modes as the manual states them, for the sites' descriptors, with no batches and no database.

use std::collections::{BTreeMap, BTreeSet};

use super::files::{BinKey, File, Record};
use super::{Table, Unique};
use crate::model::run::{Expected, Mode, Outcome, Text, resulting, row};

const DEFAULT_FLOOR: Text = Some("1");

#[derive(Clone)]
pub struct Model {
    uniques: &'static [Unique],
    records: BTreeMap<Key, Stored>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    table: Table,
    region: Text,
    code: Text,
}

/// A site or a carrier.
#[derive(Clone, Default, PartialEq)]
struct Stored {
    phone: Text,
    street: Text,
    floor: Text,
    barcodes: BTreeMap<BinKey, Text>,
    notes: Vec<&'static str>,
}

/// An entry of a unique index.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct UniqueValue {
    constraint: usize,
    cells: Vec<&'static str>,
}

enum Change {
    None(Outcome),
    Delete,
    Write(Stored),
    Refused(Constraint),
}

enum Constraint {
    Check,
    Unique,
}

impl Model {
    pub fn new(uniques: &'static [Unique]) -> Self {
        Self { uniques, records: BTreeMap::new() }
    }

    /// Gives the mode OMIT to each record of the file whose result the manual leaves open.
    pub fn run(&mut self, file: &mut File) -> Expected {
        let mut expected = Expected::default();
        let mut freed_by = BTreeMap::new();
        for record in &mut file.records {
            let key = Key::of(record);
            if self.depends_on_row_order(record, file.mode) {
                record.mode = Some(Mode::Omit);
            }
            expected.has_database_refusal |= matches!(self.plan(record, file.mode), Change::Refused(_));
            let before = self.values_in_use();
            expected.outcomes.push(self.apply(record, file.mode));
            let after = self.values_in_use();
            for taken in after.difference(&before) {
                expected.reuses_unique_value |= freed_by.get(taken).is_some_and(|other| *other != key);
            }
            for freed in before.difference(&after) {
                freed_by.insert(freed.clone(), key);
            }
        }
        expected.stored = self.stored();
        expected
    }

    pub fn apply(&mut self, record: &Record, run_mode: Mode) -> Outcome {
        let key = Key::of(record);
        match self.plan(record, run_mode) {
            Change::None(outcome) => outcome,
            Change::Refused(_) => Outcome::Rejected,
            Change::Delete => {
                self.records.remove(&key);
                Outcome::Deleted
            }
            Change::Write(new) => {
                let outcome = match self.records.get(&key) {
                    None => Outcome::Inserted,
                    Some(stored) if *stored == new => Outcome::Unchanged,
                    Some(_) => Outcome::Updated,
                };
                self.records.insert(key, new);
                outcome
            }
        }
    }

    /// Whether a unique constraint would refuse the record.
    pub fn collides(&self, record: &Record, run_mode: Mode) -> bool {
        matches!(self.plan(record, run_mode), Change::Refused(Constraint::Unique))
    }

    /// Whether the record would be written, and then hold one of the values.
    pub fn takes_any(&self, record: &Record, run_mode: Mode, values: &BTreeSet<UniqueValue>) -> bool {
        if values.is_empty() {
            return false;
        }
        let Change::Write(new) = self.plan(record, run_mode) else { return false };
        self.unique_values(Key::of(record), &new).iter().any(|value| values.contains(value))
    }

    pub fn values_in_use(&self) -> BTreeSet<UniqueValue> {
        self.records.iter().flat_map(|(&key, stored)| self.unique_values(key, stored)).collect()
    }

    fn plan(&self, record: &Record, run_mode: Mode) -> Change {
        let key = Key::of(record);
        let mode = record.mode.unwrap_or(run_mode);
        let stored = self.records.get(&key);
        match (mode, stored) {
            _ if key.region.is_none() && key.code.is_none() => return Change::None(Outcome::Rejected),
            (Mode::Delete, None) => return Change::None(Outcome::Ignored),
            (Mode::Delete, Some(_)) => return Change::Delete,
            _ if record.floor == Some("top") => return Change::None(Outcome::Rejected),
            (Mode::Omit, _) => return Change::None(Outcome::Omitted),
            (Mode::Initial, Some(_)) => return Change::None(Outcome::Rejected),
            (Mode::Ignore, Some(_)) => return Change::None(Outcome::Ignored),
            _ => {}
        }
        match stored.cloned().unwrap_or_default().after(record, mode) {
            None => Change::None(Outcome::Rejected),
            Some(new) if key.table == Table::Carrier && new.floor == Some("13") => Change::Refused(Constraint::Check),
            Some(new) if self.makes_duplicate(key, &new) => Change::Refused(Constraint::Unique),
            Some(new) => Change::Write(new),
        }
    }

    fn makes_duplicate(&self, key: Key, new: &Stored) -> bool {
        let mut values = self.unique_values(key, new);
        for (&other_key, other) in &self.records {
            if other_key != key {
                values.extend(self.unique_values(other_key, other));
            }
        }
        values.iter().collect::<BTreeSet<_>>().len() < values.len()
    }

    /// Whether one stored bin of a site gives a unique value to another, and both stay. One UPDATE writes both, and
    /// the database checks each row as it comes to it, in an order that it does not promise.
    fn depends_on_row_order(&self, record: &Record, run_mode: Mode) -> bool {
        let Change::Write(new) = self.plan(record, run_mode) else { return false };
        let Some(old) = self.records.get(&Key::of(record)) else { return false };
        let mut given_up = BTreeSet::new();
        let mut taken = BTreeSet::new();
        for (bin, old_barcode) in &old.barcodes {
            if let Some(new_barcode) = new.barcodes.get(bin)
                && new_barcode != old_barcode
            {
                given_up.extend(self.bin_values(bin, *old_barcode));
                taken.extend(self.bin_values(bin, *new_barcode));
            }
        }
        !given_up.is_disjoint(&taken)
    }

    fn unique_values(&self, key: Key, stored: &Stored) -> Vec<UniqueValue> {
        let row = [("region", key.region), ("phone", stored.phone), ("street", stored.street), ("floor", stored.floor)];
        let mut values = self.row_values(key.table, &row);
        for (bin, barcode) in &stored.barcodes {
            values.extend(self.bin_values(bin, *barcode));
        }
        values
    }

    fn bin_values(&self, bin: &BinKey, barcode: Text) -> Vec<UniqueValue> {
        self.row_values(Table::Bin, &[("shelf", bin.shelf), ("barcode", barcode)])
    }

    /// Unlike a key, a unique constraint does not hold for a row with a null in one of its columns.
    fn row_values(&self, table: Table, row: &[(&str, Text)]) -> Vec<UniqueValue> {
        let cell = |column: &&str| row.iter().find(|(name, _)| name == column).unwrap().1;
        let mut values = Vec::new();
        for (constraint, unique) in self.uniques.iter().enumerate() {
            if unique.table == table
                && let Some(cells) = unique.columns.iter().map(cell).collect()
            {
                values.push(UniqueValue { constraint, cells });
            }
        }
        values
    }

    fn stored(&self) -> Vec<Vec<String>> {
        let mut sites = Vec::new();
        let mut bins = Vec::new();
        let mut notes = Vec::new();
        let mut carriers = Vec::new();
        for (&Key { table, region, code }, stored) in &self.records {
            let rows = if table == Table::Site { &mut sites } else { &mut carriers };
            rows.push(row(&[region, code, stored.phone, stored.street, stored.floor]));
            for (bin, barcode) in &stored.barcodes {
                bins.push(row(&[region, code, bin.aisle, bin.shelf, *barcode]));
            }
            for (position, note) in (1..).zip(&stored.notes) {
                notes.push(format!("{}|{position}|{note}", row(&[region, code])));
            }
        }
        let mut tables = vec![sites, bins, notes, carriers];
        for rows in &mut tables {
            rows.sort();
        }
        tables
    }
}

impl Key {
    /// An absent part and an empty one are both null.
    fn of(record: &Record) -> Self {
        let part = |text: Text| text.filter(|text| !text.is_empty());
        Self { table: record.table, region: part(record.region), code: part(record.code) }
    }
}

impl Stored {
    /// None if a bin in INITIAL exists already.
    fn after(mut self, record: &Record, mode: Mode) -> Option<Self> {
        self.phone = resulting(self.phone, record.phone, mode);
        self.street = resulting(self.street, record.street, mode);
        self.floor = resulting(self.floor, record.floor, mode).or(DEFAULT_FLOOR);

        if let Some(notes) = &record.notes {
            self.notes = notes.iter().copied().filter(|note| !note.is_empty()).collect();
        } else if mode == Mode::Replace {
            self.notes.clear();
        }

        let bins = record.bins.clone().unwrap_or_default();
        if mode == Mode::Replace {
            self.barcodes.retain(|key, _| bins.contains_key(key));
        }
        for (key, bin) in bins {
            let stored = self.barcodes.get(&key).copied();
            match bin.mode.unwrap_or(mode) {
                Mode::Initial if stored.is_some() => return None,
                Mode::Ignore if stored.is_some() => {}
                Mode::Omit => {}
                Mode::Delete => {
                    self.barcodes.remove(&key);
                }
                bin_mode => {
                    self.barcodes.insert(key, resulting(stored.flatten(), bin.barcode, bin_mode));
                }
            }
        }
        Some(self)
    }
}
