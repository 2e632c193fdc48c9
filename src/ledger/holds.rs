//! What waits for review: records, and whole runs.
//!
//! A hold is decided once. Each change of its status names the statuses that it may come from.

use diesel::dsl::{count_star, max};
use diesel::prelude::*;
use serde::Serialize;
use strum::{Display, IntoStaticStr, VariantArray};

use super::tables::impex_hold::dsl::{self as columns, impex_hold, key_hash, record, run_id, status, values_hash};
use super::{ROWS_PER_STATEMENT, Report, RunId, execute, from_keyword, statement_batches};
use crate::common::{DbError, DbResult, Keyword, host};
use crate::db::{Connection, Database, on_backend};

/// The `record` of a run that is held as a whole.
pub const WHOLE_RUN: i64 = -1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HoldStatus {
    /// Its run has not ended, so the ledger may not have the files yet.
    Pending,
    Waiting,
    Approved,
    Discarded,
    Superseded,
}

const OPEN: [&str; 2] = ["pending", "waiting"];

/// Where a run's records come from.
#[derive(Clone)]
pub struct Origin {
    pub pipeline: String,
    pub unit: String,
    /// The run that first brought the files. It tells which of two holds is the newer.
    pub run: RunId,
}

#[derive(Clone, Insertable, Queryable, Selectable)]
#[diesel(table_name = super::tables::impex_hold, treat_none_as_default_value = false)]
pub struct Hold {
    pub run_id: RunId,
    pub record: i64,
    pub pipeline: String,
    pub unit: String,
    pub origin: RunId,
    pub status: String,
    pub key_hash: i64,
    pub values_hash: i64,
    pub details: String,
    pub footprint: Vec<u8>,
}

/// How holds end.
#[derive(Clone, Copy)]
pub struct Decision<'a> {
    pub status: HoldStatus,
    /// None where no person has decided.
    pub user: Option<&'a str>,
    /// The approval, or the run that has superseded them.
    pub run: Option<RunId>,
}

/// Those of one run's holds that stand alike.
#[derive(Clone, Debug, Serialize)]
pub struct HoldGroup {
    pub status: HoldStatus,
    pub count: i64,
    pub by: Option<String>,
    pub at: Option<String>,
    pub run: Option<RunId>,
}

impl Origin {
    pub fn of(report: &Report, run: RunId) -> Self {
        Self { pipeline: report.pipeline.clone(), unit: report.unit.clone(), run }
    }
}

impl Hold {
    pub fn new(origin: &Origin, run: RunId, number: i64) -> Self {
        Self {
            run_id: run,
            record: number,
            pipeline: origin.pipeline.clone(),
            unit: origin.unit.clone(),
            origin: origin.run,
            status: HoldStatus::Pending.to_string(),
            key_hash: 0,
            values_hash: 0,
            details: String::new(),
            footprint: Vec::new(),
        }
    }

    pub fn is_from(&self, origin: &Origin) -> bool {
        self.pipeline == origin.pipeline && self.unit == origin.unit
    }

    pub fn is_waiting(&self) -> bool {
        self.status == HoldStatus::Waiting.as_str()
    }
}

impl Decision<'_> {
    pub fn superseded_by(run: RunId) -> Self {
        Self { status: HoldStatus::Superseded, user: None, run: Some(run) }
    }
}

pub fn add(connection: &mut dyn Connection, holds: &[&Hold]) -> DbResult<()> {
    for batch in statement_batches(connection, holds, |hold| hold.details.len() + hold.footprint.len()) {
        let batch: Vec<Hold> = batch.iter().map(|&hold| hold.clone()).collect();
        execute!(connection, diesel::insert_into(impex_hold).values(&batch))?;
    }
    Ok(())
}

/// Lets a run's holds wait, now that the ledger has its files.
pub fn publish(connection: &mut dyn Connection, run: RunId) -> DbResult<()> {
    let pending = impex_hold.filter(run_id.eq(run).and(status.eq(HoldStatus::Pending.as_str())));
    execute!(connection, diesel::update(pending).set(status.eq(HoldStatus::Waiting.as_str())))
}

/// Decides those of a run's records that are still open, and tells how many those were.
pub fn decide(connection: &mut dyn Connection, run: RunId, records: &[i64], decision: Decision<'_>) -> DbResult<usize> {
    let values = (
        status.eq(decision.status.as_str()),
        columns::decided_by.eq(decision.user),
        columns::decided_at.eq(host::now()),
        columns::decided_in.eq(decision.run),
    );
    let mut decided = 0;
    for batch in records.chunks(ROWS_PER_STATEMENT) {
        let open = impex_hold.filter(run_id.eq(run).and(record.eq_any(batch)).and(status.eq_any(OPEN)));
        decided += on_backend!(connection, |c| diesel::update(open).set(values.clone()).execute(c))?;
    }
    Ok(decided)
}

/// Takes back an approval that has held these records of a run again.
pub fn supersede_approved(connection: &mut dyn Connection, run: RunId, records: &[i64]) -> DbResult<()> {
    let values = (status.eq(HoldStatus::Superseded.as_str()), columns::decided_by.eq(None::<&str>));
    for batch in records.chunks(ROWS_PER_STATEMENT) {
        execute!(connection, diesel::update(impex_hold.filter(run_id.eq(run).and(record.eq_any(batch)))).set(values))?;
    }
    Ok(())
}

/// The open holds of records with these keys, in any pipeline.
pub fn open_by_key(connection: &mut dyn Connection, keys: &[i64]) -> DbResult<Vec<Hold>> {
    let mut found = Vec::new();
    for batch in keys.chunks(ROWS_PER_STATEMENT) {
        let query = impex_hold.filter(status.eq_any(OPEN).and(key_hash.eq_any(batch)).and(record.ne(WHOLE_RUN)));
        found.extend(on_backend!(connection, |c| query.select(Hold::as_select()).load(c))?);
    }
    Ok(found)
}

/// The runs of a pipeline and unit that wait as a whole.
pub fn waiting_runs(connection: &mut dyn Connection, pipeline: &str, unit: &str) -> DbResult<Vec<Hold>> {
    let query = impex_hold
        .filter(status.eq(HoldStatus::Waiting.as_str()).and(key_hash.eq(0)).and(record.eq(WHOLE_RUN)))
        .filter(columns::pipeline.eq(pipeline).and(columns::unit.eq(unit)));
    on_backend!(connection, |c| query.select(Hold::as_select()).load(c))
}

pub fn waiting_keys(connection: &mut dyn Connection) -> DbResult<impl Iterator<Item = u64> + use<>> {
    let query = impex_hold.filter(status.eq_any(OPEN).and(key_hash.ne(0))).select(key_hash);
    Ok(on_backend!(connection, |c| query.load::<i64>(c))?.into_iter().map(i64::cast_unsigned))
}

pub fn discarded_values(
    connection: &mut dyn Connection,
    origin: &Origin,
) -> DbResult<impl Iterator<Item = u64> + use<>> {
    let query = impex_hold
        .filter(status.eq(HoldStatus::Discarded.as_str()).and(record.ne(WHOLE_RUN)))
        .filter(columns::pipeline.eq(&origin.pipeline).and(columns::unit.eq(&origin.unit)));
    Ok(on_backend!(connection, |c| query.select(values_hash).load::<i64>(c))?.into_iter().map(i64::cast_unsigned))
}

/// Calls `each` with a run's holds in file order: those that wait, and those that the run `approval` has approved.
pub fn for_each<E: From<DbError>>(
    database: &Database,
    run: RunId,
    approval: Option<RunId>,
    mut each: impl FnMut(Hold) -> Result<(), E>,
) -> Result<(), E> {
    let is_wanted = status.eq(HoldStatus::Waiting.as_str()).or(columns::decided_in.eq(approval).assume_not_null());
    let mut after = i64::MIN;
    loop {
        let query = impex_hold.filter(run_id.eq(run).and(record.gt(after))).filter(is_wanted);
        let query = query.order(record).limit(ROWS_PER_STATEMENT as i64);
        let page: Vec<Hold> =
            database.read(|connection| on_backend!(connection, |c| query.select(Hold::as_select()).load(c)))?;
        let Some(last) = page.last() else { return Ok(()) };
        after = last.record;
        page.into_iter().try_for_each(&mut each)?;
    }
}

/// The next of a run's holds that wait, in file order.
pub fn waiting(connection: &mut dyn Connection, run: RunId, after: i64, limit: usize) -> DbResult<Vec<Hold>> {
    let query = impex_hold.filter(run_id.eq(run).and(record.gt(after)).and(status.eq(HoldStatus::Waiting.as_str())));
    on_backend!(connection, |c| query.select(Hold::as_select()).order(record).limit(limit as i64).load(c))
}

/// The first of a run's holds, whatever has become of it.
pub fn first(connection: &mut dyn Connection, run: RunId) -> DbResult<Option<Hold>> {
    let query = impex_hold.filter(run_id.eq(run)).order(record);
    on_backend!(connection, |c| query.select(Hold::as_select()).first(c).optional())
}

pub fn groups(connection: &mut dyn Connection, run: RunId) -> DbResult<Vec<HoldGroup>> {
    use columns::{decided_at, decided_by, decided_in};
    type Row = (String, Option<String>, Option<RunId>, i64, Option<String>);
    let query = impex_hold.filter(run_id.eq(run)).group_by((status, decided_by, decided_in));
    let query =
        query.select((status, decided_by, decided_in, count_star(), max(decided_at))).order((status, decided_in));
    let group = |(word, by, run, count, at): Row| Ok(HoldGroup { status: from_keyword(&word)?, count, by, at, run });
    on_backend!(connection, |c| query.load::<Row>(c))?.into_iter().map(group).collect()
}

/// What waits of one run.
#[derive(Queryable)]
pub struct Backlog {
    pub run: RunId,
    pub pipeline: String,
    pub unit: String,
    pub count: i64,
    last_record: Option<i64>,
}

impl Backlog {
    pub fn is_whole_run(&self) -> bool {
        self.last_record == Some(WHOLE_RUN)
    }
}

/// The oldest first.
pub fn backlog(connection: &mut dyn Connection) -> DbResult<Vec<Backlog>> {
    use columns::{pipeline, unit};
    let query = impex_hold.filter(status.eq(HoldStatus::Waiting.as_str())).group_by((run_id, pipeline, unit));
    on_backend!(connection, |c| query.select((run_id, pipeline, unit, count_star(), max(record))).order(run_id).load(c))
}

/// For a run that turns out not to be held.
pub fn clear_whole_run(connection: &mut dyn Connection, run: RunId) -> DbResult<()> {
    execute!(connection, diesel::delete(impex_hold.find((run, WHOLE_RUN))))
}

/// Leaves of a run's holds only the hashes of discarded records.
pub fn purge(connection: &mut dyn Connection, run: RunId) -> DbResult<()> {
    let is_forgotten = status.ne(HoldStatus::Discarded.as_str()).or(record.eq(WHOLE_RUN));
    execute!(connection, diesel::delete(impex_hold.filter(run_id.eq(run)).filter(is_forgotten)))?;
    let emptied = (columns::details.eq(""), columns::footprint.eq(Vec::<u8>::new()));
    execute!(connection, diesel::update(impex_hold.filter(run_id.eq(run))).set(emptied))
}
