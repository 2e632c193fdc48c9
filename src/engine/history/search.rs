//! One record's changes in all runs. History has no index by key, which would slow every run, so this reads its pages.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::Serialize;

use super::RecordChange;
use super::describe::Describer;
use crate::common::DbResult;
use crate::db::Database;
use crate::descriptor::{Pipeline, TableName};
use crate::ledger::journal::{self, Page, RecordHeader};
use crate::ledger::{self, RunId, runs};

#[derive(Serialize)]
pub struct Event {
    pub run: RunId,
    pub pipeline: String,
    pub unit: String,
    pub started: String,
    pub user: String,
    pub undoes: Option<RunId>,
    #[serde(flatten)]
    pub change: RecordChange,
}

/// The changes, oldest first, of the pipeline's records whose key ends in these parts.
pub fn search(database: &Database, pipeline: &Pipeline, parts: &[String]) -> DbResult<Vec<Event>> {
    let tables: Vec<TableName> = pipeline.tables.iter().map(|table| table.into.clone()).collect();
    let schema = database.read(|connection| {
        let known = ledger::references::all(connection)?;
        crate::db::introspect(connection, &tables, known)
    })?;
    let roots: Vec<String> = pipeline.roots.iter().map(|&root| tables[root].to_string()).collect();
    let is_wanted = |page: &Page, RecordHeader { key, table, .. }: &RecordHeader| {
        let ends_in_parts =
            key.iter().rev().map(|part| part.to_text()).take(parts.len()).eq(parts.iter().rev().map(String::as_str));
        ends_in_parts && roots.contains(&page.tables[*table].name)
    };
    // Numbers are not stored as they are spelled.
    let clue = parts.iter().filter(|part| part.parse::<f64>().is_err()).max_by_key(|part| part.len());
    let mut events = Vec::new();
    for (run, _) in database.read(runs::unpurged)? {
        let Some(runs::StoredRun { report, .. }) = database.read(|connection| runs::find(connection, run))? else {
            continue;
        };
        let (describer, mut changes) =
            (Describer { database, schema: &schema, inputs: &report.inputs }, BTreeMap::new());
        for id in database.read(|connection| journal::pages(connection, run))? {
            let page =
                database.read(|connection| journal::read_if_it_has(connection, id, clue.map_or("", String::as_str)))?;
            for (number, change) in describer.describe(page.unwrap_or_default(), is_wanted)? {
                match changes.entry(number) {
                    Entry::Vacant(stored_run) => _ = stored_run.insert((id, change)),
                    Entry::Occupied(mut stored_run) => stored_run.get_mut().1.absorb(change),
                }
            }
        }
        let mut changes: Vec<_> = changes.into_values().collect();
        changes.sort_by_key(|(page, _)| *page);
        events.extend(changes.into_iter().map(|(_, change)| Event {
            run,
            pipeline: report.pipeline.clone(),
            unit: report.unit.clone(),
            started: report.started.clone(),
            user: report.user.clone(),
            undoes: report.undoes,
            change,
        }));
    }
    Ok(events)
}
