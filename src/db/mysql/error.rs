//! Sorts the servers' errors by whose fault they are. Their numbers decide, since many share the state `HY000`.

use mysql::{Error, MySqlError};

use crate::common::{DbError, one_line};

pub const NO_SUCH_TABLE: u16 = 1146;
pub const INCOMPLETE_ROLLBACK: u16 = 1196;
pub const NO_SUCH_SAVEPOINT: u16 = 1305;

/// The warnings and notes that a value has been cut, rounded or replaced.
pub const CHANGED_VALUE: [u16; 9] = [1264, 1265, 1292, 1299, 1300, 1366, 1406, 1977, 3854];

pub fn classify(error: Error) -> DbError {
    let text = message(&error);
    let Error::MySqlError(MySqlError { code, state, .. }) = &error else {
        return if error.is_connectivity_error() { DbError::Lost(text) } else { DbError::Failed(text) };
    };
    match (code, state.get(..2).unwrap_or_default()) {
        // A changed row under a snapshot, a lock timeout, a deadlock, one of named locks, and NOWAIT.
        (1020 | 1205 | 1213 | 3058 | 3572, _) => DbError::Contended(text),
        // A shutdown, a killed session, and one that was idle for too long.
        (1053 | 1927 | 4031, _) | (_, "08") => DbError::Lost(text),
        (1317, _) => DbError::Cancelled,
        (1044 | 1045 | 1142 | 1143 | 1227 | 1370, _) => DbError::Denied(text),
        // Under GTIDs, MySQL writes to no table without transactions within one.
        (1785, _) => DbError::Failed(format!("{text} Give the table ENGINE = InnoDB")),
        // No ids are left, or a name is ambiguous.
        (167 | 1052, _) => DbError::Failed(text),
        // A row too large, a missing default, a view's condition, a SIGNAL, a CHECK, and what a collation cannot take.
        (1118 | 1364 | 1369 | 1423 | 1643 | 1644 | 3819 | 3988, _) | (_, "22" | "23" | "45") => DbError::Refused(text),
        _ if CHANGED_VALUE.contains(code) => DbError::Refused(text),
        _ => DbError::Failed(text),
    }
}

/// Without the client's own framing.
pub fn message(error: &Error) -> String {
    one_line(&match error {
        Error::MySqlError(error) => error.message.clone(),
        Error::IoError(error) => error.to_string(),
        Error::CodecError(error) => error.to_string(),
        Error::DriverError(error) => error.to_string(),
        Error::TlsError(error) => error.to_string(),
        other => other.to_string(),
    })
}

/// diesel's own errors have no room for a number.
pub fn to_diesel(error: DbError) -> diesel::result::Error {
    diesel::result::Error::QueryBuilderError(Box::new(error))
}

pub fn from_diesel(error: diesel::result::Error) -> DbError {
    let own = match &error {
        diesel::result::Error::QueryBuilderError(cause) => cause.downcast_ref().cloned(),
        _ => None,
    };
    own.unwrap_or_else(|| DbError::Failed(one_line(&error.to_string())))
}
