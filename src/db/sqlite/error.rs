//! Sorts SQLite's errors by whose fault they are.
//!
//! diesel keeps the code only of the four constraints. The rest is known by SQLite's own texts, which are never
//! translated. A trigger may raise any text, though, so a write also asks where its error came from.

use diesel::SqliteConnection;
use diesel::connection::SimpleConnection;
use diesel::result::{DatabaseErrorKind, Error};

use super::catalog;
use crate::common::{DbError, one_line};

const BUSY: &str = "database is locked";

/// The texts of the result codes for which no record is to blame.
const FAILURES: &[&str] = &[
    "access permission denied",
    "attempt to write a readonly database",
    "bad parameter or other API misuse",
    "database disk image is malformed",
    "database or disk is full",
    "database schema has changed",
    "database table is locked",
    "disk I/O error",
    "file is not a database",
    "interrupted",
    "locking protocol",
    "out of memory",
    "unable to open database file",
];

/// How the messages start for a statement that cannot be compiled.
const MISTAKES: &[&str] = &[
    "database schema ",
    "database table is locked",
    "foreign key mismatch",
    "incomplete input",
    "malformed database schema",
    "near \"",
    "no such ",
    "too many SQL variables",
    "unknown function",
];

pub fn classify(error: Error) -> DbError {
    let text = one_line(&error.to_string());
    match error {
        Error::DatabaseError(DatabaseErrorKind::Unknown, _) if text == BUSY => DbError::Contended(text),
        Error::DatabaseError(DatabaseErrorKind::Unknown, _) if is_failure(&text) => DbError::Failed(text),
        Error::DatabaseError(..) => DbError::Refused(text),
        _ => DbError::Failed(text),
    }
}

/// For a statement that may have fired a trigger.
pub fn classify_write(connection: &mut SqliteConnection, sql: &str, error: Error) -> DbError {
    let Error::DatabaseError(DatabaseErrorKind::Unknown, _) = error else { return classify(error) };
    let text = one_line(&error.to_string());
    if connection.batch_execute(&format!("EXPLAIN {sql}")).is_err() {
        return if text == BUSY { DbError::Contended(text) } else { DbError::Failed(text) };
    }
    let is_result_code = text == BUSY || FAILURES.contains(&&*text);
    if is_result_code && !catalog::is_in_trigger(connection, &text) { classify(error) } else { DbError::Refused(text) }
}

fn is_failure(message: &str) -> bool {
    // A STRICT table's "cannot store" is about a value.
    if message.starts_with("cannot ") {
        return message.contains("transaction") || message.contains("it is a view");
    }
    FAILURES.contains(&message)
        || message.contains(" has no column named ")
        || MISTAKES.iter().any(|start| message.starts_with(start))
}
