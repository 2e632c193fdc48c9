use clap::Args;

use super::{Exit, GlobalArgs, print, print_json};
use crate::common::{Claim, Error};
use crate::ledger::lock::{self, Holder};
use crate::ledger::table;

/// Lists the locks that are held
#[derive(Args)]
#[command(after_help = "Example: impex locks --json")]
pub struct Locks {
    /// Prints a JSON list
    #[arg(long)]
    json: bool,
}

impl Locks {
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let mut holders = lock::holders_at(&global.address()?)?;
        holders.retain(|holder| !holder.claims.is_empty());
        holders.sort_by(|a, b| (&a.since, a.run).cmp(&(&b.since, b.run)));
        let locks = holders.iter().flat_map(|holder| holder.claims.iter().map(move |claim| (claim, holder)));

        let row = |(Claim { resource, is_shared }, holder): (&Claim, &Holder)| {
            let Holder { user, host, process, since, .. } = holder;
            let (unit, kind) =
                (resource.unit.clone().unwrap_or("all".into()), if *is_shared { "shared" } else { "exclusive" });
            vec![
                resource.name(),
                unit,
                kind.into(),
                holder.name(),
                format!("{user}@{host}"),
                process.to_string(),
                since.clone(),
            ]
        };
        let headings = ["resource", "unit", "kind", "holder", "user", "process", "since"].map(String::from).to_vec();
        match () {
            () if self.json => print_json(&locks.map(|(claim, holder)| holder.describe(claim)).collect::<Vec<_>>()),
            () if holders.is_empty() => print("No locks are held.\n"),
            () => print(&table(&[headings].into_iter().chain(locks.map(row)).collect::<Vec<_>>())),
        }?;
        Ok(Exit::Success)
    }
}
