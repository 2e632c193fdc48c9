//! Wakes a worker's threads when there may be something new to do.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Desk;
use crate::common::StoreResult;
use crate::db::{Access, Connection, Dialect};
use crate::ledger::bell::Listener;
use crate::ledger::holders;

/// How long a thread waits for a ring before it looks all the same.
pub const LONGEST_WAIT: Duration = Duration::from_secs(60);
const INTERVAL: Duration = Duration::from_millis(25);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Bell {
    rings: Mutex<u64>,
    rung: Condvar,
}

impl Bell {
    pub fn ring(&self) {
        *self.count() += 1;
        self.rung.notify_all();
    }

    /// Read this before looking for work, so that no ring is missed.
    pub fn rings(&self) -> u64 {
        *self.count()
    }

    pub fn wait(&self, seen: u64, longest: Duration) {
        drop(self.rung.wait_timeout_while(self.count(), longest, |rings| *rings == seen));
    }

    fn count(&self) -> MutexGuard<'_, u64> {
        self.rings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Passes on the database's rings, and ends the sessions of workers whose lease is over.
pub fn listen(desk: &Desk) {
    while let Err(error) = follow(desk) {
        tracing::debug!("the bell is out of reach: {error}");
        if desk.stop.is_asked() {
            return;
        }
        std::thread::sleep(SWEEP_INTERVAL);
    }
}

fn follow(desk: &Desk) -> StoreResult<()> {
    let (mut listener, mut swept) =
        (Listener::new(Connection::open(&desk.engine.address, Access::Read)?)?, Instant::now());
    desk.bell.ring();
    while !desk.stop.is_asked() {
        if listener.has_rung()? {
            desk.bell.ring();
        }
        if listener.connection.dialect() == Dialect::Postgres && swept.elapsed() >= SWEEP_INTERVAL {
            holders::end_orphaned_sessions(&mut listener.connection)?;
            swept = Instant::now();
        }
        std::thread::sleep(INTERVAL);
    }
    Ok(())
}
