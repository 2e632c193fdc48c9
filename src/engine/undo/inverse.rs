//! The statement that takes back another.

use crate::common::DbResult;
use crate::db::{DbTransaction, ReferenceKind, Schema, TableInfo, is_written_table};
use crate::ledger::Counts;
use crate::ledger::journal::{Action, CellChange, Recorder, Row, RowImage, TableChange};
use crate::model::Value;

/// Takes back some of a statement's rows, and tells how many the database changed.
pub fn write(
    tx: &mut DbTransaction<'_>,
    recorder: &mut Recorder<'_>,
    db_table: &TableInfo,
    change: &TableChange,
    rows: &[Row],
) -> DbResult<usize> {
    let mut inverse = TableChange::new(change.table, change.action.inverse(), &change.by, &change.key);
    inverse.columns.clone_from(&change.columns);
    inverse.is_shared = change.is_shared;
    let written = match inverse.action {
        Action::Delete => {
            let mut distinct: Vec<&Row> = rows.iter().collect();
            distinct.sort_by_key(|row| &row.lookup_key);
            distinct.dedup_by_key(|row| &row.lookup_key);
            let keys: Vec<&Value> = distinct.iter().flat_map(|row| &row.lookup_key).collect();
            let record_indexes: Vec<_> = distinct.iter().map(|row| row.record_index).collect();
            recorder.add_deletions(tx, inverse, &change.by, &keys, &record_indexes)?;
            return tx.delete(db_table, &change.by, &keys);
        }
        Action::Insert => tx.insert(db_table, &change.columns, &rows.iter().flat_map(values).collect::<Vec<_>>())?,
        Action::Update if rows.iter().all(|row| row.cells().is_empty()) => {
            recorder.add(TableChange { rows: rows.into(), ..inverse });
            return Ok(0);
        }
        Action::Update => {
            let keys: Vec<&Value> = rows.iter().flat_map(|row| &row.lookup_key).collect();
            let old_values = rows.iter().map(|row| row.cells().iter().map(|cell| (cell.column, &cell.old)).collect());
            tx.update(db_table, &change.by, &keys, &old_values.collect::<Vec<_>>())?
        }
    };
    inverse.rows = rows.iter().map(|row| invert(change, row)).collect();
    recorder.add_written(tx, inverse, false)?;
    Ok(written)
}

/// Counts what [`write`] did.
pub fn count(counts: &mut Counts, schema: &Schema, change: &TableChange, rows: &[Row], written: i64) {
    if is_written_table(&schema.db_tables[change.table].name) {
        return;
    }
    let outgoing = schema.bound_references.iter().filter(|reference| reference.referrer == change.table);
    let of_kind = |kind| outgoing.clone().filter(move |reference| reference.kind == kind);
    for cell in rows.iter().flat_map(Row::cells) {
        if of_kind(ReferenceKind::Ref).any(|reference| reference.columns == [cell.column]) {
            counts.relations.count_change(&cell.new, &cell.old);
        }
    }
    let table = counts.tables.entry(schema.db_tables[change.table].name.to_string()).or_default();
    let (table_rows, links) = match change.action {
        Action::Insert => (&mut table.deleted, &mut counts.relations.removed),
        Action::Update => (&mut table.updated, &mut counts.relations.updated),
        Action::Delete => (&mut table.inserted, &mut counts.relations.added),
    };
    *table_rows += written;
    if of_kind(ReferenceKind::Link).next().is_some() {
        *links += written;
    }
}

fn values(row: &Row) -> &[Value] {
    if let RowImage::Whole(values) = &row.image { values } else { &[] }
}

fn invert(change: &TableChange, row: &Row) -> Row {
    let mut inverted = row.clone();
    for CellChange { old, new, .. } in inverted.cells_mut() {
        std::mem::swap(old, new);
    }
    // A row without any key is found by all its values, so its lookup key changes with them.
    for (&column, part) in change.by.iter().zip(&mut inverted.lookup_key) {
        if let Some(cell) = row.cells().iter().find(|cell| cell.column == column) {
            part.clone_from(&cell.old);
        }
    }
    inverted
}
