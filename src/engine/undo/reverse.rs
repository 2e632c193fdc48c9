//! The statement that takes back another.

use super::check::conflict;
use super::reversal::Reversal;
use crate::common::{DbError, DbResult};
use crate::db::{DbTransaction, ReferenceKind};
use crate::ledger::journal::{Action, CellChange, RecordIndex, Recorder, Row, RowImage, TableChange};
use crate::model::{Problem, Value};

impl Reversal<'_> {
    /// Halves what the database refuses until the rows to blame stand alone.
    pub(super) fn reverse(
        &mut self,
        tx: &mut DbTransaction<'_>,
        recorder: &mut Recorder<'_>,
        table_change: &TableChange,
        rows: &[Row],
        refused: &mut Vec<(RecordIndex, Problem)>,
    ) -> DbResult<()> {
        if rows.is_empty() {
            return Ok(());
        }
        match (tx.savepoint(|tx| recorder.attempt(|recorder| self.write(tx, recorder, table_change, rows)))?, rows) {
            (Ok(written), _) => self.count(table_change, rows, written as i64),
            (Err(error @ DbError::Refused(_)), [row]) => {
                refused.push((row.record_index, *conflict(&error.to_string())))
            }
            (Err(DbError::Refused(_)), _) => {
                let (earlier, later) = rows.split_at(rows.len() / 2);
                self.reverse(tx, recorder, table_change, later, refused)?;
                self.reverse(tx, recorder, table_change, earlier, refused)?;
            }
            (Err(error), _) => return Err(error),
        }
        Ok(())
    }

    /// Tells how many rows that were.
    fn write(
        &self,
        tx: &mut DbTransaction<'_>,
        recorder: &mut Recorder<'_>,
        table_change: &TableChange,
        rows: &[Row],
    ) -> DbResult<usize> {
        let (db_table, mut inverse) = (
            &self.schema.db_tables[table_change.table],
            TableChange { action: table_change.action.inverse(), ..table_change.blank() },
        );
        if table_change.action == Action::Insert {
            let mut distinct: Vec<&Row> = rows.iter().collect();
            distinct.sort_by_key(|row| &row.lookup_key);
            distinct.dedup_by_key(|row| &row.lookup_key);
            let lookup_keys: Vec<&Value> = distinct.iter().flat_map(|row| &row.lookup_key).collect();
            recorder.add_deletions(
                tx,
                inverse,
                &table_change.by,
                &lookup_keys,
                &distinct.iter().map(|row| row.record_index).collect::<Vec<_>>(),
            )?;
            return tx.delete(db_table, &table_change.by, &lookup_keys);
        }
        inverse.rows = rows.iter().map(|row| inverted(table_change, row)).collect();
        let written = if table_change.action == Action::Delete {
            let cells = rows
                .iter()
                .flat_map(|row| if let RowImage::Whole(values) = &row.image { values.as_slice() } else { &[] });
            tx.insert(db_table, &table_change.columns, &cells.collect::<Vec<_>>())?
        } else {
            let lookup_keys: Vec<&Value> = rows.iter().flat_map(|row| &row.lookup_key).collect();
            let changes: Vec<Vec<_>> =
                rows.iter().map(|row| row.cells().iter().map(|cell| (cell.column, &cell.old)).collect()).collect();
            tx.update(db_table, &table_change.by, &lookup_keys, &changes)?
        };
        recorder.add_written(tx, inverse, false).map(|()| written)
    }

    fn count(&mut self, table_change: &TableChange, rows: &[Row], written: i64) {
        let declared_references = |kind| {
            self.schema
                .bound_references
                .iter()
                .filter(move |own| own.referrer == table_change.table && own.kind == kind)
        };
        let (table, relations) = (
            self.counts.tables.entry(self.schema.db_tables[table_change.table].name.to_string()).or_default(),
            &mut self.counts.relations,
        );
        for cell in rows
            .iter()
            .flat_map(Row::cells)
            .filter(|cell| declared_references(ReferenceKind::Ref).any(|own| own.columns == [cell.column]))
        {
            *match (&cell.new, &cell.old) {
                (Value::Null, _) => &mut relations.added,
                (_, Value::Null) => &mut relations.removed,
                _ => &mut relations.updated,
            } += 1;
        }
        let (rows, links) = match table_change.action {
            Action::Insert => (&mut table.deleted, &mut relations.removed),
            Action::Update => (&mut table.updated, &mut relations.updated),
            Action::Delete => (&mut table.inserted, &mut relations.added),
        };
        *rows += written;
        *links += if declared_references(ReferenceKind::Link).next().is_some() { written } else { 0 };
    }
}

fn inverted(table_change: &TableChange, row: &Row) -> Row {
    let mut row = row.clone();
    if let RowImage::Changed { cells, .. } = &mut row.image {
        for CellChange { column, old, new } in cells {
            std::mem::swap(old, new);
            // A row without any key is found by all its values.
            table_change
                .by
                .iter()
                .zip(&mut row.lookup_key)
                .filter(|(own, _)| *own == column)
                .for_each(|(_, part)| part.clone_from(new));
        }
    }
    row
}
