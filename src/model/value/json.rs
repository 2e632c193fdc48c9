//! JSON in one spelling, so that equal meanings are equal texts: members sorted, no spaces, numbers exact and plain.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Kind, Value, ValueError};

const MAX_DEPTH: usize = 128;
/// Beyond that of any float.
const MAX_EXPONENT: i64 = 400;
/// How much longer a text may get when its exponents are written out.
const MAX_GROWTH: usize = 16 << 20;
const NOT_JSON: ValueError = ValueError::Not(Kind::Json);

#[derive(Clone, Debug, PartialEq)]
pub enum Json {
    Null,
    Boolean(bool),
    Number(String),
    Text(String),
    Array(Vec<Json>),
    Object(BTreeMap<String, Json>),
}

impl Json {
    pub fn parse(text: &str) -> Result<Self, ValueError> {
        Self::read(serde_json::from_str(text).map_err(|_| NOT_JSON)?, MAX_DEPTH, &mut 0)
    }

    /// serde_json's own tree would round numbers, and keep one of two members of a name.
    fn read(raw: &RawValue, depth: usize, growth: &mut usize) -> Result<Self, ValueError> {
        let text = raw.get();
        let mut inner = |raw| Self::read(raw, depth.checked_sub(1).ok_or(ValueError::TooDeep(MAX_DEPTH))?, growth);
        Ok(match text.as_bytes().first() {
            Some(b'n') => Self::Null,
            Some(first @ (b't' | b'f')) => Self::Boolean(*first == b't'),
            Some(b'"') => Self::Text(without_nul(serde_json::from_str(text).map_err(|_| NOT_JSON)?)?),
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(text).map_err(|_| NOT_JSON)?;
                Self::Array(items.into_iter().map(inner).collect::<Result<_, _>>()?)
            }
            Some(b'{') => {
                let mut members = BTreeMap::new();
                for (name, raw) in raw_members(text).ok_or(NOT_JSON)? {
                    if members.contains_key(&name) {
                        return Err(ValueError::RepeatedMember(name));
                    }
                    members.insert(without_nul(name)?, inner(raw)?);
                }
                Self::Object(members)
            }
            _ => {
                let number = without_exponent(text).ok_or(ValueError::OutOfRange)?;
                *growth += number.len().saturating_sub(text.len());
                (*growth <= MAX_GROWTH).then_some(Self::Number(number)).ok_or(ValueError::OutOfRange)?
            }
        })
    }

    /// Applies a merge patch, as in RFC 7396: members that it does not name stay, and those that it gives as null go.
    pub fn merge(self, patch: Self) -> Self {
        let Self::Object(changes) = patch else { return patch };
        let mut members = if let Self::Object(members) = self { members } else { BTreeMap::new() };
        for (name, change) in changes {
            let old = members.remove(&name).unwrap_or(Self::Null);
            if change != Self::Null {
                members.insert(name, old.merge(change));
            }
        }
        Self::Object(members)
    }

    /// As the value of a field of the type `json`.
    pub fn to_value(&self) -> Value {
        Value::Json(self.to_string().into())
    }

    /// A scalar as a value of its own type.
    pub fn into_typed(self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(flag) => Value::Boolean(flag),
            Self::Number(text) => Kind::Decimal.read_stored(&text),
            Self::Text(text) => text.as_str().into(),
            Self::Array(_) | Self::Object(_) => self.to_value(),
        }
    }
}

impl From<&Value> for Json {
    fn from(value: &Value) -> Self {
        let text = value.to_text();
        let parsed = match value {
            Value::Null => return Self::Null,
            Value::Json(_) | Value::Integer(_) | Value::Decimal(_) | Value::Float(_) | Value::Boolean(_) => {
                Self::parse(&text).ok()
            }
            _ => None,
        };
        parsed.unwrap_or_else(|| Self::Text(text.into()))
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| serde_json::to_string(text).map_err(|_| fmt::Error);
        let comma = |position: usize| if position > 0 { "," } else { "" };
        match self {
            Self::Null => f.write_str("null"),
            Self::Boolean(flag) => flag.fmt(f),
            Self::Number(text) => f.write_str(text),
            Self::Text(text) => f.write_str(&quoted(text)?),
            Self::Array(items) => {
                f.write_str("[")?;
                for (position, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", comma(position))?;
                }
                f.write_str("]")
            }
            Self::Object(members) => {
                f.write_str("{")?;
                for (position, (name, member)) in members.iter().enumerate() {
                    write!(f, "{}{}:{member}", comma(position), quoted(name)?)?;
                }
                f.write_str("}")
            }
        }
    }
}

/// An object's members as they are written. None if the text is no object.
pub fn raw_members(text: &str) -> Option<Vec<(String, &RawValue)>> {
    serde_json::Deserializer::from_str(text).deserialize_map(MemberVisitor).ok()
}

struct MemberVisitor;

impl<'de> Visitor<'de> for MemberVisitor {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<Members: MapAccess<'de>>(self, mut members: Members) -> Result<Self::Value, Members::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect()
    }
}

fn without_nul(text: String) -> Result<String, ValueError> {
    if text.contains('\0') { Err(ValueError::Nul) } else { Ok(text) }
}

/// A JSON number without an exponent or needless zeros.
fn without_exponent(text: &str) -> Option<String> {
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with('-')));
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let exponent = exponent.parse::<i64>().ok().filter(|exponent| (-MAX_EXPONENT..=MAX_EXPONENT).contains(exponent))?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let zeros = "0".repeat(exponent.unsigned_abs() as usize);
    let digits = format!("{zeros}{whole}{fraction}{zeros}");
    let (whole, fraction) = digits.split_at((zeros.len() + whole.len()).checked_add_signed(exponent as isize)?);
    Some(match (whole.trim_start_matches('0'), fraction.trim_end_matches('0')) {
        ("", "") => "0".into(),
        (whole, "") => format!("{sign}{whole}"),
        (whole, fraction) => format!("{sign}{whole:0>1}.{fraction}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_meaning_has_one_spelling() {
        let cases = [
            (r#" { "b": [1.50, -0.0, 1E3, 12e-4], "a": "\u00e9" } "#, Ok(r#"{"a":"é","b":[1.5,0,1000,0.0012]}"#)),
            (
                "12345678901234567890123456789012.000000000000000001",
                Ok("12345678901234567890123456789012.000000000000000001"),
            ),
            ("[null,true,{}]", Ok("[null,true,{}]")),
            ("{'a': 1}", Err(NOT_JSON)),
            ("[1] 2", Err(NOT_JSON)),
            (&format!("[{}1]", "1e400,".repeat(50_000)), Err(ValueError::OutOfRange)),
            ("1e999", Err(ValueError::OutOfRange)),
            (r#""\u0000""#, Err(ValueError::Nul)),
            (r#"{"a":1,"a":2}"#, Err(ValueError::RepeatedMember("a".into()))),
            (&("[".repeat(200) + &"]".repeat(200)), Err(ValueError::TooDeep(MAX_DEPTH))),
        ];
        for (text, expected) in cases {
            assert_eq!(Json::parse(text).map(|json| json.to_string()), expected.map(String::from), "{text}");
        }
    }

    #[test]
    fn a_merge_keeps_the_members_that_it_does_not_name() {
        let stored = Json::parse(r#"{"a":1,"b":{"c":2,"d":3},"e":4}"#).unwrap();
        let merged = stored.merge(Json::parse(r#"{"b":{"c":[5]},"e":null,"f":{"g":null}}"#).unwrap());
        assert_eq!(merged.to_string(), r#"{"a":1,"b":{"c":[5],"d":3},"f":{}}"#);
    }
}
