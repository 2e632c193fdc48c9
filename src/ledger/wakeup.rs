//! How workers learn that there is something new to do.

use crate::common::DbResult;
use crate::db::{Connection, Dialect, RawConnection};

/// Rings when the transaction commits. On SQLite every commit does.
pub fn ring(connection: &mut Connection) -> DbResult<()> {
    if connection.dialect() == Dialect::Postgres { connection.execute("NOTIFY impex") } else { Ok(()) }
}

pub struct Listener {
    pub connection: Connection,
    version: i64,
}

impl Listener {
    pub fn new(mut connection: Connection) -> DbResult<Self> {
        if connection.dialect() == Dialect::Postgres {
            connection.execute("LISTEN impex")?;
        }
        Ok(Self { connection, version: 0 })
    }

    /// Since the last call. This never waits, and sends nothing to a server.
    pub fn has_rung(&mut self) -> DbResult<bool> {
        match &mut self.connection.backend {
            RawConnection::Postgres(connection) => {
                Ok(connection.notifications_iter().try_fold(false, |_, next| next.map(|_| true))?)
            }
            RawConnection::Sqlite(_) => {
                let version = self.connection.data_version()?;
                Ok(std::mem::replace(&mut self.version, version) != version)
            }
        }
    }
}
