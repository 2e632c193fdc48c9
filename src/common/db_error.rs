//! A database's errors, by whose fault they are.

pub type DbResult<T> = Result<T, DbError>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum DbError {
    /// A value, a constraint or a trigger: some record is to blame.
    #[error("the database refused it: {0}")]
    Refused(String),
    /// The user lacks a right, or a policy on rows refuses one.
    #[error("the database denied it: {0}")]
    Denied(String),
    /// A deadlock, or SQLite's lock held by another process: the same transaction may succeed next time.
    #[error("the database keeps giving way to other work: {0}; resume the run, or raise RetrySeconds")]
    Contended(String),
    /// A transaction that met this at its COMMIT may or may not have committed.
    #[error("the connection to the database is lost: {0}")]
    Lost(String),
    /// A refusal has ended a transaction that enclosed others.
    #[error("the database rolled back the whole transaction: {0}")]
    RolledBack(String),
    #[error("another process has taken the run over; `impex runs` shows what became of it")]
    TakenOver,
    #[error("a newer impex has written to this database (format {0}); use that one")]
    TooNew(String),
    #[error("it was cancelled")]
    Cancelled,
    #[error("the database failed: {0}")]
    Failed(String),
    #[error("cannot open the database {address}: {message}")]
    Unreachable { address: String, message: String },
}

/// An error that may stem from the database.
pub trait AsDbError: From<DbError> {
    fn as_db_error(&self) -> Option<&DbError>;
}

impl AsDbError for DbError {
    fn as_db_error(&self) -> Option<&DbError> {
        Some(self)
    }
}

impl DbError {
    /// Whether trying again may help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Contended(_) | Self::Lost(_) | Self::Unreachable { .. })
    }
}
