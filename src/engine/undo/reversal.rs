//! Takes back a run's statements, last first, and writes a journal of its own while it does.
//!
//! Before each statement the rows are checked to be as the run left them. One that is not is a conflict of its record,
//! whose earlier statements are then left alone. Its later ones have been reversed by then, so an attempt that finds
//! a conflict has to be rolled back.

use roaring::RoaringTreemap;

use super::{check, tables};
use crate::common::{StoreResult, Word};
use crate::db::{Schema, Store};
use crate::ledger::journal::{Detail, Heading, Page, Recorder};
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
    pub detail: Detail,
    pub conflicts: &'a mut Conflicts,
    pub counts: Counts,
}

impl Reversal<'_> {
    /// Gives the page that records the reversal.
    pub fn reverse_page(&mut self, store: &mut Store<'_>, mut page: Page) -> StoreResult<Option<Page>> {
        tables::translate(&mut page, self.schema)?;
        let mut recorder = Recorder::new(&self.schema.shapes, self.detail);
        for heading in &page.records {
            let action = heading.action.filter(|_| !self.conflicts.records.contains(heading.number));
            recorder.add_record(Heading { action: action.map(|action| action.inverse()), ..heading.clone() });
        }
        for mut step in page.steps.into_iter().rev() {
            let is_shared = step.is_shared;
            let is_free = |conflicts: &Conflicts, owner: u32| {
                is_shared || !conflicts.records.contains(page.records[owner as usize].number)
            };
            step.rows.retain(|row| is_free(self.conflicts, row.owner));
            let mut problems = check::conflicts(store, self.schema, &step)?.into_iter();
            let mut refused = Vec::new();
            step.rows
                .retain(|row| problems.next().flatten().map(|problem| refused.push((row.owner, *problem))).is_none());
            self.reverse(store, &mut recorder, &step, &step.rows, &mut refused)?;
            // A row that look-ups created stays, without a word, once others need it.
            for (owner, problem) in refused.into_iter().filter(|_| !is_shared) {
                self.add_conflict(
                    &page.records[owner as usize],
                    &self.schema.shapes[step.table].name.to_string(),
                    problem,
                );
            }
        }
        for heading in &page.records {
            let Some(action) = heading.action else { continue };
            let is_left = self.conflicts.records.contains(heading.number);
            self.counts.records.count(if is_left { Outcome::Rejected } else { action.inverse().outcome() }, 1);
        }
        Ok(recorder.finish())
    }

    fn add_conflict(&mut self, heading: &Heading, table: &str, problem: Problem) {
        if self.conflicts.records.insert(heading.number) && self.conflicts.listed.len() < MAX_LISTED {
            self.conflicts.listed.push(StoredProblem {
                run_id: self.run,
                record: heading.number as i64,
                position: 0,
                file: heading.place.map_or(NO_FILE, |(file, _)| file.into()),
                byte_offset: 0,
                line: heading.place.map_or(0, |(_, line)| line.into()),
                level: problem.level.word().into(),
                table_name: table.into(),
                record_key: join(&heading.key),
                field: problem.field,
                value: problem.value,
                code: problem.code.word().into(),
                reason: problem.reason,
            });
        }
    }
}
