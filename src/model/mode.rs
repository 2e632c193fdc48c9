//! The names of the six modes and of their outcomes. [`crate::plan`] has what they mean.

crate::common::words! {
    /// How a record meets its stored counterpart.
    pub enum Mode {
        Ignore = "IGNORE",
        Initial = "INITIAL",
        Update = "UPDATE",
        Replace = "REPLACE",
        Omit = "OMIT",
        Delete = "DELETE",
    }
}

crate::common::words! {
    /// What became of a record. Each has exactly one.
    #[non_exhaustive]
    pub enum Outcome {
        Inserted = "inserted",
        Updated = "updated",
        Unchanged = "unchanged",
        Deleted = "deleted",
        Ignored = "ignored",
        Omitted = "omitted",
        Unmapped = "unmapped",
        Rejected = "rejected",
    }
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
