//! What the ledger keeps so that a run can be resumed, and the resumption itself.
//!
//! A resumed run starts over and leaves out the records that its checkpoints have, so thread counts may differ.

use std::io::IsTerminal;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::prepare::Prepared;
use super::{Control, Ended, PruneLimit, Request, UndoRequest, import, runs, undo};
use crate::error::{Error, OnFile};
use crate::home::Home;
use crate::ledger::runs::{Entry, History};
use crate::ledger::{self, RunId, from_json};
use crate::lock::Claim;
use crate::report::{Report, Status};
use crate::settings::{DefaultMode, Key};
use crate::source::Input;
use crate::store::Address;
use crate::words::Word;

#[derive(Serialize, Deserialize)]
pub struct Job {
    /// Where relative paths start.
    folder: PathBuf,
    pub claims: Vec<Claim>,
    task: Task,
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Import(Box<Request>, Basis),
    Undo(UndoRequest),
}

/// What must be the same when an import is resumed.
#[derive(Serialize, Deserialize)]
pub struct Basis {
    descriptor: u64,
    inputs: Vec<u64>,
    modes: [DefaultMode; 2],
}

/// What may differ.
pub struct Amendments {
    pub set: Vec<(String, String)>,
    pub max_prune: Option<PruneLimit>,
    pub skips_conflicts: bool,
}

/// A run that crashed, failed or was cancelled.
pub struct Unfinished {
    entry: Entry,
    job: Job,
}

impl Job {
    pub fn new(claims: Vec<Claim>, task: Task) -> Result<Self, Error> {
        Ok(Self { folder: std::env::current_dir().on_file("read", ".".as_ref())?, claims, task })
    }
}

impl Basis {
    pub fn of(Prepared { pipeline, settings, inputs, .. }: &Prepared) -> Result<Self, Error> {
        let inputs = inputs.iter().map(Input::fingerprint).collect::<Result<_, _>>()?;
        Ok(Self { descriptor: pipeline.fingerprint, inputs, modes: settings.modes() })
    }

    pub fn hold_to(&self, entry: &Entry, prepared: &mut Prepared) -> Result<(), Error> {
        let (now, run) = (Self::of(prepared)?, entry.id);
        let differs =
            (0..now.inputs.len().max(self.inputs.len())).find(|&file| now.inputs.get(file) != self.inputs.get(file));
        let changed = match differs.map(|file| entry.report.inputs.get(file).map_or("an archive", String::as_str)) {
            _ if now.descriptor != self.descriptor => &prepared.pipeline.origin,
            Some("stdin") => return Err(needs_input(run)),
            Some(name) => name,
            None => {
                prepared.settings.keep(self.modes, entry.history == History::Kept);
                return Ok(());
            }
        };
        Err(Error::Hindered(format!("{changed} has changed since run {run} began; put it back, or start a new run")))
    }
}

fn needs_input(run: RunId) -> Error {
    Error::Hindered(format!("run {run} read standard input; pipe the very same into `impex resume {run}`"))
}

impl Unfinished {
    pub fn find(address: &Address, run: RunId) -> Result<Self, Error> {
        let (database, entry) = runs::find(address, run)?;
        let undo = database.read(|connection| ledger::runs::undone_by(connection, run))?;
        let hindrance = match (entry.report.status, entry.history, undo) {
            (Status::Running, ..) => "is still running; wait for it, or cancel it".into(),
            (status, ..) if status.is_complete() => format!("has ended as {status}, so there is nothing to resume"),
            (_, History::Purged, _) => "has been purged; start a new run".into(),
            (.., Some((undo, _))) => format!("has been undone by run {undo}; start a new run"),
            _ => return Ok(Self { job: from_json(&entry.job)?, entry }),
        };
        Err(Error::Hindered(format!("run {run} {hindrance}")))
    }

    pub fn unit(&self) -> &str {
        &self.entry.report.unit
    }

    /// The folder that the run was started in. It has to be the current one again.
    pub fn folder(&self) -> &PathBuf {
        &self.job.folder
    }

    pub fn resume(self, amendments: Amendments, control: &Control<'_>) -> Ended {
        let (Self { entry, job }, Amendments { set, max_prune, skips_conflicts }) = (self, amendments);
        let Report { pipeline, unit, inputs, started, user, undoes, .. } = entry.report.clone();
        let report = Report { run: Some(entry.id), started, user, undoes, ..Report::new(&pipeline, &unit, inputs) };
        super::ended(report, |report| {
            let is_fixed = |key: &str| {
                [Key::DefaultImportMode, Key::History]
                    .iter()
                    .any(|fixed| key.to_lowercase().ends_with(&fixed.word().to_lowercase()))
            };
            if let Some((key, _)) = set.iter().find(|(key, _)| is_fixed(key)) {
                return Err(Error::Usage(format!("a resumed run keeps its {key}; leave it out, or start a new run")));
            }
            match job.task {
                Task::Import(mut request, basis) => {
                    if request.files.iter().any(|file| file.as_os_str() == "-") && std::io::stdin().is_terminal() {
                        return Err(needs_input(entry.id));
                    }
                    request.home = Home(job.folder.join(request.home.0));
                    request.overrides.set.extend(set);
                    request.prune = request.prune.map(|limit| max_prune.unwrap_or(limit));
                    import::start(&request, control, Some((&entry, &basis)), report)
                }
                Task::Undo(mut request) => {
                    request.home = Home(job.folder.join(request.home.0));
                    request.skips_conflicts |= skips_conflicts;
                    undo::start(&request, control, Some(&entry), report)
                }
            }
        })
    }
}
