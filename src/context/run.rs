//! What stays the same through all passes of a run.

use super::ReviewState;
use super::state::PassState;
use crate::common::{CancelToken, DbResult};
use crate::db::{BoundPipeline, Connection, Database};
use crate::extension::ResolvedExtensions;
use crate::ledger::commits::{self, Checkpoint, CommitId, Phase};
use crate::ledger::journal::{ChangedRecords, JournalDetail};
use crate::ledger::runs::{self, FencingToken};

#[derive(Clone, Copy)]
pub struct RunContext<'a> {
    pub pipeline: &'a BoundPipeline,
    pub extensions: &'a ResolvedExtensions,
    /// A dry run's is its scratch database.
    pub database: &'a Database,
    /// For the validators' lookups. Its connections do not disturb the writers' caches.
    pub lookup_database: Option<&'a Database>,
    pub fence: FencingToken,
    pub journal_detail: JournalDetail,
    pub cancel_token: &'a CancelToken,
    pub is_dry: bool,
    /// The records that it must not change, since later runs have.
    pub newer: Option<&'a ChangedRecords>,
    /// None for entries, which cannot wait for review.
    pub review: Option<&'a ReviewState>,
    /// Whether all of it is one transaction that a guard may yet take back.
    pub is_guarded: bool,
    /// See [`crate::db::WriteOrder::new`].
    pub has_distinct_keys: bool,
}

impl<'a> RunContext<'a> {
    pub fn new(
        pipeline: &'a BoundPipeline,
        extensions: &'a ResolvedExtensions,
        database: &'a Database,
        lookup_database: Option<&'a Database>,
        fence: FencingToken,
        journal_detail: JournalDetail,
    ) -> Self {
        let cancel_token = database.cancel_token();
        Self {
            pipeline,
            extensions,
            database,
            lookup_database,
            fence,
            journal_detail,
            cancel_token,
            is_dry: database.is_scratch(),
            newer: None,
            review: None,
            is_guarded: false,
            has_distinct_keys: false,
        }
    }

    /// Starts a transaction of the run. False if it has committed before.
    pub fn claim(&self, connection: &mut dyn Connection, id: CommitId) -> DbResult<bool> {
        runs::check_fence(connection, self.fence)?;
        commits::claim(connection, id)
    }

    /// All that a phase has committed, with the counts of its post-commit work.
    pub fn committed(&self, phase: Phase) -> DbResult<Checkpoint> {
        Ok(self.database.read(|connection| PassState::load(connection, self.fence.run, phase))?.committed())
    }
}
