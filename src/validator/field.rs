//! Gives one field its value: from paths, a parameter, an expression or a reference.

use std::borrow::Cow;

use super::row::{Draft, Mapper};
use crate::descriptor::{Field, Missing, Reference, Spec, Timing};
use crate::model::expression::{Expression, Input, Operand, operand};
use crate::model::path::Found;
use crate::model::tree::Content;
use crate::model::{Key, Limits, Notation, Problem, Value};
use crate::plan::{Match, Pending, compute, no_single_match};

/// What the file itself says for a specification.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Said {
    /// The value comes from elsewhere.
    NotAsked,
    Nothing,
    Empty,
    Value,
}

pub struct Reading {
    /// None is absent.
    pub value: Option<Value>,
    pub said: Said,
    /// The operands of an expression that has to wait for the stored row.
    pub waiting: Option<Vec<Operand>>,
}

impl Mapper<'_, '_> {
    pub(super) fn field(&mut self, index: usize, draft: &mut Draft<'_, '_>) -> Result<Said, Box<Problem>> {
        let field = &draft.table.fields[index];
        if let Some(reference) = &field.reference {
            return self.reference(index, field, reference, draft);
        }
        let Reading { value, said, waiting } =
            self.read(&field.spec, &field.limits, draft, !draft.table.key.contains(&index))?;
        draft.row.values[index] = value;
        draft.row.pending.extend(waiting.map(|operands| Pending::Expression { field: index, operands }));
        Ok(said)
    }

    pub(super) fn read(
        &self,
        spec: &Spec,
        limits: &Limits,
        draft: &Draft<'_, '_>,
        may_wait: bool,
    ) -> Result<Reading, Box<Problem>> {
        // Every path is followed, so that none of them is listed as unread.
        let found = spec.paths.iter().filter_map(|path| path.find(draft.node));
        let found = found.reduce(|first, next| if first.text.is_empty() { next } else { first });
        let (said, line) = match &found {
            _ if spec.paths.is_empty() => (Said::NotAsked, draft.row.line),
            None => (Said::Nothing, draft.row.line),
            Some(Found { text, node }) => (if text.is_empty() { Said::Empty } else { Said::Value }, node.line()),
        };
        let notation =
            found.as_ref().filter(|_| said == Said::Value).map_or(Notation::Plain, |found| found.node.notation());
        let is_heading = found.as_ref().is_some_and(|found| found.node.content() == Content::Heading);
        let param = spec.param.as_ref().filter(|_| said != Said::Value).map(|name| &self.pipeline.params[name].value);
        let text: Option<Cow<'_, str>> =
            param.filter(|value| !value.is_null()).map(Value::to_text).or(found.map(|found| found.text));
        let spelling = &self.pipeline.source.spelling;
        let value = match (&spec.expression, text) {
            (None, text) => text.map_or(Ok(None), |text| spec.convert(&text, notation, limits, spelling)),
            (Some(_), None) if said == Said::Nothing => Ok(None),
            (Some(_), Some(text)) if text.is_empty() && spec.keep_empty => Ok(None),
            (Some(expression), text) => {
                let operands = self.operands(expression, text.as_deref(), draft);
                if may_wait && draft.lacks_input(expression) {
                    return Ok(Reading { value: None, said, waiting: Some(operands) });
                }
                compute(spec, operands, notation, limits, spelling).map_err(|problem| match text {
                    Some(text) if problem.value.is_empty() => problem.value(&text),
                    _ => problem,
                })
            }
        };
        let said = if is_heading { Said::NotAsked } else { said };
        Ok(Reading { value: value.map_err(|problem| problem.line(line))?, said, waiting: None })
    }

    pub(super) fn operands(&self, expression: &Expression, own: Option<&str>, draft: &Draft<'_, '_>) -> Vec<Operand> {
        let of = |input: &Input| match *input {
            Input::Own => own.filter(|text| !text.is_empty()).map(Operand::from),
            Input::Param(ref name) => Some(operand(&self.pipeline.params[name].value)),
            Input::Field { up, field } => {
                let owner = draft.ancestor(up)?;
                owner.row.values[field].as_ref().or(owner.table.fields[field].spec.default.as_ref()).map(operand)
            }
            Input::Found { up, field, column } => {
                let (_, found) = draft.ancestor(up)?.found.iter().find(|(lookup, _)| *lookup == field)?;
                found.get(1 + column).map(operand)
            }
        };
        expression.inputs.iter().map(|input| of(input).unwrap_or_default()).collect()
    }

    fn reference(
        &mut self,
        index: usize,
        field: &Field,
        reference: &Reference,
        draft: &mut Draft<'_, '_>,
    ) -> Result<Said, Box<Problem>> {
        let (mut probe, mut said) = (Key::new(), Said::NotAsked);
        for (_, spec) in &reference.matches {
            let reading = self.read(spec, &Limits::default(), draft, false)?;
            let reads_fields =
                spec.expression.as_ref().filter(|e| e.inputs.iter().any(|i| !matches!(i, Input::Param(_))));
            said = said.max(match (reads_fields, &reading.value) {
                (Some(expression), _) if reading.said == Said::NotAsked && draft.lacks_all_input(expression) => {
                    Said::Nothing
                }
                (Some(_), None) => Said::Nothing,
                (Some(_), Some(Value::Null)) => Said::Empty,
                (Some(_), Some(_)) => Said::Value,
                (None, _) => reading.said,
            });
            probe.push(reading.value.or_else(|| spec.default.clone()).unwrap_or(Value::Null));
        }
        let value = &mut draft.row.values[index];
        match said {
            Said::Nothing => {}
            Said::Empty => *value = (!field.spec.keep_empty).then_some(Value::Null),
            _ if reference.timing != Timing::Validator => {
                draft.row.pending.push(Pending::Reference { field: index, probe })
            }
            _ => match self.lookups.get(reference.index, &probe) {
                Some(Match::One(found)) => {
                    *value = found.first().cloned();
                    draft.found.push((index, found.clone()));
                }
                Some(found) => {
                    *value = (reference.missing == Missing::Null).then_some(Value::Null);
                    no_single_match(reference, &probe, found).map_or(Ok(()), Err)?;
                }
                None => {}
            },
        }
        Ok(said)
    }
}
