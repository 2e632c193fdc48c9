//! What a binding shows of the tables that is no mistake, and yet worth a word.

use super::Schema;
use crate::db::backend::Backend;
use crate::db::table_info::{Column, ColumnId, TableInfo};
use crate::descriptor::{IfNew, OnMissing, Pipeline};

/// Sees which keys the database guards, and notes what will cost time or records, but may be meant.
pub fn review_tables(
    Schema { db_tables, column_maps, targets, notices, .. }: &mut Schema,
    pipeline: &Pipeline,
    backend: &dyn Backend,
) {
    for (table, map) in pipeline.tables.iter().zip(column_maps) {
        let db_table @ TableInfo { name, columns, indexes, has_triggers, is_view, .. } = &db_tables[map.db_table];
        let plain = || indexes.iter().filter(|index| !index.is_partial && !index.columns.is_empty());
        let is_in_key = |columns: &[ColumnId]| columns.iter().all(|column| map.key.contains(column));
        let is_guarded = !has_triggers && !map.key.iter().any(|&id| backend.has_many_spellings(db_table, &columns[id]));
        map.has_unique_key = is_guarded && plain().any(|index| index.is_unique && is_in_key(&index.columns));
        if !is_view && !plain().any(|index| is_in_key(&index.columns[..1])) {
            let key = table.key_columns().join(", ");
            notices.push(format!("`{name}` has no index on ({key}), so finding its rows is slow; create one"));
        }
        for (id, Column { name: column, has_sequence, .. }) in columns.iter().enumerate() {
            if *has_sequence && map.fields.contains(&id) {
                notices.push(format!(
                    "`{column}` of `{name}` takes its values from the file, and its sequence does not follow them; \
                     before another program inserts a row, move it on with setval"
                ));
            }
        }
        for column in unfilled(db_table, &[&*map.fields, &map.parent].concat()) {
            if table.if_new == IfNew::Insert {
                notices.push(format!(
                    "`{column}` of `{name}` is NOT NULL and no field fills it, so new rows will be refused"
                ));
            }
        }
    }
    for (_, field, reference) in pipeline.references().filter(|(.., it)| it.missing == OnMissing::Create) {
        let Some(target) = &targets[reference.index] else { continue };
        let db_table = &db_tables[target.db_table];
        for column in unfilled(db_table, &[&*target.matches, &target.creates].concat()) {
            let cause =
                format!("`{column}` of `{}` is NOT NULL, so `{}` cannot create a row", db_table.name, field.name);
            notices.push(format!("{cause}; give it a value in `create`"));
        }
    }
}

/// The columns that a new row needs, and that neither the pipeline nor the database fills.
fn unfilled<'t>(db_table: &'t TableInfo, filled: &[ColumnId]) -> Vec<&'t str> {
    let is_unfilled = |(id, column): &(ColumnId, &Column)| {
        column.not_null && column.default.is_none() && !column.is_generated && !filled.contains(id)
    };
    let columns = db_table.columns.iter().enumerate().filter(|_| !db_table.has_triggers);
    columns.filter(is_unfilled).map(|(_, column)| column.name.as_str()).collect()
}
