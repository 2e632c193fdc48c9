//! The engine's own tables, `impex_*`. Each function takes a connection; the caller owns the transaction.

pub mod chunks;
pub mod commits;
pub mod contents;
pub mod deletions;
pub mod entries;
pub mod jobs;
pub mod journal;
pub mod lock;
pub mod outbox;
pub mod parameters;
pub mod problems;
pub mod references;
mod report;
pub mod runs;
mod tables;
pub mod tokens;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::common::{DbError, DbResult, HolderId, Keyword};

pub use report::{
    Counts, Files, PassReport, Records, Report, Role, RunId, RunKind, Scorecard, Stage, StageReport, seconds_since,
    table,
};

/// Keeps a statement's binds within both databases' limits.
const ROWS_PER_STATEMENT: usize = 1000;

pub fn random_id() -> HolderId {
    fastrand::i64(1 << 48..)
}

pub fn to_json(value: &impl Serialize) -> DbResult<String> {
    serde_json::to_string(value).map_err(|error| damaged(&error))
}

pub fn from_json<T: DeserializeOwned>(text: &str) -> DbResult<T> {
    serde_json::from_str(text).map_err(|error| damaged(&error))
}

fn from_keyword<W: Keyword>(word: &str) -> DbResult<W> {
    W::from_keyword(word).ok_or_else(|| damaged(&format!("unknown word `{word}`")))
}

fn damaged(cause: &dyn std::fmt::Display) -> DbError {
    DbError::Failed(format!("the impex_* tables hold what impex cannot read: {cause}"))
}
