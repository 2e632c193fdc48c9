//! One connection to either database, and its transactions.

use diesel::connection::SimpleConnection;
use diesel::sql_types::BigInt;
use diesel::{PgConnection, RunQueryDsl, SqliteConnection};

use super::error::one_line;
use super::writer_queue::WriterQueue;
use super::{Access, Address, BOUND_NAME, Dialect, InsertMethod, TableInfo, postgres, sqlite};
use crate::common::{AsDbError, DbError, DbResult, fail_point};
use crate::descriptor::TableName;

pub enum RawConnection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

/// Compiles a diesel query once for each backend.
macro_rules! on_backend {
    ($connection:expr, |$name:ident| $body:expr) => {
        match &mut $connection.backend {
            $crate::db::RawConnection::Sqlite($name) => $body,
            $crate::db::RawConnection::Postgres($name) => $body,
        }
    };
}

pub(crate) use on_backend;

pub struct Connection {
    pub backend: RawConnection,
    pub insert_method: InsertMethod,
    /// Still set after a panic, or a rollback that failed. The pool then closes the connection.
    pub(super) in_transaction: bool,
    writer_queue: Option<WriterQueue>,
}

/// The advisory lock under which impex changes the schema: "impex" in ASCII.
const SCHEMA_LOCK: i64 = 0x69_6d70_6578;

impl Connection {
    pub fn open(address: &Address, access: Access) -> DbResult<Self> {
        let backend = match address {
            Address::Sqlite(path) => sqlite::open(path, access).map(RawConnection::Sqlite),
            Address::Postgres(url) => postgres::open(&url.with_defaults(), access)
                .map(RawConnection::Postgres)
                .map_err(|e| url.hide_passwords(&e)),
        };
        let unreachable =
            |message: String| DbError::Unreachable { address: address.to_string(), message: one_line(&message) };
        let (backend, insert_method) = (backend.map_err(unreachable)?, InsertMethod::Copy);
        let writer_queue = (access == Access::Write).then(|| WriterQueue::of(address)).flatten();
        let mut connection = Self { backend, insert_method, in_transaction: false, writer_queue };
        if let Some(lease) = address.lease() {
            connection.execute(&format!("SET application_name = '{BOUND_NAME}{}'", lease.holder))?;
        }
        Ok(connection)
    }

    pub fn dialect(&self) -> Dialect {
        match self.backend {
            RawConnection::Sqlite(_) => Dialect::Sqlite,
            RawConnection::Postgres(_) => Dialect::Postgres,
        }
    }

    pub fn execute(&mut self, sql: &str) -> DbResult<()> {
        Ok(on_backend!(self, |connection| connection.batch_execute(sql))?)
    }

    /// SQLite's: it changes whenever another connection commits.
    pub fn data_version(&mut self) -> DbResult<i64> {
        let query = diesel::select(diesel::dsl::sql::<BigInt>("data_version FROM pragma_data_version"));
        Ok(on_backend!(self, |connection| query.get_result(connection))?)
    }

    /// None if there is no such table.
    pub fn table_info(&mut self, table: &TableName) -> DbResult<Option<TableInfo>> {
        match &mut self.backend {
            RawConnection::Sqlite(connection) => sqlite::table_info(connection, table),
            RawConnection::Postgres(connection) => postgres::table_info(connection, table),
        }
    }

    pub fn has_schema(&mut self, schema: &str) -> DbResult<bool> {
        match &mut self.backend {
            RawConnection::Sqlite(_) => Ok(true),
            RawConnection::Postgres(connection) => postgres::has_schema(connection, schema),
        }
    }

    /// Keeps other runs from changing the schema until the transaction ends.
    pub fn lock_schema(&mut self) -> DbResult<()> {
        self.lock_key(SCHEMA_LOCK)
    }

    /// Others who ask for this key wait until the transaction ends. SQLite has but one writer anyway.
    pub fn lock_key(&mut self, key: i64) -> DbResult<()> {
        match self.dialect() {
            Dialect::Sqlite => Ok(()),
            Dialect::Postgres => self.execute(&format!("SELECT pg_advisory_xact_lock({key})")),
        }
    }

    pub(super) fn begin(&mut self) -> DbResult<()> {
        self.writer_queue.iter().for_each(WriterQueue::enter);
        // A deferred transaction that reads first could not wait for another writer.
        let begun = self.execute(match self.dialect() {
            Dialect::Sqlite => "BEGIN IMMEDIATE",
            Dialect::Postgres => "BEGIN ISOLATION LEVEL READ COMMITTED",
        });
        self.writer_queue.iter().for_each(WriterQueue::leave);
        begun?;
        self.in_transaction = true;
        Ok(())
    }

    pub(super) fn end<T, E: AsDbError>(&mut self, result: Result<T, E>) -> Result<T, E> {
        fail_point();
        let result = result.and_then(|value| Ok(self.execute("COMMIT").map(|()| value)?));
        fail_point();
        // A trigger may have rolled back already, which makes this fail on SQLite and leaves the connection sound.
        self.in_transaction =
            result.is_err() && self.execute("ROLLBACK").is_err() && self.dialect() == Dialect::Postgres;
        match result.as_ref().err().and_then(E::as_db_error) {
            Some(DbError::Lost(_)) => result,
            // However the loss showed, no record is to blame.
            cause if self.in_transaction => {
                Err(DbError::Lost(cause.map_or("it was closed".into(), DbError::to_string)).into())
            }
            _ => result,
        }
    }

    /// A transaction on a connection of one's own.
    pub fn transaction<T, E: AsDbError>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        self.begin()?;
        let result = work(self);
        self.end(result)
    }
}
