//! The texts of a file that an expression depends on, so that a number taken from one is read as the file writes numbers.
//!
//! A number that stands in none of them was spelled by the expression, and its dot is a decimal point.

use minijinja::State;
use minijinja::value::Object;
use serde::{Deserialize, Serialize};

use crate::model::{Amount, Kind, Notation, NumberDoubts, NumberStyle, Value, ValueError, ValueFormat};

/// Where a filter finds them. No field can have this name.
pub(super) const VARIABLE: &str = "\0texts";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileTexts {
    /// Only those with a dot or a comma.
    texts: Vec<String>,
    doubts: NumberDoubts,
}

/// What `int` and `float` need to read a text.
#[derive(Debug)]
pub(super) struct NumberReader {
    pub texts: FileTexts,
    pub decimal: Option<char>,
}

impl Object for NumberReader {}

impl FileTexts {
    /// The file is asked only about what one of the texts puts in doubt.
    pub fn new(texts: &[impl AsRef<str>], style: &dyn NumberStyle) -> Self {
        let texts = || texts.iter().map(AsRef::as_ref);
        let is_group = |bytes: &[u8]| bytes[0] == b'.' && bytes[1..].iter().all(u8::is_ascii_digit);
        let dots = texts().any(|text| text.as_bytes().windows(4).any(is_group)) && style.may_group_with_dots();
        let currencies = texts().any(Amount::may_have_currency) && style.mixes_currencies();
        let texts = texts().filter(|text| text.contains(['.', ','])).map(String::from).collect();
        Self { texts, doubts: NumberDoubts::new(dots, currencies) }
    }

    /// That of a text which is to be read as a number. Fails if it may be the file's as well as the expression's.
    pub fn notation_of_number(&self, text: &str) -> Result<Notation<'_>, ValueError> {
        let digits = text.trim_start_matches(['-', '+']);
        if !digits.contains('.') || Kind::Decimal.parse_constant(text).is_err() {
            return Ok(self.notation());
        }
        match (self.have(digits), self.have(&digits.replace('.', ","))) {
            (false, _) => Ok(Notation::Plain),
            (true, false) => Ok(self.notation()),
            (true, true) => Err(ValueError::UnclearNumber),
        }
    }

    pub fn notation(&self) -> Notation<'_> {
        Notation::InFile(&self.doubts)
    }

    fn have(&self, number: &str) -> bool {
        let is_digit = |c: char| c.is_ascii_digit();
        self.texts.iter().any(|text| {
            let is_whole =
                |(at, _)| !text[..at].ends_with(is_digit) && !text[at + number.len()..].starts_with(is_digit);
            text.match_indices(number).any(is_whole)
        })
    }
}

/// None if the expression has no text of a file.
pub(super) fn read_number(state: &State, text: &str) -> Option<Result<Value, ValueError>> {
    let reader = state.lookup(VARIABLE)?;
    let NumberReader { texts, decimal } = reader.downcast_object_ref()?;
    let format = ValueFormat { decimal: *decimal, ..ValueFormat::default() };
    Some(texts.notation_of_number(text).and_then(|notation| format.read(Kind::Decimal, text, notation)))
}
