//! Which rows and fields some changes touch. An approval may do what the footprint of its preview covers.

use super::{Action, Change, Record};
use crate::descriptor::Pipeline;
use crate::model::{Outcome, Value, digest};

const ENTRY_BYTES: usize = 16;
const MASK_BITS: usize = u64::BITS as usize;

#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    Fields,
    /// Also the stored values that go.
    OldValues,
}

/// Each entry is a hash of a record's key and of one of its row changes, with a bit for each changed field.
///
/// Ids and new values are left out, since a preview has other ids and another time than its run.
#[derive(Default)]
pub struct Footprint(Vec<(u64, u64)>);

impl Footprint {
    pub fn of(pipeline: &Pipeline, record: &Record, change: &Change<'_>, precision: Precision) -> Self {
        let mut builder =
            Builder { pipeline, precision, key_hash: record.key_hash, counts: Vec::new(), entries: Vec::new() };
        builder.add(change);
        Self(builder.entries)
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Has to come before [`Self::covers`].
    pub fn sort(&mut self) {
        self.0.sort_unstable();
        self.0.dedup_by(|later, earlier| {
            let is_same = later.0 == earlier.0;
            earlier.1 |= if is_same { later.1 } else { 0 };
            is_same
        });
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|(hash, mask)| {
            self.0.binary_search_by_key(hash, |entry| entry.0).is_ok_and(|found| mask & !self.0[found].1 == 0)
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|&(hash, mask)| (u128::from(hash) << 64 | u128::from(mask)).to_le_bytes()).collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let entries = bytes.as_chunks::<ENTRY_BYTES>().0.iter().map(|entry| u128::from_le_bytes(*entry));
        Self(entries.map(|entry| ((entry >> 64) as u64, entry as u64)).collect())
    }
}

struct Builder<'a> {
    pipeline: &'a Pipeline,
    precision: Precision,
    key_hash: u64,
    /// For each table and outcome, how many rows have come so far. Rows are told apart by that number.
    counts: Vec<((usize, Outcome), usize)>,
    entries: Vec<(u64, u64)>,
}

impl Builder<'_> {
    fn add(&mut self, change: &Change<'_>) {
        let table = &self.pipeline.tables[change.table];
        match &change.action {
            Action::Update { stored, fields } if !change.is_soft_deletion => {
                let mut changed =
                    fields.iter().map(|(field, _)| *field).filter(|&field| !table.fields[field].is_stamp).peekable();
                if changed.peek().is_some() {
                    let row = self.next_row(change);
                    for field in changed {
                        self.add_field(hash(row, [field / MASK_BITS]), 1 << (field % MASK_BITS));
                        self.add_old_values(hash(row, [field]), [&stored.values[field]]);
                    }
                }
                change.children.iter().for_each(|child| self.add(child));
            }
            Action::Update { stored, .. } | Action::Delete { stored } => {
                let row = self.next_row(change);
                self.entries.push((row, 1));
                self.add_old_values(row, stored.key(table));
            }
            Action::Insert { .. } => {
                let row = self.next_row(change);
                self.entries.push((row, 1));
            }
        }
    }

    fn next_row(&mut self, change: &Change<'_>) -> u64 {
        let kind = (change.table, change.outcome());
        let position = self.counts.iter().position(|(known, _)| *known == kind).unwrap_or(self.counts.len());
        if position == self.counts.len() {
            self.counts.push((kind, 0));
        }
        self.counts[position].1 += 1;
        hash(self.key_hash, [kind.0, kind.1 as usize, self.counts[position].1])
    }

    fn add_old_values<'v>(&mut self, seed: u64, values: impl IntoIterator<Item = &'v Value>) {
        if self.precision == Precision::OldValues {
            self.entries.push((digest(!seed, values), 1));
        }
    }

    fn add_field(&mut self, row: u64, bit: u64) {
        match self.entries.last_mut() {
            Some((last, mask)) if *last == row => *mask |= bit,
            _ => self.entries.push((row, bit)),
        }
    }
}

fn hash<const N: usize>(seed: u64, numbers: [usize; N]) -> u64 {
    digest(seed, &numbers.map(|number| Value::Integer(number as i64)))
}
