//! Sorts a commit's records into dependency levels: a record is on a higher level than any earlier one that it
//! depends on.
//!
//! A record depends on those of its key. A lookup into a table that the run writes reads a resource, which the records
//! of that table write. Resources are hashes; a collision only makes for one more level.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::queued::{QueuedRecord, SortKey};
use crate::common::DbResult;
use crate::context::{Header, KeyPrefix};
use crate::db::{BoundPipeline, BoundTable, WriteOrder};
use crate::descriptor::{OnMissing, Pass, Pipeline, Reference, ResolvedBy, TableId, ValueSpec};
use crate::model::{Value, key_text};
use crate::plan::{Deferred, Record};

/// The order within a commit of the records that may be written in any.
#[derive(Clone, Copy, PartialEq)]
pub enum CommitOrder {
    AsReceived,
    ByKey,
}

/// The lowest level on which a resource is free to be read, and to be written.
#[derive(Clone, Copy, Default)]
struct Availability {
    to_read: u32,
    to_write: u32,
}

/// Sorts into the order of writing. The records that have an early outcome are the last level.
pub fn sort(
    all: &mut [QueuedRecord<'_>],
    pipeline: &BoundPipeline,
    pass: Pass,
    order: &WriteOrder,
    preferred: CommitOrder,
) -> DbResult<()> {
    // However the records come, those of one key are in file order.
    if !order.is_free {
        all.sort_unstable_by_key(QueuedRecord::number);
    }
    let lookups = Lookup::all(pipeline, pass);
    // No resource shows what a deletion depends on, or what it frees through the rows that go with it.
    let orders_deletions = !lookups.is_empty() || pipeline.roots.iter().any(|&root| order.keeps_file_order(root));
    let mut next_of_key: HashMap<u64, u32> = HashMap::with_capacity_and_hasher(all.len(), Default::default());
    let mut resources: HashMap<u64, Availability> = HashMap::default();
    let mut access = ResourceAccess::default();
    // The lowest level for each table's next record, and the highest level so far.
    let mut floors = vec![0; pipeline.tables.len()];
    let mut highest = 0;
    let mut last_barrier = None;
    let prefix = (preferred == CommitOrder::ByKey).then(|| KeyPrefix::among(all.iter().map(|record| record.packed)));
    for (position, record) in (0..).zip(all.iter_mut()) {
        let header @ Header { key_hash, table, .. } = record.header;
        let as_received = [0, position];
        if record.has_early_outcome() {
            record.sort_key = SortKey { level: u32::MAX, table: 0, within_table: as_received };
            continue;
        }
        // A run of such records follows all that came before it, and precedes all that comes after.
        let is_deletion = header.is_deletion();
        let barrier = (order.is_strict || (is_deletion && orders_deletions)).then_some((table, is_deletion));
        if last_barrier.is_some_and(|last| last != barrier) {
            floors.fill(highest + 1);
        }
        last_barrier = Some(barrier);

        if !lookups.is_empty() {
            access.find(&record.unpack()?, &lookups, pipeline);
        }
        let availability = |resource: &u64| resources.get(resource).copied().unwrap_or_default();
        let for_reads = access.reads.iter().map(|resource| availability(resource).to_read);
        let for_writes = access.writes.iter().map(|resource| availability(resource).to_write);
        // Only the writers of one key exclude each other. Those of one looked-up table do not.
        let next = next_of_key.entry(key_hash).or_default();
        let level = for_reads.chain(for_writes).fold(floors[table].max(*next), u32::max);
        *next = level + 1;
        for &resource in &access.reads {
            let availability = resources.entry(resource).or_default();
            availability.to_write = availability.to_write.max(level + 1);
        }
        for &resource in &access.writes {
            let availability = resources.entry(resource).or_default();
            availability.to_read = availability.to_read.max(level + 1);
        }
        highest = highest.max(level);
        let keeps_file_order = barrier.is_some() || order.keeps_file_order(table);
        if keeps_file_order {
            floors[table] = level;
        }
        let within_table = prefix.filter(|_| !keeps_file_order).map_or(as_received, |prefix| prefix.of(record.packed));
        record.sort_key = SortKey { level, table: table as u32, within_table };
    }
    all.sort_unstable_by_key(|record| record.sort_key);
    for tied in all.chunk_by_mut(|a, b| a.sort_key == b.sort_key).filter(|tied| tied.len() > 1) {
        tied.sort_unstable_by_key(|record| record.packed.sort_key());
    }
    Ok(())
}

/// A lookup that a bulker resolves.
struct Lookup<'a> {
    reference: &'a Reference,
    /// The top-level tables whose records write its target.
    writers: Vec<TableId>,
    /// The key fields that it matches on, if it matches on nothing else. Otherwise all rows are one resource.
    fields: Option<Vec<usize>>,
}

impl<'a> Lookup<'a> {
    fn all(pipeline: &'a BoundPipeline, pass: Pass) -> Vec<Self> {
        let references = pipeline.references().map(|(.., reference)| reference);
        let by_bulker = references.filter(|reference| reference.resolved_by == ResolvedBy::Bulker);
        by_bulker.map(|reference| Self::new(reference, pipeline, pass)).collect()
    }

    fn new(reference: &'a Reference, pipeline: &BoundPipeline, pass: Pass) -> Self {
        let writes = |&id: &TableId| pipeline.tables[id].into == reference.target && pipeline.tables[id].pass == pass;
        let writers: Vec<TableId> = (0..pipeline.tables.len()).filter(writes).collect();
        let creates = |other: &Reference| other.missing == OnMissing::Create && other.target == reference.target;
        let is_created = pipeline.references().any(|(.., other)| creates(other));
        let fields = match *writers {
            [only] if pipeline.tables[only].parent.is_none() && !is_created && reference.tree.is_none() => {
                reference.matches.iter().map(|(column, spec)| key_field(pipeline.table(only), column, spec)).collect()
            }
            _ => None,
        };
        Self { reference, writers: writers.into_iter().map(|id| pipeline.root_of(id)).collect(), fields }
    }

    fn resource<'v>(&self, values: impl Iterator<Item = &'v Value>) -> u64 {
        let mut hasher = FixedState::default().build_hasher();
        self.reference.index.hash(&mut hasher);
        for value in values {
            match value {
                // A lookup finds a key in any of its spellings.
                Value::Text(text) => key_text::clean(text).hash(&mut hasher),
                value => value.hash(&mut hasher),
            }
        }
        hasher.finish()
    }
}

/// The key field that a `match` names, if the database compares the two as impex does.
fn key_field(
    BoundTable { table, column_map, db_table }: BoundTable<'_>,
    column: &str,
    spec: &ValueSpec,
) -> Option<usize> {
    let index = table.key.iter().copied().find(|&field| table.fields[field].name == column)?;
    let field = &table.fields[index];
    let is_exact = field.spec.kind == spec.kind
        && field.reference.is_none()
        && field.opaque_column.is_none()
        && !db_table.columns[column_map.fields[index]].collation.is_loose();
    is_exact.then_some(index)
}

/// The resources of one record.
#[derive(Default)]
struct ResourceAccess {
    reads: Vec<u64>,
    writes: Vec<u64>,
}

impl ResourceAccess {
    fn find(&mut self, record: &Record, lookups: &[Lookup<'_>], pipeline: &Pipeline) {
        self.reads.clear();
        self.writes.clear();
        for lookup in lookups.iter().filter(|lookup| lookup.writers.contains(&record.table)) {
            self.writes.push(lookup.resource(lookup.fields.iter().flatten().map(|&field| record.row.value(field))));
        }
        record.row.walk(record.table, &mut |table, row| {
            for deferred in &row.deferred {
                let Deferred::Reference { field, lookup_key, .. } = deferred else { continue };
                let Some(own) = &pipeline.tables[table].fields[*field].reference else { continue };
                for lookup @ Lookup { reference: other, .. } in lookups {
                    if other.index == own.index {
                        self.reads.push(lookup.resource(lookup_key.iter().filter(|_| lookup.fields.is_some())));
                    } else if own.missing == OnMissing::Create
                        && other.target == own.target
                        && other.missing != OnMissing::Create
                    {
                        self.writes.push(lookup.resource(std::iter::empty()));
                    }
                }
            }
        });
    }
}
