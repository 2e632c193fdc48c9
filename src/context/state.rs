//! What a pass has committed, in this process and in those before it.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use roaring::RoaringTreemap;

use crate::common::DbResult;
use crate::db::Connection;
use crate::descriptor::TableName;
use crate::ledger::commits::{self, Checkpoint, Phase};
use crate::ledger::{Counts, RunId};

/// Statistics are refreshed when a table has gained this many rows, and whenever that number has grown fourfold.
const FIRST_ANALYSIS: i64 = 10_000;

pub struct PassState {
    /// The records that were done before the run was resumed.
    done: RoaringTreemap,
    /// Those of them whose post-commit work is not.
    lacking_post_commit: RoaringTreemap,
    committed: Mutex<Checkpoint>,
    /// The rows that each table had gained when it was last analysed.
    analysed: Mutex<BTreeMap<String, i64>>,
}

impl PassState {
    pub fn load(connection: &mut dyn Connection, run: RunId, phase: Phase) -> DbResult<Self> {
        let mut committed = commits::total(connection, run, phase)?;
        let mut lacking_post_commit = RoaringTreemap::new();
        if let Some(phase) = phase.post_commit() {
            let post_commit = commits::total(connection, run, phase)?;
            committed.counts.add(&post_commit.counts);
            lacking_post_commit = &committed.loaded - &post_commit.done;
        }
        Ok(Self {
            done: committed.done.clone(),
            lacking_post_commit,
            committed: committed.into(),
            analysed: Mutex::default(),
        })
    }

    pub fn done_count(&self) -> u64 {
        self.done.len()
    }

    pub fn is_done(&self, number: u64) -> bool {
        self.done.contains(number)
    }

    pub fn lacks_post_commit(&self, number: u64) -> bool {
        self.lacking_post_commit.contains(number)
    }

    pub fn add(&self, checkpoint: &Checkpoint) {
        self.committed.lock().add(checkpoint);
    }

    pub fn committed(self) -> Checkpoint {
        self.committed.into_inner()
    }

    pub(super) fn with_counts<T>(&self, read: impl FnOnce(&Counts) -> T) -> T {
        read(&self.committed.lock().counts)
    }

    /// The rows that a table has gained, if it is now the caller's turn to refresh its statistics.
    pub fn claim_analysis(&self, table: &TableName) -> Option<i64> {
        let gained = self.committed.lock().counts.table(table).inserted;
        let mut analysed = self.analysed.lock();
        let analysed = analysed.entry(table.to_string()).or_default();
        if gained < FIRST_ANALYSIS.max(*analysed * 4) {
            return None;
        }
        *analysed = gained;
        Some(gained)
    }
}
