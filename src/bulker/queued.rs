//! A record of a commit. It stays packed until its batch is written, and each attempt unpacks it anew.

use crate::common::DbResult;
use crate::context::{Header, PackedRecord};
use crate::model::{Outcome, Problem};
use crate::plan::Record;

pub struct QueuedRecord<'p> {
    pub packed: PackedRecord<'p>,
    /// A copy, since a commit's records do not fit into the processor's cache.
    pub header: Header,
    pub sort_key: SortKey,
    /// Whether a later record has deleted it.
    pub is_ignored: bool,
    /// Why the database has refused a commit of it alone.
    pub refusal: Option<Box<Problem>>,
}

/// A record's place in the order of writing.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey {
    /// Its dependency level.
    pub level: u32,
    pub table: u32,
    /// The start of its key, since in key order each page of the key's index is touched once. Or else its position.
    pub within_table: [u64; 2],
}

impl<'p> QueuedRecord<'p> {
    pub fn new(packed: PackedRecord<'p>) -> Self {
        Self { packed, header: packed.header(), sort_key: SortKey::default(), is_ignored: false, refusal: None }
    }

    pub fn number(&self) -> u64 {
        self.header.number
    }

    pub fn has_early_outcome(&self) -> bool {
        self.is_ignored || self.refusal.is_some() || self.header.has_early_outcome()
    }

    pub fn unpack(&self) -> DbResult<Record> {
        let mut record = self.packed.unpack()?;
        if self.is_ignored {
            record.early_outcome.get_or_insert(Outcome::Ignored);
        }
        if let Some(problem) = &self.refusal {
            record.early_outcome = Some(Outcome::Rejected);
            record.problems.push(Problem::clone(problem));
        }
        Ok(record)
    }
}
