//! Takes back a run's statements, last first, and writes a journal of its own while it does.
//!
//! Before each statement the rows are checked to be as the run left them. One that is not is a conflict of its record,
//! whose earlier statements are then left alone. Its later ones have been reversed by then, so an attempt that finds
//! a conflict has to be rolled back.

use roaring::RoaringTreemap;

use super::{check, tables};
use crate::common::{DbResult, Keyword};
use crate::db::{DbTransaction, Schema};
use crate::ledger::journal::{JournalDetail, Page, RecordHeader, Recorder};
use crate::ledger::problems::{NO_FILE, StoredProblem};
use crate::ledger::{Counts, RunId};
use crate::model::{Outcome, Problem};
use crate::plan::join;

/// More conflicts than this are counted, but not listed.
pub const MAX_LISTED: usize = 10_000;

/// The records that cannot be undone.
#[derive(Clone, Default)]
pub struct Conflicts {
    pub records: RoaringTreemap,
    pub listed: Vec<StoredProblem>,
}

pub struct Reversal<'a> {
    pub schema: &'a Schema,
    /// The undo itself.
    pub run: RunId,
    pub detail: JournalDetail,
    pub conflicts: &'a mut Conflicts,
    pub counts: Counts,
}

impl Reversal<'_> {
    /// Gives the page that records the reversal.
    pub fn reverse_page(&mut self, tx: &mut DbTransaction<'_>, mut page: Page) -> DbResult<Option<Page>> {
        tables::translate(&mut page, self.schema)?;
        let mut recorder = Recorder::new(&self.schema.db_tables, self.detail);
        for header in &page.records {
            let action = header.action.filter(|_| !self.conflicts.records.contains(header.number));
            recorder.add_record(RecordHeader { action: action.map(|action| action.inverse()), ..header.clone() });
        }
        for mut table_change in page.table_changes.into_iter().rev() {
            let is_shared = table_change.is_shared;
            let is_free = |conflicts: &Conflicts, record_index: u32| {
                is_shared || !conflicts.records.contains(page.records[record_index as usize].number)
            };
            table_change.rows.retain(|row| is_free(self.conflicts, row.record_index));
            let mut problems = check::conflicts(tx, self.schema, &table_change)?.into_iter();
            let mut refused = Vec::new();
            table_change.rows.retain(|row| {
                problems.next().flatten().map(|problem| refused.push((row.record_index, *problem))).is_none()
            });
            self.reverse(tx, &mut recorder, &table_change, &table_change.rows, &mut refused)?;
            // A row that look-ups created stays, without a word, once others need it.
            for (record_index, problem) in refused.into_iter().filter(|_| !is_shared) {
                self.add_conflict(
                    &page.records[record_index as usize],
                    &self.schema.db_tables[table_change.table].name.to_string(),
                    problem,
                );
            }
        }
        for header in &page.records {
            let Some(action) = header.action else { continue };
            let is_left = self.conflicts.records.contains(header.number);
            self.counts.records.count(if is_left { Outcome::Rejected } else { action.inverse().outcome() }, 1);
        }
        Ok(recorder.finish())
    }

    fn add_conflict(&mut self, header: &RecordHeader, table: &str, problem: Problem) {
        if self.conflicts.records.insert(header.number) && self.conflicts.listed.len() < MAX_LISTED {
            self.conflicts.listed.push(StoredProblem {
                run_id: self.run,
                record: header.number as i64,
                position: 0,
                file: header.place.map_or(NO_FILE, |(file, _)| file.into()),
                byte_offset: 0,
                line: header.place.map_or(0, |(_, line)| line.into()),
                level: problem.level.as_str().into(),
                table_name: table.into(),
                record_key: join(&header.key),
                field: problem.field,
                value: problem.value,
                code: problem.code.as_str().into(),
                reason: problem.reason,
            });
        }
    }
}
