//! Where runs are put into the queue, by the command line, the drop folder and HTTP alike.

use std::io::Read;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::wakeup::Wakeup;
use crate::common::{CancelToken, Claim, DbResult, Error, Resource};
use crate::db::{Access, Connection, Database};
use crate::descriptor::{self, Pass};
use crate::engine::{
    self, Destination, Engine, ExportRequest, ImportRequest, Job, ResumableRun, ResumeOptions, Task, UndoRequest,
};
use crate::ledger::contents::{self, Content};
use crate::ledger::runs::{self, History, NOBODY, StoredRun};
use crate::ledger::{self, Report, Role, RunId, RunKind, jobs, to_json};
use crate::model::Status;

const WRITER_RETRY_TIMEOUT: Duration = Duration::from_secs(30);
const READER_RETRY_TIMEOUT: Duration = Duration::from_secs(3);

pub struct AppState {
    pub engine: Engine,
    pub database: Database,
    /// It never waits for SQLite's one writer.
    pub reader: Database,
    pub(super) wakeup: Wakeup,
    pub(super) cancel_token: CancelToken,
    pub(super) backlog: Mutex<Backlog>,
}

#[derive(Default)]
pub(super) struct Backlog {
    pub counted: Option<Instant>,
    /// Those that waited when they were counted, and those posted since.
    pub entries: i64,
}

/// A run that has been checked, and has yet to enter the queue.
pub struct Submission {
    report: Report,
    job: Job,
    inputs: Vec<Content>,
    /// A second submission with the same one finds the first.
    pub idempotency_key: i64,
}

impl AppState {
    pub fn open(engine: Engine) -> Result<Self, Error> {
        let database = engine.open()?.with_retry_timeout(WRITER_RETRY_TIMEOUT);
        let reader = Database::open(&engine.address, Access::Read)?.with_retry_timeout(READER_RETRY_TIMEOUT);
        Ok(Self {
            engine,
            database,
            reader,
            wakeup: Wakeup::default(),
            cancel_token: CancelToken::default(),
            backlog: Mutex::default(),
        })
    }

    pub(super) fn until(self, cancel_token: &CancelToken) -> Self {
        Self { cancel_token: cancel_token.clone(), database: self.database.with_cancel_token(cancel_token), ..self }
    }

    /// A dry run keeps so many `changes`.
    pub fn check_import(&self, mut request: ImportRequest, user: &str, changes: u64) -> Result<Submission, Error> {
        let prepared = request.detach(&self.engine)?;
        let (pipeline, mut claims) = (&prepared.pipeline, prepared.pipeline.claims(&request.unit));
        claims.extend(pipeline.queue_options.is_serial.then(|| Claim::exclusive(Resource::queue(&pipeline.name))));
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
        let stored = inputs.into_iter().try_for_each(|input| {
            let (name, bytes) = input?;
            contents::store(&self.database, Role::Input, &name, bytes).map(|content| submission.inputs.push(content))
        });
        submission.report.inputs = submission.inputs.iter().map(|input| input.name.clone()).collect();
        if let Task::Import(request) = &mut submission.job.task {
            (request.files, request.names) = (Vec::new(), submission.report.inputs.clone());
        }
        stored
            .and_then(|()| self.enter(&submission))
            .inspect_err(|_| _ = self.database.write(|tx| submission.drop_unused(tx.connection)))
    }

    pub fn submit_export(&self, mut request: ExportRequest, user: &str) -> Result<RunId, Error> {
        (request.base.is_export, request.destination) = (true, Destination::Home);
        request.base.detach(&self.engine)?;
        let prepared = request.prepare(&self.engine, &crate::common::host::now())?;
        let report = Report { pipeline: prepared.pipeline.name.clone(), ..request.report() };
        let job = Job::new(&self.engine, request.claims(&prepared), Task::Export(Box::new(request)))?;
        self.enter(&Submission::new(report, job, prepared.pipeline.queue_options.priority, user))
    }

    pub fn submit_undo(
        &self,
        original: &StoredRun,
        request: UndoRequest,
        user: &str,
        changes: u64,
    ) -> Result<RunId, Error> {
        let (Report { pipeline, unit, inputs, .. }, claims) =
            (&original.report, self.reader.read(|connection| Ok(engine::undo_claims(connection, original)))??);
        let report = Report {
            kind: RunKind::Undo,
            undoes: Some(original.id),
            dry_run: request.dry_run,
            ..Report::new(pipeline, unit, inputs.clone())
        };
        let known = descriptor::find(pipeline, &self.engine.home).ok().and_then(|descriptor| descriptor.compile().ok());
        let priority = known.map_or(descriptor::DEFAULT_PRIORITY, |pipeline| pipeline.queue_options.priority);
        self.enter(&Submission::new(
            report,
            Job { changes, ..Job::new(&self.engine, claims, Task::Undo(request))? },
            priority,
            user,
        ))
    }

    /// Submits what a dry run has previewed, with the same files. There is one such run, however often it is asked for.
    pub fn confirm(&self, preview: &StoredRun, user: &str) -> Result<RunId, Error> {
        let hindered = |cause: &str| Err(Error::Precondition(format!("run {} {cause}", preview.id)));
        if !preview.report.dry_run || !preview.report.status.is_complete() || preview.history == History::Purged {
            return hindered("is no finished preview, or has been purged; submit a dry run, and wait for it");
        }
        let (mut job, mut inputs) = self
            .reader
            .read(|connection| Ok((Job::of(connection, preview)?, contents::of(connection, preview.id)?)))?;
        match &mut job.task {
            Task::Import(request) if request.dry_run && request.overrides.mode != Some(crate::model::Mode::Omit) => {
                request.dry_run = false
            }
            Task::Undo(request) => request.dry_run = false,
            _ => return hindered("is in OMIT, which only checks; submit the file with another mode"),
        }
        inputs.retain(|content| content.role == Role::Input);
        let Report { pipeline, unit, inputs: names, kind, undoes, .. } = preview.report.clone();
        let (report, priority) =
            (Report { kind, undoes, ..Report::new(&pipeline, &unit, names) }, job.priority.unwrap_or_default());
        self.enter(&Submission {
            inputs,
            idempotency_key: confirmation(preview.id),
            ..Submission::new(report, Job { changes: 0, ..job }, priority, user)
        })
    }

    /// The run that a preview has been confirmed as.
    pub fn confirmed(&self, preview: RunId) -> DbResult<Option<RunId>> {
        self.reader.read(|connection| runs::by_idempotency_key(connection, confirmation(preview)))
    }

    /// Puts a submitted run that did not finish back into the queue.
    pub fn requeue(&self, stored_run: &StoredRun, resume_options: ResumeOptions) -> Result<(), Error> {
        let ResumableRun { mut job, .. } =
            self.reader.read(|connection| Ok(ResumableRun::of(connection, stored_run.clone())))??;
        let unreachable = || {
            Error::Precondition(format!(
                "run {0} was not submitted, so no worker has its files; use `impex resume {0}` where it ran",
                stored_run.id
            ))
        };
        let (priority, token) = (job.priority.ok_or_else(unreachable)?, ledger::random_id());
        job.amend(resume_options)?;
        match &job.task {
            Task::Import(request) => drop(request.prepare_with(
                &request.descriptor(&self.engine)?,
                &self.engine,
                &stored_run.report.started,
            )?),
            Task::Export(request) => drop(request.prepare(&self.engine, &stored_run.report.started)?),
            Task::Undo(_) => {}
        }
        self.database.write(|tx| {
            let fence = runs::take_over(tx.connection, stored_run, token)?;
            runs::set_job(tx.connection, stored_run.id, &to_json(&job)?, stored_run.history)?;
            runs::update(tx.connection, fence, &stored_run.report.afresh(Status::Pending))?;
            jobs::add(tx.connection, stored_run.id, priority, claims(&job, &stored_run.report))
        })?;
        self.wakeup.ring();
        Ok(())
    }

    pub fn is_full(&self) -> DbResult<bool> {
        Ok(self.reader.read(jobs::count)? >= self.engine.configuration.service.max_jobs)
    }

    fn enter(
        &self,
        submission @ Submission { report, job, inputs, idempotency_key }: &Submission,
    ) -> Result<RunId, Error> {
        let run = self.database.write(|tx| {
            tx.connection.lock_key(*idempotency_key)?;
            if let Some(earlier) = runs::by_idempotency_key(tx.connection, *idempotency_key)? {
                return submission.drop_unused(tx.connection).map(|()| earlier);
            }
            let run =
                runs::start(tx.connection, report, &to_json(job)?, History::Kept, (NOBODY, *idempotency_key))?.run;
            job.store_params(tx.connection, run)?;
            contents::set(tx.connection, run, inputs)?;
            jobs::add(tx.connection, run, job.priority.unwrap_or_default(), claims(job, report)).map(|()| run)
        })?;
        self.wakeup.ring();
        Ok(run)
    }
}

impl Submission {
    fn new(report: Report, job: Job, priority: i64, user: &str) -> Self {
        let report =
            Report { status: Status::Pending, user: user.into(), submitted: Some(report.started.clone()), ..report };
        Self {
            report,
            job: Job { priority: Some(priority), ..job },
            inputs: Vec::new(),
            idempotency_key: ledger::random_id(),
        }
    }

    fn drop_unused(&self, connection: &mut dyn Connection) -> DbResult<()> {
        contents::drop_unused(connection, &self.inputs.iter().map(|input| input.file).collect::<Vec<_>>())
    }
}

/// A dry run holds no locks.
fn claims<'j>(job: &'j Job, report: &Report) -> &'j [Claim] {
    if report.dry_run { &[] } else { &job.claims }
}

fn confirmation(preview: RunId) -> i64 {
    runs::idempotency_key_for(&["confirm", &preview.to_string()])
}
