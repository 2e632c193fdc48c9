//! What waits for review, as a program sees it.

use std::fmt;
use std::io::Write;

use super::outcome::Error;
use super::runs::Approve;
use crate::common::host;
use crate::engine::Engine;
use crate::engine::review::{self, ChangeFormat, HeldRun, Selection};

/// A held run, or a run's held records. `Display` gives what `impex review ID` prints.
pub struct Review<'a> {
    engine: &'a Engine,
    view: review::Review,
}

/// A discard that has yet to be made. Its method is an option of `impex discard`.
#[must_use]
pub struct Discard<'a> {
    engine: &'a Engine,
    run: i64,
    keys: Vec<String>,
}

impl Engine {
    /// The runs in which something waits, the oldest first.
    ///
    /// # Errors
    /// If the database fails.
    pub fn reviews(&self) -> Result<Vec<Review<'_>>, Error> {
        Ok(review::list(self, None)?.into_iter().map(|view| Review { engine: self, view }).collect())
    }

    /// What a run has held, and what has become of that.
    ///
    /// # Errors
    /// If there is no such run, or if it has held nothing.
    pub fn review(&self, run: i64) -> Result<Review<'_>, Error> {
        Ok(Review { engine: self, view: review::Review::of(&HeldRun::open(self, run)?)? })
    }

    /// Begins to describe the run that applies what waits in another.
    pub fn approve(&self, run: i64) -> Approve<'_> {
        Approve::new(self, run, Vec::new())
    }

    /// Begins to describe which of a run's holds are to be dropped.
    pub fn discard(&self, run: i64) -> Discard<'_> {
        Discard { engine: self, run, keys: Vec::new() }
    }
}

impl Review<'_> {
    /// The run's number.
    pub fn run(&self) -> i64 {
        self.view.run
    }

    /// How many records wait, or 1 if the whole run does.
    pub fn waiting(&self) -> u64 {
        self.view.waiting
    }

    /// All of it, as `--json` prints it.
    pub fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(&self.view).unwrap_or_default()
    }

    /// `--changes`
    ///
    /// # Errors
    /// If the database or the output fails.
    pub fn write_csv(&self, mut out: impl Write) -> Result<(), Error> {
        Ok(HeldRun::open(self.engine, self.run())?.write_changes(ChangeFormat::Csv, &mut out)?)
    }

    /// `--changes --json`
    ///
    /// # Errors
    /// If the database or the output fails.
    pub fn write_json_lines(&self, mut out: impl Write) -> Result<(), Error> {
        Ok(HeldRun::open(self.engine, self.run())?.write_changes(ChangeFormat::Jsonl, &mut out)?)
    }
}

impl fmt::Display for Review<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view.fmt(f)
    }
}

impl Discard<'_> {
    /// `--key`
    pub fn key(mut self, key: &str) -> Self {
        self.keys.push(key.into());
        self
    }

    /// Tells how many records it has discarded, or 1 for a whole run.
    ///
    /// # Errors
    /// If that does not wait.
    pub fn run(self) -> Result<u64, Error> {
        Ok(HeldRun::open(self.engine, self.run)?.discard(&Selection::of_keys(self.keys), &host::user())?)
    }
}
