//! What has become of the run to which a step has given its files.

use crate::common::{DbError, Error};
use crate::db::Database;
use crate::engine::job::ResumableRun;
use crate::engine::runs::find_run;
use crate::ledger::feeds::FeedState;
use crate::ledger::holds::{self, HoldStatus};
use crate::ledger::{Report, RunId};
use crate::model::Status;

pub enum AttemptStatus {
    /// By that run, or by its approval.
    Applied(Report),
    Held(Report),
    /// It has crashed, or was cancelled.
    Interrupted(Box<ResumableRun>),
    Failed(Box<ResumableRun>),
    Discarded,
    /// It was held, and another run has overtaken it.
    Superseded(RunId),
    /// It did not finish, and has been purged or undone.
    Gone,
}

impl AttemptStatus {
    /// Fails while another process is at work on it.
    pub fn of(database: &Database, run: RunId) -> Result<Self, Error> {
        let stored_run = find_run(database, run)?.ok_or(DbError::TakenOver)?;
        let status = stored_run.report.status;
        match status {
            Status::Success | Status::Partial => Ok(Self::Applied(stored_run.report)),
            Status::Held => Self::of_held(database, run, stored_run.report),
            _ if status.is_open() => Err(Error::Precondition(format!("run {run} is still running; let it end"))),
            _ => match database.read(|connection| Ok(ResumableRun::of(connection, stored_run.clone())))? {
                Ok(resumable) if status == Status::Failed => Ok(Self::Failed(resumable.into())),
                Ok(resumable) => Ok(Self::Interrupted(resumable.into())),
                Err(Error::Precondition(_)) => Ok(Self::Gone),
                Err(error) => Err(error),
            },
        }
    }

    fn of_held(database: &Database, run: RunId, report: Report) -> Result<Self, Error> {
        let Some(hold) = database.read(|connection| holds::groups(connection, run))?.pop() else {
            return Ok(Self::Discarded);
        };
        let successor = hold.run.map(|run| find_run(database, run)).transpose()?.flatten();
        match (hold.status, successor.filter(|successor| successor.report.approves == Some(run))) {
            (HoldStatus::Pending | HoldStatus::Waiting, _) => Ok(Self::Held(report)),
            (_, Some(approval)) if approval.report.status.is_open() => Ok(Self::Held(report)),
            (_, Some(approval)) => Self::of(database, approval.id),
            (_, None) => Ok(hold.run.map_or(Self::Discarded, Self::Superseded)),
        }
    }
}

/// The held runs of its steps that have been approved since.
pub fn approved_runs(database: &Database, state: &FeedState) -> Vec<RunId> {
    let runs = state.steps.values().filter_map(|step| Some(step.attempt.as_ref()?.run));
    let is_approved = |run: &RunId| match AttemptStatus::of(database, *run) {
        Ok(AttemptStatus::Applied(report)) => report.approves.is_some(),
        _ => false,
    };
    runs.filter(is_approved).collect()
}
