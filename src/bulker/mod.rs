//! Bulkers write records, many to a transaction, with the result of writing them one at a time in file order.
//!
//! A commit's records are cut into waves, within which they do not affect each other, and waves into slices.
//! Each slice is resolved, fetched, planned and written as a batch.
//!
//! The first attempt trusts that all goes well. After a refusal the bulker is careful: it writes under savepoints, and
//! cuts a refused slice until the record to blame stands alone. Where a refusal takes the whole transaction with it,
//! as a deferred constraint's does, the commit itself is halved.

mod assets;
mod batch;
mod bisector;
mod delete;
mod fetch;
mod identify;
mod journal;
mod levels;
mod post_commit;
mod resolve;
mod score;
mod state;
mod stats;
mod targets;
mod write;

use std::cell::RefCell;

use crate::common::{AsDbError, CancelToken, DbError, DbResult};
use crate::config::PassSettings;
use crate::db::{Database, DbTransaction, Schema, WriteOrder};
use crate::descriptor::{Pass, Pipeline};
use crate::extension::{Cause, Refusal, ResolvedExtensions};
use crate::ledger::commits::{self, Checkpoint, CommitId, Phase};
use crate::ledger::journal::JournalDetail;
use crate::ledger::runs::{self, FencingToken};
use crate::model::{Code, Outcome, Problem};
use crate::plan::{Record, warm};
use batch::BatchWriter;
use bisector::Bisector;
use levels::SortKey;
use stats::CommitStats;
use targets::KnownTargets;

pub use assets::Fetcher;
pub use state::PassState;

/// What the bulkers of a pass share.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub pipeline: &'a Pipeline,
    pub schema: &'a Schema,
    pub pass: Pass,
    pub order: &'a WriteOrder,
    pub settings: &'a PassSettings,
    pub database: &'a Database,
    pub fence: FencingToken,
    pub cancel_token: &'a CancelToken,
    pub detail: JournalDetail,
    pub state: &'a PassState,
    pub fetcher: Option<&'a Fetcher<'a>>,
    pub extensions: &'a ResolvedExtensions,
    pub is_dry: bool,
}

pub struct Bulker<'a> {
    work: Work<'a>,
    known: RefCell<KnownTargets>,
    /// None while it trusts.
    bisector: Option<Bisector>,
}

/// A record within one commit.
struct PendingRecord<'r> {
    record: &'r mut Record,
    sort_key: SortKey,
    result: RecordResult,
}

/// What the latest attempt made of a record.
struct RecordResult {
    outcome: Outcome,
    problems: Vec<Problem>,
    /// Its unresolved references under `missing = "ignore"`.
    ignored: u32,
}

/// Why a slice was not written.
enum WriteError {
    /// Some record of it is to blame. If there is only one, this is its problem.
    Refused(Box<Problem>),
    Db(DbError),
}

impl From<DbError> for WriteError {
    fn from(error: DbError) -> Self {
        match error {
            DbError::Refused(_) => Self::Refused(Problem::new(Code::Database, format!("{error}; correct the record"))),
            other => Self::Db(other),
        }
    }
}

impl From<Refusal> for WriteError {
    fn from(Refusal(cause): Refusal) -> Self {
        match cause {
            Cause::Own(reason) => Self::Refused(Problem::new(Code::Extension, reason)),
            Cause::Db(error) => error.into(),
        }
    }
}

impl AsDbError for WriteError {
    fn as_db_error(&self) -> Option<&DbError> {
        if let Self::Db(error) = self { Some(error) } else { None }
    }
}

impl WriteError {
    /// Records that affect each other in a way that only showed in the database have to be written apart.
    fn conflicting() -> Self {
        Self::Refused(Problem::new(Code::Database, "it collides with another record"))
    }
}

impl<'r> PendingRecord<'r> {
    fn new(record: &'r mut Record) -> Self {
        Self { record, sort_key: SortKey::default(), result: RecordResult::of(Outcome::Ignored) }
    }
}

impl RecordResult {
    fn of(outcome: Outcome) -> Self {
        Self { outcome, problems: Vec::new(), ignored: 0 }
    }

    fn refused(problem: Problem) -> Self {
        let problems = vec![problem];
        Self { outcome: crate::model::refusal(&problems).unwrap_or(Outcome::Rejected), problems, ignored: 0 }
    }
}

impl Work<'_> {
    /// Starts a transaction of the run. False if it has committed before.
    fn claim(&self, tx: &mut DbTransaction<'_>, id: CommitId) -> DbResult<bool> {
        if !self.is_dry {
            runs::confirm(tx.connection, self.fence)?;
        }
        commits::claim(tx.connection, id)
    }

    /// The relation pass leaves out what the data pass did not load.
    pub fn wants(&self, number: u64) -> bool {
        let Pipeline { tables, roots, .. } = self.pipeline;
        self.state.data_pass.as_ref().is_none_or(|data| {
            tables[roots[number as usize % roots.len()]].has_relations && data.loaded.contains(number)
        })
    }

    /// It also leaves out a record that cannot change a relation.
    pub fn concerns(&self, record: &Record) -> bool {
        self.state.data_pass.is_none()
            || record.mode.clears_absent()
            || !record.problems.is_empty()
            || record.names_relations(self.pipeline)
    }

    pub fn prunes(&self) -> bool {
        self.state.phase == Phase::Prune
    }
}

impl<'a> Bulker<'a> {
    pub fn new(work: Work<'a>) -> Self {
        Self { work, known: RefCell::default(), bisector: None }
    }

    /// Writes records, given in file order, and enters them in the books.
    pub fn commit(&mut self, records: &mut [Record]) -> DbResult<()> {
        self.work.leave_out_deleted(records)?;
        // A resumed run passes on those done records that still lack their follow-up.
        let (done, fresh): (Vec<_>, Vec<_>) =
            records.iter_mut().partition(|record| self.work.state.is_done(record.position.number));
        self.work.post_commit(done.into_iter().map(|record| &*record))?;
        self.commit_tasks(&mut fresh.into_iter().map(PendingRecord::new).collect::<Vec<_>>())?;
        self.bisector = self.bisector.take().and_then(Bisector::for_next_commit);
        self.work.refresh_statistics()
    }

    fn commit_tasks(&mut self, batch: &mut [PendingRecord<'_>]) -> DbResult<()> {
        let Work { database, cancel_token, state, fence, .. } = self.work;
        let Some(first_record) = batch.iter().map(|pending| pending.record.position.number).min() else {
            return Ok(());
        };
        let id = CommitId { run: fence.run, phase: state.phase, first_record };
        loop {
            let mut checkpoint = Checkpoint::default();
            let problem = match database.retry(cancel_token, || self.transaction(id, batch, &mut checkpoint)) {
                Ok(()) => {
                    state.enter(&checkpoint);
                    return self.work.post_commit(
                        batch.iter().filter(|pending| pending.outcome().is_loaded()).map(|pending| &*pending.record),
                    );
                }
                Err(WriteError::Db(error)) => return Err(error),
                Err(WriteError::Refused(problem)) => problem,
            };
            let was_optimistic = self.bisector.is_none();
            self.bisector.get_or_insert_default().is_needed = true;
            if was_optimistic {
                continue;
            }
            match batch {
                [PendingRecord { record, .. }] if record.early_outcome.is_none() => {
                    record.early_outcome = Some(Outcome::Rejected);
                    record.problems.push(*problem);
                }
                [] | [_] => return Err(DbError::Failed(problem.reason)),
                _ => {
                    batch.sort_unstable_by_key(|pending| pending.record.position.number);
                    let (earlier, later) = batch.split_at_mut(batch.len() / 2);
                    return self.commit_tasks(earlier).and_then(|()| self.commit_tasks(later));
                }
            }
        }
    }

    /// If an earlier attempt turns out to have committed, its checkpoint and verdicts stand.
    fn transaction(
        &mut self,
        id: CommitId,
        batch: &mut [PendingRecord<'_>],
        checkpoint: &mut Checkpoint,
    ) -> Result<(), WriteError> {
        let work = self.work;
        levels::arrange(batch, work);
        work.database.transaction(|tx| {
            if !work.claim(tx, id)? {
                return Ok(());
            }
            tx.connection.insert_method = work.settings.insert_method;
            *checkpoint = work.checkpoint(self.write(tx, batch)?);
            Ok(commits::complete(tx.connection, id, checkpoint)?)
        })
    }

    fn write(
        &mut self,
        tx: &mut DbTransaction<'_>,
        batch: &mut [PendingRecord<'_>],
    ) -> Result<CommitStats, WriteError> {
        let (work, mut stats) = (self.work, CommitStats::default());
        let writer = BatchWriter { work, known: &self.known, looks_first: work.is_dry };
        for level in batch.chunk_by_mut(|a, b| a.sort_key.level == b.sort_key.level) {
            for batch in level.chunks_mut(work.settings.batch_size) {
                warm(batch.iter().map(|pending| &*pending.record));
                match &mut self.bisector {
                    _ if batch[0].record.early_outcome.is_some() => {}
                    Some(bisector) => bisector.write(writer, tx, batch, &mut stats.counts)?,
                    None => stats.counts.add(&writer.apply(tx, batch)?),
                }
                work.stats(tx, batch, &mut stats)?;
            }
        }
        Ok(stats)
    }
}
