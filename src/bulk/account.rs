//! Accounts for every record: in the ledger within its transaction, and in the run's books once that has committed.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Task, Work};
use crate::descriptor::Pass;
use crate::ledger::problems::Entry;
use crate::ledger::{deletions, problems, runs};
use crate::plan::Outcome;
use crate::problem::{Code, Level, Problem};
use crate::record::Record;
use crate::report::Counts;
use crate::store::{Store, StoreResult};
use crate::words::Word;

/// Statistics are refreshed when a table has gained this many rows, and whenever that number has grown fourfold.
const FIRST_ANALYSIS: i64 = 10_000;

/// What a pass has committed.
#[derive(Default)]
pub struct Books {
    /// What the same run's data pass committed. None in the data pass, and in a relation pass that runs alone.
    pub data_pass: Option<Totals>,
    totals: Mutex<Totals>,
}

#[derive(Default)]
pub struct Totals {
    pub counts: Counts,
    /// Whether any record or row was omitted for a mode that is none.
    pub saw_invalid_mode: bool,
    /// By record number: whether the relation pass is to take it, and whether it counts as unchanged so far.
    has_passed: Bits,
    is_unchanged: Bits,
    /// The rows that each table had gained when it was last analysed.
    analysed: BTreeMap<String, i64>,
}

#[derive(Default)]
struct Bits(Vec<u8>);

impl Bits {
    fn set(&mut self, number: u64) {
        let byte = (number / 8) as usize;
        self.0.resize(self.0.len().max(byte + 1), 0);
        self.0[byte] |= 1 << (number % 8);
    }

    fn get(&self, number: u64) -> bool {
        self.0.get((number / 8) as usize).is_some_and(|byte| byte & (1 << (number % 8)) != 0)
    }
}

impl Books {
    pub fn after(data_pass: Option<Totals>) -> Self {
        Self { data_pass, totals: Mutex::default() }
    }

    /// Whether this pass has anything to do with a record.
    pub fn wants(&self, number: u64) -> bool {
        self.data_pass.as_ref().is_none_or(|data_pass| data_pass.has_passed.get(number))
    }

    /// The records that the run has refused.
    pub fn refused(&self) -> u64 {
        let records = |totals: &Totals| totals.counts.records.rejected + totals.counts.records.unmapped;
        let own = self.totals();
        self.data_pass.as_ref().map_or(records(&own), |data_pass| records(data_pass) + own.counts.relations.rejected)
            as u64
    }

    pub fn close(self) -> Totals {
        self.totals.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn totals(&self) -> MutexGuard<'_, Totals> {
        self.totals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Task<'_> {
    pub(super) fn outcome(&self) -> Outcome {
        self.record.settled.unwrap_or(self.verdict.outcome)
    }

    fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.record.problems.iter().chain(self.verdict.problems.iter().filter(|_| self.record.settled.is_none()))
    }
}

impl Work<'_> {
    /// "A links X; DELETE A; A" leaves no link.
    pub(super) fn leave_out_deleted(&self, records: &mut [Record]) -> StoreResult<()> {
        if self.books.data_pass.as_ref().is_some_and(|data_pass| data_pass.counts.records.deleted > 0) {
            let hashes: Vec<u64> = records.iter().map(|record| record.key_hash).collect();
            let last = deletions::last(&mut *self.database.connection()?, self.run, &hashes)?;
            for record in records.iter_mut().filter(|record| last.get(&record.key_hash) > Some(&record.place.number)) {
                record.settled.get_or_insert(Outcome::Ignored);
            }
        }
        Ok(())
    }

    /// Completes the counts, and writes them and the problems to the ledger.
    pub(super) fn account(&self, store: &mut Store<'_>, tasks: &[Task<'_>], counts: &mut Counts) -> StoreResult<()> {
        let (mut entries, mut deleted, counts_rows) = (Vec::new(), Vec::new(), self.counts_rows());
        for task in tasks {
            let (record, outcome) = (&*task.record, task.outcome());
            let is_refused = outcome.is_refused();
            if counts_rows && outcome.is_loaded() {
                self.score_rows(record, &mut counts.scorecard);
            }
            match &self.books.data_pass {
                None => counts.records.count(outcome, 1),
                Some(data_pass) if outcome == Outcome::Updated && data_pass.is_unchanged.get(record.place.number) => {
                    counts.records.count(Outcome::Unchanged, -1);
                    counts.records.count(Outcome::Updated, 1);
                }
                Some(_) => {}
            }
            counts.relations.rejected += i64::from(is_refused && self.pass == Pass::Relations);
            counts.relations.ignored +=
                if is_refused || record.settled.is_some() { 0 } else { task.verdict.ignored.into() };
            let mut problems: Vec<&Problem> =
                task.problems().filter(|problem| self.is_news(problem, is_refused)).collect();
            problems.sort_by_key(|problem| problem.line.unwrap_or(record.place.line));
            if let Some(first) = problems.iter().find(|problem| problem.refuses()) {
                counts.scorecard.rejects.add(first.code.word(), 1);
            }
            for (position, problem) in problems.into_iter().enumerate() {
                counts.relations.unresolved += i64::from(problem.level == Level::Unresolved);
                counts.warnings += i64::from(problem.level == Level::Warn);
                entries.push(self.entry(record, position, problem));
            }
            deleted.extend(
                (outcome == Outcome::Deleted && self.pipeline.tables[record.table].has_relations).then_some(record),
            );
        }
        problems::add(&mut store.connection, &entries)?;
        deletions::add(&mut store.connection, self.run, &deleted)?;
        runs::add_commit(&mut store.connection, self.run, counts)
    }

    /// The relation pass goes through the data pass's rows again, and would repeat their warnings.
    fn is_news(&self, problem: &Problem, is_refused: bool) -> bool {
        let is_of_data_pass =
            || self.pipeline.tables.iter().any(|table| table.name == problem.table && table.pass == Pass::Data);
        match problem.level {
            Level::Warn => self.books.data_pass.is_none() || !is_of_data_pass(),
            Level::Unresolved => !is_refused,
            Level::Reject | Level::Unmapped => true,
        }
    }

    pub(super) fn entry(&self, record: &Record, position: usize, problem: &Problem) -> Entry {
        // PostgreSQL cannot store a NUL, which may be the very problem.
        let storable = |text: &str| text.replace('\0', "\u{fffd}");
        let table = if problem.table.is_empty() { &self.pipeline.tables[record.table].name } else { &problem.table };
        Entry {
            run_id: self.run,
            record: record.place.number as i64,
            position: ((self.pass as i64) << 32) + position as i64,
            file: record.place.file.into(),
            byte_offset: record.place.offset as i64,
            line: problem.line.unwrap_or(record.place.line).into(),
            level: problem.level.word().into(),
            table_name: table.clone(),
            record_key: storable(&record.key_text(self.pipeline)),
            field: problem.field.clone(),
            value: storable(&problem.value),
            code: problem.code.word().into(),
            reason: storable(&problem.reason),
        }
    }

    pub(super) fn enter(&self, tasks: &[Task<'_>], counts: &Counts) {
        let mut totals = self.books.totals();
        totals.counts.add(counts);
        totals.saw_invalid_mode |=
            counts.warnings > 0 && tasks.iter().flat_map(Task::problems).any(|p| p.code == Code::InvalidMode);
        if self.pass == Pass::Relations || !self.pipeline.has_relations() {
            return;
        }
        for task in tasks.iter().filter(|task| self.pipeline.tables[task.record.table].has_relations) {
            let (outcome, number) = (task.outcome(), task.record.place.number);
            // A run in OMIT is there to check the whole file.
            let is_checked = outcome == Outcome::Omitted && self.settings.mode.omits_all();
            if is_checked || outcome.is_loaded() {
                totals.has_passed.set(number);
            }
            if outcome == Outcome::Unchanged {
                totals.is_unchanged.set(number);
            }
        }
    }

    /// A planner that still takes a table for empty would scan all of it for every batch.
    pub(super) fn refresh_statistics(&self) -> StoreResult<()> {
        for layout in self.schema.layouts.iter().filter(|_| !self.is_dry) {
            let shape = &self.schema.shapes[layout.shape];
            let mut totals = self.books.totals();
            let gained = totals.counts.table(&shape.name).inserted;
            let analysed = totals.analysed.entry(shape.name.to_string()).or_default();
            if gained >= FIRST_ANALYSIS.max(*analysed * 4) && !shape.is_view {
                *analysed = gained;
                drop(totals);
                tracing::debug!("refreshing the statistics of `{}` at {gained} new rows", shape.name);
                self.database.transaction(|store| store.connection.analyze(shape, &layout.key))?;
            }
        }
        Ok(())
    }
}
