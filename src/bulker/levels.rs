//! Arranges a commit's records in waves: a record comes in a later wave than any earlier one that it depends on.
//!
//! Dependence is found through tokens. A record waits for those of its key, and reads a token for each look-up into
//! a table that the run writes. Tokens are hashes; a collision only makes for one more wave.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::{PendingRecord, Work};
use crate::descriptor::{OnMissing, Reference, ResolvedBy, TableId};
use crate::model::{Mode, Value};
use crate::plan::{Deferred, Record};

/// The first wave in which a token is free to be read, and to be written.
#[derive(Clone, Copy, Default)]
struct Free {
    to_read: u32,
    to_write: u32,
}

/// A record's place in the order of writing.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey {
    pub level: u32,
    table: u32,
    /// The start of its key, since in key order each page of the key's index is touched once. Or else its number.
    within: [u64; 2],
}

/// Sorts the tasks into the order of writing. The settled ones are the last wave.
pub fn arrange(batch: &mut [PendingRecord<'_>], work: Work<'_>) {
    batch.sort_unstable_by_key(|pending| pending.record.position.number);
    let lookups = Lookups::of(work);
    let mut keys: HashMap<u64, u32> = HashMap::with_capacity_and_hasher(batch.len(), Default::default());
    let mut tokens: HashMap<u64, Free> = HashMap::default();
    let (mut reads, mut writes) = (Vec::new(), Vec::new());
    let (mut floor, mut highest, mut kind) = (0, 0, None);
    // No token shows what a deletion depends on: that nothing points at the record any longer.
    let keeps_order = |record: &Record| work.order.is_kept || (record.mode == Mode::Delete && !lookups.all.is_empty());
    for pending in batch.iter_mut() {
        let record = &*pending.record;
        let in_file_order = |level| SortKey { level, table: 0, within: [0, record.position.number] };
        if record.early_outcome.is_some() {
            pending.sort_key = in_file_order(u32::MAX);
            continue;
        }
        let stands_apart = keeps_order(record);
        let own_kind = stands_apart.then_some((record.table, record.mode == Mode::Delete));
        if kind.replace(own_kind).is_some_and(|before| before != own_kind) {
            floor = highest + 1;
        }
        reads.clear();
        writes.clear();
        lookups.tokens(record, &mut reads, &mut writes);
        let free = |token: &u64| tokens.get(token).copied().unwrap_or_default();
        let waits =
            reads.iter().map(|token| free(token).to_read).chain(writes.iter().map(|token| free(token).to_write));
        let level = waits.fold(floor, u32::max);
        // Only the writers of one key exclude each other. Those of one looked-up table do not.
        let own = keys.entry(record.key_hash).or_default();
        let level = level.max(*own);
        *own = level + 1;
        for &token in &reads {
            let free = tokens.entry(token).or_default();
            free.to_write = free.to_write.max(level + 1);
        }
        for &token in &writes {
            let free = tokens.entry(token).or_default();
            free.to_read = free.to_read.max(level + 1);
        }
        let in_key_order = SortKey { level, table: record.table as u32, within: record.key_prefix };
        (pending.sort_key, highest) =
            (if stands_apart { in_file_order(level) } else { in_key_order }, highest.max(level));
        floor = if stands_apart { level } else { floor };
    }
    batch.sort_unstable_by_key(|pending| pending.sort_key);
    for tied in batch.chunk_by_mut(|a, b| a.sort_key == b.sort_key).filter(|tied| tied.len() > 1) {
        let table = &work.pipeline.tables[tied[0].record.table];
        tied.sort_unstable_by(|a, b| a.record.row.compare_keys(&b.record.row, table));
    }
}

/// The look-ups that a bulker resolves.
struct Lookups<'a> {
    work: Work<'a>,
    all: Vec<Lookup<'a>>,
}

struct Lookup<'a> {
    reference: &'a Reference,
    /// The tables that write its target.
    writers: Vec<TableId>,
    /// The key fields that it matches on, if it matches on nothing else. Otherwise it has one token for all rows.
    fields: Option<Vec<usize>>,
}

impl<'a> Lookups<'a> {
    fn of(work: Work<'a>) -> Self {
        let pipeline = work.pipeline;
        let references =
            || pipeline.references().map(|(.., reference)| reference).filter(|r| r.resolved_by == ResolvedBy::Bulker);
        let lookup = |reference: &'a Reference| {
            let writes =
                |&id: &TableId| pipeline.tables[id].into == reference.target && pipeline.tables[id].pass == work.pass;
            let writers: Vec<TableId> = (0..pipeline.tables.len()).filter(writes).collect();
            let is_created =
                references().any(|other| other.missing == OnMissing::Create && other.target == reference.target);
            let fields = match writers.as_slice() {
                &[only] if pipeline.tables[only].parent.is_none() && !is_created => {
                    let (table, column_map, db_table) =
                        (&pipeline.tables[only], &work.schema.column_maps[only], work.schema.db_table(only));
                    let is_plain = |field: usize| {
                        table.fields[field].reference.is_none() && !db_table.columns[column_map.fields[field]].folds
                    };
                    let in_key = |(column, spec): &(String, crate::descriptor::ValueSpec)| {
                        let is_match = |&field: &usize| {
                            table.fields[field].name == *column && table.fields[field].spec.kind == spec.kind
                        };
                        table.key.iter().copied().find(is_match).filter(|&field| is_plain(field))
                    };
                    reference.matches.iter().map(in_key).collect()
                }
                _ => None,
            };
            Lookup { reference, writers, fields }
        };
        Self { work, all: references().map(lookup).collect() }
    }

    fn tokens(&self, record: &Record, reads: &mut Vec<u64>, writes: &mut Vec<u64>) {
        if self.all.is_empty() {
            return;
        }
        for lookup in &self.all {
            let is_below = |&writer: &TableId| self.work.pipeline.lineage(writer).any(|id| id == record.table);
            if lookup.writers.iter().any(is_below) {
                writes.push(lookup.token(lookup.fields.iter().flatten().map(|&field| record.row.value(field))));
            }
        }
        record.row.walk(record.table, &mut |table, row| {
            for deferred in &row.deferred {
                let Deferred::Reference { field, lookup_key } = deferred else { continue };
                let Some(own) = &self.work.pipeline.tables[table].fields[*field].reference else { continue };
                for lookup in &self.all {
                    let other = lookup.reference;
                    if other.index == own.index {
                        reads.push(lookup.token(lookup_key.iter().filter(|_| lookup.fields.is_some())));
                    } else if own.missing == OnMissing::Create
                        && other.target == own.target
                        && other.missing != OnMissing::Create
                    {
                        writes.push(lookup.token(std::iter::empty()));
                    }
                }
            }
        });
    }
}

impl Lookup<'_> {
    fn token<'v>(&self, values: impl Iterator<Item = &'v Value>) -> u64 {
        let mut hasher = FixedState::default().build_hasher();
        self.reference.index.hash(&mut hasher);
        values.for_each(|value| value.hash(&mut hasher));
        hasher.finish()
    }
}
