//! Bounds the bytes between the parser and the database, whatever the size of a record.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

pub struct MemoryBudget {
    limit: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    used: usize,
    is_closed: bool,
}

/// Gives its bytes back when it is dropped.
pub struct MemoryPermit {
    pub budget: Arc<MemoryBudget>,
    pub bytes: usize,
}

impl MemoryBudget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, state: Mutex::default(), changed: Condvar::new() })
    }

    /// Never waits: only the parser does, so that the later stages can always finish what they have.
    pub fn acquire(self: &Arc<Self>, bytes: usize) -> MemoryPermit {
        self.state.lock().used += bytes;
        MemoryPermit { budget: self.clone(), bytes }
    }

    /// False once the budget is closed.
    pub fn wait_for_room(&self) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.used >= self.limit && !state.is_closed);
        !state.is_closed
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_all();
    }
}

impl Drop for MemoryPermit {
    fn drop(&mut self) {
        self.budget.state.lock().used -= self.bytes;
        self.budget.changed.notify_all();
    }
}
