//! Values on their way into an expression, and out of it.
//!
//! An empty input is undefined, and reads as "" in a concatenation. What is computed from one is `none`.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Object, ObjectRepr, ValueKind};
use minijinja::{Error, ErrorKind};

use super::number::{self, Number};
use crate::model::{Json, Kind, Notation, Value, ValueError, ValueFormat};

/// A value inside an expression.
pub type Operand = minijinja::Value;

pub type Evaluated = Result<Operand, Error>;

/// Marks an error that a null among the inputs does not excuse.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ValueFault(String);

/// What a field's own name stands for, unless the field is text.
#[derive(Debug)]
pub struct OwnValue {
    pub text: Operand,
    pub typed: Result<Operand, ValueError>,
}

impl Object for OwnValue {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        !self.typed.as_ref().is_ok_and(|typed| typed.kind() == ValueKind::Bool && !typed.is_true())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.text, f)
    }
}

/// Dates and timestamps become ISO text, which sorts as they do.
pub fn operand(value: &Value) -> Operand {
    match value {
        Value::Null => Operand::UNDEFINED,
        Value::Text(text) => text.as_str().into(),
        Value::Integer(number) => (*number).into(),
        Value::Float(number) => number::from_float(number.get()),
        Value::Boolean(flag) => (*flag).into(),
        Value::Decimal(number) => Number::exact(*number).into_operand(),
        Value::Json(_) => json_operand(value.into()),
        Value::Date(_) | Value::Timestamp(_) | Value::Blob(_) => value.to_string().into(),
    }
}

pub fn json_operand(json: Json) -> Operand {
    match json {
        Json::Null => null(),
        Json::Array(items) => items.into_iter().map(json_operand).collect::<Vec<_>>().into(),
        Json::Object(members) => Operand::from_pairs(members.into_iter().map(|(name, it)| (name, json_operand(it)))),
        scalar => operand(&scalar.into_typed()),
    }
}

fn result_json(result: &Operand) -> Result<Json, String> {
    let result = typed(result).unwrap_or(as_written(result));
    let items = || result.try_iter().map_err(|error| error.to_string());
    match result.kind() {
        _ if is_null(result) => Ok(Json::Null),
        ValueKind::String => Ok(Json::Text(result.to_string())),
        ValueKind::Seq | ValueKind::Iterable => {
            Ok(Json::Array(items()?.map(|item| result_json(&item)).collect::<Result<_, _>>()?))
        }
        ValueKind::Map => {
            let member =
                |name: Operand| Ok((name.to_string(), result_json(&result.get_item(&name).unwrap_or_default())?));
            Ok(Json::Object(items()?.map(member).collect::<Result<_, String>>()?))
        }
        _ => Json::parse(&result_text(result, Kind::Decimal)?.unwrap_or_default()).map_err(|error| error.to_string()),
    }
}

/// The same as [`operand`], but a decimal keeps its trailing zeros when it is written.
pub fn spelled_operand(value: &Value) -> Operand {
    match value {
        Value::Decimal(number) => Operand::from_object(Number::exact(*number)),
        other => operand(other),
    }
}

/// A field's own, non-empty text.
pub fn own_operand(text: &str, kind: Kind, notation: Notation<'_>, format: &ValueFormat) -> Operand {
    if kind == Kind::Text {
        return text.into();
    }
    if let Some(Ok(json)) = (kind == Kind::Json).then(|| Json::parse(text)) {
        return json_operand(json);
    }
    let typed = match format.read(kind, text, notation) {
        // Only the result has to be whole, as in `cents * 100` of 19.99.
        Err(ValueError::Not(Kind::Integer)) => format.read(Kind::Decimal, text, notation),
        typed => typed,
    };
    Operand::from_object(OwnValue { text: text.into(), typed: typed.map(|value| operand(&value)) })
}

pub fn null() -> Operand {
    Operand::from(())
}

pub fn is_null(operand: &Operand) -> bool {
    operand.is_undefined() || operand.is_none()
}

pub fn is_number(operand: &Operand) -> bool {
    operand.is_number() || operand.downcast_object_ref::<Number>().is_some()
}

pub fn is_text(operand: &Operand) -> bool {
    operand.kind() == ValueKind::String
}

/// A field's own value as it was written. Any other operand stays.
pub fn as_written(operand: &Operand) -> &Operand {
    operand.downcast_object_ref::<OwnValue>().map_or(operand, |own| &own.text)
}

/// A field's own value in the field's type. Any other operand stays.
pub fn typed(operand: &Operand) -> Result<&Operand, Error> {
    match operand.downcast_object_ref::<OwnValue>() {
        Some(OwnValue { typed: Ok(typed), .. }) => Ok(typed),
        Some(OwnValue { typed: Err(error), text }) => Err(invalid(text, error)),
        None => Ok(operand),
    }
}

/// Without the remedy, which is the expression's to give.
pub fn invalid(text: &Operand, error: &ValueError) -> Error {
    fault(format!("'{text}': {}", error.cause()))
}

pub fn fault(message: impl Into<String>) -> Error {
    let message = message.into();
    Error::new(ErrorKind::InvalidOperation, message.clone()).with_source(ValueFault(message))
}

/// A result as the text that a file would give for a field of this kind. None means absent.
pub fn result_text(result: &Operand, kind: Kind) -> Result<Option<String>, String> {
    let result = as_written(result);
    if let Some(number) = result.downcast_object_ref::<Number>() {
        return number.stored_text(kind).map(Some);
    }
    Ok(Some(match result.kind() {
        ValueKind::Undefined => return Ok(None),
        ValueKind::None => String::new(),
        ValueKind::Bool => result.is_true().to_string(),
        ValueKind::Number if !result.is_integer() => {
            f64::try_from(result.clone()).map_err(|error| error.to_string())?.to_string()
        }
        ValueKind::Number | ValueKind::String => result.to_string(),
        _ if kind == Kind::Json => result_json(result)?.to_string(),
        other => return Err(format!("it gives a {other}, not a single value")),
    }))
}
