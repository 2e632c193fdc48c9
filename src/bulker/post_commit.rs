//! What has to wait until a commit is over: fetching assets, and looking for duplicates among all bulkers' rows.

use std::collections::BTreeMap;

use super::Fetcher;
use super::assets::Fetched;
use super::score::loaded_rows;
use super::stats::stored_problem;
use crate::common::DbResult;
use crate::context::PassContext;
use crate::db::{BoundTable, DbTransaction};
use crate::descriptor::TableId;
use crate::ledger::commits::{self, Checkpoint, CommitId, record_set};
use crate::ledger::problems::{self, StoredProblem};
use crate::ledger::{Counts, Scorecard};
use crate::model::{Code, Level, Problem, Value};
use crate::plan::Record;

/// The position of a record's first problem of this kind, after those of its commit.
const FIRST_POSITION: i64 = 1 << 31;

pub fn run(context: &PassContext<'_>, fetcher: Option<&Fetcher<'_>>, loaded: &[Record]) -> DbResult<()> {
    let run = context.run;
    let Some(phase) = context.kind.phase().post_commit().filter(|_| context.has_post_commit()) else { return Ok(()) };
    // A file cannot be rolled back, so a guarded run comes back for this after its COMMIT.
    if run.is_guarded && context.fetches_assets() {
        return Ok(());
    }
    let done = record_set(loaded.iter().map(|record| record.position.number));
    let Some(first_record) = done.min() else { return Ok(()) };
    let id = CommitId { run: run.fence.run, phase, first_record };
    let mut checkpoint = Checkpoint { done, ..Checkpoint::default() };
    let mut warnings = Vec::new();
    if let Some(fetcher) = fetcher {
        for record in loaded {
            run.cancel_token.check()?;
            warnings.extend(fetch_assets(context, fetcher, record, &mut checkpoint.counts));
        }
    }
    let mut work = |tx: &mut DbTransaction<'_>| {
        if run.claim(tx.connection, id)? {
            find_duplicates(context, tx, loaded, &mut checkpoint.counts.scorecard)?;
            problems::add(tx.connection, &warnings)?;
            commits::complete(tx.connection, id, &checkpoint)?;
        }
        DbResult::Ok(())
    };
    run.database.retry(run.cancel_token, || run.database.transaction(&mut work))?;
    context.state.add(&checkpoint);
    Ok(())
}

/// Gives a warning for each asset that could not be fetched.
fn fetch_assets(
    context: &PassContext<'_>,
    fetcher: &Fetcher<'_>,
    record: &Record,
    counts: &mut Counts,
) -> Vec<StoredProblem> {
    let mut warnings = Vec::new();
    for (table, row) in loaded_rows(context.run.pipeline, context.pass, record) {
        let table = &context.run.pipeline.tables[table];
        for (field, name) in table.fields.iter().zip(&row.values).filter(|(field, _)| field.is_fetched) {
            let Some(Value::Text(name)) = name else { continue };
            match fetcher.fetch(name) {
                Ok(Fetched::Copied) => counts.assets.fetched += 1,
                Ok(Fetched::Current) => counts.assets.current += 1,
                Err(cause) => {
                    let problem = Problem::new(Code::Asset, format!("not fetched: {cause}; the next run tries again"));
                    let problem = problem.level(Level::Warn).at(&table.name, &field.name).value(name).line(row.line);
                    warnings.push(stored_problem(context, record, FIRST_POSITION + warnings.len() as i64, &problem));
                    counts.assets.failed += 1;
                    counts.warnings += 1;
                }
            }
        }
    }
    warnings
}

fn find_duplicates(
    context: &PassContext<'_>,
    tx: &mut DbTransaction<'_>,
    records: &[Record],
    scorecard: &mut Scorecard,
) -> DbResult<()> {
    let pipeline = context.run.pipeline;
    let mut by_field: BTreeMap<(TableId, usize), Vec<&Value>> = BTreeMap::new();
    for (id, row) in records.iter().flat_map(|record| loaded_rows(pipeline, context.pass, record)) {
        for &field in pipeline.tables[id].scorecard.duplicates.iter().filter(|&&field| !row.value(field).is_null()) {
            by_field.entry((id, field)).or_default().push(row.value(field));
        }
    }
    for ((id, field), mut values) in by_field {
        let BoundTable { table, column_map, db_table } = pipeline.table(id);
        values.sort_unstable();
        values.dedup();
        let mut rows = vec![0; values.len()];
        tx.fetch(db_table, &[column_map.fields[field]], &values, &[], &mut |value, _| rows[value] += 1)?;
        for (value, rows) in values.iter().zip(rows).filter(|(_, rows)| *rows > 1) {
            scorecard.duplicates.entry(table.fields[field].name.clone()).or_default().0.insert(value.to_string(), rows);
        }
    }
    Ok(())
}
