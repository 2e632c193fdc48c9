//! One process's turn at a run: its folder and log, its locks, and its row in the ledger.
//!
//! A dry run has a scratch database instead, and holds no locks.

use std::path::PathBuf;
use std::time::Instant;

use tempfile::TempDir;
use tracing::dispatcher::DefaultGuard;

use super::error_files::ErrorFiles;
use super::job::Job;
use super::notify::Notifications;
use super::{DiffSink, RunControl};
use crate::common::{DbError, Error, FileContext};
use crate::config::{FILE_ONLY, Log, PassSettings};
use crate::db::{Access, Address, Connection, Database, Schema, create_overlay, migrations};
use crate::ledger::commits::{self, CommitId, Phase};
use crate::ledger::lock::{Holder, LockGuard};
use crate::ledger::runs::{self, FencingToken, History, StoredRun};
use crate::ledger::{Report, problems, seconds_since, to_json};
use crate::model::Status;
use crate::parser::Source;

/// How many of a submitted dry run's problems the ledger gets. Its errors file has all.
const KEPT_PROBLEMS: i64 = 1000;

/// What a run has before it touches a database.
pub struct RunSetup<'a> {
    pub control: &'a RunControl<'a>,
    pub log: Log,
    settings: &'a PassSettings,
    folder: PathBuf,
    /// The run as an earlier process left it.
    resumed: Option<&'a StoredRun>,
    started: Instant,
    _logging: DefaultGuard,
}

pub struct RunSession<'a> {
    pub setup: RunSetup<'a>,
    pub database: Database,
    pub fence: FencingToken,
    lock_guard: Option<LockGuard>,
    _scratch: Option<TempDir>,
}

impl<'a> RunSetup<'a> {
    pub fn new(
        control: &'a RunControl<'a>,
        settings: &'a PassSettings,
        resumed: Option<&'a StoredRun>,
        report: &mut Report,
    ) -> Result<Self, Error> {
        let home = &control.engine.home;
        let earlier = resumed.and_then(|stored_run| stored_run.report.files.log.as_ref()?.parent()?.file_name());
        let folder = match earlier.map(|name| home.log().join(name)).filter(|folder| folder.is_dir()) {
            Some(folder) => folder,
            None => home.new_run_folder(&report.pipeline)?,
        };
        let log = Log::create(
            Some(report.files.log.insert(folder.join("run.log"))),
            &control.handle.progress_cell,
            control.is_foreground,
        )?;
        let _logging = tracing::dispatcher::set_default(&log.dispatch(settings));
        Ok(Self { control, log, settings, folder, resumed, started: Instant::now(), _logging })
    }

    /// Takes the job's locks. Then readies the database and enters the run, in one transaction.
    pub fn real<T>(
        self,
        job: &Job,
        report: &mut Report,
        mut ready: impl FnMut(&mut dyn Connection) -> Result<T, Error>,
    ) -> Result<(RunSession<'a>, T), Error> {
        let RunControl { waits, assignment, handle, .. } = *self.control;
        let (address, cancel_token) = (self.control.address(), self.control.cancel_token());
        let mut enter = || {
            let database = self.with_retries(Database::open(address, Access::Write)?);
            database.read(migrations::has_ledger)?;
            let holder = Holder::new(&report.pipeline, job.claims.clone());
            let token = assignment.map_or(holder.id, |assignment| assignment.lock_guard.holder);
            let lock_guard =
                assignment.is_none().then(|| LockGuard::acquire(address, holder, waits, cancel_token)).transpose()?;
            let history = if self.settings.keeps_history { History::Kept } else { History::Off };
            let mut work = |connection: &mut dyn Connection| {
                let taken =
                    self.resumed.map(|stored_run| runs::take_over(connection, stored_run, token)).transpose()?;
                migrations::migrate(connection)?;
                let (readied, text) = (ready(connection)?, to_json(job)?);
                let fence =
                    taken.map_or_else(|| runs::start(connection, report, &text, history, (token, token)), Ok)?;
                if taken.is_some() {
                    runs::set_job(connection, fence.run, &text, history)?;
                    runs::update(connection, fence, &report.afresh(Status::Running))?;
                }
                job.store_params(connection, fence.run)?;
                Ok::<_, Error>((fence, readied))
            };
            let entered = database.retry(cancel_token, || database.transaction(|tx| work(tx.connection)))?;
            Ok((database, lock_guard, entered))
        };
        let (database, lock_guard, (fence, readied)) = enter().inspect_err(log_error)?;
        lock_guard.iter().for_each(|lock_guard| lock_guard.name_run(fence.run, &handle.progress_cell));
        report.run = Some(fence.run);
        let verb = if self.resumed.is_some() && assignment.is_none() { "resuming run" } else { "run" };
        tracing::info!("{verb} {} of {} into {address}, unit {}", fence.run, report.pipeline, report.unit);
        Ok((RunSession { setup: self, database, fence, lock_guard, _scratch: None }, readied))
    }

    pub fn dry(self, original: Option<Database>, schema: &Schema, report: &Report) -> Result<RunSession<'a>, Error> {
        self.control.cancel_token().observe();
        let temp = &self.control.engine.home.temp();
        let scratch = TempDir::with_prefix_in("dry-", temp).on_file("write into", temp)?;
        let database =
            self.with_retries(Database::open(&Address::file(scratch.path().join("scratch.db")), Access::Scratch)?);
        database.transaction(|tx| {
            migrations::migrate(tx.connection)?;
            create_overlay(tx.connection, schema.overlay_tables())
        })?;
        tracing::info!("dry run of {} into {}, unit {}", report.pipeline, self.control.address(), report.unit);
        let (database, fence) = (database.overlaying(original), FencingToken::new(0, runs::NOBODY));
        Ok(RunSession { setup: self, database, fence, lock_guard: None, _scratch: Some(scratch) })
    }

    pub fn with_retries(&self, database: Database) -> Database {
        database.with_retry_timeout(self.settings.retry_timeout).with_cancel_token(self.control.cancel_token())
    }
}

impl RunSession<'_> {
    /// Commits all that the work does, or nothing. `number` tells a run's enclosing transactions apart.
    pub fn atomically(&self, number: u64, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        let (database, mut was_committing) = (&self.database, false);
        let mark = CommitId { run: self.fence.run, phase: Phase::OuterTransaction, first_record: number };
        let result = database.atomically(self.setup.control.cancel_token(), || {
            work()?;
            database.transaction(|tx| {
                commits::claim(tx.connection, mark)?;
                commits::complete(tx.connection, mark, &Default::default())
            })?;
            was_committing = true;
            Ok(())
        });
        match result {
            // Claiming the mark again waits for the COMMIT whose reply was lost, and tells how it ended.
            Err(Error::Db(DbError::Lost(cause))) if was_committing => {
                Ok(database.write(|tx| match commits::claim(tx.connection, mark)? {
                    true => Err(DbError::Failed(format!("the connection was lost before the COMMIT: {cause}"))),
                    false => Ok(()),
                })?)
            }
            result => result,
        }
    }

    /// Writes the error and reject files, and gives the caller a dry run's changes.
    pub fn publish(&self, schema: &Schema, sources: &[Source<'_>], report: &mut Report) -> Result<(), Error> {
        let (database, run, RunSetup { control, folder, .. }) = (&self.database, self.fence.run, &self.setup);
        let names = &report.inputs;
        if report.counts.has_errors() || report.counts.warnings > 0 {
            ErrorFiles { database, run, names, sources, folder }.write(&mut report.files)?;
        }
        if let Some(assignment) = control.assignment.filter(|_| report.dry_run) {
            let first = database.read(|connection| problems::page(connection, run, (-1, 0), KEPT_PROBLEMS))?;
            *assignment.problems.lock() = first;
        }
        let Some(DiffSink { each, limit }) =
            control.diff.filter(|_| report.dry_run && !control.cancel_token().is_cancelled())
        else {
            return Ok(());
        };
        crate::engine::history::in_file_order(database, schema, (run, names), limit, &|change| match control
            .cancel_token()
            .is_cancelled()
        {
            true => Err(DbError::Cancelled.into()),
            false => each(change),
        })
    }

    /// Completes the report, and stores it.
    pub fn finish(&self, report: &mut Report, mut result: Result<(), Error>) -> Result<(), Error> {
        if result.as_ref().is_err_and(Error::is_cancelled) {
            result = self.lock_guard.iter().try_for_each(LockGuard::check).and(result);
        }
        result.as_ref().err().into_iter().for_each(|error| report.fail(error));
        let earlier = self.setup.resumed.map_or(0.0, |stored_run| stored_run.report.seconds);
        report.seconds = ((earlier + seconds_since(self.setup.started)) * 1000.0).round() / 1000.0;
        let counts = report.counts.records.named().into_iter().map(|(name, count)| format!("{count} {name}"));
        tracing::info!(target: FILE_ONLY, "{}: {}", report.status, counts.collect::<Vec<_>>().join(", "));
        let RunControl { engine, assignment, .. } = self.setup.control;
        if !report.dry_run && assignment.is_none() {
            let notifications = Notifications::of(report, &engine.configuration);
            let stored = self.database.write(|tx| {
                runs::update(tx.connection, self.fence, report).and_then(|()| notifications.enqueue(tx.connection))
            });
            report.is_stored = stored.is_ok();
            result = result.and(stored.map_err(Error::from));
        }
        result.inspect_err(log_error)
    }
}

impl Report {
    /// The status of a run that has come to its end.
    pub(super) fn conclude(&mut self, lacks_mode: bool) {
        self.status = if self.counts.has_errors() || lacks_mode { Status::Partial } else { Status::Success };
    }
}

fn log_error(error: &Error) {
    tracing::error!(target: FILE_ONLY, "{error}");
}
