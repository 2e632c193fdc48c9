//! Turns planned changes into batches: for each table its deletes, updates and inserts, then the tables below it.

use std::mem::discriminant;

use smallvec::SmallVec;

use super::score::score_changes;
use super::{Work, WriteError};
use crate::db::{ColumnId, DbTransaction};
use crate::descriptor::{ColumnDefault, TableId};
use crate::ledger::Counts;
use crate::ledger::journal::{RecordIndex, Recorder};
use crate::model::{Code, Key, NULL, Problem, Value};
use crate::plan::{Action, Change, StoredRow, inserted_value};

pub struct RowWriter<'a, 'd> {
    pub work: Work<'a>,
    pub tx: &'a mut DbTransaction<'d>,
    pub recorder: Recorder<'a>,
    pub counts: &'a mut Counts,
    /// Whether the slice has only one record, which is then to blame for any conflict.
    pub is_alone: bool,
}

/// A change, with the identity of its row's parent, and the position of its record in the slice.
type Placed<'a> = (&'a [Value], &'a Change<'a>, RecordIndex);

/// A row to update.
pub struct ChangedRow<'a> {
    pub record_index: RecordIndex,
    pub parent: &'a [Value],
    pub stored: &'a StoredRow,
    pub fields: &'a [(usize, Value)],
}

/// A row to insert.
#[derive(Clone, Copy)]
pub struct NewRow<'a> {
    pub record_index: RecordIndex,
    pub parent: &'a [Value],
    pub values: &'a [Option<Value>],
    pub displaces: bool,
    has_children: bool,
}

impl RowWriter<'_, '_> {
    pub fn write(&mut self, changes: &[Change<'_>]) -> Result<(), WriteError> {
        let order = self.work.order;
        let is_conflicting = |change: &Change<'_>| is_conflicting(change, &order.conflicting);
        let goes_with = |a: &Change<'_>, b: &Change<'_>| {
            let keeps_order =
                || discriminant(&a.action) == discriminant(&b.action) && !is_conflicting(a) && !is_conflicting(b);
            a.table == b.table && (!order.is_kept || keeps_order())
        };
        let placed: Vec<Placed<'_>> =
            (0..).zip(changes).map(|(record_index, change)| (&[][..], change, record_index)).collect();
        for run in placed.chunk_by(|(_, a, _), (_, b, _)| goes_with(a, b)) {
            self.table(run[0].1.table, run)?;
        }
        Ok(())
    }

    fn table(&mut self, id: TableId, changes: &[Placed<'_>]) -> Result<(), WriteError> {
        let table = &self.work.pipeline.tables[id];
        let mut new_identities =
            self.rows(id, changes).map_err(|write_error| write_error.in_table(&table.name))?.into_iter();
        let with_children = changes.iter().filter(|(_, change, _)| !change.children.is_empty());
        let parents: Vec<(Key, &Change<'_>, RecordIndex)> = with_children
            .map(|&(_, change, record_index)| match &change.action {
                Action::Insert { .. } => (new_identities.next().unwrap_or_default(), change, record_index),
                Action::Update { stored, .. } | Action::Delete { stored } => {
                    (stored.identity.clone(), change, record_index)
                }
            })
            .collect();
        for &child in &table.children {
            let below = parents.iter().flat_map(|(identity, parent, record_index)| {
                parent.children.iter().map(|change| (identity.as_slice(), change, *record_index))
            });
            let below: Vec<Placed<'_>> = below.filter(|(_, change, _)| change.table == child).collect();
            if !below.is_empty() {
                self.table(child, &below)?;
            }
        }
        Ok(())
    }

    /// Gives the identities of the inserted rows that have children.
    fn rows(&mut self, id: TableId, changes: &[Placed<'_>]) -> Result<Vec<Key>, WriteError> {
        let (mut deleted, mut updated, mut new) = (Vec::new(), Vec::new(), Vec::new());
        for &(parent, Change { action, children, .. }, record_index) in changes {
            match action {
                Action::Delete { stored } => deleted.push((*stored, record_index)),
                Action::Update { stored, fields } => {
                    updated.extend((!fields.is_empty()).then_some(ChangedRow { record_index, parent, stored, fields }))
                }
                Action::Insert { values, displaces } => new.push(NewRow {
                    record_index,
                    parent,
                    values,
                    displaces: *displaces,
                    has_children: !children.is_empty(),
                }),
            }
        }
        // Whether another record of the slice lets go of a target in time depends on their order.
        if self.is_alone {
            self.delete(id, &deleted)?;
            self.claim_targets(id, &new)?;
        } else {
            self.claim_targets(id, &new)?;
            self.delete(id, &deleted)?;
        }
        self.update(id, &updated)?;
        let has_only_id = self.work.pipeline.tables[id].key.is_empty() && self.work.schema.column_maps[id].id.is_some();
        let goes_by_id = has_only_id && new.iter().any(|row| row.has_children || self.keeps_whole(row));
        let table_changes = self.describe_inserts(id, &new, goes_by_id);
        let is_doubtful = self.insert(id, &new)? != new.len();
        new.retain(|row| row.has_children || goes_by_id || is_doubtful);
        let identities = self.identities(id, &new, is_doubtful)?;
        if let Some(table_changes) = table_changes {
            self.record_inserts(table_changes, &identities)?;
        }
        Ok(identities.into_iter().zip(new).filter(|(_, row)| row.has_children).map(|(identity, _)| identity).collect())
    }

    fn update(&mut self, id: TableId, rows: &[ChangedRow<'_>]) -> Result<(), WriteError> {
        if rows.is_empty() {
            return Ok(());
        }
        let (table, column_map, db_table) =
            (&self.work.pipeline.tables[id], &self.work.schema.column_maps[id], self.work.schema.db_table(id));
        let lookup_keys: Vec<&Value> = rows.iter().flat_map(|row| &row.stored.identity).collect();
        let changes: Vec<Vec<_>> = rows
            .iter()
            .map(|row| row.fields.iter().map(|(field, value)| (column_map.fields[*field], value)).collect())
            .collect();
        let table_change = self.describe_update(id, rows)?;
        if self.tx.update(db_table, column_map.identity(), &lookup_keys, &changes)? < rows.len() && !db_table.is_view {
            return Err(passed_over());
        }
        if let Some(table_change) = table_change {
            self.recorder.add_written(self.tx, table_change, false)?;
        }
        for ChangedRow { stored, fields, .. } in rows {
            let relations = &mut self.counts.relations;
            if table.is_link() {
                relations.updated += 1;
                continue;
            }
            for (field, new) in fields.iter().filter(|(field, _)| table.fields[*field].is_ref()) {
                match (stored.values[*field].is_null(), new.is_null()) {
                    (true, _) => relations.added += 1,
                    (_, true) => relations.removed += 1,
                    _ => relations.updated += 1,
                }
            }
        }
        self.counts.table(&db_table.name).updated += if table.pass == self.work.pass { rows.len() as i64 } else { 0 };
        score_changes(table, self.work.pass, rows, &mut self.counts.scorecard);
        Ok(())
    }

    /// Tells how many rows the database took.
    fn insert(&mut self, id: TableId, rows: &[NewRow<'_>]) -> Result<usize, WriteError> {
        if rows.is_empty() {
            return Ok(0);
        }
        let (table, column_map, db_table) =
            (&self.work.pipeline.tables[id], &self.work.schema.column_maps[id], self.work.schema.db_table(id));
        let fields = table.stored_fields();
        let computed: Vec<usize> =
            (0..fields.len()).filter(|&field| fields[field].column_default == ColumnDefault::Computed).collect();
        // A statement leaves the same columns to the database in all its rows.
        let left_out = |row: &NewRow<'_>| -> SmallVec<[usize; 4]> {
            computed
                .iter()
                .copied()
                .filter(|&field| inserted_value(&fields[field], &row.values[field]).is_none())
                .collect()
        };
        let mut rows = std::borrow::Cow::Borrowed(rows);
        if !computed.is_empty() && !table.key.is_empty() && !self.work.order.is_kept {
            rows.to_mut().sort_by_cached_key(left_out);
        }
        let mut inserted = 0;
        for group in rows.chunk_by(|a, b| computed.is_empty() || left_out(a) == left_out(b)) {
            let left_out = left_out(&group[0]);
            let given: Vec<usize> = (0..fields.len()).filter(|field| !left_out.contains(field)).collect();
            let columns: Vec<ColumnId> =
                column_map.parent.iter().copied().chain(given.iter().map(|&field| column_map.fields[field])).collect();
            let mut cells = Vec::with_capacity(group.len() * columns.len());
            for row in group {
                cells.extend(row.parent);
                cells.extend(
                    given.iter().map(|&field| inserted_value(&fields[field], &row.values[field]).unwrap_or(&NULL)),
                );
            }
            inserted += self.tx.insert(db_table, &columns, &cells)?;
        }
        self.counts.table(&db_table.name).inserted += rows.len() as i64;
        self.counts.relations.added += if table.is_link() { rows.len() as i64 } else { 0 };
        Ok(inserted)
    }

    /// Reads back the identities of new rows, since the order of RETURNING is not promised.
    fn identities(&mut self, id: TableId, rows: &[NewRow<'_>], is_doubtful: bool) -> Result<Vec<Key>, WriteError> {
        let (table, column_map) = (&self.work.pipeline.tables[id], &self.work.schema.column_maps[id]);
        let key = |row| key_of(row, &table.key);
        if column_map.id.is_none() && !is_doubtful {
            return Ok(rows.iter().map(|row| key(row).cloned().collect()).collect());
        }
        // Rows without a key are told apart by their order: the new ones are the last of their parent.
        let groups: Vec<&[NewRow<'_>]> = rows.chunk_by(|a, b| table.key.is_empty() && a.parent == b.parent).collect();
        let lookup_keys: Vec<&Value> = groups.iter().flat_map(|group| key(&group[0])).collect();
        let mut found: Vec<SmallVec<[Key; 1]>> = vec![SmallVec::new(); groups.len()];
        let db_table = self.work.schema.db_table(id);
        self.tx.fetch(db_table, &column_map.key, &lookup_keys, column_map.identity(), &mut |group, identity| {
            found[group].push(identity.into())
        })?;
        let mut identities = Vec::with_capacity(rows.len());
        for (group, mut found) in groups.iter().zip(found) {
            found.sort_unstable();
            let older = found.len().checked_sub(group.len()).ok_or_else(passed_over)?;
            identities.extend(found.into_iter().skip(older));
        }
        Ok(identities)
    }
}

pub fn key_of<'a>(row: &NewRow<'a>, key: &'a [usize]) -> impl Iterator<Item = &'a Value> + use<'a> {
    let values = row.values;
    row.parent.iter().chain(key.iter().map(move |&field| values[field].as_ref().unwrap_or(&NULL)))
}

/// Whether a change lets go of a unique value, which a batch could then give to a record that came earlier.
fn is_conflicting(change: &Change<'_>, conflicting: &[Vec<usize>]) -> bool {
    let own = &conflicting[change.table];
    let is_contested_below = |child: &Change<'_>| {
        (matches!(child.action, Action::Delete { .. }) && !conflicting[child.table].is_empty())
            || is_conflicting(child, conflicting)
    };
    match &change.action {
        Action::Update { fields, .. } => {
            fields.iter().any(|(field, _)| own.contains(field)) || change.children.iter().any(is_contested_below)
        }
        _ => false,
    }
}

pub fn passed_over() -> WriteError {
    let reason = "the database passed over a row without an error; check the table's triggers and policies";
    WriteError::Refused(Problem::new(Code::Database, reason))
}

impl WriteError {
    fn in_table(self, table: &str) -> Self {
        match self {
            Self::Refused(problem) if problem.table.is_empty() => Self::Refused(problem.at(table, "")),
            other => other,
        }
    }
}
