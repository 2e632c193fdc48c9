//! Turns planned changes into statements: for each table its deletes, updates and inserts, then the tables below it.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::error::WriteError;
use super::rows::{ChangedRow, DeletedRow, NewRow};
use super::{collisions, score};
use crate::db::{BoundPipeline, BoundTable, DbTransaction, WriteOrder};
use crate::descriptor::{ColumnDefault, Pass, TableId};
use crate::ledger::Counts;
use crate::ledger::journal::{RecordIndex, Recorder};
use crate::model::{Key, NULL, Value};
use crate::plan::{Action, Change, inserted_value};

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
                Action::Update { stored, fields } => updated.push(ChangedRow { record_index, parent, stored, fields }),
                &Action::Insert { ref values, displaces } => {
                    new.push(NewRow { record_index, parent, values, displaces, has_children })
                }
            }
        }
        // Whether another record of the batch lets go of a target in time depends on their order.
        if self.is_alone {
            self.delete(id, &deleted)?;
            self.claim_exclusive_targets(id, &new)?;
        } else {
            self.claim_exclusive_targets(id, &new)?;
            self.delete(id, &deleted)?;
        }
        self.update(id, &updated)?;
        let BoundTable { table, column_map, .. } = self.pipeline.table(id);
        let has_only_id = table.key.is_empty() && column_map.id.is_some();
        let is_found_by_id = has_only_id && new.iter().any(|row| row.has_children || self.journals_values(row));
        let journal_entry = self.describe_inserts(id, &new, is_found_by_id);
        let may_lack_rows = self.insert(id, &new)? != new.len();
        new.retain(|row| row.has_children || is_found_by_id || may_lack_rows);
        let identities = self.identities(id, &new, may_lack_rows)?;
        if let Some(entry) = journal_entry {
            self.journal_inserts(entry, &identities)?;
        }
        Ok(identities.into_iter().zip(new).filter(|(_, row)| row.has_children).map(|(identity, _)| identity).collect())
    }

    fn update(&mut self, id: TableId, rows: &[ChangedRow<'_>]) -> Result<(), WriteError> {
        if rows.is_empty() {
            return Ok(());
        }
        let BoundTable { table, column_map, db_table } = self.pipeline.table(id);
        let keys: Vec<&Value> = rows.iter().flat_map(|row| &row.stored.identity).collect();
        let mut changes = Vec::with_capacity(rows.len());
        for row in rows {
            changes.push(row.fields.iter().map(|(field, value)| (column_map.fields[*field], value)).collect());
        }
        let journal_entry = self.describe_update(id, rows)?;
        let updated = self.tx.update(db_table, column_map.identity(), &keys, &changes)?;
        if updated < rows.len() && !db_table.is_view {
            return Err(WriteError::row_skipped());
        }
        if let Some(entry) = journal_entry {
            self.recorder.add_written(self.tx, entry, false)?;
        }
        for ChangedRow { stored, fields, .. } in rows {
            if table.is_link() {
                self.counts.relations.updated += 1;
                continue;
            }
            for (field, new) in fields.iter().filter(|(field, _)| table.fields[*field].is_ref()) {
                self.counts.relations.count_change(&stored.values[*field], new);
            }
        }
        self.counts.table(&db_table.name).updated += if table.pass == self.pass { rows.len() as i64 } else { 0 };
        score::changes(table, self.pass, rows, &mut self.counts.scorecard);
        Ok(())
    }

    /// Tells how many rows the database took.
    fn insert(&mut self, id: TableId, rows: &[NewRow<'_>]) -> Result<usize, WriteError> {
        if rows.is_empty() {
            return Ok(0);
        }
        let BoundTable { table, column_map, db_table } = self.pipeline.table(id);
        let fields = table.stored_fields();
        let computed: Vec<usize> =
            (0..fields.len()).filter(|&field| fields[field].column_default == ColumnDefault::Computed).collect();
        // A statement leaves the same columns to the database in all its rows.
        let left_out = |row: &NewRow<'_>| -> SmallVec<[usize; 4]> {
            let is_left_out = |&field: &usize| inserted_value(&fields[field], &row.values[field]).is_none();
            computed.iter().copied().filter(is_left_out).collect()
        };
        let mut rows = Cow::Borrowed(rows);
        if !computed.is_empty() && !table.key.is_empty() && !self.order.keeps_file_order(id) {
            rows.to_mut().sort_by_cached_key(left_out);
        }
        let mut inserted = 0;
        for group in rows.chunk_by(|a, b| computed.is_empty() || left_out(a) == left_out(b)) {
            let left_out = left_out(&group[0]);
            let given: Vec<usize> = (0..fields.len()).filter(|field| !left_out.contains(field)).collect();
            let mut columns = column_map.parent.clone();
            columns.extend(given.iter().map(|&field| column_map.fields[field]));
            let mut cells = Vec::with_capacity(group.len() * columns.len());
            for row in group {
                let value = |&field: &usize| inserted_value(&fields[field], &row.values[field]).unwrap_or(&NULL);
                cells.extend(row.parent);
                cells.extend(given.iter().map(value));
            }
            inserted += self.tx.insert(db_table, &columns, &cells)?;
        }
        self.counts.table(&db_table.name).inserted += rows.len() as i64;
        if table.is_link() {
            self.counts.relations.added += rows.len() as i64;
        }
        Ok(inserted)
    }

    /// Reads back the identities of new rows, since the order of RETURNING is not promised.
    fn identities(&mut self, id: TableId, rows: &[NewRow<'_>], may_lack_rows: bool) -> Result<Vec<Key>, WriteError> {
        let BoundTable { table, column_map, db_table } = self.pipeline.table(id);
        if column_map.id.is_none() && !may_lack_rows {
            return Ok(rows.iter().map(|row| row.key(table).cloned().collect()).collect());
        }
        // Rows without a key are told apart by their order: the new ones are the last of their parent.
        let groups: Vec<&[NewRow<'_>]> = rows.chunk_by(|a, b| table.key.is_empty() && a.parent == b.parent).collect();
        let keys: Vec<&Value> = groups.iter().flat_map(|group| group[0].key(table)).collect();
        let mut found: Vec<SmallVec<[Key; 1]>> = vec![SmallVec::new(); groups.len()];
        let each = &mut |group: usize, identity: Vec<Value>| found[group].push(identity.into());
        self.tx.fetch(db_table, &column_map.key, &keys, column_map.identity(), each)?;
        let mut identities = Vec::with_capacity(rows.len());
        for (group, mut found) in groups.iter().zip(found) {
            found.sort_unstable();
            let older = found.len().checked_sub(group.len()).ok_or_else(WriteError::row_skipped)?;
            identities.extend(found.into_iter().skip(older));
        }
        Ok(identities)
    }
}
