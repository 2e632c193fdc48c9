//! Runs as another process sees them.

use std::time::{Duration, Instant};

use crate::common::{DbError, DbResult, Error};
use crate::db::{Access, Address, Connection, Database, migrations};
use crate::ledger::runs::{self, FencingToken, Filter, StoredRun};
use crate::ledger::{self, Report, RunId, jobs, lock};
use crate::model::Status;

/// None if impex has never run there.
pub fn open_ledger(address: &Address) -> Result<Option<Database>, Error> {
    let Some(database) = Database::open_to_read(address)? else { return Ok(None) };
    Ok(database.read(migrations::has_ledger)?.then_some(database))
}

/// The newest first. One whose process has died is `crashed`.
pub fn list(database: &Database, filter: &Filter<'_>, limit: i64) -> Result<Vec<StoredRun>, Error> {
    // The ledger cannot tell those two apart, and has few of them.
    let is_unclear = matches!(filter.status, Some(Status::Running | Status::Crashed));
    let stored = Filter { status: if is_unclear { Some(Status::Running) } else { filter.status }, ..filter.clone() };
    let mut entries =
        database.read(|connection| runs::list(connection, &stored, if is_unclear { i64::MAX } else { limit }))?;
    let mut running = entries.iter_mut().filter(|stored_run| stored_run.report.status == Status::Running).peekable();
    let alive = if running.peek().is_some() { lock::holders(database)? } else { Vec::new() };
    for stored_run in running {
        if let Some(holder) = alive.iter().find(|holder| holder.id == stored_run.holder) {
            stored_run.progress.clone_from(&holder.progress);
            continue;
        }
        // It may have ended, or been resumed, between the two looks.
        let Some(mut again) = database.read(|connection| runs::find(connection, stored_run.id))? else { continue };
        if (again.report.status, again.holder) == (Status::Running, stored_run.holder) {
            again.report.status = Status::Crashed;
        }
        *stored_run = again;
    }
    entries.retain(|stored_run| filter.status.is_none_or(|status| status == stored_run.report.status));
    entries.truncate(limit as usize);
    Ok(entries)
}

pub fn find_in(database: &Database, run: RunId) -> Result<Option<StoredRun>, Error> {
    Ok(list(database, &Filter { up_to: Some(run), ..Filter::default() }, 1)?
        .pop()
        .filter(|stored_run| stored_run.id == run))
}

pub fn find(address: &Address, run: RunId) -> Result<(Database, StoredRun), Error> {
    let unknown = || Error::Usage(format!("there is no run {run} in {address}; `impex runs` lists them"));
    let database = open_ledger(address)?.ok_or_else(unknown)?;
    let stored_run = find_in(&database, run)?.ok_or_else(unknown)?;
    Ok((database, stored_run))
}

/// Takes a run in the queue from whoever had it when it was read, and reads it again once nobody can commit for it.
pub fn take_over(connection: &mut dyn Connection, stored_run: &StoredRun) -> DbResult<(FencingToken, Report)> {
    let fence = runs::take_over(connection, stored_run, ledger::random_id())?;
    ledger::chunks::clear(connection, stored_run.id)?;
    let again = runs::find(connection, stored_run.id)?.filter(|again| again.is_in_queue);
    again.map(|again| (fence, again.report)).ok_or(DbError::TakenOver)
}

/// Asks a run to stop, and gives its report once it has, or once the wait is over.
pub fn cancel(address: &Address, run: RunId, wait: Duration) -> Result<Report, Error> {
    let (database, mut stored_run) = find(address, run)?;
    let mut registry = address.lock_registry();
    let asked = Instant::now();
    if !stored_run.report.status.is_open() && !stored_run.is_in_queue {
        return Err(Error::Precondition(format!(
            "run {run} is not running; its status is {}",
            stored_run.report.status
        )));
    }
    loop {
        if lock::holders(&database)?.iter().any(|alive| alive.id == stored_run.holder) {
            registry.request_cancel(stored_run.holder)?;
        } else if stored_run.is_in_queue {
            withdraw(address, &stored_run)?;
        } else {
            return Ok(find_in(&database, run)?.unwrap_or(stored_run).report);
        }
        std::thread::sleep(Duration::from_millis(20));
        stored_run = find_in(&database, run)?.unwrap_or(stored_run);
        if asked.elapsed() >= wait {
            if stored_run.is_in_queue && !wait.is_zero() {
                // The request to its holder would go with a worker that dies.
                Database::open(address, Access::Write)?
                    .transaction(|tx| jobs::cancel(tx.connection, run))
                    .or_else(|error| if error.is_transient() { Ok(()) } else { Err(error) })?;
            }
            return Ok(stored_run.report);
        }
    }
}

/// Does nothing if a worker has just taken the run.
fn withdraw(address: &Address, stored_run: &StoredRun) -> DbResult<()> {
    let withdrawn = Database::open(address, Access::Write)?.write(|tx| {
        let (fence, mut report) = take_over(tx.connection, stored_run)?;
        report.fail(&DbError::Cancelled.into());
        runs::update(tx.connection, fence, &report)?;
        jobs::remove(tx.connection, stored_run.id)
    });
    if matches!(withdrawn, Err(DbError::TakenOver)) { Ok(()) } else { withdrawn }
}
