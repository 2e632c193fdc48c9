use clap::Args;

use super::{Exit, GlobalArgs, print, print_json};
use crate::common::Error;
use crate::engine;
use crate::ledger::runs::Filter;
use crate::ledger::{Report, RunId, RunKind, table};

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
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let address = global.address()?;
        if let Some(id) = self.id {
            let report = engine::find(&address, id)?.1.report;
            return if self.json { print_json(&report) } else { print(&report.details()) }.map(|()| Exit::Success);
        }
        let entries = engine::open_ledger(&address)?.map(|database| {
            engine::list(&database, &Filter { unit: global.unit.as_deref(), ..Filter::default() }, self.limit.into())
        });
        let reports: Vec<Report> =
            entries.transpose()?.into_iter().flatten().map(|stored_run| stored_run.report).collect();
        match reports.as_slice() {
            _ if self.json => print_json(&reports),
            [] => print(&format!("There are no runs in {address}.\n")),
            _ => print(&list(&reports)),
        }?;
        Ok(Exit::Success)
    }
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
            match (report.undoes, report.kind) {
                (Some(run), _) => format!("{pipeline} ({}undo of {run})", if report.dry_run { "dry " } else { "" }),
                (_, RunKind::Import) if report.dry_run => format!("{pipeline} (dry run)"),
                (_, RunKind::Import) => pipeline.clone(),
                (_, kind) => format!("{pipeline} ({kind})"),
            },
            unit.clone(),
            status.to_string(),
            started.clone(),
            format!("{seconds:.1}"),
        ];
        let numbers = [
            records.read + counts.exported,
            records.inserted,
            records.updated,
            records.deleted,
            records.rejected + records.unmapped,
        ];
        texts.into_iter().chain(numbers.map(|number| number.to_string())).collect()
    };
    table(&[headings.map(String::from).to_vec()].into_iter().chain(reports.iter().map(row)).collect::<Vec<_>>())
}
