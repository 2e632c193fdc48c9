use std::time::Duration;

use clap::Args;

use super::args::GlobalArgs;
use super::output::{print, print_json};
use crate::common::Error;
use crate::engine;
use crate::ledger::RunId;
use crate::model::Status;

const WAIT: Duration = Duration::from_secs(10);

/// Stops a run at its last commit
#[derive(Args)]
#[command(after_help = "Example: impex cancel 12")]
pub struct Cancel {
    /// A run's number
    id: RunId,
    /// Prints its report as JSON
    #[arg(long)]
    json: bool,
}

impl Cancel {
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        let id = self.id;
        global.check_unit_of(id)?;
        let report = engine::cancel(&global.address()?, id, WAIT)?;
        match report.status {
            _ if self.json => print_json(&report),
            Status::Cancelled => print(&format!("Run {id} is cancelled; `impex resume {id}` finishes it.\n")),
            Status::Pending | Status::Queued | Status::Running => {
                print(&format!("Run {id} has been asked to stop; `impex runs {id}` shows when it has.\n"))
            }
            status => print(&format!("Run {id} ended as {status} before it could be cancelled.\n")),
        }
    }
}
