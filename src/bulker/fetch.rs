//! Fetches the stored counterparts of a batch's records, with the lists that their plans can touch.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::error::{WriteError, other_unit};
use super::pending::PendingRecord;
use super::rows::is_placeholder;
use super::{collation, key_spelling, written};
use crate::common::DbResult;
use crate::context::PassContext;
use crate::db::{BoundPipeline, BoundTable, Cells, ColumnId, DbTransaction, ROW_VERSION};
use crate::descriptor::{Field, IfNew, Pass, Table, TableId};
use crate::model::{Code, Key, Kind, Mode, Problem, Value};
use crate::plan::{Record, StoredRow};

/// One for each record of the batch.
pub fn stored_records(
    context: &PassContext<'_>,
    tx: &mut DbTransaction<'_>,
    batch: &mut [PendingRecord<'_>],
    fetches_all: bool,
) -> Result<Vec<Option<StoredRow>>, WriteError> {
    let pipeline = context.run.pipeline;
    let mut reader = RowReader { pipeline, pass: context.pass, batch_size: context.settings.batch_size, tx };
    let mut found: Vec<Option<StoredRow>> = batch.iter().map(|_| None).collect();
    for &id in &pipeline.roots {
        let bound @ BoundTable { table, column_map, .. } = pipeline.table(id);
        key_spelling::adopt_stored(bound, id, reader.tx, batch)?;
        let owns_rows = table.is_written_in(context.pass);
        let is_wanted = |pending: &PendingRecord<'_>| {
            pending.record.table == id && needs_stored(bound, pending, owns_rows && !fetches_all)
        };
        let wanted: Vec<usize> = (0..batch.len()).filter(|&index| is_wanted(&batch[index])).collect();
        let keys: Vec<&Value> = wanted.iter().flat_map(|&index| batch[index].record.row.key(table)).collect();
        let mut ambiguous = Vec::new();
        let fields = needed_fields(context, id, batch);
        reader.rows(id, &column_map.key, &keys, &fields, &mut |position, stored| {
            let slot = &mut found[wanted[position]];
            let Some(earlier) = slot else { return *slot = Some(stored) };
            if !table.is_soft_deleted(&earlier.values) && !table.is_soft_deleted(&stored.values) {
                ambiguous.push(wanted[position]);
            } else if preference(table, &stored) < preference(table, earlier) {
                *earlier = stored;
            }
        })?;
        let forbidden = pipeline.schema.forbidden_rows(reader.tx, column_map.db_table, &column_map.key, &keys)?;
        for position in forbidden {
            batch[wanted[position]].result.problems.push(*other_unit());
        }
        ambiguous.dedup();
        for index in ambiguous {
            let reason = "more than one stored row has this key; remove the others, and give the key a unique index";
            batch[index].result.problems.push(*Problem::new(Code::Ambiguous, reason));
        }
        if context.order.keeps_file_order(id) {
            let identities: Vec<&Key> =
                wanted.iter().filter_map(|&index| Some(&found[index].as_ref()?.identity)).collect();
            if identities.iter().collect::<HashSet<_>>().len() < identities.len() {
                return Err(WriteError::conflicting());
            }
        }
        for (position, child, _) in pipeline.children(table, context.pass) {
            let needs_list = |record: &Record, stored: &StoredRow| {
                let is_live = !table.is_soft_deleted(&stored.values);
                record.mode.needs_list(record.row.list(child).is_some(), owns_rows && is_live)
            };
            reader.list(position, child, select_stored(id, batch, &mut found, needs_list).collect())?;
        }
        if table.tracks_edits() {
            let is_needed = |Record { row, mode, .. }: &Record, stored: &StoredRow| {
                *mode != Mode::Delete && written::is_needed(pipeline, table, row, mode.clears_absent(), stored)
            };
            let rows = select_stored(id, batch, &mut found, is_needed).map(|stored| (&[][..], stored));
            written::fetch(pipeline, reader.tx, id, rows.collect())?;
        }
        let records = batch.iter_mut().zip(&found).filter(|(pending, _)| pending.record.table == id);
        let pairs = records.filter_map(|(pending, stored)| Some((&mut pending.record.row, stored.as_ref()?)));
        if collation::has_loose_keys_below(pipeline, id) {
            collation::adopt_stored_keys(pipeline, reader.tx, id, pairs.collect())?;
        }
    }
    Ok(found)
}

/// The stored rows of those of a table's records that pass a test.
fn select_stored<'s>(
    id: TableId,
    batch: &[PendingRecord<'_>],
    found: &'s mut [Option<StoredRow>],
    test: impl Fn(&Record, &StoredRow) -> bool,
) -> impl Iterator<Item = &'s mut StoredRow> {
    batch.iter().zip(found).filter_map(move |(PendingRecord { record, .. }, stored)| {
        stored.as_mut().filter(|stored| record.table == id && test(record, stored))
    })
}

/// Deleted rows may share a key with each other and with a live one. That comes first, and then the latest.
fn preference<'s>(table: &Table, row: &'s StoredRow) -> (bool, Reverse<&'s Key>) {
    (table.is_soft_deleted(&row.values), Reverse(&row.identity))
}

/// Leaves out the texts that the batch can neither change nor read, since a stored one may be of any size.
fn needed_fields(context: &PassContext<'_>, id: TableId, batch: &[PendingRecord<'_>]) -> Vec<usize> {
    let table = &context.run.pipeline.tables[id];
    let records = || batch.iter().map(|pending| &*pending.record).filter(|record| record.table == id);
    let is_needed = |&index: &usize| {
        let Field { spec, required, is_input, reference, is_declared, is_stamp, .. } = &table.fields[index];
        let is_plain_text = spec.kind == Kind::Text && spec.expression.is_none() && reference.is_none();
        let is_read = *required
            || *is_input
            || *is_stamp
            || !is_declared
            || table.key.contains(&index)
            || table.prune_scope.iter().flatten().any(|&field| field == index)
            || context.order.unique_fields[id].fields.contains(&index);
        let may_change = |record: &Record| record.mode.clears_absent() || record.row.values[index].is_some();
        !is_plain_text || is_read || records().any(may_change)
    };
    (0..table.stored_fields().len()).filter(|&field| table.needs(field, context.pass)).filter(is_needed).collect()
}

/// False where no row can have the key, or where an optimistic INITIAL leaves the question to the key's index.
fn needs_stored(
    BoundTable { table, column_map, .. }: BoundTable<'_>,
    PendingRecord { record, level, .. }: &PendingRecord<'_>,
    is_optimistic: bool,
) -> bool {
    let is_guarded = is_optimistic
        && record.mode == Mode::Initial
        && column_map.has_unique_key
        && *level == 0
        && table.soft_delete.is_none()
        && table.if_new == IfNew::Insert
        && !record.row.key(table).any(Value::is_null);
    !is_guarded && !record.row.is_dangling(table) && !record.row.key(table).any(is_placeholder)
}

struct RowReader<'a, 'c> {
    pipeline: &'a BoundPipeline,
    pass: Pass,
    batch_size: usize,
    tx: &'a mut DbTransaction<'c>,
}

impl RowReader<'_, '_> {
    /// Gives each parent its rows of one child table, with all that is below them. `position` is among its children.
    fn list(&mut self, position: usize, id: TableId, mut parents: Vec<&mut StoredRow>) -> DbResult<()> {
        let pipeline = self.pipeline;
        let BoundTable { table, column_map, .. } = pipeline.table(id);
        let mut lists: Vec<Vec<StoredRow>> = parents.iter().map(|_| Vec::new()).collect();
        let keys: Vec<&Value> = parents.iter().flat_map(|parent| &parent.identity).collect();
        let fields: Vec<usize> = (0..column_map.fields.len()).collect();
        self.rows(id, &column_map.parent, &keys, &fields, &mut |parent, stored| lists[parent].push(stored))?;
        if table.soft_delete.is_some() {
            for rows in &mut lists {
                rows.sort_by(|a, b| {
                    a.key(table).cmp(b.key(table)).then_with(|| preference(table, a).cmp(&preference(table, b)))
                });
                rows.dedup_by(|later, first| {
                    table.is_soft_deleted(&later.values) && later.key(table).eq(first.key(table))
                });
            }
        }
        if table.tracks_edits() {
            let rows = parents
                .iter()
                .zip(&mut lists)
                .flat_map(|(parent, rows)| rows.iter_mut().map(|row| (&*parent.identity, row)));
            written::fetch(pipeline, self.tx, id, rows.collect())?;
        }
        for (position, child, _) in pipeline.children(table, self.pass) {
            self.list(position, child, lists.iter_mut().flatten().collect())?;
        }
        for (parent, mut rows) in parents.iter_mut().zip(lists) {
            rows.sort_unstable_by(|a, b| a.key(table).cmp(b.key(table)).then_with(|| a.identity.cmp(&b.identity)));
            parent.lists.resize_with(parent.lists.len().max(position + 1), Vec::new);
            parent.lists[position] = rows;
        }
        Ok(())
    }

    fn rows(
        &mut self,
        id: TableId,
        by: &[ColumnId],
        keys: &Cells<'_>,
        wanted: &[usize],
        each: &mut dyn FnMut(usize, StoredRow),
    ) -> DbResult<()> {
        let BoundTable { table, column_map, db_table } = self.pipeline.table(id);
        let field_count = column_map.fields.len();
        let mut select: Vec<ColumnId> = wanted.iter().map(|&field| column_map.fields[field]).collect();
        select.extend(column_map.id.as_ref().map_or(&*column_map.parent, std::slice::from_ref));
        select.extend(&column_map.read);
        let has_version = self.tx.has_row_versions(db_table);
        select.extend(has_version.then_some(ROW_VERSION));
        // For a few keys it does not pay to ask where their rows lie.
        let is_large = 8 * keys.len() >= self.batch_size * by.len();
        let is_unique = column_map.has_unique_key && by == column_map.key;
        let fetch = if is_large && is_unique { DbTransaction::fetch_unique } else { DbTransaction::fetch };
        fetch(self.tx, db_table, by, keys, &select, &mut |position, mut values| {
            let version = values.pop_if(|_| has_version).unwrap_or_default();
            let columns = values.split_off(values.len() - column_map.read.len());
            let mut identity: Key = values.drain(wanted.len()..).collect();
            if wanted.len() < field_count {
                let fetched = std::mem::replace(&mut values, vec![Value::Null; field_count]);
                for (&field, value) in wanted.iter().zip(fetched) {
                    values[field] = value;
                }
            }
            if column_map.id.is_none() {
                identity.extend(table.key.iter().map(|&field| values[field].clone()));
            }
            each(position, StoredRow { identity, version, values, columns, written: None, lists: Vec::new() });
        })
    }
}
