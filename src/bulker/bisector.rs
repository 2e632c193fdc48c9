//! Finds the records that the database refuses, in few attempts.
//!
//! Everything here only chooses where a slice is cut. A record is rejected only when it has been refused alone.

use foldhash::HashSet;

use super::batch::BatchWriter;
use super::{PendingRecord, RecordResult, WriteError};
use crate::db::DbTransaction;
use crate::ledger::Counts;
use crate::model::Code;
use crate::plan::Record;

/// What a bulker has learnt from refusals.
#[derive(Default)]
pub struct Bisector {
    /// Whether the current commit has met a refusal.
    pub is_needed: bool,
    /// Whether INITIAL has met a stored record in the current commit, and in the one before.
    has_met_stored: [bool; 2],
    /// A moving average of the records from one refusal to the next, and the records since the last.
    gap: usize,
    since: usize,
}

impl Bisector {
    pub fn for_next_commit(self) -> Option<Self> {
        self.is_needed.then_some(Self { is_needed: false, has_met_stored: [false, self.has_met_stored[0]], ..self })
    }

    pub fn write(
        &mut self,
        writer: BatchWriter<'_>,
        tx: &mut DbTransaction<'_>,
        batch: &mut [PendingRecord<'_>],
        counts: &mut Counts,
    ) -> Result<(), WriteError> {
        // The cuts lie ahead of `start`, the nearest last.
        let (mut start, mut cuts) = (0, Vec::new());
        while start < batch.len() {
            let end = cuts.pop().unwrap_or_else(|| batch.len().min(start + self.stride()));
            let part = &mut batch[start..end];
            let looks_first = writer.looks_first || part.len() == 1 || self.has_met_stored.contains(&true);
            match (tx.savepoint(|tx| BatchWriter { looks_first, ..writer }.apply(tx, part))?, part) {
                (Ok(written), part) => {
                    counts.add(&written);
                    self.note_written(part);
                    start = end;
                }
                (Err(WriteError::Refused(problem)), [pending]) => {
                    pending.result = RecordResult::refused(*problem);
                    (self.is_needed, self.gap, self.since) = (true, (3 * self.gap + self.since + 1) / 4, 0);
                    start = end;
                }
                (Err(WriteError::Refused(problem)), part) => {
                    self.is_needed = true;
                    match suspect(&problem.reason, part) {
                        Some(0) => cuts.push(start + 1),
                        Some(position) => cuts.extend([start + position + 1, start + position]),
                        None => cuts.extend([end, start.midpoint(end)]),
                    }
                }
                (Err(write_error), _) => return Err(write_error),
            }
        }
        Ok(())
    }

    /// About two gaps, since what lies behind a refused record is sent in vain.
    fn stride(&self) -> usize {
        (2 * self.gap.max(self.since)).max(1)
    }

    fn note_written(&mut self, batch: &[PendingRecord<'_>]) {
        self.since += batch.len();
        if batch.iter().flat_map(|pending| &pending.result.problems).any(|problem| problem.code == Code::Exists) {
            (self.is_needed, self.has_met_stored[0]) = (true, true);
        }
    }
}

/// The one record that has more of a message's values than any other. PostgreSQL quotes a refused row or key.
fn suspect(message: &str, batch: &[PendingRecord<'_>]) -> Option<usize> {
    let quoted: HashSet<&str> = message.split(['(', ')', ',', '"']).skip(1).map(str::trim).collect();
    let likeness = |record: &Record| {
        let mut most = 0;
        record.row.walk(record.table, &mut |_, row| {
            let values = row.values.iter().flatten().filter(|value| !value.is_null());
            most = most.max(values.filter(|value| quoted.contains(&*value.to_text())).count());
        });
        most
    };
    let likenesses: Vec<usize> =
        batch.iter().filter(|_| !quoted.is_empty()).map(|pending| likeness(pending.record)).collect();
    let most = likenesses.iter().max()?;
    let mut likeliest = (0..).zip(&likenesses).filter(|(_, own)| *own == most).map(|(position, _)| position);
    likeliest.next().filter(|_| likeliest.next().is_none())
}
