//! What others have written since a run began or was previewed. The run spares that, unless the user says otherwise.

use crate::common::{DbResult, Error};
use crate::db::{BoundPipeline, Database};
use crate::descriptor::Pipeline;
use crate::ledger::journal::{After, ChangedRecords, Reach};
use crate::ledger::later::LaterWork;
use crate::ledger::{RunId, RunKind};

/// A notice names so many.
const MAX_NAMED_RUNS: usize = 5;

#[derive(Default)]
pub struct Newer {
    /// The later imports into the same tables. History does not tell which records they named and left unchanged.
    imports: Vec<RunId>,
    /// Those of them that came to their end.
    pub finished_imports: Vec<RunId>,
    pub records: Option<ChangedRecords>,
}

impl Newer {
    /// With `overwrites` it finds only the runs.
    pub fn find(
        database: &Database,
        pipeline: &BoundPipeline,
        since: RunId,
        own: RunId,
        overwrites: bool,
    ) -> Result<Self, Error> {
        let later = later_work(database, pipeline, &pipeline.params["unit"].value.to_text(), since, own)?;
        let all = later.runs.iter().filter(|run| run.report.kind == RunKind::Import);
        let imports = all.clone().map(|run| run.id).collect();
        let finished_imports = all.filter(|run| run.report.status.is_complete()).map(|run| run.id).collect();
        if overwrites {
            return Ok(Self { imports, finished_imports, records: None });
        }
        if let Some(run) = later.run_without_history() {
            return Err(Error::Precondition(format!(
                "the later run {run} has written to the same tables without history, so this one might overwrite newer values; \
                 to let it, resume it with --overwrite-newer"
            )));
        }
        let records =
            database.read(|connection| ChangedRecords::read(connection, pipeline, &later.pages, Reach::OwnRows))?;
        Ok(Self { imports, finished_imports, records: Some(records) })
    }

    pub fn notice(&self) -> Option<String> {
        let consequence = match self.records {
            Some(_) => {
                "the records that were changed since stay as they are, and all others take this run's older values"
            }
            None => "this run overwrites them with its older values",
        };
        Some(format!("{} loaded the same tables; {consequence}", name_runs(&self.imports)?))
    }
}

/// What others have done to a unit's tables since a run began. `own` is the run that asks.
pub fn later_work(
    database: &Database,
    pipeline: &Pipeline,
    unit: &str,
    since: RunId,
    own: RunId,
) -> DbResult<LaterWork> {
    let tables: Vec<_> = pipeline.tables.iter().map(|table| &table.into).collect();
    let mut later = database.read(|connection| LaterWork::find(connection, After::Start(since), own, &tables))?;
    if pipeline.roots.iter().all(|&root| pipeline.tables[root].is_of_one_unit()) {
        later.runs.retain(|run| run.report.unit == unit);
    }
    Ok(later)
}

/// Such as `the later runs 7, 9`.
pub fn name_runs(runs: &[RunId]) -> Option<String> {
    let mut numbers: Vec<String> = runs.iter().take(MAX_NAMED_RUNS).map(RunId::to_string).collect();
    numbers.extend((runs.len() > MAX_NAMED_RUNS).then(|| "and more".into()));
    let noun = if runs.len() == 1 { "run" } else { "runs" };
    (!runs.is_empty()).then(|| format!("the later {noun} {}", numbers.join(", ")))
}
