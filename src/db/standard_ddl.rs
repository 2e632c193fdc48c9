//! Tables, indexes and comments with a statement for each, where a transaction holds them together.

use super::backend::Backend;
use super::table_definition::{NewIndex, TableDefinition};
use super::table_info::{ColumnId, Index, TableInfo};
use crate::descriptor::TableName;

pub trait StandardDdl: Backend {
    /// A partial index leaves out the rows in which its column is null.
    fn create_index(&self, table: &TableInfo, index: &Index) -> String {
        let unique = if index.is_unique { "UNIQUE " } else { "" };
        let columns = self.quote_columns(table, &index.columns);
        let condition = if index.is_partial { format!(" WHERE {columns} IS NOT NULL") } else { String::new() };
        let name = self.quote(&index.name);
        format!("CREATE {unique}INDEX {name} ON {} ({columns}){condition}", self.quote_table(&table.name))
    }

    /// The statements for a unique index under which null equals null in the `nullable` columns.
    fn create_key_index(&self, table: &TableInfo, index: &Index, nullable: &[ColumnId]) -> Vec<String>;

    /// The statement that describes a table, or one of its columns. None where the database keeps no comments.
    fn comment(&self, _table: &TableName, _column: Option<&str>, _text: &str) -> Option<String> {
        None
    }

    fn statements(&self, definition: &TableDefinition<'_>) -> Vec<String> {
        let TableDefinition { table, indexes, stores_unicode } = definition;
        let mut statements = self.add_columns(definition);
        for NewIndex { index, nullable_key } in indexes {
            match nullable_key {
                Some(nullable) => statements.extend(self.create_key_index(table, index, nullable)),
                None => statements.push(self.create_index(table, index)),
            }
        }
        let own = table.is_new.then_some((None, &table.comment));
        let columns = definition.new_columns().map(|(_, column)| (Some(&*column.name), &column.comment));
        for (column, text) in own.into_iter().chain(columns) {
            // A database that lacks a character would refuse the statement.
            if !text.is_empty() && (*stores_unicode || text.is_ascii()) {
                statements.extend(self.comment(&table.name, column, text));
            }
        }
        statements
    }

    fn add_columns(&self, definition: &TableDefinition<'_>) -> Vec<String> {
        let name = self.quote_table(&definition.table.name);
        let definitions = definition.new_columns().map(|(id, column)| {
            let type_name = match column.is_generated {
                true => self.id_definition(),
                false if definition.table.primary_key == [id] => &format!("{} PRIMARY KEY", column.type_name),
                false => &column.type_name,
            };
            format!("{} {type_name}", self.quote(&column.name))
        });
        match definition.table.is_new {
            true => vec![format!("CREATE TABLE {name} ({})", definitions.collect::<Vec<_>>().join(", "))],
            false => definitions.map(|column| format!("ALTER TABLE {name} ADD COLUMN {column}")).collect(),
        }
    }
}
