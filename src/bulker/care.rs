//! Finds the records that the database refuses, in few attempts.
//!
//! Everything here only chooses where a slice is cut. A record is rejected only when it has been refused alone.

use foldhash::HashSet;

use super::slice::Slice;
use super::{Setback, Task, Verdict};
use crate::db::Store;
use crate::ledger::Counts;
use crate::model::Code;
use crate::plan::Record;

/// What a bulker has learnt from refusals.
#[derive(Default)]
pub struct Care {
    /// Whether the current commit has met a refusal.
    pub is_needed: bool,
    /// Whether INITIAL has met a stored record in the current commit, and in the one before.
    has_met_stored: [bool; 2],
    /// A moving average of the records from one refusal to the next, and the records since the last.
    gap: usize,
    since: usize,
}

impl Care {
    pub fn for_next_commit(self) -> Option<Self> {
        self.is_needed.then_some(Self { is_needed: false, has_met_stored: [false, self.has_met_stored[0]], ..self })
    }

    pub fn write(
        &mut self,
        slice: Slice<'_>,
        store: &mut Store<'_>,
        tasks: &mut [Task<'_>],
        counts: &mut Counts,
    ) -> Result<(), Setback> {
        // The cuts lie ahead of `start`, the nearest last.
        let (mut start, mut cuts) = (0, Vec::new());
        while start < tasks.len() {
            let end = cuts.pop().unwrap_or_else(|| tasks.len().min(start + self.stride()));
            let part = &mut tasks[start..end];
            let looks_first = slice.looks_first || part.len() == 1 || self.has_met_stored.contains(&true);
            match (store.savepoint(|store| Slice { looks_first, ..slice }.apply(store, part))?, part) {
                (Ok(written), part) => {
                    counts.add(&written);
                    self.note_written(part);
                    start = end;
                }
                (Err(Setback::Refused(problem)), [task]) => {
                    task.verdict = Verdict::refused(*problem);
                    (self.is_needed, self.gap, self.since) = (true, (3 * self.gap + self.since + 1) / 4, 0);
                    start = end;
                }
                (Err(Setback::Refused(problem)), part) => {
                    self.is_needed = true;
                    match suspect(&problem.reason, part) {
                        Some(0) => cuts.push(start + 1),
                        Some(position) => cuts.extend([start + position + 1, start + position]),
                        None => cuts.extend([end, start.midpoint(end)]),
                    }
                }
                (Err(setback), _) => return Err(setback),
            }
        }
        Ok(())
    }

    /// About two gaps, since what lies behind a refused record is sent in vain.
    fn stride(&self) -> usize {
        (2 * self.gap.max(self.since)).max(1)
    }

    fn note_written(&mut self, tasks: &[Task<'_>]) {
        self.since += tasks.len();
        if tasks.iter().flat_map(|task| &task.verdict.problems).any(|problem| problem.code == Code::Exists) {
            (self.is_needed, self.has_met_stored[0]) = (true, true);
        }
    }
}

/// The one record that has more of a message's values than any other. PostgreSQL quotes a refused row or key.
fn suspect(message: &str, tasks: &[Task<'_>]) -> Option<usize> {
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
        tasks.iter().filter(|_| !quoted.is_empty()).map(|task| likeness(task.record)).collect();
    let most = likenesses.iter().max()?;
    let mut likeliest = (0..).zip(&likenesses).filter(|(_, own)| *own == most).map(|(position, _)| position);
    likeliest.next().filter(|_| likeliest.next().is_none())
}
