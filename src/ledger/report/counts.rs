//! What a run did, in numbers. A commit's counts are a difference, which may take a record from one count to another.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::scorecard::Scorecard;
use crate::common::Tally;
use crate::descriptor::TableName;
use crate::model::{Outcome, Value};

/// Declares a struct of counts that can be added up and listed.
macro_rules! counts {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        #[non_exhaustive]
        pub struct $name { $($(#[$doc])* pub $field: i64,)+ }

        impl $name {
            fn add(&mut self, other: &Self) {
                $(self.$field += other.$field;)+
            }

            pub(crate) fn named(&self) -> Vec<(&'static str, i64)> {
                vec![$((stringify!($field), self.$field)),+]
            }
        }
    };
}

counts!(
    /// What became of a run's records. `read` is the sum of the others.
    Records { read, inserted, updated, unchanged, deleted, ignored, omitted, unmapped, rejected, held }
);

counts!(
    /// Link rows and `ref` columns.
    Relations {
        added,
        updated,
        removed,
        unresolved,
        /// Unresolved under `missing = "ignore"`.
        ignored,
        /// Records whose relations were refused.
        rejected,
    }
);

counts!(Rows { inserted, updated, deleted });

counts!(Assets { fetched, current, failed });

counts!(ReviewCounts {
    /// The held records that did not wait already.
    new,
    /// The records that were ignored, since a person had discarded the same.
    discarded,
    /// The records of an approval that would change more than was shown.
    not_shown,
});

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub records: Records,
    pub relations: Relations,
    pub tables: BTreeMap<String, Rows>,
    /// By table, the updated rows that were soft-deleted until then.
    #[serde(skip_serializing_if = "Tally::is_empty")]
    pub restored: Tally,
    pub assets: Assets,
    pub review: ReviewCounts,
    pub scorecard: Scorecard,
    pub warnings: i64,
    /// Records and rows that were omitted because their mode is invalid.
    pub invalid_modes: i64,
    /// Stored records that no input named and that were deleted, or that something still needs.
    pub pruned: i64,
    pub not_pruned: i64,
    pub exported: i64,
}

impl Counts {
    pub fn add(&mut self, other: &Self) {
        self.records.add(&other.records);
        self.relations.add(&other.relations);
        for (name, rows) in &other.tables {
            self.tables.entry(name.clone()).or_default().add(rows);
        }
        self.restored.merge(&other.restored);
        self.assets.add(&other.assets);
        self.review.add(&other.review);
        self.scorecard.add(&other.scorecard);
        self.warnings += other.warnings;
        self.invalid_modes += other.invalid_modes;
        self.pruned += other.pruned;
        self.not_pruned += other.not_pruned;
        self.exported += other.exported;
    }

    pub fn has_written(&self) -> bool {
        self.tables.values().any(|rows| *rows != Rows::default()) || self.relations != Relations::default()
    }

    /// Whether its records were omitted or refused, but for those that it had no use for.
    pub fn has_applied_nothing(&self) -> bool {
        let Records { read, omitted, ignored, .. } = self.records;
        let left_out = omitted + self.records.refused();
        left_out > 0 && left_out + if omitted > 0 { ignored } else { 0 } == read && !self.has_written()
    }

    pub fn table(&mut self, name: &TableName) -> &mut Rows {
        self.tables.entry(name.to_string()).or_default()
    }

    /// Whether something in the input was refused, held or left unresolved.
    pub fn has_errors(&self) -> bool {
        self.has_rejects() || self.records.held > 0
    }

    pub fn has_rejects(&self) -> bool {
        self.records.refused() + self.relations.unresolved + self.relations.rejected + self.not_pruned > 0
    }

    /// Takes back all that was written. Those records get another outcome.
    pub fn roll_back(&mut self, outcome: Outcome) {
        let Records { read, inserted, updated, deleted, held, .. } = self.records;
        let taken_back = inserted + updated + deleted + held;
        self.records =
            Records { read: read - taken_back, inserted: 0, updated: 0, deleted: 0, held: 0, ..self.records };
        self.records.count(outcome, taken_back);
        self.review.new = 0;
        self.relations = Relations { added: 0, updated: 0, removed: 0, ..self.relations };
        for rows in self.tables.values_mut() {
            *rows = Rows::default();
        }
        self.pruned = 0;
        self.restored = Tally::default();
        self.scorecard.changes = Tally::default();
    }
}

impl Relations {
    /// Counts the change of a `ref`.
    pub fn count_change(&mut self, old: &Value, new: &Value) {
        match (old.is_null(), new.is_null()) {
            (true, _) => self.added += 1,
            (_, true) => self.removed += 1,
            _ => self.updated += 1,
        }
    }
}

impl Records {
    pub(crate) fn refused(&self) -> i64 {
        self.rejected + self.unmapped
    }

    /// Keeps `read` the sum of the others.
    pub(crate) fn count(&mut self, outcome: Outcome, records: i64) {
        let count = match outcome {
            Outcome::Inserted => &mut self.inserted,
            Outcome::Updated => &mut self.updated,
            Outcome::Unchanged => &mut self.unchanged,
            Outcome::Deleted => &mut self.deleted,
            Outcome::Ignored => &mut self.ignored,
            Outcome::Omitted => &mut self.omitted,
            Outcome::Unmapped => &mut self.unmapped,
            Outcome::Rejected => &mut self.rejected,
            Outcome::Held => &mut self.held,
        };
        *count += records;
        self.read += records;
    }
}
