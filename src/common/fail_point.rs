//! Lets a test kill the process between any two steps.

use std::sync::atomic::Ordering::Relaxed;

/// A place where the fault test kills the process: a debug build dies at the one that `IMPEX_KILL_AT` counts to.
pub fn fail_point() {
    #[cfg(debug_assertions)]
    {
        static PASSED: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        if std::env::var("IMPEX_KILL_AT").is_ok_and(|at| at.parse() == Ok(PASSED.fetch_add(1, Relaxed))) {
            let _ = signal_hook::low_level::raise(signal_hook::consts::SIGKILL);
        }
    }
}
