//! Tells a run's threads that it is to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Clone, Debug, Default)]
pub struct Stop {
    pub is_asked: Arc<AtomicBool>,
    /// Cleared once the run looks at `is_asked`. Until then it has written nothing, and may be waiting for input.
    pub is_unheard: Arc<AtomicBool>,
}

impl Stop {
    pub fn ask(&self) {
        self.is_asked.store(true, Relaxed);
    }

    pub fn is_asked(&self) -> bool {
        self.is_asked.load(Relaxed)
    }

    pub fn listen(&self) {
        self.is_unheard.store(false, Relaxed);
    }
}

/// A place where the fault test kills the process: a debug build dies at the one that `IMPEX_KILL_AT` counts to.
pub fn fault_point() {
    #[cfg(debug_assertions)]
    {
        static PASSED: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        if std::env::var("IMPEX_KILL_AT").is_ok_and(|at| at.parse() == Ok(PASSED.fetch_add(1, Relaxed))) {
            let _ = signal_hook::low_level::raise(signal_hook::consts::SIGKILL);
        }
    }
}
