//! The transaction through which a thread reads and writes the user's rows, in a dry run too.

use super::backend::Connection;
use super::batch::{Cells, InsertMethod, ReadMode, RowCallback, ValueBatch};
use super::overlay;
use super::table_info::{ColumnId, TableInfo};
use crate::common::{AsDbError, DbResult};
use crate::model::Value;

pub struct DbTransaction<'c> {
    pub connection: &'c mut dyn Connection,
    pub insert_method: InsertMethod,
    /// The database that a dry run's scratch database stands in for.
    original: Option<&'c mut dyn Connection>,
}

impl<'c> DbTransaction<'c> {
    pub(super) fn new(connection: &'c mut dyn Connection, original: Option<&'c mut dyn Connection>) -> Self {
        Self { connection, insert_method: InsertMethod::Copy, original }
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

    /// The same with locks, and with values that put back the very same, whatever a descriptor takes them for.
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
        self.connection.insert_batch(table, ValueBatch { columns: &table.pick(columns), cells }, self.insert_method)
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
        self.connection.update(table, by, keys, changes)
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
