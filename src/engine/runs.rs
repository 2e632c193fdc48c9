//! Runs as another process sees them.

use std::time::{Duration, Instant};

use crate::common::{DbError, DbResult, Error};
use crate::db::{Access, Address, Connection, Database, migrations};
use crate::ledger::runs::{self, FencingToken, Filter, StoredRun};
use crate::ledger::{Report, RunId, chunks, jobs, lock, random_id};
use crate::model::Status;

const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// None if impex has never run there.
pub fn open_ledger(address: &Address) -> Result<Option<Database>, Error> {
    let Some(database) = Database::open_to_read(address)? else { return Ok(None) };
    Ok(database.read(migrations::has_ledger)?.then_some(database))
}

/// With its ledger up to date.
pub fn open_to_write(address: &Address) -> Result<Database, Error> {
    let database = Database::open(address, Access::Write)?;
    if !database.read(migrations::is_current)? {
        database.write(|tx| migrations::migrate(tx.connection))?;
    }
    Ok(database)
}

/// The newest first. One whose process has died is `crashed`.
pub fn list_runs(database: &Database, filter: &Filter<'_>, limit: i64) -> Result<Vec<StoredRun>, Error> {
    let mut stored_runs = if matches!(filter.status, Some(Status::Running | Status::Crashed)) {
        // The ledger stores both as running, and has few of them.
        let running = Filter { status: Some(Status::Running), ..filter.clone() };
        database.read(|connection| runs::list(connection, &running, i64::MAX))?
    } else {
        database.read(|connection| runs::list(connection, filter, limit))?
    };
    check_holders(database, &mut stored_runs)?;
    stored_runs.retain(|stored_run| filter.status.is_none_or(|status| status == stored_run.report.status));
    stored_runs.truncate(limit as usize);
    Ok(stored_runs)
}

/// Gives each running run its holder's progress, or marks it as crashed if the holder is dead.
fn check_holders(database: &Database, stored_runs: &mut [StoredRun]) -> DbResult<()> {
    let running: Vec<_> = stored_runs.iter_mut().filter(|run| run.report.status == Status::Running).collect();
    let holders = if running.is_empty() { Vec::new() } else { lock::holders(database)? };
    for stored_run in running {
        if let Some(holder) = holders.iter().find(|holder| holder.id == stored_run.holder) {
            stored_run.progress.clone_from(&holder.progress);
            continue;
        }
        // It may have ended, or been resumed, since it was read.
        let Some(mut current) = database.read(|connection| runs::find(connection, stored_run.id))? else { continue };
        if current.report.status == Status::Running && current.holder == stored_run.holder {
            current.report.status = Status::Crashed;
        }
        *stored_run = current;
    }
    Ok(())
}

pub fn find_run(database: &Database, run: RunId) -> Result<Option<StoredRun>, Error> {
    let mut found = database.read(|connection| runs::find(connection, run))?;
    check_holders(database, found.as_mut_slice())?;
    Ok(found)
}

pub fn open_run(address: &Address, run: RunId) -> Result<(Database, StoredRun), Error> {
    let unknown = || Error::Usage(format!("there is no run {run} in {address}; `impex runs` lists them"));
    let database = open_ledger(address)?.ok_or_else(unknown)?;
    let stored_run = find_run(&database, run)?.ok_or_else(unknown)?;
    Ok((database, stored_run))
}

/// Takes a run in the queue from whoever had it when it was read, and reads it again once nobody can commit for it.
pub fn take_over(connection: &mut dyn Connection, stored_run: &StoredRun) -> DbResult<(FencingToken, Report)> {
    let fence = runs::take_over(connection, stored_run, random_id())?;
    chunks::clear(connection, stored_run.id)?;
    let current = runs::find(connection, stored_run.id)?.filter(|current| current.is_in_queue);
    Ok((fence, current.ok_or(DbError::TakenOver)?.report))
}

/// Asks a run to stop, and gives its report once it has, or once the wait is over.
pub fn cancel(address: &Address, run: RunId, wait: Duration) -> Result<Report, Error> {
    let (database, mut stored_run) = open_run(address, run)?;
    let status = stored_run.report.status;
    if !status.is_open() && !stored_run.is_in_queue {
        return Err(Error::Precondition(format!("run {run} is not running; its status is {status}")));
    }
    let mut registry = address.lock_registry();
    let started = Instant::now();
    loop {
        if lock::holders(&database)?.iter().any(|holder| holder.id == stored_run.holder) {
            registry.request_cancel(stored_run.holder)?;
        } else if stored_run.is_in_queue {
            withdraw(address, &stored_run)?;
        } else {
            return Ok(find_run(&database, run)?.unwrap_or(stored_run).report);
        }
        std::thread::sleep(CANCEL_POLL_INTERVAL);
        stored_run = find_run(&database, run)?.unwrap_or(stored_run);
        if started.elapsed() >= wait {
            if stored_run.is_in_queue && !wait.is_zero() {
                // The request in the lock registry is lost if the worker dies.
                let marked = Database::open(address, Access::Write)?.transaction(|tx| jobs::cancel(tx.connection, run));
                marked.or_else(|error| if error.is_transient() { Ok(()) } else { Err(error) })?;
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
