//! Runs as another process sees them.

use std::time::{Duration, Instant};

use crate::error::Error;
use crate::ledger::runs::{self, Entry, Filter, Tenure};
use crate::ledger::{self, RunId, jobs};
use crate::lock;
use crate::report::{Report, Status};
use crate::store::{Access, Address, Connection, Database, StoreError, StoreResult};

/// None if impex has never run there.
pub fn open_ledger(address: &Address) -> Result<Option<Database>, Error> {
    let Some(database) = Database::open_to_read(address)? else { return Ok(None) };
    Ok(database.read(ledger::exists)?.then_some(database))
}

/// The newest first. One whose process has died is `crashed`.
pub fn list(database: &Database, filter: &Filter<'_>, limit: i64) -> Result<Vec<Entry>, Error> {
    // The ledger cannot tell those two apart, and has few of them.
    let is_unclear = matches!(filter.status, Some(Status::Running | Status::Crashed));
    let stored = Filter { status: if is_unclear { Some(Status::Running) } else { filter.status }, ..filter.clone() };
    let mut entries =
        database.read(|connection| runs::list(connection, &stored, if is_unclear { i64::MAX } else { limit }))?;
    let mut running = entries.iter_mut().filter(|entry| entry.report.status == Status::Running).peekable();
    let alive = if running.peek().is_some() { lock::holders(database)? } else { Vec::new() };
    for entry in running {
        if let Some(holder) = alive.iter().find(|holder| holder.token == entry.holder) {
            entry.progress.clone_from(&holder.progress);
            continue;
        }
        // It may have ended, or been resumed, between the two looks.
        let Some(mut again) = database.read(|connection| runs::find(connection, entry.id))? else { continue };
        if (again.report.status, again.holder) == (Status::Running, entry.holder) {
            again.report.status = Status::Crashed;
        }
        *entry = again;
    }
    entries.retain(|entry| filter.status.is_none_or(|status| status == entry.report.status));
    entries.truncate(limit as usize);
    Ok(entries)
}

pub fn find_in(database: &Database, run: RunId) -> Result<Option<Entry>, Error> {
    Ok(list(database, &Filter { up_to: Some(run), ..Filter::default() }, 1)?.pop().filter(|entry| entry.id == run))
}

pub fn find(address: &Address, run: RunId) -> Result<(Database, Entry), Error> {
    let unknown = || Error::Usage(format!("there is no run {run} in {address}; `impex runs` lists them"));
    let database = open_ledger(address)?.ok_or_else(unknown)?;
    let entry = find_in(&database, run)?.ok_or_else(unknown)?;
    Ok((database, entry))
}

/// Takes a run in the queue from whoever had it when it was read, and reads it again once nobody can commit for it.
pub fn seize(connection: &mut Connection, entry: &Entry) -> StoreResult<(Tenure, Report)> {
    let tenure = runs::take_over(connection, entry, ledger::new_token())?;
    ledger::chunks::clear(connection, entry.id)?;
    let again = runs::find(connection, entry.id)?.filter(|again| again.is_in_queue);
    again.map(|again| (tenure, again.report)).ok_or(StoreError::TakenOver)
}

/// Asks a run to stop, and gives its report once it has, or once the wait is over.
pub fn cancel(address: &Address, run: RunId, wait: Duration) -> Result<Report, Error> {
    let ((database, mut entry), mut registry, asked) = (find(address, run)?, lock::registry(address), Instant::now());
    if !entry.report.status.is_open() && !entry.is_in_queue {
        return Err(Error::Hindered(format!("run {run} is not running; its status is {}", entry.report.status)));
    }
    loop {
        if registry.holders()?.iter().any(|alive| alive.token == entry.holder) {
            registry.ask_to_cancel(entry.holder)?;
        } else if entry.is_in_queue {
            withdraw(address, &entry)?;
        } else {
            return Ok(find_in(&database, run)?.unwrap_or(entry).report);
        }
        std::thread::sleep(Duration::from_millis(20));
        entry = find_in(&database, run)?.unwrap_or(entry);
        if asked.elapsed() >= wait {
            if entry.is_in_queue && !wait.is_zero() {
                // The request to its holder would go with a worker that dies.
                Database::open(address, Access::Write)?
                    .transaction(|store| jobs::cancel(store.connection, run))
                    .or_else(|error| if error.may_pass() { Ok(()) } else { Err(error) })?;
            }
            return Ok(entry.report);
        }
    }
}

/// Does nothing if a worker has just taken the run.
fn withdraw(address: &Address, entry: &Entry) -> StoreResult<()> {
    let withdrawn = Database::open(address, Access::Write)?.write(|store| {
        let (tenure, mut report) = seize(store.connection, entry)?;
        report.fail(&StoreError::Cancelled.into());
        runs::update(store.connection, tenure, &report)?;
        jobs::remove(store.connection, entry.id)
    });
    if matches!(withdrawn, Err(StoreError::TakenOver)) { Ok(()) } else { withdrawn }
}
