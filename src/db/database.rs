//! A database as a run's threads share it: transactions, and patience with deadlocks and outages.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::pool::{Pool, Pooled};
use super::{Access, Address, Cells, ColumnId, Connection, Dialect, Shape, Store};
use crate::common::{FromStore, Stop, StoreError, StoreResult};
use crate::model::Value;

const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub struct Database {
    pub address: Address,
    /// How long a deadlock or an outage is retried.
    pub patience: Duration,
    /// Ends the wait for an outage to pass.
    pub stop: Stop,
    /// Set once the patience is spent, so that what winds the run up does not wait all over again.
    has_given_up: AtomicBool,
    pool: Pool,
    /// SQLite's writers take turns here, which is fair and never times out. So do all within [`Self::atomically`].
    turn: Mutex<Option<Enclosing>>,
    /// What a dry run's scratch database stands in for.
    original: Option<Box<Database>>,
}

/// A transaction within which all others are savepoints.
struct Enclosing {
    connection: Pooled,
    /// Why it has ended before its time.
    lost: Option<StoreError>,
}

impl Database {
    pub fn open(address: &Address, access: Access) -> StoreResult<Self> {
        let pool = Pool::new(address, access);
        pool.get()?;
        let patience = Duration::from_secs(60);
        Ok(Self {
            address: address.clone(),
            patience,
            stop: Stop::default(),
            has_given_up: false.into(),
            pool,
            turn: Mutex::default(),
            original: None,
        })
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

    pub fn original(&self) -> Option<&Self> {
        self.original.as_deref()
    }

    /// Queries outside a transaction, again if the connection is lost.
    pub fn read<T>(&self, mut query: impl FnMut(&mut Connection) -> StoreResult<T>) -> StoreResult<T> {
        if let Some(enclosing) = &mut *self.turn() {
            return query(enclosing.connection()?);
        }
        self.persist(&Stop::default(), || {
            let mut connection = self.pool.get()?;
            query(&mut connection).map_err(|error| connection.execute("SELECT 1").err().map_or(error, lost))
        })
    }

    /// The rows that match each probe, with its position, as a run would see them now.
    pub fn fetch(
        &self,
        shape: &Shape,
        by: &[ColumnId],
        probes: &Cells<'_>,
        select: &[ColumnId],
    ) -> StoreResult<Vec<(usize, Vec<Value>)>> {
        let fetch = |store: &mut Store<'_>| {
            let mut rows = Vec::new();
            store.fetch(shape, by, probes, select, &mut |probe, row| rows.push((probe, row))).map(|()| rows)
        };
        match self.original {
            Some(_) => self.write(fetch),
            None => self.read(|connection| fetch(&mut Store { connection, original: None })),
        }
    }

    /// A transaction that is tried again. Its work must bear being done twice, since a COMMIT's reply may be lost.
    pub fn write<T, E: FromStore>(&self, mut work: impl FnMut(&mut Store<'_>) -> Result<T, E>) -> Result<T, E> {
        self.persist(&Stop::default(), || self.transaction(&mut work))
    }

    /// Makes attempts, with growing pauses, for as long as they fail for a cause that may pass.
    pub fn persist<T, E: FromStore>(&self, stop: &Stop, mut attempt: impl FnMut() -> Result<T, E>) -> Result<T, E> {
        let (mut pause, mut since) = (Duration::from_millis(10), None);
        loop {
            let result = attempt();
            let Some(cause) = result.as_ref().err().and_then(E::as_store) else {
                self.has_given_up.store(false, Relaxed);
                return result;
            };
            let is_outage = matches!(cause, StoreError::Lost(_) | StoreError::Unreachable { .. });
            if stop.is_asked() || (is_outage && self.stop.is_asked()) {
                return Err(StoreError::Cancelled.into());
            }
            let is_first = since.is_none();
            let is_late = since.get_or_insert_with(Instant::now).elapsed() >= self.patience;
            if !cause.may_pass() || self.has_given_up.fetch_or(is_late, Relaxed) || is_late {
                return result;
            }
            match cause {
                StoreError::Lost(_) if is_first => tracing::warn!("{cause}; trying again"),
                _ => tracing::debug!("trying again after: {cause}"),
            }
            std::thread::sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0));
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Commits if the work succeeds, and else rolls back.
    pub fn transaction<T, E: FromStore>(&self, work: impl FnOnce(&mut Store<'_>) -> Result<T, E>) -> Result<T, E> {
        let mut original = self.original().map(|original| original.pool.get()).transpose()?;
        let (original, mut turn) = (original.as_deref_mut(), self.turn());
        if let Some(enclosing) = &mut *turn {
            return Store { connection: enclosing.connection()?, original }.savepoint(work).unwrap_or_else(|error| {
                let cause = match error.as_store() {
                    None => StoreError::RolledBack("it refused a record".into()),
                    Some(StoreError::Refused(cause)) => StoreError::RolledBack(cause.clone()),
                    Some(cause) => StoreError::Failed(format!("it rolled back the whole transaction: {cause}")),
                };
                Err(enclosing.lost.insert(cause).clone().into())
            });
        }
        let _turn = (self.address.dialect() == Dialect::Sqlite).then_some(turn);
        let connection = &mut *self.pool.get()?;
        connection.begin()?;
        let result = work(&mut Store { connection, original });
        connection.end(result)
    }

    /// Makes one transaction of all that any thread does meanwhile. It commits if the work succeeds.
    pub fn atomically<T, E: FromStore>(&self, stop: &Stop, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        if self.turn().is_some() {
            return work();
        }
        let begin = || self.pool.get().and_then(|mut connection| connection.begin().map(|()| connection));
        *self.turn() = Some(Enclosing { connection: self.persist(stop, begin)?, lost: None });
        let result = work();
        let Some(Enclosing { mut connection, lost }) = self.turn().take() else { return result };
        connection.end(result.and_then(|value| lost.map_or(Ok(value), |cause| Err(cause.into()))))
    }

    fn turn(&self) -> MutexGuard<'_, Option<Enclosing>> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Enclosing {
    fn connection(&mut self) -> StoreResult<&mut Connection> {
        self.lost.clone().map_or(Ok(&mut self.connection), Err)
    }
}

fn lost(error: StoreError) -> StoreError {
    if error.may_pass() { error } else { StoreError::Lost(error.to_string()) }
}
