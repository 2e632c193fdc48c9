//! Lets a test kill the process between any two operations.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use signal_hook::consts::SIGKILL;

/// A debug build dies at the fail point that `IMPEX_KILL_AT` counts to.
pub fn fail_point() {
    static PASSED: AtomicU64 = AtomicU64::new(0);
    if cfg!(debug_assertions)
        && let Ok(kill_at) = std::env::var("IMPEX_KILL_AT")
    {
        let passed = PASSED.fetch_add(1, Relaxed);
        if kill_at.parse() == Ok(passed) {
            let _ = signal_hook::low_level::raise(SIGKILL);
        }
    }
}
