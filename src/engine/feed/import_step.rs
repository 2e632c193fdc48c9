//! An import step: it finishes what it began earlier, fetches what is new, and gives that to runs.
//!
//! The files count as taken in the transaction that enters their run. So after a kill either they are new, or there is a
//! run to resume.

use super::attempt::AttemptStatus;
use super::lateness::note_freshness;
use super::report::StepReport;
use super::session::{FeedSession, Trigger};
use super::step::{ImportAction, Step};
use crate::common::{DbResult, Error};
use crate::db::Connection;
use crate::engine::detached::{DetachedImport, carry_out};
use crate::engine::job::ResumableRun;
use crate::ledger::Report;
use crate::ledger::feeds::{self, Attempt, StepState, Stop, TakenFiles};
use crate::model::Status;
use crate::transfer::{Client, Download, Fetched, FileFilter};

pub struct ImportStep<'a> {
    pub session: &'a FeedSession<'a>,
    pub trigger: &'a Trigger,
    pub step: &'a Step,
    pub action: &'a ImportAction,
    pub import: DetachedImport,
}

/// An earlier attempt that stands until its files are replaced.
enum OpenAttempt {
    Held(Box<Report>),
    Failed(Box<ResumableRun>),
}

struct Found {
    /// Of all files that match.
    names: Vec<String>,
    new: Vec<Download>,
}

impl ImportStep<'_> {
    pub fn run(&self, out: &mut StepReport) -> Result<(), Error> {
        if self.import.is_dry() {
            return self.preview(out);
        }
        let StepState { attempt, stop, latest, .. } = self.session.state()?.step(self.step.id).clone();
        if let Some(stop) = stop.filter(|stop| !stop.is_reported) {
            return self.repeat_stop(stop, out);
        }
        let open = attempt.as_ref().map(|attempt| self.follow(attempt, out)).transpose()?.flatten();
        if out.stops {
            return Ok(());
        }
        let Found { names, mut new } = self.fetch_new(latest.as_deref(), out)?;
        if let Some((attempt, open)) = attempt.zip(open) {
            let has_files = attempt.names.iter().all(|name| names.contains(name));
            let is_outdated = attempt.definition != self.import.definition()?;
            if self.is_replaced(&attempt, &new) {
                self.abandon(&attempt)?;
            } else if !self.keep_open(&attempt, open, has_files, is_outdated, out)? {
                self.abandon(&attempt)?;
                new = self.fetch_new(latest.as_deref(), out)?.new;
            }
        }
        match stop {
            Some(stop) if new.is_empty() && matches!(self.trigger, Trigger::Worker) => self.repeat_stop(stop, out)?,
            Some(_) => self.session.update(|state| state.step(self.step.id).stop = None)?,
            None => {}
        }
        for files in self.batches(&new) {
            if !out.stops {
                self.apply(files, out)?;
            }
        }
        Ok(())
    }

    /// Goes on with an attempt whose files have not changed. False if it has to make way.
    fn keep_open(
        &self,
        attempt: &Attempt,
        open: OpenAttempt,
        has_files: bool,
        is_outdated: bool,
        out: &mut StepReport,
    ) -> Result<bool, Error> {
        let (state, command) = match open {
            _ if has_files && is_outdated => return Ok(false),
            OpenAttempt::Held(report) if !self.trigger.options().is_forced => {
                out.add(*report);
                return Ok(true);
            }
            OpenAttempt::Failed(run) if has_files => return self.resume(attempt, &run, out).map(|()| true),
            OpenAttempt::Held(_) => ("held", "approve"),
            OpenAttempt::Failed(_) => ("failed", "resume"),
        };
        let run = attempt.run;
        out.add_notice(format!("a file of the {state} run {run} is gone; only `impex {command} {run}` would apply it"));
        Ok(false)
    }

    /// It applies no file, so it checks all of them each time.
    fn preview(&self, out: &mut StepReport) -> Result<(), Error> {
        let files = self.fetch(true)?.downloads;
        if !files.is_empty() {
            let inputs = files.iter().map(Download::as_input).collect();
            let (report, _) = self.import.run(self.import.report(), inputs, &self.session.control, &|_, _| Ok(()))?;
            out.stops |= self.is_stop(&report);
            out.add(report);
        }
        Ok(())
    }

    fn follow(&self, attempt: &Attempt, out: &mut StepReport) -> Result<Option<OpenAttempt>, Error> {
        match AttemptStatus::of(&self.session.database, attempt.run)? {
            AttemptStatus::Applied(report) => self.conclude(attempt, report, out)?,
            AttemptStatus::Interrupted(run) if !self.trigger.options().is_forced => self.resume(attempt, &run, out)?,
            AttemptStatus::Held(report) => return Ok(Some(OpenAttempt::Held(report.into()))),
            AttemptStatus::Failed(_) if self.trigger.options().skips_failed => self.dismiss()?,
            AttemptStatus::Failed(run) => return Ok(Some(OpenAttempt::Failed(run))),
            AttemptStatus::Discarded => self.dismiss()?,
            AttemptStatus::Superseded(by) => {
                out.add_notice(format!(
                    "run {by} has superseded the held run {}, whose files are not applied",
                    attempt.run
                ));
                self.dismiss()?;
            }
            AttemptStatus::Interrupted(_) | AttemptStatus::Gone => self.abandon(attempt)?,
        }
        Ok(None)
    }

    fn fetch(&self, takes_all: bool) -> Result<Fetched, Error> {
        let FeedSession { control, database, .. } = self.session;
        let Step { address, credentials, .. } = self.step;
        let known = database.read(|connection| self.taken().load(connection))?;
        let policy = control.engine.transfer_policy(&self.import.prepared.settings);
        Client { address, credentials, policy, cancel_token: control.cancel_token() }.fetch(FileFilter {
            known: &|name| known.get(name).filter(|_| !takes_all),
            is_latest: self.action.is_latest,
            is_full_sync: self.is_full_sync(),
        })
    }

    /// Of the other files it notes the versions, so that they need not be fetched again.
    fn fetch_new(&self, latest: Option<&str>, out: &mut StepReport) -> Result<Found, Error> {
        let is_forced = self.trigger.options().is_forced;
        let Fetched { names, downloads } = self.fetch(is_forced)?;
        let takes_all = self.is_full_sync() && downloads.iter().any(|file| file.is_new);
        let (mut new, same): (Vec<_>, Vec<_>) = downloads.into_iter().partition(|file| file.is_new || takes_all);
        if !same.is_empty() {
            self.session.database.write(|tx| self.note(tx.connection, &same))?;
        }
        if let Some(latest) = latest.filter(|_| self.action.is_latest && !is_forced)
            && let Some(older) = new.pop_if(|file| *file.name < *latest)
        {
            out.add_notice(format!("{} comes before {latest}, which was applied; only --force takes it", older.name));
        }
        Ok(Found { names, new })
    }

    /// A later file of another name waits for its turn, since it may build on the earlier one.
    fn is_replaced(&self, attempt: &Attempt, new: &[Download]) -> bool {
        new.iter().any(|file| self.is_full_sync() || self.action.is_latest || attempt.names.contains(&file.name))
    }

    /// A full sync prunes what none of its files names, so they share one run.
    fn batches<'d>(&self, new: &'d [Download]) -> impl Iterator<Item = &'d [Download]> {
        new.chunks(if self.is_full_sync() { new.len().max(1) } else { 1 })
    }

    fn apply(&self, files: &[Download], out: &mut StepReport) -> Result<(), Error> {
        let FeedSession { feed, control, .. } = self.session;
        self.session.check_lock()?;
        let names = files.iter().map(|file| file.name.clone()).collect();
        let attempt = Attempt { run: 0, names, definition: self.import.definition()? };
        let on_entry = |connection: &mut dyn Connection, run| {
            self.note(connection, files)?;
            feeds::update(connection, &feed.name, |state| {
                state.step(self.step.id).attempt = Some(Attempt { run, ..attempt.clone() });
            })
        };
        let report = self.session.own(self.import.report(), self.trigger);
        let (report, _) =
            self.import.run(report, files.iter().map(Download::as_input).collect(), control, &on_entry)?;
        self.conclude(&attempt, report, out)
    }

    fn resume(&self, attempt: &Attempt, run: &ResumableRun, out: &mut StepReport) -> Result<(), Error> {
        let (report, _) = carry_out(&self.session.database, run, &self.session.control);
        self.conclude(attempt, report, out)
    }

    /// Ends the attempt if its run has applied the files.
    fn conclude(&self, attempt: &Attempt, report: Report, out: &mut StepReport) -> Result<(), Error> {
        let FeedSession { feed, control, database, .. } = self.session;
        let lacks_mode = report.counts.records.omitted > 0 && report.counts.has_applied_nothing();
        let is_applied = matches!(report.status, Status::Success | Status::Partial);
        let stop = report.run.filter(|_| self.is_stop(&report)).map(|run| Stop { run, is_reported: false });
        out.stops |= stop.is_some();
        out.add(report);
        if is_applied && lacks_mode {
            self.abandon(attempt)?;
        } else if is_applied {
            database.write(|tx| {
                feeds::update(tx.connection, &feed.name, |state| {
                    state.applied += 1;
                    *state.step(self.step.id) =
                        StepState { stop, latest: attempt.names.last().cloned(), ..StepState::default() };
                })?;
                note_freshness(tx.connection, feed, &control.engine.configuration)
            })?;
        }
        Ok(())
    }

    /// Its files stay taken.
    fn dismiss(&self) -> DbResult<()> {
        self.session.update(|state| state.step(self.step.id).attempt = None)
    }

    /// Its files are new again.
    fn abandon(&self, attempt: &Attempt) -> DbResult<()> {
        self.session.database.write(|tx| {
            attempt.names.iter().try_for_each(|name| self.taken().forget(tx.connection, name))?;
            feeds::update(tx.connection, &self.session.feed.name, |state| state.step(self.step.id).attempt = None)
        })
    }

    fn repeat_stop(&self, stop: Stop, out: &mut StepReport) -> Result<(), Error> {
        if let AttemptStatus::Applied(report) = AttemptStatus::of(&self.session.database, stop.run)? {
            out.stops |= self.is_stop(&report);
            out.add(report);
        }
        Ok(())
    }

    fn note(&self, connection: &mut dyn Connection, files: &[Download]) -> DbResult<()> {
        let note =
            |file: &Download| self.taken().set(connection, &file.name, file.content_hash, file.version.as_deref());
        files.iter().try_for_each(note)
    }

    fn taken(&self) -> TakenFiles<'_> {
        TakenFiles { feed: &self.session.feed.name, step: self.step.id }
    }

    fn is_stop(&self, report: &Report) -> bool {
        self.action.stops_on_partial && report.status == Status::Partial
    }

    fn is_full_sync(&self) -> bool {
        self.action.request.prune.is_some()
    }
}
