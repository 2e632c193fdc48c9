//! Typed values: what a field holds between the file and the database.

mod amount;
mod digest;
mod error;
mod format;
mod json;
pub mod key_text;
mod limits;
mod notation;
pub mod packed;
mod parse;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use compact_str::CompactString;
use jiff::civil::{Date, DateTime};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use strum::{Display, IntoStaticStr, VariantArray};

pub use amount::Amount;
pub use digest::digest;
pub use error::ValueError;
pub use format::{ValueFormat, proven_decimal_mark};
pub use json::{Json, raw_members};
pub use limits::{ColumnLimits, Repertoire};
pub use notation::{Notation, NumberDoubts, NumberStyle};

/// The values that together find a row.
pub type Key = SmallVec<[Value; 2]>;

/// A field's `type`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    #[default]
    Text,
    Integer,
    Decimal,
    Float,
    Boolean,
    Date,
    Timestamp,
    Json,
    /// Its values are texts, in lower case and with hyphens.
    Uuid,
}

/// Null equals null here, as it does in keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    #[default]
    Null,
    Text(CompactString),
    Integer(i64),
    Decimal(Decimal),
    Float(Float),
    Boolean(bool),
    Date(Date),
    /// In UTC. Unlike `jiff::Timestamp`, this reaches 9999-12-31, which files use for "never".
    Timestamp(DateTime),
    /// No field has this type. It is what SQLite may hold in a row that history has to keep.
    Blob(Box<[u8]>),
    /// In the spelling of [`Json`].
    Json(Box<str>),
}

pub static NULL: Value = Value::Null;

/// One for each scale of a decimal.
static POWERS_OF_TEN: [i128; 29] = {
    let mut powers = [1; 29];
    let mut scale = 1;
    while scale < powers.len() {
        powers[scale] = powers[scale - 1] * 10;
        scale += 1;
    }
    powers
};

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Null, or a text, an array or an object that holds nothing.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Text(text) => text.trim().is_empty(),
            Self::Json(text) => ["null", "\"\"", "[]", "{}"].contains(&&**text),
            other => other.is_null(),
        }
    }

    pub fn as_integer(&self) -> Option<i64> {
        if let Self::Integer(number) = self { Some(*number) } else { None }
    }

    pub fn to_text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => Cow::Borrowed(text),
            Self::Json(text) => Cow::Borrowed(text),
            Self::Boolean(flag) => Cow::Borrowed(if *flag { "true" } else { "false" }),
            other => Cow::Owned(other.to_string()),
        }
    }

    /// The bytes that this value holds outside itself.
    pub fn heap_size(&self) -> usize {
        match self {
            Self::Text(text) if text.is_heap_allocated() => text.len(),
            Self::Json(text) => text.len(),
            _ => 0,
        }
    }
}

impl From<&str> for Value {
    #[inline]
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// The spelling that the databases and [`Kind::parse`] read back.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Text(text) => f.write_str(text),
            Self::Json(text) => f.write_str(text),
            Self::Integer(number) => number.fmt(f),
            Self::Decimal(number) => number.fmt(f),
            Self::Float(number) => number.0.fmt(f),
            Self::Boolean(flag) => flag.fmt(f),
            Self::Date(date) => date.fmt(f),
            Self::Timestamp(time) => write!(f, "{time}Z"),
            Self::Blob(bytes) => f.write_str(&String::from_utf8_lossy(bytes)),
        }
    }
}

/// A float that can be part of a key.
#[derive(Clone, Copy, Debug)]
pub struct Float(f64);

impl Float {
    pub fn new(number: f64) -> Self {
        // Adding zero turns -0 into 0, which SQLite would do on its own.
        Self(number + 0.0)
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

impl Ord for Float {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Float {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Float {}

impl Hash for Float {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

/// The float that reads back as exactly this decimal, if there is one.
#[inline]
pub fn exact_float(decimal: Decimal) -> Option<f64> {
    // Fifteen digits always survive, and one division of two exact floats rounds correctly.
    if decimal.mantissa().abs() < 1_000_000_000_000_000 && decimal.scale() <= 18 {
        return Some(decimal.mantissa() as i64 as f64 / POWERS_OF_TEN[decimal.scale() as usize] as i64 as f64);
    }
    long_exact_float(decimal)
}

/// The shortest decimal that reads back as this float, if that has at most 15 digits.
#[inline]
pub fn short_decimal(float: f64) -> Option<Decimal> {
    (0..=15).find_map(|scale| {
        let factor = POWERS_OF_TEN[scale] as i64 as f64;
        let mantissa = (float * factor + 0.5_f64.copysign(float)) as i64;
        let is_exact = mantissa.unsigned_abs() < 1_000_000_000_000_000 && mantissa as f64 / factor == float;
        is_exact.then(|| Decimal::new(mantissa, scale as u32))
    })
}

/// A date as [`Value`] shows it, without a formatter. None before the year 0.
#[inline]
pub fn iso_date(date: Date) -> Option<[u8; 10]> {
    let (year, month, day) = (u16::try_from(date.year()).ok()?, date.month() as u16, date.day() as u16);
    let digit = |number: u16, place: u16| b'0' + (number / place % 10) as u8;
    let [y1, y2, y3, y4] = [1000, 100, 10, 1].map(|place| digit(year, place));
    Some([y1, y2, y3, y4, b'-', digit(month, 10), digit(month, 1), b'-', digit(day, 10), digit(day, 1)])
}

#[cold]
fn long_exact_float(decimal: Decimal) -> Option<f64> {
    let float: f64 = decimal.to_string().parse().ok()?;
    (Decimal::from_str_exact(&float.to_string()) == Ok(decimal)).then_some(float)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_decimal_is_what_the_float_is_written_as() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let digits = 10_i64.pow(random.u32(1..=17));
            let float = random.i64(-digits..digits) as f64 / 10_f64.powi(random.i32(0..18));
            let written = float.to_string();
            match short_decimal(float) {
                Some(decimal) => assert_eq!(decimal.to_string(), written),
                None => assert!(written.len() > 15, "{written}"),
            }
        }
        assert_eq!([f64::NAN, f64::INFINITY, 1e300, 1e-300].map(short_decimal), [None; 4]);
    }

    #[test]
    fn a_date_is_spelled_as_it_is_shown() {
        for date in [Date::constant(1, 1, 1), Date::constant(2025, 3, 31), Date::MAX] {
            assert_eq!(iso_date(date).unwrap(), date.to_string().as_bytes());
        }
    }
}
