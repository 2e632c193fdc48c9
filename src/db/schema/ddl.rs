//! The SQL that creates the missing tables, and extends those that impex made. Nothing is ever dropped.
//!
//! The tables have no NOT NULL, length or foreign key: the descriptor's rules hold while it is run, and may change.

use super::Schema;
use crate::db::backend::Backend;
use crate::db::table_info::{ColumnId, Index, KEY_INDEX_PREFIX, TableInfo};
use crate::descriptor::{Pipeline, Table};

/// Adds the statements to the schema, and the indexes that they create to its tables.
pub fn define(schema: &mut Schema, pipeline: &Pipeline, backend: &dyn Backend) {
    let Schema { db_tables, column_maps, targets, written, statements, .. } = schema;
    for (id, db_table) in db_tables.iter_mut().enumerate() {
        let mut builder = DdlBuilder { db_table, backend, statements };
        builder.add_columns();
        let tables: Vec<_> = pipeline.tables.iter().zip(&*column_maps).filter(|(_, map)| map.db_table == id).collect();
        let targets: Vec<_> = targets.iter().flatten().filter(|target| target.db_table == id).collect();
        match (tables.first(), targets.first()) {
            _ if !builder.db_table.is_new => {}
            (Some((table, map)), _) => {
                builder.add_key(&map.key, !table.key.is_empty(), &nullable_key(table, &map.fields))
            }
            (None, Some(target)) => builder.add_key(&target.matches, true, &target.matches),
            (None, None) => builder.add_key(&Vec::from_iter(written.map(|written| written.row_hash)), true, &[]),
        }
        for (field, &column) in tables.iter().flat_map(|(table, map)| table.fields.iter().zip(&map.fields)) {
            if let Some(reference) = field.reference.as_ref().filter(|_| builder.db_table.columns[column].is_new) {
                builder.add_index(&[column], reference.exclusive);
            }
        }
        if builder.db_table.is_own() {
            for &column in tables.iter().flat_map(|(_, map)| &map.compared) {
                builder.add_index(&[column], false);
            }
        }
        for target in targets {
            if target.matches.iter().any(|&column| builder.db_table.columns[column].is_new) {
                builder.add_index(&target.matches, false);
            }
        }
    }
}

/// Describes what is new. A database that lacks a character would refuse the statement.
pub fn add_comments(Schema { db_tables, statements, .. }: &mut Schema, backend: &dyn Backend, stores_unicode: bool) {
    for table in db_tables {
        let own = table.is_new.then_some((None, &table.comment));
        let columns = table.columns.iter().filter(|column| column.is_new);
        for (column, text) in own.into_iter().chain(columns.map(|column| (Some(&*column.name), &column.comment))) {
            if !text.is_empty() && (stores_unicode || text.is_ascii()) {
                statements.extend(backend.comment(&table.name, column, text));
            }
        }
    }
}

/// The columns of a record's key that may be null. A list's rows need no such guard, since they are written together.
fn nullable_key(table: &Table, fields: &[ColumnId]) -> Vec<ColumnId> {
    let optional = table.key.iter().filter(|&&field| !table.fields[field].required).map(|&field| fields[field]);
    if table.parent.is_none() && table.key.len() > 1 { optional.collect() } else { Vec::new() }
}

struct DdlBuilder<'a> {
    db_table: &'a mut TableInfo,
    backend: &'a dyn Backend,
    statements: &'a mut Vec<String>,
}

impl DdlBuilder<'_> {
    fn add_columns(&mut self) {
        let table = self.backend.quote_table(&self.db_table.name);
        let new_columns = self.db_table.columns.iter().enumerate().filter(|(_, column)| column.is_new);
        let definitions = new_columns.map(|(id, column)| {
            let definition = match column.is_generated {
                true => self.backend.id_definition(),
                false if self.db_table.primary_key == [id] => &format!("{} PRIMARY KEY", column.type_name),
                false => &column.type_name,
            };
            format!("{} {definition}", self.backend.quote(&column.name))
        });
        if self.db_table.is_new {
            self.statements.push(format!("CREATE TABLE {table} ({})", definitions.collect::<Vec<_>>().join(", ")));
        } else {
            self.statements.extend(definitions.map(|column| format!("ALTER TABLE {table} ADD COLUMN {column}")));
        }
    }

    fn add_key(&mut self, columns: &[ColumnId], is_unique: bool, nullable: &[ColumnId]) {
        let name = self.db_table.index_name(KEY_INDEX_PREFIX, &[]);
        let index = Index { name, columns: columns.into(), is_unique, is_partial: false };
        if is_unique {
            self.statements.extend(self.backend.create_key_index(self.db_table, &index, nullable));
        } else {
            self.statements.push(self.backend.create_index(self.db_table, &index));
        }
        self.db_table.indexes.push(index);
    }

    /// Lets references find their targets, and deletions find what points at them.
    fn add_index(&mut self, columns: &[ColumnId], is_unique: bool) {
        let serves = |index: &Index| {
            index.columns.get(..columns.len()).is_some_and(|first| columns.iter().all(|column| first.contains(column)))
        };
        if !is_unique && (self.db_table.indexes.iter().any(serves) || self.db_table.primary_key == columns) {
            return;
        }
        let name = self.db_table.index_name("impex_by_", columns);
        let index = Index { name, columns: columns.into(), is_unique, is_partial: columns.len() == 1 };
        self.statements.push(self.backend.create_index(self.db_table, &index));
        self.db_table.indexes.push(index);
    }
}
