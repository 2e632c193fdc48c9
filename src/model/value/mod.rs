//! Typed values: what a field holds between the file and the database.

mod amount;
mod digest;
mod error;
mod format;
pub mod key_text;
mod limits;
mod notation;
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
pub use limits::ColumnLimits;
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

    pub fn as_integer(&self) -> Option<i64> {
        if let Self::Integer(number) = self { Some(*number) } else { None }
    }

    pub fn to_text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => Cow::Borrowed(text),
            Self::Boolean(flag) => Cow::Borrowed(if *flag { "true" } else { "false" }),
            other => Cow::Owned(other.to_string()),
        }
    }

    /// The bytes that this value holds outside itself.
    pub fn heap_size(&self) -> usize {
        match self {
            Self::Text(text) if text.is_heap_allocated() => text.len(),
            _ => 0,
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// The spelling that both databases and [`Kind::parse`] read back.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Text(text) => f.write_str(text),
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

#[cold]
fn long_exact_float(decimal: Decimal) -> Option<f64> {
    let float: f64 = decimal.to_string().parse().ok()?;
    (Decimal::from_str_exact(&float.to_string()) == Ok(decimal)).then_some(float)
}
