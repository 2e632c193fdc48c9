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
    let (level, code, count, remedy) = match (found, reference.missing) {
        (Match::One(_), _) | (Match::None, OnMissing::Null | OnMissing::Create | OnMissing::Ignore) => return None,
        (Match::Several, _) => {
            (Level::Reject, Code::Ambiguous, "more than one row", "match on columns that are unique")
        }
        (_, OnMissing::Reject) => {
            (Level::Reject, Code::NotFound, "no row", "correct the value, or load that row first")
        }
        (_, OnMissing::Unmapped) => {
            (Level::Unmapped, Code::NotFound, "no row", "add that row, then run the unmapped file")
        }
        (_, OnMissing::Report) => (Level::Unresolved, Code::Unresolved, "no row", "load it, then run --pass relations"),
    };
    let conditions = reference.matches.iter().zip(lookup_key).map(|((column, _), value)| match value {
        Value::Null => format!("no {column}"),
        value => format!("{column} '{value}'"),
    });
    let reason =
        format!("{count} of `{}` has {}; {remedy}", reference.target, conditions.collect::<Vec<_>>().join(" and "));
    let from_file =
        reference.matches.iter().zip(lookup_key).filter(|((_, spec), _)| spec.param.is_none()).map(|(_, value)| value);
    Some(Problem::new(code, reason).level(level).value(&join(from_file)))
}
