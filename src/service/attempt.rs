//! A worker's turn at a job: it takes the locks, claims the job, fetches its files, runs it, and stores what came of it.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::AppState;
use crate::common::{DbError, DbResult, Error, FileContext};
use crate::db::Connection;
use crate::engine::history::RecordChange;
use crate::engine::notify::Notifications;
use crate::engine::{
    self, DiffSink, Engine, Handle, MAX_CRASHES, ResumableRun, RunControl, RunResult, Task, WorkerAssignment,
};
use crate::ledger::jobs::{self, QueuedJob};
use crate::ledger::lock::{Holder, LockGuard};
use crate::ledger::runs::{self, FencingToken};
use crate::ledger::{self, Report, Role, contents, problems, to_json};
use crate::model::Status;

const CHANGES: &str = "changes.jsonl";

struct JobAttempt<'a> {
    state: &'a AppState,
    job: &'a QueuedJob,
    assignment: WorkerAssignment,
    fence: FencingToken,
}

pub fn carry_out(state: &AppState, job: &QueuedJob, handle: &Handle) -> Result<(), Error> {
    let (engine, assignment) =
        assign(state, Holder { run: Some(job.run), ..Holder::new(&job.pipeline, job.claims.clone()) }, handle)?;
    let turn = JobAttempt { state, job, fence: FencingToken::new(job.run, assignment.lock_guard.holder), assignment };
    let Some(run) = state.database.write(|tx| turn.claim(tx.connection))? else { return Ok(()) };
    tracing::info!("run {} of {} starts", job.run, job.pipeline);
    turn.assignment.lock_guard.name_run(job.run, &handle.progress_cell);
    let (mut report, result) = turn
        .run(&run, RunControl { assignment: Some(&turn.assignment), ..RunControl::new(&engine, handle) })
        .unwrap_or_else(|error| {
            let mut report = run.stored_run.report.clone();
            report.fail(&error);
            (report, Err(error))
        });
    match result {
        Err(error @ Error::Db(DbError::TakenOver)) => Err(error),
        Err(error) if error.is_cancelled() && !turn.assignment.lock_guard.is_cancelled() && !job.is_cancelled => {
            turn.release(&report, job.crashes)
        }
        Err(Error::Db(cause)) if cause.is_transient() && job.crashes + 1 < MAX_CRASHES => {
            turn.release(&report, job.crashes + 1)
        }
        _ => turn.conclude(&mut report),
    }
}

/// Works on one chunk of another worker's job.
pub fn help(state: &AppState, job: &QueuedJob, handle: &Handle) -> Result<(), Error> {
    let (engine, assignment) = assign(state, Holder::new(&format!("a chunk of run {}", job.run), Vec::new()), handle)?;
    let run = state.reader.read(|connection| read(connection, job))?;
    engine::help(&run, &RunControl::new(&engine, handle), &assignment)
}

fn assign(state: &AppState, holder: Holder, handle: &Handle) -> Result<(Engine, WorkerAssignment), Error> {
    let (engine, sizes) = (state.engine.leased_to(&holder), &state.engine.configuration.service);
    let lock_guard = LockGuard::acquire(&engine.address, holder, false, &handle.cancel_token)?;
    let threads = sizes.budget / (sizes.normal_threads.get() + sizes.priority_threads.get());
    Ok((engine, WorkerAssignment { lock_guard, threads, problems: Mutex::default() }))
}

fn read(connection: &mut dyn Connection, job: &QueuedJob) -> DbResult<ResumableRun> {
    let stored_run = runs::find(connection, job.run)?.ok_or(DbError::TakenOver)?;
    Ok(ResumableRun { job: engine::Job::of(connection, &stored_run)?, stored_run })
}

impl JobAttempt<'_> {
    /// None if another worker has the job.
    fn claim(&self, connection: &mut dyn Connection) -> DbResult<Option<ResumableRun>> {
        jobs::claim(connection, self.job.run, self.fence.holder)?;
        let mut run = read(connection, self.job)?;
        if run.stored_run.holder != self.fence.holder {
            return Ok(None);
        }
        run.stored_run.report = run.stored_run.report.afresh(Status::Queued);
        if run.job.fingerprint.is_none() {
            run.stored_run.report.started = crate::common::host::now();
        }
        runs::update(connection, self.fence, &run.stored_run.report).map(|()| Some(run))
    }

    fn run(&self, run: &ResumableRun, control: RunControl<'_>) -> Result<RunResult, Error> {
        if self.job.is_cancelled {
            return Err(DbError::Cancelled.into());
        }
        let (AppState { engine, reader, database, .. }, mut task) = (self.state, run.job.task.clone());
        engine.home.lay_out()?;
        let folder = TempDir::with_prefix_in("job-", engine.home.temp()).on_file("write into", &engine.home.temp())?;
        if let Task::Import(request) = &mut task {
            for (number, input) in reader
                .read(|connection| contents::of(connection, self.job.run))?
                .iter()
                .filter(|content| content.role == Role::Input)
                .enumerate()
            {
                let path = folder.path().join(number.to_string());
                contents::copy(reader, input, &mut File::create(&path).on_file("create", &path)?)?;
                request.files.push(path);
            }
        }
        if !run.stored_run.report.dry_run {
            return Ok(engine::resume(run, &task, &control));
        }
        database.write(|tx| runs::update(tx.connection, self.fence, &run.stored_run.report.afresh(Status::Running)))?;
        let path = folder.path().join(CHANGES);
        let changes = Mutex::new(BufWriter::new(File::create(&path).on_file("create", &path)?));
        let each = |change: &RecordChange| writeln!(changes.lock(), "{}", to_json(change)?).on_file("write", &path);
        let diff = (run.job.changes > 0).then_some(DiffSink { each: &each, limit: Some(run.job.changes) });
        let (mut report, result) = engine::resume(run, &task, &RunControl { diff, ..control });
        changes.into_inner().flush().on_file("write", &path)?;
        report.files.changes = report
            .files
            .log
            .as_ref()
            .map(|log| log.with_file_name(CHANGES))
            .filter(|kept| is_filled(&path) && std::fs::copy(&path, kept).is_ok());
        Ok((report, result))
    }

    fn release(&self, report: &Report, crashes: i64) -> Result<(), Error> {
        self.state.database.write(|tx| {
            runs::update(tx.connection, self.fence, &report.afresh(Status::Pending))?;
            jobs::release(tx.connection, &QueuedJob { crashes, ..self.job.clone() })
        })?;
        tracing::info!("run {} is pending again", self.job.run);
        Ok(())
    }

    /// The report, the files and the notifications commit with the job's removal.
    fn conclude(&self, report: &mut Report) -> Result<(), Error> {
        let (AppState { engine, database, .. }, run) = (self.state, self.job.run);
        let mut all = database.read(|connection| contents::of(connection, run))?;
        all.retain(|content| content.role == Role::Input);
        for (role, path) in report.files.each() {
            let (name, Ok(file)) = (path.file_name().unwrap_or_default().to_string_lossy(), File::open(&*path)) else {
                continue;
            };
            all.push(contents::store(database, role, &name, file)?);
        }
        if !report.dry_run && report.passes.is_empty() {
            // It failed before it could count what earlier turns had committed.
            report.counts = database.read(|connection| ledger::commits::counts_of(connection, run))?;
        }
        let mut kept = std::mem::take(&mut *self.assignment.problems.lock());
        kept.iter_mut().for_each(|problem| problem.run_id = run);
        let notifications = Notifications::of(report, &engine.configuration);
        database.write(|tx| {
            runs::update(tx.connection, self.fence, report)?;
            if report.dry_run {
                problems::clear(tx.connection, run).and_then(|()| problems::add(tx.connection, &kept))?;
            }
            contents::set(tx.connection, run, &all)?;
            notifications.enqueue(tx.connection)?;
            jobs::remove(tx.connection, run)
        })?;
        tracing::info!(
            "run {run} of {}: {}{}",
            report.pipeline,
            report.status,
            report.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default()
        );
        Ok(())
    }
}

fn is_filled(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.len() > 0)
}
