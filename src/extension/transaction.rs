//! The transaction that an extension shares with its records.

use crate::common::DbError;
use crate::db::Connection;

/// What is written here commits with the records, or not at all. History does not have it, so an undo leaves it.
pub struct Transaction<'a>(pub(crate) &'a mut dyn Connection);

/// Rejects a record. One that stems from a deadlock or an outage has the transaction tried again instead.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Refusal(pub(crate) Cause);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("{0}")]
    Extension(String),
    #[error(transparent)]
    Db(DbError),
}

impl Refusal {
    /// The reason goes into the errors file.
    pub fn new(reason: impl Into<String>) -> Self {
        Self(Cause::Extension(reason.into()))
    }
}

impl Transaction<'_> {
    /// Runs a statement, and tells how many rows it changed. Parameters are text: write them as `$1`, `$2` and so on,
    /// in that order, and cast them where PostgreSQL needs another type.
    ///
    /// On MariaDB and MySQL, DDL runs on a connection of its own and is not taken back.
    ///
    /// # Errors
    /// If the database refuses it. Pass the error on, since the transaction may be unusable.
    pub fn execute(&mut self, sql: &str, parameters: &[&str]) -> Result<usize, Refusal> {
        self.0.execute_with(sql, parameters).map_err(|error| Refusal(Cause::Db(error)))
    }
}
