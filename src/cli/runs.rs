use clap::Args;

use super::{Exit, Place, print, print_json};
use crate::error::Error;
use crate::ledger::{self, RunId};
use crate::log::printable;
use crate::report::{Report, table};
use crate::store::Database;

/// Lists the latest runs, or shows the report of one
#[derive(Args)]
#[command(after_help = "Example: impex runs 12 --json")]
pub struct Runs {
    /// A run's number
    id: Option<RunId>,
    /// How many runs to list
    #[arg(long, default_value_t = 50)]
    limit: u32,
    /// Prints JSON: a list of reports, or the one
    #[arg(long)]
    json: bool,
}

impl Runs {
    pub fn execute(self, place: &Place) -> Result<Exit, Error> {
        let (address, mut reports) = (place.address()?, Vec::new());
        if let Some(database) = Database::open_to_read(&address)? {
            let connection = &mut *database.connection()?;
            if ledger::exists(connection)? {
                let (up_to, limit) = self.id.map_or((RunId::MAX, self.limit.into()), |id| (id, 1));
                reports = ledger::runs::latest(connection, up_to, limit)?;
            }
        }
        match (self.id, reports.iter().find(|report| report.run == self.id)) {
            (Some(id), None) => {
                Err(Error::Usage(format!("there is no run {id} in {address}; `impex runs` lists them")))
            }
            (_, Some(report)) if self.json => print_json(report),
            (_, Some(report)) => print(&details(report)),
            (None, _) if self.json => print_json(&reports),
            (None, _) if reports.is_empty() => print(&format!("There are no runs in {address}.\n")),
            (None, _) => print(&list(&reports)),
        }?;
        Ok(Exit::Success)
    }
}

fn details(report: &Report) -> String {
    let facts = [("started:", &report.started), ("unit:", &report.unit)].into_iter();
    let facts = facts.chain(report.inputs.iter().map(|input| ("input:", input)));
    let facts = facts.chain(report.notices.iter().map(|notice| ("notice:", notice)));
    let lines = facts.chain(report.error.iter().map(|error| ("error:", error)));
    lines.fold(report.to_string(), |text, (label, fact)| format!("{text}{label:<9} {}\n", printable(fact)))
}

fn list(reports: &[Report]) -> String {
    let headings = [
        "run", "pipeline", "unit", "status", "started", "seconds", "read", "inserted", "updated", "deleted", "refused",
    ];
    let row = |report: &Report| {
        let Report { pipeline, unit, status, started, seconds, counts, .. } = report;
        let records = counts.records;
        let texts = [
            report.run.unwrap_or_default().to_string(),
            pipeline.clone(),
            unit.clone(),
            status.to_string(),
            started.clone(),
            format!("{seconds:.1}"),
        ];
        let numbers =
            [records.read, records.inserted, records.updated, records.deleted, records.rejected + records.unmapped];
        texts.into_iter().chain(numbers.map(|number| number.to_string())).collect()
    };
    table(&[headings.map(String::from).to_vec()].into_iter().chain(reports.iter().map(row)).collect::<Vec<_>>())
}
