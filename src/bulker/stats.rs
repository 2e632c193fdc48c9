//! Accounts for every record in the ledger, within its transaction.

use super::{PendingRecord, Work};
use crate::common::{DbResult, Keyword};
use crate::db::DbTransaction;
use crate::descriptor::Pass;
use crate::ledger::commits::{Checkpoint, set_of};
use crate::ledger::problems::{self, NO_FILE, StoredProblem};
use crate::ledger::{Counts, deletions};
use crate::model::{Code, Level, Outcome, Problem};
use crate::plan::Record;

/// What a transaction has done so far.
#[derive(Default)]
pub struct CommitStats {
    pub counts: Counts,
    /// Each with its record's number.
    outcomes: Vec<(u64, Outcome)>,
}

impl PendingRecord<'_> {
    pub(super) fn outcome(&self) -> Outcome {
        self.record.early_outcome.unwrap_or(self.result.outcome)
    }

    fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.record.problems.iter().chain(self.result.problems.iter().filter(|_| self.record.early_outcome.is_none()))
    }
}

impl Work<'_> {
    /// "A links X; DELETE A; A" leaves no link.
    pub(super) fn leave_out_deleted(&self, records: &mut [Record]) -> DbResult<()> {
        if self.state.data_pass.as_ref().is_some_and(|data_pass| data_pass.counts.records.deleted > 0) {
            let hashes: Vec<u64> = records.iter().map(|record| record.key_hash).collect();
            let last = self.database.read(|connection| deletions::last(connection, self.fence.run, &hashes))?;
            for record in records.iter_mut().filter(|record| last.get(&record.key_hash) > Some(&record.position.number))
            {
                record.early_outcome.get_or_insert(Outcome::Ignored);
            }
        }
        Ok(())
    }

    /// Counts records that have their verdicts, and writes their problems to the ledger.
    pub(super) fn stats(
        &self,
        tx: &mut DbTransaction<'_>,
        batch: &[PendingRecord<'_>],
        stats: &mut CommitStats,
    ) -> DbResult<()> {
        let (mut stored, mut deleted, counts_rows) = (Vec::new(), Vec::new(), self.counts_rows());
        let CommitStats { counts, outcomes } = stats;
        for pending in batch {
            let (record, outcome) = (&*pending.record, pending.outcome());
            outcomes.push((record.position.number, outcome));
            let is_refused = outcome.is_refused();
            if counts_rows && outcome.is_loaded() {
                self.score_rows(record, &mut counts.scorecard);
            }
            match &self.state.data_pass {
                None if self.prunes() => {
                    counts.pruned += i64::from(outcome == Outcome::Deleted);
                    counts.not_pruned += i64::from(is_refused);
                }
                None => counts.records.count(outcome, 1),
                Some(data_pass)
                    if outcome == Outcome::Updated && data_pass.unchanged.contains(record.position.number) =>
                {
                    counts.records.count(Outcome::Unchanged, -1);
                    counts.records.count(Outcome::Updated, 1);
                }
                Some(_) => {}
            }
            counts.relations.rejected += i64::from(is_refused && self.pass == Pass::Relations);
            counts.relations.ignored +=
                if is_refused || record.early_outcome.is_some() { 0 } else { pending.result.ignored.into() };
            let mut problems: Vec<&Problem> =
                pending.problems().filter(|problem| self.is_news(problem, is_refused)).collect();
            problems.sort_by_key(|problem| problem.line.unwrap_or(record.position.line));
            if let Some(first) = problems.iter().find(|problem| problem.refuses()) {
                counts.scorecard.rejects.add(first.code.as_str(), 1);
            }
            for (position, problem) in problems.into_iter().enumerate() {
                counts.relations.unresolved += i64::from(problem.level == Level::Unresolved);
                counts.warnings += i64::from(problem.level == Level::Warn);
                counts.invalid_modes += i64::from(problem.code == Code::InvalidMode);
                stored.push(self.stored_problem(record, position, problem));
            }
            deleted.extend(
                (outcome == Outcome::Deleted && !self.prunes() && self.pipeline.tables[record.table].has_relations)
                    .then_some(record),
            );
        }
        problems::add(tx.connection, &stored)?;
        deletions::add(tx.connection, self.fence.run, &deleted)
    }

    pub(super) fn checkpoint(&self, CommitStats { counts, mut outcomes }: CommitStats) -> Checkpoint {
        outcomes.sort_unstable_by_key(|(number, _)| *number);
        let numbers = |is_in: &dyn Fn(Outcome) -> bool| {
            set_of(outcomes.iter().filter(|(_, outcome)| is_in(*outcome)).map(|(number, _)| *number))
        };
        let mut checkpoint = Checkpoint { counts, done: numbers(&|_| true), ..Checkpoint::default() };
        if self.pipeline.has_relations() || self.has_post_commit() {
            // A run in OMIT is there to check the whole file.
            let checks = self.settings.mode.omits_all();
            checkpoint.loaded = numbers(&|outcome| outcome.is_loaded() || (checks && outcome == Outcome::Omitted));
            checkpoint.unchanged = numbers(&|outcome| outcome == Outcome::Unchanged);
        }
        checkpoint
    }

    /// The relation pass goes through the data pass's rows again, and would repeat their warnings.
    fn is_news(&self, problem: &Problem, is_refused: bool) -> bool {
        let is_of_data_pass =
            || self.pipeline.tables.iter().any(|table| table.name == problem.table && table.pass == Pass::Data);
        match problem.level {
            Level::Warn => self.state.data_pass.is_none() || !is_of_data_pass(),
            Level::Unresolved => !is_refused,
            Level::Reject | Level::Unmapped => true,
        }
    }

    pub(super) fn stored_problem(&self, record: &Record, position: usize, problem: &Problem) -> StoredProblem {
        // PostgreSQL cannot store a NUL, which may be the very problem.
        let storable = |text: &str| text.replace('\0', "\u{fffd}");
        let table = if problem.table.is_empty() { &self.pipeline.tables[record.table].name } else { &problem.table };
        StoredProblem {
            run_id: self.fence.run,
            record: record.position.number as i64,
            position: ((self.pass as i64) << 32) + position as i64,
            file: if self.prunes() { NO_FILE } else { record.position.file.into() },
            byte_offset: record.position.offset as i64,
            line: problem.line.unwrap_or(record.position.line).into(),
            level: problem.level.as_str().into(),
            table_name: table.clone(),
            record_key: storable(&record.key_text(self.pipeline)),
            field: problem.field.clone(),
            value: storable(&problem.value),
            code: problem.code.as_str().into(),
            reason: storable(&problem.reason),
        }
    }

    /// A planner that still takes a table for empty would scan all of it for every batch.
    pub(super) fn refresh_statistics(&self) -> DbResult<()> {
        for column_map in self.schema.column_maps.iter().filter(|_| !self.is_dry) {
            let db_table = &self.schema.db_tables[column_map.db_table];
            if let Some(gained) = self.state.take_analysis(&db_table.name).filter(|_| !db_table.is_view) {
                tracing::debug!("refreshing the statistics of `{}` at {gained} new rows", db_table.name);
                let analyze = || self.database.transaction(|tx| tx.connection.analyze(db_table, &column_map.key));
                self.database.retry(self.cancel_token, analyze)?;
            }
        }
        Ok(())
    }
}
