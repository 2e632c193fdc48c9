//! The library's face. It shows no more of the engine's types than a program needs.

use std::fmt;
use std::path::{Path, PathBuf};

use super::{Engine, EntryValidator, EntryWorker, Handle, ImportRequest, PostedEntry, RunControl, RunResult};
use crate::common::{DEFAULT_UNIT, Home, Progress};
use crate::config::Configuration;
use crate::db::Address;
use crate::descriptor::{self, Descriptor};
use crate::engine;
use crate::extension::{Entry, Extensions};
use crate::ledger::{Counts, Records};
use crate::model::{Mode, Status};

/// A descriptor without mistakes.
pub struct Pipeline<'a> {
    engine: &'a Engine,
    /// Its name or path.
    given: String,
    descriptor: Descriptor,
}

/// An import that has yet to run. Each method is an option of `impex run`.
#[must_use]
pub struct Import<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) request: ImportRequest,
    pub(crate) handle: Handle,
    pub(crate) waits: bool,
}

/// What a run did. `Display` gives the summary that `impex run` prints.
#[derive(Clone, Debug)]
pub struct Report(Box<crate::ledger::Report>);

/// What kept something from coming to its end. A rejected record is no error: the report counts it.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    cause: crate::common::Error,
    report: Option<Report>,
}

impl Engine {
    /// An engine whose database is `impex.db` in its home. Nothing is created before a run needs it.
    ///
    /// # Errors
    /// If the home has an `impex.toml` with a mistake.
    pub fn new(home: impl Into<PathBuf>) -> Result<Self, Error> {
        let home = Home(home.into());
        let (address, configuration) = (Address::file(home.default_database()), Configuration::read(&home)?);
        Ok(Self { home, address, configuration, extensions: Extensions::default() })
    }

    /// Uses another database: the path of a SQLite file, or a `postgres://` URL.
    ///
    /// # Errors
    /// If the text is neither.
    pub fn database(self, database: &str) -> Result<Self, Error> {
        Ok(Self { address: Address::parse(database).map_err(crate::common::Error::Usage)?, ..self })
    }

    /// Lets descriptors name these extensions.
    #[must_use]
    pub fn extensions(self, extensions: Extensions) -> Self {
        Self { extensions, ..self }
    }

    /// Loads a pipeline by its name, or by the path of its descriptor.
    ///
    /// # Errors
    /// If there is none, or with all its mistakes.
    pub fn pipeline(&self, name: impl AsRef<Path>) -> Result<Pipeline<'_>, Error> {
        let given = name.as_ref().to_string_lossy().into_owned();
        let descriptor = descriptor::find(&given, &self.home)?;
        descriptor
            .compile()
            .and_then(|pipeline| self.extensions.bind(&pipeline))
            .map_err(crate::common::Error::from)?;
        Ok(Pipeline { engine: self, given, descriptor })
    }
}

impl<'a> Pipeline<'a> {
    /// Begins to describe an import of these files.
    pub fn import(&self, files: impl IntoIterator<Item = impl Into<PathBuf>>) -> Import<'a> {
        let files = files.into_iter().map(Into::into).collect();
        Import::new(
            self.engine,
            ImportRequest {
                pipeline: self.given.clone(),
                files,
                unit: DEFAULT_UNIT.into(),
                ..ImportRequest::default()
            },
        )
    }

    /// Stores entries in the inbox, and tells how many were new. Only a worker's API minds `service.max_entries`.
    ///
    /// # Errors
    /// If one is refused, in which case none is stored, or if the database fails.
    pub fn post(&self, entries: impl IntoIterator<Item = Entry>) -> Result<usize, Error> {
        let (sender, mut entry_validators, mut checked) =
            (crate::common::host::user(), std::collections::BTreeMap::new(), Vec::new());
        for Entry { id, key, unit, mode, data } in entries {
            if !entry_validators.contains_key(&unit) {
                entry_validators.insert(unit.clone(), EntryValidator::new(self.engine, &self.descriptor, &unit)?);
            }
            let refused = |reason: String| crate::common::Error::Usage(format!("entry {id}: {reason}"));
            let data = serde_json::value::to_raw_value(&data).map_err(|error| refused(error.to_string()))?;
            checked.push(
                entry_validators[&unit]
                    .check(PostedEntry { id: id.clone(), key, mode: Some(mode), data: &data }, &sender)
                    .map_err(refused)?,
            );
        }
        Ok(engine::store_entries(&self.engine.open()?, &checked).map_err(crate::common::Error::from)?)
    }

    /// Applies the entries that are ready in a unit, as `impex serve` does. Those in error count as rejected.
    ///
    /// # Errors
    /// If a run has the pipeline's locks, or if the database fails.
    pub fn apply_entries(&self, unit: &str) -> Result<Records, Error> {
        self.engine.open()?;
        let (mut worker, mut total) = (EntryWorker::open(self.engine, &self.descriptor, unit)?, Counts::default());
        loop {
            let counts = worker.apply()?;
            if counts.records.read == 0 {
                return Ok(total.records);
            }
            total.add(&counts);
        }
    }
}

impl<'a> Import<'a> {
    pub(crate) fn new(engine: &'a Engine, request: ImportRequest) -> Self {
        Self { engine, request, handle: Handle::default(), waits: false }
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

    /// `--wait`
    pub fn wait(self) -> Self {
        Self { waits: true, ..self }
    }

    /// A handle by which another thread can follow and cancel the run.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Runs the import, and returns when it has ended.
    ///
    /// # Errors
    /// If it fails or is cancelled. The error has the report of what was committed.
    pub fn run(self) -> Result<Report, Error> {
        let (report, result) = self.run_under(RunControl::new(self.engine, &self.handle));
        let report = Report(Box::new(report));
        match result {
            Ok(()) => Ok(report),
            Err(cause) => Err(Error { cause, report: Some(report) }),
        }
    }

    pub(crate) fn run_under(&self, control: RunControl<'_>) -> RunResult {
        engine::run(&self.request, &RunControl { waits: self.waits || control.waits, ..control })
    }
}

impl Handle {
    /// Stops the run at its last commit. It can be resumed.
    pub fn cancel(&self) {
        self.cancel_token.cancel();
    }

    /// None before the first pass.
    pub fn progress(&self) -> Option<Progress> {
        self.progress_cell.read()
    }
}

impl Report {
    /// The run's number. A dry run has none.
    pub fn run(&self) -> Option<i64> {
        self.0.run
    }

    /// How it has ended.
    pub fn status(&self) -> Status {
        self.0.status
    }

    /// What became of the records.
    pub fn records(&self) -> Records {
        self.0.counts.records
    }

    /// The errors file, if there were any.
    pub fn errors(&self) -> Option<&Path> {
        self.0.files.errors.as_deref()
    }

    /// The reject files.
    pub fn rejects(&self) -> &[PathBuf] {
        &self.0.files.rejects
    }

    /// All of it, as `--json` prints it.
    pub fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(&self.0).unwrap_or_default()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error {
    /// The report, if it was a run that ended this way.
    pub fn report(&self) -> Option<&Report> {
        self.report.as_ref()
    }

    /// Whether the mistake is in the request or the descriptor, so that trying again cannot help.
    pub fn is_usage(&self) -> bool {
        self.cause.is_usage()
    }

    pub(crate) fn into_cause(self) -> crate::common::Error {
        self.cause
    }
}

#[doc(hidden)]
impl From<crate::common::Error> for Error {
    fn from(cause: crate::common::Error) -> Self {
        Self { cause, report: None }
    }
}
