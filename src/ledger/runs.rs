//! Runs: their reports, what it takes to resume them, and who may commit for them.

use diesel::prelude::*;

use super::tables::impex_run;
use super::{RunId, Token, commits, deletions, from_json, from_word, holders, journal, problems, to_json};
use crate::report::{Report, Status};
use crate::store::{Backend, Connection, Dialect, StoreError, StoreResult, on_backend};
use crate::words::Word;

crate::words! {
    pub enum History {
        Kept = "kept",
        Off = "off",
        Purged = "purged",
    }
}

pub struct Entry {
    pub id: RunId,
    /// While the status is `running`, its counts are those committed so far.
    pub report: Report,
    pub job: String,
    pub holder: Token,
    pub history: History,
}

/// A process's right to commit for a run. It ends when another takes the run over.
#[derive(Clone, Copy)]
pub struct Tenure {
    pub run: RunId,
    pub holder: Token,
}

/// Enters a run, unless an attempt whose reply was lost has done so. The caller holds the schema lock.
pub fn start(
    connection: &mut Connection,
    report: &Report,
    job: &str,
    history: History,
    holder: Token,
) -> StoreResult<Tenure> {
    let row = (
        impex_run::pipeline.eq(&report.pipeline),
        impex_run::unit.eq(&report.unit),
        impex_run::status.eq(report.status.word()),
        impex_run::started.eq(&report.started),
        impex_run::report.eq(to_json(report)?),
        impex_run::job.eq(job),
        impex_run::holder.eq(holder),
        impex_run::history.eq(history.word()),
        impex_run::undoes.eq(report.undoes),
    );
    let own = impex_run::table.filter(impex_run::holder.eq(holder)).select(impex_run::id).order(impex_run::id.desc());
    let run = on_backend!(connection, |c| match own.first(c).optional()? {
        Some(run) => Ok(run),
        None => diesel::insert_into(impex_run::table).values(row).execute(c).and_then(|_| own.first(c)),
    })?;
    Ok(Tenure { run, holder })
}

/// Takes a run from the holder that it had when it was read, once that one's open transactions have ended.
pub fn take_over(connection: &mut Connection, entry: &Entry, holder: Token) -> StoreResult<Tenure> {
    let row = impex_run::table.find(entry.id).filter(impex_run::holder.eq_any([entry.holder, holder]));
    match on_backend!(connection, |c| diesel::update(row).set(impex_run::holder.eq(holder)).execute(c))? {
        0 => Err(taken_over()),
        _ => Ok(Tenure { run: entry.id, holder }),
    }
}

/// Starts each of a run's transactions: fails unless the process still has the run and its locks.
pub fn confirm(connection: &mut Connection, Tenure { run, holder }: Tenure) -> StoreResult<()> {
    let query = impex_run::table.find(run).select(impex_run::holder);
    let current: Token = match &mut connection.backend {
        Backend::Sqlite(connection) => query.first(connection),
        Backend::Postgres(connection) => query.for_share().first(connection),
    }?;
    if current != holder {
        return Err(taken_over());
    }
    if connection.dialect() == Dialect::Postgres && holders::is_asked_to_cancel(connection, holder)?.is_none() {
        return Err(StoreError::Lost("the run's locks went with it".into()));
    }
    Ok(())
}

fn taken_over() -> StoreError {
    StoreError::Failed("another process has taken the run over; `impex runs` shows what became of it".into())
}

/// Stores the report. A run that has read all its input needs its checkpoints no longer.
pub fn update(connection: &mut Connection, Tenure { run, holder }: Tenure, report: &Report) -> StoreResult<()> {
    let values = (impex_run::status.eq(report.status.word()), impex_run::report.eq(to_json(report)?));
    let row = impex_run::table.find(run).filter(impex_run::holder.eq(holder));
    if on_backend!(connection, |c| diesel::update(row).set(values).execute(c))? == 0 {
        return Err(taken_over());
    }
    if report.status.is_complete() {
        commits::clear(connection, run)?;
        deletions::clear(connection, run)?;
    }
    Ok(())
}

/// Leaves only the report.
pub fn purge(connection: &mut Connection, tenure: Tenure, report: &Report) -> StoreResult<()> {
    let run = tenure.run;
    update(connection, tenure, report)?;
    commits::clear(connection, run)?;
    deletions::clear(connection, run)?;
    journal::clear(connection, run)?;
    problems::clear(connection, run)?;
    let update = diesel::update(impex_run::table.find(run)).set(impex_run::history.eq(History::Purged.word()));
    on_backend!(connection, |c| update.execute(c))?;
    Ok(())
}

/// The latest runs up to an id, newest first.
pub fn latest(connection: &mut Connection, up_to: RunId, limit: i64) -> StoreResult<Vec<Entry>> {
    let query = impex_run::table.filter(impex_run::id.le(up_to)).order(impex_run::id.desc()).limit(limit);
    let query = query.select((impex_run::id, impex_run::report, impex_run::job, impex_run::holder, impex_run::history));
    let rows: Vec<(RunId, String, String, Token, String)> = on_backend!(connection, |c| query.load(c))?;
    let read = |(id, text, job, holder, history): (RunId, String, String, Token, String)| {
        let mut report = Report { run: Some(id), ..from_json(&text)? };
        if report.status == Status::Running {
            report.counts.add(&commits::counts_of(connection, id)?);
        }
        Ok(Entry { id, report, job, holder, history: from_word(&history)? })
    };
    rows.into_iter().map(read).collect()
}

pub fn find(connection: &mut Connection, run: RunId) -> StoreResult<Option<Entry>> {
    Ok(latest(connection, run, 1)?.pop().filter(|entry| entry.id == run))
}

/// The runs that have not been purged, oldest first, with the time of their start.
pub fn unpurged(connection: &mut Connection) -> StoreResult<Vec<(RunId, String)>> {
    let query = impex_run::table.filter(impex_run::history.ne(History::Purged.word())).order(impex_run::id);
    Ok(on_backend!(connection, |c| query.select((impex_run::id, impex_run::started)).load(c))?)
}

/// The latest undo of a run that is in force, and whether it left nothing out.
pub fn undone_by(connection: &mut Connection, run: RunId) -> StoreResult<Option<(RunId, bool)>> {
    let query = impex_run::table.filter(impex_run::undoes.eq(run)).order(impex_run::id.desc());
    let query = query.filter(impex_run::status.eq_any([Status::Success.word(), Status::Partial.word()]));
    let undos: Vec<(RunId, String)> =
        on_backend!(connection, |c| query.select((impex_run::id, impex_run::status)).load(c))?;
    for (undo, status) in undos {
        match undone_by(connection, undo)? {
            Some((_, true)) => {}
            redone => return Ok(Some((undo, redone.is_none() && status == Status::Success.word()))),
        }
    }
    Ok(None)
}
