use clap::Args;

use super::args::GlobalArgs;
use super::output::{print, print_json, print_table};
use crate::common::Error;
use crate::engine;
use crate::ledger::runs::Filter;
use crate::ledger::{Records, Report, RunId, RunKind};

const HEADINGS: &str = "run pipeline unit status started seconds read inserted updated deleted refused pruned held";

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
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        let address = global.address()?;
        if let Some(id) = self.id {
            let report = engine::open_run(&address, id)?.1.report;
            return if self.json { print_json(&report) } else { print(&report.details()) };
        }
        let filter = Filter { unit: global.unit.as_deref(), ..Filter::default() };
        let runs = match engine::open_ledger(&address)? {
            Some(database) => engine::list_runs(&database, &filter, self.limit.into())?,
            None => Vec::new(),
        };
        let reports: Vec<Report> = runs.into_iter().map(|run| run.report).collect();
        if self.json {
            print_json(&reports)
        } else if reports.is_empty() {
            print(&format!("There are no runs in {address}.\n"))
        } else {
            print_table(HEADINGS, reports.iter().map(row))
        }
    }
}

fn row(report: &Report) -> Vec<String> {
    let Report { run, pipeline, unit, status, started, seconds, counts, .. } = report;
    let title = match (report.undoes, report.kind) {
        (Some(run), _) => format!("{pipeline} ({}undo of {run})", if report.dry_run { "dry " } else { "" }),
        (_, RunKind::Import) if report.dry_run => format!("{pipeline} (dry run)"),
        (_, RunKind::Import) => {
            report.approves.map_or(pipeline.clone(), |run| format!("{pipeline} (approval of {run})"))
        }
        (_, kind) => format!("{pipeline} ({kind})"),
    };
    let run = run.unwrap_or_default().to_string();
    let texts = [run, title, unit.clone(), status.to_string(), started.clone(), format!("{seconds:.1}")];
    let Records { read, inserted, updated, deleted, held, .. } = counts.records;
    let numbers = [read + counts.exported, inserted, updated, deleted, counts.records.refused(), counts.pruned, held];
    texts.into_iter().chain(numbers.map(|number| number.to_string())).collect()
}
