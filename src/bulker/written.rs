//! Keeps `impex_written`: for each row with `unless_edited` fields, what impex last wrote into them.
//!
//! The table is written and journalled as a user's is, so a dry run and an undo need not know of it.

use super::rows::{ChangedRow, NewRow};
use super::write::RowWriter;
use crate::common::DbResult;
use crate::db::{BoundPipeline, BoundTable, DbTransaction, WrittenTable};
use crate::descriptor::{Table, TableId, UpdatePolicy};
use crate::ledger::journal::{Action, CellChange, RecordIndex, Row, RowImage, TableChange, checksum};
use crate::model::{Value, digest};
use crate::plan::{self, StoredRow, WrittenValues, inserted_value};

/// What a row's entry is to become.
struct Entry {
    record_index: RecordIndex,
    row_hash: Value,
    old: Option<Value>,
    new: Value,
}

fn tracked_fields(table: &Table) -> impl Iterator<Item = usize> {
    table.protected_fields.iter().copied().filter(|&field| table.fields[field].update == UpdatePolicy::UnlessEdited)
}

/// Whether a plan may ask what was written into the stored row.
pub fn is_needed(
    pipeline: &BoundPipeline,
    table: &Table,
    incoming: &plan::Row,
    clears: bool,
    stored: &StoredRow,
) -> bool {
    tracked_fields(table).any(|field| match &incoming.values[field] {
        Some(value) => *value != stored.values[field] || pipeline.overwrites,
        None => clears || !incoming.deferred.is_empty(),
    })
}

/// `key` begins with the identity of the row's parent.
fn row_hash<'v>(bound: BoundTable<'_>, key: impl Iterator<Item = &'v Value>) -> Value {
    Value::Integer(digest(bound.column_map.name_hash, key) as i64)
}

fn fetch_entries(
    pipeline: &BoundPipeline,
    tx: &mut DbTransaction<'_>,
    hashes: &[Value],
    mut each: impl FnMut(usize, Value),
) -> DbResult<()> {
    let Some(WrittenTable { db_table, row_hash, digests }) = pipeline.schema.written else { return Ok(()) };
    let db_table = &pipeline.schema.db_tables[db_table];
    tx.fetch(db_table, &[row_hash], &Vec::from_iter(hashes), &[digests], &mut |row, mut found| {
        each(row, found.remove(0))
    })
}

/// Gives stored rows their entries. Each comes with the identity of its parent.
pub fn fetch(
    pipeline: &BoundPipeline,
    tx: &mut DbTransaction<'_>,
    id: TableId,
    mut rows: Vec<(&[Value], &mut StoredRow)>,
) -> DbResult<()> {
    let bound = pipeline.table(id);
    let hashes: Vec<Value> =
        rows.iter().map(|(parent, row)| row_hash(bound, parent.iter().chain(row.key(bound.table)))).collect();
    fetch_entries(pipeline, tx, &hashes, |row, text| rows[row].1.written = Some(WrittenValues::parse(&text.to_text())))
}

impl RowWriter<'_, '_> {
    pub(super) fn note_written(&mut self, id: TableId, updated: &[ChangedRow<'_>], new: &[NewRow<'_>]) -> DbResult<()> {
        let bound @ BoundTable { table, .. } = self.pipeline.table(id);
        let Some(written) = self.pipeline.schema.written.filter(|_| table.tracks_edits()) else { return Ok(()) };
        let mut entries = self.entries_of_new_rows(bound, new)?;
        for &ChangedRow { record_index, parent, stored, fields, .. } in updated {
            let mut values = stored.written.clone().unwrap_or_default();
            let tracked = fields.iter().filter(|(field, _)| table.fields[*field].update == UpdatePolicy::UnlessEdited);
            for (field, value) in tracked.clone() {
                values.set(&table.fields[*field].name, value);
            }
            if tracked.count() > 0 {
                let row_hash = row_hash(bound, parent.iter().chain(stored.key(table)));
                entries.push(Entry {
                    record_index,
                    row_hash,
                    old: stored.written.as_ref().map(text),
                    new: text(&values),
                });
            }
        }
        entries.retain(|entry| entry.old.as_ref() != Some(&entry.new));
        let (added, changed): (Vec<Entry>, Vec<Entry>) = entries.into_iter().partition(|entry| entry.old.is_none());
        self.add_entries(written, added)?;
        self.change_entries(written, changed)
    }

    /// A row that has gone may have left its entry behind.
    fn entries_of_new_rows(&mut self, bound: BoundTable<'_>, rows: &[NewRow<'_>]) -> DbResult<Vec<Entry>> {
        let table = bound.table;
        let hashes: Vec<Value> = rows.iter().map(|row| row_hash(bound, row.key(table))).collect();
        let mut old = vec![None; rows.len()];
        fetch_entries(self.pipeline, self.tx, &hashes, |row, text| old[row] = Some(text))?;
        let entry = |((row, row_hash), old): ((&NewRow<'_>, Value), Option<Value>)| {
            let mut values = WrittenValues::default();
            for index in tracked_fields(table) {
                let field = &table.fields[index];
                if let Some(value) = inserted_value(field, &row.values[index]) {
                    values.set(&field.name, value);
                }
            }
            Entry { record_index: row.record_index, row_hash, old, new: text(&values) }
        };
        Ok(rows.iter().zip(hashes).zip(old).map(entry).collect())
    }

    fn add_entries(&mut self, written: WrittenTable, entries: Vec<Entry>) -> DbResult<()> {
        let columns = [written.row_hash, written.digests];
        let cells: Vec<&Value> = entries.iter().flat_map(|entry| [&entry.row_hash, &entry.new]).collect();
        self.tx.insert(&self.pipeline.schema.db_tables[written.db_table], &columns, &cells)?;
        let rows = entries.into_iter().map(|Entry { record_index, row_hash, new, .. }| Row {
            record_index,
            image: RowImage::Checksum { rows: 1, checksum: checksum([&row_hash, &new]) },
            lookup_key: [row_hash].into_iter().collect(),
        });
        let change = TableChange::new(written.db_table, Action::Insert, &[written.row_hash], &[]);
        self.recorder.add(TableChange { columns: columns.into(), rows: rows.collect(), ..change });
        Ok(())
    }

    fn change_entries(&mut self, written: WrittenTable, entries: Vec<Entry>) -> DbResult<()> {
        let keys: Vec<&Value> = entries.iter().map(|entry| &entry.row_hash).collect();
        let changes: Vec<_> = entries.iter().map(|entry| vec![(written.digests, &entry.new)]).collect();
        self.tx.update(&self.pipeline.schema.db_tables[written.db_table], &[written.row_hash], &keys, &changes)?;
        let rows = entries.into_iter().map(|Entry { record_index, row_hash, old, new }| {
            let cells = vec![CellChange { column: written.digests, old: old.unwrap_or_default(), new }];
            let image = RowImage::Changed { key: Vec::new(), cells };
            Row { record_index, lookup_key: [row_hash].into_iter().collect(), image }
        });
        let change = TableChange::new(written.db_table, Action::Update, &[written.row_hash], &[]);
        self.recorder.add(TableChange { rows: rows.collect(), ..change });
        Ok(())
    }
}

fn text(values: &WrittenValues) -> Value {
    values.to_string().as_str().into()
}
