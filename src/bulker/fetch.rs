//! Fetches the stored counterparts of a slice's records, with the lists that their plans can touch.

use foldhash::HashSet;

use super::batch::BatchWriter;
use super::resolve::is_placeholder;
use super::{PendingRecord, WriteError};
use crate::common::DbResult;
use crate::db::{Cells, ColumnId, DbTransaction};
use crate::descriptor::TableId;
use crate::model::{Code, Key, Mode, Problem, Value};
use crate::plan::{Record, StoredRow};

impl BatchWriter<'_> {
    /// One for each task.
    pub(super) fn fetch(
        self,
        tx: &mut DbTransaction<'_>,
        batch: &mut [PendingRecord<'_>],
    ) -> Result<Vec<Option<StoredRow>>, WriteError> {
        let mut found: Vec<Option<StoredRow>> = batch.iter().map(|_| None).collect();
        for &id in &self.work.pipeline.roots {
            let table = &self.work.pipeline.tables[id];
            let wanted: Vec<usize> = (0..batch.len())
                .filter(|&pending| batch[pending].record.table == id && self.looks_for(&batch[pending]))
                .collect();
            let key = |&pending: &usize| {
                table.key.iter().map({
                    let row = &batch[pending].record.row;
                    move |&field| row.value(field)
                })
            };
            let (lookup_keys, mut ambiguous): (Vec<&Value>, _) = (wanted.iter().flat_map(key).collect(), Vec::new());
            self.rows(tx, id, &self.work.schema.column_maps[id].key, &lookup_keys, &mut |position, stored| {
                ambiguous.extend(found[wanted[position]].replace(stored).map(|_| wanted[position]));
            })?;
            ambiguous.dedup();
            for pending in ambiguous {
                let reason =
                    "more than one stored row has this key; remove the others, and give the key a unique index";
                batch[pending].result.problems.push(*Problem::new(Code::Ambiguous, reason));
            }
            let pairs = || batch.iter().zip(&found).filter(|(pending, _)| pending.record.table == id);
            let mut seen = HashSet::default();
            if self.work.order.is_kept
                && !pairs().flat_map(|(_, stored)| stored).all(|stored| seen.insert(&stored.identity))
            {
                return Err(WriteError::conflicting());
            }
            for (position, child, _) in self.work.pipeline.children(table, self.work.pass) {
                let needy = batch
                    .iter()
                    .zip(&mut found)
                    .filter(|(pending, _)| pending.record.table == id && self.needs_list(pending.record, child));
                self.list(tx, (position, child), needy.flat_map(|(_, stored)| stored).collect())?;
            }
        }
        Ok(found)
    }

    fn looks_for(self, PendingRecord { record, sort_key, .. }: &PendingRecord<'_>) -> bool {
        let table = &self.work.pipeline.tables[record.table];
        let key = || table.key.iter().map(|&field| record.row.value(field));
        let is_guarded =
            self.work.schema.column_maps[record.table].guards_key && sort_key.level == 0 && !self.looks_first;
        let is_optimistic = record.mode == Mode::Initial
            && table.is_written_in(self.work.pass)
            && is_guarded
            && !key().any(Value::is_null);
        !is_optimistic && !record.row.is_dangling(table) && !key().any(is_placeholder)
    }

    fn needs_list(self, record: &Record, list: TableId) -> bool {
        let owns_rows = self.work.pipeline.tables[record.table].is_written_in(self.work.pass);
        record.mode.needs_list(record.row.list(list).is_some(), owns_rows)
    }

    /// Gives each parent its rows of one child table, with all that is below them.
    fn list(
        self,
        tx: &mut DbTransaction<'_>,
        (position, id): (usize, TableId),
        mut parents: Vec<&mut StoredRow>,
    ) -> DbResult<()> {
        let table = &self.work.pipeline.tables[id];
        let mut lists: Vec<Vec<StoredRow>> = parents.iter().map(|_| Vec::new()).collect();
        let lookup_keys: Vec<&Value> = parents.iter().flat_map(|parent| &parent.identity).collect();
        self.rows(tx, id, &self.work.schema.column_maps[id].parent, &lookup_keys, &mut |parent, stored| {
            lists[parent].push(stored)
        })?;
        for (position, child, _) in self.work.pipeline.children(table, self.work.pass) {
            self.list(tx, (position, child), lists.iter_mut().flatten().collect())?;
        }
        for (parent, mut rows) in parents.iter_mut().zip(lists) {
            rows.sort_unstable_by(|a, b| a.key(table).cmp(b.key(table)).then_with(|| a.identity.cmp(&b.identity)));
            parent.lists.resize_with(parent.lists.len().max(position + 1), Vec::new);
            parent.lists[position] = rows;
        }
        Ok(())
    }

    fn rows(
        self,
        tx: &mut DbTransaction<'_>,
        id: TableId,
        by: &[ColumnId],
        lookup_keys: &Cells<'_>,
        each: &mut dyn FnMut(usize, StoredRow),
    ) -> DbResult<()> {
        let (table, column_map) = (&self.work.pipeline.tables[id], &self.work.schema.column_maps[id]);
        let extra = column_map.id.as_ref().map_or(&*column_map.parent, std::slice::from_ref);
        let wanted: Vec<usize> =
            (0..column_map.fields.len()).filter(|&field| table.needs(field, self.work.pass)).collect();
        let select: Vec<ColumnId> =
            wanted.iter().map(|&field| column_map.fields[field]).chain(extra.to_vec()).collect();
        tx.fetch(self.work.schema.db_table(id), by, lookup_keys, &select, &mut |position, mut values| {
            let mut identity: Key = values.drain(wanted.len()..).collect();
            if wanted.len() < column_map.fields.len() {
                let fetched = std::mem::replace(&mut values, vec![Value::Null; column_map.fields.len()]);
                wanted.iter().zip(fetched).for_each(|(&field, value)| values[field] = value);
            }
            identity.extend(table.key.iter().filter(|_| column_map.id.is_none()).map(|&field| values[field].clone()));
            each(position, StoredRow { identity, values, lists: Vec::new() });
        })
    }
}
