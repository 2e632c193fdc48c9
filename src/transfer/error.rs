//! Why a transfer has failed, and whether another attempt may succeed.

use std::io::{self, ErrorKind};

pub type TransferResult<T> = Result<T, TransferError>;

#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    #[error("{0}")]
    Transient(String),
    #[error("{0}")]
    Permanent(String),
    #[error("it was cancelled")]
    Cancelled,
}

impl TransferError {
    pub fn new(is_transient: bool, cause: impl ToString) -> Self {
        if is_transient { Self::Transient(cause.to_string()) } else { Self::Permanent(cause.to_string()) }
    }

    pub fn permanent(cause: impl ToString) -> Self {
        Self::new(false, cause)
    }

    pub fn being_written(name: &str) -> Self {
        Self::Transient(format!("{name} is still being written"))
    }

    pub fn cut_short(cause: impl std::fmt::Display) -> Self {
        Self::Transient(format!("the download was cut short: {cause}"))
    }
}

/// That of a connection. A refused certificate is `InvalidData`.
impl From<io::Error> for TransferError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Self::Transient("the server does not answer".into()),
            kind => Self::new(kind != ErrorKind::InvalidData, error),
        }
    }
}
