//! When and by whom something is done.

/// As the ledger spells times: in UTC, to the second.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

/// Who runs this process.
pub fn user() -> String {
    whoami::username().unwrap_or_else(|_| format!("uid {}", rustix::process::getuid().as_raw()))
}
