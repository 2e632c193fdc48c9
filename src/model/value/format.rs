//! Numbers and dates as people write them. One is read where it can mean only one thing, or where the source says how.

use std::sync::LazyLock;

use jiff::civil::Date;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use regex::Regex;

use crate::model::{Kind, Value, ValueError};

const SIGNS: [char; 3] = ['-', '+', '\u{2212}'];

/// How a source spells its values.
#[derive(Clone, Debug)]
pub struct ValueFormat {
    /// The zone of timestamps that name none.
    pub timezone: TimeZone,
    /// `.` or `,`
    pub decimal: Option<char>,
    /// As for strftime.
    pub date_format: Option<String>,
}

/// What is known about how one text was written.
#[derive(Clone, Copy)]
pub enum Notation<'a> {
    /// By a program, as a number in JSON or a date in a workbook is.
    Plain,
    /// By a person.
    Written,
    /// By a person, in a file whose other numbers may put this one in doubt.
    InFile(&'a dyn DecimalCommas),
}

/// Those of a file's decimal and float fields.
pub trait DecimalCommas: Sync {
    /// The first call may read the whole file.
    fn exist(&self) -> bool;
}

impl DecimalCommas for bool {
    fn exist(&self) -> bool {
        *self
    }
}

impl Default for ValueFormat {
    fn default() -> Self {
        Self { timezone: TimeZone::UTC, decimal: None, date_format: None }
    }
}

impl ValueFormat {
    /// Reads trimmed, non-empty text.
    #[inline]
    pub fn read(&self, kind: Kind, text: &str, notation: Notation<'_>) -> Result<Value, ValueError> {
        let plain = kind.parse(text, self);
        let doubts_dots = match (self.decimal, notation, kind) {
            (Some(mark), ..) => mark == ',',
            (None, Notation::InFile(commas), Kind::Decimal | Kind::Float) => dot_may_group(text) && commas.exist(),
            (None, ..) => false,
        };
        match kind {
            _ if matches!(notation, Notation::Plain) => plain,
            Kind::Integer | Kind::Decimal | Kind::Float
                if plain == Err(ValueError::Not(kind)) || (doubts_dots && text.contains('.')) =>
            {
                let is_integer = kind == Kind::Integer;
                let number =
                    plain_number(text, self.decimal, doubts_dots || is_integer)?.ok_or(ValueError::Not(kind))?;
                match number.split_once('.') {
                    Some((whole, zeros)) if is_integer && zeros.bytes().all(|d| d == b'0') => kind.parse(whole, self),
                    _ => kind.parse(&number, self),
                }
            }
            Kind::Date | Kind::Timestamp if plain == Err(ValueError::Not(kind)) || self.date_format.is_some() => {
                match iso_time(text, self.date_format.as_deref()) {
                    Ok(Some(iso)) => kind.parse(&iso, self),
                    Ok(None) => plain,
                    Err(fault) => plain.or(Err(fault)),
                }
            }
            _ => plain,
        }
    }
}

/// Whether a text is a number whose comma can only be the decimal mark.
pub fn has_decimal_comma(text: &str) -> bool {
    let has_decimals = text.split_once(',').is_some_and(|(_, rest)| rest.starts_with(|c: char| c.is_ascii_digit()));
    has_decimals && with_mark(text, ',').is_some() && plain_number(text, None, false).is_ok()
}

/// Whether a text looks like `1.234`, whose dot may as well group thousands.
fn dot_may_group(text: &str) -> bool {
    let digits = text.strip_prefix(SIGNS).unwrap_or(text).as_bytes();
    let Some(dot) = digits.iter().take(4).position(|&byte| byte == b'.') else { return false };
    matches!(digits[0], b'1'..=b'9') && matches!(digits[dot + 1..], [_, _, _] | [_, _, _, b'e' | b'E', ..])
}

/// The number without groups and with a decimal point. None if it is no number.
fn plain_number(text: &str, mark: Option<char>, doubts_dots: bool) -> Result<Option<String>, ValueError> {
    if let Some(mark) = mark {
        return Ok(with_mark(text, mark));
    }
    match (with_mark(text, '.'), with_mark(text, ',')) {
        (Some(by_point), Some(by_comma)) if by_point != by_comma && (doubts_dots || text.contains(',')) => {
            Err(ValueError::UnclearNumber)
        }
        (by_point, by_comma) => Ok(by_point.or(by_comma)),
    }
}

fn with_mark(text: &str, mark: char) -> Option<String> {
    let sign = if text.starts_with(['-', '\u{2212}']) { "-" } else { "" };
    let text = text.strip_prefix(SIGNS).unwrap_or(text);
    let (text, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let whole = ungrouped(whole).filter(|_| is_digits(fraction))?;
    let point = if fraction.is_empty() { "" } else { "." };
    Some(format!("{sign}{whole}{point}{fraction}{exponent}"))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The digits of a whole number, which may be grouped in threes, or in twos before the last three as in India.
fn ungrouped(whole: &str) -> Option<String> {
    let Some(separator) = whole.chars().find(|c| ".,'\u{2019} \u{a0}\u{202f}\u{2009}".contains(*c)) else {
        return is_digits(whole).then(|| whole.into());
    };
    let groups: Vec<&str> = whole.split(separator).collect();
    let [first, middle @ .., last] = groups.as_slice() else { return None };
    let is_regular = |size: usize| (1..=size).contains(&first.len()) && middle.iter().all(|group| group.len() == size);
    let is_grouped = (is_regular(3) || is_regular(2)) && last.len() == 3 && !first.starts_with('0');
    Some(groups.concat()).filter(|digits| is_grouped && is_digits(digits))
}

static DATE_AND_TIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)^((?u:.)*?)(?:,?[ T]+(\d{1,2}):(\d\d(?::\d\d(?:\.\d+)?)?) ?([AP]M)? ?(Z|UTC|[+-]\d\d:?\d\d)?)?$")
        .expect("the pattern is valid")
});

/// A date, and perhaps a time, in ISO 8601. None if it is neither.
fn iso_time(text: &str, format: Option<&str>) -> Result<Option<String>, ValueError> {
    let formatted = |text: &str| strtime::parse(format?, text).ok();
    if let Some(parsed) = formatted(text)
        && let Ok(time) = parsed.to_datetime()
    {
        let Some(offset) = parsed.offset() else { return Ok(Some(time.to_string())) };
        let sign = if offset.is_negative() { '-' } else { '+' };
        let minutes = offset.seconds().abs() / 60;
        return Ok(Some(format!("{time}{sign}{:02}:{:02}", minutes / 60, minutes % 60)));
    }
    let Some(parts) = DATE_AND_TIME.captures(text) else { return Ok(None) };
    let part = |index: usize| parts.get(index).map_or("", |found| found.as_str());
    let date =
        if format.is_some() { formatted(part(1)).and_then(|parsed| parsed.to_date().ok()) } else { date(part(1))? };
    let hour = match (part(2).parse::<u8>(), part(4).to_ascii_uppercase().as_str()) {
        (Err(_), _) => return Ok(date.map(|date| date.to_string())),
        (Ok(hour), "") => hour,
        (Ok(hour @ 1..=12), half) => hour % 12 + if half == "PM" { 12 } else { 0 },
        _ => return Ok(None),
    };
    Ok(date.map(|date| format!("{date}T{hour:02}:{}{}", part(3), part(5).to_ascii_uppercase().replace("UTC", "Z"))))
}

fn date(text: &str) -> Result<Option<Date>, ValueError> {
    let parts: Vec<&str> = text.split(['/', '.', '-', ' ', ',']).filter(|part| !part.is_empty()).collect();
    let &[a, b, c] = parts.as_slice() else { return Ok(None) };
    let make = |year: &str, month: &str, day: &str| {
        Date::new(year.parse().ok()?, month_number(month).or(month.parse().ok())?, day.parse().ok()?).ok()
    };
    match (make(c, b, a), make(c, a, b)) {
        _ if a.len() == 4 && month_number(a).is_none() => Ok(make(a, b, c)),
        (None, None) if c.len() != 2 || make(a, b, c).is_none() => Ok(None),
        _ if c.len() != 4 => Err(ValueError::UnclearDate),
        // Those who write dates with dots put the day first.
        (day_first, _) if text.contains('.') && month_number(a).is_none() => Ok(day_first),
        (Some(day_first), Some(month_first)) if day_first != month_first => Err(ValueError::UnclearDate),
        (day_first, month_first) => Ok(day_first.or(month_first)),
    }
}

/// Of an English name, or of at least its first three letters.
fn month_number(name: &str) -> Option<i8> {
    let months = "january february march april may june july august september october november december";
    let start = (name.len() >= 3).then(|| name.to_lowercase())?;
    months.split(' ').position(|month| month.starts_with(&start)).map(|index| index as i8 + 1)
}

#[cfg(test)]
mod tests {
    use Kind::{Date, Decimal, Integer, Timestamp};

    use super::*;

    #[test]
    fn a_spelling_is_read_where_it_can_mean_only_one_thing() {
        let cases = [
            (Decimal, "12,50", Ok("12.50")),
            (Decimal, "0,125", Ok("0.125")),
            (Decimal, "1234,567", Ok("1234.567")),
            (Decimal, "1.234,5", Ok("1234.5")),
            (Decimal, "-1,234.5", Ok("-1234.5")),
            (Decimal, "1 234,567", Ok("1234.567")),
            (Decimal, "1'234.5", Ok("1234.5")),
            (Decimal, "12,34,567.5", Ok("1234567.5")),
            (Decimal, "1.234", Ok("1.234")),
            (Decimal, "1,234", Err(ValueError::UnclearNumber)),
            (Decimal, "1,23,4", Err(ValueError::Not(Decimal))),
            (Decimal, "12 5", Err(ValueError::Not(Decimal))),
            (Decimal, ",", Err(ValueError::Not(Decimal))),
            (Integer, "1.234.567", Ok("1234567")),
            (Integer, "5,00", Ok("5")),
            (Integer, "5.000", Err(ValueError::UnclearNumber)),
            (Integer, "5,5", Err(ValueError::Not(Integer))),
            (Date, "3.4.2025", Ok("2025-04-03")),
            (Date, "2025/4/3", Ok("2025-04-03")),
            (Date, "31/03/2025", Ok("2025-03-31")),
            (Date, "3/31/2025 0:00", Ok("2025-03-31")),
            (Date, "04/04/2025", Ok("2025-04-04")),
            (Date, "3-Apr-2025", Ok("2025-04-03")),
            (Date, "April 3, 2025", Ok("2025-04-03")),
            (Date, "03/04/2025", Err(ValueError::UnclearDate)),
            (Date, "31.03.25", Err(ValueError::UnclearDate)),
            (Date, "31/02/2025", Err(ValueError::Not(Date))),
            (Timestamp, "3/31/2025 12:05 AM", Ok("2025-03-31T00:05:00Z")),
            (Timestamp, "31.03.2025, 14:30:10 +0200", Ok("2025-03-31T12:30:10Z")),
        ];
        for (kind, text, expected) in cases {
            let found = ValueFormat::default().read(kind, text, Notation::Written).map(|value| value.to_string());
            assert_eq!(found, expected.map(String::from), "{text}");
        }
    }

    #[test]
    fn the_source_settles_what_is_unclear() {
        let value_format =
            ValueFormat { decimal: Some(','), date_format: Some("%m/%d/%y".into()), ..ValueFormat::default() };
        let read = |kind, text, notation| value_format.read(kind, text, notation).map(|value| value.to_string());
        assert_eq!(read(Decimal, "1,234", Notation::Written).unwrap(), "1.234");
        assert_eq!(read(Decimal, "1.234", Notation::Written).unwrap(), "1234");
        assert_eq!(read(Decimal, "1.234", Notation::Plain).unwrap(), "1.234");
        assert_eq!(read(Decimal, "1.5", Notation::Written), Err(ValueError::Not(Decimal)));
        assert_eq!(read(Timestamp, "03/04/25 9:00", Notation::Written).unwrap(), "2025-03-04T09:00:00Z");
        assert_eq!(read(Date, "2025-03-04", Notation::Written).unwrap(), "2025-03-04");
    }

    #[test]
    fn the_file_is_asked_only_about_a_dot_that_may_group() {
        struct NeverAsked;
        impl DecimalCommas for NeverAsked {
            fn exist(&self) -> bool {
                panic!("the file was searched")
            }
        }
        let read = |text, commas| ValueFormat::default().read(Decimal, text, Notation::InFile(commas));
        for text in ["1.234", "-123.456", "\u{2212}1.234", "1.234e2"] {
            assert_eq!(read(text, &true), Err(ValueError::UnclearNumber), "{text}");
            assert!(read(text, &false).is_ok(), "{text}");
        }
        for text in ["12.50", "0.125", ".125", "1234.567", "1.2345", "1.234.567", "1.234,5", "1234"] {
            assert!(read(text, &NeverAsked).is_ok(), "{text}");
        }
    }
}
