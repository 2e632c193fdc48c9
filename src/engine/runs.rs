//! Runs as another process sees them.

use std::time::Duration;

use crate::error::Error;
use crate::ledger::runs::{self, Entry};
use crate::ledger::{self, RunId};
use crate::lock;
use crate::report::{Report, Status};
use crate::store::{Address, Database};

/// None if impex has never run there.
pub fn open_ledger(address: &Address) -> Result<Option<Database>, Error> {
    let Some(database) = Database::open_to_read(address)? else { return Ok(None) };
    Ok(database.read(ledger::exists)?.then_some(database))
}

/// The latest runs up to an id, newest first. One whose process has died is `crashed`.
pub fn latest(database: &Database, up_to: RunId, limit: i64) -> Result<Vec<Entry>, Error> {
    let mut entries = database.read(|connection| runs::latest(connection, up_to, limit))?;
    let mut running = entries.iter_mut().filter(|entry| entry.report.status == Status::Running).peekable();
    let alive = if running.peek().is_some() { lock::registry(&database.address).holders()? } else { Vec::new() };
    for entry in running.filter(|entry| alive.iter().all(|holder| holder.token != entry.holder)) {
        // It may have ended, or been resumed, between the two looks.
        let Some(mut again) = database.read(|connection| runs::find(connection, entry.id))? else { continue };
        if (again.report.status, again.holder) == (Status::Running, entry.holder) {
            again.report.status = Status::Crashed;
        }
        *entry = again;
    }
    Ok(entries)
}

pub fn find(address: &Address, run: RunId) -> Result<(Database, Entry), Error> {
    let unknown = || Error::Usage(format!("there is no run {run} in {address}; `impex runs` lists them"));
    let database = open_ledger(address)?.ok_or_else(unknown)?;
    let entry = latest(&database, run, 1)?.pop().filter(|entry| entry.id == run).ok_or_else(unknown)?;
    Ok((database, entry))
}

/// Asks a run to stop, and gives its report once it has, or once the wait is over.
pub fn cancel(address: &Address, run: RunId, wait: Duration) -> Result<Report, Error> {
    let (database, mut entry) = find(address, run)?;
    if entry.report.status != Status::Running {
        return Err(Error::Hindered(format!("run {run} is not running; its status is {}", entry.report.status)));
    }
    let (mut registry, holder, asked) = (lock::registry(address), entry.holder, std::time::Instant::now());
    registry.ask_to_cancel(holder)?;
    while registry.holders()?.iter().any(|alive| alive.token == holder) && asked.elapsed() < wait {
        std::thread::sleep(Duration::from_millis(20));
    }
    entry = latest(&database, run, 1)?.pop().unwrap_or(entry);
    Ok(entry.report)
}
