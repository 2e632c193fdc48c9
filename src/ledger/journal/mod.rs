//! What a run changed, row by row. History, previews and undo all read it.
//!
//! A [`Page`] holds one batch's statements in their order, and commits with them. Of a new record's rows it keeps only
//! how to find them and a checksum: that is enough to see that they are as they were, and to delete them.

mod changed;
mod format;
mod key_filter;
mod recorder;
mod storage;
pub mod stream;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use crate::db::{ColumnId, DbTableId};
use crate::model::{Key, Kind, Outcome, Value};

pub use changed::{ChangedRecords, Reach};
pub use format::checksum;
pub use recorder::{JournalDetail, Recorder};
pub use storage::{After, FoundPage, add, add_marker, candidates, clear, pages, pages_after, read, read_if_contains};

/// An index into [`Page::records`].
pub type RecordIndex = u32;

/// The order of fields and variants, here and below, is the stored format.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Page {
    /// What each [`DbTableId`] and [`ColumnId`] on this page stands for.
    pub tables: Vec<Table>,
    pub records: Vec<RecordHeader>,
    pub table_changes: Vec<TableChange>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    pub columns: Vec<(String, Kind)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordHeader {
    pub number: u64,
    /// The input and the line. A pruned record has none.
    pub position: Option<(u32, u32)>,
    pub table: DbTableId,
    /// Without its null parts.
    pub key: Key,
    /// None where the relation pass goes on with a record that the data pass changed.
    pub action: Option<Action>,
    /// The key's columns with their values, unless [`Self::key`] has just those of the table's natural key.
    #[serde(skip)]
    pub named_key: Option<Box<NamedKey>>,
}

pub type PageId = i64;

pub type NamedKey = Vec<(String, Value)>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
pub enum Action {
    #[serde(rename = "inserted")]
    #[strum(serialize = "inserted")]
    Insert,
    #[serde(rename = "updated")]
    #[strum(serialize = "updated")]
    Update,
    #[serde(rename = "deleted")]
    #[strum(serialize = "deleted")]
    Delete,
}

/// One statement.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct TableChange {
    pub table: DbTableId,
    pub action: Action,
    /// The columns of each row's lookup key.
    pub by: Vec<ColumnId>,
    /// The columns that people know a row by.
    pub key: Vec<ColumnId>,
    /// The columns that an insert or a delete covers.
    pub columns: Vec<ColumnId>,
    /// Whether look-ups created the rows, so that other records may have come to need them.
    pub is_shared: bool,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub record_index: RecordIndex,
    pub lookup_key: Key,
    pub image: RowImage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RowImage {
    /// All the new rows that the lookup key finds, and the sum of their checksums.
    Checksum { rows: u32, checksum: u32 },
    /// A whole row, by [`TableChange::columns`].
    Whole(Vec<Value>),
    /// An updated row's key, and what changed. Without cells it is an anchor, which only ties an id to its key.
    Changed { key: Vec<Value>, cells: Vec<CellChange> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CellChange {
    pub column: ColumnId,
    pub old: Value,
    pub new: Value,
}

impl Action {
    pub fn inverse(self) -> Self {
        match self {
            Self::Insert => Self::Delete,
            Self::Update => Self::Update,
            Self::Delete => Self::Insert,
        }
    }

    pub fn outcome(self) -> Outcome {
        match self {
            Self::Insert => Outcome::Inserted,
            Self::Update => Outcome::Updated,
            Self::Delete => Outcome::Deleted,
        }
    }
}

impl TableChange {
    pub fn new(table: DbTableId, action: Action, by: &[ColumnId], key: &[ColumnId]) -> Self {
        Self { table, action, by: by.into(), key: key.into(), columns: Vec::new(), is_shared: false, rows: Vec::new() }
    }

    pub fn lookup_keys(&self) -> Vec<&Value> {
        self.rows.iter().flat_map(|row| &row.lookup_key).collect()
    }

    pub fn holds_anchors(&self) -> bool {
        self.action == Action::Update && self.rows.iter().all(|row| row.cells().is_empty())
    }

    /// The columns that an update changed in any row, sorted.
    pub fn changed_columns(&self) -> Vec<ColumnId> {
        distinct_columns(self.rows.iter().flat_map(Row::cells))
    }
}

impl Row {
    /// Empty unless it was updated.
    pub fn cells(&self) -> &[CellChange] {
        if let RowImage::Changed { cells, .. } = &self.image { cells } else { &[] }
    }

    pub fn cells_mut(&mut self) -> &mut [CellChange] {
        if let RowImage::Changed { cells, .. } = &mut self.image { cells } else { &mut [] }
    }
}

fn distinct_columns<'a>(cells: impl Iterator<Item = &'a CellChange>) -> Vec<ColumnId> {
    let columns: BTreeSet<_> = cells.map(|cell| cell.column).collect();
    columns.into_iter().collect()
}
