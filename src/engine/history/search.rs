//! One record's changes in all runs. An index by key would slow every run, so each page has a filter instead.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::Serialize;

use super::describe::Describer;
use crate::common::DbResult;
use crate::db::{Database, Schema, introspect, migrations};
use crate::descriptor::{Pipeline, TableName};
use crate::ledger::change::RecordChange;
use crate::ledger::journal::{self, FoundPage, Page, RecordHeader};
use crate::ledger::{Report, RunId, references, runs};

#[derive(Serialize)]
pub struct Event {
    pub run: RunId,
    pub pipeline: String,
    pub unit: String,
    pub started: String,
    pub committed: String,
    pub user: String,
    pub resumed_by: Option<String>,
    pub undoes: Option<RunId>,
    #[serde(flatten)]
    pub change: RecordChange,
    /// Its record's number in the run.
    #[serde(skip)]
    number: u64,
}

/// The changes, oldest first, of the pipeline's records whose key ends in these parts.
pub fn search(database: &Database, pipeline: &Pipeline, parts: &[String]) -> DbResult<Vec<Event>> {
    let tables: Vec<TableName> = pipeline.tables.iter().map(|table| table.into.clone()).collect();
    let schema = database.read(|connection| {
        let known = references::all(connection)?;
        introspect(connection, &tables, known)
    })?;
    let roots: Vec<&TableName> = pipeline.roots.iter().map(|&root| &tables[root]).collect();
    // Only text can be sought in a page's bytes: numbers are stored in binary.
    let texts = parts.iter().map(String::as_str).filter(|part| part.parse::<f64>().is_err());
    let needle = texts.max_by_key(|part| part.len()).unwrap_or_default();
    let has_times = database.read(migrations::is_current)?;
    let mut reports: BTreeMap<RunId, Report> = BTreeMap::new();
    let mut events: Vec<Event> = Vec::new();
    for id in database.read(|connection| journal::candidates(connection, parts))? {
        let found = database.read(|connection| journal::read_if_contains(connection, id, needle, has_times))?;
        let Some(FoundPage { run, page, written, resumed_by }) = found else { continue };
        let report = match reports.entry(run) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => match database.read(|connection| runs::find(connection, run))? {
                Some(stored_run) => vacant.insert(stored_run.report),
                None => continue,
            },
        };
        let is_root = are_among(database, &schema, &page, &roots)?;
        let is_wanted = |_: &Page, record: &RecordHeader| {
            let last_parts = record.key.iter().rev().take(parts.len()).map(|part| part.to_text());
            is_root[record.table] && last_parts.eq(parts.iter().rev().map(String::as_str))
        };
        for (number, change) in
            (Describer { database, schema: &schema, inputs: &report.inputs }).describe(page, is_wanted)?
        {
            // Both passes make one change, unless another run came between them.
            let mut of_run = events.iter_mut().rev().take_while(|event| event.run == run);
            if let Some(earlier) = of_run.find(|event| event.number == number) {
                earlier.change.merge(change);
                continue;
            }
            events.push(Event {
                run,
                pipeline: report.pipeline.clone(),
                unit: report.unit.clone(),
                started: report.started.clone(),
                committed: written.clone().unwrap_or_else(|| report.started.clone()),
                user: report.user.clone(),
                resumed_by: resumed_by.clone(),
                undoes: report.undoes,
                change,
                number,
            });
        }
    }
    Ok(events)
}

/// For each of a page's tables, whether it is one of these under any name.
pub(super) fn are_among(
    database: &Database,
    schema: &Schema,
    page: &Page,
    wanted: &[&TableName],
) -> DbResult<Vec<bool>> {
    let is_wanted = |table: &journal::Table| {
        let name = TableName::parse(&table.name);
        if wanted.contains(&&name) {
            return Ok(true);
        }
        let found = database.read(|connection| schema.find_any(connection, &name))?;
        Ok(found.is_some() && wanted.iter().any(|name| schema.find(name) == found))
    };
    page.tables.iter().map(is_wanted).collect()
}
