//! Runs: their reports, what it takes to resume them, and who may commit for them.

use diesel::dsl::{count_star, exists};
use diesel::prelude::*;
use strum::{Display, IntoStaticStr, VariantArray};
use xxhash_rust::xxh3::xxh3_64;

use super::tables::{impex_job, impex_run};
use super::{Report, RunId, execute, from_json, from_keyword, to_json};
use super::{chunks, commits, contents, deletions, holds, journal, problems};
use crate::common::{DbError, DbResult, HolderId, Keyword, Progress};
use crate::db::{Connection, Locking, RowLock, insert_if_absent, on_backend};
use crate::model::Status;

#[derive(Clone, Copy, Debug, PartialEq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum History {
    Kept,
    Off,
    Purged,
}

#[derive(Clone)]
pub struct StoredRun {
    pub id: RunId,
    /// Until the run has ended, its counts are those committed so far.
    pub report: Report,
    pub job: String,
    pub holder: HolderId,
    pub history: History,
    /// Whether it waits for a worker, or has one.
    pub is_in_queue: bool,
    /// Comes from the lock registry; the ledger does not store it.
    pub progress: Option<Progress>,
}

/// A process's right to commit for a run. It ends when another takes the run over.
#[derive(Clone, Copy)]
pub struct FencingToken {
    pub run: RunId,
    pub holder: HolderId,
    pub chunk: Option<HeldChunk>,
}

/// The chunk that a process works on.
#[derive(Clone, Copy)]
pub struct HeldChunk {
    pub number: i64,
    pub holder: HolderId,
}

/// An undo that is still in force.
pub struct Undone {
    pub run: RunId,
    /// Whether it left nothing out.
    pub is_complete: bool,
}

/// The holder of a run that no one process owns: one that waits in the queue, a dry run, or a day's entries.
pub const NO_HOLDER: HolderId = 0;

/// The job of a run that cannot be resumed: a day's entries, or one that could not start.
pub const NO_JOB: &str = "null";

impl FencingToken {
    pub fn new(run: RunId, holder: HolderId) -> Self {
        Self { run, holder, chunk: None }
    }
}

/// Which runs to list.
#[derive(Clone, Default)]
pub struct Filter<'a> {
    pub up_to: Option<RunId>,
    pub status: Option<Status>,
    pub pipeline: Option<&'a str>,
    pub unit: Option<&'a str>,
    /// The first day, and the day after the last, as in 2025-03-31.
    pub from: Option<String>,
    pub until: Option<String>,
}

/// Inserts a run, unless one with this idempotency key exists.
pub fn start(
    connection: &mut dyn Connection,
    report: &Report,
    job: &str,
    history: History,
    holder: HolderId,
    idempotency_key: i64,
) -> DbResult<FencingToken> {
    if let Some(run) = by_idempotency_key(connection, idempotency_key)? {
        return Ok(FencingToken::new(run, holder));
    }
    let row = (
        impex_run::pipeline.eq(&report.pipeline),
        impex_run::unit.eq(&report.unit),
        impex_run::status.eq(report.status.as_str()),
        impex_run::started.eq(&report.started),
        impex_run::report.eq(to_json(report)?),
        impex_run::job.eq(job),
        impex_run::holder.eq(holder),
        impex_run::history.eq(history.as_str()),
        impex_run::undoes.eq(report.undoes.filter(|_| !report.dry_run)),
        impex_run::idempotency_key.eq(idempotency_key),
    );
    insert_if_absent!(connection, impex_run::table, row)?;
    let run = by_idempotency_key(connection, idempotency_key)?.ok_or(DbError::TakenOver)?;
    Ok(FencingToken::new(run, holder))
}

/// Enters a run that could not start, so that it is listed with its reason. False if it was there already.
pub fn add_unstarted(connection: &mut dyn Connection, report: &Report, idempotency_key: i64) -> DbResult<bool> {
    let is_new = by_idempotency_key(connection, idempotency_key)?.is_none();
    start(connection, report, NO_JOB, History::Kept, NO_HOLDER, idempotency_key).map(|_| is_new)
}

pub fn by_idempotency_key(connection: &mut dyn Connection, idempotency_key: i64) -> DbResult<Option<RunId>> {
    let query = impex_run::table.filter(impex_run::idempotency_key.eq(idempotency_key)).select(impex_run::id);
    on_backend!(connection, |c| query.first(c).optional())
}

/// The key of the only run that a purpose may have. It is negative, so it never equals a holder id.
pub fn idempotency_key_for(purpose: &[&str]) -> i64 {
    xxh3_64(purpose.join("\0").as_bytes()) as i64 | i64::MIN
}

pub fn set_job(connection: &mut dyn Connection, run: RunId, job: &str, history: History) -> DbResult<()> {
    let values = (impex_run::job.eq(job), impex_run::history.eq(history.as_str()));
    execute!(connection, diesel::update(impex_run::table.find(run)).set(values))
}

/// Takes a run from the holder that it had when it was read, once that one's open transactions have ended.
pub fn take_over(connection: &mut dyn Connection, stored_run: &StoredRun, holder: HolderId) -> DbResult<FencingToken> {
    let row = impex_run::table.find(stored_run.id).filter(impex_run::holder.eq_any([stored_run.holder, holder]));
    match on_backend!(connection, |c| diesel::update(row).set(impex_run::holder.eq(holder)).execute(c))? {
        0 => Err(DbError::TakenOver),
        _ => Ok(FencingToken::new(stored_run.id, holder)),
    }
}

/// Starts each of a run's transactions: fails unless the process still has the run and its locks.
pub fn check_fence(connection: &mut dyn Connection, fence: FencingToken) -> DbResult<()> {
    let FencingToken { run, holder, chunk } = fence;
    if holder == NO_HOLDER {
        return Ok(());
    }
    let query = impex_run::table.find(run).select(impex_run::holder);
    let locking = Locking(query, connection.backend().lock_rows(RowLock::Share));
    let current: HolderId = on_backend!(connection, |c| locking.get_result(c))?;
    let has_chunk = |chunk: HeldChunk| chunks::is_held(connection, run, chunk.number, chunk.holder);
    if current != holder || !chunk.map_or(Ok(true), has_chunk)? {
        return Err(DbError::TakenOver);
    }
    if connection.has_lost_locks(holder)? {
        // The holder may take its locks again, but a helper must not wait for that.
        let is_helper = chunk.is_some_and(|chunk| chunk.holder != holder);
        return Err(if is_helper { DbError::TakenOver } else { DbError::Lost("the run's locks went with it".into()) });
    }
    Ok(())
}

/// Stores the report. A run that has read all its input needs its checkpoints no longer.
pub fn update(connection: &mut dyn Connection, fence: FencingToken, report: &Report) -> DbResult<()> {
    let values = (
        impex_run::status.eq(report.status.as_str()),
        impex_run::started.eq(&report.started),
        impex_run::report.eq(to_json(report)?),
    );
    let row = impex_run::table.find(fence.run).filter(impex_run::holder.eq(fence.holder));
    let updated = on_backend!(connection, |c| diesel::update(row).set(values).execute(c))?;
    if updated == 0 {
        return Err(DbError::TakenOver);
    }
    if report.status.is_complete() {
        commits::clear(connection, fence.run)?;
        deletions::clear(connection, fence.run)?;
    }
    Ok(())
}

/// Leaves only the report.
pub fn purge(connection: &mut dyn Connection, fence: FencingToken, report: &Report) -> DbResult<()> {
    let run = fence.run;
    update(connection, fence, report)?;
    commits::clear(connection, run)?;
    deletions::clear(connection, run)?;
    journal::clear(connection, run)?;
    problems::clear(connection, run)?;
    holds::purge(connection, run)?;
    contents::set(connection, run, &[])?;
    let purged = impex_run::history.eq(History::Purged.as_str());
    execute!(connection, diesel::update(impex_run::table.find(run)).set(purged))
}

/// Changes the report of a run that has no holder.
pub fn amend(connection: &mut dyn Connection, run: RunId, change: impl FnOnce(&mut Report)) -> DbResult<()> {
    // Locks the row, so that no concurrent change is lost.
    execute!(connection, diesel::update(impex_run::table.find(run)).set(impex_run::holder.eq(NO_HOLDER)))?;
    let mut report = find(connection, run)?.ok_or(DbError::TakenOver)?.report;
    change(&mut report);
    update(connection, FencingToken::new(run, NO_HOLDER), &report)
}

/// The newest first.
pub fn list(connection: &mut dyn Connection, filter: &Filter<'_>, limit: i64) -> DbResult<Vec<StoredRun>> {
    type Row = (RunId, String, String, HolderId, String, bool);
    let is_in_queue = exists(impex_job::table.filter(impex_job::run_id.eq(impex_run::id)));
    let columns =
        (impex_run::id, impex_run::report, impex_run::job, impex_run::holder, impex_run::history, is_in_queue);
    let up_to = impex_run::id.le(filter.up_to.unwrap_or(RunId::MAX));
    let rows: Vec<Row> = on_backend!(connection, |c| {
        let mut query = impex_run::table.select(columns).filter(up_to).into_boxed();
        if let Some(status) = filter.status {
            query = query.filter(impex_run::status.eq(status.as_str()));
        }
        if let Some(pipeline) = filter.pipeline {
            query = query.filter(impex_run::pipeline.eq(pipeline));
        }
        if let Some(unit) = filter.unit {
            query = query.filter(impex_run::unit.eq(unit));
        }
        if let Some(day) = &filter.from {
            query = query.filter(impex_run::started.ge(day));
        }
        if let Some(day) = &filter.until {
            query = query.filter(impex_run::started.lt(day));
        }
        query.order(impex_run::id.desc()).limit(limit).load(c)
    })?;
    let read = |(id, json, job, holder, history, is_in_queue): Row| {
        let mut report = Report { run: Some(id), ..from_json(&json)? };
        if report.status.is_open() {
            report.counts.add(&commits::counts_of(connection, id)?);
        }
        Ok(StoredRun { id, report, job, holder, history: from_keyword(&history)?, is_in_queue, progress: None })
    };
    rows.into_iter().map(read).collect()
}

pub fn find(connection: &mut dyn Connection, run: RunId) -> DbResult<Option<StoredRun>> {
    let latest = list(connection, &Filter { up_to: Some(run), ..Filter::default() }, 1)?;
    Ok(latest.into_iter().find(|stored_run| stored_run.id == run))
}

/// The runs of a pipeline and unit that came to their end and were not held, the newest first.
pub fn finished(connection: &mut dyn Connection, pipeline: &str, unit: &str) -> DbResult<Vec<RunId>> {
    let query = impex_run::table
        .filter(impex_run::pipeline.eq(pipeline).and(impex_run::unit.eq(unit)))
        .filter(impex_run::status.eq_any([Status::Success.as_str(), Status::Partial.as_str()]));
    on_backend!(connection, |c| query.select(impex_run::id).order(impex_run::id.desc()).load(c))
}

/// The fields that a run's files had. There are none for a run of release 0.1.
pub fn fields(connection: &mut dyn Connection, run: RunId) -> DbResult<Vec<String>> {
    let json: Option<String> =
        on_backend!(connection, |c| impex_run::table.find(run).select(impex_run::fields).first(c))?;
    json.as_deref().map_or(Ok(Vec::new()), from_json)
}

pub fn set_fields(connection: &mut dyn Connection, run: RunId, fields: &[String]) -> DbResult<()> {
    let json = to_json(&fields)?;
    execute!(connection, diesel::update(impex_run::table.find(run)).set(impex_run::fields.eq(&json)))
}

/// How many runs there are of each pipeline and status.
pub fn count_by_status(connection: &mut dyn Connection, unit: Option<&str>) -> DbResult<Vec<(String, String, i64)>> {
    use impex_run::{pipeline, status};
    let all = impex_run::table.group_by((pipeline, status)).select((pipeline, status, count_star()));
    on_backend!(connection, |c| match unit {
        Some(unit) => all.filter(impex_run::unit.eq(unit)).order((pipeline, status)).load(c),
        None => all.order((pipeline, status)).load(c),
    })
}

/// The runs that have not been purged, oldest first, with the time of their start.
pub fn unpurged(connection: &mut dyn Connection) -> DbResult<Vec<(RunId, String)>> {
    let query = impex_run::table.filter(impex_run::history.ne(History::Purged.as_str())).order(impex_run::id);
    on_backend!(connection, |c| query.select((impex_run::id, impex_run::started)).load(c))
}

/// Those with a higher number, and those of entries that go on from the day on which this one began.
pub fn without_history_after(connection: &mut dyn Connection, run: RunId) -> DbResult<Vec<RunId>> {
    let started: Option<String> =
        on_backend!(connection, |c| impex_run::table.find(run).select(impex_run::started).first(c).optional())?;
    let day = started.as_ref().and_then(|started| started.get(..10)).unwrap_or_default();
    let is_of_entries = impex_run::job.eq(NO_JOB).and(impex_run::started.ge(day));
    let query = impex_run::table.filter(impex_run::history.ne(History::Kept.as_str()));
    on_backend!(connection, |c| query.filter(impex_run::id.gt(run).or(is_of_entries)).select(impex_run::id).load(c))
}

/// A run's latest undo that is still in force.
pub fn undone_by(connection: &mut dyn Connection, run: RunId) -> DbResult<Option<Undone>> {
    let has_succeeded = impex_run::status.eq_any([Status::Success.as_str(), Status::Partial.as_str()]);
    let undos = impex_run::table.filter(impex_run::undoes.eq(run)).filter(has_succeeded);
    let query = undos.select((impex_run::id, impex_run::status)).order(impex_run::id.desc());
    for (undo, status) in on_backend!(connection, |c| query.load::<(RunId, String)>(c))? {
        match undone_by(connection, undo)? {
            Some(Undone { is_complete: true, .. }) => {}
            Some(_) => return Ok(Some(Undone { run: undo, is_complete: false })),
            None => return Ok(Some(Undone { run: undo, is_complete: status == Status::Success.as_str() })),
        }
    }
    Ok(None)
}
