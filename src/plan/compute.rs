//! From a text or an expression to a field's value.

use serde::{Deserialize, Serialize};

use super::Planned;
use crate::descriptor::ValueSpec;
use crate::model::expression::{self, Expression, FileTexts, Operand, is_number, result_text};
use crate::model::{Code, ColumnLimits, Kind, Notation, NumberDoubts, Problem, Value, ValueError, ValueFormat};

/// What the validator knows of an expression that waits for the stored row.
#[derive(Debug, Serialize, Deserialize)]
pub struct Computation {
    #[serde(with = "expression::packed")]
    pub operands: Vec<Operand>,
    /// None if a program wrote the operands' texts.
    doubts: Option<NumberDoubts>,
}

impl Computation {
    pub fn new(spec: &ValueSpec, operands: Vec<Operand>, notation: Notation<'_>) -> Self {
        Self { doubts: notation.doubts(spec.file_texts(&operands).iter()), operands }
    }

    pub(super) fn notation(&self) -> Notation<'_> {
        self.doubts.as_ref().map_or(Notation::Plain, |doubts| Notation::InFile(doubts))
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
    let file_texts = spec.file_texts(&operands);
    let result = expression.evaluate_in(operands, notation, value_format.decimal);
    let is_computed = result.as_ref().is_ok_and(is_number);
    let text = match result.and_then(|result| result_text(&result, spec.kind)) {
        Ok(None) if lacks_input && expression.reads_own() => String::new(),
        Ok(None) => return Ok(None),
        Ok(Some(text)) => text,
        Err(error) => return Err(failed(expression, &error)),
    };
    let text = text.trim();
    let has_own_point = || spec.is_number() && is_plain_decimal(text) && !file_texts.contain(text);
    let notation = if is_computed || has_own_point() { Notation::Plain } else { notation };
    spec.convert(text, notation, limits, value_format)
}

fn is_plain_decimal(text: &str) -> bool {
    text.contains('.') && Kind::Decimal.parse_constant(text).is_ok()
}

pub(super) fn failed(expression: &Expression, error: &str) -> Box<Problem> {
    Problem::new(Code::Expression, expression.failure(error))
}

impl ValueSpec {
    fn is_number(&self) -> bool {
        matches!(self.kind, Kind::Integer | Kind::Decimal | Kind::Float)
    }

    /// Whether it may take a number from a text.
    pub fn reads_numbers(&self) -> bool {
        self.is_number() || self.expression.as_ref().is_some_and(|expression| expression.reads_numbers)
    }

    fn file_texts(&self, operands: &[Operand]) -> FileTexts {
        if self.reads_numbers() { FileTexts::of(operands) } else { FileTexts::default() }
    }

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
