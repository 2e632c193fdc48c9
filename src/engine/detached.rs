//! An import of fetched files. They go into the ledger with its descriptor, so that any host can resume it.

use std::fs::File;
use std::path::PathBuf;

use xxhash_rust::xxh3::xxh3_64;

use super::job::{Job, ResumableRun, Task};
use super::request::PreparedPipeline;
use super::{Engine, ImportRequest, RunControl, RunResult, import, resume};
use crate::common::{DbError, DbResult, Error, FileContext};
use crate::db::{Connection, Database};
use crate::descriptor::Pass;
use crate::ledger::lock::{Holder, LockGuard};
use crate::ledger::runs::{self, FencingToken, History};
use crate::ledger::{FileRole, Report, RunId, contents, to_json};

pub struct DetachedImport {
    request: ImportRequest,
    pub prepared: PreparedPipeline,
}

/// What commits with the run's row.
pub type OnEntry<'a> = &'a dyn Fn(&mut dyn Connection, RunId) -> DbResult<()>;

impl DetachedImport {
    pub fn new(engine: &Engine, request: &ImportRequest) -> Result<Self, Error> {
        let mut request = ImportRequest { files: Vec::new(), names: Vec::new(), ..request.clone() };
        Ok(Self { prepared: request.detach(engine)?, request })
    }

    pub fn is_dry(&self) -> bool {
        self.request.dry_run || self.prepared.settings.of(self.request.pass.unwrap_or(Pass::Data)).mode.omits_all()
    }

    /// Changes with its options and its descriptor.
    pub fn definition(&self) -> DbResult<u64> {
        // A path is spelled in one way by a worker, and in another in a shell.
        let options = ImportRequest { pipeline: String::new(), descriptors: Vec::new(), ..self.request.clone() };
        Ok(xxh3_64(to_json(&(&options, &options.params, self.prepared.pipeline.fingerprint))?.as_bytes()))
    }

    pub fn report(&self) -> Report {
        Report::new(&self.prepared.pipeline.name, &self.request.unit, Vec::new())
    }

    /// Each file has its name, and the path of its content. An error means that there is no run.
    pub fn run(
        &self,
        report: Report,
        files: Vec<(String, PathBuf)>,
        control: &RunControl<'_>,
        on_entry: OnEntry<'_>,
    ) -> Result<RunResult, Error> {
        let (names, paths): (Vec<String>, Vec<PathBuf>) = files.into_iter().unzip();
        if self.is_dry() {
            return Ok(import::run(&ImportRequest { files: paths, names, ..self.request.clone() }, control));
        }
        let database = control.engine.open()?.with_cancel_token(control.cancel_token());
        let mut inputs = Vec::new();
        for (name, path) in names.iter().zip(&paths) {
            control.cancel_token().check()?;
            inputs.push(contents::store(&database, FileRole::Input, name, File::open(path).on_file("read", path)?)?);
        }
        let report = Report { inputs: names.clone(), ..report };
        let task = Task::Import(Box::new(ImportRequest { names, ..self.request.clone() }));
        let job = Job::new(control.engine, self.prepared.pipeline.claims(&self.request.unit), task)?;
        // It locks nothing, but keeps the run from looking crashed until that has its own locks.
        let presence = Holder::new(&report.pipeline, Vec::new());
        let presence = LockGuard::acquire(control.address(), presence, false, control.cancel_token())?;
        let holder = presence.holder;
        let stored_run = database.write(|tx| {
            let run = runs::start(tx.connection, &report, &to_json(&job)?, History::Kept, holder, holder)?.run;
            job.store_params(tx.connection, run)?;
            contents::set(tx.connection, run, &inputs)?;
            on_entry(tx.connection, run)?;
            runs::find(tx.connection, run)?.ok_or(DbError::TakenOver)
        })?;
        Ok(carry_out(&database, &ResumableRun { stored_run, job }, control))
    }
}

/// Starts or resumes it. The ledger also gets the report of a run that fails before it has a session.
pub fn carry_out(database: &Database, run: &ResumableRun, control: &RunControl<'_>) -> RunResult {
    let (report, result) = resume(run, &run.job.task, control);
    if !report.is_stored && report.passes.is_empty() {
        let fence = FencingToken::new(run.stored_run.id, run.stored_run.holder);
        let ended = Report { counts: run.stored_run.report.counts.clone(), ..report.clone() };
        // Otherwise it shows as crashed, and is resumed all the same.
        let _ = database.write(|tx| runs::update(tx.connection, fence, &ended));
    }
    (report, result)
}
