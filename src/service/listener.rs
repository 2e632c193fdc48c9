//! Passes on the database's notifications, and ends the sessions of workers whose lease is over.

use std::time::{Duration, Instant};

use super::AppState;
use crate::common::DbResult;
use crate::db::Access;

const POLL_INTERVAL: Duration = Duration::from_millis(25);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub fn run(state: &AppState) {
    while let Err(error) = listen(state) {
        tracing::debug!("cannot listen to the database: {error}");
        if state.cancel_token.is_cancelled() {
            return;
        }
        std::thread::sleep(SWEEP_INTERVAL);
    }
}

fn listen(state: &AppState) -> DbResult<()> {
    let mut connection = state.engine.address.connect(Access::Read)?;
    connection.listen()?;
    let mut swept = Instant::now();
    state.wakeup.notify();
    while !state.cancel_token.is_cancelled() {
        if connection.is_notified()? {
            state.wakeup.notify();
        }
        if swept.elapsed() >= SWEEP_INTERVAL {
            connection.end_expired_sessions()?;
            swept = Instant::now();
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}
