//! One batch of records that do not depend on each other: resolve, fetch, plan, write.

use std::cell::RefCell;

use super::targets::KnownTargets;
use super::write::RowWriter;
use super::{PendingRecord, RecordResult, Work, WriteError};
use crate::common::{DbError, fail_point};
use crate::db::DbTransaction;
use crate::descriptor::Pass;
use crate::extension::{ResolvedExtensions, Row, Transaction, Written};
use crate::ledger::journal::Recorder;
use crate::ledger::{self, Counts};
use crate::model::{Code, Mode, Outcome, Problem, refusal};
use crate::plan::{Change, Plan, Planner, Record, StoredRow};

#[derive(Clone, Copy)]
pub struct BatchWriter<'a> {
    pub work: Work<'a>,
    pub known: &'a RefCell<KnownTargets>,
    /// Whether even INITIAL looks for a stored record.
    pub looks_first: bool,
}

impl BatchWriter<'_> {
    /// Gives each task its verdict, and counts the rows that were written.
    pub fn apply(self, tx: &mut DbTransaction<'_>, batch: &mut [PendingRecord<'_>]) -> Result<Counts, WriteError> {
        fail_point();
        if self.work.cancel_token.is_cancelled() {
            return Err(DbError::Cancelled.into());
        }
        let mut counts = Counts::default();
        // Missing rows are created only for records that turn out to be written, which then are planned again.
        for _ in 0..2 {
            let missing = self.resolve(tx, batch)?;
            let stored = self.fetch(tx, batch)?;
            let (mut changes, mut is_in_doubt) = (Vec::with_capacity(batch.len()), false);
            let mut recorder = Recorder::new(&self.work.schema.db_tables, self.work.detail);
            for (PendingRecord { record, result, .. }, stored) in batch.iter_mut().zip(&stored) {
                let Some(change) = self.plan(record, stored.as_ref(), result) else {
                    is_in_doubt |= record.mode == Mode::Initial && result.outcome.is_refused();
                    continue;
                };
                if recorder.is_on() {
                    recorder.add_record(self.work.header(record, &change));
                }
                changes.push(change);
            }
            // That it exists is the first thing to say of a record, whatever else is wrong with it.
            if is_in_doubt && !self.looks_first {
                return Self { looks_first: true, ..self }.apply(tx, batch);
            }
            let mut writer =
                RowWriter { work: self.work, tx, recorder, counts: &mut counts, is_alone: stored.len() == 1 };
            let is_final = !missing.create_needed(&changes, &mut writer)?;
            if is_final {
                writer.write(&changes)?;
            }
            if let Some(mut page) = writer.recorder.finish() {
                page.records.iter_mut().filter(|_| !is_final).for_each(|record| record.action = None);
                ledger::journal::add(tx.connection, self.work.fence.run, page)?;
            }
            if is_final {
                return self.extend(tx, batch).map(|()| counts);
            }
        }
        let reason =
            "a row that its look-up created cannot be found by the same values; check the triggers of that table";
        Err(WriteError::Refused(Problem::new(Code::NotFound, reason)))
    }

    /// Calls the user's own bulker and service.
    fn extend(self, tx: &mut DbTransaction<'_>, batch: &[PendingRecord<'_>]) -> Result<(), WriteError> {
        let Work { pipeline, pass, extensions: ResolvedExtensions { bulker, service, .. }, is_dry, .. } = self.work;
        if is_dry || pass != Pass::Data || (bulker.is_none() && service.is_none()) {
            return Ok(());
        }
        let changed = batch
            .iter()
            .filter(|pending| matches!(pending.outcome(), Outcome::Inserted | Outcome::Updated | Outcome::Deleted));
        let written = changed.map(|pending| Written {
            row: Row { pipeline, table: pending.record.table, row: &pending.record.row },
            outcome: pending.outcome(),
        });
        let (written, mut transaction): (Vec<_>, _) = (written.collect(), Transaction(tx.connection));
        if let Some(bulker) = bulker.as_ref().filter(|_| !written.is_empty()) {
            bulker.write(&written, &mut transaction)?;
        }
        Ok(service
            .iter()
            .try_for_each(|service| written.iter().try_for_each(|record| service.call(record, &mut transaction)))?)
    }

    fn plan<'r>(
        self,
        record: &'r Record,
        stored: Option<&'r StoredRow>,
        result: &mut RecordResult,
    ) -> Option<Change<'r>> {
        let Work { pipeline, pass, state, .. } = self.work;
        if !pipeline.tables[record.table].is_written_in(pass)
            && stored.is_none()
            && !result.problems.iter().any(|problem| problem.code == Code::Ambiguous)
        {
            let is_expected = state.data_pass.is_none()
                && record.mode != Mode::Delete
                && (pass == Pass::Data || record.names_relations(pipeline));
            let reason = "it is not stored, and this run writes only what belongs to stored records; load it first";
            *result = if is_expected {
                RecordResult::refused(*Problem::new(Code::NotStored, reason))
            } else {
                RecordResult::of(Outcome::Ignored)
            };
            return None;
        }
        if let Some(outcome) = refusal(&result.problems) {
            result.outcome = outcome;
            return None;
        }
        match Planner::new(pipeline, pass).plan(record.table, record.mode, &record.row, stored) {
            Ok(Plan { outcome, change, warnings }) => {
                result.outcome = outcome;
                result.problems.extend(warnings);
                change
            }
            Err(problem) => {
                *result = RecordResult::refused(*problem);
                None
            }
        }
    }
}
