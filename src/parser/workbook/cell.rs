//! A cell's value as text, with its type.

use calamine::{Data, DataRef, ExcelDateTime};
use jiff::SignedDuration;

use crate::parser::table::CellType;

/// Excel shows no more digits than this before a number.
const MAX_PADDED_DIGITS: usize = 64;
const DAYS_UNTIL_10000: f64 = 2_958_466.0;

#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    pub cell_type: CellType,
}

impl Cell {
    pub fn uncalculated() -> Self {
        Self::new("=", CellType::Uncalculated)
    }

    pub fn merged() -> Self {
        Self::new("", CellType::Merged)
    }

    /// As a format that shows at least so many digits would.
    pub fn padded(self, digits: usize) -> Self {
        let is_whole = self.cell_type == CellType::Number && self.text.bytes().all(|byte| byte.is_ascii_digit());
        let digits = digits.min(MAX_PADDED_DIGITS);
        if is_whole && self.text.len() < digits {
            return Self::new(format!("{:0>digits$}", self.text), CellType::Padded);
        }
        self
    }

    fn new(text: impl Into<String>, cell_type: CellType) -> Self {
        Self { text: text.into(), cell_type }
    }

    fn of_float(number: f64) -> Self {
        // Excel shows 15 digits, and what follows them is the noise of its arithmetic.
        let shown = if number.fract() == 0.0 { number } else { format!("{number:.14e}").parse().unwrap_or(number) };
        Self::new(shown.to_string(), CellType::Number)
    }

    fn of_time(time: &ExcelDateTime) -> Self {
        let days = time.as_f64();
        if time.is_duration() || (0.0..1.0).contains(&days) {
            return Self::of_duration((days * 86_400_000.0).round() as i64);
        }
        // No date has such a number, whatever the cell's format says.
        if !(0.0..DAYS_UNTIL_10000).contains(&days) {
            return Self::of_float(days);
        }
        let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
        let text = format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}");
        Self::new(text.trim_end_matches(".000").trim_end_matches("T00:00:00"), CellType::Other)
    }

    fn of_duration(milliseconds: i64) -> Self {
        let sign = if milliseconds < 0 { "-" } else { "" };
        let (seconds, milli) = (milliseconds.unsigned_abs() / 1000, milliseconds.unsigned_abs() % 1000);
        let text = format!("{sign}{:02}:{:02}:{:02}.{milli:03}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        Self::new(text.trim_end_matches(".000"), CellType::Other)
    }

    fn of_iso_duration(text: &str) -> Self {
        let milliseconds =
            text.parse::<SignedDuration>().ok().and_then(|duration| duration.as_millis().try_into().ok());
        milliseconds.map_or_else(|| Self::new(text, CellType::Other), Self::of_duration)
    }
}

impl From<&DataRef<'_>> for Cell {
    fn from(value: &DataRef<'_>) -> Self {
        match value {
            DataRef::Empty => Self::default(),
            DataRef::String(text) => Self::new(text, CellType::Text),
            DataRef::SharedString(text) => Self::new(*text, CellType::Text),
            DataRef::Int(number) => Self::new(number.to_string(), CellType::Number),
            DataRef::Float(number) => Self::of_float(*number),
            DataRef::Bool(flag) => Self::new(flag.to_string(), CellType::Other),
            DataRef::DateTimeIso(text) => Self::new(text, CellType::Other),
            DataRef::DurationIso(text) => Self::of_iso_duration(text),
            DataRef::DateTime(time) => Self::of_time(time),
            DataRef::Error(error) => Self::new(error.to_string(), CellType::Error),
        }
    }
}

impl From<&Data> for Cell {
    fn from(value: &Data) -> Self {
        match value {
            Data::Empty => Self::default(),
            Data::String(text) => Self::new(text, CellType::Text),
            Data::Int(number) => Self::new(number.to_string(), CellType::Number),
            Data::Float(number) => Self::of_float(*number),
            Data::Bool(flag) => Self::new(flag.to_string(), CellType::Other),
            Data::DateTimeIso(text) => Self::new(text, CellType::Other),
            Data::DurationIso(text) => Self::of_iso_duration(text),
            Data::DateTime(time) => Self::of_time(time),
            Data::Error(error) => Self::new(error.to_string(), CellType::Error),
        }
    }
}

/// How many digits a number format such as `00000` shows at least. 0 for one that does anything else.
pub fn padded_digits(format: &str) -> usize {
    let positive = format.split(';').next().unwrap_or_default();
    // A colour or a locale stands first, in brackets.
    let digits = positive.rsplit(']').next().unwrap_or_default().trim_start_matches('#');
    if digits.bytes().all(|byte| byte == b'0') { digits.len() } else { 0 }
}

#[cfg(test)]
mod tests {
    use calamine::ExcelDateTimeType::{DateTime, TimeDelta};

    use super::*;

    #[test]
    fn a_format_of_time_changes_no_number() {
        let cases = [
            (45_747.5, DateTime, "2025-03-31T12:00:00"),
            (2_958_465.0, DateTime, "9999-12-31"),
            (20_250_331.0, DateTime, "20250331"),
            (-365.0, DateTime, "-365"),
            (-1.5 / 24.0, TimeDelta, "-01:30:00"),
            (1.5 / 86_400.0, DateTime, "00:00:01.500"),
        ];
        for (days, kind, expected) in cases {
            assert_eq!(Cell::of_time(&ExcelDateTime::new(days, kind, false)).text, expected);
        }
        assert_eq!(Cell::of_iso_duration("PT12H30M00S").text, "12:30:00");
    }
}
