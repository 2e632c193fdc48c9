//! Finds the records that the database refuses, in few attempts.
//!
//! Everything here only chooses where a batch is cut. It rejects a record only when that has been refused alone.

use foldhash::HashSet;

use super::error::WriteError;
use super::pending::{PendingRecord, RecordResult};
use crate::model::Code;

/// What a bulker has learnt from refusals.
#[derive(Default)]
pub struct Bisector {
    /// In the current commit.
    pub saw_refusal: bool,
    /// Whether INITIAL has met a stored record in the current commit, and in the one before.
    saw_stored: bool,
    saw_stored_before: bool,
    /// A moving average of the records from one refusal to the next.
    average_gap: usize,
    records_since_refusal: usize,
}

/// The outer error means that the whole transaction is lost. After the inner one it is as it was before.
type Attempted = Result<Result<(), WriteError>, WriteError>;

impl Bisector {
    /// None after a commit without refusals, so that the bulker is optimistic again.
    pub fn for_next_commit(self) -> Option<Self> {
        self.saw_refusal.then_some(Self {
            saw_refusal: false,
            saw_stored: false,
            saw_stored_before: self.saw_stored,
            ..self
        })
    }

    /// Has each record written or refused, in order. `attempt` is told whether even INITIAL is to fetch stored rows.
    pub fn write<'r>(
        &mut self,
        batch: &mut [PendingRecord<'r>],
        mut attempt: impl FnMut(&mut [PendingRecord<'r>], bool) -> Attempted,
    ) -> Result<(), WriteError> {
        let mut start = 0;
        // They lie ahead of `start`, the nearest last.
        let mut cuts = Vec::new();
        while start < batch.len() {
            let end = cuts.pop().unwrap_or_else(|| batch.len().min(start + self.stride()));
            let part = &mut batch[start..end];
            let fetches_all = part.len() == 1 || self.saw_stored || self.saw_stored_before;
            match (attempt(part, fetches_all)?, part) {
                (Ok(()), part) => {
                    self.note_written(part);
                    start = end;
                }
                (Err(WriteError::Refused(problem)), [pending]) => {
                    pending.result = RecordResult::refused(*problem);
                    self.note_rejected();
                    start = end;
                }
                (Err(WriteError::Refused(problem)), part) => {
                    self.saw_refusal = true;
                    match suspect(&problem.reason, part) {
                        Some(0) => cuts.push(start + 1),
                        Some(position) => cuts.extend([start + position + 1, start + position]),
                        None => cuts.extend([end, start.midpoint(end)]),
                    }
                }
                (Err(error), _) => return Err(error),
            }
        }
        Ok(())
    }

    /// About two gaps, since what lies behind a refused record is sent in vain.
    fn stride(&self) -> usize {
        (2 * self.average_gap.max(self.records_since_refusal)).max(1)
    }

    fn note_written(&mut self, part: &[PendingRecord<'_>]) {
        self.records_since_refusal += part.len();
        if part.iter().any(|pending| pending.result.has_problem(Code::Exists)) {
            self.saw_refusal = true;
            self.saw_stored = true;
        }
        self.saw_refusal |= part.iter().any(|pending| pending.result.has_problem(Code::Database));
    }

    fn note_rejected(&mut self) {
        self.saw_refusal = true;
        self.average_gap = (3 * self.average_gap + self.records_since_refusal + 1) / 4;
        self.records_since_refusal = 0;
    }
}

/// The one record that has more of a message's values than any other. A server may quote a refused row or key.
fn suspect(message: &str, part: &[PendingRecord<'_>]) -> Option<usize> {
    let quoted: HashSet<&str> = message.split(['(', ')', ',', '"']).skip(1).map(str::trim).collect();
    if quoted.is_empty() {
        return None;
    }
    let score = |PendingRecord { record, .. }: &PendingRecord<'_>| {
        let mut most = 0;
        record.row.walk(record.table, &mut |_, row| {
            let values = row.values.iter().flatten().filter(|value| !value.is_null());
            most = most.max(values.filter(|value| quoted.contains(&*value.to_text())).count());
        });
        most
    };
    let scores: Vec<usize> = part.iter().map(score).collect();
    let best = scores.iter().max()?;
    let first = scores.iter().position(|score| score == best)?;
    (!scores[first + 1..].contains(best)).then_some(first)
}
