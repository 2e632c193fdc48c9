//! A database's connections. They open only when one is asked for and none is idle.

use std::sync::Arc;

use crossbeam::queue::SegQueue;
use diesel::r2d2::{self, ManageConnection};

use super::backend::{Access, Address, Connection};
use crate::common::{AsDbError, DbError, DbResult, fail_point};

/// Above what any run has threads for.
const MAX_CONNECTIONS: u32 = 256;

pub type PooledConnection = r2d2::PooledConnection<Manager>;

pub struct Pool {
    inner: r2d2::Pool<Manager>,
    manager: Manager,
}

pub struct ManagedConnection {
    pub connection: Box<dyn Connection>,
    /// Still set after a panic, or a rollback that failed. The pool then closes the connection.
    in_transaction: bool,
}

#[derive(Clone)]
pub struct Manager {
    address: Address,
    access: Access,
    /// Opened by the threads that need them. r2d2 would try again and again, and not tell why it fails.
    opened: Arc<SegQueue<ManagedConnection>>,
}

impl ManageConnection for Manager {
    type Connection = ManagedConnection;
    type Error = DbError;

    fn connect(&self) -> DbResult<ManagedConnection> {
        match self.opened.pop() {
            Some(opened) => Ok(opened),
            None => Ok(ManagedConnection { connection: self.address.connect(self.access)?, in_transaction: false }),
        }
    }

    fn is_valid(&self, managed: &mut ManagedConnection) -> DbResult<()> {
        managed.connection.execute("SELECT 1")
    }

    fn has_broken(&self, managed: &mut ManagedConnection) -> bool {
        managed.in_transaction
    }
}

impl Pool {
    pub fn new(address: &Address, access: Access) -> Self {
        let manager = Manager { address: address.clone(), access, opened: Arc::default() };
        let builder = r2d2::Pool::builder().max_size(MAX_CONNECTIONS).min_idle(Some(0));
        Self { inner: builder.build_unchecked(manager.clone()), manager }
    }

    pub fn get(&self) -> DbResult<PooledConnection> {
        if let Some(idle) = self.inner.try_get() {
            return Ok(idle);
        }
        self.manager.opened.push(self.manager.connect()?);
        self.inner.get().map_err(|error| DbError::Lost(error.to_string()))
    }

    /// A connection whose transaction has begun.
    pub fn begin(&self, begin: impl FnOnce(&mut dyn Connection) -> DbResult<()>) -> DbResult<PooledConnection> {
        let mut managed = self.get()?;
        begin(&mut *managed.connection)?;
        managed.in_transaction = true;
        Ok(managed)
    }
}

impl ManagedConnection {
    /// Commits if the work has succeeded, and else rolls back.
    pub fn end<T, E: AsDbError>(&mut self, mut result: Result<T, E>) -> Result<T, E> {
        fail_point();
        if result.is_ok()
            && let Err(error) = self.connection.commit()
        {
            result = Err(error.into());
        }
        fail_point();
        let Err(error) = result else {
            self.in_transaction = false;
            return result;
        };
        let rolled_back = self.connection.rollback();
        self.in_transaction = rolled_back.is_err();
        match (error.as_db_error(), rolled_back) {
            (Some(DbError::Lost(_)), _) | (_, Ok(())) => Err(error),
            // The session lives, so something stays written, and another try would write it twice.
            (_, Err(failure)) if self.connection.execute("SELECT 1").is_ok() => Err(failure.into()),
            // However the loss showed, no record is to blame.
            (cause, Err(_)) => Err(DbError::Lost(cause.map_or("it was closed".into(), DbError::to_string)).into()),
        }
    }
}
