//! Bulkers write records, many to a transaction, with the result of writing them one at a time in file order.
//!
//! A commit's records are cut into waves, within which they do not affect each other, and waves into slices.
//! Each slice is resolved, fetched, planned and written as a batch.
//!
//! The first attempt trusts that all goes well. After a refusal the bulker is careful: it writes under savepoints, and
//! cuts a refused slice until the record to blame stands alone. Where a refusal takes the whole transaction with it,
//! as a deferred constraint's does, the commit itself is halved.

mod account;
mod assets;
mod books;
mod care;
mod fetch;
mod follow_up;
mod identify;
mod journal;
mod remove;
mod resolve;
mod score;
mod slice;
mod targets;
mod waves;
mod write;

use std::cell::RefCell;

use crate::common::{FromStore, Stop, StoreError, StoreResult};
use crate::config::PassSettings;
use crate::db::{Database, Order, Schema, Store};
use crate::descriptor::{Pass, Pipeline};
use crate::extension::{Bound, Cause, Refusal};
use crate::ledger::commits::{self, Checkpoint, CommitId, Phase};
use crate::ledger::journal::Detail;
use crate::ledger::runs::{self, Tenure};
use crate::model::{Code, Outcome, Problem};
use crate::plan::{Record, warm};
use account::Account;
use care::Care;
use slice::Slice;
use targets::KnownTargets;
use waves::Rank;

pub use assets::Fetcher;
pub use books::Books;

/// What the bulkers of a pass share.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub pipeline: &'a Pipeline,
    pub schema: &'a Schema,
    pub pass: Pass,
    pub order: &'a Order,
    pub settings: &'a PassSettings,
    pub database: &'a Database,
    pub tenure: Tenure,
    pub stop: &'a Stop,
    pub detail: Detail,
    pub books: &'a Books,
    pub fetcher: Option<&'a Fetcher<'a>>,
    pub extensions: &'a Bound,
    pub is_dry: bool,
}

pub struct Bulker<'a> {
    work: Work<'a>,
    known: RefCell<KnownTargets>,
    /// None while it trusts.
    care: Option<Care>,
}

/// A record within one commit.
struct Task<'r> {
    record: &'r mut Record,
    rank: Rank,
    verdict: Verdict,
}

/// What the latest attempt made of a record.
struct Verdict {
    outcome: Outcome,
    problems: Vec<Problem>,
    /// Its unresolved references under `missing = "ignore"`.
    ignored: u32,
}

/// Why a slice was not written.
enum Setback {
    /// Some record of it is to blame. If there is only one, this is its problem.
    Refused(Box<Problem>),
    Store(StoreError),
}

impl From<StoreError> for Setback {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Refused(_) => {
                Self::Refused(Problem::new(Code::Database, format!("{error}; correct the record")))
            }
            other => Self::Store(other),
        }
    }
}

impl From<Refusal> for Setback {
    fn from(Refusal(cause): Refusal) -> Self {
        match cause {
            Cause::Own(reason) => Self::Refused(Problem::new(Code::Extension, reason)),
            Cause::Store(error) => error.into(),
        }
    }
}

impl FromStore for Setback {
    fn as_store(&self) -> Option<&StoreError> {
        if let Self::Store(error) = self { Some(error) } else { None }
    }
}

impl Setback {
    /// Records that affect each other in a way that only showed in the database have to be written apart.
    fn entangled() -> Self {
        Self::Refused(Problem::new(Code::Database, "it collides with another record"))
    }
}

impl<'r> Task<'r> {
    fn new(record: &'r mut Record) -> Self {
        Self { record, rank: Rank::default(), verdict: Verdict::of(Outcome::Ignored) }
    }
}

impl Verdict {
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
    fn claim(&self, store: &mut Store<'_>, id: CommitId) -> StoreResult<bool> {
        if !self.is_dry {
            runs::confirm(store.connection, self.tenure)?;
        }
        commits::claim(store.connection, id)
    }

    /// The relation pass leaves out what the data pass did not load.
    pub fn wants(&self, number: u64) -> bool {
        let Pipeline { tables, roots, .. } = self.pipeline;
        self.books.data_pass.as_ref().is_none_or(|data| {
            tables[roots[number as usize % roots.len()]].has_relations && data.loaded.contains(number)
        })
    }

    /// It also leaves out a record that cannot change a relation.
    pub fn concerns(&self, record: &Record) -> bool {
        self.books.data_pass.is_none()
            || record.mode.clears_absent()
            || !record.problems.is_empty()
            || record.names_relations(self.pipeline)
    }

    pub fn prunes(&self) -> bool {
        self.books.phase == Phase::Prune
    }
}

impl<'a> Bulker<'a> {
    pub fn new(work: Work<'a>) -> Self {
        Self { work, known: RefCell::default(), care: None }
    }

    /// Writes records, given in file order, and enters them in the books.
    pub fn commit(&mut self, records: &mut [Record]) -> StoreResult<()> {
        self.work.leave_out_deleted(records)?;
        // A resumed run passes on those done records that still lack their follow-up.
        let (done, fresh): (Vec<_>, Vec<_>) =
            records.iter_mut().partition(|record| self.work.books.is_done(record.place.number));
        self.work.follow_up(done.into_iter().map(|record| &*record))?;
        self.commit_tasks(&mut fresh.into_iter().map(Task::new).collect::<Vec<_>>())?;
        self.care = self.care.take().and_then(Care::for_next_commit);
        self.work.refresh_statistics()
    }

    fn commit_tasks(&mut self, tasks: &mut [Task<'_>]) -> StoreResult<()> {
        let Work { database, stop, books, tenure, .. } = self.work;
        let Some(first_record) = tasks.iter().map(|task| task.record.place.number).min() else { return Ok(()) };
        let id = CommitId { run: tenure.run, phase: books.phase, first_record };
        loop {
            let mut checkpoint = Checkpoint::default();
            let problem = match database.persist(stop, || self.transaction(id, tasks, &mut checkpoint)) {
                Ok(()) => {
                    books.enter(&checkpoint);
                    return self
                        .work
                        .follow_up(tasks.iter().filter(|task| task.outcome().is_loaded()).map(|task| &*task.record));
                }
                Err(Setback::Store(error)) => return Err(error),
                Err(Setback::Refused(problem)) => problem,
            };
            let has_trusted = self.care.is_none();
            self.care.get_or_insert_default().is_needed = true;
            if has_trusted {
                continue;
            }
            match tasks {
                [Task { record, .. }] if record.settled.is_none() => {
                    record.settled = Some(Outcome::Rejected);
                    record.problems.push(*problem);
                }
                [] | [_] => return Err(StoreError::Failed(problem.reason)),
                _ => {
                    tasks.sort_unstable_by_key(|task| task.record.place.number);
                    let (earlier, later) = tasks.split_at_mut(tasks.len() / 2);
                    return self.commit_tasks(earlier).and_then(|()| self.commit_tasks(later));
                }
            }
        }
    }

    /// If an earlier attempt turns out to have committed, its checkpoint and verdicts stand.
    fn transaction(
        &mut self,
        id: CommitId,
        tasks: &mut [Task<'_>],
        checkpoint: &mut Checkpoint,
    ) -> Result<(), Setback> {
        let work = self.work;
        waves::arrange(tasks, work);
        work.database.transaction(|store| {
            if !work.claim(store, id)? {
                return Ok(());
            }
            store.connection.insert_method = work.settings.insert_method;
            *checkpoint = work.checkpoint(self.write(store, tasks)?);
            Ok(commits::complete(store.connection, id, checkpoint)?)
        })
    }

    fn write(&mut self, store: &mut Store<'_>, tasks: &mut [Task<'_>]) -> Result<Account, Setback> {
        let (work, mut account) = (self.work, Account::default());
        let slice = Slice { work, known: &self.known, looks_first: work.is_dry };
        for wave in tasks.chunk_by_mut(|a, b| a.rank.wave == b.rank.wave) {
            for tasks in wave.chunks_mut(work.settings.batch_size) {
                warm(tasks.iter().map(|task| &*task.record));
                match &mut self.care {
                    _ if tasks[0].record.settled.is_some() => {}
                    Some(care) => care.write(slice, store, tasks, &mut account.counts)?,
                    None => account.counts.add(&slice.apply(store, tasks)?),
                }
                work.account(store, tasks, &mut account)?;
            }
        }
        Ok(account)
    }
}
