use std::io::{self, BufWriter, ErrorKind, Write};

use clap::Args;

use super::args::GlobalArgs;
use super::output::{print, print_json, print_table};
use crate::common::Error;
use crate::engine::review::{self, ChangeFormat, HeldRun};
use crate::ledger::RunId;

const HEADINGS: &str = "run pipeline unit started waiting reason";

/// Lists what waits for a decision, or shows what one run has held
#[derive(Args)]
#[command(after_help = "Example: impex review 12 --changes > changes.csv")]
pub struct Review {
    /// A run's number
    id: Option<RunId>,
    /// Prints all changes that wait, as CSV; with --json, as JSON Lines
    #[arg(long, requires = "id")]
    changes: bool,
    /// Prints JSON
    #[arg(long)]
    json: bool,
}

impl Review {
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        let engine = global.engine()?;
        let Some(id) = self.id else { return self.list(&review::list(&engine, global.unit.as_deref())?) };
        let held = HeldRun::open(&engine, id)?;
        global.check_unit(&held.run.stored_run)?;
        if self.changes {
            return self.print_changes(&held);
        }
        let review = review::Review::of(&held)?;
        if self.json {
            return print_json(&review);
        }
        print(&review.to_string())?;
        if review.waiting > 0 {
            print(&format!(
                "\n`impex approve {id}` applies it, and `impex discard {id}` drops it. --changes lists all.\n"
            ))?;
        }
        Ok(())
    }

    fn list(&self, reviews: &[review::Review]) -> Result<(), Error> {
        let row = |review: &review::Review| {
            let review::Review { run, pipeline, unit, started, .. } = review.clone();
            vec![run.to_string(), pipeline, unit, started, review.what_waits(), review.reasons().join(" / ")]
        };
        match reviews {
            _ if self.json => print_json(&reviews),
            [] => print("Nothing waits for review.\n"),
            _ => print_table(HEADINGS, reviews.iter().map(row)),
        }
    }

    fn print_changes(&self, held: &HeldRun) -> Result<(), Error> {
        let format = if self.json { ChangeFormat::Jsonl } else { ChangeFormat::Csv };
        let mut out = BufWriter::new(io::stdout().lock());
        match held.write_changes(format, &mut out).and_then(|()| Ok(out.flush()?)) {
            Err(Error::Output(error)) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => result,
        }
    }
}
