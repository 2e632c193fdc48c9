//! Evaluates a field's expression, or prepares it for the planner.

use std::borrow::Cow;

use super::builder::RowBuilder;
use crate::descriptor::{Pipeline, ValueSpec};
use crate::model::expression::{Expression, FileTexts, Input, Operand, operand};
use crate::model::path::PathMatch;
use crate::model::{ColumnLimits, Kind, Notation, NumberStyle, Problem, Value};
use crate::plan::{Computation, compute};

/// When an expression is evaluated that lacks an input until the stored row is known.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    Now,
    Later,
    /// Provisionally, and again later.
    Both,
}

#[derive(Default)]
pub struct Evaluation {
    /// None is absent.
    pub value: Option<Value>,
    /// Whether an input is absent, so that the value holds only for a new row.
    pub is_provisional: bool,
    /// Set if the planner has to look at it again.
    pub deferred: Option<Computation>,
}

/// What a specification's own name stands for.
#[derive(Default)]
pub struct Own<'a, 't> {
    pub operand: Option<Operand>,
    pub matches: &'a [PathMatch<'t>],
}

#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub pipeline: &'a Pipeline,
    pub number_style: &'a dyn NumberStyle,
    /// False for a mode, which must not delete a stored row for what a new one would be.
    pub takes_provisional: bool,
}

impl Evaluator<'_> {
    pub fn evaluate<'t>(
        self,
        spec: &ValueSpec,
        limits: &ColumnLimits,
        own: Own<'_, 't>,
        builder: &RowBuilder<'_, 't>,
        timing: Timing,
    ) -> Result<Evaluation, Box<Problem>> {
        let Some(expression) = &spec.expression else { return Ok(Evaluation::default()) };
        let texts = self.file_texts(spec, expression, own.matches, builder);
        let computation = Computation { operands: self.operands(expression, own.operand, builder), texts };
        let now = |Computation { operands, texts }| {
            compute(spec, operands, texts.as_ref(), limits, &self.pipeline.source.value_format)
        };
        if timing == Timing::Now || !builder.may_change(expression) {
            return Ok(Evaluation { value: now(computation)?, ..Evaluation::default() });
        }
        let is_provisional = builder.has_to_wait(expression);
        let value = if is_provisional && timing == Timing::Later { None } else { now(computation.clone())? };
        Ok(Evaluation { value, is_provisional, deferred: Some(computation) })
    }

    pub fn operands(self, expression: &Expression, own: Option<Operand>, builder: &RowBuilder<'_, '_>) -> Vec<Operand> {
        let of = |input: &Input| match *input {
            Input::Own => own.clone(),
            Input::Param(ref name) => Some(operand(&self.pipeline.params[name].value)),
            Input::Field { up, field } => builder.ancestor(up)?.value(field, self.takes_provisional).map(operand),
            Input::Found { up, field, column } => {
                let (_, found) = builder.ancestor(up)?.found.iter().find(|(lookup, _)| *lookup == field)?;
                found.get(1 + column).map(operand)
            }
            Input::Stored(_) | Input::Match(_) => None,
        };
        expression.inputs.iter().map(|input| of(input).unwrap_or_default()).collect()
    }

    /// None if the expression depends on no text that a person wrote.
    fn file_texts<'t>(
        self,
        spec: &ValueSpec,
        expression: &Expression,
        own: &[PathMatch<'t>],
        builder: &RowBuilder<'_, 't>,
    ) -> Option<FileTexts> {
        let written = own.iter().filter(|found| self.is_written(found));
        if !spec.reads_numbers() {
            return (written.count() > 0).then(FileTexts::default);
        }
        let mut texts: Vec<Cow<'t, str>> = written.map(|found| found.text.clone()).collect();
        self.add_input_texts(expression, builder, &mut texts);
        (!texts.is_empty()).then(|| FileTexts::new(&texts, self.number_style))
    }

    /// Those of the text fields that it reads, and of those that they read.
    fn add_input_texts<'t>(self, expression: &Expression, builder: &RowBuilder<'_, 't>, texts: &mut Vec<Cow<'t, str>>) {
        for input in &expression.inputs {
            let Input::Field { up, field } = *input else { continue };
            let Some(owner) = builder.ancestor(up) else { continue };
            let ValueSpec { kind: Kind::Text, paths, expression, .. } = &owner.table.fields[field].spec else {
                continue;
            };
            let found = paths.iter().filter_map(|path| path.find(owner.node));
            texts.extend(found.filter(|found| self.is_written(found)).map(|found| found.text));
            expression.iter().for_each(|expression| self.add_input_texts(expression, owner, texts));
        }
    }

    fn is_written(self, found: &PathMatch<'_>) -> bool {
        !found.text.is_empty() && !matches!(found.node.notation(self.number_style), Notation::Plain)
    }
}
