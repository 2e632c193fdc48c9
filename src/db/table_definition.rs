//! What a table is to gain, and the standard SQL for that.

use super::backend::Backend;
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

    pub fn statements<B: Backend + ?Sized>(&self, backend: &B) -> Vec<String> {
        let Self { table, indexes, .. } = self;
        let mut statements = self.add_columns(backend);
        for NewIndex { index, nullable_key } in indexes {
            match nullable_key {
                Some(nullable) => statements.extend(backend.create_key_index(table, index, nullable)),
                None => statements.push(backend.create_index(table, index)),
            }
        }
        let own = table.is_new.then_some((None, &table.comment));
        let columns = self.new_columns().map(|(_, column)| (Some(&*column.name), &column.comment));
        for (column, text) in own.into_iter().chain(columns) {
            // A database that lacks a character would refuse the statement.
            if !text.is_empty() && (self.stores_unicode || text.is_ascii()) {
                statements.extend(backend.comment(&table.name, column, text));
            }
        }
        statements
    }

    fn add_columns<B: Backend + ?Sized>(&self, backend: &B) -> Vec<String> {
        let name = backend.quote_table(&self.table.name);
        let definitions = self.new_columns().map(|(id, column)| {
            let definition = match column.is_generated {
                true => backend.id_definition(),
                false if self.table.primary_key == [id] => &format!("{} PRIMARY KEY", column.type_name),
                false => &column.type_name,
            };
            format!("{} {definition}", backend.quote(&column.name))
        });
        match self.table.is_new {
            true => vec![format!("CREATE TABLE {name} ({})", definitions.collect::<Vec<_>>().join(", "))],
            false => definitions.map(|column| format!("ALTER TABLE {name} ADD COLUMN {column}")).collect(),
        }
    }
}
