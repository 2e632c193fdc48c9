//! Deletes rows, and deals with all that points at them.

use foldhash::HashSet;

use super::error::WriteError;
use super::rows::{DeletedRow, NewRow};
use super::write::RowWriter;
use crate::common::DbResult;
use crate::db::{BoundReference, BoundTable, ColumnId, DbTableId, ReferenceKind, Schema, TableInfo};
use crate::descriptor::TableId;
use crate::ledger::journal::{Action, RecordIndex, TableChange};
use crate::model::{Code, NULL, Problem, Value};

/// Cascades that go deeper are taken for a cycle.
const MAX_DEPTH: usize = 64;

/// Rows that are to go, by the values of some of their columns.
#[derive(Clone)]
struct Selected<'a> {
    by: &'a [ColumnId],
    keys: Vec<Value>,
    /// One for each key.
    record_indexes: Vec<RecordIndex>,
}

impl Selected<'_> {
    fn cells(&self) -> Vec<&Value> {
        self.keys.iter().collect()
    }
}

impl RowWriter<'_, '_> {
    pub(super) fn delete(&mut self, id: TableId, rows: &[DeletedRow<'_>]) -> Result<(), WriteError> {
        let BoundTable { table, column_map, db_table } = self.pipeline.table(id);
        let keys = rows.iter().flat_map(|row| &row.stored.identity).cloned().collect();
        let selected = Selected {
            by: column_map.identity(),
            keys,
            record_indexes: rows.iter().map(|row| row.record_index).collect(),
        };
        let unique = if table.key.is_empty() { column_map.identity() } else { &column_map.key };
        let change = TableChange::new(column_map.db_table, Action::Delete, unique, self.label_columns(id));
        let deleted = self.delete_cascading(change, &selected, 0)?;
        if db_table.has_triggers && !db_table.is_view && deleted < rows.len() {
            Err(WriteError::row_skipped())
        } else {
            Ok(())
        }
    }

    /// Makes way for links to targets that only one row may point at.
    pub(super) fn claim_exclusive_targets(&mut self, id: TableId, rows: &[NewRow<'_>]) -> Result<(), WriteError> {
        let BoundTable { table, column_map, db_table } = self.pipeline.table(id);
        for (index, field) in table.fields.iter().enumerate() {
            if !field.reference.as_ref().is_some_and(|reference| reference.exclusive) {
                continue;
            }
            let by = &[column_map.fields[index]];
            let targets: Vec<&Value> = rows.iter().map(|row| row.values[index].as_ref().unwrap_or(&NULL)).collect();
            let mut taken = Vec::new();
            self.tx.fetch(db_table, by, &targets, &[], &mut |row, _| taken.push(row))?;
            let is_repeated = targets.iter().collect::<HashSet<_>>().len() < targets.len();
            if is_repeated || taken.iter().any(|&row| !self.is_alone || !rows[row].displaces) {
                let reason = "another row points at its target, and only one may; remove that one, or use REPLACE to take it over";
                return Err(WriteError::Refused(Problem::new(Code::Taken, reason).at(&table.name, &field.name)));
            }
            let (keys, record_indexes) =
                taken.iter().map(|&row| (targets[row].clone(), rows[row].record_index)).unzip();
            let change = TableChange::new(column_map.db_table, Action::Delete, by, &column_map.key);
            self.delete_cascading(change, &Selected { by, keys, record_indexes }, 0)?;
        }
        Ok(())
    }

    /// Tells how many rows of this table went.
    fn delete_cascading(
        &mut self,
        change: TableChange,
        rows: &Selected<'_>,
        depth: usize,
    ) -> Result<usize, WriteError> {
        if rows.keys.is_empty() {
            return Ok(0);
        }
        let schema = &self.pipeline.schema;
        let id = change.table;
        self.check_rows(id, rows.by, &rows.cells())?;
        let referrers = self.referrers(schema, id, rows)?;
        // A record may be needed by nothing but its own rows. Among several records, though, their order decides.
        if !self.is_alone {
            self.check_unneeded(&referrers)?;
        }
        for (reference, referring) in &referrers {
            let referrer = &schema.db_tables[reference.referrer];
            match reference.kind {
                ReferenceKind::Cascade | ReferenceKind::Link if depth == MAX_DEPTH => {
                    return Err(still_needed(referrer, reference));
                }
                ReferenceKind::Cascade | ReferenceKind::Link => {
                    let mut change =
                        TableChange::new(reference.referrer, Action::Delete, referring.by, referrer.natural_key());
                    change.key.retain(|column| !referring.by.contains(column));
                    self.delete_cascading(change, referring, depth + 1)?;
                }
                ReferenceKind::Ref => {
                    let column = referring.by[0];
                    let keys = referring.cells();
                    self.check_rows(reference.referrer, referring.by, &keys)?;
                    self.recorder.add_nulled(self.tx, reference.referrer, column, &keys, &referring.record_indexes)?;
                    self.tx.update(referrer, referring.by, &keys, &vec![vec![(column, &NULL)]; keys.len()])?;
                }
                ReferenceKind::Lookup => {}
            }
        }
        let keys = rows.cells();
        self.recorder.add_deletions(self.tx, change, rows.by, &keys, &rows.record_indexes)?;
        let deleted = self.tx.delete(&schema.db_tables[id], rows.by, &keys)?;
        if self.is_alone {
            self.check_unneeded(&referrers)?;
        }
        if deleted > 0 {
            self.counts.table(&schema.db_tables[id].name).deleted += deleted as i64;
            self.counts.relations.removed += if schema.holds_links(id) { deleted as i64 } else { 0 };
        }
        Ok(deleted)
    }

    /// For each reference to a table, the rows that point at these of it.
    fn referrers<'s>(
        &mut self,
        schema: &'s Schema,
        id: DbTableId,
        rows: &Selected<'_>,
    ) -> DbResult<Vec<(&'s BoundReference, Selected<'s>)>> {
        let mut all: Vec<(&BoundReference, Selected<'_>)> = Vec::new();
        for reference in schema.bound_references.iter().filter(|reference| reference.target == id) {
            let earlier = all.iter().find(|(earlier, _)| earlier.target_columns == reference.target_columns);
            let known = earlier.map(|(_, known)| known).or((reference.target_columns == rows.by).then_some(rows));
            let mut referring = Selected { by: &reference.columns, keys: Vec::new(), record_indexes: Vec::new() };
            if let Some(known) = known {
                referring.keys.clone_from(&known.keys);
                referring.record_indexes.clone_from(&known.record_indexes);
            } else {
                self.tx.fetch(
                    &schema.db_tables[id],
                    rows.by,
                    &rows.cells(),
                    &reference.target_columns,
                    &mut |row, key| {
                        referring.keys.extend(key);
                        referring.record_indexes.push(rows.record_indexes[row]);
                    },
                )?;
            }
            all.push((reference, referring));
        }
        Ok(all)
    }

    fn check_unneeded(&mut self, referrers: &[(&BoundReference, Selected<'_>)]) -> Result<(), WriteError> {
        for (reference, referring) in referrers.iter().filter(|(reference, _)| reference.kind == ReferenceKind::Lookup)
        {
            let referrer = &self.pipeline.schema.db_tables[reference.referrer];
            let mut is_needed = false;
            self.tx.fetch(referrer, referring.by, &referring.cells(), &[], &mut |_, _| is_needed = true)?;
            if is_needed {
                return Err(still_needed(referrer, reference));
            }
        }
        Ok(())
    }
}

fn still_needed(referrer: &TableInfo, reference: &BoundReference) -> WriteError {
    let column = &referrer.columns[reference.columns[0]].name;
    let reason = format!("`{column}` of `{}` still points at it; delete or change those rows first", referrer.name);
    WriteError::Refused(Problem::new(Code::StillNeeded, reason))
}
