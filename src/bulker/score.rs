//! A commit's share of the scorecard.

use super::rows::ChangedRow;
use crate::descriptor::{Counter, Pass, Pipeline, Table, TableId};
use crate::ledger::Scorecard;
use crate::model::expression::{Input, Operand, operand};
use crate::model::{Mode, Value};
use crate::plan::{Record, Row};

/// The rows of a loaded record that a pass has stored, or found stored already.
pub fn loaded_rows<'r>(pipeline: &Pipeline, pass: Pass, record: &'r Record) -> Vec<(TableId, &'r Row)> {
    let mut loaded = Vec::new();
    let mut waiting = vec![(record.table, &record.row)];
    while let Some((table, row)) = waiting.pop() {
        if pipeline.tables[table].is_written_in(pass) {
            loaded.push((table, row));
        }
        for list in &row.lists {
            let is_loaded = |row: &&Row| !row.blank && row.mode.or(list.mode).is_none_or(Mode::stores);
            waiting.extend(list.rows.iter().filter(is_loaded).map(|row| (list.table, row)));
        }
    }
    loaded
}

/// Whether [`rows`] has anything to count.
pub fn counts_rows(pipeline: &Pipeline, pass: Pass) -> bool {
    let mut specs = pipeline.tables.iter().filter(|table| table.is_written_in(pass)).map(|table| &table.scorecard);
    specs.any(|spec| {
        !spec.distributions.is_empty() || spec.counters.iter().any(|(_, counter)| matches!(counter, Counter::Rows(_)))
    })
}

pub fn rows(pipeline: &Pipeline, pass: Pass, record: &Record, scorecard: &mut Scorecard) {
    for (table, row) in loaded_rows(pipeline, pass, record) {
        let table = &pipeline.tables[table];
        for &field in table.scorecard.distributions.iter().filter(|&&field| !row.value(field).is_null()) {
            let distribution = scorecard.distributions.entry(table.fields[field].name.clone()).or_default();
            distribution.add(&row.value(field).to_text(), 1);
        }
        for (name, counter) in &table.scorecard.counters {
            let Counter::Rows(condition) = counter else { continue };
            let operands = condition.inputs.iter().map(|input| match input {
                Input::Field { up: 0, field } => operand(row.value(*field)),
                Input::Param(name) => operand(&pipeline.params[name].value),
                _ => Operand::UNDEFINED,
            });
            let holds = condition.evaluate(operands.collect()).is_ok_and(|result| result.is_true());
            scorecard.counters.add(name, holds.into());
        }
    }
}

pub fn changes(table: &Table, pass: Pass, rows: &[ChangedRow<'_>], scorecard: &mut Scorecard) {
    let changes = || {
        rows.iter()
            .filter(|row| !row.is_deletion)
            .flat_map(|row| row.fields.iter().map(|(field, new)| (*field, &row.stored.values[*field], new)))
    };
    let mut counts = vec![0; table.fields.len()];
    // The relation pass fills a new record's references too, which is no change.
    for (field, ..) in changes().filter(|(_, old, _)| pass == table.pass || !old.is_null()) {
        counts[field] += 1;
    }
    for (field, count) in table.fields.iter().zip(counts).filter(|(field, count)| *count > 0 && !field.is_stamp) {
        scorecard.changes.add(&table.label(field), count);
    }
    for (name, counter) in &table.scorecard.counters {
        let Counter::Changes { field, from, to } = counter else { continue };
        let fits = |wanted: &Option<Value>, value: &Value| wanted.as_ref().is_none_or(|wanted| wanted == value);
        let matching = changes().filter(|(changed, old, new)| changed == field && fits(from, old) && fits(to, new));
        scorecard.counters.add(name, matching.count() as u64);
    }
}
