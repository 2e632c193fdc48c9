//! The names of the six modes and of their outcomes. [`crate::plan`] has what they mean.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

/// How a record meets its stored counterpart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Mode {
    Ignore,
    Initial,
    Update,
    Replace,
    Omit,
    Delete,
}

/// What became of a record. Each has exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    Inserted,
    Updated,
    Unchanged,
    Deleted,
    Ignored,
    Omitted,
    Unmapped,
    Rejected,
    /// Set aside until a person has decided.
    Held,
}

impl Outcome {
    /// Whether the database now has what the record says.
    pub(crate) fn is_loaded(self) -> bool {
        matches!(self, Self::Inserted | Self::Updated | Self::Unchanged)
    }

    pub(crate) fn is_refused(self) -> bool {
        matches!(self, Self::Rejected | Self::Unmapped)
    }
}
