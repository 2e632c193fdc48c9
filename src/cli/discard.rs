use clap::Args;
use serde_json::json;

use super::args::GlobalArgs;
use super::output::{print, print_json};
use crate::common::{Error, count_of, host};
use crate::engine::review::{HeldRun, Selection};
use crate::ledger::RunId;

/// Drops what a run has held. A discarded record is ignored when it comes again with the same values
#[derive(Args)]
#[command(after_help = "Example: impex discard 12 --key SENCHA-100")]
pub struct Discard {
    /// A run's number
    id: RunId,
    /// Only this one of its held records. The first parts of a key such as shop/sku may be left out
    #[arg(long)]
    key: Vec<String>,
    /// Prints JSON
    #[arg(long)]
    json: bool,
}

impl Discard {
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        let Self { id, key, json } = self;
        let held = HeldRun::open(&global.engine()?, id)?;
        global.check_unit(&held.run.stored_run)?;
        let discarded = held.discard(&Selection::of_keys(key), &host::user())?;
        match held.is_whole {
            _ if json => print_json(&json!({"run": id, "whole_run": held.is_whole, "discarded": discarded})),
            true => print(&format!("Discarded run {id}.\n")),
            false => print(&format!("Discarded {} of run {id}.\n", count_of(discarded, "record"))),
        }
    }
}
