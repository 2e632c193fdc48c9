//! Bounds the bytes between the parser and the database, whatever the size of a record.

use parking_lot::{Condvar, Mutex, MutexGuard};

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
pub struct MemoryPermit<'b> {
    budget: &'b MemoryBudget,
    pub bytes: usize,
}

impl MemoryBudget {
    pub fn new(limit: usize) -> Self {
        Self { limit, state: Mutex::default(), changed: Condvar::new() }
    }

    /// Never waits: only the parser does, so that the later stages can always finish what they have.
    pub fn lease(&self, bytes: usize) -> MemoryPermit<'_> {
        self.state().used += bytes;
        MemoryPermit { budget: self, bytes }
    }

    /// False once the budget is closed.
    pub fn wait_for_room(&self) -> bool {
        let mut state = self.state();
        self.changed.wait_while(&mut state, |state| state.used >= self.limit && !state.is_closed);
        !state.is_closed
    }

    pub fn close(&self) {
        self.state().is_closed = true;
        self.changed.notify_all();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

impl Drop for MemoryPermit<'_> {
    fn drop(&mut self) {
        self.budget.state().used -= self.bytes;
        self.budget.changed.notify_all();
    }
}
