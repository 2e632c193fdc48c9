//! Tells a run's threads that it is to stop.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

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
