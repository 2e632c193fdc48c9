//! Deletes rows, and deals with all that points at them.

use foldhash::HashSet;

use super::WriteError;
use super::write::{NewRow, RowWriter, passed_over};
use crate::db::{BoundReference, Cells, ColumnId, ReferenceKind};
use crate::descriptor::TableId;
use crate::ledger::journal::{Action, RecordIndex, TableChange};
use crate::model::{Code, NULL, Problem, Value};
use crate::plan::StoredRow;

/// Cascades that go deeper are taken for a ring.
const MAX_DEPTH: usize = 64;

/// The values by which a dependent points at the rows that are to go, and whose each of those rows is.
struct PointedAt<'a> {
    reference: &'a BoundReference,
    values: Vec<Value>,
    record_indexes: Vec<RecordIndex>,
}

impl RowWriter<'_, '_> {
    pub(super) fn delete(&mut self, id: TableId, rows: &[(&StoredRow, RecordIndex)]) -> Result<(), WriteError> {
        let (column_map, db_table) = (&self.work.schema.column_maps[id], self.work.schema.db_table(id));
        let lookup_keys: Vec<&Value> = rows.iter().flat_map(|(stored, _)| &stored.identity).collect();
        let record_indexes: Vec<RecordIndex> = rows.iter().map(|(_, record_index)| *record_index).collect();
        let unique = if self.work.pipeline.tables[id].key.is_empty() { column_map.identity() } else { &column_map.key };
        let table_change = TableChange::new(column_map.db_table, Action::Delete, unique, self.work.label(id));
        let deleted = self.remove(table_change, (column_map.identity(), &lookup_keys), &record_indexes, 0)?;
        let is_kept = db_table.has_triggers && !db_table.is_view && deleted < rows.len();
        if is_kept { Err(passed_over()) } else { Ok(()) }
    }

    /// Makes way for links to targets that only one row may point at.
    pub(super) fn claim_targets(&mut self, id: TableId, rows: &[NewRow<'_>]) -> Result<(), WriteError> {
        let (table, column_map, db_table) =
            (&self.work.pipeline.tables[id], &self.work.schema.column_maps[id], self.work.schema.db_table(id));
        for (index, field) in
            table.fields.iter().enumerate().filter(|(_, field)| field.reference.as_ref().is_some_and(|r| r.exclusive))
        {
            let by = [column_map.fields[index]];
            let targets: Vec<&Value> = rows.iter().map(|row| row.values[index].as_ref().unwrap_or(&NULL)).collect();
            let mut held = Vec::new();
            self.tx.fetch(db_table, &by, &targets, &[], &mut |row, _| held.push(row))?;
            let is_repeated = targets.iter().collect::<HashSet<_>>().len() < targets.len();
            if is_repeated || held.iter().any(|&row| !self.is_alone || !rows[row].displaces) {
                let reason = "another row points at its target, and only one may; remove that one, or use REPLACE to take it over";
                return Err(WriteError::Refused(Problem::new(Code::Taken, reason).at(&table.name, &field.name)));
            }
            let (lookup_keys, record_indexes): (Vec<&Value>, Vec<RecordIndex>) =
                held.iter().map(|&row| (targets[row], rows[row].record_index)).unzip();
            self.remove(
                TableChange::new(column_map.db_table, Action::Delete, &by, &column_map.key),
                (&by, &lookup_keys),
                &record_indexes,
                0,
            )?;
        }
        Ok(())
    }

    /// Tells how many rows of this table went.
    fn remove(
        &mut self,
        table_change: TableChange,
        (by, lookup_keys): (&[ColumnId], &Cells<'_>),
        record_indexes: &[RecordIndex],
        depth: usize,
    ) -> Result<usize, WriteError> {
        if lookup_keys.is_empty() {
            return Ok(0);
        }
        let (schema, id) = (self.work.schema, table_change.table);
        let mut pointed_at: Vec<PointedAt<'_>> = Vec::new();
        for reference in schema.bound_references.iter().filter(|reference| reference.target == id) {
            let mut own = PointedAt { reference, values: Vec::new(), record_indexes: Vec::new() };
            match pointed_at.iter().find(|earlier| earlier.reference.target_columns == reference.target_columns) {
                Some(known) => (own.values, own.record_indexes) = (known.values.clone(), known.record_indexes.clone()),
                None if reference.target_columns == by => {
                    (own.values, own.record_indexes) =
                        (lookup_keys.iter().copied().cloned().collect(), record_indexes.into())
                }
                None => self.tx.fetch(
                    &schema.db_tables[id],
                    by,
                    lookup_keys,
                    &reference.target_columns,
                    &mut |lookup_key, row| {
                        own.values.extend(row);
                        own.record_indexes.push(record_indexes[lookup_key]);
                    },
                )?,
            }
            pointed_at.push(own);
        }
        // A record may be needed by nothing but its own rows. Among several records, though, their order decides.
        if !self.is_alone {
            self.check_unneeded(&pointed_at)?;
        }
        for PointedAt { reference, values, record_indexes } in &pointed_at {
            let (holder, values) = (&schema.db_tables[reference.holder], values.iter().collect::<Vec<_>>());
            match reference.kind {
                ReferenceKind::Cascade | ReferenceKind::Link if depth == MAX_DEPTH => {
                    return Err(still_needed(holder, reference));
                }
                ReferenceKind::Cascade | ReferenceKind::Link => {
                    let mut table_change =
                        TableChange::new(reference.holder, Action::Delete, &reference.columns, holder.natural_key());
                    table_change.key.retain(|column| !reference.columns.contains(column));
                    self.remove(table_change, (&reference.columns, &values), record_indexes, depth + 1)?;
                }
                ReferenceKind::Ref => {
                    self.recorder.add_nulled(
                        self.tx,
                        (reference.holder, reference.columns[0]),
                        &values,
                        record_indexes,
                    )?;
                    let changes = vec![vec![(reference.columns[0], &NULL)]; values.len()];
                    self.tx.update(holder, &reference.columns, &values, &changes)?;
                }
                ReferenceKind::Lookup => {}
            }
        }
        self.recorder.add_deletions(self.tx, table_change, (by, lookup_keys), record_indexes)?;
        let deleted = self.tx.delete(&schema.db_tables[id], by, lookup_keys)?;
        if self.is_alone {
            self.check_unneeded(&pointed_at)?;
        }
        if deleted > 0 {
            let is_link = schema
                .bound_references
                .iter()
                .any(|reference| reference.holder == id && reference.kind == ReferenceKind::Link);
            self.counts.table(&schema.db_tables[id].name).deleted += deleted as i64;
            self.counts.relations.removed += if is_link { deleted as i64 } else { 0 };
        }
        Ok(deleted)
    }

    fn check_unneeded(&mut self, pointed_at: &[PointedAt<'_>]) -> Result<(), WriteError> {
        for PointedAt { reference, values, .. } in
            pointed_at.iter().filter(|own| own.reference.kind == ReferenceKind::Lookup)
        {
            let (holder, mut is_needed) = (&self.work.schema.db_tables[reference.holder], false);
            self.tx.fetch(holder, &reference.columns, &values.iter().collect::<Vec<_>>(), &[], &mut |_, _| {
                is_needed = true
            })?;
            if is_needed {
                return Err(still_needed(holder, reference));
            }
        }
        Ok(())
    }
}

fn still_needed(holder: &crate::db::TableInfo, reference: &BoundReference) -> WriteError {
    let column = &holder.columns[reference.columns[0]].name;
    let reason = format!("`{column}` of `{}` still points at it; delete or change those rows first", holder.name);
    WriteError::Refused(Problem::new(Code::StillNeeded, reason))
}
