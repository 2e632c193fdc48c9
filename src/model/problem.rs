//! What is wrong with a record: one line of the errors file.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use super::{Outcome, ValueError};

/// What a problem does to its record.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    Reject,
    /// Sets the record aside, apart from the rejects.
    Unmapped,
    /// Leaves one reference as it was stored.
    Unresolved,
    Warn,
    /// Sets the record aside for review, if it would change something.
    Hold,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    Malformed,
    Missing,
    InvalidValue,
    TooLong,
    DoesNotFit,
    InvalidMode,
    Expression,
    Rule,
    Repeated,
    NotFound,
    Ambiguous,
    Unresolved,
    Exists,
    NotStored,
    StillNeeded,
    Taken,
    Database,
    Asset,
    Conflict,
    Extension,
    Schema,
}

/// Longer values are truncated in messages; the reject file has them whole.
const MAX_VALUE_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub level: Level,
    pub code: Code,
    /// Where the value stands, if that is known better than where the record starts.
    pub line: Option<u32>,
    pub table: String,
    pub field: String,
    pub value: String,
    /// The cause, then the remedy.
    pub reason: String,
}

impl Problem {
    pub fn new(code: Code, reason: impl Into<String>) -> Box<Self> {
        let (table, field, value) = Default::default();
        Box::new(Self { level: Level::Reject, code, line: None, table, field, value, reason: reason.into() })
    }

    pub fn missing() -> Box<Self> {
        Self::new(Code::Missing, "a value is required; fill it in, or give the field a `default`")
    }

    pub fn invalid(error: &ValueError, text: &str) -> Box<Self> {
        use ValueError::*;
        let code = match error {
            Not(_) | Nul | MaybeNull | MixedCurrencies | RepeatedMember(_) | TooDeep(_) => Code::InvalidValue,
            UnclearTime | UnclearNumber | UnclearDate | UnclearYear => Code::InvalidValue,
            TooLong { .. } | TooManyBytes { .. } => Code::TooLong,
            TooManyPlaces(_) | OutOfRange | Inexact | Retyped | LackingCharacter(_) => Code::DoesNotFit,
        };
        Self::new(code, error.to_string()).value(text)
    }

    pub fn level(mut self: Box<Self>, level: Level) -> Box<Self> {
        self.level = level;
        self
    }

    /// Keeps a line that is already set, which is the more exact one.
    pub fn line(mut self: Box<Self>, line: u32) -> Box<Self> {
        self.line.get_or_insert(line);
        self
    }

    pub fn at(mut self: Box<Self>, table: &str, field: &str) -> Box<Self> {
        self.table = table.into();
        self.field = field.into();
        self
    }

    pub fn value(mut self: Box<Self>, value: &str) -> Box<Self> {
        self.value = match value.char_indices().nth(MAX_VALUE_CHARS) {
            Some((end, _)) => format!("{}…", &value[..end]),
            None => value.into(),
        };
        self
    }

    /// Whether the record is not loaded because of this.
    pub fn refuses(&self) -> bool {
        matches!(self.level, Level::Reject | Level::Unmapped)
    }
}

/// The outcome that problems force. A reject beats a record that is merely unmapped.
pub fn refusal(problems: &[Problem]) -> Option<Outcome> {
    let any = |level| problems.iter().any(|problem| problem.level == level);
    if any(Level::Reject) { Some(Outcome::Rejected) } else { any(Level::Unmapped).then_some(Outcome::Unmapped) }
}
