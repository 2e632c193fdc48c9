//! A database's connections. They open only when one is asked for and none is idle.

use std::sync::Arc;

use crossbeam::queue::SegQueue;
use diesel::r2d2::{self, ManageConnection, PooledConnection};

use super::{Address, Connection};
use crate::common::{DbError, DbResult};

/// Above what any run has threads for.
const MAX_CONNECTIONS: u32 = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    /// A file that is thrown away after the run, and so need not survive a crash.
    Scratch,
}

pub type Pooled = PooledConnection<Manager>;

pub struct Pool {
    inner: r2d2::Pool<Manager>,
    manager: Manager,
}

#[derive(Clone)]
pub struct Manager {
    address: Address,
    access: Access,
    /// Opened by the threads that need them. r2d2 would try again and again, and not tell why it fails.
    opened: Arc<SegQueue<Connection>>,
}

impl ManageConnection for Manager {
    type Connection = Connection;
    type Error = DbError;

    fn connect(&self) -> DbResult<Connection> {
        self.opened.pop().map_or_else(|| Connection::open(&self.address, self.access), Ok)
    }

    fn is_valid(&self, connection: &mut Connection) -> DbResult<()> {
        connection.execute("SELECT 1")
    }

    fn has_broken(&self, connection: &mut Connection) -> bool {
        connection.in_transaction
    }
}

impl Pool {
    pub fn new(address: &Address, access: Access) -> Self {
        let manager = Manager { address: address.clone(), access, opened: Arc::default() };
        let builder = r2d2::Pool::builder().max_size(MAX_CONNECTIONS).min_idle(Some(0));
        Self { inner: builder.build_unchecked(manager.clone()), manager }
    }

    pub fn get(&self) -> DbResult<Pooled> {
        if let Some(idle) = self.inner.try_get() {
            return Ok(idle);
        }
        self.manager.opened.push(self.manager.connect()?);
        self.inner.get().map_err(|error| DbError::Lost(error.to_string()))
    }
}
