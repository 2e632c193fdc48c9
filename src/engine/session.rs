//! One process's turn at a run: its folder and log, its locks, and its row in the ledger.
//!
//! A dry run has a scratch database instead, and holds no locks.

use std::path::PathBuf;
use std::sync::PoisonError;
use std::time::Instant;

use tempfile::TempDir;
use tracing::dispatcher::DefaultGuard;

use super::findings::Findings;
use super::job::Job;
use super::notify::Notifications;
use super::{Control, Diff};
use crate::common::{Error, OnFile, StoreError};
use crate::config::{FILE_ONLY, Log, PassSettings};
use crate::db::{Access, Address, Connection, Database, Schema, lay_over};
use crate::ledger::commits::{self, CommitId, Phase};
use crate::ledger::lock::{Hold, Holder};
use crate::ledger::runs::{self, History, StoredRun, Tenure};
use crate::ledger::{self, Report, problems, seconds_since, to_json};
use crate::model::Status;
use crate::parser::Source;

/// How many of a submitted dry run's problems the ledger gets. Its errors file has all.
const KEPT_PROBLEMS: i64 = 1000;

/// What a run has before it touches a database.
pub struct Opening<'a> {
    pub control: &'a Control<'a>,
    pub log: Log,
    settings: &'a PassSettings,
    folder: PathBuf,
    /// The run as an earlier process left it.
    resumed: Option<&'a StoredRun>,
    started: Instant,
    _logging: DefaultGuard,
}

pub struct Session<'a> {
    pub opening: Opening<'a>,
    pub database: Database,
    pub tenure: Tenure,
    hold: Option<Hold>,
    _scratch: Option<TempDir>,
}

impl<'a> Opening<'a> {
    pub fn new(
        control: &'a Control<'a>,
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
            &control.handle.gauge,
            control.is_attended,
        )?;
        let _logging = tracing::dispatcher::set_default(&log.dispatch(settings));
        Ok(Self { control, log, settings, folder, resumed, started: Instant::now(), _logging })
    }

    /// Takes the job's locks. Then readies the database and enters the run, in one transaction.
    pub fn real<T>(
        self,
        job: &Job,
        report: &mut Report,
        mut ready: impl FnMut(&mut Connection) -> Result<T, Error>,
    ) -> Result<(Session<'a>, T), Error> {
        let Control { waits, assignment, handle, .. } = *self.control;
        let (address, stop) = (self.control.address(), self.control.stop());
        let mut enter = || {
            let database = self.patient(Database::open(address, Access::Write)?);
            database.read(ledger::exists)?;
            let holder = Holder::new(&report.pipeline, job.claims.clone());
            let token = assignment.map_or(holder.token, |assignment| assignment.hold.token);
            let hold = assignment.is_none().then(|| Hold::acquire(address, holder, waits, stop)).transpose()?;
            let history = if self.settings.keeps_history { History::Kept } else { History::Off };
            let mut work = |connection: &mut Connection| {
                let taken =
                    self.resumed.map(|stored_run| runs::take_over(connection, stored_run, token)).transpose()?;
                ledger::set_up(connection)?;
                let (readied, text) = (ready(connection)?, to_json(job)?);
                let tenure =
                    taken.map_or_else(|| runs::start(connection, report, &text, history, (token, token)), Ok)?;
                if taken.is_some() {
                    runs::set_job(connection, tenure.run, &text, history)?;
                    runs::update(connection, tenure, &report.afresh(Status::Running))?;
                }
                job.store_params(connection, tenure.run)?;
                Ok::<_, Error>((tenure, readied))
            };
            let entered = database.persist(stop, || database.transaction(|store| work(store.connection)))?;
            Ok((database, hold, entered))
        };
        let (database, hold, (tenure, readied)) = enter().inspect_err(log_error)?;
        hold.iter().for_each(|hold| hold.name_run(tenure.run, &handle.gauge));
        report.run = Some(tenure.run);
        let verb = if self.resumed.is_some() && assignment.is_none() { "resuming run" } else { "run" };
        tracing::info!("{verb} {} of {} into {address}, unit {}", tenure.run, report.pipeline, report.unit);
        Ok((Session { opening: self, database, tenure, hold, _scratch: None }, readied))
    }

    pub fn dry(self, original: Option<Database>, schema: &Schema, report: &Report) -> Result<Session<'a>, Error> {
        self.control.stop().listen();
        let temp = &self.control.engine.home.temp();
        let scratch = TempDir::with_prefix_in("dry-", temp).on_file("write into", temp)?;
        let database =
            self.patient(Database::open(&Address::Sqlite(scratch.path().join("scratch.db")), Access::Scratch)?);
        database.transaction(|store| {
            ledger::migrate(store.connection)?;
            lay_over(store.connection, schema.searches())
        })?;
        tracing::info!("dry run of {} into {}, unit {}", report.pipeline, self.control.address(), report.unit);
        let (database, tenure) = (database.standing_in_for(original), Tenure::new(0, runs::NOBODY));
        Ok(Session { opening: self, database, tenure, hold: None, _scratch: Some(scratch) })
    }

    pub fn patient(&self, mut database: Database) -> Database {
        (database.patience, database.stop) = (self.settings.patience, self.control.stop().clone());
        database
    }
}

impl Session<'_> {
    /// Commits all that the work does, or nothing. `number` tells a run's enclosing transactions apart.
    pub fn atomically(&self, number: u64, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        let (database, mut was_committing) = (&self.database, false);
        let mark = CommitId { run: self.tenure.run, phase: Phase::Enclosing, first_record: number };
        let result = database.atomically(self.opening.control.stop(), || {
            work()?;
            database.transaction(|store| {
                commits::claim(store.connection, mark)?;
                commits::complete(store.connection, mark, &Default::default())
            })?;
            was_committing = true;
            Ok(())
        });
        match result {
            // Claiming the mark again waits for the COMMIT whose reply was lost, and tells how it ended.
            Err(Error::Store(StoreError::Lost(cause))) if was_committing => {
                Ok(database.write(|store| match commits::claim(store.connection, mark)? {
                    true => Err(StoreError::Failed(format!("the connection was lost before the COMMIT: {cause}"))),
                    false => Ok(()),
                })?)
            }
            result => result,
        }
    }

    /// Writes the error and reject files, and gives the caller a dry run's changes.
    pub fn publish(
        &self,
        schema: &Schema,
        sources: &[Source<'_>],
        names: &[String],
        report: &mut Report,
    ) -> Result<(), Error> {
        let (database, run, Opening { control, folder, .. }) = (&self.database, self.tenure.run, &self.opening);
        if report.counts.has_errors() || report.counts.warnings > 0 {
            Findings { database, run, names, sources, folder }.write(&mut report.files)?;
        }
        if let Some(assignment) = control.assignment.filter(|_| report.dry_run) {
            let first = database.read(|connection| problems::page(connection, run, (-1, 0), KEPT_PROBLEMS))?;
            *assignment.problems.lock().unwrap_or_else(PoisonError::into_inner) = first;
        }
        let Some(Diff { each, limit }) = control.diff.filter(|_| report.dry_run && !control.stop().is_asked()) else {
            return Ok(());
        };
        crate::engine::history::in_file_order(database, schema, (run, names), limit, &|change| match control
            .stop()
            .is_asked()
        {
            true => Err(StoreError::Cancelled.into()),
            false => each(change),
        })
    }

    /// Completes the report, and stores it.
    pub fn finish(&self, report: &mut Report, mut result: Result<(), Error>) -> Result<(), Error> {
        if result.as_ref().is_err_and(Error::is_cancelled) {
            result = self.hold.iter().try_for_each(Hold::check).and(result);
        }
        result.as_ref().err().into_iter().for_each(|error| report.fail(error));
        let earlier = self.opening.resumed.map_or(0.0, |stored_run| stored_run.report.seconds);
        report.seconds = ((earlier + seconds_since(self.opening.started)) * 1000.0).round() / 1000.0;
        let counts = report.counts.records.named().into_iter().map(|(name, count)| format!("{count} {name}"));
        tracing::info!(target: FILE_ONLY, "{}: {}", report.status, counts.collect::<Vec<_>>().join(", "));
        let Control { engine, assignment, .. } = self.opening.control;
        if !report.dry_run && assignment.is_none() {
            let notifications = Notifications::of(report, &engine.configuration);
            let stored = self.database.write(|store| {
                runs::update(store.connection, self.tenure, report)
                    .and_then(|()| notifications.enqueue(store.connection))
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
