//! Wakes a worker's threads when there may be something new to do.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::AppState;
use crate::common::DbResult;
use crate::db::Access;

/// How long a thread waits for a ring before it looks all the same.
pub const LONGEST_WAIT: Duration = Duration::from_secs(60);
const INTERVAL: Duration = Duration::from_millis(25);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Wakeup {
    rings: Mutex<u64>,
    rung: Condvar,
}

impl Wakeup {
    pub fn ring(&self) {
        *self.count() += 1;
        self.rung.notify_all();
    }

    /// Read this before looking for work, so that no ring is missed.
    pub fn rings(&self) -> u64 {
        *self.count()
    }

    pub fn wait(&self, seen: u64, longest: Duration) {
        self.rung.wait_while_for(&mut self.count(), |rings| *rings == seen, longest);
    }

    fn count(&self) -> MutexGuard<'_, u64> {
        self.rings.lock()
    }
}

/// Passes on the database's rings, and ends the sessions of workers whose lease is over.
pub fn listen(state: &AppState) {
    while let Err(error) = follow(state) {
        tracing::debug!("the bell is out of reach: {error}");
        if state.cancel_token.is_cancelled() {
            return;
        }
        std::thread::sleep(SWEEP_INTERVAL);
    }
}

fn follow(state: &AppState) -> DbResult<()> {
    let mut connection = state.engine.address.connect(Access::Read)?;
    connection.listen()?;
    let mut swept = Instant::now();
    state.wakeup.ring();
    while !state.cancel_token.is_cancelled() {
        if connection.is_notified()? {
            state.wakeup.ring();
        }
        if swept.elapsed() >= SWEEP_INTERVAL {
            connection.end_expired_sessions()?;
            swept = Instant::now();
        }
        std::thread::sleep(INTERVAL);
    }
    Ok(())
}
