//! Puts runs into the queue, for the command line, the drop folder and HTTP alike.

use std::io::Read;

use super::{AppState, Caller};
use crate::common::{Claim, DbResult, Error, Resource, host};
use crate::db::Connection;
use crate::descriptor::{self, Pass, Pipeline};
use crate::engine::notify::Notifications;
use crate::engine::review::{HeldRun, Selection};
use crate::engine::{
    self, Destination, ExportRequest, ImportRequest, Job, PruneLimit, ResumableRun, ResumeOptions, Task, UndoRequest,
};
use crate::ledger::contents::{self, Content};
use crate::ledger::runs::{self, History, NO_HOLDER, StoredRun};
use crate::ledger::{self, Counts, FileRole, Report, RunId, RunKind, jobs, to_json};
use crate::model::{Mode, Status};

/// A run that has been checked, and has yet to enter the queue.
pub struct Submission {
    report: Report,
    job: Job,
    inputs: Vec<Content>,
    /// A second submission with the same one finds the first.
    pub idempotency_key: i64,
}

impl AppState {
    /// A dry run keeps so many `changes`.
    pub fn check_import(&self, mut request: ImportRequest, user: &str, changes: u64) -> Result<Submission, Error> {
        let prepared = request.detach(&self.engine)?;
        let pipeline = &prepared.pipeline;
        let claims = job_claims(pipeline, &request.unit);
        let dry_run = request.dry_run || prepared.settings.of(request.pass.unwrap_or(Pass::Data)).mode.omits_all();
        let report = Report { dry_run, ..Report::new(&pipeline.name, &request.unit, Vec::new()) };
        let job = Job { changes, ..Job::new(&self.engine, claims, Task::Import(Box::new(request)))? };
        Ok(Submission::new(report, job, pipeline.queue_options.priority, user))
    }

    pub fn submit_import(
        &self,
        mut submission: Submission,
        inputs: impl IntoIterator<Item = Result<(String, impl Read), Error>>,
    ) -> Result<RunId, Error> {
        let store_and_enqueue = || {
            for input in inputs {
                let (name, bytes) = input?;
                submission.add_input(contents::store(&self.database, FileRole::Input, &name, bytes)?);
            }
            self.enqueue(&submission)
        };
        let result = store_and_enqueue();
        if result.is_err() {
            let _ = self.database.write(|tx| submission.drop_inputs(tx.connection));
        }
        result
    }

    /// With the files of another run.
    pub fn submit_stored(&self, mut submission: Submission, inputs: Vec<Content>) -> Result<RunId, Error> {
        inputs.into_iter().for_each(|input| submission.add_input(input));
        self.enqueue(&submission)
    }

    pub fn submit_export(&self, mut request: ExportRequest, user: &str) -> Result<RunId, Error> {
        request.destination = Destination::Home;
        request.base.is_export = true;
        request.base.detach(&self.engine)?;
        let prepared = request.prepare(&self.engine, &host::now())?;
        let report = Report { pipeline: prepared.pipeline.name.clone(), ..request.report() };
        let job = Job::new(&self.engine, request.claims(&prepared), Task::Export(Box::new(request)))?;
        self.enqueue(&Submission::new(report, job, prepared.pipeline.queue_options.priority, user))
    }

    pub fn submit_undo(&self, run: &StoredRun, request: UndoRequest, user: &str, changes: u64) -> Result<RunId, Error> {
        let claims = self.reader.read(|connection| Ok(engine::undo_claims(connection, run)))??;
        let Report { pipeline, unit, inputs, .. } = &run.report;
        let report = Report::new(pipeline, unit, inputs.clone());
        let report = Report { kind: RunKind::Undo, undoes: Some(run.id), dry_run: request.dry_run, ..report };
        let compiled = self.engine.catalog().find(pipeline).ok().and_then(|found| found.compile().ok());
        let priority = compiled.map_or(descriptor::DEFAULT_PRIORITY, |pipeline| pipeline.queue_options.priority);
        let job = Job { changes, ..Job::new(&self.engine, claims, Task::Undo(request))? };
        self.enqueue(&Submission::new(report, job, priority, user))
    }

    /// Submits what a dry run has previewed, with the same files. Asking again returns the same run.
    pub fn confirm(&self, preview: &StoredRun, overwrites_newer: bool, caller: &Caller) -> Result<RunId, Error> {
        let refuse = |cause: &str| Err(Error::Precondition(format!("run {} {cause}", preview.id)));
        if !preview.report.dry_run || !preview.report.status.is_complete() || preview.history == History::Purged {
            return refuse("is no finished preview, or has been purged; submit a dry run, and wait for it");
        }
        if let Some(earlier) = self.confirmed_as(preview.id)?.filter(|_| overwrites_newer)
            && !self.overwrites_newer(earlier)?
        {
            return refuse(&format!(
                "was confirmed as run {earlier}, which spares newer values; submit the files again"
            ));
        }
        let mut job = self.reader.read(|connection| Job::of(connection, preview))?;
        match &mut job.task {
            Task::Import(import) if import.dry_run && import.overrides.mode != Some(Mode::Omit) => {
                import.dry_run = false;
                import.overwrites_newer = overwrites_newer;
                // It deletes no more than the preview showed.
                let Counts { pruned, not_pruned, .. } = preview.report.counts;
                if import.prune.is_some() && !overwrites_newer {
                    import.prune = Some(PruneLimit::Records((pruned + not_pruned) as u64));
                }
            }
            Task::Undo(undo) => undo.dry_run = false,
            _ => return refuse("is in OMIT, which only checks; submit the file with another mode"),
        }
        let job = Job { changes: 0, newer_than: Some(preview.id), ..job };
        self.enqueue(&self.successor(preview, job, caller, confirmation_key(preview.id))?)
    }

    fn overwrites_newer(&self, run: RunId) -> DbResult<bool> {
        let job = self
            .reader
            .read(|connection| runs::find(connection, run)?.map(|run| Job::of(connection, &run)).transpose())?;
        Ok(!matches!(job, Some(Job { task: Task::Import(import), .. }) if !import.overwrites_newer))
    }

    /// Lists a run that could not start and tells of it, once for each `occasion`.
    pub fn enter_unstarted(&self, report: &Report, occasion: &[&str]) -> DbResult<()> {
        let key = runs::idempotency_key_for(occasion);
        let notifications = Notifications::of(report, &self.engine.configuration);
        self.database.write(|tx| match runs::add_unstarted(tx.connection, report, key)? {
            true => notifications.enqueue(tx.connection),
            false => Ok(()),
        })
    }

    /// Submits a dry run's job again. Asking again returns the same run.
    pub fn repeat_preview(&self, preview: &StoredRun, job: Job, caller: &Caller) -> Result<RunId, Error> {
        let mut submission =
            self.successor(preview, job, caller, runs::idempotency_key_for(&["repeat", &preview.id.to_string()]))?;
        submission.report.dry_run = true;
        self.enqueue(&submission)
    }

    /// Another job on a preview's files.
    fn successor(
        &self,
        preview: &StoredRun,
        mut job: Job,
        caller: &Caller,
        idempotency_key: i64,
    ) -> DbResult<Submission> {
        let Report { pipeline, unit, inputs, kind, undoes, .. } = preview.report.clone();
        let report = Report { kind, undoes, ..Report::new(&pipeline, &unit, inputs) };
        let priority = job.priority.unwrap_or_default();
        if caller.is_confined() {
            job.task.confine();
        }
        let inputs = self.reader.read(|connection| contents::with_role(connection, preview.id, FileRole::Input))?;
        Ok(Submission {
            inputs,
            idempotency_key,
            ..Submission::new(report, Job { resumed_by: None, ..job }, priority, &caller.name)
        })
    }

    /// Submits the approval of what a run has held. Asking again while that is under way returns the same run.
    pub fn submit_approval(&self, run: RunId, mut selection: Selection, caller: &Caller) -> Result<RunId, Error> {
        let held = HeldRun::open(&self.engine, run)?;
        selection.keys.sort();
        let selected = to_json(&selection)?;
        let mut request = held.approval(selection)?;
        request.is_confined |= caller.is_confined();
        let pipeline = request.descriptor(&self.engine)?.compile()?;
        let report = Report { inputs: held.run.stored_run.report.inputs.clone(), ..request.report() };
        let job = Job::new(&self.engine, job_claims(&pipeline, &request.unit), Task::Import(Box::new(request)))?;
        let mut submission = Submission::new(report, job, pipeline.queue_options.priority, &caller.name);
        for attempt in 0.. {
            let purpose = ["approve", &run.to_string(), &attempt.to_string(), &selected];
            submission.idempotency_key = runs::idempotency_key_for(&purpose);
            let earlier = self.reader.read(|connection| {
                let run = runs::by_idempotency_key(connection, submission.idempotency_key)?;
                Ok(run.map(|run| runs::find(connection, run)).transpose()?.flatten())
            })?;
            if earlier.is_none_or(|earlier| !matches!(earlier.report.status, Status::Failed | Status::Cancelled)) {
                break;
            }
        }
        self.enqueue(&submission)
    }

    pub fn confirmed_as(&self, preview: RunId) -> DbResult<Option<RunId>> {
        self.reader.read(|connection| runs::by_idempotency_key(connection, confirmation_key(preview)))
    }

    /// Puts a submitted run that did not finish back into the queue.
    pub fn requeue(&self, stored_run: &StoredRun, resume_options: ResumeOptions, caller: &Caller) -> Result<(), Error> {
        let StoredRun { id, report, history, .. } = stored_run;
        let mut job = self.reader.read(|connection| Ok(ResumableRun::of(connection, stored_run.clone())))??.job;
        let Some(priority) = job.priority else {
            return Err(Error::Precondition(format!(
                "run {id} was not submitted, so no worker has its files; use `impex resume {id}` where it ran"
            )));
        };
        job.amend(resume_options)?;
        job.resumed_by = Some(caller.name.clone());
        if caller.is_confined() {
            job.task.confine();
        }
        // A wrong option fails now, and not in the worker.
        let engine = &self.engine;
        match &job.task {
            Task::Import(request) => _ = request.prepare_with(&request.descriptor(engine)?, engine, &report.started)?,
            Task::Export(request) => _ = request.prepare(engine, &report.started)?,
            Task::Undo(_) => {}
        }
        let holder = ledger::random_id();
        self.database.write(|tx| {
            let fence = runs::take_over(tx.connection, stored_run, holder)?;
            runs::set_job(tx.connection, *id, &to_json(&job)?, *history)?;
            runs::update(tx.connection, fence, &report.restarted(Status::Pending))?;
            jobs::add(tx.connection, *id, priority, claims(&job, report))
        })?;
        self.wakeup.notify();
        Ok(())
    }

    pub fn is_queue_full(&self) -> DbResult<bool> {
        Ok(self.reader.read(jobs::count)? >= self.engine.configuration.service.max_jobs)
    }

    fn enqueue(&self, submission: &Submission) -> Result<RunId, Error> {
        let Submission { report, job, inputs, idempotency_key: key } = submission;
        let run = self.database.write(|tx| {
            tx.connection.lock_key(*key)?;
            if let Some(earlier) = runs::by_idempotency_key(tx.connection, *key)? {
                submission.drop_inputs(tx.connection)?;
                return DbResult::Ok(earlier);
            }
            let run = runs::start(tx.connection, report, &to_json(job)?, History::Kept, NO_HOLDER, *key)?.run;
            job.store_params(tx.connection, run)?;
            contents::set(tx.connection, run, inputs)?;
            jobs::add(tx.connection, run, job.priority.unwrap_or_default(), claims(job, report))?;
            Ok(run)
        })?;
        self.wakeup.notify();
        Ok(run)
    }
}

impl Submission {
    fn new(report: Report, mut job: Job, priority: i64, user: &str) -> Self {
        let submitted = Some(report.started.clone());
        let report = Report { status: Status::Pending, user: user.into(), submitted, ..report };
        job.priority = Some(priority);
        if let Task::Import(request) = &mut job.task {
            // The worker gets the files from the database.
            request.files.clear();
            request.names = report.inputs.clone();
        }
        Self { report, job, inputs: Vec::new(), idempotency_key: ledger::random_id() }
    }

    fn add_input(&mut self, input: Content) {
        self.report.inputs.push(input.name.clone());
        if let Task::Import(request) = &mut self.job.task {
            request.names.push(input.name.clone());
        }
        self.inputs.push(input);
    }

    /// Those that no other run has.
    fn drop_inputs(&self, connection: &mut dyn Connection) -> DbResult<()> {
        contents::drop_unused(connection, &self.inputs.iter().map(|input| input.file).collect::<Vec<_>>())
    }
}

fn job_claims(pipeline: &Pipeline, unit: &str) -> Vec<Claim> {
    let mut claims = pipeline.claims(unit);
    claims.extend(pipeline.queue_options.is_serial.then(|| Claim::exclusive(Resource::queue(&pipeline.name))));
    claims
}

/// A dry run holds no locks.
fn claims<'j>(job: &'j Job, report: &Report) -> &'j [Claim] {
    if report.dry_run { &[] } else { &job.claims }
}

fn confirmation_key(preview: RunId) -> i64 {
    runs::idempotency_key_for(&["confirm", &preview.to_string()])
}
