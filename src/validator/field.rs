//! Gives one field its value: from paths, a parameter, an expression or a reference.

use std::borrow::Cow;

use super::row::{RowBuilder, RowMapper};
use crate::descriptor::{Field, OnMissing, Reference, ResolvedBy, ValueSpec};
use crate::model::expression::{Expression, Input, Operand, operand};
use crate::model::path::PathMatch;
use crate::model::tree::Content;
use crate::model::{ColumnLimits, Key, Notation, Problem, Value};
use crate::plan::{Deferred, Match, compute, no_single_match};

/// What the file itself says for a specification.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    /// The value comes from elsewhere.
    NotAsked,
    Nothing,
    Empty,
    Value,
}

pub struct FieldValue {
    /// None is absent.
    pub value: Option<Value>,
    pub presence: Presence,
    /// The operands of an expression that has to wait for the stored row.
    pub waiting: Option<Vec<Operand>>,
}

impl RowMapper<'_, '_> {
    pub(super) fn field(&mut self, index: usize, builder: &mut RowBuilder<'_, '_>) -> Result<Presence, Box<Problem>> {
        let field = &builder.table.fields[index];
        if let Some(reference) = &field.reference {
            return self.reference(index, field, reference, builder);
        }
        let FieldValue { value, presence, waiting } =
            self.read(&field.spec, &field.limits, builder, !builder.table.key.contains(&index))?;
        builder.row.values[index] = value;
        builder.row.deferred.extend(waiting.map(|operands| Deferred::Expression { field: index, operands }));
        Ok(presence)
    }

    pub(super) fn read(
        &self,
        spec: &ValueSpec,
        limits: &ColumnLimits,
        builder: &RowBuilder<'_, '_>,
        may_wait: bool,
    ) -> Result<FieldValue, Box<Problem>> {
        // Every path is followed, so that none of them is listed as unread.
        let found = spec.paths.iter().filter_map(|path| path.find(builder.node));
        let found = found.reduce(|first, next| if first.text.is_empty() { next } else { first });
        let (presence, line) = match &found {
            _ if spec.paths.is_empty() => (Presence::NotAsked, builder.row.line),
            None => (Presence::Nothing, builder.row.line),
            Some(PathMatch { text, node }) => {
                (if text.is_empty() { Presence::Empty } else { Presence::Value }, node.line())
            }
        };
        let notation = found
            .as_ref()
            .filter(|_| presence == Presence::Value)
            .map_or(Notation::Plain, |found| found.node.notation(self.decimal_commas));
        let is_heading = found.as_ref().is_some_and(|found| found.node.content() == Content::Heading);
        let param =
            spec.param.as_ref().filter(|_| presence != Presence::Value).map(|name| &self.pipeline.params[name].value);
        let text: Option<Cow<'_, str>> =
            param.filter(|value| !value.is_null()).map(Value::to_text).or(found.map(|found| found.text));
        let value_format = &self.pipeline.source.value_format;
        let value = match (&spec.expression, text) {
            (None, text) => text.map_or(Ok(None), |text| spec.convert(&text, notation, limits, value_format)),
            (Some(_), None) if presence == Presence::Nothing => Ok(None),
            (Some(_), Some(text)) if text.is_empty() && spec.keep_empty => Ok(None),
            (Some(expression), text) => {
                let operands = self.operands(expression, text.as_deref(), builder);
                if may_wait && builder.lacks_input(expression) {
                    return Ok(FieldValue { value: None, presence, waiting: Some(operands) });
                }
                compute(spec, operands, notation, limits, value_format).map_err(|problem| match text {
                    Some(text) if problem.value.is_empty() => problem.value(&text),
                    _ => problem,
                })
            }
        };
        let presence = if is_heading { Presence::NotAsked } else { presence };
        Ok(FieldValue { value: value.map_err(|problem| problem.line(line))?, presence, waiting: None })
    }

    pub(super) fn operands(
        &self,
        expression: &Expression,
        own: Option<&str>,
        builder: &RowBuilder<'_, '_>,
    ) -> Vec<Operand> {
        let of = |input: &Input| match *input {
            Input::Own => own.filter(|text| !text.is_empty()).map(Operand::from),
            Input::Param(ref name) => Some(operand(&self.pipeline.params[name].value)),
            Input::Field { up, field } => {
                let owner = builder.ancestor(up)?;
                owner.row.values[field].as_ref().or(owner.table.fields[field].spec.default.as_ref()).map(operand)
            }
            Input::Found { up, field, column } => {
                let (_, found) = builder.ancestor(up)?.found.iter().find(|(lookup, _)| *lookup == field)?;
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
        builder: &mut RowBuilder<'_, '_>,
    ) -> Result<Presence, Box<Problem>> {
        let (mut lookup_key, mut presence) = (Key::new(), Presence::NotAsked);
        for (_, spec) in &reference.matches {
            let reading = self.read(spec, &ColumnLimits::default(), builder, false)?;
            let reads_fields =
                spec.expression.as_ref().filter(|e| e.inputs.iter().any(|i| !matches!(i, Input::Param(_))));
            presence = presence.max(match (reads_fields, &reading.value) {
                (Some(expression), _)
                    if reading.presence == Presence::NotAsked && builder.lacks_all_input(expression) =>
                {
                    Presence::Nothing
                }
                (Some(_), None) => Presence::Nothing,
                (Some(_), Some(Value::Null)) => Presence::Empty,
                (Some(_), Some(_)) => Presence::Value,
                (None, _) => reading.presence,
            });
            lookup_key.push(reading.value.or_else(|| spec.default.clone()).unwrap_or(Value::Null));
        }
        let value = &mut builder.row.values[index];
        match presence {
            Presence::Nothing => {}
            Presence::Empty => *value = (!field.spec.keep_empty).then_some(Value::Null),
            _ if reference.resolved_by != ResolvedBy::Validator => {
                builder.row.deferred.push(Deferred::Reference { field: index, lookup_key })
            }
            _ => match self.lookups.get(reference.index, &lookup_key) {
                Some(Match::One(found)) => {
                    *value = found.first().cloned();
                    builder.found.push((index, found.clone()));
                }
                Some(found) => {
                    *value = (reference.missing == OnMissing::Null).then_some(Value::Null);
                    no_single_match(reference, &lookup_key, found).map_or(Ok(()), Err)?;
                }
                None => {}
            },
        }
        Ok(presence)
    }
}
