//! Fills a page while a slice is written. It reads from the database only what the writer cannot know.

use super::{Action, CellChange, Page, RecordHeader, RecordIndex, Row, RowImage, Table, TableChange, checksum};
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
    pub fn of(keeps_history: bool) -> Self {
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

    /// Forgets the steps that the work adds if it fails, as a savepoint does its rows.
    pub fn attempt<T, E>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let table_changes = self.page.table_changes.len();
        work(self).inspect_err(|_| self.page.table_changes.truncate(table_changes))
    }

    /// Adds a step as it is.
    pub fn add(&mut self, table_change: TableChange) {
        self.page.table_changes.extend((self.is_on() && !table_change.rows.is_empty()).then_some(table_change));
    }

    /// Adds a step that has just been carried out, with its new values as the database has made them.
    pub fn add_written(
        &mut self,
        tx: &mut DbTransaction<'_>,
        mut table_change: TableChange,
        is_incomplete: bool,
    ) -> DbResult<()> {
        let (db_table, backend) = (&self.db_tables[table_change.table], tx.connection.backend());
        let columns = if table_change.action == Action::Update {
            changed_columns(&table_change)
        } else {
            table_change.columns.clone()
        };
        if is_incomplete
            || db_table.has_triggers
            || columns.iter().any(|&column| !backend.round_trips(&db_table.columns[column]))
        {
            read_back(tx, db_table, &columns, &mut table_change)?;
        }
        self.add(table_change);
        Ok(())
    }

    /// Makes the old values of an update that is about to happen those that would put back the very same.
    pub fn keep_verbatim(&self, tx: &mut DbTransaction<'_>, table_change: &mut TableChange) -> DbResult<()> {
        let (db_table, backend) = (&self.db_tables[table_change.table], tx.connection.backend());
        let is_doubtful =
            |cell: &CellChange| !cell.old.is_null() && !backend.reads_verbatim(&db_table.columns[cell.column]);
        let mut rows: Vec<&mut Row> =
            table_change.rows.iter_mut().filter(|row| row.cells().iter().any(is_doubtful)).collect();
        let columns = distinct(rows.iter().flat_map(|row| row.cells()).filter(|cell| is_doubtful(cell)));
        let mut found = Vec::new();
        let lookup_keys: Vec<&Value> = rows.iter().flat_map(|row| &row.lookup_key).collect();
        tx.fetch_verbatim(db_table, &table_change.by, &lookup_keys, &columns, &mut |row, values| {
            found.push((row, values))
        })?;
        found.into_iter().for_each(|(row, values)| rows[row].set(&columns, values, |cell| &mut cell.old));
        Ok(())
    }

    /// Adds the rows that are about to be deleted. `step.by` is what shows that one has been replaced since.
    pub fn add_deletions(
        &mut self,
        tx: &mut DbTransaction<'_>,
        mut table_change: TableChange,
        by: &[ColumnId],
        lookup_keys: &Cells<'_>,
        record_indexes: &[RecordIndex],
    ) -> DbResult<()> {
        if !self.is_on() {
            return Ok(());
        }
        let db_table = &self.db_tables[table_change.table];
        let (columns, mut rows) = (db_table.writable(), Vec::new());
        tx.fetch_verbatim(
            db_table,
            by,
            lookup_keys,
            &[&*columns, &table_change.by].concat(),
            &mut |lookup_key, mut values| {
                let found_by = values.split_off(columns.len()).into_iter().collect();
                rows.push(Row {
                    record_index: record_indexes[lookup_key],
                    lookup_key: found_by,
                    image: RowImage::Whole(values),
                })
            },
        )?;
        (table_change.columns, table_change.rows) = (columns, rows);
        self.add(table_change);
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
        let (key, all) = (db_table.natural_key(), db_table.writable());
        let by = [&*db_table.primary_key, key].into_iter().find(|by| !by.is_empty()).unwrap_or(&all);
        let (mut table_change, select) = (TableChange::new(table, Action::Update, by, key), [by, key].concat());
        tx.fetch_verbatim(db_table, &[column], values, &select, &mut |value, mut found| {
            let key = found.split_off(by.len());
            let lookup_key =
                found.into_iter().zip(by).map(|(part, &own)| if own == column { Value::Null } else { part });
            let cells = vec![CellChange { column, old: values[value].clone(), new: Value::Null }];
            table_change.rows.push(Row {
                record_index: record_indexes[value],
                lookup_key: lookup_key.collect(),
                image: RowImage::Changed { key, cells },
            });
        })?;
        self.add(table_change);
        Ok(())
    }

    /// None if nothing was changed.
    pub fn finish(mut self) -> Option<Page> {
        let Page { tables, records, table_changes } = &mut self.page;
        let used = table_changes
            .iter()
            .map(|table_change| table_change.table)
            .chain(records.iter().map(|record| record.table));
        tables.resize_with(self.db_tables.len(), Table::default);
        for id in used {
            if tables[id].name.is_empty() {
                let columns = self.db_tables[id].columns.iter().map(|column| (column.name.clone(), column.kind));
                tables[id] = Table { name: self.db_tables[id].name.to_string(), columns: columns.collect() };
            }
        }
        (!table_changes.is_empty()).then_some(self.page)
    }
}

fn read_back(
    tx: &mut DbTransaction<'_>,
    db_table: &TableInfo,
    columns: &[ColumnId],
    table_change: &mut TableChange,
) -> DbResult<()> {
    let mut found: Vec<Vec<Vec<Value>>> = vec![Vec::new(); table_change.rows.len()];
    tx.fetch(db_table, &table_change.by, &table_change.lookup_keys(), columns, &mut |row, values| {
        found[row].push(values)
    })?;
    for (row, mut found) in table_change.rows.iter_mut().zip(found) {
        match &mut row.image {
            RowImage::Sum { rows, checksum: sum } if found.len() == *rows as usize => {
                *sum = found.iter().map(checksum).fold(0, u32::wrapping_add)
            }
            RowImage::Whole(values) if found.len() == 1 => *values = found.swap_remove(0),
            RowImage::Changed { .. } if found.len() == 1 => {
                row.set(columns, found.swap_remove(0), |cell| &mut cell.new)
            }
            _ => {}
        }
    }
    Ok(())
}

fn changed_columns(table_change: &TableChange) -> Vec<ColumnId> {
    distinct(table_change.rows.iter().flat_map(Row::cells))
}

/// The cells' columns, in order.
pub fn distinct<'a>(cells: impl Iterator<Item = &'a CellChange>) -> Vec<ColumnId> {
    cells.map(|cell| cell.column).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

impl Row {
    pub fn cells(&self) -> &[CellChange] {
        if let RowImage::Changed { cells, .. } = &self.image { cells } else { &[] }
    }

    fn set(&mut self, columns: &[ColumnId], values: Vec<Value>, side: fn(&mut CellChange) -> &mut Value) {
        let RowImage::Changed { cells, .. } = &mut self.image else { return };
        for (column, value) in columns.iter().zip(values) {
            if let Some(cell) = cells.iter_mut().find(|cell| cell.column == *column) {
                *side(cell) = value;
            }
        }
    }
}
