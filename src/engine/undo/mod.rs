//! An undo as a run. It is one transaction, so one that did not finish has changed nothing, and resumes from its start.

mod check;
mod dependencies;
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
use crate::ledger::journal::{self, JournalDetail, Page, PageId};
use crate::ledger::runs::{self, History, StoredRun};
use crate::ledger::{Counts, PassReport, Report, RunKind, from_json, problems, seconds_since};
use crate::model::{Code, Outcome, Status};
use dependencies::Dependencies;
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
    if original.job == runs::NO_JOB {
        return Err(Error::Precondition(format!("run {} could not start, so there is nothing to undo", original.id)));
    }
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
    let confinement = request.is_confined.then(|| control.engine.confinement(&report.unit));
    let settings = PassSettings::defaults(control.address().capabilities());
    let setup = RunSetup::new(control, &settings, resumed.map(|run| &run.stored_run), report)?;
    let (session, schema) = if request.dry_run {
        let schema = reader.read(|connection| Ok(tables.introspect(connection, confinement.as_ref())))??;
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
            tables.introspect(connection, confinement.as_ref())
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
        _ if report.only_reads() => "wrote nothing, so there is nothing to undo".into(),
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
    fn run(&self, report: &mut Report) -> Result<(), Error> {
        let RunSession { database, setup, .. } = self.session;
        let mut conflicts = Conflicts::default();
        let attempt = || database.transaction(|tx| self.commit(tx, &mut conflicts, &mut report.counts));
        let result = database.retry(setup.control.cancel_token(), attempt);
        match result {
            Ok(()) => {}
            Err(Error::Precondition(_)) => {
                report.counts.roll_back(Outcome::Omitted);
                database.write(|tx| self.store_conflicts(tx.connection, &conflicts))?;
            }
            Err(_) => report.counts = Counts::default(),
        }
        result
    }

    fn commit(&self, tx: &mut DbTransaction<'_>, conflicts: &mut Conflicts, counts: &mut Counts) -> Result<(), Error> {
        let fence = self.session.fence;
        if !self.request.dry_run {
            runs::check_fence(tx.connection, fence)?;
        }
        let commit = CommitId { run: fence.run, phase: Phase::Data, first_record: 0 };
        let is_claimed = commits::claim(tx.connection, commit)?;
        if !is_claimed {
            *counts = commits::counts_of(tx.connection, fence.run)?;
            return Ok(());
        }
        if self.request.skips_conflicts {
            self.reverse_around_conflicts(tx, conflicts, counts)?;
        } else {
            self.reverse(tx, conflicts, counts)?;
        }
        self.store_conflicts(tx.connection, conflicts)?;
        let checkpoint = Checkpoint { counts: counts.clone(), ..Checkpoint::default() };
        Ok(commits::complete(tx.connection, commit, &checkpoint)?)
    }

    /// Leaving a record as it is may make a conflict of another, so attempts go on until one finds no new conflict.
    fn reverse_around_conflicts(
        &self,
        tx: &mut DbTransaction<'_>,
        conflicts: &mut Conflicts,
        counts: &mut Counts,
    ) -> Result<(), Error> {
        // An attempt that is taken back loses its locks, and others could make new conflicts without end.
        if self.schema.db_tables.iter().any(|table| tx.has_row_versions(table)) {
            for &id in self.pages {
                for change in self.page(id)?.table_changes {
                    let db_table = &self.schema.db_tables[change.table];
                    tx.fetch_locked(db_table, &change.by, &change.lookup_keys(), &[], &mut |_, _| {})?;
                }
            }
        }
        for attempt in 1.. {
            match tx.savepoint(|tx| self.reverse(tx, conflicts, counts))? {
                Err(Error::Precondition(_)) if attempt == 2 => self.spread(tx, conflicts)?,
                Err(Error::Precondition(_)) => {}
                result => return result,
            }
        }
        Ok(())
    }

    /// Finds at once the records that stay for the sake of others. An attempt finds only one link of a chain.
    fn spread(&self, tx: &mut DbTransaction<'_>, conflicts: &mut Conflicts) -> DbResult<()> {
        let mut dependencies = Dependencies::default();
        for &id in self.pages {
            dependencies.add(tx, self.schema, &self.page(id)?)?;
        }
        let needed = dependencies.needed_by(&conflicts.records);
        for &id in self.pages {
            for header in self.page(id)?.records.iter().filter(|header| needed.contains(header.number)) {
                let problem = check::conflict("a record that stays points at it");
                conflicts.add(self.session.fence.run, header, &self.schema.db_tables[header.table], *problem);
            }
        }
        Ok(())
    }

    /// Fails with a precondition if it finds a conflict that it may not skip, or did not know of.
    fn reverse(&self, tx: &mut DbTransaction<'_>, conflicts: &mut Conflicts, counts: &mut Counts) -> Result<(), Error> {
        let Self { session: RunSession { fence, setup, .. }, schema, pages, .. } = *self;
        let UndoRequest { run: original, dry_run, skips_conflicts, .. } = *self.request;
        let _bar = setup.log.show_progress("Undo", pages.len() as u64);
        let detail = if dry_run && setup.control.diff.is_none() { JournalDetail::Off } else { JournalDetail::Full };
        let allowed = if skips_conflicts { conflicts.records.len() } else { 0 };
        let mut reversal = Reversal { schema, run: fence.run, detail, conflicts, counts: Counts::default() };
        for &id in pages.iter().rev() {
            let page = self.page(id)?;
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
        Ok(())
    }

    /// With the ids of the schema.
    fn page(&self, id: PageId) -> DbResult<Page> {
        self.session.setup.control.cancel_token().check()?;
        let mut page = self.reader.read(|connection| journal::read(connection, id))?;
        tables::translate(&mut page, self.schema)?;
        Ok(page)
    }

    fn store_conflicts(&self, connection: &mut dyn Connection, conflicts: &Conflicts) -> DbResult<()> {
        problems::clear(connection, self.session.fence.run)?;
        problems::add(connection, &conflicts.listed)
    }
}
