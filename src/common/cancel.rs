//! Cooperative cancellation of a run's threads.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{DbError, DbResult};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, Default)]
pub struct CancelToken {
    pub is_cancelled: Arc<AtomicBool>,
    /// Cleared once the run looks at `is_cancelled`. Until then it has written nothing, and may be waiting for input.
    pub is_unobserved: Arc<AtomicBool>,
}

impl CancelToken {
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }

    pub fn check(&self) -> DbResult<()> {
        if self.is_cancelled() { Err(DbError::Cancelled) } else { Ok(()) }
    }

    /// Fails as soon as it is cancelled.
    pub fn sleep(&self, duration: Duration) -> DbResult<()> {
        let started = Instant::now();
        while started.elapsed() < duration && !self.is_cancelled() {
            std::thread::sleep(POLL_INTERVAL.min(duration.saturating_sub(started.elapsed())));
        }
        self.check()
    }

    pub fn observe(&self) {
        self.is_unobserved.store(false, Relaxed);
    }
}
