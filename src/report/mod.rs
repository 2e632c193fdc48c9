//! A run's report: what `--json` prints, and what the ledger keeps.

mod counts;
mod files;
mod scorecard;
mod stages;
mod summary;

use serde::{Deserialize, Serialize};

use crate::ledger::RunId;
use crate::source::Unread;

pub use counts::Counts;
pub use files::{Files, Findings};
pub use scorecard::Scorecard;
pub use stages::{PassReport, Stage, StageReport};
pub use summary::table;

crate::words! {
    pub enum Status {
        Running = "running",
        Success = "success",
        /// Something was refused, left unresolved, or omitted for want of a valid mode.
        Partial = "partial",
        Failed = "failed",
        /// Its process died. The ledger still says `running`.
        Crashed = "crashed",
        Cancelled = "cancelled",
    }
}

impl Status {
    /// Whether there is nothing left to resume.
    pub fn is_complete(self) -> bool {
        matches!(self, Self::Success | Self::Partial)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// None in a dry run, and in one that failed before it could be entered.
    pub run: Option<RunId>,
    pub pipeline: String,
    pub status: Status,
    pub dry_run: bool,
    /// Whether `--atomic` took everything back.
    pub rolled_back: bool,
    /// The run that this one undoes.
    pub undoes: Option<RunId>,
    #[serde(flatten)]
    pub counts: Counts,
    pub passes: Vec<PassReport>,
    pub files: Files,
    pub error: Option<String>,
    pub unit: String,
    pub user: String,
    pub inputs: Vec<String>,
    pub started: String,
    pub seconds: f64,
    pub unread: Unread,
    /// What the run had to say apart from its records.
    pub notices: Vec<String>,
}

impl Report {
    pub fn new(pipeline: &str, unit: &str, inputs: Vec<String>) -> Self {
        Self {
            run: None,
            pipeline: pipeline.into(),
            status: Status::Running,
            dry_run: false,
            rolled_back: false,
            undoes: None,
            user: crate::lock::user(),
            counts: Counts::default(),
            passes: Vec::new(),
            files: Files::default(),
            error: None,
            unit: unit.into(),
            inputs,
            started: format!("{:.0}", jiff::Timestamp::now()),
            seconds: 0.0,
            unread: Unread::default(),
            notices: Vec::new(),
        }
    }

    pub fn fail(&mut self, error: &crate::error::Error) {
        self.status = if error.is_cancelled() { Status::Cancelled } else { Status::Failed };
        self.error.get_or_insert_with(|| error.to_string());
    }

    /// Logs a notice, and keeps it.
    pub fn notice(&mut self, text: String) {
        if !self.notices.contains(&text) {
            tracing::warn!("{text}");
            self.notices.push(text);
        }
    }
}

/// To the millisecond.
pub fn seconds_since(start: std::time::Instant) -> f64 {
    start.elapsed().as_millis() as f64 / 1000.0
}
