//! An undo as a run. It is one transaction, so one that did not finish has changed nothing, and resumes from its start.

mod check;
mod reversal;
mod reverse;
mod tables;

use std::time::Instant;

use super::job::{Job, ResumableRun, Task};
use super::session::{RunSession, RunSetup};
use super::{RunControl, RunResult, UndoRequest, runs};
use crate::common::{Claim, DbError, Error, Keyword};
use crate::config::PassSettings;
use crate::db::{Connection, Database, DbTransaction, Schema};
use crate::ledger::commits::{self, Checkpoint, CommitId, Phase};
use crate::ledger::journal::{self, JournalDetail, PageId};
use crate::ledger::runs::{History, StoredRun};
use crate::ledger::{self, Counts, PassReport, Report, RunKind, from_json, problems, seconds_since};
use crate::model::{Code, Status};
use reversal::{Conflicts, MAX_LISTED, Reversal};
use tables::Touched;

pub fn undo(request: &UndoRequest, control: &RunControl<'_>) -> RunResult {
    let report = Report {
        kind: RunKind::Undo,
        dry_run: request.dry_run,
        undoes: Some(request.run),
        ..Report::new("", "", Vec::new())
    };
    control.supervise(report, |report| start(request, control, None, report))
}

/// The locks that an undo of the run takes. Fails if it cannot be undone.
pub fn undo_claims(connection: &mut dyn Connection, original: &StoredRun) -> Result<Vec<Claim>, Error> {
    check_undoable(connection, original)?;
    let mut claims = from_json::<Job>(&original.job)?.claims;
    claims.retain(|claim| !claim.resource.is_file() && !claim.resource.is_queue());
    Ok(claims)
}

pub(super) fn start(
    request: &UndoRequest,
    control: &RunControl<'_>,
    resumed: Option<&ResumableRun>,
    report: &mut Report,
) -> Result<(), Error> {
    let (reader, original) = runs::find(control.address(), request.run)?;
    Report { pipeline: report.pipeline, unit: report.unit, inputs: report.inputs, .. } = original.report.clone();
    let claims = reader.read(|connection| Ok(undo_claims(connection, &original)))??;
    let (pages, mut touched) = (reader.read(|connection| journal::pages(connection, request.run))?, Touched::default());
    for &page in &pages {
        touched.add(reader.read(|connection| journal::read(connection, page))?);
    }
    let settings = PassSettings::defaults(control.address().capabilities());
    let setup = RunSetup::new(control, &settings, resumed.map(|run| &run.stored_run), report)?;
    let (session, schema) = if request.dry_run {
        let schema = reader.read(|connection| touched.introspect(connection))?;
        (setup.dry(Database::open_to_read(control.address())?, &schema, report)?, schema)
    } else {
        let job = resumed
            .map_or_else(|| Job::new(control.engine, claims, Task::Undo(request.clone())), |run| Ok(run.job.clone()))?;
        let fence = fastrand::i64(..0);
        setup.real(&job, report, |connection| {
            // A process that is only cut off must not go on with the run, and none may have since it was read.
            ledger::runs::take_over(connection, &original, fence)?;
            check_undoable(connection, &original)?;
            if journal::pages(connection, request.run)? != pages {
                return Err(Error::Precondition(format!("run {} is still committing; try again", request.run)));
            }
            Ok(touched.introspect(connection)?)
        })?
    };
    let (undo, started) =
        (Undo { request, session: &session, schema: &schema, reader: &reader, pages: &pages }, Instant::now());
    let result = undo.carry_out(report);
    report.passes.push(PassReport {
        id: "Undo".into(),
        bulkers: 1,
        seconds: seconds_since(started),
        ..PassReport::default()
    });
    report.conclude(false);
    let result = result.and(session.publish(&schema, &[], report));
    session.finish(report, result)
}

fn check_undoable(
    connection: &mut dyn Connection,
    StoredRun { id, report, history, is_in_queue, .. }: &StoredRun,
) -> Result<(), Error> {
    let hindrance = match (report.status, history, ledger::runs::undone_by(connection, *id)?) {
        (Status::Running, ..) => "is still running; cancel it first".into(),
        _ if *is_in_queue => "is in the queue; cancel it first".into(),
        _ if report.dry_run || report.kind == RunKind::Export => "wrote nothing, so there is nothing to undo".into(),
        _ if report.kind == RunKind::Entries => {
            "stands for a day's entries, which cannot be undone; send entries that put things right".into()
        }
        (_, History::Off, _) => "ran with History=off, so it cannot be undone".into(),
        (_, History::Purged, _) => "has been purged, so it can no longer be undone".into(),
        (.., Some((undo, true))) => format!("has been undone by run {undo}; undo that one to have it back"),
        _ => return Ok(()),
    };
    Err(Error::Precondition(format!("run {id} {hindrance}")))
}

struct Undo<'a> {
    request: &'a UndoRequest,
    session: &'a RunSession<'a>,
    schema: &'a Schema,
    reader: &'a Database,
    pages: &'a [PageId],
}

impl Undo<'_> {
    /// Leaving a record as it is may make a conflict of another, so attempts go on until one finds no new conflict.
    fn carry_out(&self, report: &mut Report) -> Result<(), Error> {
        let (RunSession { database, fence, setup, .. }, mut conflicts) = (self.session, Conflicts::default());
        let id = CommitId { run: fence.run, phase: Phase::Data, first_record: 0 };
        loop {
            let known = conflicts.records.len();
            let mut attempt = |tx: &mut DbTransaction<'_>| self.attempt(tx, id, &mut conflicts, &mut report.counts);
            let Err(error) = database.retry(setup.control.cancel_token(), || database.transaction(&mut attempt)) else {
                return Ok(());
            };
            if !matches!(error, Error::Precondition(_)) {
                report.counts = Counts::default();
                return Err(error);
            }
            if !self.request.skips_conflicts || conflicts.records.len() == known {
                report.counts.roll_back();
                database.write(|tx| self.list(tx.connection, &conflicts))?;
                return Err(error);
            }
        }
    }

    fn attempt(
        &self,
        tx: &mut DbTransaction<'_>,
        id: CommitId,
        conflicts: &mut Conflicts,
        counts: &mut Counts,
    ) -> Result<(), Error> {
        let (RunSession { fence, setup, .. }, is_dry) = (self.session, self.request.dry_run);
        if !is_dry {
            ledger::runs::confirm(tx.connection, *fence)?;
        }
        if !commits::claim(tx.connection, id)? {
            *counts = commits::counts_of(tx.connection, fence.run)?;
            return Ok(());
        }
        let _bar = setup.log.show_progress("Undo", self.pages.len() as u64);
        let detail = if is_dry && setup.control.diff.is_none() { JournalDetail::Off } else { JournalDetail::Full };
        let allowed = if self.request.skips_conflicts { conflicts.records.len() } else { 0 };
        let mut reversal =
            Reversal { schema: self.schema, run: fence.run, detail, conflicts, counts: Counts::default() };
        for &id in self.pages.iter().rev() {
            if setup.control.cancel_token().is_cancelled() {
                return Err(DbError::Cancelled.into());
            }
            let page = self.reader.read(|connection| journal::read(connection, id))?;
            setup.log.advance(page.records.len() as u64, 1);
            reversal
                .reverse_page(tx, page)?
                .into_iter()
                .try_for_each(|page| journal::add(tx.connection, fence.run, page))?;
        }
        *counts = reversal.counts;
        let count = conflicts.records.len();
        (count > 0).then(|| counts.scorecard.rejects.add(Code::Conflict.as_str(), count));
        if count > allowed {
            let listed = if count > MAX_LISTED as u64 { format!("the first {MAX_LISTED}") } else { "them".into() };
            return Err(Error::Precondition(format!(
                "nothing was undone, because {count} of the records changed after run {}; the errors file lists {listed}, and --skip-conflicts undoes the rest",
                self.request.run
            )));
        }
        self.list(tx.connection, conflicts)?;
        Ok(commits::complete(tx.connection, id, &Checkpoint { counts: counts.clone(), ..Checkpoint::default() })?)
    }

    fn list(&self, connection: &mut dyn Connection, conflicts: &Conflicts) -> Result<(), DbError> {
        problems::clear(connection, self.session.fence.run)?;
        problems::add(connection, &conflicts.listed)
    }
}
