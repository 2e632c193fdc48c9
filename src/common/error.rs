//! What ends a command. A record's own faults are [`crate::model::Problem`]s instead.

use std::io;
use std::path::{Path, PathBuf};

use super::{AsDbError, DbError, Diagnostics};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Descriptor(#[from] Diagnostics),
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error(transparent)]
    Db(#[from] DbError),
    #[error("cannot {action} {}: {source}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
    #[error("more than {0} records were refused; mend them, or raise MaxErrors")]
    TooManyErrors(u64),
    #[error("{0}; try again later, or pass --wait")]
    Locked(String),
    /// A limit or a conflict stands in the way. The text names it, and the remedy.
    #[error("{0}")]
    Precondition(String),
    #[error("nothing was pruned, because {0}")]
    PruneRefused(String),
    #[error("the thread {thread} panicked: {message}; this is a bug in impex")]
    Panic { thread: String, message: String },
    #[error("cannot start a thread: {0}; lower NumberThreads")]
    Spawn(io::Error),
}

impl Error {
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Usage(_) | Self::Descriptor(_))
    }

    pub fn is_cancelled(&self) -> bool {
        matches!(self, Self::Db(DbError::Cancelled))
    }
}

impl AsDbError for Error {
    fn as_db_error(&self) -> Option<&DbError> {
        if let Self::Db(error) = self { Some(error) } else { None }
    }
}

pub trait FileContext<T> {
    fn on_file(self, action: &'static str, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> FileContext<T> for Result<T, E> {
    fn on_file(self, action: &'static str, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error::File { action, path: path.into(), source: source.into() })
    }
}

/// A fault of the file as a whole: reading ends there.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{file}{}: {message}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct SourceError {
    pub file: String,
    pub line: Option<u32>,
    /// The cause, then the remedy.
    pub message: String,
}
