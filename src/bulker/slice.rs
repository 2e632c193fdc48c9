//! One batch of records that do not depend on each other: resolve, fetch, plan, write.

use std::cell::RefCell;

use super::targets::KnownTargets;
use super::write::Writer;
use super::{Setback, Task, Verdict, Work};
use crate::common::{StoreError, fault_point};
use crate::db::Store;
use crate::descriptor::Pass;
use crate::extension::{Bound, Row, Transaction, Written};
use crate::ledger::journal::Recorder;
use crate::ledger::{self, Counts};
use crate::model::{Code, Mode, Outcome, Problem, refusal};
use crate::plan::{Change, Plan, Planner, Record, Stored};

#[derive(Clone, Copy)]
pub struct Slice<'a> {
    pub work: Work<'a>,
    pub known: &'a RefCell<KnownTargets>,
    /// Whether even INITIAL looks for a stored record.
    pub looks_first: bool,
}

impl Slice<'_> {
    /// Gives each task its verdict, and counts the rows that were written.
    pub fn apply(self, store: &mut Store<'_>, tasks: &mut [Task<'_>]) -> Result<Counts, Setback> {
        fault_point();
        if self.work.stop.is_asked() {
            return Err(StoreError::Cancelled.into());
        }
        let mut counts = Counts::default();
        // Missing rows are created only for records that turn out to be written, which then are planned again.
        for _ in 0..2 {
            let missing = self.resolve(store, tasks)?;
            let stored = self.fetch(store, tasks)?;
            let (mut changes, mut is_in_doubt) = (Vec::with_capacity(tasks.len()), false);
            let mut recorder = Recorder::new(&self.work.schema.shapes, self.work.detail);
            for (Task { record, verdict, .. }, stored) in tasks.iter_mut().zip(&stored) {
                let Some(change) = self.plan(record, stored.as_ref(), verdict) else {
                    is_in_doubt |= record.mode == Mode::Initial && verdict.outcome.is_refused();
                    continue;
                };
                if recorder.is_on() {
                    recorder.add_record(self.work.heading(record, &change));
                }
                changes.push(change);
            }
            // That it exists is the first thing to say of a record, whatever else is wrong with it.
            if is_in_doubt && !self.looks_first {
                return Self { looks_first: true, ..self }.apply(store, tasks);
            }
            let mut writer =
                Writer { work: self.work, store, recorder, counts: &mut counts, is_alone: stored.len() == 1 };
            let is_final = !missing.create_needed(&changes, &mut writer)?;
            if is_final {
                writer.write(&changes)?;
            }
            if let Some(mut page) = writer.recorder.finish() {
                page.records.iter_mut().filter(|_| !is_final).for_each(|record| record.action = None);
                ledger::journal::add(store.connection, self.work.tenure.run, page)?;
            }
            if is_final {
                return self.extend(store, tasks).map(|()| counts);
            }
        }
        let reason =
            "a row that its look-up created cannot be found by the same values; check the triggers of that table";
        Err(Setback::Refused(Problem::new(Code::NotFound, reason)))
    }

    /// Calls the user's own bulker and service.
    fn extend(self, store: &mut Store<'_>, tasks: &[Task<'_>]) -> Result<(), Setback> {
        let Work { pipeline, pass, extensions: Bound { bulker, service, .. }, is_dry, .. } = self.work;
        if is_dry || pass != Pass::Data || (bulker.is_none() && service.is_none()) {
            return Ok(());
        }
        let changed = tasks
            .iter()
            .filter(|task| matches!(task.outcome(), Outcome::Inserted | Outcome::Updated | Outcome::Deleted));
        let written = changed.map(|task| Written {
            row: Row { pipeline, table: task.record.table, row: &task.record.row },
            outcome: task.outcome(),
        });
        let (written, mut transaction): (Vec<_>, _) = (written.collect(), Transaction(store.connection));
        if let Some(bulker) = bulker.as_ref().filter(|_| !written.is_empty()) {
            bulker.write(&written, &mut transaction)?;
        }
        Ok(service
            .iter()
            .try_for_each(|service| written.iter().try_for_each(|record| service.call(record, &mut transaction)))?)
    }

    fn plan<'r>(self, record: &'r Record, stored: Option<&'r Stored>, verdict: &mut Verdict) -> Option<Change<'r>> {
        let Work { pipeline, pass, books, .. } = self.work;
        if !pipeline.tables[record.table].is_written_in(pass)
            && stored.is_none()
            && !verdict.problems.iter().any(|problem| problem.code == Code::Ambiguous)
        {
            let is_expected = books.data_pass.is_none()
                && record.mode != Mode::Delete
                && (pass == Pass::Data || record.names_relations(pipeline));
            let reason = "it is not stored, and this run writes only what belongs to stored records; load it first";
            *verdict = if is_expected {
                Verdict::refused(*Problem::new(Code::NotStored, reason))
            } else {
                Verdict::of(Outcome::Ignored)
            };
            return None;
        }
        if let Some(outcome) = refusal(&verdict.problems) {
            verdict.outcome = outcome;
            return None;
        }
        match Planner::new(pipeline, pass).plan(record.table, record.mode, &record.row, stored) {
            Ok(Plan { outcome, change, warnings }) => {
                verdict.outcome = outcome;
                verdict.problems.extend(warnings);
                change
            }
            Err(problem) => {
                *verdict = Verdict::refused(*problem);
                None
            }
        }
    }
}
