//! What a column can hold. A database would round or retype some values in silence.

use rust_decimal::Decimal;

use super::{Value, ValueError, exact_float};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ColumnLimits {
    /// In characters.
    pub max_length: Option<usize>,
    /// For a column that holds UTF-8, and counts its bytes.
    pub max_bytes: Option<usize>,
    pub repertoire: Repertoire,
    /// The lowest and the highest whole number, where they do not follow from [`Self::integer_bits`].
    pub range: Option<(i64, i64)>,
    /// Decimal places. Below zero, so many of the last whole digits are zeros.
    pub scale: Option<i32>,
    /// Digits before the decimal point.
    pub whole_digits: Option<u32>,
    /// The width of a whole number.
    pub integer_bits: Option<u32>,
    /// Numbers are kept as floats of this width.
    pub float_bits: Option<u32>,
    /// Digits after the second.
    pub second_digits: Option<u32>,
    /// The field is text, and the column turns what looks like a number into one.
    pub retypes_text: bool,
}

/// The characters that a column has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Repertoire {
    /// Or a set that only the database knows.
    #[default]
    Unicode,
    /// Those of up to three bytes in UTF-8.
    BasicPlane,
    Windows1252,
    Ascii,
}

impl Repertoire {
    fn has(self, character: char) -> bool {
        match self {
            _ if character.is_ascii() => true,
            Self::Unicode => true,
            Self::BasicPlane => character.len_utf8() < 4,
            Self::Windows1252 => !encoding_rs::WINDOWS_1252.encode(character.encode_utf8(&mut [0; 4])).2,
            Self::Ascii => false,
        }
    }
}

impl ColumnLimits {
    #[inline]
    pub fn check(&self, value: &Value) -> Result<(), ValueError> {
        match value {
            Value::Text(text) => self.check_text(text),
            Value::Json(text) => self.check_text(text),
            Value::Integer(number) if self.holds_small(*number) => Ok(()),
            Value::Integer(number) => self.check_number(Decimal::from(*number)),
            Value::Decimal(number) => self.check_number(*number),
            Value::Float(number) if self.float_bits == Some(32) => check_f32(number.get()),
            Value::Timestamp(time) => {
                let nanoseconds = self.second_digits.map_or(1, |digits| 10_i32.pow(9 - digits.min(9)));
                if time.subsec_nanosecond() % nanoseconds == 0 { Ok(()) } else { Err(ValueError::Inexact) }
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn check_text(&self, text: &str) -> Result<(), ValueError> {
        if let Some(limit) = self.max_length.filter(|&limit| text.len() > limit) {
            let length = text.chars().count();
            if length > limit {
                return Err(ValueError::TooLong { length, limit });
            }
        }
        if let Some(limit) = self.max_bytes.filter(|&limit| text.len() > limit) {
            return Err(ValueError::TooManyBytes { length: text.len(), limit });
        }
        if self.repertoire != Repertoire::Unicode
            && let Some(character) = text.chars().find(|&character| !self.repertoire.has(character))
        {
            return Err(ValueError::LackingCharacter(character));
        }
        let is_numeric = || text.bytes().any(|byte| byte.is_ascii_digit()) && text.parse::<f64>().is_ok();
        let reads_back = || text.parse::<i64>().is_ok_and(|number| number.to_string() == text);
        if self.retypes_text && is_numeric() && !reads_back() { Err(ValueError::Retyped) } else { Ok(()) }
    }

    /// Whether the number is one that fits any column without a scale or a precision.
    #[inline]
    fn holds_small(&self, number: i64) -> bool {
        let is_in_range =
            self.range.map_or(i16::try_from(number).is_ok(), |(low, high)| (low..=high).contains(&number));
        is_in_range && self.scale.is_none() && self.whole_digits.is_none()
    }

    fn check_number(&self, number: Decimal) -> Result<(), ValueError> {
        let whole = || number.mantissa() / 10_i128.pow(number.scale());
        if let Some(scale) = self.scale {
            let places = scale.max(0).unsigned_abs();
            if number.scale() > places && number.normalize().scale() > places {
                return Err(ValueError::TooManyPlaces(places));
            }
            if scale < 0 && whole() % 10_i128.saturating_pow(scale.unsigned_abs()) != 0 {
                return Err(ValueError::Inexact);
            }
        }
        if self.whole_digits.and_then(|digits| 10_i128.checked_pow(digits)).is_some_and(|end| whole().abs() >= end) {
            return Err(ValueError::OutOfRange);
        }
        if self.range.is_some_and(|(low, high)| !(low.into()..=high.into()).contains(&whole())) {
            return Err(ValueError::OutOfRange);
        }
        let is_in_range = |bits: u32| (-(1_i128 << (bits - 1))..1 << (bits - 1)).contains(&whole());
        match (self.float_bits, self.integer_bits) {
            (None, Some(bits)) if !is_in_range(bits) => Err(ValueError::OutOfRange),
            (None, _) => Ok(()),
            (Some(bits), integer_bits) => match exact_float(number) {
                Some(float) if bits == 32 => check_f32(float),
                Some(_) => Ok(()),
                // SQLite's NUMERIC keeps whole numbers as integers and the rest as floats.
                None if number.is_integer() && integer_bits.is_some_and(is_in_range) => Ok(()),
                None => Err(ValueError::Inexact),
            },
        }
    }
}

fn check_f32(number: f64) -> Result<(), ValueError> {
    if (number as f32).to_string().parse() == Ok(number) { Ok(()) } else { Err(ValueError::Inexact) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Kind, ValueFormat};

    #[test]
    fn what_a_column_would_change_is_refused() {
        let money = ColumnLimits { scale: Some(2), whole_digits: Some(3), ..Default::default() };
        let hundreds = ColumnLimits { scale: Some(-2), whole_digits: Some(5), ..Default::default() };
        let small = ColumnLimits { integer_bits: Some(16), ..Default::default() };
        let wide = ColumnLimits { float_bits: Some(64), integer_bits: Some(64), ..Default::default() };
        let numeric = ColumnLimits { retypes_text: true, ..wide };
        let single = ColumnLimits { float_bits: Some(32), ..Default::default() };
        let short = ColumnLimits { max_length: Some(2), ..Default::default() };
        let seconds = ColumnLimits { second_digits: Some(0), ..Default::default() };
        let unsigned = ColumnLimits { range: Some((0, 255)), ..Default::default() };
        let latin = ColumnLimits { repertoire: Repertoire::Windows1252, max_bytes: Some(5), ..Default::default() };
        let cases = [
            (&unsigned, Kind::Integer, "255", Ok(())),
            (&unsigned, Kind::Integer, "-1", Err(ValueError::OutOfRange)),
            (&latin, Kind::Text, "ä€", Ok(())),
            (&latin, Kind::Text, "ł", Err(ValueError::LackingCharacter('ł'))),
            (&latin, Kind::Text, "äöü", Err(ValueError::TooManyBytes { length: 6, limit: 5 })),
            (&money, Kind::Decimal, "999.990", Ok(())),
            (&money, Kind::Decimal, "1.999", Err(ValueError::TooManyPlaces(2))),
            (&money, Kind::Decimal, "1000", Err(ValueError::OutOfRange)),
            (&hundreds, Kind::Integer, "12300", Ok(())),
            (&hundreds, Kind::Integer, "149", Err(ValueError::Inexact)),
            (&small, Kind::Integer, "-32768", Ok(())),
            (&small, Kind::Integer, "32768", Err(ValueError::OutOfRange)),
            (&numeric, Kind::Decimal, "9007199254740993", Ok(())),
            (&numeric, Kind::Decimal, "0.12345678901234567891", Err(ValueError::Inexact)),
            (&numeric, Kind::Text, "601", Ok(())),
            (&numeric, Kind::Text, "00601", Err(ValueError::Retyped)),
            (&single, Kind::Float, "0.1", Ok(())),
            (&single, Kind::Float, "16777217", Err(ValueError::Inexact)),
            (&short, Kind::Text, "äö", Ok(())),
            (&short, Kind::Text, "äöü", Err(ValueError::TooLong { length: 3, limit: 2 })),
            (&seconds, Kind::Timestamp, "2025-01-01T00:00:00.5Z", Err(ValueError::Inexact)),
        ];
        for (limits, kind, text, expected) in cases {
            assert_eq!(limits.check(&kind.parse(text, &ValueFormat::default()).unwrap()), expected, "{text}");
        }
    }
}
