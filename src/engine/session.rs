//! One process's attempt at a run: its folder and log, its locks, and its row in the ledger.
//!
//! A dry run has a scratch database instead, and holds no locks.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use tempfile::TempDir;
use tracing::dispatcher::DefaultGuard;

use super::error_files::ErrorFiles;
use super::job::Job;
use super::notify::Notifications;
use super::{DiffSink, RunControl, history};
use crate::common::{DbError, DbResult, Error, FileContext, host};
use crate::config::{FILE_ONLY, Log, PassSettings};
use crate::db::{Access, Address, Connection, Database, Schema, create_overlay, migrations};
use crate::ledger::commits::{self, CommitId, Phase};
use crate::ledger::lock::{Holder, LockGuard};
use crate::ledger::problems::{self, Cursor};
use crate::ledger::runs::{self, FencingToken, History, StoredRun};
use crate::ledger::{Report, conclusion, journal, random_id, seconds_since, to_json};
use crate::model::Status;
use crate::parser::Source;

/// How many of a submitted dry run's problems the ledger gets. Its errors file has all.
const KEPT_PROBLEMS: i64 = 1000;

/// What a run has before it touches a database.
pub struct RunSetup<'a> {
    pub control: &'a RunControl<'a>,
    pub log: Log,
    settings: &'a PassSettings,
    pub folder: PathBuf,
    /// The run as an earlier process left it.
    resumed: Option<&'a StoredRun>,
    started: Instant,
    _logging: DefaultGuard,
}

pub struct RunSession<'a> {
    pub setup: Arc<RunSetup<'a>>,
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
        let log_file = report.files.log.insert(folder.join("run.log"));
        let log = Log::create(Some(log_file), &control.handle.progress_cell, control.is_foreground)?;
        let _logging = tracing::dispatcher::set_default(&log.dispatch(settings));
        Ok(Self { control, log, settings, folder, resumed, started: Instant::now(), _logging })
    }

    /// Takes the job's locks. Then prepares the database and enters the run, in one transaction.
    pub fn start<T>(
        self,
        job: &Job,
        report: &mut Report,
        mut prepare: impl FnMut(&mut dyn Connection) -> Result<T, Error>,
    ) -> Result<(RunSession<'a>, T), Error> {
        let RunControl { assignment, handle, .. } = *self.control;
        let database = self.open_database().inspect_err(log_error)?;
        let holder = Holder::new(&report.pipeline, job.claims.clone());
        let holder_id = assignment.map_or(holder.id, |assignment| assignment.lock_guard.holder);
        let lock_guard = self.lock(holder).inspect_err(|error| {
            log_error(error);
            if matches!(error, Error::Locked(_)) && self.resumed.is_none() {
                // On SQLite the lock's holder may keep it out of the ledger too.
                _ = enter_unstarted(&database, report.clone(), error);
            }
        })?;
        // A run that is still open has only been entered.
        let is_resumed = self.resumed.is_some_and(|resumed| !resumed.report.status.is_open());
        let resumed_by = if assignment.is_some() { job.resumed_by.clone() } else { is_resumed.then(host::user) };
        let mut work = |connection: &mut dyn Connection| {
            let taken = self.resumed.map(|resumed| runs::take_over(connection, resumed, holder_id)).transpose()?;
            migrations::migrate(connection)?;
            let prepared = prepare(connection)?;
            let job_json = to_json(job)?;
            let history = if self.settings.keeps_history { History::Kept } else { History::Off };
            let fence = match taken {
                Some(fence) => {
                    runs::set_job(connection, fence.run, &job_json, history)?;
                    runs::update(connection, fence, &report.restarted(Status::Running))?;
                    fence
                }
                None => runs::start(connection, report, &job_json, history, holder_id, holder_id)?,
            };
            job.store_params(connection, fence.run)?;
            journal::add_marker(connection, fence.run, resumed_by.as_deref())?;
            Ok::<_, Error>((fence, prepared))
        };
        let entered = database.retry(self.control.cancel_token(), || database.transaction(|tx| work(tx.connection)));
        let (fence, prepared) = entered.inspect_err(log_error)?;
        if let Some(lock_guard) = &lock_guard {
            lock_guard.name_run(fence.run, &handle.progress_cell);
        }
        report.run = Some(fence.run);
        let verb = if is_resumed { "resuming run" } else { "run" };
        tracing::info!("{verb} {} of {} into {}, unit {}", fence.run, report.pipeline, database.address, report.unit);
        Ok((RunSession { setup: self.into(), database, fence, lock_guard, _scratch: None }, prepared))
    }

    fn open_database(&self) -> Result<Database, Error> {
        let database = self.with_retries(Database::open(self.control.address(), Access::Write)?);
        // This refuses the ledger of a later release.
        database.read(migrations::has_ledger)?;
        Ok(database)
    }

    /// None for a worker, which has the locks already.
    fn lock(&self, holder: Holder) -> Result<Option<LockGuard>, Error> {
        let control = self.control;
        if control.assignment.is_some() {
            return Ok(None);
        }
        Ok(Some(LockGuard::acquire(control.address(), holder, control.waits, control.cancel_token())?))
    }

    pub fn start_dry(
        self,
        original: Option<Database>,
        schema: &Schema,
        report: &Report,
    ) -> Result<RunSession<'a>, Error> {
        self.control.cancel_token().observe();
        tracing::info!("dry run of {} into {}, unit {}", report.pipeline, self.control.address(), report.unit);
        Arc::new(self).open_scratch(original, schema)
    }

    /// A session that shows the original's rows, and keeps all changes to itself.
    pub fn open_scratch(self: Arc<Self>, original: Option<Database>, schema: &Schema) -> Result<RunSession<'a>, Error> {
        let temp = &self.control.engine.home.temp();
        let scratch = TempDir::with_prefix_in("dry-", temp).on_file("write into", temp)?;
        let address = Address::file(scratch.path().join("scratch.db"));
        let database = self.with_retries(Database::open(&address, Access::Scratch)?);
        database.transaction(|tx| {
            migrations::migrate(tx.connection)?;
            create_overlay(tx.connection, schema.overlay_tables())
        })?;
        let database = database.overlaying(original);
        let fence = FencingToken::new(0, runs::NO_HOLDER);
        Ok(RunSession { setup: self, database, fence, lock_guard: None, _scratch: Some(scratch) })
    }

    pub fn with_retries(&self, database: Database) -> Database {
        database.with_retry_timeout(self.settings.retry_timeout).with_cancel_token(self.control.cancel_token())
    }
}

impl RunSession<'_> {
    /// Commits all that the work does, or nothing. `number` tells a run's enclosing transactions apart.
    pub fn atomically(&self, number: u64, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        let database = &self.database;
        let mut was_committing = false;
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
            Err(Error::Db(DbError::Lost(cause))) if was_committing => database.write(|tx| {
                if commits::claim(tx.connection, mark)? {
                    return Err(DbError::Failed(format!("the connection was lost before the COMMIT: {cause}")).into());
                }
                Ok(())
            }),
            result => result,
        }
    }

    /// Writes the error and reject files, and gives the caller a dry run's changes.
    pub fn publish(&self, schema: &Schema, sources: &[Source<'_>], report: &mut Report) -> Result<(), Error> {
        let RunSetup { control, folder, .. } = &*self.setup;
        let database = &self.database;
        let run = self.fence.run;
        let names = &report.inputs;
        if report.counts.has_errors() || report.counts.warnings > 0 {
            ErrorFiles { database, run, names, sources, folder }.write(&mut report.files)?;
        }
        if !report.dry_run {
            return Ok(());
        }
        if let Some(assignment) = control.assignment {
            let first =
                database.read(|connection| problems::page(connection, run, Cursor::before(0), KEPT_PROBLEMS))?;
            *assignment.problems.lock() = first;
        }
        if let Some(DiffSink { each, limit }) = control.diff
            && !control.cancel_token().is_cancelled()
        {
            history::for_each_change(database, schema, run, names, limit, &|change| {
                control.cancel_token().check()?;
                each(change)
            })?;
        }
        Ok(())
    }

    /// Completes the report, and stores it.
    pub fn finish(&self, report: &mut Report, mut result: Result<(), Error>) -> Result<(), Error> {
        // A run that loses its locks is cancelled, and should say why.
        if let Some(lock_guard) = &self.lock_guard
            && result.as_ref().is_err_and(Error::is_cancelled)
        {
            result = lock_guard.check().and(result);
        }
        if let Err(error) = &result {
            report.fail(error);
        }
        let earlier = self.setup.resumed.map_or(0.0, |stored_run| stored_run.report.seconds);
        report.seconds = ((earlier + seconds_since(self.setup.started)) * 1000.0).round() / 1000.0;
        let counts = report.counts.records.named().into_iter().map(|(name, count)| format!("{count} {name}"));
        tracing::info!(target: FILE_ONLY, "{}: {}", report.status, counts.collect::<Vec<_>>().join(", "));
        let RunControl { engine, assignment, .. } = self.setup.control;
        if !report.dry_run && assignment.is_none() {
            let notifications = Notifications::of(report, &engine.configuration);
            let stored = self.database.write(|tx| {
                runs::update(tx.connection, self.fence, report)?;
                conclusion::record(tx.connection, self.fence.run, report)?;
                notifications.enqueue(tx.connection)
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
        self.status = match self.guards.is_empty() {
            false => Status::Held,
            true if self.counts.has_errors() || lacks_mode => Status::Partial,
            true => Status::Success,
        };
    }
}

fn enter_unstarted(database: &Database, mut report: Report, error: &Error) -> DbResult<bool> {
    report.fail(error);
    let is_current = database.read(migrations::is_current)?;
    Ok(is_current && database.transaction(|tx| runs::add_unstarted(tx.connection, &report, random_id()))?)
}

fn log_error(error: &Error) {
    tracing::error!(target: FILE_ONLY, "{error}");
}
