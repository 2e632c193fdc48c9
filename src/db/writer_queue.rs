//! Lets SQLite's writers take turns across processes.
//!
//! SQLite's own waiters sleep between their attempts, so a bulker that commits and begins again at once would keep
//! them out for a whole run. A writer holds the turnstile while it waits, and the bulker has to pass it too.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Address;

/// A process that was paused in the turnstile costs the others this much for each transaction.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

pub struct WriterQueue(File);

/// The folder beside a SQLite database in which its processes meet.
pub fn locks_folder(database: &Path) -> PathBuf {
    let mut path = database.canonicalize().unwrap_or_else(|_| database.into()).into_os_string();
    path.push("-locks");
    path.into()
}

impl WriterQueue {
    /// Without one, writing is as safe, and less fair.
    pub fn of(address: &Address) -> Option<Self> {
        let Address::Sqlite(path) = address else { return None };
        let folder = locks_folder(path);
        fs::create_dir_all(&folder).and_then(|()| File::create(folder.join("turnstile"))).ok().map(Self)
    }

    pub fn enter(&self) {
        let started = Instant::now();
        while matches!(self.0.try_lock(), Err(TryLockError::WouldBlock)) && started.elapsed() < LONGEST_WAIT {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn leave(&self) {
        let _ = self.0.unlock();
    }
}
