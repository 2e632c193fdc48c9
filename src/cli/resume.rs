use clap::Args;

use super::args::{GlobalArgs, assignment};
use super::foreground::{ForegroundArgs, PreviewArgs};
use super::output::Exit;
use crate::common::Error;
use crate::engine::{PruneLimit, ResumeOptions, api};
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
    /// Overwrites and prunes what later runs have written
    #[arg(long)]
    overwrite_newer: bool,
    #[command(flatten)]
    foreground: ForegroundArgs,
}

impl Resume {
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let engine = global.engine()?;
        let mut resume = api::Resume::find(&engine, self.id)?;
        resume.options = ResumeOptions {
            set: self.set,
            max_prune: self.max_prune,
            skips_conflicts: self.skip_conflicts,
            overwrites_newer: self.overwrite_newer,
        };
        global.check_unit(&resume.resumable.stored_run)?;
        #[cfg(feature = "service")]
        if resume.resumable.job.priority.is_some() {
            let state = crate::service::AppState::open(engine.clone())?;
            state.requeue(&resume.resumable.stored_run, resume.options, &crate::service::Caller::administrator())?;
            return super::submit::follow(&state, self.id, &ForegroundArgs { wait: true, ..self.foreground });
        }
        self.foreground.run(&engine, &PreviewArgs::default(), |control| resume.run_under(control))
    }
}
