//! How far a run has come.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// How far a run has come in its current pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// The pass's id.
    pub pass: String,
    /// The records that it has dealt with.
    pub records: u64,
    /// From 0 to 1.
    pub fraction: f64,
}

/// Written by a run's threads, and read by whoever follows it.
#[derive(Clone, Debug, Default)]
pub struct ProgressCell(Arc<Mutex<Option<Progress>>>);

impl ProgressCell {
    /// None before the first pass.
    pub fn read(&self) -> Option<Progress> {
        self.0.lock().clone()
    }

    pub fn begin(&self, pass: &str) {
        *self.0.lock() = Some(Progress { pass: pass.into(), ..Progress::default() });
    }

    /// Gives the records so far.
    pub fn advance(&self, records: u64, fraction: f64) -> u64 {
        let mut progress = self.0.lock();
        let progress = progress.get_or_insert_default();
        progress.records += records;
        progress.fraction = fraction.min(1.0);
        progress.records
    }
}
