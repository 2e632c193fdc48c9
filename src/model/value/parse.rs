//! Text to value, exactly or not at all.

use std::num::IntErrorKind::{NegOverflow, PosOverflow};
use std::num::ParseIntError;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, TimeZone};
use rust_decimal::Decimal;
use uuid::Uuid;

use super::{Float, Json, Kind, Value, ValueError, ValueFormat};

impl Kind {
    /// What [`Self::parse`] gives for the spellings that nearly all values have. None for any other.
    #[inline]
    pub fn parse_common(self, text: &str) -> Option<Value> {
        match self {
            // Without an early exit, this test runs on many bytes at once.
            Self::Text => (!text.bytes().fold(false, |found, byte| found | (byte == 0))).then(|| text.into()),
            Self::Integer => text.parse().ok().map(Value::Integer),
            Self::Decimal => common_decimal(text.as_bytes()).map(Value::Decimal),
            Self::Boolean => boolean(text).map(Value::Boolean),
            Self::Date => common_date(text.as_bytes()).map(Value::Date),
            Self::Float | Self::Timestamp | Self::Json | Self::Uuid => None,
        }
    }

    /// Reads trimmed, non-empty text in its plain spelling.
    pub fn parse(self, text: &str, value_format: &ValueFormat) -> Result<Value, ValueError> {
        match self {
            Self::Text if text.contains('\0') => Err(ValueError::Nul),
            Self::Text => Ok(text.into()),
            Self::Integer => integer(text).map(Value::Integer),
            Self::Decimal => decimal(text).map(Value::Decimal),
            Self::Float => match text.parse::<f64>() {
                Ok(number) if number.is_finite() => Ok(Value::Float(Float::new(number))),
                _ => Err(ValueError::Not(self)),
            },
            Self::Boolean => boolean(text).map(Value::Boolean).ok_or(ValueError::Not(self)),
            Self::Date => date(text).map(Value::Date).ok_or(ValueError::Not(self)),
            Self::Timestamp => timestamp(text, &value_format.timezone).map(Value::Timestamp),
            Self::Json => Ok(Json::parse(text)?.to_value()),
            Self::Uuid => Ok(Uuid::try_parse(text).map_err(|_| ValueError::Not(self))?.to_string().as_str().into()),
        }
    }

    /// Reads a value from a descriptor or the command line. Blank is null.
    pub fn parse_constant(self, text: &str) -> Result<Value, ValueError> {
        match text.trim() {
            "" => Ok(Value::Null),
            text => self.parse(text, &ValueFormat::default()),
        }
    }

    /// Reads what a database returned. Text that is not of this kind stays text, and so differs from any new value.
    #[inline]
    pub fn read_stored(self, text: &str) -> Value {
        let parse = || self.parse(text, &ValueFormat::default()).unwrap_or_else(|_| text.into());
        match self {
            Self::Text => text.into(),
            _ => self.parse_common(text).unwrap_or_else(parse),
        }
    }
}

/// Digits with at most one point among them.
#[inline]
fn common_decimal(text: &[u8]) -> Option<Decimal> {
    if text.len() > 18 {
        return None;
    }
    let (whole, fraction) = match text.iter().position(|&byte| byte == b'.') {
        Some(point) => (&text[..point], &text[point + 1..]),
        None => (text, &[][..]),
    };
    let mantissa = append_digits(append_digits(0, whole)?, fraction)?;
    (!whole.is_empty()).then(|| Decimal::new(mantissa, fraction.len() as u32))
}

#[inline]
fn common_date(text: &[u8]) -> Option<Date> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = text else { return None };
    let year = append_digits(0, &text[..4]).filter(|&year| year >= 1)?;
    Date::new(year as i16, append_digits(0, &text[5..7])? as i8, append_digits(0, &text[8..])? as i8).ok()
}

/// None unless all are digits.
#[inline]
fn append_digits(number: i64, digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(number, |number, byte| byte.is_ascii_digit().then(|| number * 10 + i64::from(byte - b'0')))
}

fn integer(text: &str) -> Result<i64, ValueError> {
    // Spreadsheets write 5 as 5.0 or 5.00, but 5.000 may be five thousand.
    let whole = text.strip_suffix(".0").or_else(|| text.strip_suffix(".00")).unwrap_or(text);
    whole.parse().map_err(|error: ParseIntError| match error.kind() {
        PosOverflow | NegOverflow => ValueError::OutOfRange,
        _ => ValueError::Not(Kind::Integer),
    })
}

fn decimal(text: &str) -> Result<Decimal, ValueError> {
    let invalid = ValueError::Not(Kind::Decimal);
    let (digits, exponent) = match text.bytes().position(|byte| byte | 0x20 == b'e') {
        Some(at) => (&text[..at], text[at + 1..].parse::<i16>().map_err(|_| invalid.clone())?),
        None => (text, 0),
    };
    let mut mantissa = 0_i128;
    let mut places = None;
    let mut has_digits = false;
    for byte in digits.strip_prefix(['-', '+']).unwrap_or(digits).bytes() {
        match byte {
            b'0'..=b'9' if mantissa >> 100 != 0 => return Err(ValueError::Inexact),
            b'0'..=b'9' => {
                mantissa = mantissa * 10 + i128::from(byte - b'0');
                places = places.map(|places: i64| places + 1);
                has_digits = true;
            }
            b'.' if places.is_none() => places = Some(0),
            _ => return Err(invalid),
        }
    }
    if !has_digits {
        return Err(invalid);
    }
    let scale = places.unwrap_or(0) - i64::from(exponent);
    let factor = 10_i128.checked_pow((-scale).max(0) as u32);
    let magnitude = factor.and_then(|factor| mantissa.checked_mul(factor)).ok_or(ValueError::OutOfRange)?;
    let mantissa = if text.starts_with('-') { -magnitude } else { magnitude };
    Decimal::try_from_i128_with_scale(mantissa, scale.clamp(0, 255) as u32).map_err(|_| ValueError::Inexact)
}

#[inline]
fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if among(["true", "1", "y", "yes"]) { Some(true) } else { among(["false", "0", "n", "no"]).then_some(false) }
}

/// ISO 8601 in its long or compact form. XML also lets a zone follow a bare date.
fn pieces(text: &str) -> Option<Pieces<'_>> {
    let parsed = Pieces::parse(text).ok().or_else(|| {
        let (date, zone) = text.split_at_checked(10).filter(|(_, zone)| zone.starts_with(['Z', '+', '-']))?;
        Pieces::parse(&format!("{date}T00{zone}")).ok().map(Pieces::into_owned)
    });
    parsed.filter(|pieces| pieces.date().year() >= 1 && pieces.time_zone_annotation().is_none())
}

fn date(text: &str) -> Option<Date> {
    pieces(text).filter(|pieces| pieces.time().is_none_or(|time| time == Time::midnight())).map(|pieces| pieces.date())
}

fn timestamp(text: &str, zone: &TimeZone) -> Result<DateTime, ValueError> {
    let pieces = pieces(text).ok_or(ValueError::Not(Kind::Timestamp))?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
    let offset = match (pieces.to_numeric_offset(), zone.to_ambiguous_timestamp(local).offset()) {
        (Some(offset), _) | (None, AmbiguousOffset::Unambiguous { offset }) => offset,
        (None, _) => return Err(ValueError::UnclearTime),
    };
    let utc = local.checked_sub(SignedDuration::from(offset)).ok();
    let time = utc.filter(|time| time.year() >= 1).ok_or(ValueError::OutOfRange)?;
    // PostgreSQL keeps microseconds, and all databases are to hold the same.
    if time.subsec_nanosecond() % 1000 == 0 { Ok(time) } else { Err(ValueError::Inexact) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_exactly_or_not_at_all() {
        use Kind::*;
        let berlin =
            ValueFormat { timezone: TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(), ..ValueFormat::default() };
        let cases = [
            (Text, "603E709", Ok("603E709")),
            (Text, "a\0b", Err(ValueError::Nul)),
            (Integer, "+007", Ok("7")),
            (Integer, "5.0", Ok("5")),
            (Integer, "5.000", Err(ValueError::Not(Integer))),
            (Integer, "4.5", Err(ValueError::Not(Integer))),
            (Integer, "9223372036854775808", Err(ValueError::OutOfRange)),
            (Decimal, "-19.90", Ok("-19.90")),
            (Decimal, ".5", Ok("0.5")),
            (Decimal, "7.5E-5", Ok("0.000075")),
            (Decimal, "1.5e3", Ok("1500")),
            (Decimal, "1_000", Err(ValueError::Not(Decimal))),
            (Decimal, "-.", Err(ValueError::Not(Decimal))),
            (Decimal, "0.123456789012345678901234567891", Err(ValueError::Inexact)),
            (Float, "-0", Ok("0")),
            (Float, "NaN", Err(ValueError::Not(Float))),
            (Boolean, "YES", Ok("true")),
            (Boolean, "n", Ok("false")),
            (Boolean, "2", Err(ValueError::Not(Boolean))),
            (Date, "2022-03-25+05:30", Ok("2022-03-25")),
            (Date, "2022-03-25 00:00:00", Ok("2022-03-25")),
            (Date, "2022-03-25T10:00", Err(ValueError::Not(Date))),
            (Date, "2023-02-29", Err(ValueError::Not(Date))),
            (Timestamp, "2012-01-05T00:00:00+01:00", Ok("2012-01-04T23:00:00Z")),
            (Timestamp, "20120105T000000+0100", Ok("2012-01-04T23:00:00Z")),
            (Timestamp, "2012-01-05T10:30+02", Ok("2012-01-05T08:30:00Z")),
            (Timestamp, "2012-01-05Z", Ok("2012-01-05T00:00:00Z")),
            (Timestamp, "2012-07-05", Ok("2012-07-04T22:00:00Z")),
            (Timestamp, "9999-12-31T23:59:59Z", Ok("9999-12-31T23:59:59Z")),
            (Timestamp, "0001-01-01", Err(ValueError::OutOfRange)),
            (Timestamp, "2025-10-26T02:30", Err(ValueError::UnclearTime)),
            (Timestamp, "2025-01-01T00:00:00.1234567Z", Err(ValueError::Inexact)),
            (Uuid, "{67E55044-10B1-426F-9247-BB680E5FE0C8}", Ok("67e55044-10b1-426f-9247-bb680e5fe0c8")),
            (Uuid, "67e5504410b1426f9247bb680e5fe0c8", Ok("67e55044-10b1-426f-9247-bb680e5fe0c8")),
            (Uuid, "67e55044", Err(ValueError::Not(Uuid))),
        ];
        for (kind, text, expected) in cases {
            let found = kind.parse(text, &berlin).map(|value| value.to_string());
            assert_eq!(found, expected.map(String::from), "{kind} {text:?}");
        }
    }
}
