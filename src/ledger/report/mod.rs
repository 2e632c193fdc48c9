//! A run's report: what `--json` prints, and what the ledger keeps.

mod counts;
mod files;
mod scorecard;
mod stages;
mod summary;

use std::collections::BTreeMap;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use crate::common::{Error, host};
use crate::model::Status;
use crate::model::unread::Unread;

pub use counts::{Counts, Records};
pub use files::{FileRole, Files};
pub use scorecard::Scorecard;
pub use stages::{PassReport, Stage, StageReport};

pub type RunId = i64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunKind {
    Import,
    Undo,
    Export,
    /// What the inbox applied for one pipeline and unit on one day.
    Entries,
}

/// Why a run is held.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trip {
    /// A key of `[guards]`, or `approval`.
    pub guard: String,
    /// With the figure and the limit.
    pub message: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// None in a dry run, and in one that failed before it could be entered.
    pub run: Option<RunId>,
    pub pipeline: String,
    pub kind: RunKind,
    pub status: Status,
    pub dry_run: bool,
    /// Whether it has failed, and `--atomic` or its guards took everything back.
    pub rolled_back: bool,
    /// The run that this one undoes.
    pub undoes: Option<RunId>,
    /// The run whose held changes this one applies.
    #[serde(default)]
    pub approves: Option<RunId>,
    /// The feed of which it is a step.
    #[serde(default)]
    pub feed: Option<String>,
    /// Those that it has tripped.
    #[serde(default)]
    pub guards: Vec<Trip>,
    /// What a held run would do.
    #[serde(default)]
    pub preview: Option<Box<Counts>>,
    #[serde(flatten)]
    pub counts: Counts,
    pub passes: Vec<PassReport>,
    pub files: Files,
    /// The URL that an export has written, without its query.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uploaded_to: Option<String>,
    pub error: Option<String>,
    pub unit: String,
    pub user: String,
    pub inputs: Vec<String>,
    /// When it was put into the queue, if it ever was.
    pub submitted: Option<String>,
    pub started: String,
    pub seconds: f64,
    pub unread: Unread,
    /// By `table.field`, the heading that fed a field, where that is not its name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headings: BTreeMap<String, String>,
    /// Another one that would read a file in which this one has found no record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fitting_pipeline: Option<String>,
    /// What the run had to say apart from its records.
    pub notices: Vec<String>,
    /// The fields that its files had. The ledger keeps them beside the report.
    #[serde(skip)]
    pub given_fields: Vec<String>,
    /// Whether the ledger has it as it stands, with its notifications.
    #[serde(skip)]
    pub is_stored: bool,
    /// Why notifications have not gone out.
    #[serde(skip)]
    pub undelivered: Vec<String>,
}

impl Report {
    pub fn new(pipeline: &str, unit: &str, inputs: Vec<String>) -> Self {
        Self {
            run: None,
            pipeline: pipeline.into(),
            kind: RunKind::Import,
            submitted: None,
            status: Status::Running,
            dry_run: false,
            rolled_back: false,
            undoes: None,
            approves: None,
            feed: None,
            uploaded_to: None,
            guards: Vec::new(),
            preview: None,
            given_fields: Vec::new(),
            user: host::user(),
            counts: Counts::default(),
            passes: Vec::new(),
            files: Files::default(),
            error: None,
            unit: unit.into(),
            inputs,
            started: host::now(),
            seconds: 0.0,
            unread: Unread::default(),
            headings: BTreeMap::new(),
            fitting_pipeline: None,
            notices: Vec::new(),
            is_stored: false,
            undelivered: Vec::new(),
        }
    }

    /// The report with which the run starts again. Its checkpoints have its counts.
    pub fn restarted(&self, status: Status) -> Self {
        let Self { run, kind, dry_run, undoes, approves, user, submitted, started, seconds, files, .. } = self.clone();
        let files = Files { log: files.log, ..Files::default() };
        let empty = Self { feed: self.feed.clone(), ..Self::new(&self.pipeline, &self.unit, self.inputs.clone()) };
        Self { run, kind, status, dry_run, undoes, approves, user, submitted, started, seconds, files, ..empty }
    }

    /// Whether it has left the user's tables alone by its nature.
    pub fn only_reads(&self) -> bool {
        self.dry_run || self.kind == RunKind::Export || self.status == Status::Held
    }

    /// Whether it has come to its end, and has taken at least a part of what its files say.
    pub fn has_applied_files(&self) -> bool {
        self.status.is_complete() && !self.counts.has_applied_nothing()
    }

    /// Whether it has left something to wait that did not wait already.
    pub fn needs_review(&self) -> bool {
        !self.dry_run && (self.status == Status::Held || self.counts.review.new > 0)
    }

    pub fn fail(&mut self, error: &Error) {
        self.status = if error.is_cancelled() { Status::Cancelled } else { Status::Failed };
        self.error.get_or_insert_with(|| error.to_string());
    }

    pub fn add_notices(&mut self, texts: &[String]) {
        for text in texts {
            self.add_notice(text.clone());
        }
    }

    /// Logs a notice and keeps it, unless it is a repeat.
    pub fn add_notice(&mut self, text: String) {
        if !self.notices.contains(&text) {
            tracing::warn!("{text}");
            self.notices.push(text);
        }
    }
}

/// To the millisecond.
pub fn seconds_since(start: Instant) -> f64 {
    start.elapsed().as_millis() as f64 / 1000.0
}
