//! The types that a field's values have as people write them, such as `12,50 €` and `31.03.2025`.

use crate::model::{Amount, Kind, Notation, ValueError, ValueFormat, proven_decimal_mark};

/// What a float, and so SQLite, holds exactly.
pub const MAX_DIGITS: usize = 15;

#[derive(Default)]
pub struct WrittenStats {
    pub has_non_number: bool,
    pub has_non_date: bool,
    pub has_non_boolean: bool,
    /// Whether some value is neither 0 nor 1.
    pub has_non_flag: bool,
    pub has_decimal_comma: bool,
    pub has_decimal_point: bool,
    /// That of the first amount with one. Another makes the values no numbers.
    pub currency: Option<String>,
}

impl WrittenStats {
    pub fn add(&mut self, text: &str) {
        let read = |kind| ValueFormat::default().read(kind, text, Notation::Written);
        self.has_non_flag |= !matches!(text, "0" | "1");
        // Only with dots is the order of day and month sure to stay clear in later files.
        self.has_non_date = self.has_non_date || !text.contains('.') || text.contains(':') || read(Kind::Date).is_err();
        // Shorter words, such as NO, may be codes.
        self.has_non_boolean = self.has_non_boolean || text.len() < "true".len() || read(Kind::Boolean).is_err();
        if self.has_non_number {
            return;
        }
        let is_code = matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..])
            || text.bytes().filter(u8::is_ascii_digit).count() > MAX_DIGITS;
        match Amount::parse(text)
            .filter(|_| !is_code && matches!(read(Kind::Decimal), Ok(_) | Err(ValueError::UnclearNumber)))
        {
            Some(Amount { currency: Some(own), .. }) => {
                self.has_non_number = self.currency.get_or_insert_with(|| own.into()) != own;
            }
            Some(_) => {}
            None => self.has_non_number = true,
        }
        let mark = proven_decimal_mark(text);
        self.has_decimal_comma |= mark == Some(',');
        self.has_decimal_point |= mark == Some('.');
    }
}
