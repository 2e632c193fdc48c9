//! Boils any number of changes down to what a person can take in at a glance.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::common::{DbResult, Tally};
use crate::ledger::change::{HeldRecord, RecordChange};
use crate::ledger::journal::Action;
use crate::ledger::to_json;

const MAX_FIELDS: usize = 10;
/// So many for each field, so that stock cannot crowd out prices.
const MOVES_PER_FIELD: usize = 3;
/// Of a held run, so many each of the inserted, the updated and the deleted records.
const EXAMPLES_PER_ACTION: usize = 3;
const MAX_HELD_RECORDS: usize = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChangeSummary {
    /// The held records by reason.
    pub reasons: Tally,
    /// Those that change most come first.
    pub fields: Vec<FieldChanges>,
    /// The largest of each of those fields, by factor.
    pub moves: Vec<Move>,
    pub examples: Vec<HeldRecord>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FieldChanges {
    /// With its table.
    pub field: String,
    pub changed: u64,
    /// Those of them that become null.
    pub cleared: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Move {
    pub field: String,
    pub key: String,
    pub old: Json,
    pub new: Json,
    /// None from zero.
    pub percent: Option<f64>,
}

#[derive(Default)]
pub struct SummaryBuilder {
    summary: ChangeSummary,
    /// With each one's largest moves, and their sizes.
    fields: BTreeMap<String, (FieldChanges, Vec<(f64, Move)>)>,
}

impl ChangeSummary {
    /// Leaves out the examples for which the ledger has no room. The file of changes has them all.
    pub fn into_json_within(mut self, max_bytes: Option<usize>) -> DbResult<String> {
        loop {
            let json = to_json(&self)?;
            if max_bytes.is_none_or(|limit| json.len() <= limit) || self.examples.pop().is_none() {
                return Ok(json);
            }
        }
    }
}

impl SummaryBuilder {
    pub fn add(&mut self, record: &HeldRecord) {
        let HeldRecord { change, reasons } = record;
        let ChangeSummary { reasons: tally, examples, .. } = &mut self.summary;
        for reason in reasons {
            tally.add(reason, 1);
        }
        let has_room = match reasons.is_empty() {
            true => examples.iter().filter(|it| it.change.action == change.action).count() < EXAMPLES_PER_ACTION,
            false => examples.len() < MAX_HELD_RECORDS,
        };
        examples.extend(has_room.then(|| record.clone()));
        // The relation pass updates the rows of a new record too.
        for row in change.rows.iter().filter(|row| row.action == Action::Update && change.action == Action::Update) {
            for (name, cell) in &row.fields {
                self.add_cell(format!("{}.{name}", row.table), change, &cell["old"], &cell["new"]);
            }
        }
    }

    fn add_cell(&mut self, field: String, change: &RecordChange, old: &Json, new: &Json) {
        let (counts, moves) = self.fields.entry(field.clone()).or_default();
        counts.changed += 1;
        counts.cleared += u64::from(new.is_null());
        let Some((from, to)) = number(old).zip(number(new)) else { return };
        let factor = if from * to > 0.0 { (to / from).max(from / to) } else { f64::INFINITY };
        let rank = moves.partition_point(|(larger, _)| *larger >= factor);
        if rank < MOVES_PER_FIELD {
            let percent = (from != 0.0).then(|| ((to - from) / from.abs() * 1000.0).round() / 10.0);
            moves.insert(
                rank,
                (factor, Move { field, key: change.key.clone(), old: old.clone(), new: new.clone(), percent }),
            );
            moves.truncate(MOVES_PER_FIELD);
        }
    }

    pub fn finish(mut self) -> ChangeSummary {
        let mut fields = Vec::from_iter(self.fields);
        fields.sort_by_key(|(_, (counts, _))| Reverse(counts.changed));
        for (field, (counts, moves)) in fields.into_iter().take(MAX_FIELDS) {
            self.summary.fields.push(FieldChanges { field, ..counts });
            self.summary.moves.extend(moves.into_iter().map(|(_, largest)| largest));
        }
        self.summary
    }
}

/// A decimal is a text here.
fn number(value: &Json) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|number| number.is_finite())
}
