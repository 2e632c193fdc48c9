//! What a pass has committed, in this process and in those before it.

use std::collections::BTreeMap;

use parking_lot::{Mutex, MutexGuard};
use roaring::RoaringTreemap;

use crate::common::DbResult;
use crate::db::Connection;
use crate::descriptor::TableName;
use crate::ledger::commits::{self, Checkpoint, Phase};
use crate::ledger::{Counts, RunId};

/// Statistics are refreshed when a table has gained this many rows, and whenever that number has grown fourfold.
const FIRST_ANALYSIS: i64 = 10_000;

pub struct PassState {
    pub phase: Phase,
    /// What the same run's data pass committed. None in the data pass, and in a relation pass that runs alone.
    pub data_pass: Option<Checkpoint>,
    /// The records that were done before the run was resumed, and those of them that lack their follow-up.
    done: RoaringTreemap,
    unfollowed: RoaringTreemap,
    totals: Mutex<Totals>,
}

struct Totals {
    committed: Checkpoint,
    /// The rows that each table had gained when it was last analysed.
    analysed: BTreeMap<String, i64>,
}

impl PassState {
    pub fn open(connection: &mut Connection, run: RunId, phase: Phase) -> DbResult<Self> {
        let mut committed = commits::total(connection, run, phase)?;
        let mut unfollowed = RoaringTreemap::new();
        if let Some(post_commit) = phase.post_commit() {
            let followed = commits::total(connection, run, post_commit)?;
            committed.counts.add(&followed.counts);
            unfollowed = &committed.loaded - &followed.done;
        }
        let done = committed.done.clone();
        Ok(Self {
            phase,
            data_pass: None,
            done,
            unfollowed,
            totals: Mutex::new(Totals { committed, analysed: BTreeMap::new() }),
        })
    }

    pub fn is_done(&self, number: u64) -> bool {
        self.done.contains(number)
    }

    pub fn lacks_post_commit(&self, number: u64) -> bool {
        self.unfollowed.contains(number)
    }

    /// The records that the run has refused.
    pub fn refused(&self) -> u64 {
        let records = |counts: &Counts| counts.records.rejected + counts.records.unmapped;
        let own = &self.totals().committed.counts;
        self.data_pass.as_ref().map_or(records(own), |data_pass| records(&data_pass.counts) + own.relations.rejected)
            as u64
    }

    pub fn close(self) -> Checkpoint {
        self.totals.into_inner().committed
    }

    pub(super) fn enter(&self, checkpoint: &Checkpoint) {
        self.totals().committed.add(checkpoint);
    }

    /// The rows that a table has gained, if it is now the caller's turn to refresh its statistics.
    pub(super) fn take_analysis(&self, table: &TableName) -> Option<i64> {
        let mut totals = self.totals();
        let gained = totals.committed.counts.table(table).inserted;
        let analysed = totals.analysed.entry(table.to_string()).or_default();
        (gained >= FIRST_ANALYSIS.max(*analysed * 4)).then(|| {
            *analysed = gained;
            gained
        })
    }

    fn totals(&self) -> MutexGuard<'_, Totals> {
        self.totals.lock()
    }
}
