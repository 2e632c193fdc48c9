//! Runs that have yet to start. Each of their methods is an option of the command of the same name.

use super::outcome::{Error, Report};
use crate::common;
use crate::config::Configuration;
use crate::engine::review::{HeldRun, Selection};
use crate::engine::{
    self, Engine, ExportRequest, Handle, ImportRequest, PruneLimit, ResumableRun, ResumeOptions, RunControl, RunResult,
    UndoRequest,
};
use crate::ledger::{self, RunId};
use crate::model::{Mode, Status};

/// An import that has yet to run. Each method is an option of `impex run`.
#[must_use]
pub struct Import<'a> {
    engine: &'a Engine,
    request: ImportRequest,
    caller: Caller,
}

/// An export that has yet to run. Each method is an option of `impex export`.
#[must_use]
pub struct Export<'a> {
    engine: &'a Engine,
    request: ExportRequest,
    caller: Caller,
}

/// An undo that has yet to run. Each method is an option of `impex undo`.
#[must_use]
pub struct Undo<'a> {
    engine: &'a Engine,
    request: UndoRequest,
    caller: Caller,
}

/// The rest of a run that crashed, failed or was cancelled. Each method is an option of `impex resume`.
#[must_use]
pub struct Resume<'a> {
    engine: &'a Engine,
    pub(crate) resumable: ResumableRun,
    pub(crate) options: ResumeOptions,
    caller: Caller,
}

/// The run that applies what another has held. Each method is an option of `impex approve`.
#[must_use]
pub struct Approve<'a> {
    engine: &'a Engine,
    run: RunId,
    keys: Vec<String>,
    caller: Caller,
}

#[derive(Default)]
struct Caller {
    handle: Handle,
    waits: bool,
}

/// The methods that all runs have.
macro_rules! runnable {
    ($($name:ident),+) => {$(
        impl $name<'_> {
            /// `--wait`
            pub fn wait(mut self) -> Self {
                self.caller.waits = true;
                self
            }

            /// A handle by which another thread can follow and cancel the run.
            pub fn handle(&self) -> Handle {
                self.caller.handle.clone()
            }

            /// Runs it, and returns when it has ended.
            ///
            /// # Errors
            /// If it fails or is cancelled. The error has the report of what was committed.
            pub fn run(self) -> Result<Report, Error> {
                let control = RunControl::new(self.engine, &self.caller.handle);
                Report::of(self.run_under(&RunControl { waits: self.caller.waits, ..control }))
            }
        }
    )+};
}

runnable!(Import, Export, Undo, Resume, Approve);

impl<'a> Import<'a> {
    pub(crate) fn new(engine: &'a Engine, request: ImportRequest) -> Self {
        Self { engine, request, caller: Caller::default() }
    }

    /// `--mode`
    pub fn mode(mut self, mode: Mode) -> Self {
        self.request.overrides.mode = Some(mode);
        self
    }

    /// `--unit`
    pub fn unit(mut self, unit: &str) -> Self {
        self.request.unit = unit.into();
        self
    }

    /// `--param`
    pub fn param(mut self, name: &str, value: &str) -> Self {
        self.request.params.insert(name.into(), value.into());
        self
    }

    /// `--set`
    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.request.overrides.set.push((key.into(), value.into()));
        self
    }

    /// `--source`
    pub fn source(mut self, key: &str, value: &str) -> Self {
        self.request.source.push((key.into(), value.into()));
        self
    }

    /// `--dry-run`
    pub fn dry_run(mut self) -> Self {
        self.request.dry_run = true;
        self
    }

    /// `--atomic`
    pub fn atomic(mut self) -> Self {
        self.request.is_atomic = true;
        self
    }

    /// `--overwrite`
    pub fn overwrite(mut self) -> Self {
        self.request.overwrites = true;
        self
    }

    /// `--guard`
    pub fn guard(mut self, name: &str, limit: &str) -> Self {
        self.request.guards.push((name.into(), limit.into()));
        self
    }

    /// `--prune`, with its `--max-prune`
    pub fn prune(mut self, limit: PruneLimit) -> Self {
        self.request.prune = Some(limit);
        self
    }

    pub(crate) fn run_under(&self, control: &RunControl<'_>) -> RunResult {
        engine::run(&self.request, control)
    }
}

impl<'a> Export<'a> {
    pub(crate) fn new(engine: &'a Engine, request: ExportRequest) -> Self {
        Self { engine, request, caller: Caller::default() }
    }

    /// `--unit`
    pub fn unit(mut self, unit: &str) -> Self {
        self.request.base.unit = unit.into();
        self
    }

    /// `--param`
    pub fn param(mut self, name: &str, value: &str) -> Self {
        self.request.base.params.insert(name.into(), value.into());
        self
    }

    /// `--where`
    pub fn filter(mut self, field: &str, value: &str) -> Self {
        self.request.conditions.push((field.into(), value.into()));
        self
    }

    /// `--since`
    pub fn since(mut self, run: i64) -> Self {
        self.request.since = Some(run);
        self
    }

    pub(crate) fn run_under(&self, control: &RunControl<'_>) -> RunResult {
        engine::export(&self.request, control)
    }
}

impl<'a> Undo<'a> {
    pub(crate) fn new(engine: &'a Engine, request: UndoRequest) -> Self {
        Self { engine, request, caller: Caller::default() }
    }

    /// `--dry-run`
    pub fn dry_run(mut self) -> Self {
        self.request.dry_run = true;
        self
    }

    /// `--skip-conflicts`
    pub fn skip_conflicts(mut self) -> Self {
        self.request.skips_conflicts = true;
        self
    }

    pub(crate) fn run_under(&self, control: &RunControl<'_>) -> RunResult {
        engine::undo(&self.request, control)
    }
}

impl<'a> Approve<'a> {
    pub(crate) fn new(engine: &'a Engine, run: RunId, keys: Vec<String>) -> Self {
        Self { engine, run, keys, caller: Caller::default() }
    }

    /// `--key`
    pub fn key(mut self, key: &str) -> Self {
        self.keys.push(key.into());
        self
    }

    pub(crate) fn run_under(&self, control: &RunControl<'_>) -> RunResult {
        self.start(control).unwrap_or_else(|error| {
            let mut report = ledger::Report { approves: Some(self.run), ..ledger::Report::new("", "", Vec::new()) };
            report.fail(&error);
            (report, Err(error))
        })
    }

    /// Relative paths in its settings start where those of the held run did.
    fn start(&self, control: &RunControl<'_>) -> Result<RunResult, common::Error> {
        let held = HeldRun::open(self.engine, self.run)?;
        let request = held.approval(Selection::of_keys(self.keys.clone()))?;
        let engine = Engine { folder: held.run.job.folder, ..self.engine.clone() };
        Ok(engine::run(&request, &RunControl { engine: &engine, ..*control }))
    }
}

impl<'a> Resume<'a> {
    pub(crate) fn find(engine: &'a Engine, run: i64) -> Result<Self, common::Error> {
        let (database, stored_run) = engine::open_run(&engine.address, run)?;
        let resumable = database.read(|connection| Ok(ResumableRun::of(connection, stored_run.clone())))??;
        Ok(Self { engine, resumable, options: ResumeOptions::default(), caller: Caller::default() })
    }

    /// `--set`
    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.options.set.push((key.into(), value.into()));
        self
    }

    /// `--max-prune`
    pub fn max_prune(mut self, limit: PruneLimit) -> Self {
        self.options.max_prune = Some(limit);
        self
    }

    /// `--skip-conflicts`
    pub fn skip_conflicts(mut self) -> Self {
        self.options.skips_conflicts = true;
        self
    }

    /// `--overwrite-newer`
    pub fn overwrite_newer(mut self) -> Self {
        self.options.overwrites_newer = true;
        self
    }

    pub(crate) fn run_under(&self, control: &RunControl<'_>) -> RunResult {
        self.start(control).unwrap_or_else(|error| {
            let mut report = self.resumable.stored_run.report.restarted(Status::Failed);
            report.fail(&error);
            (report, Err(error))
        })
    }

    /// The run goes on in its own home and folder.
    fn start(&self, control: &RunControl<'_>) -> Result<RunResult, common::Error> {
        let mut job = self.resumable.job.clone();
        if job.priority.is_some() {
            let run = self.resumable.stored_run.id;
            return Err(common::Error::Precondition(format!(
                "run {run} was submitted; `impex resume {run}` puts it into the queue again"
            )));
        }
        job.amend(self.options.clone())?;
        let engine = Engine {
            configuration: Configuration::read(&job.home)?,
            home: job.home,
            folder: job.folder,
            ..self.engine.clone()
        };
        Ok(engine::resume(&self.resumable, &job.task, &RunControl { engine: &engine, ..*control }))
    }
}
