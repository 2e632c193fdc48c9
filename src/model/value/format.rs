//! Numbers and dates as people write them. One is read where it can mean only one thing, or where the source says how.

use std::sync::LazyLock;

use jiff::civil::Date;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;
use regex::Regex;

use super::{Amount, Kind, Notation, NumberStyle, Value, ValueError};

const SIGNS: [char; 3] = ['-', '+', '\u{2212}'];
/// They are only named in a message. What is null is for `source.null` to say.
const NULL_MARKERS: [&str; 12] =
    ["null", "\\N", "n/a", "#n/a", "na", "none", "nil", "nan", "-", "0000-00-00", "0000-00-00 00:00:00", "00.00.0000"];
/// Under `%Y`, a year of two digits below this lies after 2000. For a later one either century may be meant.
const FIRST_UNCLEAR_YEAR: i16 = 50;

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

impl Default for ValueFormat {
    fn default() -> Self {
        Self { timezone: TimeZone::UTC, decimal: None, date_format: None }
    }
}

impl ValueFormat {
    /// Reads trimmed, non-empty text.
    #[inline]
    pub fn read(&self, kind: Kind, text: &str, notation: Notation<'_>) -> Result<Value, ValueError> {
        match self.read_bare(kind, text, notation) {
            Err(ValueError::Not(_)) if !matches!(notation, Notation::Plain) => self.read_adorned(kind, text, notation),
            result => result,
        }
    }

    /// What [`Self::read`] gives for a file's text in a common spelling. None leaves the text to that.
    #[inline]
    pub fn read_common(&self, kind: Kind, text: &str, style: &dyn NumberStyle) -> Option<Value> {
        let is_as_spelled = match (kind, self.decimal) {
            (Kind::Decimal, Some(mark)) => mark == '.',
            (Kind::Decimal, None) => !(dot_may_group(text) && style.may_group_with_dots()),
            (Kind::Date, _) => self.date_format.is_none(),
            _ => true,
        };
        if is_as_spelled { kind.parse_common(text) } else { None }
    }

    /// Reads a value with an apostrophe, a currency or a sign in an unusual place, or in another language.
    #[cold]
    fn read_adorned(&self, kind: Kind, text: &str, notation: Notation<'_>) -> Result<Value, ValueError> {
        if NULL_MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(text)) {
            return Err(ValueError::MaybeNull);
        }
        let unquoted = text.strip_prefix('\'').filter(|rest| !rest.is_empty()).unwrap_or(text);
        match kind {
            Kind::Boolean => {
                boolean_word(unquoted).map_or_else(|| kind.parse(unquoted, self), |flag| Ok(Value::Boolean(flag)))
            }
            Kind::Integer | Kind::Decimal | Kind::Float => {
                let Amount { number, currency } = Amount::parse(text).ok_or(ValueError::Not(kind))?;
                match notation {
                    Notation::InFile(style) if currency.is_some() && style.mixes_currencies() => {
                        Err(ValueError::MixedCurrencies)
                    }
                    _ => self.read_bare(kind, &number, notation),
                }
            }
            Kind::Text | Kind::Date | Kind::Timestamp | Kind::Json | Kind::Uuid => {
                self.read_bare(kind, unquoted, notation)
            }
        }
    }

    #[inline]
    fn read_bare(&self, kind: Kind, text: &str, notation: Notation<'_>) -> Result<Value, ValueError> {
        let plain = kind.parse(text, self);
        let doubts_dots = match (self.decimal, notation, kind) {
            (Some(mark), ..) => mark == ',',
            (None, Notation::InFile(style), Kind::Decimal | Kind::Float) => {
                dot_may_group(text) && style.may_group_with_dots()
            }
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

/// The mark of a number that has decimals, if it can be read in no other way.
pub fn proven_decimal_mark(text: &str) -> Option<char> {
    let proves = |number: &str, mark: char| {
        let has_decimals =
            number.split_once(mark).is_some_and(|(_, rest)| rest.starts_with(|c: char| c.is_ascii_digit()));
        has_decimals && with_mark(number, mark).is_some() && plain_number(number, None, true).is_ok()
    };
    let mark_of = |number: &str| [',', '.'].into_iter().find(|&mark| proves(number, mark));
    let is_bare = text.bytes().all(|byte| byte.is_ascii_digit() || b".,".contains(&byte));
    mark_of(text).or_else(|| mark_of(&Amount::parse(Some(text).filter(|_| !is_bare)?)?.number))
}

/// True and false as spreadsheets and people write them in other languages.
fn boolean_word(text: &str) -> Option<bool> {
    const TRUE: [&str; 13] =
        ["wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "sant", "prawda", "ja", "j", "oui", "sí", "t"];
    const FALSE: [&str; 10] = ["falsch", "faux", "falso", "onwaar", "falskt", "fałsz", "nein", "nee", "non", "f"];
    let word = text.to_lowercase();
    if TRUE.contains(&&*word) { Some(true) } else { FALSE.contains(&&*word).then_some(false) }
}

/// Whether a text looks like `1.234`, whose dot may as well group thousands.
#[inline]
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
    let formatted = |text: &str| {
        let parsed = format.and_then(|format| strtime::parse(format, text).ok());
        parsed.map(|parsed| with_century(parsed, text)).transpose()
    };
    if let Some(parsed) = formatted(text)?
        && let Ok(time) = parsed.to_datetime()
    {
        let offset = match (parsed.offset(), parsed.iana_time_zone()) {
            (Some(offset), _) => offset,
            (None, None) => return Ok(Some(time.to_string())),
            (None, Some(name)) => {
                let Ok(zone) = TimeZone::get(name) else { return Err(ValueError::Not(Kind::Timestamp)) };
                zone.to_offset(zone.to_ambiguous_timestamp(time).unambiguous().map_err(|_| ValueError::UnclearTime)?)
            }
        };
        let sign = if offset.is_negative() { '-' } else { '+' };
        let minutes = offset.seconds().abs() / 60;
        return Ok(Some(format!("{time}{sign}{:02}:{:02}", minutes / 60, minutes % 60)));
    }
    let Some(parts) = DATE_AND_TIME.captures(text) else { return Ok(None) };
    let part = |index: usize| parts.get(index).map_or("", |found| found.as_str());
    let date =
        if format.is_some() { formatted(part(1))?.and_then(|parsed| parsed.to_date().ok()) } else { date(part(1))? };
    let hour = match (part(2).parse::<u8>(), part(4).to_ascii_uppercase().as_str()) {
        (Err(_), _) => return Ok(date.map(|date| date.to_string())),
        (Ok(hour), "") => hour,
        (Ok(hour @ 1..=12), half) => hour % 12 + if half == "PM" { 12 } else { 0 },
        _ => return Ok(None),
    };
    Ok(date.map(|date| format!("{date}T{hour:02}:{}{}", part(3), part(5).to_ascii_uppercase().replace("UTC", "Z"))))
}

/// strptime's `%Y` takes 25 for the year 25.
fn with_century(mut parsed: BrokenDownTime, text: &str) -> Result<BrokenDownTime, ValueError> {
    match parsed.year() {
        Some(year @ 0..1000) if !text.contains(&format!("{year:04}")) => {
            if year >= FIRST_UNCLEAR_YEAR {
                return Err(ValueError::UnclearYear);
            }
            parsed.set_year(Some(2000 + year)).map_err(|_| ValueError::UnclearYear)?;
            Ok(parsed)
        }
        _ => Ok(parsed),
    }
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
    use Kind::{Boolean, Date, Decimal, Integer, Timestamp};

    use super::*;
    use crate::common::Keyword;
    use crate::model::NumberDoubts;

    #[test]
    fn a_common_spelling_is_read_as_any_other() {
        let mut random = fastrand::Rng::with_seed(1);
        let parts =
            ["0", "1", "7", "12", "02", "30", "2024", "0000", "123456789", ".", ".", "-", "-", "+", ",", "y", "\0"];
        let formats = [(None, None), (Some(','), None), (Some('.'), Some("%Y-%d-%m".into()))]
            .map(|(decimal, date_format)| ValueFormat { decimal, date_format, ..ValueFormat::default() });
        let mut common = 0;
        for round in 0..20_000 {
            let text: String = match round % 4 {
                0 => format!("{:04}-{:02}-{:02}", random.u32(0..3) * 1012, random.u32(0..14), random.u32(0..33)),
                _ => (0..random.usize(1..5)).map(|_| parts[random.usize(..parts.len())]).collect(),
            };
            let format = &formats[random.usize(..formats.len())];
            let style = if random.bool() { &NumberDoubts::Dots } else { &NumberDoubts::None };
            for &kind in Kind::ALL {
                let Some(value) = format.read_common(kind, &text, style) else { continue };
                let expected = format.read(kind, &text, Notation::InFile(style));
                assert_eq!(format!("{expected:?}"), format!("Ok({value:?})"), "{text}");
                common += usize::from(kind != Kind::Text);
            }
        }
        assert!(common > 5000, "{common}");
    }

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
            (Decimal, "12,50 €", Ok("12.50")),
            (Decimal, "-$1,234.50", Ok("-1234.50")),
            (Decimal, "CHF 1'250.-", Ok("1250.00")),
            (Decimal, "1.250,- EUR", Ok("1250.00")),
            (Decimal, "12,50-", Ok("-12.50")),
            (Decimal, "$1,234", Err(ValueError::UnclearNumber)),
            (Decimal, "50¢", Err(ValueError::Not(Decimal))),
            (Decimal, "US$ 5", Ok("5")),
            (Decimal, "1,5 M€", Err(ValueError::Not(Decimal))),
            (Decimal, "250 K$", Err(ValueError::Not(Decimal))),
            (Decimal, "-7-", Err(ValueError::Not(Decimal))),
            (Decimal, "19%", Err(ValueError::Not(Decimal))),
            (Decimal, "N/A", Err(ValueError::MaybeNull)),
            (Integer, "'-7", Ok("-7")),
            (Integer, "7-", Ok("-7")),
            (Boolean, "WAHR", Ok("true")),
            (Boolean, "Falsch", Ok("false")),
            (Date, "'2025-04-03", Ok("2025-04-03")),
            (Date, "0000-00-00", Err(ValueError::MaybeNull)),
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
    fn a_zones_name_counts() {
        let value_format = ValueFormat { date_format: Some("%d/%m/%Y %H:%M %Q".into()), ..ValueFormat::default() };
        let read = |text| value_format.read(Timestamp, text, Notation::Written).map(|value| value.to_string());
        assert_eq!(read("01/07/2025 12:00 Europe/Berlin").unwrap(), "2025-07-01T10:00:00Z");
        assert_eq!(read("01/07/2025 12:00 Europe/Nowhere"), Err(ValueError::Not(Timestamp)));
    }

    #[test]
    fn two_digits_are_no_year_of_the_first_century() {
        let value_format = ValueFormat { date_format: Some("%d/%m/%Y".into()), ..ValueFormat::default() };
        let read = |text| value_format.read(Date, text, Notation::Written).map(|value| value.to_string());
        assert_eq!(read("03/04/25").unwrap(), "2025-04-03");
        assert_eq!(read("03/04/25 0:00").unwrap(), "2025-04-03");
        assert_eq!(read("01/01/0001").unwrap(), "0001-01-01");
        assert_eq!(read("31/12/99"), Err(ValueError::UnclearYear));
        assert_eq!(read("31/12/202"), Err(ValueError::UnclearYear));
    }

    #[test]
    fn the_file_is_asked_only_about_a_dot_that_may_group() {
        struct NeverAsked;
        impl NumberStyle for NeverAsked {
            fn may_group_with_dots(&self) -> bool {
                panic!("the file was searched")
            }

            fn mixes_currencies(&self) -> bool {
                panic!("the file was searched")
            }
        }
        let read = |text, style| ValueFormat::default().read(Decimal, text, Notation::InFile(style));
        for text in ["1.234", "-123.456", "\u{2212}1.234", "1.234e2"] {
            assert_eq!(read(text, &NumberDoubts::Dots), Err(ValueError::UnclearNumber), "{text}");
            assert!(read(text, &NumberDoubts::None).is_ok(), "{text}");
        }
        for text in ["12.50", "0.125", ".125", "1234.567", "1.2345", "1.234.567", "1.234,5", "1234"] {
            assert!(read(text, &NeverAsked).is_ok(), "{text}");
        }
    }
}
