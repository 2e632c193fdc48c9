//! A run's checkpoints. Each transaction claims its own first, so that no record can be counted twice.

use diesel::prelude::*;
use roaring::RoaringTreemap;
use strum::{Display, IntoStaticStr, VariantArray};

use super::tables::impex_commit::dsl::{counts, first_record, impex_commit, phase, records, run_id};
use super::{Counts, RunId, corrupt, execute, from_json, to_json};
use crate::common::{DbResult, Keyword};
use crate::db::{Connection, insert_if_absent, on_backend};

#[derive(Clone, Copy, Debug, PartialEq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Data,
    /// The post-commit work: assets and duplicates.
    #[strum(serialize = "after data")]
    AfterData,
    Relations,
    #[strum(serialize = "after relations")]
    AfterRelations,
    Prune,
    /// Marks a transaction that encloses others.
    #[strum(serialize = "enclosing")]
    OuterTransaction,
}

impl Phase {
    pub fn post_commit(self) -> Option<Self> {
        match self {
            Self::Data => Some(Self::AfterData),
            Self::Relations => Some(Self::AfterRelations),
            _ => None,
        }
    }
}

/// Identifies a transaction by the first of its records.
#[derive(Clone, Copy)]
pub struct CommitId {
    pub run: RunId,
    pub phase: Phase,
    pub first_record: u64,
}

/// What one transaction did, or many. The sets hold the numbers of records.
#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    pub counts: Counts,
    pub done: RoaringTreemap,
    /// Those that are stored as they say, or that passed the checks of a run in OMIT.
    pub loaded: RoaringTreemap,
    pub unchanged: RoaringTreemap,
}

impl Checkpoint {
    pub fn add(&mut self, other: &Self) {
        self.counts.add(&other.counts);
        self.done |= &other.done;
        self.loaded |= &other.loaded;
        self.unchanged |= &other.unchanged;
    }
}

/// False if the transaction has committed before. It waits for an earlier attempt that is still open.
pub fn claim(connection: &mut dyn Connection, id: CommitId) -> DbResult<bool> {
    let key = (run_id.eq(id.run), phase.eq(id.phase.as_str()), first_record.eq(id.first_record as i64));
    let inserted = insert_if_absent!(connection, impex_commit, (key, counts.eq(""), records.eq(Vec::<u8>::new())))?;
    Ok(inserted == 1)
}

pub fn complete(connection: &mut dyn Connection, id: CommitId, checkpoint: &Checkpoint) -> DbResult<()> {
    let mut bytes = Vec::new();
    for set in [&checkpoint.done, &checkpoint.loaded, &checkpoint.unchanged] {
        set.serialize_into(&mut bytes).map_err(corrupt)?;
    }
    let row = impex_commit.find((id.run, id.phase.as_str(), id.first_record as i64));
    let values = (counts.eq(to_json(&checkpoint.counts)?), records.eq(bytes));
    execute!(connection, diesel::update(row).set(values))
}

/// All that a phase has committed.
pub fn total(connection: &mut dyn Connection, run: RunId, of: Phase) -> DbResult<Checkpoint> {
    let query = impex_commit.filter(run_id.eq(run).and(phase.eq(of.as_str()))).order(first_record);
    let mut total = Checkpoint::default();
    for (json, bytes) in on_backend!(connection, |c| query.select((counts, records)).load::<(String, Vec<u8>)>(c))? {
        let mut bytes = bytes.as_slice();
        let mut next_set = || RoaringTreemap::deserialize_from(&mut bytes).map_err(corrupt);
        total.add(&Checkpoint {
            counts: from_json(&json)?,
            done: next_set()?,
            loaded: next_set()?,
            unchanged: next_set()?,
        });
    }
    Ok(total)
}

pub fn counts_of(connection: &mut dyn Connection, run: RunId) -> DbResult<Counts> {
    let mut total = Counts::default();
    for json in on_backend!(connection, |c| impex_commit.filter(run_id.eq(run)).select(counts).load::<String>(c))? {
        total.add(&from_json(&json)?);
    }
    Ok(total)
}

pub fn clear(connection: &mut dyn Connection, run: RunId) -> DbResult<()> {
    execute!(connection, diesel::delete(impex_commit.filter(run_id.eq(run))))
}

pub fn record_set(numbers: impl Iterator<Item = u64>) -> RoaringTreemap {
    let mut numbers: Vec<u64> = numbers.collect();
    numbers.sort_unstable();
    numbers.dedup();
    RoaringTreemap::from_sorted_iter(numbers).unwrap_or_default()
}

pub fn count(connection: &mut dyn Connection, run: RunId) -> DbResult<i64> {
    on_backend!(connection, |c| impex_commit.filter(run_id.eq(run)).count().get_result(c))
}
