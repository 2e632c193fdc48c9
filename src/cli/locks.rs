use clap::Args;

use super::args::GlobalArgs;
use super::output::{print, print_json, print_table};
use crate::common::{Claim, Error};
use crate::ledger::lock::{self, Holder};

/// Lists the locks that are held
#[derive(Args)]
#[command(after_help = "Example: impex locks --json")]
pub struct Locks {
    /// Prints a JSON list
    #[arg(long)]
    json: bool,
}

impl Locks {
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        let mut holders = lock::holders_at(&global.address()?)?;
        holders.retain(|holder| !holder.claims.is_empty());
        holders.sort_by(|a, b| (&a.since, a.run).cmp(&(&b.since, b.run)));
        let locks = holders.iter().flat_map(|holder| holder.claims.iter().map(move |claim| (claim, holder)));
        if self.json {
            print_json(&locks.map(|(claim, holder)| holder.claim_json(claim)).collect::<Vec<_>>())
        } else if holders.is_empty() {
            print("No locks are held.\n")
        } else {
            print_table("resource unit kind holder user process since", locks.map(|(claim, holder)| row(claim, holder)))
        }
    }
}

fn row(Claim { resource, is_shared }: &Claim, holder: &Holder) -> Vec<String> {
    let unit = resource.unit.clone().unwrap_or("all".into());
    let kind = if *is_shared { "shared" } else { "exclusive" };
    let user = format!("{}@{}", holder.user, holder.host);
    vec![resource.name(), unit, kind.into(), holder.name(), user, holder.process.to_string(), holder.since.clone()]
}
