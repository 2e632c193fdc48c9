//! The rows of one statement, each with the position of its record in the batch.

use crate::descriptor::Table;
use crate::ledger::journal::RecordIndex;
use crate::model::{NULL, Value};
use crate::plan::StoredRow;

#[derive(Clone, Copy)]
pub struct NewRow<'a> {
    pub record_index: RecordIndex,
    /// The identity of its parent.
    pub parent: &'a [Value],
    pub values: &'a [Option<Value>],
    /// Whether it may take an exclusive target from another row.
    pub displaces: bool,
    pub has_children: bool,
}

pub struct ChangedRow<'a> {
    pub record_index: RecordIndex,
    pub parent: &'a [Value],
    pub stored: &'a StoredRow,
    pub fields: &'a [(usize, Value)],
    /// Whether the change marks it as deleted.
    pub is_deletion: bool,
}

pub struct DeletedRow<'a> {
    pub record_index: RecordIndex,
    pub stored: &'a StoredRow,
}

impl<'a> NewRow<'a> {
    /// With its parent's identity in front.
    pub fn key(self, table: &'a Table) -> impl Iterator<Item = &'a Value> {
        self.parent.iter().chain(table.key.iter().map(move |&field| self.values[field].as_ref().unwrap_or(&NULL)))
    }
}

/// Stands for the id of a row that a lookup has yet to create. No file can give this value, since it holds a NUL.
pub fn placeholder(number: usize) -> Value {
    Value::from(&*format!("\0{number}"))
}

pub fn is_placeholder(value: &Value) -> bool {
    matches!(value, Value::Text(text) if text.starts_with('\0'))
}
