//! A row's values between the stages: quick to write and to read, and never kept beyond the process.

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Value;

/// The common kinds take no detour through their spelling, as they do in the journal.
#[derive(Serialize, Deserialize)]
enum Packed<'a, Other> {
    Absent,
    Text(&'a str),
    Integer(i64),
    /// A mantissa and its scale.
    Decimal(i64, u8),
    Boolean(bool),
    Date(i16, i8, i8),
    Json(&'a str),
    Other(Other),
}

struct Unpacked(Option<Value>);

pub fn serialize<S: Serializer>(values: &[Option<Value>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(values.iter().map(|value| value.as_ref().map_or(Packed::Absent, pack)))
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Box<[Option<Value>]>, D::Error> {
    Ok(Vec::deserialize(deserializer)?.into_iter().map(|Unpacked(value)| value).collect())
}

#[inline]
fn pack(value: &Value) -> Packed<'_, &Value> {
    match value {
        Value::Text(text) => Packed::Text(text),
        Value::Integer(number) => Packed::Integer(*number),
        Value::Decimal(number) => {
            let mantissa = i64::try_from(number.mantissa());
            mantissa.map_or(Packed::Other(value), |mantissa| Packed::Decimal(mantissa, number.scale() as u8))
        }
        Value::Boolean(flag) => Packed::Boolean(*flag),
        Value::Date(date) => Packed::Date(date.year(), date.month(), date.day()),
        Value::Json(text) => Packed::Json(text),
        other => Packed::Other(other),
    }
}

impl<'de> Deserialize<'de> for Unpacked {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error;
        Ok(Self(Some(match Packed::deserialize(deserializer)? {
            Packed::Absent => return Ok(Self(None)),
            Packed::Text(text) => text.into(),
            Packed::Integer(number) => Value::Integer(number),
            Packed::Decimal(mantissa, scale) => {
                Value::Decimal(Decimal::try_new(mantissa, scale.into()).map_err(Error::custom)?)
            }
            Packed::Boolean(flag) => Value::Boolean(flag),
            Packed::Date(year, month, day) => Value::Date(Date::new(year, month, day).map_err(Error::custom)?),
            Packed::Json(text) => Value::Json(text.into()),
            Packed::Other(value) => value,
        })))
    }
}
