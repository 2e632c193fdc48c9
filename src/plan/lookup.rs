//! What a reference has found, and what follows if that is not one row.

use super::join;
use crate::descriptor::{OnMissing, Reference};
use crate::model::{Code, Key, Level, Problem, Value};

/// What a reference's `match` found.
#[derive(Clone, Debug)]
pub enum Match {
    None,
    /// The row's identity, then the columns that expressions read.
    One(Key),
    Several,
}

/// The problem of a reference that matches no row or several, unless its `missing` allows for that.
pub fn no_single_match(reference: &Reference, lookup_key: &[Value], found: &Match) -> Option<Box<Problem>> {
    let problem = |level, code, count: &str, remedy: &str| {
        let matches = || reference.matches.iter().zip(lookup_key);
        let conditions: Vec<String> = matches().map(|((column, _), value)| condition(column, value)).collect();
        let reason = format!("{count} of `{}` has {}; {remedy}", reference.target, conditions.join(" and "));
        let from_file = matches().filter(|((_, spec), _)| spec.param.is_none()).map(|(_, value)| value);
        Some(Problem::new(code, reason).level(level).value(&join(from_file)))
    };
    let no_row = |level, code, remedy| problem(level, code, "no row", remedy);
    match (found, reference.missing) {
        (Match::One(_), _) | (Match::None, OnMissing::Null | OnMissing::Create | OnMissing::Ignore) => None,
        (Match::Several, _) => {
            problem(Level::Reject, Code::Ambiguous, "more than one row", "match on columns that are unique")
        }
        (_, OnMissing::Reject) => no_row(Level::Reject, Code::NotFound, "correct the value, or load that row first"),
        (_, OnMissing::Unmapped) => no_row(Level::Unmapped, Code::NotFound, "add that row, then run the unmapped file"),
        (_, OnMissing::Report) => no_row(Level::Unresolved, Code::Unresolved, "load it, then run --pass relations"),
    }
}

fn condition(column: &str, value: &Value) -> String {
    if value.is_null() { format!("no {column}") } else { format!("{column} '{value}'") }
}
