//! Sorts SQLite's errors by whose fault they are.

use diesel::result::{DatabaseErrorKind, Error};

use crate::common::{DbError, one_line};

/// How SQLite's messages start when no record is to blame. It gives diesel no code, and a trigger's message is free.
const FAILURES: &[&str] = &[
    "access permission denied",
    "attempt to write a readonly database",
    "bad parameter or other API misuse",
    "database disk image is malformed",
    "database or disk is full",
    "database schema ",
    "database table is locked",
    "disk I/O error",
    "file is not a database",
    "foreign key mismatch",
    "incomplete input",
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

pub fn classify(error: Error) -> DbError {
    let text = one_line(&error.to_string());
    match error {
        Error::DatabaseError(DatabaseErrorKind::Unknown, _) if text == "database is locked" => DbError::Contended(text),
        Error::DatabaseError(DatabaseErrorKind::Unknown, _) if is_failure(&text) => DbError::Failed(text),
        Error::DatabaseError(..) => DbError::Refused(text),
        _ => DbError::Failed(text),
    }
}

fn is_failure(message: &str) -> bool {
    // A STRICT table's "cannot store" is about a value.
    if message.starts_with("cannot ") {
        return message.contains("transaction") || message.contains("it is a view");
    }
    message.contains(" has no column named ") || FAILURES.iter().any(|start| message.starts_with(start))
}
