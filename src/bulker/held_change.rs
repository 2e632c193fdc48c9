//! Describes a change that is not written, as history would if it were.

use serde_json::{Map, Value as Json};

use super::rows::is_placeholder;
use crate::common::DbResult;
use crate::db::{BoundPipeline, DbTransaction};
use crate::descriptor::Field;
use crate::ledger::change::{RecordChange, RowChange, value_to_json};
use crate::ledger::journal;
use crate::model::{NULL, Outcome, Value};
use crate::plan::{Action, Change, Record, inserted_value, join};

pub fn describe(
    pipeline: &BoundPipeline,
    tx: &mut DbTransaction<'_>,
    record: &Record,
    change: &Change<'_>,
    inputs: &[String],
) -> DbResult<RecordChange> {
    let mut changes = Vec::new();
    change.walk(&mut |change| changes.push(change));
    let mut rows = Vec::new();
    for change in changes {
        rows.push(describe_row(pipeline, tx, change)?);
    }
    rows.retain(|row| row.action != journal::Action::Update || !row.fields.is_empty());
    Ok(RecordChange {
        file: inputs.get(record.position.file as usize).cloned(),
        line: Some(record.position.line),
        table: pipeline.tables[record.table].into.to_string(),
        key: record.key_text(pipeline),
        action: action(change),
        fields: rows.iter().map(|row| row.fields.len()).sum(),
        rows,
    })
}

fn describe_row(pipeline: &BoundPipeline, tx: &mut DbTransaction<'_>, change: &Change<'_>) -> DbResult<RowChange> {
    let table = &pipeline.tables[change.table];
    let fields = table.stored_fields();
    let known: Vec<&Value> = match &change.action {
        Action::Insert { values, .. } => {
            fields.iter().zip(&**values).map(|(field, given)| inserted_value(field, given).unwrap_or(&NULL)).collect()
        }
        Action::Update { stored, .. } | Action::Delete { stored } => stored.values.iter().collect(),
    };
    let is_value =
        |(field, value): &(usize, &&Value)| !value.is_null() && (table.parent.is_none() || !table.key.contains(field));
    let values = known.iter().enumerate().filter(is_value);
    let cells: Vec<(usize, &Value, &Value)> = match &change.action {
        Action::Insert { .. } => values.map(|(field, new)| (field, &NULL, *new)).collect(),
        Action::Update { fields, .. } if !change.is_soft_deletion => {
            fields.iter().map(|(field, new)| (*field, known[*field], new)).collect()
        }
        Action::Update { .. } | Action::Delete { .. } => values.map(|(field, old)| (field, *old, &NULL)).collect(),
    };
    let mut row = RowChange {
        table: table.into.to_string(),
        action: action(change),
        key: Map::new(),
        count: 1,
        fields: Map::new(),
    };
    for &field in table.key.iter().filter(|&&field| table.parent.is_some() && !known[field].is_null()) {
        row.key.insert(fields[field].name.clone(), label(pipeline, tx, &fields[field], known[field])?);
    }
    for (field, old, new) in cells.into_iter().filter(|(field, ..)| table.new_id != Some(*field)) {
        let field = &fields[field];
        row.set(&field.name, label(pipeline, tx, field, old)?, label(pipeline, tx, field, new)?);
    }
    Ok(row)
}

fn action(change: &Change<'_>) -> journal::Action {
    match change.outcome() {
        Outcome::Inserted => journal::Action::Insert,
        Outcome::Deleted => journal::Action::Delete,
        _ => journal::Action::Update,
    }
}

/// A reference is shown by what it matches on.
fn label(pipeline: &BoundPipeline, tx: &mut DbTransaction<'_>, field: &Field, value: &Value) -> DbResult<Json> {
    let target = field.reference.as_ref().and_then(|reference| pipeline.schema.targets[reference.index].as_ref());
    let Some(target) = target.filter(|_| !value.is_null()) else { return Ok(value_to_json(value)) };
    if is_placeholder(value) {
        return Ok("(a new row)".into());
    }
    let mut label = format!("#{value}");
    let db_table = &pipeline.schema.db_tables[target.db_table];
    tx.fetch(db_table, &target.select[..1], &[value], &target.matches, &mut |_, key| label = join(&key))?;
    Ok(label.into())
}
