//! An undo as a run. It is one transaction, so one that did not finish has changed nothing, and resumes from its start.

mod check;
mod inverse;
mod reversal;
mod tables;

use std::time::Instant;

use super::job::{Job, ResumableRun, Task};
use super::runs::open_run;
use super::session::{RunSession, RunSetup};
use super::{RunControl, RunResult, UndoRequest};
use crate::common::{Claim, DbResult, Error, Keyword};
use crate::config::PassSettings;
use crate::db::{Connection, Database, DbTransaction, Schema};
use crate::ledger::commits::{self, Checkpoint, CommitId, Phase};
use crate::ledger::journal::{self, JournalDetail, PageId};
use crate::ledger::runs::{self, History, StoredRun};
use crate::ledger::{Counts, PassReport, Report, RunKind, from_json, problems, seconds_since};
use crate::model::{Code, Status};
use reversal::{Conflicts, MAX_LISTED, Reversal};
use tables::ChangedTables;

pub fn undo(request: &UndoRequest, control: &RunControl<'_>) -> RunResult {
    let empty = Report::new("", "", Vec::new());
    let report = Report { kind: RunKind::Undo, dry_run: request.dry_run, undoes: Some(request.run), ..empty };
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
    let (reader, original) = open_run(control.address(), request.run)?;
    report.pipeline.clone_from(&original.report.pipeline);
    report.unit.clone_from(&original.report.unit);
    report.inputs.clone_from(&original.report.inputs);
    let claims = reader.read(|connection| Ok(undo_claims(connection, &original)))??;
    let pages = reader.read(|connection| journal::pages(connection, request.run))?;
    let mut tables = ChangedTables::default();
    for &page in &pages {
        tables.add(reader.read(|connection| journal::read(connection, page))?);
    }
    let settings = PassSettings::defaults(control.address().capabilities());
    let setup = RunSetup::new(control, &settings, resumed.map(|run| &run.stored_run), report)?;
    let (session, schema) = if request.dry_run {
        let schema = reader.read(|connection| tables.introspect(connection))?;
        (setup.start_dry(Database::open_to_read(control.address())?, &schema, report)?, schema)
    } else {
        let job = match resumed {
            Some(run) => run.job.clone(),
            None => Job::new(control.engine, claims, Task::Undo(request.clone()))?,
        };
        let holder = fastrand::i64(..0);
        setup.start(&job, report, |connection| {
            // Fences off a process that has only lost its connection, and fails if one has resumed the run meanwhile.
            runs::take_over(connection, &original, holder)?;
            check_undoable(connection, &original)?;
            if journal::pages(connection, request.run)? != pages {
                return Err(Error::Precondition(format!("run {} is still committing; try again", request.run)));
            }
            Ok(tables.introspect(connection)?)
        })?
    };
    let started = Instant::now();
    let result = Undo { request, session: &session, schema: &schema, reader: &reader, pages: &pages }.run(report);
    let seconds = seconds_since(started);
    report.passes.push(PassReport { id: "Undo".into(), bulkers: 1, seconds, ..PassReport::default() });
    report.conclude(false);
    let published = session.publish(&schema, &[], report);
    session.finish(report, result.and(published))
}

fn check_undoable(connection: &mut dyn Connection, original: &StoredRun) -> Result<(), Error> {
    let StoredRun { id, report, history, is_in_queue, .. } = original;
    let reason = match (report.status, history, runs::undone_by(connection, *id)?) {
        (Status::Running, ..) => "is still running; cancel it first".into(),
        _ if *is_in_queue => "is in the queue; cancel it first".into(),
        _ if report.dry_run || report.kind == RunKind::Export => "wrote nothing, so there is nothing to undo".into(),
        _ if report.kind == RunKind::Entries => {
            "stands for a day's entries, which cannot be undone; send entries that put things right".into()
        }
        (_, History::Off, _) => "ran with History=off, so it cannot be undone".into(),
        (_, History::Purged, _) => "has been purged, so it can no longer be undone".into(),
        (.., Some(undo)) if undo.is_complete => {
            format!("has been undone by run {}; undo that one to have it back", undo.run)
        }
        _ => return Ok(()),
    };
    Err(Error::Precondition(format!("run {id} {reason}")))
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
    fn run(&self, report: &mut Report) -> Result<(), Error> {
        let RunSession { database, setup, .. } = self.session;
        let mut conflicts = Conflicts::default();
        loop {
            let known = conflicts.records.len();
            let attempt = || database.transaction(|tx| self.attempt(tx, &mut conflicts, &mut report.counts));
            let Err(error) = database.retry(setup.control.cancel_token(), attempt) else { return Ok(()) };
            if !matches!(error, Error::Precondition(_)) {
                report.counts = Counts::default();
                return Err(error);
            }
            if !self.request.skips_conflicts || conflicts.records.len() == known {
                report.counts.roll_back();
                database.write(|tx| self.store_conflicts(tx.connection, &conflicts))?;
                return Err(error);
            }
        }
    }

    fn attempt(&self, tx: &mut DbTransaction<'_>, conflicts: &mut Conflicts, counts: &mut Counts) -> Result<(), Error> {
        let Self { session: RunSession { fence, setup, .. }, schema, pages, .. } = *self;
        let UndoRequest { run: original, dry_run, skips_conflicts, .. } = *self.request;
        if !dry_run {
            runs::check_fence(tx.connection, *fence)?;
        }
        let commit = CommitId { run: fence.run, phase: Phase::Data, first_record: 0 };
        let is_claimed = commits::claim(tx.connection, commit)?;
        if !is_claimed {
            *counts = commits::counts_of(tx.connection, fence.run)?;
            return Ok(());
        }
        let _bar = setup.log.show_progress("Undo", pages.len() as u64);
        let detail = if dry_run && setup.control.diff.is_none() { JournalDetail::Off } else { JournalDetail::Full };
        let allowed = if skips_conflicts { conflicts.records.len() } else { 0 };
        let mut reversal = Reversal { schema, run: fence.run, detail, conflicts, counts: Counts::default() };
        for &id in pages.iter().rev() {
            setup.control.cancel_token().check()?;
            let page = self.reader.read(|connection| journal::read(connection, id))?;
            setup.log.advance(page.records.len() as u64, 1);
            if let Some(inverse) = reversal.reverse_page(tx, page)? {
                journal::add(tx.connection, fence.run, inverse)?;
            }
        }
        *counts = reversal.counts;
        let count = conflicts.records.len();
        if count > 0 {
            counts.scorecard.rejects.add(Code::Conflict.as_str(), count);
        }
        if count > allowed {
            let listed = if count > MAX_LISTED as u64 { format!("the first {MAX_LISTED}") } else { "them".into() };
            return Err(Error::Precondition(format!(
                "nothing was undone, because {count} of the records changed after run {original}; \
                 the errors file lists {listed}, and --skip-conflicts undoes the rest"
            )));
        }
        self.store_conflicts(tx.connection, conflicts)?;
        let checkpoint = Checkpoint { counts: counts.clone(), ..Checkpoint::default() };
        Ok(commits::complete(tx.connection, commit, &checkpoint)?)
    }

    fn store_conflicts(&self, connection: &mut dyn Connection, conflicts: &Conflicts) -> DbResult<()> {
        problems::clear(connection, self.session.fence.run)?;
        problems::add(connection, &conflicts.listed)
    }
}
