use clap::Args;

use super::attend::{Attendance, Preview};
use super::{Exit, Place, assignment};
use crate::common::{Error, OnFile};
use crate::config::Configuration;
use crate::db::Address;
use crate::engine::{self, Amendments, Engine, PruneLimit, Unfinished};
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
    attendance: Attendance,
}

impl Resume {
    pub fn execute(self, place: &Place) -> Result<Exit, Error> {
        let (mut engine, (database, stored_run)) = (place.engine()?, engine::find(&place.address()?, self.id)?);
        let run = database.read(|connection| Ok(Unfinished::of(connection, stored_run.clone())))??;
        if place.unit.as_ref().is_some_and(|unit| *unit != stored_run.report.unit) {
            return Err(Error::Hindered(format!(
                "run {} is of the unit {}; leave out --unit",
                self.id, stored_run.report.unit
            )));
        }
        let (mut job, amendments) = (
            run.job.clone(),
            Amendments { set: self.set, max_prune: self.max_prune, skips_conflicts: self.skip_conflicts },
        );
        #[cfg(feature = "service")]
        if job.priority.is_some() {
            let desk = crate::service::Desk::open(engine)?;
            desk.requeue(&stored_run, amendments)?;
            return super::submit::follow(&desk, self.id, &Attendance { wait: true, ..self.attendance });
        }
        job.amend(amendments)?;
        if let Address::Sqlite(path) = &mut engine.address {
            *path = path.canonicalize().on_file("read", path)?;
        }
        std::env::set_current_dir(&job.folder).on_file("enter", &job.folder)?;
        let engine = Engine { configuration: Configuration::read(&job.home)?, home: job.home, ..engine };
        self.attendance.attend(&engine, &Preview::default(), |control| run.resume(&job.task, control))
    }
}
