//! Wakes a worker's threads when there may be something new to do.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// How long a thread waits to be notified before it polls all the same.
pub const MAX_WAIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Wakeup {
    generation: Mutex<u64>,
    changed: Condvar,
}

impl Wakeup {
    pub fn notify(&self) {
        *self.generation.lock() += 1;
        self.changed.notify_all();
    }

    /// Read this before looking for work, and pass it to `wait`, so that no notification is missed.
    pub fn generation(&self) -> u64 {
        *self.generation.lock()
    }

    pub fn wait(&self, seen: u64, timeout: Duration) {
        self.changed.wait_while_for(&mut self.generation.lock(), |generation| *generation == seen, timeout);
    }
}
