use clap::Args;

use super::foreground::{ForegroundArgs, PreviewArgs};
use super::{Exit, GlobalArgs, assignment};
use crate::common::{Error, FileContext};
use crate::config::Configuration;
use crate::engine::{self, Engine, PruneLimit, ResumableRun, ResumeOptions};
use crate::ledger::RunId;

/// Finishes a run that crashed, failed or was cancelled, with its own files, mode and parameters
#[derive(Args)]
#[command(after_help = "Example: impex resume 12 --set Bulker.NumberThreads=1")]
pub struct Resume {
    /// A run's number
    id: RunId,
    /// Overrides a setting, as in --set MaxErrors=none
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Another limit, for a run with --prune
    #[arg(long, value_name = "N|N%")]
    max_prune: Option<PruneLimit>,
    /// For an undo: leaves the records that have changed since
    #[arg(long)]
    skip_conflicts: bool,
    #[command(flatten)]
    foreground: ForegroundArgs,
}

impl Resume {
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let (mut engine, (database, stored_run)) = (global.engine()?, engine::find(&global.address()?, self.id)?);
        let run = database.read(|connection| Ok(ResumableRun::of(connection, stored_run.clone())))??;
        if global.unit.as_ref().is_some_and(|unit| *unit != stored_run.report.unit) {
            return Err(Error::Precondition(format!(
                "run {} is of the unit {}; leave out --unit",
                self.id, stored_run.report.unit
            )));
        }
        let (mut job, resume_options) = (
            run.job.clone(),
            ResumeOptions { set: self.set, max_prune: self.max_prune, skips_conflicts: self.skip_conflicts },
        );
        #[cfg(feature = "service")]
        if job.priority.is_some() {
            let state = crate::service::AppState::open(engine)?;
            state.requeue(&stored_run, resume_options)?;
            return super::submit::follow(&state, self.id, &ForegroundArgs { wait: true, ..self.foreground });
        }
        job.amend(resume_options)?;
        engine.address = engine.address.absolute();
        std::env::set_current_dir(&job.folder).on_file("enter", &job.folder)?;
        let engine = Engine { configuration: Configuration::read(&job.home)?, home: job.home, ..engine };
        self.foreground
            .run_in_foreground(&engine, &PreviewArgs::default(), |control| engine::resume(&run, &job.task, control))
    }
}
