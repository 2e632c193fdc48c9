//! Lets SQLite's writers take turns across processes.
//!
//! SQLite's own waiters sleep between their attempts, so a bulker that commits and begins again at once would keep
//! them out for a whole run. A writer locks this file while it waits, and the bulker has to lock it too.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

/// A process that was paused at the head of the queue costs the others this much for each transaction.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// Processes of every release meet at this name.
const FILE_NAME: &str = "turnstile";

pub struct WriterQueue(File);

/// Leaves the queue when it is dropped.
pub struct QueueGuard<'a>(&'a File);

impl WriterQueue {
    /// Without one, writing is as safe, and less fair.
    pub fn open(folder: &Path) -> Option<Self> {
        fs::create_dir_all(folder).ok()?;
        File::create(folder.join(FILE_NAME)).ok().map(Self)
    }

    pub fn join(&self) -> QueueGuard<'_> {
        let started = Instant::now();
        while matches!(self.0.try_lock(), Err(TryLockError::WouldBlock)) && started.elapsed() < LONGEST_WAIT {
            std::thread::sleep(Duration::from_millis(1));
        }
        QueueGuard(&self.0)
    }
}

impl Drop for QueueGuard<'_> {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
