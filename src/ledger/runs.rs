//! Runs, and the counts that their commits carry.

use diesel::prelude::*;

use super::tables::{impex_commit, impex_run};
use super::{RunId, from_json, to_json};
use crate::report::{Counts, Report, Status};
use crate::store::{Connection, StoreResult, on_backend};
use crate::words::Word;

/// Enters a run. The caller holds the schema lock, so the highest id is this run's.
pub fn start(connection: &mut Connection, report: &Report) -> StoreResult<RunId> {
    let row = (
        impex_run::pipeline.eq(&report.pipeline),
        impex_run::unit.eq(&report.unit),
        impex_run::status.eq(report.status.word()),
        impex_run::started.eq(&report.started),
        impex_run::report.eq(to_json(report)?),
    );
    Ok(on_backend!(connection, |c| {
        diesel::insert_into(impex_run::table).values(row).execute(c)?;
        impex_run::table.select(impex_run::id).order(impex_run::id.desc()).first(c)
    })?)
}

pub fn add_commit(connection: &mut Connection, run: RunId, counts: &Counts) -> StoreResult<()> {
    let row = (impex_commit::run_id.eq(run), impex_commit::counts.eq(to_json(counts)?));
    on_backend!(connection, |c| diesel::insert_into(impex_commit::table).values(row).execute(c))?;
    Ok(())
}

/// Stores the final report, which takes the place of the commits' counts.
pub fn finish(connection: &mut Connection, run: RunId, report: &Report) -> StoreResult<()> {
    let values = (impex_run::status.eq(report.status.word()), impex_run::report.eq(to_json(report)?));
    on_backend!(connection, |c| {
        diesel::update(impex_run::table.find(run)).set(values).execute(c)?;
        diesel::delete(impex_commit::table.filter(impex_commit::run_id.eq(run))).execute(c)
    })?;
    Ok(())
}

/// The latest runs up to an id, newest first.
pub fn latest(connection: &mut Connection, up_to: RunId, limit: i64) -> StoreResult<Vec<Report>> {
    let query = impex_run::table.filter(impex_run::id.le(up_to)).order(impex_run::id.desc()).limit(limit);
    let rows: Vec<(RunId, String)> =
        on_backend!(connection, |c| query.select((impex_run::id, impex_run::report)).load(c))?;
    let read = |(run, text): (RunId, String)| {
        let mut report = Report { run: Some(run), ..from_json(&text)? };
        if report.status == Status::Running {
            let query = impex_commit::table.filter(impex_commit::run_id.eq(run)).select(impex_commit::counts);
            for counts in on_backend!(connection, |c| query.load::<String>(c))? {
                report.counts.add(&from_json(&counts)?);
            }
        }
        Ok(report)
    };
    rows.into_iter().map(read).collect()
}
