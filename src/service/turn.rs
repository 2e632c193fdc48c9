//! A worker's turn at a job: it takes the locks, claims the job, fetches its files, runs it, and stores what came of it.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use tempfile::TempDir;

use super::Desk;
use crate::common::{Error, OnFile, StoreError, StoreResult};
use crate::db::Connection;
use crate::engine::history::RecordChange;
use crate::engine::notify::Notifications;
use crate::engine::{self, Assignment, Control, Diff, Ended, Engine, Handle, MAX_CRASHES, Task, Unfinished};
use crate::ledger::jobs::{self, QueuedJob};
use crate::ledger::lock::{Hold, Holder};
use crate::ledger::runs::{self, Tenure};
use crate::ledger::{self, Report, Role, contents, problems, to_json};
use crate::model::Status;

const CHANGES: &str = "changes.jsonl";

struct Turn<'a> {
    desk: &'a Desk,
    job: &'a QueuedJob,
    assignment: Assignment,
    tenure: Tenure,
}

pub fn carry_out(desk: &Desk, job: &QueuedJob, handle: &Handle) -> Result<(), Error> {
    let (engine, assignment) =
        assign(desk, Holder { run: Some(job.run), ..Holder::new(&job.pipeline, job.claims.clone()) }, handle)?;
    let turn = Turn { desk, job, tenure: Tenure::new(job.run, assignment.hold.token), assignment };
    let Some(run) = desk.database.write(|store| turn.claim(store.connection))? else { return Ok(()) };
    tracing::info!("run {} of {} starts", job.run, job.pipeline);
    turn.assignment.hold.name_run(job.run, &handle.gauge);
    let (mut report, result) = turn
        .run(&run, Control { assignment: Some(&turn.assignment), ..Control::new(&engine, handle) })
        .unwrap_or_else(|error| {
            let mut report = run.stored_run.report.clone();
            report.fail(&error);
            (report, Err(error))
        });
    match result {
        Err(error @ Error::Store(StoreError::TakenOver)) => Err(error),
        Err(error) if error.is_cancelled() && !turn.assignment.hold.is_cancelled() && !job.is_cancelled => {
            turn.release(&report, job.crashes)
        }
        Err(Error::Store(cause)) if cause.may_pass() && job.crashes + 1 < MAX_CRASHES => {
            turn.release(&report, job.crashes + 1)
        }
        _ => turn.conclude(&mut report),
    }
}

/// Works on one chunk of another worker's job.
pub fn help(desk: &Desk, job: &QueuedJob, handle: &Handle) -> Result<(), Error> {
    let (engine, assignment) = assign(desk, Holder::new(&format!("a chunk of run {}", job.run), Vec::new()), handle)?;
    let run = desk.reader.read(|connection| read(connection, job))?;
    engine::help(&run, &Control::new(&engine, handle), &assignment)
}

fn assign(desk: &Desk, holder: Holder, handle: &Handle) -> Result<(Engine, Assignment), Error> {
    let (engine, sizes) = (desk.engine.leased_to(&holder), &desk.engine.configuration.service);
    let hold = Hold::acquire(&engine.address, holder, false, &handle.stop)?;
    let threads = sizes.budget / (sizes.normal_threads.get() + sizes.priority_threads.get());
    Ok((engine, Assignment { hold, threads, problems: Mutex::default() }))
}

fn read(connection: &mut Connection, job: &QueuedJob) -> StoreResult<Unfinished> {
    let stored_run = runs::find(connection, job.run)?.ok_or(StoreError::TakenOver)?;
    Ok(Unfinished { job: engine::Job::of(connection, &stored_run)?, stored_run })
}

impl Turn<'_> {
    /// None if another worker has the job.
    fn claim(&self, connection: &mut Connection) -> StoreResult<Option<Unfinished>> {
        jobs::claim(connection, self.job.run, self.tenure.holder)?;
        let mut run = read(connection, self.job)?;
        if run.stored_run.holder != self.tenure.holder {
            return Ok(None);
        }
        run.stored_run.report = run.stored_run.report.afresh(Status::Queued);
        if run.job.basis.is_none() {
            run.stored_run.report.started = crate::common::host::now();
        }
        runs::update(connection, self.tenure, &run.stored_run.report).map(|()| Some(run))
    }

    fn run(&self, run: &Unfinished, control: Control<'_>) -> Result<Ended, Error> {
        if self.job.is_cancelled {
            return Err(StoreError::Cancelled.into());
        }
        let (Desk { engine, reader, database, .. }, mut task) = (self.desk, run.job.task.clone());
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
            return Ok(run.resume(&task, &control));
        }
        database.write(|store| {
            runs::update(store.connection, self.tenure, &run.stored_run.report.afresh(Status::Running))
        })?;
        let path = folder.path().join(CHANGES);
        let changes = Mutex::new(BufWriter::new(File::create(&path).on_file("create", &path)?));
        let each = |change: &RecordChange| {
            writeln!(changes.lock().unwrap_or_else(PoisonError::into_inner), "{}", to_json(change)?)
                .on_file("write", &path)
        };
        let diff = (run.job.changes > 0).then_some(Diff { each: &each, limit: Some(run.job.changes) });
        let (mut report, result) = run.resume(&task, &Control { diff, ..control });
        changes.into_inner().unwrap_or_else(PoisonError::into_inner).flush().on_file("write", &path)?;
        report.files.changes = report
            .files
            .log
            .as_ref()
            .map(|log| log.with_file_name(CHANGES))
            .filter(|kept| is_filled(&path) && std::fs::copy(&path, kept).is_ok());
        Ok((report, result))
    }

    fn release(&self, report: &Report, crashes: i64) -> Result<(), Error> {
        self.desk.database.write(|store| {
            runs::update(store.connection, self.tenure, &report.afresh(Status::Pending))?;
            jobs::release(store.connection, &QueuedJob { crashes, ..self.job.clone() })
        })?;
        tracing::info!("run {} is pending again", self.job.run);
        Ok(())
    }

    /// The report, the files and the notifications commit with the job's removal.
    fn conclude(&self, report: &mut Report) -> Result<(), Error> {
        let (Desk { engine, database, .. }, run) = (self.desk, self.job.run);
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
        let mut kept = std::mem::take(&mut *self.assignment.problems.lock().unwrap_or_else(PoisonError::into_inner));
        kept.iter_mut().for_each(|problem| problem.run_id = run);
        let notifications = Notifications::of(report, &engine.configuration);
        database.write(|store| {
            runs::update(store.connection, self.tenure, report)?;
            if report.dry_run {
                problems::clear(store.connection, run).and_then(|()| problems::add(store.connection, &kept))?;
            }
            contents::set(store.connection, run, &all)?;
            notifications.enqueue(store.connection)?;
            jobs::remove(store.connection, run)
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
