//! The queue: submitted runs that have not ended.

use diesel::prelude::*;

use super::tables::{impex_job, impex_run};
use super::{RunId, chunks, execute, from_json, to_json};
use crate::common::{Claim, DbResult, HolderId};
use crate::db::{Connection, Locking, RowLock, insert_if_absent, on_backend};

#[derive(Clone, Debug, Default)]
pub struct QueuedJob {
    pub run: RunId,
    pub pipeline: String,
    pub unit: String,
    pub priority: i64,
    pub claims: Vec<Claim>,
    /// The holder of its run, if a worker has claimed it.
    pub holder: Option<HolderId>,
    /// Whether it was asked to stop while its worker did not answer.
    pub is_cancelled: bool,
    pub crashes: i64,
    /// How many commits it had made when its worker last died.
    pub commits: i64,
}

pub fn add(connection: &mut dyn Connection, run: RunId, priority: i64, claims: &[Claim]) -> DbResult<()> {
    let row = (
        impex_job::run_id.eq(run),
        impex_job::priority.eq(priority),
        impex_job::claims.eq(to_json(&claims)?),
        impex_job::is_claimed.eq(false),
        impex_job::is_cancelled.eq(false),
        impex_job::crashes.eq(0),
        impex_job::commits.eq(0),
    );
    insert_if_absent!(connection, impex_job::table, row)?;
    connection.notify()
}

/// Of those that wait, the highest priority comes first, and then the oldest.
pub fn all(connection: &mut dyn Connection) -> DbResult<Vec<QueuedJob>> {
    first(connection, usize::MAX)
}

/// Those that workers have claimed, and then so many of the others in their order.
pub fn first(connection: &mut dyn Connection, count: usize) -> DbResult<Vec<QueuedJob>> {
    // A job that is claimed between the two queries is seen twice, and never missed.
    let mut waiting = load(connection, false, count.try_into().unwrap_or(i64::MAX))?;
    let mut jobs = load(connection, true, i64::MAX)?;
    waiting.retain(|job| jobs.iter().all(|claimed| claimed.run != job.run));
    jobs.extend(waiting);
    Ok(jobs)
}

fn load(connection: &mut dyn Connection, is_claimed: bool, limit: i64) -> DbResult<Vec<QueuedJob>> {
    type Row = ((RunId, i64, String, bool, bool, i64, i64), String, String, HolderId);
    let query = impex_job::table
        .inner_join(impex_run::table.on(impex_run::id.eq(impex_job::run_id)))
        .select((impex_job::all_columns, impex_run::pipeline, impex_run::unit, impex_run::holder))
        .filter(impex_job::is_claimed.eq(is_claimed))
        .order((impex_job::priority.desc(), impex_job::run_id))
        .limit(limit);
    let read = |((run, priority, claims, is_claimed, is_cancelled, crashes, commits), pipeline, unit, holder): Row| {
        let claims = from_json(&claims)?;
        let holder = is_claimed.then_some(holder);
        Ok(QueuedJob { run, pipeline, unit, priority, claims, holder, is_cancelled, crashes, commits })
    };
    on_backend!(connection, |c| query.load::<Row>(c))?.into_iter().map(read).collect()
}

pub fn count(connection: &mut dyn Connection) -> DbResult<i64> {
    on_backend!(connection, |c| impex_job::table.count().get_result(c))
}

/// False if another worker has the job, or is just taking it.
pub fn claim(connection: &mut dyn Connection, run: RunId, holder: HolderId) -> DbResult<bool> {
    let free = impex_job::table.find(run).filter(impex_job::is_claimed.eq(false)).select(impex_job::run_id);
    let locking = Locking(free, connection.backend().lock_rows(RowLock::UpdateSkipLocked));
    let found: Vec<RunId> = on_backend!(connection, |c| locking.load(c))?;
    if found.is_empty() {
        return Ok(false);
    }
    execute!(connection, diesel::update(impex_job::table.find(run)).set(impex_job::is_claimed.eq(true)))?;
    execute!(connection, diesel::update(impex_run::table.find(run)).set(impex_run::holder.eq(holder)))?;
    Ok(true)
}

/// Lets any worker take it again.
pub fn release(connection: &mut dyn Connection, job: &QueuedJob) -> DbResult<()> {
    let QueuedJob { run, crashes, commits, .. } = *job;
    let values = (impex_job::is_claimed.eq(false), impex_job::crashes.eq(crashes), impex_job::commits.eq(commits));
    execute!(connection, diesel::update(impex_job::table.find(run)).set(values))?;
    chunks::clear(connection, run)?;
    connection.notify()
}

/// The next worker ends it, and needs no lock for that.
pub fn cancel(connection: &mut dyn Connection, run: RunId) -> DbResult<()> {
    let values = (impex_job::is_cancelled.eq(true), impex_job::claims.eq("[]"));
    execute!(connection, diesel::update(impex_job::table.find(run)).set(values))
}

pub fn remove(connection: &mut dyn Connection, run: RunId) -> DbResult<()> {
    execute!(connection, diesel::delete(impex_job::table.find(run)))?;
    chunks::clear(connection, run)?;
    connection.notify()
}
