use clap::Args;
use jiff::{Span, Timestamp};

use super::args::GlobalArgs;
use super::output::{print, print_json};
use crate::common::Error;
use crate::engine;
use crate::ledger::RunId;

/// Removes the history and the files of old runs. Their reports stay
#[derive(Args)]
#[command(after_help = "Example: impex purge --older-than 30d")]
pub struct Purge {
    /// An age, as in 30d, 12h or 6mo
    #[arg(long, value_name = "AGE", value_parser = time_before)]
    older_than: Timestamp,
    /// Says what would go, and removes nothing
    #[arg(long)]
    dry_run: bool,
    /// Prints JSON
    #[arg(long)]
    json: bool,
}

impl Purge {
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        if global.unit.is_some() {
            return Err(Error::Usage("a purge takes the runs of all units; leave out --unit".into()));
        }
        let purged = engine::purge(&global.address()?, &global.home(), self.older_than, self.dry_run)?;
        if self.json {
            return print_json(&purged);
        }
        let (verb, can) = if self.dry_run { ("Would purge", "could") } else { ("Purged", "can") };
        print(&format!("{verb} runs: {}. Folders and files: {}.\n", ranges(&purged.runs), purged.files.len()))?;
        print(&format!("Runs that {can} no longer be undone: {}.\n", ranges(&purged.no_longer_undoable)))
    }
}

fn time_before(age: &str) -> Result<Timestamp, &'static str> {
    let age = age.parse().ok().filter(|age: &Span| !age.is_negative());
    let time = age.and_then(|age| Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).checked_sub(age).ok());
    time.map(|time| time.timestamp()).ok_or("give a number and a unit, as in 30d")
}

fn ranges(runs: &[RunId]) -> String {
    let range = |runs: &[RunId]| match runs {
        [first, _, .., last] => format!("{first} to {last}"),
        _ => runs.iter().map(RunId::to_string).collect::<Vec<_>>().join(", "),
    };
    let ranges: Vec<String> = runs.chunk_by(|a, b| a + 1 == *b).map(range).collect();
    if ranges.is_empty() { "none".into() } else { ranges.join(", ") }
}
