//! Accounts for every record in the ledger, within its transaction.

use super::pending::PendingRecord;
use super::{holds, score};
use crate::common::{DbResult, Keyword};
use crate::context::{PassContext, PassKind, RunContext};
use crate::db::Connection;
use crate::descriptor::{Pass, Table};
use crate::ledger::commits::{Checkpoint, record_set};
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

impl CommitStats {
    /// Counts records that have their results, and writes their problems to the ledger.
    pub fn add(
        &mut self,
        context: &PassContext<'_>,
        connection: &mut dyn Connection,
        batch: &[PendingRecord<'_>],
    ) -> DbResult<()> {
        let PassContext { run: RunContext { pipeline, fence, .. }, pass, .. } = *context;
        let scores_rows = score::counts_rows(pipeline, pass);
        let mut stored = Vec::new();
        let mut deleted = Vec::new();
        for pending @ PendingRecord { record, result, .. } in batch {
            let outcome = pending.outcome();
            self.count_outcome(context, pending.number(), outcome);
            if scores_rows && outcome.is_loaded() {
                score::rows(pipeline, pass, record, &mut self.counts.scorecard);
            }
            if !outcome.is_refused() && record.early_outcome.is_none() {
                self.counts.relations.ignored += i64::from(result.ignored_references);
            }
            for label in result.kept.iter().filter(|_| !outcome.is_refused() && outcome != Outcome::Held) {
                self.counts.scorecard.kept.add(label, 1);
            }
            let mut problems: Vec<&Problem> =
                pending.problems().filter(|problem| is_reported(context, problem, outcome)).collect();
            problems.sort_by_key(|problem| problem.line.unwrap_or(record.position.line));
            self.count_problems(&problems);
            stored.extend(
                (0..).zip(problems).map(|(position, problem)| stored_problem(context, record, position, problem)),
            );
            let loses_relations = |table: &Table| table.has_relations && table.soft_delete.is_none();
            if outcome == Outcome::Deleted
                && !context.kind.is_prune()
                && loses_relations(&pipeline.tables[record.table])
            {
                deleted.push(&**record);
            }
        }
        holds::record(context, connection, batch, &mut self.counts)?;
        problems::add(connection, &stored)?;
        deletions::add(connection, fence.run, &deleted)
    }

    fn count_outcome(&mut self, context: &PassContext<'_>, number: u64, outcome: Outcome) {
        let counts = &mut self.counts;
        self.outcomes.push((number, outcome));
        match &context.kind {
            PassKind::Data | PassKind::RelationsOnly => counts.records.count(outcome, 1),
            PassKind::Relations(data_pass) if outcome == Outcome::Updated && data_pass.unchanged.contains(number) => {
                counts.records.count(Outcome::Unchanged, -1);
                counts.records.count(Outcome::Updated, 1);
            }
            PassKind::Relations(_) => {}
            PassKind::Prune => {
                counts.pruned += i64::from(outcome == Outcome::Deleted);
                counts.not_pruned += i64::from(outcome.is_refused());
            }
        }
        counts.relations.rejected += i64::from(outcome.is_refused() && context.pass == Pass::Relations);
    }

    fn count_problems(&mut self, problems: &[&Problem]) {
        if let Some(first) = problems.iter().find(|problem| problem.refuses()) {
            self.counts.scorecard.rejects.add(first.code.as_str(), 1);
        }
        for problem in problems {
            self.counts.relations.unresolved += i64::from(problem.level == Level::Unresolved);
            self.counts.warnings += i64::from(problem.level == Level::Warn);
            self.counts.invalid_modes += i64::from(problem.code == Code::InvalidMode);
        }
    }

    pub fn into_checkpoint(mut self, context: &PassContext<'_>) -> Checkpoint {
        self.outcomes.sort_unstable_by_key(|(number, _)| *number);
        let numbers = |is_in: &dyn Fn(Outcome) -> bool| {
            record_set(self.outcomes.iter().filter(|(_, outcome)| is_in(*outcome)).map(|(number, _)| *number))
        };
        let mut checkpoint = Checkpoint { counts: self.counts, done: numbers(&|_| true), ..Checkpoint::default() };
        if context.run.pipeline.has_relations() || context.has_post_commit() {
            // A run in OMIT is there to check the whole file.
            let only_checks = context.settings.mode.omits_all();
            checkpoint.loaded = numbers(&|outcome| outcome.is_loaded() || (only_checks && outcome == Outcome::Omitted));
            checkpoint.unchanged = numbers(&|outcome| outcome == Outcome::Unchanged);
        }
        checkpoint
    }
}

/// The relation pass goes through the data pass's rows again, and would repeat their warnings.
fn is_reported(context: &PassContext<'_>, problem: &Problem, outcome: Outcome) -> bool {
    let is_of_data_pass = |table: &Table| table.name == problem.table && table.pass == Pass::Data;
    match (problem.level, &context.kind) {
        (Level::Warn, PassKind::Relations(_)) => !context.run.pipeline.tables.iter().any(is_of_data_pass),
        (Level::Unresolved, _) => !outcome.is_refused(),
        _ => true,
    }
}

/// `position` is among the record's problems in this pass.
pub fn stored_problem(context: &PassContext<'_>, record: &Record, position: i64, problem: &Problem) -> StoredProblem {
    let pipeline = context.run.pipeline;
    // Not every database can store a NUL, which may be the very problem.
    let storable = |text: &str| text.replace('\0', "\u{fffd}");
    let table = if problem.table.is_empty() { &pipeline.tables[record.table].name } else { &problem.table };
    StoredProblem {
        run_id: context.run.fence.run,
        record: record.position.number as i64,
        position: ((context.pass as i64) << 32) + position,
        file: if context.kind.is_prune() { NO_FILE } else { record.position.file.into() },
        byte_offset: record.position.offset as i64,
        line: problem.line.unwrap_or(record.position.line).into(),
        level: problem.level.to_string(),
        table_name: table.clone(),
        record_key: storable(&record.key_text(pipeline)),
        field: problem.field.clone(),
        value: storable(&problem.value),
        code: problem.code.to_string(),
        reason: storable(&problem.reason),
    }
}
