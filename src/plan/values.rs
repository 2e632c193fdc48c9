//! A row's values as they would be stored: absent keeps, empty clears, and defaults and rules apply to the result.

use std::borrow::Cow;

use super::{Deferred, Mode, Planned, Planner, Row, StoredRow};
use crate::descriptor::{ColumnDefault, Field, Pass, Rule, Table, ValueSpec};
use crate::model::expression::{Expression, Input, Operand, operand, result_text};
use crate::model::{Code, ColumnLimits, Level, NULL, Notation, Problem, Value, ValueError, ValueFormat};

/// What a new row gets for a field. None leaves it to the database.
pub fn inserted_value<'a>(field: &'a Field, given: &'a Option<Value>) -> Option<&'a Value> {
    given.as_ref().or(field.spec.default.as_ref()).or(match &field.column_default {
        ColumnDefault::Constant(value) => Some(value),
        ColumnDefault::Computed => None,
    })
}

/// What a field would hold. None if only the database can tell.
fn resulting<'a>(
    field: &'a Field,
    given: &'a Option<Value>,
    mode: Mode,
    stored: Option<&'a Value>,
) -> Option<&'a Value> {
    match (given, stored) {
        (None, Some(stored)) if mode != Mode::Replace => Some(stored),
        _ => inserted_value(field, given).or(stored),
    }
}

impl Planner<'_> {
    /// The fields whose value would change.
    pub(super) fn differences(
        &mut self,
        table: &Table,
        mode: Mode,
        row: &Row,
        stored: &StoredRow,
    ) -> Planned<Vec<(usize, Value)>> {
        let values = self.complete(table, mode, row, Some(stored))?;
        let mut differences = Vec::new();
        for (index, (field, old)) in table.fields.iter().zip(&stored.values).enumerate() {
            let Some(new) = resulting(field, &values[index], mode, Some(old)).filter(|new| *new != old) else {
                continue;
            };
            let unresolved = values[index].is_none() && row.lookup_key(index).is_some();
            let only_adds = matches!(mode, Mode::Initial | Mode::Ignore) && !old.is_null();
            if table.writes(field, self.pass) && !table.key.contains(&index) && !unresolved && !only_adds {
                differences.push((index, new.clone()));
            }
        }
        Ok(differences)
    }

    /// The row's values, with those that waited for the stored row. Fails if the result is not acceptable.
    pub(super) fn complete<'a>(
        &mut self,
        table: &Table,
        mode: Mode,
        row: &'a Row,
        stored: Option<&StoredRow>,
    ) -> Planned<Cow<'a, [Option<Value>]>> {
        let mut values = Cow::Borrowed(&*row.values);
        if !table.is_written_in(self.pass) {
            return Ok(values);
        }
        let old = |field: usize| stored.and_then(|stored| stored.values.get(field));
        let updates = stored.is_some() && mode != Mode::Replace;
        // An update that gives none of an expression's fields leaves its result as it is.
        let inputs = |expression: &Expression, operands: &[Operand], values: &[Option<Value>], is_due: bool| {
            let current = |(input, given): (&Input, &Operand)| match *input {
                Input::Field { up: 0, field } => resulting(&table.fields[field], &values[field], mode, old(field))
                    .map_or(Operand::UNDEFINED, operand),
                _ => given.clone(),
            };
            let untouched =
                !expression.inputs.contains(&Input::Own) && expression.own_fields().all(|f| values[f].is_none());
            (is_due || !(updates && untouched)).then(|| expression.inputs.iter().zip(operands).map(current).collect())
        };
        for deferred in &row.deferred {
            let Deferred::Expression { field: index, operands } = deferred else { continue };
            let field = &table.fields[*index];
            let Some(operands) = field.spec.expression.as_ref().and_then(|e| inputs(e, operands, &values, false))
            else {
                continue;
            };
            let computed =
                compute(&field.spec, operands, Notation::Written, &field.limits, &self.pipeline.source.value_format);
            values.to_mut()[*index] =
                computed.map_err(|problem| problem.at(&table.name, &field.name).line(row.line))?;
        }
        for (index, field) in table.fields.iter().enumerate().filter(|(_, field)| field.required) {
            let is_unresolved = self.pass == Pass::Relations && row.lookup_key(index).is_some();
            if resulting(field, &values[index], mode, old(index)).is_some_and(|value| value == &NULL) && !is_unresolved
            {
                return Err(Problem::missing().at(&table.name, &field.name).line(row.line));
            }
        }
        for deferred in &row.deferred {
            let Deferred::Rule { rule, operands } = deferred else { continue };
            let rule = &table.rules[*rule];
            // Like `required`, a rule that refuses holds for the stored values too, if it reads no others.
            let is_due = rule.level != Level::Warn && rule.check.own_fields().all(|field| table.fields[field].stored);
            match inputs(&rule.check, operands, &values, is_due)
                .map(|operands| check_rule(table, rule, operands, row.line))
            {
                Some(Err(problem)) if problem.refuses() => return Err(problem),
                Some(Err(warning)) => self.warnings.push(*warning),
                _ => {}
            }
        }
        Ok(values)
    }
}

/// The value of a specification's expression. None is absent.
pub fn compute(
    spec: &ValueSpec,
    operands: Vec<Operand>,
    notation: Notation,
    limits: &ColumnLimits,
    value_format: &ValueFormat,
) -> Planned<Option<Value>> {
    let Some(expression) = &spec.expression else { return Ok(None) };
    let lacks_input = operands.iter().any(Operand::is_undefined);
    let result = expression.evaluate(operands);
    let notation = if result.as_ref().is_ok_and(Operand::is_number) { Notation::Plain } else { notation };
    let text = match result.and_then(|result| result_text(&result, spec.kind)) {
        // Arithmetic on null gives null, as in SQL.
        Err(_) if lacks_input => Some(String::new()),
        Ok(None) if lacks_input && expression.inputs.contains(&Input::Own) => Some(String::new()),
        result => result.map_err(|error| failed(expression, &error))?,
    };
    text.map_or(Ok(None), |text| spec.convert(text.trim(), notation, limits, value_format))
}

pub fn check_rule(table: &Table, rule: &Rule, operands: Vec<Operand>, line: u32) -> Planned<()> {
    let inputs = rule.check.inputs.iter().zip(&operands);
    let first_field = inputs.into_iter().find_map(|(input, operand)| match input {
        Input::Field { up: 0, field } => Some((table.fields[*field].name.as_str(), operand.clone())),
        _ => None,
    });
    let lacks_input = operands.iter().any(Operand::is_undefined);
    let problem = match rule.check.evaluate(operands) {
        Ok(holds) if holds.is_true() => return Ok(()),
        Err(error) if !lacks_input => failed(&rule.check, &error),
        _ => Problem::new(rule.code, &rule.message),
    };
    let (field, value) = first_field.unwrap_or_default();
    Err(problem.level(rule.level).at(&table.name, field).value(&value.to_string()).line(line))
}

fn failed(expression: &Expression, error: &str) -> Box<Problem> {
    Problem::new(
        Code::Expression,
        format!("`{}` fails: {error}; correct the values or the expression", expression.text),
    )
}

impl ValueSpec {
    /// Converts trimmed text. Empty is null, or the default, or absent under `empty = "keep"`.
    pub fn convert(
        &self,
        text: &str,
        notation: Notation,
        limits: &ColumnLimits,
        value_format: &ValueFormat,
    ) -> Planned<Option<Value>> {
        if text.is_empty() {
            return Ok((!self.keep_empty).then(|| self.default.clone().unwrap_or(Value::Null)));
        }
        let value = value_format.read(self.kind, text, notation).and_then(|value| limits.check(&value).map(|()| value));
        let is_retyped =
            |value: &Value| limits.retypes_text && matches!(value, Value::Integer(_)) && value.to_text() != text;
        let value = value.and_then(|value| if is_retyped(&value) { Err(ValueError::Retyped) } else { Ok(value) });
        value.map(Some).map_err(|fault| Problem::invalid(&fault, text))
    }
}
