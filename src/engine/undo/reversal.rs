//! Takes back a run's statements, last first, and writes a journal of its own while it does.
//!
//! Before each statement the rows are checked to be as the run left them. One that is not is a conflict of its record,
//! whose earlier statements are then left alone. Its later ones have been reversed by then, so an attempt that finds
//! a conflict has to be rolled back.

use roaring::RoaringTreemap;

use super::{check, inverse};
use crate::common::{DbError, DbResult, Keyword};
use crate::db::{DbTransaction, Schema, TableInfo};
use crate::ledger::journal::{Action, JournalDetail, Page, RecordHeader, RecordIndex, Recorder, Row, TableChange};
use crate::ledger::problems::{NO_FILE, StoredProblem};
use crate::ledger::{Counts, RunId};
use crate::model::{Outcome, Problem};
use crate::plan::join;

/// More conflicts than this are counted, but not listed.
pub const MAX_LISTED: usize = 10_000;

/// The records that cannot be undone.
#[derive(Default)]
pub struct Conflicts {
    pub records: RoaringTreemap,
    pub listed: Vec<StoredProblem>,
}

impl Conflicts {
    pub fn add(&mut self, undo: RunId, header: &RecordHeader, db_table: &TableInfo, problem: Problem) {
        let is_new = self.records.insert(header.number);
        if is_new && self.listed.len() < MAX_LISTED {
            self.listed.push(StoredProblem {
                run_id: undo,
                record: header.number as i64,
                position: 0,
                file: header.position.map_or(NO_FILE, |(file, _)| file.into()),
                byte_offset: 0,
                line: header.position.map_or(0, |(_, line)| line.into()),
                level: problem.level.as_str().into(),
                table_name: db_table.name.to_string(),
                record_key: join(&header.key),
                field: problem.field,
                value: problem.value,
                code: problem.code.as_str().into(),
                reason: problem.reason,
            });
        }
    }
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
    /// Returns the page that records the reversal.
    pub fn reverse_page(&mut self, tx: &mut DbTransaction<'_>, page: Page) -> DbResult<Option<Page>> {
        let mut recorder = Recorder::new(&self.schema.db_tables, self.detail);
        for header in &page.records {
            let action = header.action.filter(|_| !self.conflicts.records.contains(header.number));
            recorder.add_record(RecordHeader { action: action.map(Action::inverse), ..header.clone() });
        }
        let header = |index: RecordIndex| &page.records[index as usize];
        for mut change in page.table_changes.into_iter().rev() {
            if !change.is_shared {
                change.rows.retain(|row| !self.conflicts.records.contains(header(row.record_index).number));
            }
            let problems = check::conflicts(tx, self.schema, &change)?;
            let mut rows = Vec::with_capacity(change.rows.len());
            let mut refused = Vec::new();
            for (row, problem) in change.rows.drain(..).zip(problems) {
                match problem {
                    Some(problem) => refused.push((row.record_index, *problem)),
                    None => rows.push(row),
                }
            }
            self.reverse_rows(tx, &mut recorder, &change, &rows, &mut refused)?;
            // A row that look-ups created is no conflict once others need it: it simply stays.
            if !change.is_shared {
                for (record_index, problem) in refused {
                    self.conflicts.add(self.run, header(record_index), &self.schema.db_tables[change.table], problem);
                }
            }
        }
        for header in &page.records {
            let Some(action) = header.action else { continue };
            let is_conflict = self.conflicts.records.contains(header.number);
            self.counts.records.count(if is_conflict { Outcome::Rejected } else { action.inverse().outcome() }, 1);
        }
        Ok(recorder.finish())
    }

    /// Bisects what the database refuses until the rows to blame stand alone.
    fn reverse_rows(
        &mut self,
        tx: &mut DbTransaction<'_>,
        recorder: &mut Recorder<'_>,
        change: &TableChange,
        rows: &[Row],
        refused: &mut Vec<(RecordIndex, Problem)>,
    ) -> DbResult<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let schema = self.schema;
        let write = |tx: &mut DbTransaction<'_>, recorder: &mut Recorder<'_>| {
            let written = inverse::write(tx, recorder, &schema.db_tables[change.table], change, rows)?;
            let keys: Vec<_> = rows.iter().flat_map(|row| &row.lookup_key).collect();
            let forbidden = schema.forbidden_rows(tx, change.table, &change.by, &keys)?;
            if forbidden.is_empty() { Ok(written) } else { Err(DbError::Refused(check::OTHER_UNIT.into())) }
        };
        let result = tx.savepoint(|tx| recorder.savepoint(|recorder| write(tx, recorder)))?;
        match (result, rows) {
            (Ok(written), _) => inverse::count(&mut self.counts, self.schema, change, rows, written as i64),
            (Err(error @ DbError::Refused(_)), [row]) => {
                refused.push((row.record_index, *check::conflict(&error.to_string())))
            }
            (Err(DbError::Refused(_)), _) => {
                let (earlier, later) = rows.split_at(rows.len() / 2);
                self.reverse_rows(tx, recorder, change, later, refused)?;
                self.reverse_rows(tx, recorder, change, earlier, refused)?;
            }
            (Err(error), _) => return Err(error),
        }
        Ok(())
    }
}
