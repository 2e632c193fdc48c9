//! The records whose export has changed since some run.

use crate::common::Error;
use crate::db::{BoundPipeline, Connection};
use crate::ledger::journal::{After, ChangedRecords, Reach};
use crate::ledger::later::LaterWork;
use crate::ledger::{RunId, runs};

/// `own` is the export's run.
pub fn changed_since(
    connection: &mut dyn Connection,
    since: RunId,
    own: RunId,
    pipeline: &BoundPipeline,
) -> Result<ChangedRecords, Error> {
    if runs::find(connection, since)?.is_none() {
        return Err(Error::Usage(format!("--since: there is no run {since}; `impex runs` lists them")));
    }
    let schema = &pipeline.schema;
    let written = schema.column_maps.iter().map(|map| map.db_table);
    let read = written.chain(schema.targets.iter().flatten().map(|target| target.db_table));
    let tables: Vec<_> = read.map(|id| &schema.db_tables[id].name).collect();
    let later = LaterWork::find(connection, After::End(since), own, &tables)?;
    if let Some(run) = later.run_without_history() {
        let message = format!("run {run} has no history, so its changes are unknown; export without --since");
        return Err(Error::Precondition(message));
    }
    Ok(ChangedRecords::read(connection, pipeline, &later.pages, Reach::Targets)?)
}
