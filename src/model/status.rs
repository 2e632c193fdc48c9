//! The status of a run.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Submitted, and waiting for a worker.
    Pending,
    /// A worker has taken it, and is fetching its files.
    Queued,
    Running,
    Success,
    /// Something was refused, held, left unresolved, or omitted for want of a valid mode.
    Partial,
    Failed,
    /// Its process died. The ledger still says `running`.
    Crashed,
    Cancelled,
    /// It has tripped a guard, and written nothing.
    Held,
}

impl Status {
    /// Whether it has yet to end.
    pub(crate) fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Queued | Self::Running)
    }

    /// Whether there is nothing left to resume.
    pub(crate) fn is_complete(self) -> bool {
        matches!(self, Self::Success | Self::Partial | Self::Held)
    }
}
