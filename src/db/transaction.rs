//! The [`DbTransaction`] through which a thread writes.

use super::rows::ReadMode;
use super::{Cells, ColumnId, Connection, Dialect, TableInfo, overlay};
use crate::common::{AsDbError, DbResult};
use crate::model::Value;

/// An open transaction.
pub struct DbTransaction<'c> {
    pub connection: &'c mut Connection,
    pub(super) original: Option<&'c mut Connection>,
}

impl DbTransaction<'_> {
    /// See [`Connection::fetch`].
    pub fn fetch(
        &mut self,
        db_table: &TableInfo,
        by: &[ColumnId],
        lookup_keys: &Cells<'_>,
        select: &[ColumnId],
        each: &mut dyn FnMut(usize, Vec<Value>),
    ) -> DbResult<()> {
        self.copy_on_access(db_table, by, lookup_keys)?;
        self.connection.fetch(db_table, by, lookup_keys, select, each)
    }

    /// Fetches values in a form that puts back the very same, whatever a descriptor takes them for.
    pub fn fetch_verbatim(
        &mut self,
        db_table: &TableInfo,
        by: &[ColumnId],
        lookup_keys: &Cells<'_>,
        select: &[ColumnId],
        each: &mut dyn FnMut(usize, Vec<Value>),
    ) -> DbResult<()> {
        self.copy_on_access(db_table, by, lookup_keys)?;
        self.connection.select(db_table, (by, lookup_keys), select, ReadMode::Verbatim, each)
    }

    pub fn insert(&mut self, db_table: &TableInfo, columns: &[ColumnId], rows: &Cells<'_>) -> DbResult<usize> {
        self.connection.insert(db_table, columns, rows)
    }

    /// See [`Connection::update`].
    pub fn update(
        &mut self,
        db_table: &TableInfo,
        by: &[ColumnId],
        lookup_keys: &Cells<'_>,
        changes: &[Vec<(ColumnId, &Value)>],
    ) -> DbResult<usize> {
        self.copy_on_access(db_table, by, lookup_keys)?;
        self.connection.update(db_table, by, lookup_keys, changes)
    }

    pub fn delete(&mut self, db_table: &TableInfo, by: &[ColumnId], lookup_keys: &Cells<'_>) -> DbResult<usize> {
        self.copy_on_access(db_table, by, lookup_keys)?;
        self.connection.delete(db_table, by, lookup_keys)
    }

    /// Takes back what the work did if it fails. The outer error means that the whole transaction is lost.
    pub fn savepoint<T, E: AsDbError>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<Result<T, E>, E> {
        self.connection.execute("SAVEPOINT impex")?;
        let result = work(self);
        let end = if result.is_ok() { "RELEASE impex" } else { "ROLLBACK TO impex; RELEASE impex" };
        match (self.connection.execute(end), result) {
            (Ok(()), result) => Ok(result),
            (Err(_), Err(cause)) if self.connection.dialect() == Dialect::Sqlite => Err(cause),
            (Err(error), _) => Err(error.into()),
        }
    }

    fn copy_on_access(&mut self, db_table: &TableInfo, by: &[ColumnId], lookup_keys: &Cells<'_>) -> DbResult<()> {
        match &mut self.original {
            Some(original) if !db_table.is_new => {
                overlay::copy_on_access(original, self.connection, db_table, by, lookup_keys)
            }
            _ => Ok(()),
        }
    }
}
