//! What the ledger keeps so that a run can be started by a worker or resumed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::request::PreparedPipeline;
use super::{Engine, ImportRequest, PruneLimit, UndoRequest};
use crate::common::{Claim, DbResult, Error, FileContext, Home, Keyword};
use crate::config::{DefaultMode, SettingKey};
use crate::db::Connection;
use crate::descriptor::{Pipeline, can_resume};
use crate::ledger::parameters::{self, Parameters};
use crate::ledger::runs::{History, NO_JOB, StoredRun};
use crate::ledger::{self, RunId, RunKind, from_json};
use crate::model::{Status, Value, digest};
use crate::parser::Input;

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// Where relative paths start.
    pub folder: PathBuf,
    pub home: Home,
    pub claims: Vec<Claim>,
    pub task: Task,
    /// None until an import has begun.
    #[serde(rename = "basis")]
    pub fingerprint: Option<RunFingerprint>,
    /// None unless it was submitted.
    pub priority: Option<i64>,
    /// How many changed records a submitted dry run keeps in its file of changes.
    pub changes: u64,
    /// It spares what others have written since this run began: its preview, or its own first attempt.
    #[serde(default)]
    pub newer_than: Option<RunId>,
    /// Who has put it back into the queue.
    #[serde(default)]
    pub resumed_by: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Task {
    Import(Box<ImportRequest>),
    Undo(UndoRequest),
    Export(Box<super::ExportRequest>),
}

/// What must be the same when an import is resumed.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunFingerprint {
    pub descriptor: u64,
    inputs: Vec<u64>,
    pub modes: [DefaultMode; 2],
}

/// What may differ.
#[derive(Clone, Default)]
pub struct ResumeOptions {
    pub set: Vec<(String, String)>,
    pub max_prune: Option<PruneLimit>,
    pub skips_conflicts: bool,
    pub overwrites_newer: bool,
}

/// A run with the job from which it can be started, resumed, helped or approved.
pub struct ResumableRun {
    pub stored_run: StoredRun,
    pub job: Job,
}

impl Job {
    pub fn new(engine: &Engine, claims: Vec<Claim>, task: Task) -> Result<Self, Error> {
        let current = std::env::current_dir().on_file("read", ".".as_ref())?;
        Ok(Self {
            home: Home(current.join(&engine.home.0)),
            folder: current.join(&engine.folder).components().collect(),
            claims,
            task,
            fingerprint: None,
            priority: None,
            changes: 0,
            newer_than: None,
            resumed_by: None,
        })
    }

    pub fn of(connection: &mut dyn Connection, stored_run: &StoredRun) -> DbResult<Self> {
        let mut job: Self = from_json(&stored_run.job)?;
        if let Some(params) = job.task.params() {
            *params = parameters::for_run(connection, stored_run.id)?;
        }
        Ok(job)
    }

    pub fn store_params(&self, connection: &mut dyn Connection, run: RunId) -> DbResult<()> {
        match self.task.clone().params() {
            Some(params) => parameters::add(connection, run, params),
            None => Ok(()),
        }
    }

    pub fn amend(&mut self, options: ResumeOptions) -> Result<(), Error> {
        let ResumeOptions { set, max_prune, skips_conflicts, overwrites_newer } = options;
        let fixed = [SettingKey::DefaultImportMode, SettingKey::History].map(|key| key.as_str().to_lowercase());
        let is_fixed = |key: &str| fixed.iter().any(|fixed| key.to_lowercase().ends_with(fixed));
        if let Some((key, _)) = set.iter().find(|(key, _)| is_fixed(key)) {
            return Err(Error::Usage(format!("a resumed run keeps its {key}; leave it out, or start a new run")));
        }
        match &mut self.task {
            Task::Import(request) => {
                request.overrides.set.extend(set);
                request.overwrites_newer |= overwrites_newer;
                request.prune = request.prune.map(|limit| max_prune.unwrap_or(limit));
            }
            Task::Undo(request) => request.skips_conflicts |= skips_conflicts,
            Task::Export(request) => request.base.overrides.set.extend(set),
        }
        Ok(())
    }
}

impl Task {
    /// Keeps it within its unit from now on.
    #[cfg(feature = "service")]
    pub fn confine(&mut self) {
        match self {
            Self::Import(request) => request.is_confined = true,
            Self::Undo(request) => request.is_confined = true,
            Self::Export(request) => request.base.is_confined = true,
        }
    }

    fn params(&mut self) -> Option<&mut Parameters> {
        match self {
            Self::Import(request) => Some(&mut request.params),
            Self::Undo(_) => None,
            Self::Export(request) => Some(&mut request.base.params),
        }
    }
}

impl RunFingerprint {
    pub fn of(PreparedPipeline { pipeline, settings, .. }: &PreparedPipeline, inputs: &[Input]) -> Result<Self, Error> {
        let inputs = inputs.iter().map(Input::fingerprint).collect::<Result<_, _>>()?;
        Ok(Self { descriptor: pipeline.fingerprint, inputs, modes: settings.modes() })
    }

    /// Equal for runs of the same files through the same descriptor.
    pub fn hash_of(pipeline: &Pipeline, inputs: &[Input]) -> Result<u64, Error> {
        let add = |sum, input: &Input| Ok(digest(sum, [&Value::Integer(input.fingerprint()?.cast_signed())]));
        inputs.iter().try_fold(pipeline.fingerprint, add)
    }

    /// Fails if something has changed, and else gives the settings the modes that the run began with.
    pub fn enforce(
        &self,
        stored_run: &StoredRun,
        prepared: &mut PreparedPipeline,
        inputs: &[Input],
    ) -> Result<(), Error> {
        let run = stored_run.id;
        let changed = |name: &str| {
            Error::Precondition(format!("{name} has changed since run {run} began; put it back, or start a new run"))
        };
        let now = Self::of(prepared, inputs)?;
        if !can_resume(self.descriptor, now.descriptor) {
            return Err(changed(&prepared.pipeline.origin.name));
        }
        let mut files = 0..now.inputs.len().max(self.inputs.len());
        if let Some(file) = files.find(|&file| now.inputs.get(file) != self.inputs.get(file)) {
            let name = stored_run.report.inputs.get(file).map_or("an archive", String::as_str);
            return Err(if name == "stdin" { needs_input(run) } else { changed(name) });
        }
        prepared.settings.keep(self.modes, stored_run.history == History::Kept);
        Ok(())
    }
}

pub(super) fn needs_input(run: RunId) -> Error {
    Error::Precondition(format!("run {run} read standard input; pipe the very same into `impex resume {run}`"))
}

impl ResumableRun {
    /// Fails unless the run can be resumed.
    pub fn of(connection: &mut dyn Connection, stored_run: StoredRun) -> Result<Self, Error> {
        let run = stored_run.id;
        let undo = ledger::runs::undone_by(connection, run)?;
        let reason = match (stored_run.report.status, stored_run.history, undo) {
            (Status::Running, ..) => "is still running; wait for it, or cancel it".into(),
            _ if stored_run.is_in_queue => "is in the queue, and a worker will take it".into(),
            (Status::Held, ..) => {
                format!("is held; `impex review {run}` shows why, and `impex approve {run}` applies it")
            }
            (status, ..) if status.is_complete() || stored_run.report.kind == RunKind::Entries => {
                format!("has ended as {status}, so there is nothing to resume")
            }
            _ if stored_run.job == NO_JOB => "could not start, so there is nothing to resume; run it again".into(),
            (_, History::Purged, _) => "has been purged; start a new run".into(),
            (.., Some(undo)) => format!("has been undone by run {}; start a new run", undo.run),
            _ => return Ok(Self { job: Job::of(connection, &stored_run)?, stored_run }),
        };
        Err(Error::Precondition(format!("run {run} {reason}")))
    }
}
