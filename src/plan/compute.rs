//! From a text or an expression to a field's value.

use serde::{Deserialize, Serialize};

use super::Planned;
use crate::descriptor::ValueSpec;
use crate::model::expression::{self, Expression, FileTexts, Operand, is_number, result_text};
use crate::model::{Code, ColumnLimits, Kind, Notation, Problem, Value, ValueError, ValueFormat};

/// What the validator knows of an expression.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Computation {
    #[serde(with = "expression::packed")]
    pub operands: Vec<Operand>,
    /// None if no text that a person wrote goes into it.
    pub texts: Option<FileTexts>,
}

/// The value of a specification's expression. None is absent.
pub fn compute(
    spec: &ValueSpec,
    operands: Vec<Operand>,
    texts: Option<&FileTexts>,
    limits: &ColumnLimits,
    value_format: &ValueFormat,
) -> Planned<Option<Value>> {
    let Some(expression) = &spec.expression else { return Ok(None) };
    let lacks_input = operands.iter().any(Operand::is_undefined);
    let result = expression.evaluate_in(operands, texts, value_format.decimal);
    let is_computed = result.as_ref().is_ok_and(is_number);
    let text = match result.and_then(|result| result_text(&result, spec.kind)) {
        Ok(None) if lacks_input && expression.reads_own() => String::new(),
        Ok(None) => return Ok(None),
        Ok(Some(text)) => text,
        Err(error) => return Err(failed(expression, &error)),
    };
    let text = text.trim();
    let notation = match texts.filter(|_| !is_computed) {
        None => Notation::Plain,
        Some(texts) if spec.is_number() => {
            texts.notation_of_number(text).map_err(|error| Problem::invalid(&error, text))?
        }
        Some(texts) => texts.notation(),
    };
    spec.convert(text, notation, limits, value_format)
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
