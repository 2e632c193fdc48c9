//! The statement that takes back another.

use super::check::conflict;
use super::reversal::Reversal;
use crate::common::{StoreError, StoreResult};
use crate::db::{PointerKind, Store};
use crate::ledger::journal::{Action, Cell, Image, Owner, Recorder, Row, Step};
use crate::model::{Problem, Value};

impl Reversal<'_> {
    /// Halves what the database refuses until the rows to blame stand alone.
    pub(super) fn reverse(
        &mut self,
        store: &mut Store<'_>,
        recorder: &mut Recorder<'_>,
        step: &Step,
        rows: &[Row],
        refused: &mut Vec<(Owner, Problem)>,
    ) -> StoreResult<()> {
        if rows.is_empty() {
            return Ok(());
        }
        match (store.savepoint(|store| recorder.attempt(|recorder| self.write(store, recorder, step, rows)))?, rows) {
            (Ok(written), _) => self.count(step, rows, written as i64),
            (Err(error @ StoreError::Refused(_)), [row]) => refused.push((row.owner, *conflict(&error.to_string()))),
            (Err(StoreError::Refused(_)), _) => {
                let (earlier, later) = rows.split_at(rows.len() / 2);
                self.reverse(store, recorder, step, later, refused)?;
                self.reverse(store, recorder, step, earlier, refused)?;
            }
            (Err(error), _) => return Err(error),
        }
        Ok(())
    }

    /// Tells how many rows that were.
    fn write(
        &self,
        store: &mut Store<'_>,
        recorder: &mut Recorder<'_>,
        step: &Step,
        rows: &[Row],
    ) -> StoreResult<usize> {
        let (shape, mut inverse) =
            (&self.schema.shapes[step.table], Step { action: step.action.inverse(), ..step.blank() });
        if step.action == Action::Insert {
            let mut distinct: Vec<&Row> = rows.iter().collect();
            distinct.sort_by_key(|row| &row.probe);
            distinct.dedup_by_key(|row| &row.probe);
            let probes: Vec<&Value> = distinct.iter().flat_map(|row| &row.probe).collect();
            recorder.add_doomed(
                store,
                inverse,
                (&step.by, &probes),
                &distinct.iter().map(|row| row.owner).collect::<Vec<_>>(),
            )?;
            return store.delete(shape, &step.by, &probes);
        }
        inverse.rows = rows.iter().map(|row| inverted(step, row)).collect();
        let written = if step.action == Action::Delete {
            let cells =
                rows.iter().flat_map(|row| if let Image::Whole(values) = &row.image { values.as_slice() } else { &[] });
            store.insert(shape, &step.columns, &cells.collect::<Vec<_>>())?
        } else {
            let probes: Vec<&Value> = rows.iter().flat_map(|row| &row.probe).collect();
            let changes: Vec<Vec<_>> =
                rows.iter().map(|row| row.cells().iter().map(|cell| (cell.column, &cell.old)).collect()).collect();
            store.update(shape, &step.by, &probes, &changes)?
        };
        recorder.add_written(store, inverse, false).map(|()| written)
    }

    fn count(&mut self, step: &Step, rows: &[Row], written: i64) {
        let pointers =
            |kind| self.schema.dependents.iter().filter(move |own| own.holder == step.table && own.kind == kind);
        let (table, relations) = (
            self.counts.tables.entry(self.schema.shapes[step.table].name.to_string()).or_default(),
            &mut self.counts.relations,
        );
        for cell in rows
            .iter()
            .flat_map(Row::cells)
            .filter(|cell| pointers(PointerKind::Ref).any(|own| own.columns == [cell.column]))
        {
            *match (&cell.new, &cell.old) {
                (Value::Null, _) => &mut relations.added,
                (_, Value::Null) => &mut relations.removed,
                _ => &mut relations.updated,
            } += 1;
        }
        let (rows, links) = match step.action {
            Action::Insert => (&mut table.deleted, &mut relations.removed),
            Action::Update => (&mut table.updated, &mut relations.updated),
            Action::Delete => (&mut table.inserted, &mut relations.added),
        };
        *rows += written;
        *links += if pointers(PointerKind::Link).next().is_some() { written } else { 0 };
    }
}

fn inverted(step: &Step, row: &Row) -> Row {
    let mut row = row.clone();
    if let Image::Changed { cells, .. } = &mut row.image {
        for Cell { column, old, new } in cells {
            std::mem::swap(old, new);
            // A row without any key is found by all its values.
            step.by
                .iter()
                .zip(&mut row.probe)
                .filter(|(own, _)| *own == column)
                .for_each(|(_, part)| part.clone_from(new));
        }
    }
    row
}
