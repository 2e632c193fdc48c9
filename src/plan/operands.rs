//! What an expression reads once the stored row is known: the fields of its row and of those above, as they would be stored.

use super::merged::Merge;
use super::{Planned, Planner, Row, StoredRow, compute};
use crate::descriptor::{Field, Table, TableId};
use crate::model::expression::{Expression, Input, Operand, operand};
use crate::model::{Code, Problem, Value};

/// A field of a row above, whose value the validator could not tell.
pub(super) struct InheritedValue {
    table: TableId,
    field: usize,
    value: Value,
}

impl Planner<'_> {
    /// Does the work on a row's lists, which see its final values.
    pub(super) fn below<T>(
        &mut self,
        id: TableId,
        merge: Merge<'_>,
        row: &Row,
        values: &[Option<Value>],
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let known = self.inherited.len();
        let fields = if row.lists.is_empty() { &[] } else { &*merge.table.fields };
        for (field, _) in
            fields.iter().enumerate().filter(|(index, it)| it.is_read_below && row.is_open(merge.table, *index))
        {
            let value = self.final_value(merge, row, values, field).filter(|it| row.values[field].as_ref() != Some(it));
            self.inherited.extend(value.map(|value| InheritedValue { table: id, field, value }));
        }
        let result = work(self);
        self.inherited.truncate(known);
        result
    }

    /// Whether the validator has computed a field, and all that it read is to be stored as it was.
    pub(super) fn is_computed(&self, merge: Merge<'_>, row: &Row, values: &[Option<Value>], index: usize) -> bool {
        let stays = |input: &Input| match *input {
            Input::Field { up: 0, field } | Input::Found { up: 0, field, .. } => {
                values[field].is_some() && values[field] == row.values[field]
            }
            Input::Field { up, field } | Input::Found { up, field, .. } => {
                self.inherited(merge.table, up, field).is_none()
            }
            _ => true,
        };
        row.values[index].is_some() && merge.table.fields[index].expressions().flat_map(|it| &it.inputs).all(stays)
    }

    /// Of a field whose expression has waited. None is absent.
    pub(super) fn compute_field(
        &self,
        merge: Merge<'_>,
        row: &Row,
        values: &[Option<Value>],
        index: usize,
    ) -> Planned<Option<Value>> {
        let Field { spec, limits, .. } = &merge.table.fields[index];
        let Some((expression, computation)) = spec.expression.as_ref().zip(row.computation(index)) else {
            return Ok(None);
        };
        self.check_lookups(merge, row, values, expression)?;
        let operands = self.operands(merge, row, values, expression, &computation.operands);
        compute(spec, operands, computation.texts.as_ref(), limits, &self.pipeline.source.value_format)
    }

    /// The validator's operands, with the stored row, and with the fields as they would be stored.
    pub(super) fn operands(
        &self,
        merge: Merge<'_>,
        row: &Row,
        values: &[Option<Value>],
        expression: &Expression,
        validated: &[Operand],
    ) -> Vec<Operand> {
        let merged = |(input, validated): (&Input, &Operand)| match *input {
            Input::Field { up: 0, field } => operand(&self.final_value(merge, row, values, field).unwrap_or_default()),
            Input::Field { up, field } => self.inherited(merge.table, up, field).map_or(validated.clone(), operand),
            Input::Stored(column) => stored_operand(merge.stored, column),
            _ => validated.clone(),
        };
        expression.inputs.iter().zip(validated).map(merged).collect()
    }

    /// A field that is not stored has no result to keep, so it is computed from those that are.
    fn final_value(&self, merge: Merge<'_>, row: &Row, values: &[Option<Value>], field: usize) -> Option<Value> {
        let is_uncomputed = values[field].is_none() && !merge.table.fields[field].stored;
        let computed = is_uncomputed.then(|| self.compute_field(merge, row, values, field).ok()?).flatten();
        let is_left_to_other_pass = values[field].is_none() && !merge.table.is_written_in(self.pass);
        let stored = merge.stored.filter(|_| is_left_to_other_pass).and_then(|stored| stored.values.get(field));
        computed.or_else(|| stored.or(merge.value(values, field)).cloned())
    }

    /// Only the validator reads the columns of a row that is looked up, and it has not seen a target that stays stored.
    fn check_lookups(
        &self,
        merge: Merge<'_>,
        row: &Row,
        values: &[Option<Value>],
        expression: &Expression,
    ) -> Planned<()> {
        for input in &expression.inputs {
            let Input::Found { up, field, .. } = *input else { continue };
            let kept = match up {
                0 => merge.value(values, field).filter(|&value| row.values[field].as_ref() != Some(value)),
                _ => self.inherited(merge.table, up, field),
            };
            if kept.is_some_and(|target| !target.is_null()) {
                let owner = self.ancestor(merge.table, up).map_or(merge.table, |id| &self.pipeline.tables[id]);
                let name = &owner.fields[field].name;
                let remedy = match owner.protected_fields.contains(&field) {
                    true => "give its stored target, or overwrite that".into(),
                    false => format!("give `{name}` too"),
                };
                let reason = format!(
                    "it needs a column of the row that `{name}` points at, which the record does not set; {remedy}"
                );
                return Err(Problem::new(Code::Missing, reason));
            }
        }
        Ok(())
    }

    fn inherited(&self, table: &Table, up: usize, field: usize) -> Option<&Value> {
        let owner = self.ancestor(table, up)?;
        self.inherited.iter().find(|it| (it.table, it.field) == (owner, field)).map(|it| &it.value)
    }

    fn ancestor(&self, table: &Table, up: usize) -> Option<TableId> {
        self.pipeline.lineage(table.parent?).nth(up.checked_sub(1)?)
    }
}

pub(super) fn stored_operand(stored: Option<&StoredRow>, column: Option<usize>) -> Operand {
    stored.map_or(Operand::UNDEFINED, |stored| column.map_or(true.into(), |column| operand(&stored.columns[column])))
}
