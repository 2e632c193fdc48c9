//! Which rows and fields some changes touch. An approval may do what the footprint of its preview covers.

use foldhash::HashMap;

use super::{Action, Change, Record};
use crate::descriptor::{Field, Pipeline, ResolvedBy};
use crate::model::{NULL, Value, digest};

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
        let mut builder = Builder { pipeline, precision, counts: HashMap::default(), entries: Vec::new() };
        builder.add(record.key_hash, change);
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
    /// How many rows with each hash have come so far. That number tells apart those whose keys do not.
    counts: HashMap<u64, usize>,
    entries: Vec<(u64, u64)>,
}

impl Builder<'_> {
    fn add(&mut self, parent: u64, change: &Change<'_>) {
        let table = &self.pipeline.tables[change.table];
        let key = if table.parent.is_some() { self.hash_key(parent, change) } else { parent };
        match &change.action {
            Action::Update { stored, fields } if !change.is_soft_deletion => {
                let mut changed =
                    fields.iter().map(|(field, _)| *field).filter(|&field| !table.fields[field].is_stamp).peekable();
                if changed.peek().is_some() {
                    let row = self.next_row(key, change);
                    for field in changed {
                        self.add_field(hash(row, [field / MASK_BITS]), 1 << (field % MASK_BITS));
                        self.add_old_values(hash(row, [field]), [&stored.values[field]]);
                    }
                }
                change.children.iter().for_each(|child| self.add(key, child));
            }
            Action::Update { stored, .. } | Action::Delete { stored } => {
                let row = self.next_row(key, change);
                self.entries.push((row, 1));
                self.add_old_values(row, stored.key(table));
            }
            Action::Insert { .. } => {
                let row = self.next_row(key, change);
                self.entries.push((row, 1));
            }
        }
    }

    /// Without the parts that may be other in a run than in its preview.
    fn hash_key(&self, parent: u64, change: &Change<'_>) -> u64 {
        let table = &self.pipeline.tables[change.table];
        let is_steady = |field: &Field| {
            field.is_from_file() && field.reference.as_ref().is_none_or(|it| it.resolved_by == ResolvedBy::Validator)
        };
        let value = |&field: &usize| match &change.action {
            Action::Insert { values, .. } => values[field].as_ref().unwrap_or(&NULL),
            Action::Update { stored, .. } | Action::Delete { stored } => &stored.values[field],
        };
        digest(parent, table.key.iter().filter(|&&field| is_steady(&table.fields[field])).map(value))
    }

    fn next_row(&mut self, key: u64, change: &Change<'_>) -> u64 {
        let [table, outcome] = [change.table, change.outcome() as usize];
        let is_record = self.pipeline.tables[table].parent.is_none();
        let number = if is_record {
            1
        } else {
            *self.counts.entry(hash(key, [table, outcome])).and_modify(|it| *it += 1).or_insert(1)
        };
        hash(key, [table, outcome, number])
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
