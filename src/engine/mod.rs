//! Carries out runs: imports with their passes, undos and exports, and their resumption.

pub mod api;
mod budget;
mod chunks;
mod clock;
mod cutting;
mod entries;
mod export;
mod findings;
pub mod history;
mod import;
pub mod infer;
mod intake;
mod job;
pub mod notify;
mod pass;
mod prepare;
mod prune;
mod purge;
mod runs;
mod session;
mod stages;
mod undo;

use std::sync::Mutex;

use crate::common::{Error, Gauge, Home, Stop, StoreResult};
use crate::config::Configuration;
use crate::db::{Access, Address, Database};
use crate::extension::Extensions;
use crate::ledger::lock::Hold;
use crate::ledger::{self, Report, problems};
use history::RecordChange;
use notify::Notifications;

pub use chunks::{MAX_CRASHES, help};
pub use entries::Applier;
pub use export::{Destination, ExportRequest, export};
pub use import::{preview, run};
pub use intake::{Intake, Posted, store_entries};
pub use job::{Amendments, Job, Task, Unfinished};
pub use prepare::Request;
pub use prune::PruneLimit;
pub use purge::purge;
pub use runs::{cancel, find, find_in, list, open_ledger, seize};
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
    pub(crate) stop: Stop,
    pub(crate) gauge: Gauge,
}

/// Where a run happens, and how its caller stays in touch with it.
#[derive(Clone, Copy)]
pub struct Control<'a> {
    pub engine: &'a Engine,
    pub handle: &'a Handle,
    /// Whether to wait for locks that others hold.
    pub waits: bool,
    /// Whether the run has standard error to itself.
    pub is_attended: bool,
    pub diff: Option<Diff<'a>>,
    pub assignment: Option<&'a Assignment>,
}

/// Gets the changed records at the end of a dry run.
#[derive(Clone, Copy)]
pub struct Diff<'a> {
    pub each: &'a (dyn Fn(&RecordChange) -> Result<(), Error> + Sync),
    pub limit: Option<u64>,
}

/// A worker's part in a submitted run. The worker takes the locks, and stores the last report.
pub struct Assignment {
    pub hold: Hold,
    /// Its share of the worker's budget.
    pub threads: usize,
    /// A dry run leaves its first problems here.
    pub problems: Mutex<Vec<problems::StoredProblem>>,
}

/// There is a report whatever happens, and its counts are those of what has been committed.
pub type Ended = (Report, Result<(), Error>);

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
            database.write(|store| ledger::set_up(store.connection))?;
        }
        Ok(database)
    }
}

impl<'a> Control<'a> {
    pub fn new(engine: &'a Engine, handle: &'a Handle) -> Self {
        Self { engine, handle, waits: false, is_attended: false, diff: None, assignment: None }
    }

    fn address(&self) -> &'a Address {
        &self.engine.address
    }

    fn stop(&self) -> &'a Stop {
        &self.handle.stop
    }

    fn ended(&self, mut report: Report, work: impl FnOnce(&mut Report) -> Result<(), Error>) -> Ended {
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
            database.patience = std::time::Duration::from_secs(5);
            let own = unstored.as_ref().filter(|own| !own.is_empty());
            own.map_or(StoreResult::Ok(()), |own| database.write(|store| own.enqueue(store.connection)))
                .ok()
                .map(|()| database)
        };
        match self.engine.open().ok().and_then(enqueue) {
            Some(database) => notify::deliver(&database, configuration, &Stop::default())
                .unwrap_or_else(|error| vec![error.to_string()]),
            None => unstored.map(|own| own.send_at_once(configuration)).unwrap_or_default(),
        }
    }
}
