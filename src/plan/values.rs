//! A row's values as they would be stored, with the defaults and rules that apply to those.

use std::borrow::Cow;

use super::compute::failed;
use super::merged::Merge;
use super::{Deferred, Planned, Planner, Row, StoredRow};
use crate::descriptor::{Field, Pass, Rule, Table};
use crate::model::expression::{Input, Operand};
use crate::model::{Level, Mode, Problem, Value};

/// Which of a row's waiting rules are checked.
///
/// One that holds, or that reads `stored`, judges a change. So a row that stays as it is meets it.
#[derive(Clone, Copy)]
pub(super) enum Rules<'a> {
    /// Those that judge no change.
    Values,
    Insert,
    /// With the fields that change.
    Update(&'a [(usize, Value)]),
}

impl Rules<'_> {
    fn include(self, rule: &Rule, table: &Table) -> bool {
        let Rule { check, level, .. } = rule;
        let judges_change = check.reads_stored() || *level == Level::Hold;
        match self {
            Self::Values => !judges_change,
            Self::Insert => judges_change,
            // A value that was approved is not asked about again when another one changes.
            Self::Update(changed) => {
                let stays = |input: &Input| match *input {
                    Input::Field { up: 0, field } => {
                        table.fields[field].stored && changed.iter().all(|it| it.0 != field)
                    }
                    _ => matches!(input, Input::Param(_)),
                };
                judges_change && !(check.own_fields().next().is_some() && check.inputs.iter().all(stays))
            }
        }
    }
}

impl Planner<'_> {
    /// The fields whose value would change, each with the new one. `values` are the final ones.
    pub(super) fn changed_fields(
        &self,
        merge @ Merge { table, mode, .. }: Merge<'_>,
        row: &Row,
        values: &[Option<Value>],
        stored: &StoredRow,
    ) -> Vec<(usize, Value)> {
        let mut changed = Vec::new();
        for (index, (field, old)) in table.fields.iter().zip(&stored.values).enumerate() {
            let new = match values[index].as_ref() == Some(old) {
                true => self.takes_over(field, old, stored).then_some(old),
                false => merge.value(values, index).filter(|new| *new != old),
            };
            let Some(new) = new else { continue };
            // A row without a key may have been another row, so it has no reference to keep.
            let is_unresolved = row.is_unresolved(values, index) && !table.key.is_empty();
            let is_kept = (matches!(mode, Mode::Initial | Mode::Ignore) && !old.is_null()) || field.is_insert_only();
            // A change of a relation is one of its row, too.
            let is_stamped = field.is_stamp && table.is_written_in(Pass::Data) && values[index].is_some();
            let is_written = table.writes(field, self.pass) || (is_stamped && !table.protected_fields.contains(&index));
            if is_written && !table.key.contains(&index) && !is_unresolved && !is_kept {
                changed.push((index, new.clone()));
            }
        }
        changed
    }

    /// The row's values, with those that waited for the stored row. Fails if the result is not acceptable.
    pub(super) fn final_values<'a>(
        &mut self,
        merge @ Merge { table, .. }: Merge<'_>,
        row: &'a Row,
    ) -> Planned<Cow<'a, [Option<Value>]>> {
        let mut values = Cow::Borrowed(&*row.values);
        let is_written = table.is_written_in(self.pass);
        for &index in table.protected_fields.iter().filter(|&&index| !is_written || row.computation(index).is_none()) {
            self.protect(merge, row, index, &mut values);
        }
        if !is_written {
            return Ok(values);
        }
        for deferred in &row.deferred {
            let Deferred::Expression { field: index, .. } = *deferred else { continue };
            let Field { name, spec, .. } = &table.fields[index];
            let is_kept = spec.expression.as_ref().is_none_or(|expression| merge.keeps_result(expression, &values));
            if !is_kept && !self.is_computed(merge, row, &values, index) {
                let computed = self.compute_field(merge, row, &values, index);
                values.to_mut()[index] = computed.map_err(|problem| problem.at(&table.name, name).line(row.line))?;
            }
            if table.protected_fields.contains(&index) {
                self.protect(merge, row, index, &mut values);
            }
        }
        for (index, field) in table.fields.iter().enumerate().filter(|(_, field)| field.required) {
            let is_unresolved = self.pass == Pass::Relations && row.lookup_key(index).is_some();
            let is_left = || is_unresolved || (merge.stored.is_some() && field.is_insert_only());
            if merge.value(&values, index).is_some_and(Value::is_null) && !is_left() {
                return Err(Problem::missing().at(&table.name, &field.name).line(row.line));
            }
        }
        self.check_rules(merge, row, &values, Rules::Values)?;
        Ok(values)
    }

    pub(super) fn check_rules(
        &mut self,
        merge: Merge<'_>,
        row: &Row,
        values: &[Option<Value>],
        rules: Rules<'_>,
    ) -> Planned<()> {
        let table = merge.table;
        for deferred in row.deferred.iter().filter(|_| table.is_written_in(self.pass)) {
            let Deferred::Rule { rule, operands } = deferred else { continue };
            let rule = &table.rules[*rule];
            if !rules.include(rule, table) {
                continue;
            }
            // Like `required`, a rule that refuses holds for the stored values too, if it reads no others.
            let covers_stored = rule.level != Level::Warn && rule.check.own_fields().all(|it| table.fields[it].stored);
            if !covers_stored && merge.keeps_result(&rule.check, values) {
                continue;
            }
            match check_rule(table, rule, self.operands(merge, row, values, &rule.check, operands), row.line) {
                Err(problem) if problem.refuses() => return Err(problem),
                Err(warning) => self.warnings.push(*warning),
                Ok(()) => {}
            }
        }
        Ok(())
    }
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
