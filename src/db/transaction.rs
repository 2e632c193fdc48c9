//! The transaction through which a thread reads and writes the user's rows, in a dry run too.

use super::backend::Connection;
use super::batch::{Cells, InsertMethod, ReadMode, RowCallback, ValueBatch};
use super::overlay;
use super::table_info::{Column, ColumnId, TableInfo};
use crate::common::{AsDbError, DbError, DbResult};
use crate::model::{Kind, Value};

pub struct DbTransaction<'c> {
    pub connection: &'c mut dyn Connection,
    pub insert_method: InsertMethod,
    /// The database that a dry run's scratch database stands in for.
    original: Option<&'c mut dyn Connection>,
}

impl<'c> DbTransaction<'c> {
    pub fn new(connection: &'c mut dyn Connection, original: Option<&'c mut dyn Connection>) -> Self {
        Self { connection, insert_method: InsertMethod::Copy, original }
    }

    /// Whether it writes into a dry run's scratch database.
    pub fn is_overlay(&self) -> bool {
        self.original.is_some()
    }

    /// Calls `each` with the position of the key and the selected values, for every row that matches one.
    pub fn fetch(
        &mut self,
        table: &TableInfo,
        by: &[ColumnId],
        keys: &Cells<'_>,
        select: &[ColumnId],
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        self.copy_on_access(table, by, keys)?;
        self.connection.fetch(table, by, keys, select, each)
    }

    /// The same for many keys of a unique index, whose rows may well lie side by side.
    pub fn fetch_unique(
        &mut self,
        table: &TableInfo,
        by: &[ColumnId],
        keys: &Cells<'_>,
        select: &[ColumnId],
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        match self.original {
            Some(_) => self.fetch(table, by, keys, select, each),
            None => self.connection.fetch_unique(table, by, keys, select, each),
        }
    }

    /// Fetches, and nobody else can change the rows until the transaction ends.
    pub fn fetch_locked(
        &mut self,
        table: &TableInfo,
        by: &[ColumnId],
        keys: &Cells<'_>,
        select: &[ColumnId],
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        let mode = if self.has_row_versions(table) { ReadMode::Locked } else { ReadMode::Typed };
        self.copy_on_access(table, by, keys)?;
        self.connection.select(table, by, keys, select, mode, each)
    }

    /// Whether another may change a row that was read, which [`super::ROW_VERSION`] then shows.
    pub fn has_row_versions(&self, table: &TableInfo) -> bool {
        table.row_version.is_some() && self.connection.backend().capabilities().concurrent_writers
    }

    /// Fetches with locks, and with values that put back the very same, whatever a descriptor takes them for.
    pub fn fetch_verbatim(
        &mut self,
        table: &TableInfo,
        by: &[ColumnId],
        keys: &Cells<'_>,
        select: &[ColumnId],
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        self.copy_on_access(table, by, keys)?;
        self.connection.select(table, by, keys, select, ReadMode::Verbatim, each)
    }

    /// Inserts the rows in their order, and tells how many the database took.
    pub fn insert(&mut self, table: &TableInfo, columns: &[ColumnId], cells: &Cells<'_>) -> DbResult<usize> {
        if cells.is_empty() {
            return Ok(0);
        }
        let columns = &table.pick(columns);
        let respelled = respell(columns, cells);
        let respelled = respelled.as_ref().map(Vec::from_iter);
        let batch = ValueBatch { columns, cells: respelled.as_deref().unwrap_or(cells) };
        let inserted = self.connection.insert_batch(table, batch, self.insert_method);
        inserted.map_err(|error| blame_rows(error, table.polices_inserts))
    }

    /// The same, with the ids that the database gave them, in their order. One that it passed over has none.
    pub fn insert_returning(
        &mut self,
        table: &TableInfo,
        columns: &[ColumnId],
        cells: &Cells<'_>,
        id: ColumnId,
    ) -> DbResult<Vec<Value>> {
        let id = &table.columns[id];
        // RETURNING promises no order, so a statement takes several rows only where their ids tell theirs.
        let step = if id.counts_up && !table.has_triggers { cells.len().max(1) } else { columns.len() };
        let columns = &table.pick(columns);
        let respelled = respell(columns, cells);
        let respelled = respelled.as_ref().map(Vec::from_iter);
        let mut all = Vec::new();
        for cells in respelled.as_deref().unwrap_or(cells).chunks(step) {
            let inserted = self.connection.insert_returning(table, ValueBatch { columns, cells }, id);
            let mut ids = inserted.map_err(|error| blame_rows(error, table.polices_inserts))?;
            ids.sort_unstable();
            all.extend(ids);
        }
        Ok(all)
    }

    /// Gives the rows that match each key its changes, and tells how many rows that were.
    pub fn update(
        &mut self,
        table: &TableInfo,
        by: &[ColumnId],
        keys: &Cells<'_>,
        changes: &[Vec<(ColumnId, &Value)>],
    ) -> DbResult<usize> {
        self.copy_on_access(table, by, keys)?;
        let fit = |&(column, value): &(ColumnId, &Value)| (column, as_stored(&table.columns[column], value));
        let respelled: Option<Vec<Vec<_>>> = table
            .columns
            .iter()
            .any(needs_respelling)
            .then(|| changes.iter().map(|row| row.iter().map(fit).collect()).collect());
        let respelled: Option<Vec<Vec<_>>> = respelled
            .as_ref()
            .map(|rows| rows.iter().map(|row| row.iter().map(|(id, value)| (*id, value)).collect()).collect());
        let changes = respelled.as_deref().unwrap_or(changes);
        self.connection.update(table, by, keys, changes).map_err(|error| blame_rows(error, table.polices_updates))
    }

    /// Deletes the rows that match a key, and tells how many that were.
    pub fn delete(&mut self, table: &TableInfo, by: &[ColumnId], keys: &Cells<'_>) -> DbResult<usize> {
        self.copy_on_access(table, by, keys)?;
        self.connection.delete(table, by, keys)
    }

    /// Takes back what the work did if it fails. The outer error means that the whole transaction is lost.
    pub fn savepoint<T, E: AsDbError>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<Result<T, E>, E> {
        self.connection.savepoint()?;
        match work(self) {
            Ok(value) => {
                self.connection.release_savepoint()?;
                Ok(Ok(value))
            }
            Err(cause) => {
                let is_open = self.connection.rollback_savepoint()?;
                if is_open { Ok(Err(cause)) } else { Err(cause) }
            }
        }
    }

    fn copy_on_access(&mut self, table: &TableInfo, by: &[ColumnId], keys: &Cells<'_>) -> DbResult<()> {
        match &mut self.original {
            Some(original) if !table.is_new => overlay::copy_on_access(*original, self.connection, table, by, keys),
            _ => Ok(()),
        }
    }
}

fn needs_respelling(column: &Column) -> bool {
    column.kind == Kind::Uuid && column.holds_bare_uuids()
}

fn as_stored(column: &Column, value: &Value) -> Value {
    if needs_respelling(column) { column.fit_uuid(value.clone()) } else { value.clone() }
}

/// None if all columns take their values as impex spells them.
fn respell(columns: &[&Column], cells: &Cells<'_>) -> Option<Vec<Value>> {
    let respelled =
        || cells.iter().zip(columns.iter().cycle()).map(|(value, column)| as_stored(column, value)).collect();
    columns.iter().copied().any(needs_respelling).then(respelled)
}

/// A policy on rows shares its error code with a missing right.
fn blame_rows(error: DbError, has_policies: bool) -> DbError {
    match error {
        DbError::Denied(cause) if has_policies => DbError::Refused(cause),
        other => other,
    }
}
