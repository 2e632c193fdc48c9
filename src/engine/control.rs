//! How a run's caller stays in touch with it.

use std::time::Duration;

use parking_lot::Mutex;
use tracing::dispatcher::{self, DefaultGuard};

use super::notify::{self, Notifications};
use super::{Engine, Handle};
use crate::common::{CancelToken, Error};
use crate::config::{Configuration, Log, PassSettings};
use crate::db::Address;
use crate::ledger::Report;
use crate::ledger::change::RecordChange;
use crate::ledger::lock::LockGuard;
use crate::ledger::problems::StoredProblem;

/// There is a report whatever happens, and its counts are those of what has been committed.
pub type RunResult = (Report, Result<(), Error>);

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
    pub problems: Mutex<Vec<StoredProblem>>,
}

impl<'a> RunControl<'a> {
    pub fn new(engine: &'a Engine, handle: &'a Handle) -> Self {
        Self { engine, handle, waits: false, is_foreground: false, diff: None, assignment: None }
    }

    pub(super) fn address(&self) -> &'a Address {
        &self.engine.address
    }

    pub(super) fn cancel_token(&self) -> &'a CancelToken {
        &self.handle.cancel_token
    }

    /// Shows what happens outside a run, unless the process has a log of its own.
    pub(super) fn log_to_console(&self) -> Result<Option<DefaultGuard>, Error> {
        let log = Log::create(None, &Default::default(), true)?;
        let dispatch = log.dispatch(&PassSettings::defaults(self.address().capabilities()));
        Ok(self.is_foreground.then(|| dispatcher::set_default(&dispatch)))
    }

    /// Does the work, enters its failure in the report, and sends the notifications.
    pub(super) fn supervise(
        &self,
        mut report: Report,
        work: impl FnOnce(&mut Report) -> Result<(), Error>,
    ) -> RunResult {
        let result = work(&mut report);
        if let Err(error) = &result {
            report.fail(error);
        }
        let Configuration { mail, webhook, .. } = &self.engine.configuration;
        let is_news = !report.dry_run && !result.as_ref().is_err_and(|error| error.is_usage() || error.is_cancelled());
        if is_news && self.assignment.is_none() && (mail.is_some() || webhook.is_some()) {
            report.undelivered = self.notify(&report);
        }
        (report, result)
    }

    /// Gives the causes of the attempts that have failed.
    fn notify(&self, report: &Report) -> Vec<String> {
        let configuration = &self.engine.configuration;
        // A stored report has brought its notifications into the outbox with it.
        let unstored = (!report.is_stored).then(|| Notifications::of(report, configuration));
        let open_outbox = || {
            let database = self.engine.open()?.with_retry_timeout(Duration::from_secs(5));
            if let Some(notifications) = &unstored
                && !notifications.is_empty()
            {
                database.write(|tx| notifications.enqueue(tx.connection))?;
            }
            Ok::<_, Error>(database)
        };
        match open_outbox() {
            Ok(database) => notify::deliver(&database, configuration, &CancelToken::default())
                .unwrap_or_else(|error| vec![error.to_string()]),
            Err(_) => unstored.map(|notifications| notifications.send_at_once(configuration)).unwrap_or_default(),
        }
    }
}
