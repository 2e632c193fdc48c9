//! What the end of a run means for review, for its feed, and for the stream of changes. It commits with the run's report.

use super::holds::{self, Decision, WHOLE_RUN};
use super::journal::stream;
use super::{FileRole, Report, RunId, RunKind, contents, feeds, runs};
use crate::common::DbResult;
use crate::db::Connection;
use crate::model::Status;

pub fn record(connection: &mut dyn Connection, run: RunId, report: &Report) -> DbResult<()> {
    if !report.dry_run && report.kind == RunKind::Import {
        settle_holds(connection, run, report)?;
        outdate_exports(connection, report)?;
    }
    if report.only_reads() { Ok(()) } else { stream::publish(connection) }
}

/// A feed learns of the files that it has applied, but not of these writes.
fn outdate_exports(connection: &mut dyn Connection, report: &Report) -> DbResult<()> {
    if !report.counts.has_written() || report.status == Status::Held {
        return Ok(());
    }
    let feed = match report.approves {
        Some(approved) => runs::find(connection, approved)?.and_then(|run| run.report.feed),
        None => report.feed.clone().filter(|_| !report.status.is_complete()),
    };
    feed.map_or(Ok(()), |feed| feeds::update(connection, &feed, |state| state.applied += 1))
}

/// Lets the run's holds wait, and supersedes the held runs that it has overtaken.
fn settle_holds(connection: &mut dyn Connection, run: RunId, report: &Report) -> DbResult<()> {
    let is_held = report.status == Status::Held;
    let own = if is_held { holds::first(connection, run)? } else { None };
    let approved = report.approves.map(|approved| holds::first(connection, approved)).transpose()?.flatten();
    let origin = approved.map_or(run, |hold| hold.origin);
    let is_applied = !is_held && (report.has_applied_files() || report.counts.has_written());
    for earlier in holds::waiting_runs(connection, &report.pipeline, &report.unit)? {
        let is_repeated = own.as_ref().is_some_and(|own| own.values_hash == earlier.values_hash);
        let waits_again = is_held && report.approves == Some(earlier.run_id);
        if earlier.run_id != run && (waits_again || (earlier.origin < origin && (is_applied || is_repeated))) {
            holds::decide(connection, earlier.run_id, &[WHOLE_RUN], Decision::superseded_by(run))?;
        }
    }
    if !is_held {
        // An earlier attempt may have died just before it could say that it was held.
        holds::clear_whole_run(connection, run)?;
    }
    if (is_held || report.counts.records.held > 0) && !contents::with_role(connection, run, FileRole::Input)?.is_empty()
    {
        holds::publish(connection, run)?;
    }
    if is_applied { runs::set_fields(connection, run, &report.given_fields) } else { Ok(()) }
}
