use clap::Args;

use super::args::GlobalArgs;
use super::foreground::{ForegroundArgs, PreviewArgs};
use super::output::{Exit, remark};
use crate::common::Error;
use crate::engine::{self, api};
use crate::ledger::RunId;
use crate::model::Status;

/// Applies what a run has held, as a new run
#[derive(Args)]
#[command(after_help = "Example: impex approve 12 --key SENCHA-100")]
pub struct Approve {
    /// A run's number
    id: RunId,
    /// Only this one of its held records. The first parts of a key such as shop/sku may be left out
    #[arg(long)]
    key: Vec<String>,
    #[command(flatten)]
    foreground: ForegroundArgs,
}

impl Approve {
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let engine = global.engine()?;
        let (_, held) = engine::open_run(&engine.address, self.id)?;
        global.check_unit(&held)?;
        let approve = api::Approve::new(&engine, self.id, self.key);
        self.foreground.run(&engine, &PreviewArgs::default(), |control| {
            let (report, result) = approve.run_under(control);
            if let Some(feed) = held.report.feed.filter(|_| held.report.status == Status::Held && !report.only_reads())
            {
                remark(
                    "note",
                    &format!("a worker takes the further steps of its feed, or else `impex feed run {feed}`"),
                );
            }
            (report, result)
        })
    }
}
