//! Starts a stored job. A resumed import starts over and leaves out the records that its checkpoints have.

use std::io::IsTerminal;

use super::job::{ResumableRun, Task, needs_input};
use super::{RunControl, RunResult, export, import, undo};
use crate::model::Status;

/// Carries out the job's task, as it is or as it was amended.
pub fn resume(run: &ResumableRun, task: &Task, control: &RunControl<'_>) -> RunResult {
    control.supervise(run.stored_run.report.restarted(Status::Running), |report| match task {
        Task::Import(request) if request.files.iter().any(|file| file == "-") && std::io::stdin().is_terminal() => {
            Err(needs_input(run.stored_run.id))
        }
        Task::Import(request) => import::start(request, control, Some(run), report),
        Task::Undo(request) => undo::start(request, control, Some(run), report),
        Task::Export(request) => export::start(request, control, Some(run), report),
    })
}
