//! Deletes a row by a mark, and takes the mark off again.

use super::operands::stored_operand;
use super::{Action, Change, Planned, Planner, StoredRow, compute};
use crate::descriptor::{Field, Table, TableId, ValueSpec};
use crate::model::expression::{Input, Operand, operand, own_operand};
use crate::model::{Code, Notation, Problem, Value};

impl Planner<'_> {
    /// None if the row is deleted already.
    pub(super) fn plan_deletion<'a>(&self, id: TableId, stored: &'a StoredRow) -> Planned<Option<Change<'a>>> {
        let table = &self.pipeline.tables[id];
        let Some(soft_delete) = &table.soft_delete else { return Ok(Some(Change::new(id, Action::Delete { stored }))) };
        if table.is_soft_deleted(&stored.values) {
            return Ok(None);
        }
        let is_stamp = |(index, field): &(usize, &Field)| {
            let is_always_written = !field.is_insert_only() && !table.protected_fields.contains(index);
            field.is_stamp && field.reference.is_none() && !field.is_from_file() && is_always_written
        };
        let stamps =
            table.stored_fields().iter().enumerate().filter(is_stamp).map(|(index, field)| (index, &field.spec));
        let mut fields = Vec::new();
        for (index, spec) in [(soft_delete.field, &soft_delete.deleted)].into_iter().chain(stamps) {
            let field = &table.fields[index];
            let value = self.without_record(spec, field, stored).map_err(|it| it.at(&table.name, &field.name))?;
            if index == soft_delete.field && !value.as_ref().is_some_and(|value| table.marks_deletion(value)) {
                let reason = "`deleted` gives the value of a live row; give its parameter, or correct it";
                return Err(Problem::new(Code::Expression, reason).at(&table.name, &field.name));
            }
            fields.extend(value.filter(|value| !value.is_null()).map(|value| (index, value)));
        }
        Ok(Some(Change { is_soft_deletion: true, ..Change::new(id, Action::Update { stored, fields }) }))
    }

    /// The value of a specification that reads only parameters and the stored row.
    fn without_record(&self, spec: &ValueSpec, field: &Field, stored: &StoredRow) -> Planned<Option<Value>> {
        let format = &self.pipeline.source.value_format;
        let param = spec.param.as_ref().map(|name| self.pipeline.params[name].value.to_text()).unwrap_or_default();
        let Some(expression) = &spec.expression else {
            return spec.convert(&param, Notation::Plain, &field.limits, format);
        };
        let operands = expression.inputs.iter().map(|input| match input {
            Input::Own if !param.is_empty() => own_operand(&param, spec.kind, Notation::Plain, format),
            Input::Param(name) => operand(&self.pipeline.params[name].value),
            Input::Stored(column) => stored_operand(Some(stored), *column),
            _ => Operand::UNDEFINED,
        });
        compute(spec, operands.collect(), None, &field.limits, format)
    }
}

/// The change of a field that brings a deleted row back. None for any other row.
pub(super) fn restoration(table: &Table, stored: &StoredRow) -> Option<(usize, Value)> {
    let field = table.soft_delete.as_ref().filter(|_| table.is_soft_deleted(&stored.values))?.field;
    Some((field, table.fields[field].default_value().cloned().unwrap_or_default()))
}
