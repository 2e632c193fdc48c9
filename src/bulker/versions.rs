//! Makes sure that what a batch overwrites is still as it was read, whoever else writes to the table.
//!
//! Locking all that is read would write to every unchanged row. So an UPDATE names each row's version instead, and
//! misses a row that another has changed. Where that does not serve, the rows to change are locked beforehand.

use crate::common::DbResult;
use crate::db::{BoundPipeline, BoundTable, DbTransaction, ROW_VERSION};
use crate::model::Value;
use crate::plan::{Action, Change, StoredRow};

/// Whether the rows to update are locked beforehand: a trigger changes versions, and a lone record has to know why.
pub fn locks_updates(pipeline: &BoundPipeline, is_alone: bool) -> bool {
    is_alone || pipeline.schema.db_tables.iter().any(|table| table.has_triggers)
}

/// Locks the rows to delete, and perhaps those to update. False if one has changed since it was read.
pub fn lock(
    pipeline: &BoundPipeline,
    tx: &mut DbTransaction<'_>,
    changes: &[Change<'_>],
    is_alone: bool,
) -> DbResult<bool> {
    if !pipeline.schema.db_tables.iter().any(|table| tx.has_row_versions(table)) {
        return Ok(true);
    }
    let locks_updates = locks_updates(pipeline, is_alone);
    let mut by_table: Vec<Vec<&StoredRow>> = vec![Vec::new(); pipeline.tables.len()];
    for change in changes {
        change.walk(&mut |Change { table, action, .. }| match action {
            Action::Update { stored, fields } if locks_updates && !fields.is_empty() => by_table[*table].push(stored),
            Action::Delete { stored } => by_table[*table].push(stored),
            _ => {}
        });
    }
    for (id, rows) in by_table.iter().enumerate() {
        let BoundTable { column_map, db_table, .. } = pipeline.table(id);
        if !tx.has_row_versions(db_table) {
            continue;
        }
        let keys: Vec<&Value> = rows.iter().flat_map(|row| &row.identity).collect();
        let mut is_current = vec![false; rows.len()];
        tx.fetch_locked(db_table, column_map.identity(), &keys, &[ROW_VERSION], &mut |row, version| {
            is_current[row] |= version[0] == rows[row].version;
        })?;
        if is_current.contains(&false) {
            return Ok(false);
        }
    }
    Ok(true)
}
