//! Turns planned changes into statements: for each table its deletes, updates and inserts, then the tables below it.

use super::error::WriteError;
use super::rows::{ChangedRow, DeletedRow, NewRow};
use super::{collisions, score, versions};
use crate::db::{BoundPipeline, BoundTable, Cells, ColumnId, DbTableId, DbTransaction, ROW_VERSION, WriteOrder};
use crate::descriptor::{Pass, TableId};
use crate::ledger::Counts;
use crate::ledger::journal::{RecordIndex, Recorder};
use crate::model::{Key, Value};
use crate::plan::{Action, Change};

pub struct RowWriter<'a, 'c> {
    pub pipeline: &'a BoundPipeline,
    pub pass: Pass,
    pub order: &'a WriteOrder,
    pub tx: &'a mut DbTransaction<'c>,
    pub recorder: Recorder<'a>,
    pub counts: &'a mut Counts,
    /// Whether the batch has only one record, which is then to blame for any conflict.
    pub is_alone: bool,
}

#[derive(Clone, Copy)]
struct RowChange<'a> {
    record_index: RecordIndex,
    /// The identity of the row's parent.
    parent: &'a [Value],
    change: &'a Change<'a>,
}

impl RowWriter<'_, '_> {
    /// Takes one change for each record.
    pub fn write(&mut self, changes: &[Change<'_>]) -> Result<(), WriteError> {
        let records: Vec<_> =
            (0..).zip(changes).map(|(record_index, change)| RowChange { record_index, parent: &[], change }).collect();
        self.journal_anchors(changes);
        for group in collisions::groups(changes, self.pipeline, self.order) {
            self.write_with_children(changes[group.start].table, &records[group])?;
        }
        Ok(())
    }

    fn write_with_children(&mut self, id: TableId, rows: &[RowChange<'_>]) -> Result<(), WriteError> {
        let table = &self.pipeline.tables[id];
        let mut new_identities = self.write_rows(id, rows).map_err(|error| error.in_table(&table.name))?.into_iter();
        let mut parents = Vec::new();
        for row in rows.iter().filter(|row| !row.change.children.is_empty()) {
            let identity = match &row.change.action {
                Action::Insert { .. } => new_identities.next().unwrap_or_default(),
                Action::Update { stored, .. } | Action::Delete { stored } => stored.identity.clone(),
            };
            parents.push((identity, row));
        }
        for &child in &table.children {
            let mut below = Vec::new();
            for (parent, row) in &parents {
                let changes = row.change.children.iter().filter(|change| change.table == child);
                below.extend(changes.map(|change| RowChange { record_index: row.record_index, parent, change }));
            }
            if !below.is_empty() {
                self.write_with_children(child, &below)?;
            }
        }
        Ok(())
    }

    /// Gives the identities of the inserted rows that have children.
    fn write_rows(&mut self, id: TableId, rows: &[RowChange<'_>]) -> Result<Vec<Key>, WriteError> {
        let mut deleted = Vec::new();
        let mut updated = Vec::new();
        let mut new = Vec::new();
        for &RowChange { record_index, parent, change } in rows {
            let has_children = !change.children.is_empty();
            match &change.action {
                Action::Delete { stored } => deleted.push(DeletedRow { record_index, stored }),
                Action::Update { fields, .. } if fields.is_empty() => {}
                Action::Update { stored, fields } => updated.push(ChangedRow {
                    record_index,
                    parent,
                    stored,
                    fields,
                    is_deletion: change.is_soft_deletion,
                }),
                &Action::Insert { ref values, displaces } => {
                    new.push(NewRow { record_index, parent, values, displaces, has_children })
                }
            }
        }
        // Rows with neither id nor key go all at once, by their parent.
        deleted.dedup_by(|a, b| a.stored.identity == b.stored.identity);
        // Whether another record of the batch lets go of a target in time depends on their order.
        if self.is_alone {
            self.delete(id, &deleted)?;
            self.claim_exclusive_targets(id, &new)?;
        } else {
            self.claim_exclusive_targets(id, &new)?;
            self.delete(id, &deleted)?;
        }
        self.update(id, &updated)?;
        self.note_written(id, &updated, &new)?;
        self.insert(id, new)
    }

    /// Fails if the run may not change one of the rows that match. A row below a record is of that record's unit.
    pub(super) fn check_unit<'v>(
        &mut self,
        id: TableId,
        by: &[ColumnId],
        keys: impl Iterator<Item = &'v Value>,
    ) -> Result<(), WriteError> {
        let BoundTable { column_map, .. } = self.pipeline.table(id);
        let schema = &self.pipeline.schema;
        if schema.is_confined
            && schema.unit_rule(column_map.db_table).is_some_and(|rule| rule.columns() != column_map.parent)
        {
            self.check_rows(column_map.db_table, by, &keys.collect::<Vec<_>>())?;
        }
        Ok(())
    }

    pub(super) fn check_rows(&mut self, table: DbTableId, by: &[ColumnId], keys: &Cells<'_>) -> Result<(), WriteError> {
        let forbidden = self.pipeline.schema.forbidden_rows(self.tx, table, by, keys)?;
        if forbidden.is_empty() { Ok(()) } else { Err(WriteError::other_unit()) }
    }

    fn update(&mut self, id: TableId, rows: &[ChangedRow<'_>]) -> Result<(), WriteError> {
        if rows.is_empty() {
            return Ok(());
        }
        let BoundTable { table, column_map, db_table } = self.pipeline.table(id);
        let checks_version =
            self.tx.has_row_versions(db_table) && !versions::locks_updates(self.pipeline, self.is_alone);
        let by: Vec<ColumnId> =
            column_map.identity().iter().copied().chain(checks_version.then_some(ROW_VERSION)).collect();
        let mut keys: Vec<&Value> = Vec::with_capacity(rows.len() * by.len());
        for ChangedRow { stored, .. } in rows {
            keys.extend(stored.identity.iter().chain(checks_version.then_some(&stored.version)));
        }
        let mut changes = Vec::with_capacity(rows.len());
        for row in rows {
            changes.push(row.fields.iter().map(|(field, value)| (column_map.fields[*field], value)).collect());
        }
        let journal_entry = self.describe_update(id, rows)?;
        self.check_unit(id, column_map.identity(), rows.iter().flat_map(|row| &row.stored.identity))?;
        let updated = self.tx.update(db_table, &by, &keys, &changes)?;
        self.check_unit(id, column_map.identity(), rows.iter().flat_map(|row| &row.stored.identity))?;
        if updated < rows.len() && !db_table.is_view {
            return Err(WriteError::row_skipped());
        }
        if let Some(entry) = journal_entry {
            self.recorder.add_written(self.tx, entry, false)?;
        }
        let deleted = rows.iter().filter(|row| row.is_deletion).count() as i64;
        if table.is_link() {
            self.counts.relations.updated += rows.len() as i64 - deleted;
            self.counts.relations.removed += deleted;
        }
        for ChangedRow { stored, fields, .. } in rows.iter().filter(|_| !table.is_link()) {
            for (field, new) in fields.iter().filter(|(field, _)| table.fields[*field].is_ref()) {
                self.counts.relations.count_change(&stored.values[*field], new);
            }
        }
        let restored =
            rows.iter().filter(|row| table.is_written_in(self.pass) && table.is_soft_deleted(&row.stored.values));
        if let restored @ 1.. = restored.count() {
            self.counts.restored.add(&db_table.name.to_string(), restored as u64);
        }
        let counts = self.counts.table(&db_table.name);
        counts.updated += if table.pass == self.pass { rows.len() as i64 - deleted } else { 0 };
        counts.deleted += deleted;
        score::changes(table, self.pass, rows, &mut self.counts.scorecard);
        Ok(())
    }
}
