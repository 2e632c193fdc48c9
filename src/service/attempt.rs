//! One attempt at a job: it takes the locks, claims the job, fetches its files, runs it, and stores the result.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use parking_lot::Mutex;

use super::AppState;
use crate::common::{DbError, DbResult, Error, FileContext, host};
use crate::db::Connection;
use crate::engine::notify::Notifications;
use crate::engine::review::CHANGES_FILE;
use crate::engine::{
    self, DiffSink, Engine, Handle, Job, MAX_CRASHES, ResumableRun, RunControl, RunResult, StoredInputs, Task,
    WorkerAssignment,
};
use crate::ledger::change::RecordChange;
use crate::ledger::change_list::ChangeListWriter;
use crate::ledger::contents::Content;
use crate::ledger::jobs::{self, QueuedJob};
use crate::ledger::lock::{Holder, LockGuard};
use crate::ledger::runs::{self, FencingToken};
use crate::ledger::{FileRole, Report, commits, conclusion, contents, journal, problems};
use crate::model::Status;

struct JobAttempt<'a> {
    state: &'a AppState,
    job: &'a QueuedJob,
    assignment: &'a WorkerAssignment,
    fence: FencingToken,
    /// That of a dry run, until the run has it.
    change_list: Cell<Option<Content>>,
}

pub fn run_job(state: &AppState, job: &QueuedJob, handle: &Handle) -> Result<(), Error> {
    let holder = Holder { run: Some(job.run), ..Holder::new(&job.pipeline, job.claims.clone()) };
    let (engine, assignment) = assign(state, holder, handle)?;
    let lock_guard = &assignment.lock_guard;
    let fence = FencingToken::new(job.run, lock_guard.holder);
    let attempt = JobAttempt { state, job, assignment: &assignment, fence, change_list: Cell::default() };
    let Some(run) = state.database.write(|tx| attempt.claim(tx.connection))? else { return Ok(()) };
    tracing::info!("run {} of {} starts", job.run, job.pipeline);
    lock_guard.name_run(job.run, &handle.progress_cell);
    let control = RunControl { assignment: Some(&assignment), ..RunControl::new(&engine, handle) };
    let (mut report, result) = attempt.run(&run, control).unwrap_or_else(|error| {
        let mut report = run.stored_run.report.clone();
        report.fail(&error);
        (report, Err(error))
    });
    let was_asked_to_cancel = lock_guard.is_cancelled() || job.is_cancelled;
    let may_retry = job.crashes + 1 < MAX_CRASHES;
    match result {
        Err(error @ Error::Db(DbError::TakenOver)) => Err(error),
        Err(error) if error.is_cancelled() && !was_asked_to_cancel => attempt.release(&report, job.crashes),
        Err(Error::Db(cause)) if cause.is_transient() && may_retry => attempt.release(&report, job.crashes + 1),
        _ => attempt.finish(&mut report),
    }
}

/// Works on one chunk of another worker's job.
pub fn run_chunk(state: &AppState, job: &QueuedJob, handle: &Handle) -> Result<(), Error> {
    let (engine, assignment) = assign(state, Holder::new(&format!("a chunk of run {}", job.run), Vec::new()), handle)?;
    let run = state.reader.read(|connection| load_run(connection, job))?;
    engine::work_on_chunk(&run, &RunControl::new(&engine, handle), &assignment)
}

fn assign(state: &AppState, holder: Holder, handle: &Handle) -> Result<(Engine, WorkerAssignment), Error> {
    let engine = state.engine.leased_to(&holder);
    let lock_guard = LockGuard::acquire(&engine.address, holder, false, &handle.cancel_token)?;
    let config = &state.engine.configuration.service;
    let threads = config.budget / (config.normal_threads.get() + config.priority_threads.get());
    Ok((engine, WorkerAssignment { lock_guard, threads, problems: Mutex::default() }))
}

fn load_run(connection: &mut dyn Connection, job: &QueuedJob) -> DbResult<ResumableRun> {
    let stored_run = runs::find(connection, job.run)?.ok_or(DbError::TakenOver)?;
    Ok(ResumableRun { job: Job::of(connection, &stored_run)?, stored_run })
}

impl JobAttempt<'_> {
    /// None if another worker has the job.
    fn claim(&self, connection: &mut dyn Connection) -> DbResult<Option<ResumableRun>> {
        jobs::claim(connection, self.job.run, self.fence.holder)?;
        let mut run = load_run(connection, self.job)?;
        if run.stored_run.holder != self.fence.holder {
            return Ok(None);
        }
        run.stored_run.report = run.stored_run.report.restarted(Status::Queued);
        if run.job.fingerprint.is_none() {
            run.stored_run.report.started = host::now();
        }
        runs::update(connection, self.fence, &run.stored_run.report).map(|()| Some(run))
    }

    fn run(&self, run: &ResumableRun, control: RunControl<'_>) -> Result<RunResult, Error> {
        if self.job.is_cancelled {
            return Err(DbError::Cancelled.into());
        }
        let inputs = StoredInputs::fetch(&self.state.reader, self.job.run, &self.state.engine.home)?;
        let mut task = run.job.task.clone();
        if let Task::Import(request) = &mut task {
            request.files.clone_from(&inputs.files);
        }
        if run.stored_run.report.dry_run {
            return self.preview(run, &task, control, &inputs.folder.path().join(CHANGES_FILE));
        }
        Ok(engine::resume(run, &task, &control))
    }

    /// Lists all of a dry run's changes. It writes the first ones to the path, and keeps a copy beside its log.
    fn preview(
        &self,
        run: &ResumableRun,
        task: &Task,
        control: RunControl<'_>,
        path: &Path,
    ) -> Result<RunResult, Error> {
        let running = run.stored_run.report.restarted(Status::Running);
        self.state.database.write(|tx| {
            runs::update(tx.connection, self.fence, &running)?;
            // Its confirmation spares what is written from here on.
            journal::add_marker(tx.connection, self.job.run, None)
        })?;
        let file = BufWriter::new(File::create(path).on_file("create", path)?);
        let output = Mutex::new((file, ChangeListWriter::new(&self.state.database)));
        let each = |change: &RecordChange| {
            let (file, list) = &mut *output.lock();
            if list.count() < run.job.changes {
                writeln!(file, "{}", serde_json::json!(change)).on_file("write", path)?;
            }
            Ok(list.add(change)?)
        };
        let diff = (run.job.changes > 0).then_some(DiffSink { each: &each, limit: None });
        let (mut report, result) = engine::resume(run, task, &RunControl { diff, ..control });
        let (mut file, list) = output.into_inner();
        file.flush().on_file("write", path)?;
        if list.count() > 0 && report.status != Status::Cancelled {
            self.change_list.set(Some(list.finish()?));
        }
        let has_changes = path.metadata().is_ok_and(|metadata| metadata.len() > 0);
        if has_changes && let Some(log) = &report.files.log {
            let copy = log.with_file_name(CHANGES_FILE);
            let copied = fs::copy(path, &copy);
            report.files.changes = copied.is_ok().then_some(copy);
        }
        Ok((report, result))
    }

    /// Leaves the job to another attempt.
    fn release(&self, report: &Report, crashes: i64) -> Result<(), Error> {
        self.state.database.write(|tx| {
            runs::update(tx.connection, self.fence, &report.restarted(Status::Pending))?;
            jobs::release(tx.connection, &QueuedJob { crashes, ..self.job.clone() })
        })?;
        tracing::info!("run {} is pending again", self.job.run);
        Ok(())
    }

    /// The report, the files and the notifications commit with the job's removal.
    fn finish(&self, report: &mut Report) -> Result<(), Error> {
        let AppState { engine, database, .. } = self.state;
        let run = self.job.run;
        let mut files = database.read(|connection| contents::for_run(connection, run))?;
        // A held run has stored its preview itself.
        let is_held = report.status == Status::Held && !report.dry_run;
        let is_stored = |role| {
            role == FileRole::Input
                || (is_held && matches!(role, FileRole::Changes | FileRole::Footprint | FileRole::ChangeList))
        };
        files.retain(|content| is_stored(content.role));
        files.extend(self.change_list.take());
        for (role, path) in report.files.iter_mut().filter(|(role, _)| !is_stored(*role)) {
            let Ok(file) = File::open(&*path) else { continue };
            files.push(contents::store(database, role, &path.file_name().unwrap_or_default().to_string_lossy(), file)?);
        }
        if !report.dry_run && report.passes.is_empty() {
            // It failed before it could count what earlier attempts had committed.
            report.counts = database.read(|connection| commits::counts_of(connection, run))?;
        }
        let mut previewed_problems = std::mem::take(&mut *self.assignment.problems.lock());
        for problem in &mut previewed_problems {
            problem.run_id = run;
        }
        let notifications = Notifications::of(report, &engine.configuration);
        database.write(|tx| {
            runs::update(tx.connection, self.fence, report)?;
            if report.dry_run {
                problems::clear(tx.connection, run)?;
                problems::add(tx.connection, &previewed_problems)?;
            }
            contents::set(tx.connection, run, &files)?;
            conclusion::record(tx.connection, run, report)?;
            notifications.enqueue(tx.connection)?;
            jobs::remove(tx.connection, run)
        })?;
        let cause = report.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        tracing::info!("run {run} of {}: {}{cause}", report.pipeline, report.status);
        Ok(())
    }
}
