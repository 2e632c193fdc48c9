//! A row's values as they would be stored: absent keeps, empty clears, and defaults and rules apply to the result.

use std::borrow::Cow;

use super::{Deferred, Planned, Planner, Row, StoredRow};
use crate::descriptor::{ColumnDefault, Field, Pass, Rule, Table, ValueSpec};
use crate::model::expression::{Expression, Input, Operand, is_number, operand, result_text};
use crate::model::{Code, ColumnLimits, Level, Mode, Notation, Problem, Value, ValueError, ValueFormat};

/// What a new row gets for a field. None leaves it to the database.
pub fn inserted_value<'a>(field: &'a Field, given: &'a Option<Value>) -> Option<&'a Value> {
    given.as_ref().or(field.spec.default.as_ref()).or(match &field.column_default {
        ColumnDefault::Constant(value) => Some(value),
        ColumnDefault::Computed => None,
    })
}

/// How an incoming row's values combine with the stored ones.
struct Merge<'a> {
    table: &'a Table,
    mode: Mode,
    stored: Option<&'a StoredRow>,
}

impl Merge<'_> {
    /// What a field would hold. None if only the database can tell.
    fn value<'a>(&'a self, given: &'a [Option<Value>], field: usize) -> Option<&'a Value> {
        let stored = self.stored.and_then(|stored| stored.values.get(field));
        match (&given[field], stored) {
            (None, Some(stored)) if self.mode != Mode::Replace => Some(stored),
            (given, _) => inserted_value(&self.table.fields[field], given).or(stored),
        }
    }

    /// An update that gives none of an expression's fields leaves its result as it is.
    fn keeps_result(&self, expression: &Expression, given: &[Option<Value>]) -> bool {
        let is_update = self.stored.is_some() && self.mode != Mode::Replace;
        is_update && !expression.reads_own() && expression.own_fields().all(|field| given[field].is_none())
    }

    /// The validator's operands, with the row's own fields as they would be stored.
    fn operands(&self, expression: &Expression, validated: &[Operand], given: &[Option<Value>]) -> Vec<Operand> {
        let merged = |(input, validated): (&Input, &Operand)| match *input {
            Input::Field { up: 0, field } => self.value(given, field).map_or(Operand::UNDEFINED, operand),
            _ => validated.clone(),
        };
        expression.inputs.iter().zip(validated).map(merged).collect()
    }
}

impl Planner<'_> {
    /// The fields whose value would change, each with the new one.
    pub(super) fn changed_fields(
        &mut self,
        table: &Table,
        mode: Mode,
        row: &Row,
        stored: &StoredRow,
    ) -> Planned<Vec<(usize, Value)>> {
        let values = self.final_values(table, mode, row, Some(stored))?;
        let merge = Merge { table, mode, stored: Some(stored) };
        let mut changed = Vec::new();
        for (index, (field, old)) in table.fields.iter().zip(&stored.values).enumerate() {
            if values[index].as_ref() == Some(old) {
                continue;
            }
            let Some(new) = merge.value(&values, index).filter(|new| *new != old) else { continue };
            let is_unresolved = values[index].is_none() && row.lookup_key(index).is_some();
            let is_kept = matches!(mode, Mode::Initial | Mode::Ignore) && !old.is_null();
            if table.writes(field, self.pass) && !table.key.contains(&index) && !is_unresolved && !is_kept {
                changed.push((index, new.clone()));
            }
        }
        Ok(changed)
    }

    /// The row's values, with those that waited for the stored row. Fails if the result is not acceptable.
    pub(super) fn final_values<'a>(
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
        let merge = Merge { table, mode, stored };
        for deferred in &row.deferred {
            let Deferred::Expression { field: index, operands } = deferred else { continue };
            let Field { name, spec, limits, .. } = &table.fields[*index];
            let Some(expression) = &spec.expression else { continue };
            if !merge.keeps_result(expression, &values) {
                let operands = merge.operands(expression, operands, &values);
                let computed = compute(spec, operands, Notation::Written, limits, &self.pipeline.source.value_format);
                values.to_mut()[*index] = computed.map_err(|problem| problem.at(&table.name, name).line(row.line))?;
            }
        }
        for (index, field) in table.fields.iter().enumerate().filter(|(_, field)| field.required) {
            let is_unresolved = self.pass == Pass::Relations && row.lookup_key(index).is_some();
            if merge.value(&values, index).is_some_and(Value::is_null) && !is_unresolved {
                return Err(Problem::missing().at(&table.name, &field.name).line(row.line));
            }
        }
        for deferred in &row.deferred {
            let Deferred::Rule { rule, operands } = deferred else { continue };
            let rule = &table.rules[*rule];
            // Like `required`, a rule that refuses holds for the stored values too, if it reads no others.
            let covers_stored = rule.level != Level::Warn && rule.check.own_fields().all(|it| table.fields[it].stored);
            if !covers_stored && merge.keeps_result(&rule.check, &values) {
                continue;
            }
            match check_rule(table, rule, merge.operands(&rule.check, operands, &values), row.line) {
                Err(problem) if problem.refuses() => return Err(problem),
                Err(warning) => self.warnings.push(*warning),
                Ok(()) => {}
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
    let notation = if result.as_ref().is_ok_and(is_number) { Notation::Plain } else { notation };
    let text = match result.and_then(|result| result_text(&result, spec.kind)) {
        Ok(None) if lacks_input && expression.reads_own() => Some(String::new()),
        result => result.map_err(|error| failed(expression, &error))?,
    };
    text.map_or(Ok(None), |text| spec.convert(text.trim(), notation, limits, value_format))
}

pub fn check_rule(table: &Table, rule: &Rule, operands: Vec<Operand>, line: u32) -> Planned<()> {
    let first_field = rule.check.inputs.iter().zip(&operands).find_map(|(input, operand)| match input {
        Input::Field { up: 0, field } => Some((table.fields[*field].name.as_str(), operand.clone())),
        _ => None,
    });
    let problem = match rule.check.evaluate(operands) {
        Ok(holds) if holds.is_true() => return Ok(()),
        Err(error) => failed(&rule.check, &error),
        Ok(_) => Problem::new(rule.code, &rule.message),
    };
    let (field, value) = first_field.unwrap_or_default();
    Err(problem.level(rule.level).at(&table.name, field).value(&value.to_string()).line(line))
}

fn failed(expression: &Expression, error: &str) -> Box<Problem> {
    Problem::new(Code::Expression, expression.failure(error))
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
        let invalid = |error| Problem::invalid(&error, text);
        let value = value_format.read(self.kind, text, notation).map_err(invalid)?;
        limits.check(&value).map_err(invalid)?;
        let is_retyped = limits.retypes_text && matches!(value, Value::Integer(_)) && value.to_text() != text;
        if is_retyped { Err(invalid(ValueError::Retyped)) } else { Ok(Some(value)) }
    }
}
