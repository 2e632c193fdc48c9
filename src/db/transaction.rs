//! The [`Store`] through which a thread writes.

use super::rows::Reading;
use super::{Cells, ColumnId, Connection, Dialect, Shape, overlay};
use crate::common::{FromStore, StoreResult};
use crate::model::Value;

/// An open transaction.
pub struct Store<'c> {
    pub connection: &'c mut Connection,
    pub(super) original: Option<&'c mut Connection>,
}

impl Store<'_> {
    /// See [`Connection::fetch`].
    pub fn fetch(
        &mut self,
        shape: &Shape,
        by: &[ColumnId],
        probes: &Cells<'_>,
        select: &[ColumnId],
        each: &mut dyn FnMut(usize, Vec<Value>),
    ) -> StoreResult<()> {
        self.pull(shape, by, probes)?;
        self.connection.fetch(shape, by, probes, select, each)
    }

    /// Fetches values in a form that puts back the very same, whatever a descriptor takes them for.
    pub fn fetch_verbatim(
        &mut self,
        shape: &Shape,
        by: &[ColumnId],
        probes: &Cells<'_>,
        select: &[ColumnId],
        each: &mut dyn FnMut(usize, Vec<Value>),
    ) -> StoreResult<()> {
        self.pull(shape, by, probes)?;
        self.connection.select(shape, (by, probes), select, Reading::Verbatim, each)
    }

    pub fn insert(&mut self, shape: &Shape, columns: &[ColumnId], rows: &Cells<'_>) -> StoreResult<usize> {
        self.connection.insert(shape, columns, rows)
    }

    /// See [`Connection::update`].
    pub fn update(
        &mut self,
        shape: &Shape,
        by: &[ColumnId],
        probes: &Cells<'_>,
        changes: &[Vec<(ColumnId, &Value)>],
    ) -> StoreResult<usize> {
        self.pull(shape, by, probes)?;
        self.connection.update(shape, by, probes, changes)
    }

    pub fn delete(&mut self, shape: &Shape, by: &[ColumnId], probes: &Cells<'_>) -> StoreResult<usize> {
        self.pull(shape, by, probes)?;
        self.connection.delete(shape, by, probes)
    }

    /// Takes back what the work did if it fails. The outer error means that the whole transaction is lost.
    pub fn savepoint<T, E: FromStore>(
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

    fn pull(&mut self, shape: &Shape, by: &[ColumnId], probes: &Cells<'_>) -> StoreResult<()> {
        match &mut self.original {
            Some(original) if !shape.is_new => overlay::pull(original, self.connection, shape, by, probes),
            _ => Ok(()),
        }
    }
}
