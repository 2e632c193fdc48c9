//! Carries out runs: imports with their passes, undos and exports, and their resumption.

pub mod api;
mod budget;
mod chunks;
mod entry_validator;
mod entry_worker;
mod error_files;
mod export;
pub mod history;
mod import;
pub mod infer;
mod job;
pub mod notify;
mod partitioning;
mod pass;
mod prepare;
mod prune;
mod purge;
mod runs;
mod session;
mod stages;
mod timer;
mod undo;

use parking_lot::Mutex;

use crate::common::{CancelToken, DbResult, Error, Home, ProgressCell};
use crate::config::Configuration;
use crate::db::{Access, Address, Database};
use crate::extension::Extensions;
use crate::ledger::lock::LockGuard;
use crate::ledger::{self, Report, problems};
use history::RecordChange;
use notify::Notifications;

pub use chunks::{MAX_CRASHES, help};
pub use entry_validator::{EntryValidator, PostedEntry, store_entries};
pub use entry_worker::EntryWorker;
pub use export::{Destination, ExportRequest, export};
pub use import::{preview, run};
pub use job::{Job, ResumableRun, ResumeOptions, Task};
pub use prepare::ImportRequest;
pub use prune::PruneLimit;
pub use purge::purge;
pub use runs::{cancel, find, find_in, list, open_ledger, take_over};
pub use undo::{UndoRequest, undo, undo_claims};

/// A home folder and a database, in which pipelines run.
#[derive(Clone)]
pub struct Engine {
    pub(crate) home: Home,
    pub(crate) address: Address,
    pub(crate) extensions: Extensions,
    pub(crate) configuration: Configuration,
}

/// Follows and cancels one run, from any thread.
#[derive(Clone, Debug, Default)]
pub struct Handle {
    pub(crate) cancel_token: CancelToken,
    pub(crate) progress_cell: ProgressCell,
}

/// Where a run happens, and how its caller stays in touch with it.
#[derive(Clone, Copy)]
pub struct RunControl<'a> {
    pub engine: &'a Engine,
    pub handle: &'a Handle,
    /// Whether to wait for locks that others hold.
    pub waits: bool,
    /// Whether the run has standard error to itself.
    pub is_foreground: bool,
    pub diff: Option<DiffSink<'a>>,
    pub assignment: Option<&'a WorkerAssignment>,
}

/// Gets the changed records at the end of a dry run.
#[derive(Clone, Copy)]
pub struct DiffSink<'a> {
    pub each: &'a (dyn Fn(&RecordChange) -> Result<(), Error> + Sync),
    pub limit: Option<u64>,
}

/// A worker's part in a submitted run. The worker takes the locks, and stores the last report.
pub struct WorkerAssignment {
    pub lock_guard: LockGuard,
    /// Its share of the worker's budget.
    pub threads: usize,
    /// A dry run leaves its first problems here.
    pub problems: Mutex<Vec<problems::StoredProblem>>,
}

/// There is a report whatever happens, and its counts are those of what has been committed.
pub type RunResult = (Report, Result<(), Error>);

impl Engine {
    /// The same engine, whose sessions end when the holder has been silent for too long.
    pub(crate) fn leased_to(&self, holder: &crate::ledger::lock::Holder) -> Self {
        let term = std::time::Duration::from_secs(self.configuration.service.lease_seconds.get());
        Self { address: self.address.under(Some(crate::db::Lease { holder: holder.token, term })), ..self.clone() }
    }

    /// The database, with its ledger up to date.
    pub(crate) fn open(&self) -> Result<Database, Error> {
        self.home.lay_out()?;
        let database = Database::open(&self.address, Access::Write)?;
        if !database.read(ledger::is_current)? {
            database.write(|tx| ledger::set_up(tx.connection))?;
        }
        Ok(database)
    }
}

impl<'a> RunControl<'a> {
    pub fn new(engine: &'a Engine, handle: &'a Handle) -> Self {
        Self { engine, handle, waits: false, is_foreground: false, diff: None, assignment: None }
    }

    fn address(&self) -> &'a Address {
        &self.engine.address
    }

    fn cancel_token(&self) -> &'a CancelToken {
        &self.handle.cancel_token
    }

    fn ended(&self, mut report: Report, work: impl FnOnce(&mut Report) -> Result<(), Error>) -> RunResult {
        let result = work(&mut report);
        result.as_ref().err().into_iter().for_each(|error| report.fail(error));
        let Configuration { mail, webhook, .. } = &self.engine.configuration;
        let is_meant = !report.dry_run && !result.as_ref().is_err_and(|error| error.is_usage() || error.is_cancelled());
        if is_meant && self.assignment.is_none() && (mail.is_some() || webhook.is_some()) {
            report.undelivered = self.notify(&report);
        }
        (report, result)
    }

    /// Gives the causes of the attempts that have failed.
    fn notify(&self, report: &Report) -> Vec<String> {
        let configuration = &self.engine.configuration;
        let unstored = (!report.is_stored).then(|| Notifications::of(report, configuration));
        let enqueue = |mut database: Database| {
            database.retry_timeout = std::time::Duration::from_secs(5);
            let own = unstored.as_ref().filter(|own| !own.is_empty());
            own.map_or(DbResult::Ok(()), |own| database.write(|tx| own.enqueue(tx.connection))).ok().map(|()| database)
        };
        match self.engine.open().ok().and_then(enqueue) {
            Some(database) => notify::deliver(&database, configuration, &CancelToken::default())
                .unwrap_or_else(|error| vec![error.to_string()]),
            None => unstored.map(|own| own.send_at_once(configuration)).unwrap_or_default(),
        }
    }
}
