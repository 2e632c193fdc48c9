//! The engine's own tables, `impex_*`. Each function takes a connection; the caller owns the transaction.

pub mod change;
pub mod change_list;
pub mod chunks;
pub mod commits;
pub mod conclusion;
pub mod contents;
pub mod deletions;
mod encoding;
pub mod entries;
pub mod feeds;
pub mod holds;
pub mod jobs;
pub mod journal;
pub mod later;
pub mod lock;
pub mod matchings;
pub mod outbox;
pub mod parameters;
pub mod problems;
pub mod references;
mod report;
pub mod runs;
mod tables;
pub mod tokens;
pub mod writers;

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::common::{DbError, DbResult, HolderId, Keyword};
use crate::db::Connection;

pub use report::{
    Counts, FileRole, Files, PassReport, Records, Report, RunId, RunKind, Scorecard, Stage, StageReport, Trip,
    seconds_since,
};

/// Keeps a statement's binds within every backend's limit.
pub const ROWS_PER_STATEMENT: usize = 1000;
/// Enough for the numbers and names in any row.
const BOUNDED_ROW_BYTES: usize = 1024;

/// Cuts rows into those of one statement each. `size` tells the bytes of a row's values that have no bound.
fn statement_batches<'r, T, F: Fn(&T) -> usize>(
    connection: &dyn Connection,
    mut rest: &'r [T],
    size: F,
) -> impl Iterator<Item = &'r [T]> + use<'r, T, F> {
    let limit = connection.max_statement_bytes().unwrap_or(usize::MAX);
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fits = |row: &&T| {
            bytes += size(row) + BOUNDED_ROW_BYTES;
            bytes <= limit
        };
        let count = rest.iter().take(ROWS_PER_STATEMENT).take_while(fits).count();
        rest.split_off(..count.max(1))
    })
}

/// Runs a statement whose row count is of no interest.
macro_rules! execute {
    ($connection:expr, $statement:expr) => {
        $crate::db::on_backend!($connection, |c| $statement.execute(c)).map(drop)
    };
}
use execute;

pub fn random_id() -> HolderId {
    fastrand::i64(1 << 48..)
}

/// In ASCII, which a database of any encoding can store.
pub fn to_json(value: &impl Serialize) -> DbResult<String> {
    serde_json::to_string(value).map(encoding::ascii_json).map_err(corrupt)
}

pub fn from_json<T: DeserializeOwned>(text: &str) -> DbResult<T> {
    serde_json::from_str(text).map_err(corrupt)
}

fn from_keyword<K: Keyword>(text: &str) -> DbResult<K> {
    K::from_keyword(text).ok_or_else(|| corrupt(format!("unknown word `{text}`")))
}

fn corrupt(cause: impl Display) -> DbError {
    DbError::Failed(format!("the impex_* tables hold what impex cannot read: {cause}"))
}
