//! What has to wait until a commit is over: fetching assets, and looking for duplicates among all bulkers' rows.

use std::collections::BTreeMap;

use super::{Task, Work};
use crate::assets::Fetched;
use crate::descriptor::TableId;
use crate::ledger::problems::{self, Entry};
use crate::ledger::runs;
use crate::problem::{Code, Level, Problem};
use crate::record::Record;
use crate::report::Counts;
use crate::store::{Store, StoreResult};
use crate::value::Value;

/// Where the positions of a record's late problems start.
const LATE: usize = 1 << 31;

impl Work<'_> {
    pub(super) fn follow_up(&self, tasks: &[Task<'_>]) -> StoreResult<()> {
        let seeks_duplicates = self
            .pipeline
            .tables
            .iter()
            .any(|table| table.is_written_in(self.pass) && !table.scoring.duplicates.is_empty());
        if self.fetcher.is_none() && !seeks_duplicates {
            return Ok(());
        }
        let loaded: Vec<&Record> =
            tasks.iter().filter(|task| task.outcome().is_loaded()).map(|task| &*task.record).collect();
        let mut counts = Counts::default();
        let warnings = self.fetch_assets(&loaded, &mut counts);
        self.database.transaction(|store| {
            self.find_duplicates(store, &loaded, &mut counts)?;
            if counts.assets != Default::default() || !counts.scorecard.duplicates.is_empty() {
                problems::add(&mut store.connection, &warnings)?;
                runs::add_commit(&mut store.connection, self.run, &counts)?;
            }
            StoreResult::Ok(())
        })?;
        self.enter(&[], &counts);
        Ok(())
    }

    fn fetch_assets(&self, records: &[&Record], counts: &mut Counts) -> Vec<Entry> {
        let mut warnings = Vec::new();
        let Some(fetcher) = self.fetcher else { return warnings };
        for record in records {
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
                            warnings.push(self.entry(record, LATE + warnings.len() - before, &problem));
                        }
                    }
                }
            });
        }
        (counts.assets.failed, counts.warnings) = (warnings.len() as i64, warnings.len() as i64);
        warnings
    }

    fn find_duplicates(&self, store: &mut Store<'_>, records: &[&Record], counts: &mut Counts) -> StoreResult<()> {
        let mut values: BTreeMap<(TableId, usize), Vec<&Value>> = BTreeMap::new();
        for record in records {
            self.each_loaded_row(record, |table, row| {
                for &field in
                    self.pipeline.tables[table].scoring.duplicates.iter().filter(|&&field| !row.value(field).is_null())
                {
                    values.entry((table, field)).or_default().push(row.value(field));
                }
            });
        }
        for ((table, field), mut values) in values {
            values.sort_unstable();
            values.dedup();
            let mut rows = vec![0; values.len()];
            let column = self.schema.layouts[table].fields[field];
            store.fetch(self.schema.shape_of(table), &[column], &values, &[], &mut |value, _| rows[value] += 1)?;
            for (value, rows) in values.iter().zip(rows).filter(|(_, rows)| *rows > 1) {
                let name = self.pipeline.tables[table].fields[field].name.clone();
                counts.scorecard.duplicates.entry(name).or_default().0.insert(value.to_string(), rows);
            }
        }
        Ok(())
    }
}
