//! Inserts rows, and learns from the database which row is which.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

use super::error::WriteError;
use super::rows::NewRow;
use super::write::RowWriter;
use crate::db::{BoundTable, ColumnId};
use crate::descriptor::{ColumnDefault, TableId};
use crate::model::{Code, Key, NULL, Problem, Value};
use crate::plan::inserted_value;

/// What the database tells of an insert.
#[derive(Default)]
struct Inserted {
    count: usize,
    /// If they were asked for.
    ids: Vec<Value>,
}

impl RowWriter<'_, '_> {
    /// Gives the identities of the rows that have children.
    pub(super) fn insert(&mut self, id: TableId, mut rows: Vec<NewRow<'_>>) -> Result<Vec<Key>, WriteError> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let bound @ BoundTable { table, column_map, db_table } = self.pipeline.table(id);
        let has_only_id = table.key.is_empty() && column_map.id.is_some();
        let is_found_by_id = has_only_id && rows.iter().any(|row| row.has_children || self.journals_values(row));
        let journal_entry = self.describe_inserts(id, &rows, is_found_by_id);
        let is_told =
            |&id: &ColumnId| !db_table.is_rewritten && self.tx.connection.backend().returns_id(&db_table.columns[id]);
        let returned = column_map.id.filter(|_| is_found_by_id && table.new_id.is_none()).filter(is_told);
        let Inserted { count, mut ids } = self.insert_rows(id, &rows, returned)?;
        if let Some(field) =
            table.new_id.filter(|_| count == rows.len() && !db_table.has_triggers && !bound.has_loose_key())
        {
            ids.extend(rows.iter().flat_map(|row| row.values[field].clone()));
        }
        self.check_unit(id, &column_map.key, rows.iter().flat_map(|row| row.key(table)))?;
        let identities = if ids.len() == rows.len() {
            ids.into_iter().map(|id| smallvec![id]).collect()
        } else {
            // A dry run's tables have no constraints.
            let refuses_repeats = table.parent.is_none() && column_map.has_unique_key && !self.tx.is_overlay();
            let may_repeat = bound.has_loose_key() && !refuses_repeats;
            let may_respell = !table.key.is_empty() && (db_table.has_triggers || may_repeat);
            let checks_all = may_respell || count != rows.len();
            rows.retain(|row| row.has_children || is_found_by_id || checks_all);
            self.find_new_rows(id, &rows, checks_all)?
        };
        if let Some(entry) = journal_entry {
            self.journal_inserts(entry, &identities)?;
        }
        Ok(identities.into_iter().zip(rows).filter(|(_, row)| row.has_children).map(|(identity, _)| identity).collect())
    }

    fn insert_rows(
        &mut self,
        id: TableId,
        rows: &[NewRow<'_>],
        returned: Option<ColumnId>,
    ) -> Result<Inserted, WriteError> {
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
        let mut inserted = Inserted::default();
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
            if let Some(id) = returned {
                inserted.ids.extend(self.tx.insert_returning(db_table, &columns, &cells, id)?);
                inserted.count = inserted.ids.len();
            } else {
                inserted.count += self.tx.insert(db_table, &columns, &cells)?;
            }
        }
        self.counts.table(&db_table.name).inserted += rows.len() as i64;
        if table.is_link() {
            self.counts.relations.added += rows.len() as i64;
        }
        Ok(inserted)
    }

    /// Their identities. With `checks_all` it fails unless each key finds its row, as the next run's will have to.
    fn find_new_rows(&mut self, id: TableId, rows: &[NewRow<'_>], checks_all: bool) -> Result<Vec<Key>, WriteError> {
        let bound @ BoundTable { table, column_map, db_table } = self.pipeline.table(id);
        if column_map.id.is_none() && !checks_all {
            return Ok(rows.iter().map(|row| row.key(table).cloned().collect()).collect());
        }
        // Rows without a key that went through a view, a rule or a trigger are known only as their parent's last.
        let groups: Vec<&[NewRow<'_>]> = rows.chunk_by(|a, b| table.key.is_empty() && a.parent == b.parent).collect();
        let keys: Vec<&Value> = groups.iter().flat_map(|group| group[0].key(table)).collect();
        let mut found: Vec<SmallVec<[Key; 1]>> = vec![SmallVec::new(); groups.len()];
        let each = &mut |group: usize, identity: Vec<Value>| found[group].push(identity.into());
        self.tx.fetch(db_table, &column_map.key, &keys, column_map.identity(), each)?;
        let refused = |code, reason| WriteError::Refused(Problem::new(code, reason));
        let mut identities = Vec::with_capacity(rows.len());
        for (group, mut found) in groups.iter().zip(found) {
            let Some(older) = found.len().checked_sub(group.len()) else {
                let reason = "the database passed over a row, or changed its key; \
                              check the table's triggers and policies, and give the key as they store it";
                return Err(refused(Code::Database, reason));
            };
            if older > 0 && !table.key.is_empty() && bound.has_loose_key() {
                let reason = "two of its rows have keys that the column's collation takes for equal; remove one";
                return Err(refused(Code::Repeated, reason));
            }
            if table.key.is_empty() && group.iter().any(|row| row.has_children) && !is_ordered(&found) {
                let reason =
                    "its rows cannot be told apart, since the table's insert gives no ids; give the list a `key`";
                return Err(refused(Code::Database, reason));
            }
            found.sort_unstable();
            identities.extend(found.into_iter().skip(older));
        }
        Ok(identities)
    }
}

/// Whether the order of these ids can be that of their rows.
fn is_ordered(identities: &[Key]) -> bool {
    identities.len() == 1 || identities.iter().flatten().all(|id| id.as_integer().is_some())
}
