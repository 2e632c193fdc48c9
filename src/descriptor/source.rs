//! The `[source]` section: how a pipeline's files are written.

use encoding_rs::Encoding;
use jiff::tz::TimeZone;
use regex::Regex;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use super::document::{Entry, Section};
use crate::common::{Keyword, suggest};
use crate::model::ValueFormat;
use crate::model::tree::Names;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Format {
    Xml,
    Csv,
    Json,
    Jsonl,
    Xlsx,
}

/// The keys that `--source` can set as well.
pub(super) const SETTABLE: [&str; 8] =
    ["format", "encoding", "delimiter", "quote", "sheet", "decimal", "date_format", "timezone"];

#[derive(Clone, Debug, Default)]
pub struct SourceOptions {
    pub format: Option<Format>,
    pub delimiter: Option<u8>,
    pub quote: Quote,
    pub encoding: Option<&'static Encoding>,
    pub sheet: Option<String>,
    pub value_format: ValueFormat,
    /// The headings under which consecutive rows of one record agree.
    pub fold: Vec<String>,
    /// Headings, each with the separator within its cells.
    pub split: Vec<(String, String)>,
    pub columns: Vec<Pattern>,
    /// What is not to be listed as unread.
    pub ignore: Vec<String>,
    /// The pipeline that takes CSV and xlsx files instead of this one.
    pub rows: Option<String>,
}

/// The character that encloses cells, if any does.
#[derive(Clone, Copy, Debug)]
pub struct Quote(pub Option<u8>);

/// Headings such as `description-{locale}`.
#[derive(Clone, Debug)]
pub struct Pattern {
    /// The placeholders' names, joined by `-`.
    pub group: String,
    /// The rest, or `value` if nothing is left.
    pub cell: String,
    placeholders: Vec<String>,
    /// What stands before, between and after them.
    literals: Vec<String>,
    regex: Regex,
}

impl Default for Quote {
    fn default() -> Self {
        Self(Some(b'"'))
    }
}

impl Format {
    pub fn has_rows(self) -> bool {
        matches!(self, Self::Csv | Self::Xlsx)
    }
}

impl SourceOptions {
    pub(super) fn read(section: &Section<'_>, names: &mut Names) -> Self {
        let split = section.section("split").entries();
        let separator = |entry: &Entry<'_>| match entry.text()? {
            "" => entry.expected("what to cut at, as in \",\""),
            text => Some((entry.key.to_owned(), text.to_owned())),
        };
        let pattern = |entry: &Entry<'_>| {
            Pattern::new(entry.text()?).or_else(|| entry.expected("a heading such as \"name-{locale}\""))
        };
        let mut source = Self {
            fold: section.strings("fold"),
            ignore: section.strings("ignore"),
            split: split.iter().filter_map(separator).collect(),
            columns: section.items("columns").iter().filter_map(pattern).collect(),
            rows: section.text("rows").map(String::from),
            ..Self::default()
        };
        for entry in SETTABLE.into_iter().filter_map(|key| section.get(key)) {
            let Some(text) = entry.text() else { continue };
            if let Err(remedy) = source.set(entry.key, text) {
                entry.report(format!("`{}` cannot be `{text}`", entry.key), remedy);
            }
        }
        for heading in &source.fold {
            names.intern(heading);
        }
        source
    }

    /// Whether it makes a tree of flat rows.
    pub fn reshapes_rows(&self) -> bool {
        self.fold.len() + self.split.len() + self.columns.len() > 0
    }

    /// Fails with the remedy.
    pub fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
        let character = || match text.as_bytes() {
            b"\\t" | b"tab" => Ok(b'\t'),
            &[byte] if byte != b'\n' && byte != b'\r' => Ok(byte),
            _ => Err("give one ASCII character, or tab"),
        };
        match key {
            "format" => {
                let unknown = || suggest(text, Format::ALL.iter().map(|format| format.as_str()));
                self.format = Some(Format::from_keyword(text).ok_or_else(unknown)?);
            }
            "encoding" => {
                let encoding = Encoding::for_label_no_replacement(text.as_bytes());
                self.encoding = Some(encoding.ok_or("use a name such as utf-8, utf-16le or windows-1252")?);
            }
            "delimiter" => self.delimiter = Some(character()?),
            "quote" => self.quote = Quote(if text.is_empty() { None } else { Some(character()?) }),
            "sheet" => self.sheet = Some(text.into()),
            "decimal" if matches!(text, "." | ",") => self.value_format.decimal = text.chars().next(),
            "decimal" => return Err("use . or ,".into()),
            "date_format" if text.contains('%') => self.value_format.date_format = Some(text.into()),
            "date_format" => return Err("give a pattern such as %d/%m/%Y".into()),
            "timezone" => {
                let timezone = TimeZone::get(text).map_err(|_| "use a name such as Europe/Berlin or UTC")?;
                self.value_format.timezone = timezone;
            }
            _ => return Err(suggest(key, SETTABLE)),
        }
        Ok(())
    }
}

impl Pattern {
    fn new(text: &str) -> Option<Self> {
        let mut parts = text.split('{');
        let mut literals = vec![parts.next()?.to_owned()];
        let mut placeholders = Vec::new();
        for part in parts {
            let (placeholder, literal) = part.split_once('}').filter(|(placeholder, _)| !placeholder.is_empty())?;
            placeholders.push(placeholder.to_owned());
            literals.push(literal.to_owned());
        }
        let trimmed = literals.iter().map(|literal| literal.trim_matches(|c: char| !c.is_alphanumeric()));
        let words: Vec<&str> = trimmed.filter(|word| !word.is_empty()).collect();
        let cell = if words.is_empty() { "value".into() } else { words.join(" ") };
        let escaped: Vec<String> = literals.iter().map(|literal| regex::escape(literal)).collect();
        let regex = Regex::new(&format!("(?i)^{}$", escaped.join("(.+?)"))).ok()?;
        (!placeholders.is_empty()).then(|| Self { group: placeholders.join("-"), cell, placeholders, literals, regex })
    }

    /// The heading that has these texts in the placeholders' places.
    pub fn write(&self, text_of: impl Fn(&str) -> String) -> String {
        let rest = self.placeholders.iter().zip(&self.literals[1..]);
        rest.fold(self.literals[0].clone(), |heading, (name, literal)| heading + &text_of(name) + literal)
    }

    /// The placeholders with what a heading has in their places, if it matches.
    pub fn read(&self, heading: &str) -> Option<Vec<(String, String)>> {
        let captures = self.regex.captures(heading)?;
        let texts = captures.iter().skip(1).flatten().map(|part| part.as_str().to_owned());
        Some(self.placeholders.iter().cloned().zip(texts).collect())
    }
}
