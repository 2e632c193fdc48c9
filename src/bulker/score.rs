//! A commit's share of the scorecard.

use super::Work;
use super::write::ChangedRow;
use crate::descriptor::{Counter, Pass, Table, TableId};
use crate::ledger::Scorecard;
use crate::model::expression::{Input, Operand, operand};
use crate::model::{Mode, Value};
use crate::plan::{Record, Row};

impl Work<'_> {
    /// Visits the rows of a loaded record that this pass has stored, or found stored already.
    pub(super) fn each_loaded_row<'r>(&self, record: &'r Record, mut visit: impl FnMut(TableId, &'r Row)) {
        let mut waiting = vec![(record.table, &record.row)];
        while let Some((table, row)) = waiting.pop() {
            if self.pipeline.tables[table].is_written_in(self.pass) {
                visit(table, row);
            }
            for list in &row.lists {
                let is_loaded = |row: &&Row| !row.blank && row.mode.or(list.mode).is_none_or(Mode::stores);
                waiting.extend(list.rows.iter().filter(is_loaded).map(|row| (list.table, row)));
            }
        }
    }

    pub(super) fn counts_rows(&self) -> bool {
        let counts = |table: &Table| {
            !table.scorecard.distributions.is_empty()
                || table.scorecard.counters.iter().any(|(_, counter)| matches!(counter, Counter::Rows(_)))
        };
        self.pipeline.tables.iter().any(|table| table.is_written_in(self.pass) && counts(table))
    }

    pub(super) fn score_rows(&self, record: &Record, scorecard: &mut Scorecard) {
        self.each_loaded_row(record, |table, row| {
            let table = &self.pipeline.tables[table];
            for &field in table.scorecard.distributions.iter().filter(|&&field| !row.value(field).is_null()) {
                scorecard
                    .distributions
                    .entry(table.fields[field].name.clone())
                    .or_default()
                    .add(&row.value(field).to_text(), 1);
            }
            for (name, counter) in &table.scorecard.counters {
                let Counter::Rows(condition) = counter else { continue };
                let operands = condition.inputs.iter().map(|input| match input {
                    Input::Field { up: 0, field } => operand(row.value(*field)),
                    Input::Param(name) => operand(&self.pipeline.params[name].value),
                    _ => Operand::UNDEFINED,
                });
                scorecard
                    .counters
                    .add(name, condition.evaluate(operands.collect()).is_ok_and(|holds| holds.is_true()).into());
            }
        });
    }
}

pub fn score_changes(table: &Table, pass: Pass, rows: &[ChangedRow<'_>], scorecard: &mut Scorecard) {
    let changes = || {
        rows.iter().flat_map(|ChangedRow { stored, fields, .. }| {
            fields.iter().map(|(field, new)| (*field, &stored.values[*field], new))
        })
    };
    let mut counts = vec![0; table.fields.len()];
    // The relation pass fills a new record's references too, which is no change.
    changes().filter(|(_, old, _)| pass == table.pass || !old.is_null()).for_each(|(field, ..)| counts[field] += 1);
    for (field, count) in table.fields.iter().zip(counts).filter(|(field, count)| *count > 0 && !field.is_stamp) {
        scorecard.changes.add(&field.label.clone().unwrap_or_else(|| format!("{}.{}", table.name, field.name)), count);
    }
    for (name, counter) in &table.scorecard.counters {
        let Counter::Changes { field, from, to } = counter else { continue };
        let fits = |wanted: &Option<Value>, value: &Value| wanted.as_ref().is_none_or(|wanted| wanted == value);
        scorecard.counters.add(
            name,
            changes().filter(|(own, old, new)| own == field && fits(from, old) && fits(to, new)).count() as u64,
        );
    }
}
