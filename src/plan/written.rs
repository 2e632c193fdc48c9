//! What impex last wrote into the `unless_edited` columns of one row, as digests. The text is a stored format.

use std::fmt;

use xxhash_rust::xxh3::xxh3_64;

use crate::model::{Value, digest};

/// The low bits of an entry stand for its value, and the others for its column's name.
const VALUE_BITS: u32 = 40;
const ENTRY_DIGITS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WrittenValues(Vec<u64>);

impl WrittenValues {
    pub fn parse(text: &str) -> Self {
        let entry = |digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        Self(text.as_bytes().chunks(ENTRY_DIGITS).filter_map(entry).collect())
    }

    /// Whether this is the value that was written. None if none was.
    pub fn matches(&self, column: &str, value: &Value) -> Option<bool> {
        let entry = entry(column, value);
        self.position(entry).map(|position| self.0[position] == entry)
    }

    pub fn set(&mut self, column: &str, value: &Value) {
        let entry = entry(column, value);
        match self.position(entry) {
            Some(position) => self.0[position] = entry,
            None => self.0.push(entry),
        }
    }

    /// That of the entry for the same column.
    fn position(&self, entry: u64) -> Option<usize> {
        self.0.iter().position(|other| other >> VALUE_BITS == entry >> VALUE_BITS)
    }
}

fn entry(column: &str, value: &Value) -> u64 {
    xxh3_64(column.to_ascii_lowercase().as_bytes()) << VALUE_BITS | digest(0, [value]) >> (u64::BITS - VALUE_BITS)
}

impl fmt::Display for WrittenValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|entry| write!(f, "{entry:0ENTRY_DIGITS$x}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users have stored such texts, so a change that fails here takes their fields for edited.
    #[test]
    fn the_stored_format_is_stable() {
        let mut written = WrittenValues::default();
        written.set("name", &"old".into());
        written.set("stock", &Value::Integer(7));
        written.set("Name", &"new".into());
        assert_eq!(written.to_string(), "4a77d559d3d0b2a780605d81671e58d6");
        let read = WrittenValues::parse(&written.to_string());
        let asked = [("name", "new"), ("name", "old"), ("colour", "new")];
        assert_eq!(asked.map(|(column, text)| read.matches(column, &text.into())), [Some(true), Some(false), None]);
    }
}
