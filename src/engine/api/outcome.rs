//! How a run has ended, as a program sees it.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::common;
use crate::engine::RunResult;
use crate::ledger::{self, Records};
use crate::model::Status;

/// What a run did. `Display` gives the summary that `impex run` prints.
#[derive(Clone, Debug)]
pub struct Report(Box<ledger::Report>);

/// What kept something from coming to its end. A rejected record is no error: the report counts it.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    cause: common::Error,
    report: Option<Report>,
}

impl Report {
    pub(super) fn of((report, result): RunResult) -> Result<Self, Error> {
        let report = Self(Box::new(report));
        match result {
            Ok(()) => Ok(report),
            Err(cause) => Err(Error { cause, report: Some(report) }),
        }
    }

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

    pub(crate) fn into_cause(self) -> common::Error {
        self.cause
    }
}

#[doc(hidden)]
impl From<common::Error> for Error {
    fn from(cause: common::Error) -> Self {
        Self { cause, report: None }
    }
}
