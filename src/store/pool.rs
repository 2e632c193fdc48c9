//! A database's pool of connections, and the [`Store`] through which a thread writes.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use diesel::r2d2::{ManageConnection, Pool, PooledConnection};

use super::{Address, Cells, ColumnId, Connection, Dialect, Shape, StoreError, StoreResult, overlay};
use crate::value::Value;

/// How long a thread waits for a connection before the database counts as gone.
const PATIENCE: Duration = Duration::from_secs(10);

/// Above what any run has threads for. Connections open only when one is asked for and none is idle.
const MAX_CONNECTIONS: u32 = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    /// A file that is thrown away after the run, and so need not survive a crash.
    Scratch,
}

pub struct Database {
    pub address: Address,
    pool: Pool<Manager>,
    /// SQLite's writers take turns here, which is fair and never times out.
    turn: Mutex<()>,
    /// What a dry run's scratch database stands in for.
    original: Option<Box<Database>>,
}

pub struct Manager {
    address: Address,
    access: Access,
    /// Opened without the pool, which would try again and again before it told of a wrong address.
    first: Mutex<Option<Connection>>,
}

impl ManageConnection for Manager {
    type Connection = Connection;
    type Error = StoreError;

    fn connect(&self) -> StoreResult<Connection> {
        let first = self.first.lock().unwrap_or_else(PoisonError::into_inner).take();
        first.map_or_else(|| Connection::open(&self.address, self.access), Ok)
    }

    fn is_valid(&self, connection: &mut Connection) -> StoreResult<()> {
        connection.execute("SELECT 1")
    }

    fn has_broken(&self, connection: &mut Connection) -> bool {
        connection.in_transaction
    }
}

impl Database {
    pub fn open(address: &Address, access: Access) -> StoreResult<Self> {
        let first = Mutex::new(Some(Connection::open(address, access)?));
        let builder = Pool::builder().max_size(MAX_CONNECTIONS).min_idle(Some(0)).connection_timeout(PATIENCE);
        let pool = builder.build_unchecked(Manager { address: address.clone(), access, first });
        Ok(Self { address: address.clone(), pool, turn: Mutex::default(), original: None })
    }

    /// None for a SQLite file that does not exist.
    pub fn open_to_read(address: &Address) -> StoreResult<Option<Self>> {
        match address {
            Address::Sqlite(path) if !path.exists() => Ok(None),
            _ => Self::open(address, Access::Read).map(Some),
        }
    }

    /// Makes this database show the original's rows, and keep all changes to itself.
    pub fn standing_in_for(self, original: Option<Self>) -> Self {
        Self { original: original.map(Box::new), ..self }
    }

    pub fn connection(&self) -> StoreResult<PooledConnection<Manager>> {
        self.pool.get().map_err(|error| StoreError::Failed(format!("the connection is lost ({error})")))
    }

    /// Commits if the work succeeds, and else rolls back.
    pub fn transaction<T, E: From<StoreError>>(
        &self,
        work: impl FnOnce(&mut Store<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let takes_turns = self.address.dialect() == Dialect::Sqlite;
        let turn = takes_turns.then(|| self.turn.lock().unwrap_or_else(PoisonError::into_inner));
        let original = self.original.as_deref().map(Self::connection).transpose()?;
        let mut store = Store { connection: self.connection()?, original, _turn: turn };
        store.connection.begin()?;
        let result = work(&mut store);
        store.connection.end(result)
    }
}

/// An open transaction.
pub struct Store<'d> {
    pub connection: PooledConnection<Manager>,
    original: Option<PooledConnection<Manager>>,
    _turn: Option<MutexGuard<'d, ()>>,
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
    pub fn savepoint<T, E: From<StoreError>>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<Result<T, E>, E> {
        self.connection.execute("SAVEPOINT impex")?;
        let result = work(self);
        let end = if result.is_ok() { "RELEASE impex" } else { "ROLLBACK TO impex; RELEASE impex" };
        match (self.connection.execute(end), result) {
            (Ok(()), result) => Ok(result),
            (Err(_), Err(cause)) => Err(cause),
            (Err(error), Ok(_)) => Err(error.into()),
        }
    }

    fn pull(&mut self, shape: &Shape, by: &[ColumnId], probes: &Cells<'_>) -> StoreResult<()> {
        match &mut self.original {
            Some(original) if !shape.is_new => overlay::pull(original, &mut self.connection, shape, by, probes),
            _ => Ok(()),
        }
    }
}
