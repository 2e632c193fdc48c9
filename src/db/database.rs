//! A database as a run's threads share it: transactions, and patience with deadlocks and outages.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::pool::{Pool, Pooled};
use super::{Access, Address, Cells, ColumnId, Connection, DbTransaction, Dialect, TableInfo};
use crate::common::{AsDbError, CancelToken, DbError, DbResult};
use crate::model::Value;

const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub struct Database {
    pub address: Address,
    /// How long a deadlock or an outage is retried.
    pub retry_timeout: Duration,
    /// Ends the wait for an outage to pass.
    pub cancel_token: CancelToken,
    /// Set once the patience is spent, so that what winds the run up does not wait all over again.
    has_given_up: AtomicBool,
    pool: Pool,
    /// SQLite's writers take turns here, which is fair and never times out. So do all within [`Self::atomically`].
    turn: Mutex<Option<OuterTransaction>>,
    /// What a dry run's scratch database stands in for.
    original: Option<Box<Database>>,
}

/// A transaction within which all others are savepoints.
struct OuterTransaction {
    connection: Pooled,
    /// Why it has ended before its time.
    lost: Option<DbError>,
}

impl Database {
    pub fn open(address: &Address, access: Access) -> DbResult<Self> {
        let pool = Pool::new(address, access);
        pool.get()?;
        let retry_timeout = Duration::from_secs(60);
        Ok(Self {
            address: address.clone(),
            retry_timeout,
            cancel_token: CancelToken::default(),
            has_given_up: false.into(),
            pool,
            turn: Mutex::default(),
            original: None,
        })
    }

    /// None for a SQLite file that does not exist.
    pub fn open_to_read(address: &Address) -> DbResult<Option<Self>> {
        match address {
            Address::Sqlite(path) if !path.exists() => Ok(None),
            _ => Self::open(address, Access::Read).map(Some),
        }
    }

    /// Makes this database show the original's rows, and keep all changes to itself.
    pub fn standing_in_for(self, original: Option<Self>) -> Self {
        Self { original: original.map(Box::new), ..self }
    }

    pub fn original(&self) -> Option<&Self> {
        self.original.as_deref()
    }

    /// Queries outside a transaction, again if the connection is lost.
    pub fn read<T>(&self, mut query: impl FnMut(&mut Connection) -> DbResult<T>) -> DbResult<T> {
        if let Some(outer) = &mut *self.turn() {
            return query(outer.connection()?);
        }
        self.retry(&CancelToken::default(), || {
            let mut connection = self.pool.get()?;
            query(&mut connection).map_err(|error| connection.execute("SELECT 1").err().map_or(error, lost))
        })
    }

    /// The rows that match each probe, with its position, as a run would see them now.
    pub fn fetch(
        &self,
        db_table: &TableInfo,
        by: &[ColumnId],
        lookup_keys: &Cells<'_>,
        select: &[ColumnId],
    ) -> DbResult<Vec<(usize, Vec<Value>)>> {
        let fetch = |tx: &mut DbTransaction<'_>| {
            let mut rows = Vec::new();
            tx.fetch(db_table, by, lookup_keys, select, &mut |lookup_key, row| rows.push((lookup_key, row)))
                .map(|()| rows)
        };
        match self.original {
            Some(_) => self.write(fetch),
            None => self.read(|connection| fetch(&mut DbTransaction { connection, original: None })),
        }
    }

    /// A transaction that is tried again. Its work must bear being done twice, since a COMMIT's reply may be lost.
    pub fn write<T, E: AsDbError>(&self, mut work: impl FnMut(&mut DbTransaction<'_>) -> Result<T, E>) -> Result<T, E> {
        self.retry(&CancelToken::default(), || self.transaction(&mut work))
    }

    /// Makes attempts, with growing pauses, for as long as they fail for a cause that may pass.
    pub fn retry<T, E: AsDbError>(
        &self,
        cancel_token: &CancelToken,
        mut attempt: impl FnMut() -> Result<T, E>,
    ) -> Result<T, E> {
        let (mut pause, mut since) = (Duration::from_millis(10), None);
        loop {
            let result = attempt();
            let Some(cause) = result.as_ref().err().and_then(E::as_db_error) else {
                self.has_given_up.store(false, Relaxed);
                return result;
            };
            let is_outage = matches!(cause, DbError::Lost(_) | DbError::Unreachable { .. });
            if cancel_token.is_cancelled() || (is_outage && self.cancel_token.is_cancelled()) {
                return Err(DbError::Cancelled.into());
            }
            let is_first = since.is_none();
            let is_late = since.get_or_insert_with(Instant::now).elapsed() >= self.retry_timeout;
            if !cause.is_transient() || self.has_given_up.fetch_or(is_late, Relaxed) || is_late {
                return result;
            }
            match cause {
                DbError::Lost(_) if is_first => tracing::warn!("{cause}; trying again"),
                _ => tracing::debug!("trying again after: {cause}"),
            }
            std::thread::sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0));
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Commits if the work succeeds, and else rolls back.
    pub fn transaction<T, E: AsDbError>(
        &self,
        work: impl FnOnce(&mut DbTransaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut original = self.original().map(|original| original.pool.get()).transpose()?;
        let (original, mut turn) = (original.as_deref_mut(), self.turn());
        if let Some(outer) = &mut *turn {
            return DbTransaction { connection: outer.connection()?, original }.savepoint(work).unwrap_or_else(
                |error| {
                    let cause = match error.as_db_error() {
                        None => DbError::RolledBack("it refused a record".into()),
                        Some(DbError::Refused(cause)) => DbError::RolledBack(cause.clone()),
                        Some(cause) => DbError::Failed(format!("it rolled back the whole transaction: {cause}")),
                    };
                    Err(outer.lost.insert(cause).clone().into())
                },
            );
        }
        let _turn = (self.address.dialect() == Dialect::Sqlite).then_some(turn);
        let connection = &mut *self.pool.get()?;
        connection.begin()?;
        let result = work(&mut DbTransaction { connection, original });
        connection.end(result)
    }

    /// Makes one transaction of all that any thread does meanwhile. It commits if the work succeeds.
    pub fn atomically<T, E: AsDbError>(
        &self,
        cancel_token: &CancelToken,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        if self.turn().is_some() {
            return work();
        }
        let begin = || self.pool.get().and_then(|mut connection| connection.begin().map(|()| connection));
        *self.turn() = Some(OuterTransaction { connection: self.retry(cancel_token, begin)?, lost: None });
        let result = work();
        let Some(OuterTransaction { mut connection, lost }) = self.turn().take() else { return result };
        connection.end(result.and_then(|value| lost.map_or(Ok(value), |cause| Err(cause.into()))))
    }

    fn turn(&self) -> MutexGuard<'_, Option<OuterTransaction>> {
        self.turn.lock()
    }
}

impl OuterTransaction {
    fn connection(&mut self) -> DbResult<&mut Connection> {
        self.lost.clone().map_or(Ok(&mut self.connection), Err)
    }
}

fn lost(error: DbError) -> DbError {
    if error.is_transient() { error } else { DbError::Lost(error.to_string()) }
}
