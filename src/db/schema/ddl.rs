//! The SQL that creates the missing tables, and extends those that impex made. Nothing is ever dropped.
//!
//! The tables have no NOT NULL, length or foreign key: the descriptor's rules hold while it is run, and may change.

use super::Schema;
use crate::db::backend::Backend;
use crate::db::table_definition::{NewIndex, TableDefinition};
use crate::db::table_info::{ColumnId, Index, KEY_INDEX_PREFIX, TableInfo};
use crate::descriptor::{Pipeline, Table};

/// Adds the statements to the schema, and the indexes that they create to its tables.
pub fn define(schema: &mut Schema, pipeline: &Pipeline, backend: &dyn Backend, stores_unicode: bool) {
    let Schema { db_tables, column_maps, targets, written, statements, .. } = schema;
    for (id, db_table) in db_tables.iter_mut().enumerate() {
        let mut builder = IndexBuilder { db_table, indexes: Vec::new() };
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
        let IndexBuilder { db_table: table, indexes } = builder;
        statements.extend(backend.define_table(&TableDefinition { table, indexes, stores_unicode }));
    }
}

/// The columns of a record's key that may be null. A list's rows need no such guard, since they are written together.
fn nullable_key(table: &Table, fields: &[ColumnId]) -> Vec<ColumnId> {
    let optional = table.key.iter().filter(|&&field| !table.fields[field].required).map(|&field| fields[field]);
    if table.parent.is_none() && table.key.len() > 1 { optional.collect() } else { Vec::new() }
}

struct IndexBuilder<'a> {
    db_table: &'a mut TableInfo,
    indexes: Vec<NewIndex>,
}

impl IndexBuilder<'_> {
    fn add_key(&mut self, columns: &[ColumnId], is_unique: bool, nullable: &[ColumnId]) {
        let name = self.db_table.index_name(KEY_INDEX_PREFIX, &[]);
        let index = Index { name, columns: columns.into(), is_unique, is_partial: false };
        self.add(NewIndex { index, nullable_key: is_unique.then(|| nullable.into()) });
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
        self.add(NewIndex { index, nullable_key: None });
    }

    fn add(&mut self, new: NewIndex) {
        self.db_table.indexes.push(new.index.clone());
        self.indexes.push(new);
    }
}
