//! What all scenarios share: a run's file and settings, and what a model expects of it.

use std::fmt;

use proptest::prelude::*;
use proptest::{option, sample};

/// None is absent, and "" is empty.
pub type Text = Option<&'static str>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Initial,
    Ignore,
    Update,
    Replace,
    Delete,
    Omit,
}

/// In the order of the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Inserted,
    Updated,
    Unchanged,
    Deleted,
    Ignored,
    Omitted,
    Rejected,
    Held,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub validators: usize,
    pub bulkers: usize,
    pub batch_size: usize,
    pub commit_size: usize,
    /// Whether a pass is sorted by key wherever it may be.
    pub sorts: bool,
}

#[derive(Clone, Default)]
pub struct Expected {
    /// One for each record.
    pub outcomes: Vec<Outcome>,
    pub unresolved: usize,
    /// The values that `update` spares.
    pub kept: usize,
    /// The rows of each table after the run.
    pub stored: Vec<Vec<String>>,
    /// Whether a constraint refuses a record, which a dry run cannot know.
    pub has_database_refusal: bool,
    /// Whether a record takes a unique value that another record of the file has freed.
    pub reuses_unique_value: bool,
    pub changes_relations: bool,
    /// Whether a guard holds the whole run.
    pub is_held: bool,
    /// A command that decides what the run has held, and the rows of each table after that.
    pub decision: Option<(&'static str, Vec<Vec<String>>)>,
}

#[derive(Clone)]
pub struct Run {
    /// SQL that an application runs beforehand.
    pub edits: String,
    pub mode: Mode,
    pub settings: Settings,
    pub text: String,
    pub expected: Expected,
}

const MODES: &[Mode] =
    &[Mode::Update, Mode::Update, Mode::Replace, Mode::Initial, Mode::Ignore, Mode::Delete, Mode::Omit];

/// The mode of a whole run. Only records and rows are deleted or omitted, so that each file writes something.
pub fn run_mode() -> impl Strategy<Value = Mode> {
    sample::select(&[Mode::Update, Mode::Update, Mode::Replace, Mode::Initial, Mode::Ignore][..])
}

/// The mode that a record, a list or a row may name.
pub fn own_mode(probability: f64) -> impl Strategy<Value = Option<Mode>> {
    option::weighted(probability, sample::select(MODES))
}

pub fn text(probability: f64, choices: &'static [&'static str]) -> impl Strategy<Value = Text> {
    option::weighted(probability, sample::select(choices))
}

prop_compose! {
    pub fn settings()(
        validators in 1..4_usize,
        bulkers in 1..5_usize,
        batch_size in sample::select(&[1, 2, 3, 7, 100, 100][..]),
        commit_size in sample::select(&[1, 3, 50][..]),
        sorts in any::<bool>(),
    ) -> Settings {
        Settings { validators, bulkers, batch_size, commit_size, sorts }
    }
}

/// A field after a record: an empty value clears it, and an absent one keeps it unless the mode is REPLACE.
pub fn resulting(stored: Text, given: Text, mode: Mode) -> Text {
    match given {
        Some("") => None,
        Some(_) => given,
        None if mode == Mode::Replace => None,
        None => stored,
    }
}

/// A row as `Sandbox::rows` shows it.
pub fn row(cells: &[Text]) -> String {
    cells.iter().map(|cell| cell.unwrap_or("-")).collect::<Vec<_>>().join("|")
}

pub fn xml_element(name: &str, text: Text) -> String {
    text.map(|text| format!("<{name}>{text}</{name}>")).unwrap_or_default()
}

pub fn xml_mode(mode: Option<Mode>) -> String {
    mode.map(|mode| format!(" mode='{mode}'")).unwrap_or_default()
}

impl Run {
    /// The mode and the settings, for `Sandbox::load`.
    pub fn options(&self) -> String {
        let Settings { validators, bulkers, batch_size, commit_size, sorts } = self.settings;
        format!(
            "{} --set Validator.NumberThreads={validators} --set Bulker.NumberThreads={bulkers} \
             --set BatchSize={batch_size} --set CommitSize={commit_size} --set SortThreshold={}",
            self.mode,
            if sorts { "0" } else { "none" }
        )
    }
}

impl Expected {
    pub fn exit(&self) -> i32 {
        match self.outcomes.iter().any(|outcome| matches!(outcome, Outcome::Rejected | Outcome::Held)) {
            _ if self.is_held => 4,
            has_errors if has_errors || self.unresolved > 0 => 3,
            _ => 0,
        }
    }

    /// The counts, for `Ran::is`.
    pub fn records(&self) -> String {
        let mut outcomes = self.outcomes.clone();
        outcomes.sort();
        let counts = outcomes.chunk_by(|a, b| a == b).map(|equal| format!("{} {:?}", equal.len(), equal[0]));
        counts.collect::<Vec<_>>().join(", ").to_lowercase()
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

/// Shows a failed case in a form that can be run by hand.
impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n--mode {}\n{}\nexpected: {:?}", self.edits, self.options(), self.text, self.expected.outcomes)
    }
}
