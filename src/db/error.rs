//! Sorts a database's errors by whose fault they are.

use diesel::result::{DatabaseErrorInformation, DatabaseErrorKind, Error};

use crate::common::DbError;

/// How SQLite's messages start when no record is to blame. It gives diesel no code, and a trigger's message is free.
const SQLITE_FAILURES: &[&str] = &[
    "access permission denied",
    "attempt to write a readonly database",
    "bad parameter or other API misuse",
    "cannot ",
    "database disk image is malformed",
    "database or disk is full",
    "database schema ",
    "database table is locked",
    "disk I/O error",
    "file is not a database",
    "foreign key mismatch",
    "interrupted",
    "locking protocol",
    "malformed database schema",
    "near \"",
    "no such ",
    "out of memory",
    "too many SQL variables",
    "unable to open database file",
    "unknown function",
];

impl From<Error> for DbError {
    fn from(error: Error) -> Self {
        let Error::DatabaseError(kind, information) = &error else { return Self::Failed(one_line(&error.to_string())) };
        let text = describe(information.as_ref());
        let state = information.sqlstate().map(|state| state.to_string());
        match (kind, state.as_deref()) {
            (DatabaseErrorKind::ClosedConnection | DatabaseErrorKind::UnableToSendCommand, _) => Self::Lost(text),
            (_, Some(state)) => by_sqlstate(state, text),
            (DatabaseErrorKind::Unknown, None) if text == "database is locked" => Self::Contended(text),
            (DatabaseErrorKind::Unknown, None) if is_sqlite_failure(&text) => Self::Failed(text),
            _ => Self::Refused(text),
        }
    }
}

fn is_sqlite_failure(message: &str) -> bool {
    let is_own =
        |start: &&str| *start != "cannot " || message.contains("transaction") || message.contains("it is a view");
    SQLITE_FAILURES.iter().copied().filter(is_own).any(|start| message.starts_with(start))
}

fn by_sqlstate(state: &str, text: String) -> DbError {
    match (state.get(..2).unwrap_or_default(), state) {
        (_, "40001" | "40P01" | "55P03") => DbError::Contended(text),
        ("08", _) | (_, "57P01" | "57P02" | "57P03" | "57P05" | "25P03") => DbError::Lost(text),
        // Row-level security shares its code with a missing privilege.
        (_, "42501") if text.contains("row-level security") => DbError::Refused(text),
        ("09" | "22" | "23" | "27" | "44" | "P0", _) | (_, "54000") => DbError::Refused(text),
        // These are all the other classes that PostgreSQL has. What is left is a trigger's own code.
        (class, _) if class < "45" || ["53", "54", "55", "57", "58", "72", "F0", "HV", "XX"].contains(&class) => {
            DbError::Failed(text)
        }
        _ => DbError::Refused(text),
    }
}

fn describe(information: &dyn DatabaseErrorInformation) -> String {
    let details = information.details().map(|details| format!(" ({})", details.trim_end_matches('.')));
    one_line(&format!("{}{}", information.message(), details.unwrap_or_default()))
}

pub(super) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
