//! A database as a run's threads share it: transactions, and retries after deadlocks and outages.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::backend::{Access, Address, Connection};
use super::batch::Cells;
use super::pool::{Pool, PooledConnection};
use super::table_info::{ColumnId, TableInfo};
use super::transaction::DbTransaction;
use crate::common::{AsDbError, CancelToken, DbError, DbResult};
use crate::model::Value;

const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub struct Database {
    pub address: Address,
    access: Access,
    /// How long a deadlock or an outage is retried.
    retry_timeout: Duration,
    /// Ends the wait for an outage to pass.
    cancel_token: CancelToken,
    /// Set once the retries are spent, so that what winds the run up does not wait all over again.
    has_given_up: AtomicBool,
    pool: Pool,
    /// Threads take turns here within [`Self::atomically`]. So do the writers of a database that has only one.
    outer: Mutex<Option<OuterTransaction>>,
    /// What a dry run's scratch database stands in for.
    original: Option<Box<Database>>,
}

/// A transaction within which all others are savepoints.
struct OuterTransaction {
    managed: PooledConnection,
    /// Why it has ended before its time.
    lost: Option<DbError>,
}

impl Database {
    pub fn open(address: &Address, access: Access) -> DbResult<Self> {
        let pool = Pool::new(address, access);
        pool.get()?;
        Ok(Self {
            address: address.clone(),
            access,
            retry_timeout: Duration::from_secs(60),
            cancel_token: CancelToken::default(),
            has_given_up: false.into(),
            pool,
            outer: Mutex::default(),
            original: None,
        })
    }

    /// None for a database that does not exist yet.
    pub fn open_to_read(address: &Address) -> DbResult<Option<Self>> {
        if address.backend.exists(address) { Self::open(address, Access::Read).map(Some) } else { Ok(None) }
    }

    pub fn with_retry_timeout(self, retry_timeout: Duration) -> Self {
        Self { retry_timeout, ..self }
    }

    pub fn with_cancel_token(self, cancel_token: &CancelToken) -> Self {
        Self { cancel_token: cancel_token.clone(), ..self }
    }

    /// Makes this database show the original's rows, and keep all changes to itself.
    pub fn overlaying(self, original: Option<Self>) -> Self {
        Self { original: original.map(Box::new), ..self }
    }

    pub fn cancel_token(&self) -> &CancelToken {
        &self.cancel_token
    }

    pub fn is_scratch(&self) -> bool {
        self.access == Access::Scratch
    }

    pub fn original(&self) -> Option<&Self> {
        self.original.as_deref()
    }

    /// Queries outside a transaction, again if the connection is lost.
    pub fn read<T>(&self, mut query: impl FnMut(&mut dyn Connection) -> DbResult<T>) -> DbResult<T> {
        if let Some(outer) = &mut *self.outer.lock() {
            return query(outer.connection()?);
        }
        self.retry(&CancelToken::default(), || {
            let connection = &mut *self.pool.get()?.connection;
            let result = query(connection);
            if result.is_err()
                && let Err(error) = connection.execute("SELECT 1")
            {
                return Err(if error.is_transient() { error } else { DbError::Lost(error.to_string()) });
            }
            result
        })
    }

    /// The same for the user's rows, as a run would see them now.
    pub fn read_rows<T>(&self, mut query: impl FnMut(&mut DbTransaction<'_>) -> DbResult<T>) -> DbResult<T> {
        match self.original {
            Some(_) => self.write(query),
            None => self.read(|connection| query(&mut DbTransaction::new(connection, None))),
        }
    }

    /// The rows that match each key, with its position.
    pub fn fetch(
        &self,
        table: &TableInfo,
        by: &[ColumnId],
        keys: &Cells<'_>,
        select: &[ColumnId],
    ) -> DbResult<Vec<(usize, Vec<Value>)>> {
        self.read_rows(|tx| {
            let mut rows = Vec::new();
            tx.fetch(table, by, keys, select, &mut |position, row| rows.push((position, row)))?;
            Ok(rows)
        })
    }

    /// The same for a question that may fail, which must not end the transaction of [`Self::atomically`].
    pub fn probe(
        &self,
        table: &TableInfo,
        by: &[ColumnId],
        keys: &Cells<'_>,
        select: &[ColumnId],
    ) -> DbResult<Vec<(usize, Vec<Value>)>> {
        let mut rows = Vec::new();
        self.pool.get()?.connection.fetch(table, by, keys, select, &mut |position, row| rows.push((position, row)))?;
        Ok(rows)
    }

    /// A transaction that is tried again. Its work must bear being done twice, since a COMMIT's reply may be lost.
    pub fn write<T, E: AsDbError>(&self, mut work: impl FnMut(&mut DbTransaction<'_>) -> Result<T, E>) -> Result<T, E> {
        self.retry(&CancelToken::default(), || self.transaction(&mut work))
    }

    /// Makes attempts, with growing pauses, for as long as they fail for a transient cause.
    pub fn retry<T, E: AsDbError>(
        &self,
        cancel_token: &CancelToken,
        mut attempt: impl FnMut() -> Result<T, E>,
    ) -> Result<T, E> {
        let mut pause = Duration::from_millis(10);
        let mut first_failure = None;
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
            if !cause.is_transient() {
                return result;
            }
            let is_first = first_failure.is_none();
            // An outer transaction keeps its locks during the pause, and the other side may be waiting for those.
            if !is_first && matches!(cause, DbError::Contended(_)) && self.outer.lock().is_some() {
                return result;
            }
            if first_failure.get_or_insert_with(Instant::now).elapsed() >= self.retry_timeout {
                self.has_given_up.store(true, Relaxed);
            }
            match cause {
                _ if self.has_given_up.load(Relaxed) => return result,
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
        let original = original.as_mut().map(|managed| &mut *managed.connection);
        let mut turn = self.outer.lock();
        if let Some(outer) = &mut *turn {
            let result = DbTransaction::new(outer.connection()?, original).savepoint(work);
            return result.unwrap_or_else(|error| Err(outer.fail(error.as_db_error()).into()));
        }
        if self.address.capabilities().concurrent_writers {
            drop(turn);
        }
        let mut managed = self.pool.begin(|connection| connection.begin())?;
        let result = work(&mut DbTransaction::new(&mut *managed.connection, original));
        managed.end(result)
    }

    /// Makes one transaction of all that any thread does meanwhile. It commits if the work succeeds.
    pub fn atomically<T, E: AsDbError>(
        &self,
        cancel_token: &CancelToken,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        if self.outer.lock().is_some() {
            return work();
        }
        let managed = self.retry(cancel_token, || self.pool.begin(|connection| connection.begin_outer()))?;
        *self.outer.lock() = Some(OuterTransaction { managed, lost: None });
        let result = work();
        let Some(OuterTransaction { mut managed, lost }) = self.outer.lock().take() else { return result };
        match (result, lost) {
            (Ok(_), Some(cause)) => managed.end(Err(cause.into())),
            (result, _) => managed.end(result),
        }
    }
}

impl OuterTransaction {
    fn connection(&mut self) -> DbResult<&mut dyn Connection> {
        self.lost.clone().map_or(Ok(&mut *self.managed.connection), Err)
    }

    /// Notes that an error within a savepoint has ended the whole transaction.
    fn fail(&mut self, cause: Option<&DbError>) -> DbError {
        let error = match cause {
            None => DbError::RolledBack("it refused a record".into()),
            Some(DbError::Refused(cause)) => DbError::RolledBack(cause.clone()),
            Some(cause) => DbError::Failed(format!("it rolled back the whole transaction: {cause}")),
        };
        self.lost = Some(error.clone());
        error
    }
}
