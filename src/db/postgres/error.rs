//! Sorts PostgreSQL's errors by whose fault they are.

use diesel::result::{DatabaseErrorKind, Error};

use crate::common::{DbError, one_line};

pub fn classify(error: Error) -> DbError {
    let Error::DatabaseError(kind, information) = &error else { return DbError::Failed(one_line(&error.to_string())) };
    let details = information.details().map(|details| format!(" ({})", details.trim_end_matches('.')));
    let text = one_line(&format!("{}{}", information.message(), details.unwrap_or_default()));
    match (kind, information.sqlstate()) {
        (DatabaseErrorKind::ClosedConnection | DatabaseErrorKind::UnableToSendCommand, _) => DbError::Lost(text),
        (_, Some(state)) => by_sqlstate(&state.to_string(), text),
        // The server gives every error a code, so this one is libpq's own.
        (_, None) => DbError::Lost(text),
    }
}

fn by_sqlstate(state: &str, text: String) -> DbError {
    match (state.get(..2).unwrap_or_default(), state) {
        (_, "40001" | "40P01" | "55P03") => DbError::Contended(text),
        ("08", _) | (_, "57P01" | "57P02" | "57P03" | "57P05" | "25P03") => DbError::Lost(text),
        (_, "42501") => DbError::Denied(text),
        ("09" | "22" | "23" | "27" | "44" | "P0", _) | (_, "54000") => DbError::Refused(text),
        // These are all the other classes that PostgreSQL has. What is left is a trigger's own code.
        (class, _) if class < "45" || ["53", "54", "55", "57", "58", "72", "F0", "HV", "XX"].contains(&class) => {
            DbError::Failed(text)
        }
        _ => DbError::Refused(text),
    }
}
