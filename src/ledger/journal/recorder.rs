//! Fills a page while a batch is written. It reads from the database only what the writer cannot know.

use super::format::checksum;
use super::{Action, CellChange, Page, RecordHeader, RecordIndex, Row, RowImage, Table, TableChange, distinct_columns};
use crate::common::DbResult;
use crate::db::{Cells, ColumnId, DbTableId, DbTransaction, TableInfo};
use crate::model::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JournalDetail {
    Off,
    /// New records have only checksums.
    Compact,
    Full,
}

impl JournalDetail {
    pub fn from_history(keeps_history: bool) -> Self {
        if keeps_history { Self::Compact } else { Self::Off }
    }
}

pub struct Recorder<'a> {
    db_tables: &'a [TableInfo],
    pub detail: JournalDetail,
    page: Page,
}

impl<'a> Recorder<'a> {
    pub fn new(db_tables: &'a [TableInfo], detail: JournalDetail) -> Self {
        Self { db_tables, detail, page: Page::default() }
    }

    pub fn is_on(&self) -> bool {
        self.detail != JournalDetail::Off
    }

    pub fn add_record(&mut self, header: RecordHeader) -> RecordIndex {
        self.page.records.push(header);
        self.page.records.len() as RecordIndex - 1
    }

    pub fn is_new(&self, record_index: RecordIndex) -> bool {
        self.page.records[record_index as usize].action == Some(Action::Insert)
    }

    /// Forgets the statements that the work adds if it fails, as a savepoint does their rows.
    pub fn savepoint<T, E>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let count_before = self.page.table_changes.len();
        let result = work(self);
        if result.is_err() {
            self.page.table_changes.truncate(count_before);
        }
        result
    }

    pub fn add(&mut self, change: TableChange) {
        if self.is_on() && !change.rows.is_empty() {
            self.page.table_changes.push(change);
        }
    }

    /// Adds a statement that has just run, with its new values as the database has stored them.
    pub fn add_written(
        &mut self,
        tx: &mut DbTransaction<'_>,
        mut change: TableChange,
        is_incomplete: bool,
    ) -> DbResult<()> {
        let db_table = &self.db_tables[change.table];
        let columns = if change.action == Action::Update { change.changed_columns() } else { change.columns.clone() };
        let round_trips = |&column: &ColumnId| tx.connection.backend().round_trips(&db_table.columns[column]);
        if is_incomplete || db_table.has_triggers || !columns.iter().all(round_trips) {
            read_back(tx, db_table, &columns, &mut change)?;
        }
        self.add(change);
        Ok(())
    }

    /// Before an update, reads the old values again where the typed ones might not restore exactly what is stored.
    pub fn keep_verbatim(&self, tx: &mut DbTransaction<'_>, change: &mut TableChange) -> DbResult<()> {
        let db_table = &self.db_tables[change.table];
        let reads_verbatim = |column: ColumnId| tx.connection.backend().reads_verbatim(&db_table.columns[column]);
        let is_lossy = |cell: &CellChange| !cell.old.is_null() && !reads_verbatim(cell.column);
        let mut rows: Vec<&mut Row> = change.rows.iter_mut().filter(|row| row.cells().iter().any(is_lossy)).collect();
        let columns = distinct_columns(rows.iter().flat_map(|row| row.cells()).filter(|cell| is_lossy(cell)));
        let keys: Vec<&Value> = rows.iter().flat_map(|row| &row.lookup_key).collect();
        let mut found = Vec::new();
        tx.fetch_verbatim(db_table, &change.by, &keys, &columns, &mut |row, values| found.push((row, values)))?;
        for (row, values) in found {
            set_cells(rows[row].cells_mut(), &columns, values, |cell| &mut cell.old);
        }
        Ok(())
    }

    /// Adds the rows that are about to be deleted. An undo seeks `change.by` to see whether one has been replaced.
    pub fn add_deletions(
        &mut self,
        tx: &mut DbTransaction<'_>,
        change: TableChange,
        by: &[ColumnId],
        keys: &Cells<'_>,
        record_indexes: &[RecordIndex],
    ) -> DbResult<()> {
        if !self.is_on() {
            return Ok(());
        }
        let db_table = &self.db_tables[change.table];
        let columns = db_table.writable();
        let select = [&*columns, &change.by].concat();
        let mut rows = Vec::new();
        tx.fetch_verbatim(db_table, by, keys, &select, &mut |position, mut values| {
            let lookup_key = values.split_off(columns.len()).into_iter().collect();
            rows.push(Row { record_index: record_indexes[position], lookup_key, image: RowImage::Whole(values) });
        })?;
        self.add(TableChange { columns, rows, ..change });
        Ok(())
    }

    /// Adds the update that is about to null a column wherever it has one of these values.
    pub fn add_nulled(
        &mut self,
        tx: &mut DbTransaction<'_>,
        table: DbTableId,
        column: ColumnId,
        values: &Cells<'_>,
        record_indexes: &[RecordIndex],
    ) -> DbResult<()> {
        if !self.is_on() {
            return Ok(());
        }
        let db_table = &self.db_tables[table];
        let key = db_table.natural_key();
        let writable = db_table.writable();
        let by = [&*db_table.primary_key, key].into_iter().find(|by| !by.is_empty()).unwrap_or(&writable);
        let mut change = TableChange::new(table, Action::Update, by, key);
        tx.fetch_verbatim(db_table, &[column], values, &[by, key].concat(), &mut |position, mut found| {
            let cells = vec![CellChange { column, old: values[position].clone(), new: Value::Null }];
            let image = RowImage::Changed { key: found.split_off(by.len()), cells };
            let parts = found.into_iter().zip(by).map(|(part, &id)| if id == column { Value::Null } else { part });
            change.rows.push(Row { record_index: record_indexes[position], lookup_key: parts.collect(), image });
        })?;
        self.add(change);
        Ok(())
    }

    /// None if nothing was changed.
    pub fn finish(mut self) -> Option<Page> {
        let Page { tables, records, table_changes } = &mut self.page;
        tables.resize_with(self.db_tables.len(), Table::default);
        for id in table_changes.iter().map(|change| change.table).chain(records.iter().map(|record| record.table)) {
            if tables[id].name.is_empty() {
                let columns = self.db_tables[id].columns.iter().map(|column| (column.name.clone(), column.kind));
                tables[id] = Table { name: self.db_tables[id].name.to_string(), columns: columns.collect() };
            }
        }
        (!table_changes.is_empty()).then_some(self.page)
    }
}

/// Replaces the new values with those that the database holds.
fn read_back(
    tx: &mut DbTransaction<'_>,
    db_table: &TableInfo,
    columns: &[ColumnId],
    change: &mut TableChange,
) -> DbResult<()> {
    let mut matches: Vec<Vec<Vec<Value>>> = vec![Vec::new(); change.rows.len()];
    tx.fetch(db_table, &change.by, &change.lookup_keys(), columns, &mut |row, values| matches[row].push(values))?;
    for (row, mut found) in change.rows.iter_mut().zip(matches) {
        match &mut row.image {
            RowImage::Checksum { rows, checksum: sum } if found.len() == *rows as usize => {
                *sum = found.iter().map(checksum).fold(0, u32::wrapping_add)
            }
            RowImage::Whole(values) if found.len() == 1 => *values = found.swap_remove(0),
            RowImage::Changed { cells, .. } if found.len() == 1 => {
                set_cells(cells, columns, found.swap_remove(0), |cell| &mut cell.new)
            }
            _ => {}
        }
    }
    Ok(())
}

/// `side` picks the old value or the new one.
fn set_cells(cells: &mut [CellChange], ids: &[ColumnId], values: Vec<Value>, side: fn(&mut CellChange) -> &mut Value) {
    for (&column, value) in ids.iter().zip(values) {
        if let Some(cell) = cells.iter_mut().find(|cell| cell.column == column) {
            *side(cell) = value;
        }
    }
}
