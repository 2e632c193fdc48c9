//! A record within one batch.

use crate::ledger::holds::Hold;
use crate::model::{Code, Outcome, Problem, refusal};
use crate::plan::Record;

pub struct PendingRecord<'r> {
    pub record: &'r mut Record,
    /// Its dependency level.
    pub level: u32,
    pub result: RecordResult,
}

/// What the latest attempt made of a record.
pub struct RecordResult {
    pub outcome: Outcome,
    pub problems: Vec<Problem>,
    /// Its unresolved references under `missing = "ignore"`.
    pub ignored_references: u32,
    /// See [`crate::plan::Plan::kept`].
    pub kept: Vec<String>,
    pub review: Option<Box<ReviewResult>>,
}

/// What review has to do with a record.
pub enum ReviewResult {
    /// It is to wait.
    Held(Hold),
    /// It is ignored, since a person has discarded the same.
    Discarded,
    /// It changes more than the approved run showed.
    NotShown,
}

impl<'r> PendingRecord<'r> {
    pub fn new(record: &'r mut Record) -> Self {
        Self { record, level: 0, result: RecordResult::new(Outcome::Ignored) }
    }

    pub fn number(&self) -> u64 {
        self.record.position.number
    }

    pub fn outcome(&self) -> Outcome {
        self.record.early_outcome.unwrap_or(self.result.outcome)
    }

    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        let of_attempt = if self.record.early_outcome.is_none() { &*self.result.problems } else { &[] };
        self.record.problems.iter().chain(of_attempt)
    }
}

impl RecordResult {
    pub fn new(outcome: Outcome) -> Self {
        Self { outcome, problems: Vec::new(), ignored_references: 0, kept: Vec::new(), review: None }
    }

    pub fn refused(problem: Problem) -> Self {
        let problems = vec![problem];
        let outcome = refusal(&problems).unwrap_or(Outcome::Rejected);
        Self { problems, ..Self::new(outcome) }
    }

    pub fn has_problem(&self, code: Code) -> bool {
        self.problems.iter().any(|problem| problem.code == code)
    }
}
