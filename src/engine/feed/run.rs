//! Takes a feed's steps in order.

use super::import_step::ImportStep;
use super::lateness::{note_freshness, watch_lateness};
use super::report::{FeedReport, StepReport};
use super::session::{FeedSession, Trigger};
use super::step::{Action, ExportAction, Step};
use crate::common::Error;
use crate::engine::detached::DetachedImport;
use crate::engine::{export, notify};
use crate::ledger::feeds::{self, StepStatus};

pub fn run(session: &FeedSession<'_>, trigger: &Trigger) -> Result<FeedReport, Error> {
    let FeedSession { feed, control, database, .. } = session;
    let _logging = control.log_to_console()?;
    let mut steps: Vec<StepReport> = Vec::new();
    for step in &feed.steps {
        let mut out = StepReport { name: step.name.clone(), ..StepReport::default() };
        if !steps.iter().any(|earlier| earlier.stops)
            && let Err(error) = run_step(session, trigger, step, &mut out)
        {
            out.fail(&error);
            notify_failure(session, trigger, step, &out);
        }
        steps.push(out);
    }
    let status = steps.iter().map(|step| step.status).max().unwrap_or_default();
    let report = FeedReport { feed: feed.name.clone(), status, steps };
    session.update(|state| {
        state.last = Some(report.last_result());
        // A step may be left out for a while, and still has to finish its run.
        state.steps.retain(|id, kept| kept.attempt.is_some() || feed.steps.iter().any(|step| step.id == *id));
        for (step, out) in feed.steps.iter().zip(&report.steps).filter(|(_, out)| out.status == StepStatus::Partial) {
            state.step(step.id).stop = state.step(step.id).stop.filter(|_| out.stops).map(|stop| stop.reported());
        }
    })?;
    let configuration = &control.engine.configuration;
    watch_lateness(database, feed, &session.state()?, configuration)?;
    for cause in notify::deliver(database, configuration, control.cancel_token())? {
        tracing::warn!("{cause}");
    }
    Ok(report)
}

fn run_step(session: &FeedSession<'_>, trigger: &Trigger, step: &Step, out: &mut StepReport) -> Result<(), Error> {
    session.check_lock()?;
    match &step.action {
        Action::Import(action) => {
            let import = DetachedImport::new(session.control.engine, &action.request)?;
            ImportStep { session, trigger, step, action, import }.run(out)
        }
        Action::Export(action) => run_export(session, trigger, step, action, out),
    }
}

fn run_export(
    session: &FeedSession<'_>,
    trigger: &Trigger,
    step: &Step,
    action: &ExportAction,
    out: &mut StepReport,
) -> Result<(), Error> {
    let FeedSession { feed, control, database, .. } = session;
    let mut state = session.state()?;
    let applied = Some(state.applied);
    if state.step(step.id).exported == applied
        && feed.has_imports()
        && !action.is_unconditional
        && !trigger.options().is_forced
    {
        return Ok(());
    }
    let request = action.request(&control.engine.home)?;
    let report = session.own(request.report(), trigger);
    let (report, result) = control.supervise(report, |report| export::start(&request, control, None, report));
    out.add(report);
    match result {
        Ok(()) => Ok(database.write(|tx| {
            feeds::update(tx.connection, &feed.name, |state| state.step(step.id).exported = applied)?;
            if feed.has_imports() { Ok(()) } else { note_freshness(tx.connection, feed, &control.engine.configuration) }
        })?),
        // The run tells of no mistake in its options, since it takes somebody to be watching.
        Err(error) if error.is_usage() => Err(error),
        Err(_) => Ok(()),
    }
}

/// As a run would that has failed before it could be entered.
fn notify_failure(session: &FeedSession<'_>, trigger: &Trigger, step: &Step, out: &StepReport) {
    if let Some(error) = out.error.as_ref().filter(|_| out.status == StepStatus::Failed) {
        let report = session.own(step.request().report(), trigger);
        let error = Error::Precondition(format!("feed {}, {error}", session.feed.name));
        let (report, _) = session.control.supervise(report, |_| Err(error));
        for cause in report.undelivered {
            tracing::warn!("{cause}");
        }
    }
}
