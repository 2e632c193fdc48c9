use clap::Args;

use super::args::GlobalArgs;
use super::foreground::{ForegroundArgs, PreviewArgs};
use super::output::Exit;
use crate::common::Error;
use crate::engine::{UndoRequest, api};
use crate::ledger::RunId;

/// Puts back what a run inserted, updated and deleted
#[derive(Args)]
#[command(after_help = "Example: impex undo 12 --dry-run --diff")]
#[command(mut_arg("diff", |diff| diff.requires("dry_run")))]
pub struct Undo {
    /// A run's number
    id: RunId,
    /// Leaves the records that have changed since as they are, and undoes the rest
    #[arg(long)]
    skip_conflicts: bool,
    #[command(flatten)]
    preview: PreviewArgs,
    #[command(flatten)]
    foreground: ForegroundArgs,
}

impl Undo {
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        global.check_unit_of(self.id)?;
        let engine = global.engine()?;
        let request = UndoRequest {
            run: self.id,
            dry_run: self.preview.dry_run,
            skips_conflicts: self.skip_conflicts,
            is_confined: false,
        };
        self.foreground.run(&engine, &self.preview, |control| api::Undo::new(&engine, request).run_under(control))
    }
}
