//! A row as the export reads it.

use crate::model::{Key, Value};

pub struct StoredRow {
    /// One for each stored field, and then the id.
    pub values: Vec<Value>,
    pub identity: Key,
    /// For each reference that has a target, its field and the values that it is matched on.
    pub targets: Vec<(usize, Key)>,
    /// One for each child table.
    pub lists: Vec<Vec<StoredRow>>,
    /// False for a record that is read only for the sake of those nested in it.
    pub is_selected: bool,
}

impl StoredRow {
    pub fn target(&self, field: usize) -> Option<&Key> {
        self.targets.iter().find(|(other, _)| *other == field).map(|(_, target)| target)
    }

    /// What a reference matches on stands in for it.
    pub fn key<'a>(&'a self, fields: &'a [usize]) -> impl Iterator<Item = &'a Value> {
        let parts = |&field| self.target(field).map_or(std::slice::from_ref(&self.values[field]), Key::as_slice);
        fields.iter().flat_map(parts)
    }
}
