//! One record's changes in all runs. History has no index by key, which would slow every run, so this reads its pages.

use std::collections::BTreeMap;

use serde::Serialize;

use super::RecordChange;
use super::describe::Describer;
use crate::common::DbResult;
use crate::db::{Database, introspect};
use crate::descriptor::{Pipeline, TableName};
use crate::ledger::journal::{self, Page, PageId, RecordHeader};
use crate::ledger::runs::{self, StoredRun};
use crate::ledger::{RunId, references};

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
        let known = references::all(connection)?;
        introspect(connection, &tables, known)
    })?;
    let roots: Vec<String> = pipeline.roots.iter().map(|&root| tables[root].to_string()).collect();
    let is_wanted = |page: &Page, record: &RecordHeader| {
        let last_parts = record.key.iter().rev().take(parts.len()).map(|part| part.to_text());
        last_parts.eq(parts.iter().rev().map(String::as_str)) && roots.contains(&page.tables[record.table].name)
    };
    // Only text can be sought in a page's bytes: numbers are stored in binary.
    let texts = parts.iter().map(String::as_str).filter(|part| part.parse::<f64>().is_err());
    let needle = texts.max_by_key(|part| part.len()).unwrap_or_default();
    let mut events = Vec::new();
    for (run, _) in database.read(runs::unpurged)? {
        let Some(StoredRun { report, .. }) = database.read(|connection| runs::find(connection, run))? else { continue };
        let describer = Describer { database, schema: &schema, inputs: &report.inputs };
        // By record number, each with the first page that has it.
        let mut changes: BTreeMap<u64, (PageId, RecordChange)> = BTreeMap::new();
        for id in database.read(|connection| journal::pages(connection, run))? {
            let page = database.read(|connection| journal::read_if_contains(connection, id, needle))?;
            for (number, change) in describer.describe(page.unwrap_or_default(), is_wanted)? {
                if let Some((_, earlier)) = changes.get_mut(&number) {
                    earlier.merge(change);
                } else {
                    changes.insert(number, (id, change));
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
