//! The status of a run.

crate::common::words! {
    /// Where a run stands.
    #[non_exhaustive]
    pub enum Status {
        /// Submitted, and waiting for a worker.
        Pending = "pending",
        /// A worker has taken it, and is fetching its files.
        Queued = "queued",
        Running = "running",
        Success = "success",
        /// Something was refused, left unresolved, or omitted for want of a valid mode.
        Partial = "partial",
        Failed = "failed",
        /// Its process died. The ledger still says `running`.
        Crashed = "crashed",
        Cancelled = "cancelled",
    }
}

impl Status {
    /// Whether it has yet to end.
    pub(crate) fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Queued | Self::Running)
    }

    /// Whether there is nothing left to resume.
    pub(crate) fn is_complete(self) -> bool {
        matches!(self, Self::Success | Self::Partial)
    }
}
