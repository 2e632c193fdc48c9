//! One connection to either database, and its transactions.

use diesel::connection::SimpleConnection;
use diesel::sql_types::BigInt;
use diesel::{PgConnection, RunQueryDsl, SqliteConnection};

use super::error::one_line;
use super::turnstile::Turnstile;
use super::{Access, Address, BOUND_NAME, Dialect, InsertMethod, Shape, postgres, sqlite};
use crate::common::{FromStore, StoreError, StoreResult, fault_point};
use crate::descriptor::TableName;

pub enum Backend {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

/// Compiles a diesel query once for each backend.
macro_rules! on_backend {
    ($connection:expr, |$name:ident| $body:expr) => {
        match &mut $connection.backend {
            $crate::db::Backend::Sqlite($name) => $body,
            $crate::db::Backend::Postgres($name) => $body,
        }
    };
}

pub(crate) use on_backend;

pub struct Connection {
    pub backend: Backend,
    pub insert_method: InsertMethod,
    /// Still set after a panic, or a rollback that failed. The pool then closes the connection.
    pub(super) in_transaction: bool,
    turnstile: Option<Turnstile>,
}

/// The advisory lock under which impex changes the schema: "impex" in ASCII.
const SCHEMA_LOCK: i64 = 0x69_6d70_6578;

impl Connection {
    pub fn open(address: &Address, access: Access) -> StoreResult<Self> {
        let backend = match address {
            Address::Sqlite(path) => sqlite::open(path, access).map(Backend::Sqlite),
            Address::Postgres(url) => {
                postgres::open(&url.with_defaults(), access).map(Backend::Postgres).map_err(|e| url.hide_passwords(&e))
            }
        };
        let unreachable =
            |message: String| StoreError::Unreachable { address: address.to_string(), message: one_line(&message) };
        let (backend, insert_method) = (backend.map_err(unreachable)?, InsertMethod::Copy);
        let turnstile = (access == Access::Write).then(|| Turnstile::of(address)).flatten();
        let mut connection = Self { backend, insert_method, in_transaction: false, turnstile };
        if let Some(lease) = address.lease() {
            connection.execute(&format!("SET application_name = '{BOUND_NAME}{}'", lease.holder))?;
        }
        Ok(connection)
    }

    pub fn dialect(&self) -> Dialect {
        match self.backend {
            Backend::Sqlite(_) => Dialect::Sqlite,
            Backend::Postgres(_) => Dialect::Postgres,
        }
    }

    pub fn execute(&mut self, sql: &str) -> StoreResult<()> {
        Ok(on_backend!(self, |connection| connection.batch_execute(sql))?)
    }

    /// SQLite's: it changes whenever another connection commits.
    pub fn data_version(&mut self) -> StoreResult<i64> {
        let query = diesel::select(diesel::dsl::sql::<BigInt>("data_version FROM pragma_data_version"));
        Ok(on_backend!(self, |connection| query.get_result(connection))?)
    }

    /// None if there is no such table.
    pub fn shape(&mut self, table: &TableName) -> StoreResult<Option<Shape>> {
        match &mut self.backend {
            Backend::Sqlite(connection) => sqlite::shape(connection, table),
            Backend::Postgres(connection) => postgres::shape(connection, table),
        }
    }

    pub fn has_schema(&mut self, schema: &str) -> StoreResult<bool> {
        match &mut self.backend {
            Backend::Sqlite(_) => Ok(true),
            Backend::Postgres(connection) => postgres::has_schema(connection, schema),
        }
    }

    /// Keeps other runs from changing the schema until the transaction ends.
    pub fn lock_schema(&mut self) -> StoreResult<()> {
        self.lock_key(SCHEMA_LOCK)
    }

    /// Others who ask for this key wait until the transaction ends. SQLite has but one writer anyway.
    pub fn lock_key(&mut self, key: i64) -> StoreResult<()> {
        match self.dialect() {
            Dialect::Sqlite => Ok(()),
            Dialect::Postgres => self.execute(&format!("SELECT pg_advisory_xact_lock({key})")),
        }
    }

    pub(super) fn begin(&mut self) -> StoreResult<()> {
        self.turnstile.iter().for_each(Turnstile::enter);
        // A deferred transaction that reads first could not wait for another writer.
        let begun = self.execute(match self.dialect() {
            Dialect::Sqlite => "BEGIN IMMEDIATE",
            Dialect::Postgres => "BEGIN ISOLATION LEVEL READ COMMITTED",
        });
        self.turnstile.iter().for_each(Turnstile::leave);
        begun?;
        self.in_transaction = true;
        Ok(())
    }

    pub(super) fn end<T, E: FromStore>(&mut self, result: Result<T, E>) -> Result<T, E> {
        fault_point();
        let result = result.and_then(|value| Ok(self.execute("COMMIT").map(|()| value)?));
        fault_point();
        // A trigger may have rolled back already, which makes this fail on SQLite and leaves the connection sound.
        self.in_transaction =
            result.is_err() && self.execute("ROLLBACK").is_err() && self.dialect() == Dialect::Postgres;
        match result.as_ref().err().and_then(E::as_store) {
            Some(StoreError::Lost(_)) => result,
            // However the loss showed, no record is to blame.
            cause if self.in_transaction => {
                Err(StoreError::Lost(cause.map_or("it was closed".into(), StoreError::to_string)).into())
            }
            _ => result,
        }
    }

    /// A transaction on a connection of one's own.
    pub fn transaction<T, E: FromStore>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        self.begin()?;
        let result = work(self);
        self.end(result)
    }
}
