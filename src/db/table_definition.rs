//! What a table is to gain.

use super::table_info::{Column, ColumnId, Index, TableInfo};

/// The table itself if it is new, its new columns, and these indexes.
pub struct TableDefinition<'a> {
    pub table: &'a TableInfo,
    pub indexes: Vec<NewIndex>,
    pub stores_unicode: bool,
}

pub struct NewIndex {
    pub index: Index,
    /// For the unique index of a key: the columns in which null equals null.
    pub nullable_key: Option<Vec<ColumnId>>,
}

impl TableDefinition<'_> {
    pub fn new_columns(&self) -> impl Iterator<Item = (ColumnId, &Column)> {
        self.table.columns.iter().enumerate().filter(|(_, column)| column.is_new)
    }
}
