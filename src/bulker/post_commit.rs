//! What has to wait until a commit is over: fetching assets, and looking for duplicates among all bulkers' rows.

use std::collections::BTreeMap;

use super::Work;
use super::assets::Fetched;
use crate::common::{DbError, DbResult};
use crate::db::DbTransaction;
use crate::descriptor::{Table, TableId};
use crate::ledger::Counts;
use crate::ledger::commits::{self, Checkpoint, CommitId, set_of};
use crate::ledger::problems::{self, StoredProblem};
use crate::model::{Code, Level, Problem, Value};
use crate::plan::Record;

/// Where the positions of a record's late problems start.
const LATE: usize = 1 << 31;

impl Work<'_> {
    pub fn has_post_commit(&self) -> bool {
        let seeks_duplicates = |table: &Table| table.is_written_in(self.pass) && !table.scorecard.duplicates.is_empty();
        let fetches =
            |table: &Table| table.is_written_in(self.pass) && table.fields.iter().any(|field| field.is_fetched);
        self.pipeline.tables.iter().any(|table| seeks_duplicates(table) || (self.fetcher.is_some() && fetches(table)))
    }

    pub(super) fn post_commit<'r>(&self, loaded: impl Iterator<Item = &'r Record>) -> DbResult<()> {
        let Some(phase) = self.state.phase.post_commit().filter(|_| self.has_post_commit()) else { return Ok(()) };
        let loaded: Vec<&Record> = loaded.collect();
        let mut checkpoint =
            Checkpoint { done: set_of(loaded.iter().map(|record| record.position.number)), ..Checkpoint::default() };
        let Some(first_record) = checkpoint.done.min() else { return Ok(()) };
        let id = CommitId { run: self.fence.run, phase, first_record };
        let warnings = self.fetch_assets(&loaded, &mut checkpoint.counts)?;
        let mut work = |tx: &mut DbTransaction<'_>| {
            if self.claim(tx, id)? {
                self.find_duplicates(tx, &loaded, &mut checkpoint.counts)?;
                problems::add(tx.connection, &warnings)?;
                commits::complete(tx.connection, id, &checkpoint)?;
            }
            DbResult::Ok(())
        };
        self.database.retry(self.cancel_token, || self.database.transaction(&mut work))?;
        self.state.enter(&checkpoint);
        Ok(())
    }

    fn fetch_assets(&self, records: &[&Record], counts: &mut Counts) -> DbResult<Vec<StoredProblem>> {
        let mut warnings = Vec::new();
        let Some(fetcher) = self.fetcher else { return Ok(warnings) };
        for record in records {
            if self.cancel_token.is_cancelled() {
                return Err(DbError::Cancelled);
            }
            let before = warnings.len();
            self.each_loaded_row(record, |table, row| {
                let table = &self.pipeline.tables[table];
                for (field, name) in table.fields.iter().zip(&row.values).filter(|(field, _)| field.is_fetched) {
                    let Some(Value::Text(name)) = name else { continue };
                    match fetcher.fetch(name) {
                        Ok(Fetched::Copied) => counts.assets.fetched += 1,
                        Ok(Fetched::Current) => counts.assets.current += 1,
                        Err(cause) => {
                            let problem =
                                Problem::new(Code::Asset, format!("not fetched: {cause}; the next run tries again"));
                            let problem =
                                problem.level(Level::Warn).at(&table.name, &field.name).value(name).line(row.line);
                            warnings.push(self.stored_problem(record, LATE + warnings.len() - before, &problem));
                        }
                    }
                }
            });
        }
        (counts.assets.failed, counts.warnings) = (warnings.len() as i64, warnings.len() as i64);
        Ok(warnings)
    }

    fn find_duplicates(&self, tx: &mut DbTransaction<'_>, records: &[&Record], counts: &mut Counts) -> DbResult<()> {
        let mut values: BTreeMap<(TableId, usize), Vec<&Value>> = BTreeMap::new();
        for record in records {
            self.each_loaded_row(record, |table, row| {
                for &field in self.pipeline.tables[table]
                    .scorecard
                    .duplicates
                    .iter()
                    .filter(|&&field| !row.value(field).is_null())
                {
                    values.entry((table, field)).or_default().push(row.value(field));
                }
            });
        }
        for ((table, field), mut values) in values {
            values.sort_unstable();
            values.dedup();
            let mut rows = vec![0; values.len()];
            let column = self.schema.column_maps[table].fields[field];
            tx.fetch(self.schema.db_table(table), &[column], &values, &[], &mut |value, _| rows[value] += 1)?;
            for (value, rows) in values.iter().zip(rows).filter(|(_, rows)| *rows > 1) {
                let name = self.pipeline.tables[table].fields[field].name.clone();
                counts.scorecard.duplicates.entry(name).or_default().0.insert(value.to_string(), rows);
            }
        }
        Ok(())
    }
}
