use clap::Args;

use super::attend::{Attendance, Preview};
use super::{Exit, Place, assignment};
use crate::engine::{Amendments, PruneLimit, Unfinished};
use crate::error::{Error, OnFile};
use crate::ledger::RunId;
use crate::store::Address;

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
    attendance: Attendance,
}

impl Resume {
    pub fn execute(self, place: &Place) -> Result<Exit, Error> {
        let mut address = place.address()?;
        let run = Unfinished::find(&address, self.id)?;
        if place.unit.as_deref().is_some_and(|unit| unit != run.unit()) {
            return Err(Error::Hindered(format!("run {} is of the unit {}; leave out --unit", self.id, run.unit())));
        }
        if let Address::Sqlite(path) = &mut address {
            *path = path.canonicalize().on_file("read", path)?;
        }
        std::env::set_current_dir(run.folder()).on_file("enter", run.folder())?;
        let amendments = Amendments { set: self.set, max_prune: self.max_prune, skips_conflicts: self.skip_conflicts };
        self.attendance.attend(&address, &Preview::default(), |control| run.resume(amendments, control))
    }
}
