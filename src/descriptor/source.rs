//! The `[source]` section: how a pipeline's files are written.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use jiff::tz::TimeZone;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use super::document::Section;
use super::pattern::Pattern;
use super::split::Split;
use crate::common::{Keyword, Origin, suggest};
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

/// The keys that `--source` can set as well, by what they take.
const TEXT_KEYS: [&str; 8] =
    ["format", "encoding", "delimiter", "quote", "escape", "decimal", "date_format", "timezone"];
const COUNT_KEYS: [&str; 2] = ["heading_rows", "skip_last"];
const LIST_KEYS: [&str; 5] = ["sheet", "headings", "null", "optional", "ignore"];
const RENAME: &str = "rename";
const SCHEMA: &str = "schema";

const MAX_HEADING_ROWS: usize = 10;
const MAX_SKIPPED_ROWS: usize = 10_000;
/// Stands for all sheets, or all headings.
pub const ALL: &str = "*";

#[derive(Clone, Debug, Default)]
pub struct SourceOptions {
    pub format: Option<Format>,
    pub delimiter: Option<u8>,
    pub quote: Quote,
    /// Within quotes, it makes the next character plain text.
    pub escape: Option<u8>,
    pub encoding: Option<&'static Encoding>,
    /// Whether a cell that a spreadsheet would run has an apostrophe before it.
    pub is_guarded: bool,
    /// Empty for the one that fits best.
    pub sheets: Vec<String>,
    /// For files that have none.
    pub headings: Vec<String>,
    /// None for one.
    pub heading_rows: Option<usize>,
    /// The rows at the end that are no records.
    pub skip_last: usize,
    /// The file's headings, each with the one that it is read as.
    pub rename: Vec<(String, String)>,
    /// The texts that stand for an empty value.
    pub null: Vec<String>,
    /// The headings that a file may lack without a notice.
    pub optional: Vec<String>,
    pub value_format: ValueFormat,
    /// The headings under which consecutive rows of one record agree.
    pub fold: Vec<String>,
    pub split: Vec<Split>,
    pub columns: Vec<Pattern>,
    /// What is not to be listed as unread.
    pub ignore: Vec<String>,
    /// The pipeline that takes CSV and xlsx files instead of this one.
    pub rows: Option<String>,
    /// The XML Schema that XML files are validated against.
    pub schema: Option<PathBuf>,
}

/// The character that encloses cells, if any does.
#[derive(Clone, Copy, Debug)]
pub struct Quote(pub Option<u8>);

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
    pub(super) fn read(section: &Section<'_>, origin: &Origin, names: &mut Names) -> Self {
        let split = section.section("split").entries();
        let beside_descriptor = |line, file| Path::new(origin.file_of(line).0).with_file_name("").join(file);
        let mut source = Self {
            fold: section.strings("fold"),
            split: split.iter().filter_map(Split::read).collect(),
            columns: section.items("columns").iter().filter_map(Pattern::from_entry).collect(),
            schema: section.get(SCHEMA).and_then(|entry| Some(beside_descriptor(entry.line, entry.text()?))),
            is_guarded: section.flag("guarded") == Some(true),
            rows: section.text("rows").map(String::from),
            ..Self::default()
        };
        let texts = TEXT_KEYS.map(|key| section.get(key).and_then(|entry| Some((entry, entry.text()?.to_owned()))));
        let counts = COUNT_KEYS.map(|key| section.get(key).and_then(|entry| Some((entry, entry.scalar()?))));
        for (entry, text) in texts.into_iter().chain(counts).flatten() {
            if let Err(remedy) = source.set(entry.key, &text) {
                entry.report(format!("`{}` cannot be `{text}`", entry.key), remedy);
            }
        }
        for key in LIST_KEYS {
            source.set_list(key, section.strings(key));
        }
        let renamed = section.section(RENAME).entries();
        source.rename = renamed.iter().filter_map(|entry| Some((entry.key.into(), entry.text()?.into()))).collect();
        for heading in &source.fold {
            names.intern(heading);
        }
        source
    }

    /// Whether a key's value is a path on the host, which no remote caller may choose.
    pub fn is_path_key(key: &str) -> bool {
        key == SCHEMA
    }

    pub fn split_of(&self, heading: &str) -> Option<&Split> {
        self.split.iter().find(|split| split.heading == heading)
    }

    /// Whether it makes a tree of flat rows.
    pub fn reshapes_rows(&self) -> bool {
        self.fold.len() + self.split.len() + self.columns.len() > 0
    }

    /// Whether it says things about a supplier's rows that do not hold for those of an export.
    pub fn describes_foreign_rows(&self) -> bool {
        let has_extra_rows = self.heading_rows.is_some_and(|rows| rows > 1) || self.skip_last > 0;
        has_extra_rows || self.sheets.len() > 1 || self.escape.is_some()
    }

    pub fn ignores(&self, name: &str) -> bool {
        self.ignore.iter().any(|end| name.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with('/')))
    }

    pub fn is_optional(&self, heading: &str) -> bool {
        self.optional.iter().any(|optional| optional == ALL || optional == heading)
    }

    /// What a descriptor says for the text that [`Self::set`] has taken.
    pub fn to_toml(key: &str, text: &str) -> toml::Value {
        match key {
            _ if COUNT_KEYS.contains(&key) => text.parse::<i64>().unwrap_or_default().into(),
            _ if LIST_KEYS.contains(&key) => match parse_list(key, text).unwrap_or_default() {
                mut list if list.len() == 1 => list.remove(0).into(),
                list => list.into(),
            },
            RENAME => {
                let pairs = parse_pairs(text).unwrap_or_default();
                pairs.into_iter().map(|(from, to)| (from, to.into())).collect::<toml::Table>().into()
            }
            _ => text.into(),
        }
    }

    fn set_list(&mut self, key: &str, list: Vec<String>) {
        match key {
            "sheet" => self.sheets = list,
            "headings" => self.headings = list,
            "null" => self.null = list,
            "optional" => self.optional.extend(list),
            _ => self.ignore.extend(list),
        }
    }

    /// Fails with the remedy.
    pub fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
        let character = || match text.as_bytes() {
            b"\\t" | b"tab" => Ok(b'\t'),
            &[byte] if byte != b'\n' && byte != b'\r' => Ok(byte),
            _ => Err("give one ASCII character, or tab"),
        };
        let count = |range: RangeInclusive<usize>| {
            let remedy = format!("give a whole number from {} to {}", range.start(), range.end());
            text.parse().ok().filter(|count| range.contains(count)).ok_or(remedy)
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
            SCHEMA => self.schema = (!text.is_empty()).then(|| text.into()),
            "delimiter" => self.delimiter = Some(character()?),
            "quote" => self.quote = Quote(if text.is_empty() { None } else { Some(character()?) }),
            "escape" => self.escape = if text.is_empty() { None } else { Some(character()?) },
            "heading_rows" => self.heading_rows = Some(count(1..=MAX_HEADING_ROWS)?),
            "skip_last" => self.skip_last = count(0..=MAX_SKIPPED_ROWS)?,
            _ if LIST_KEYS.contains(&key) => self.set_list(key, parse_list(key, text)?),
            RENAME => {
                let pairs = parse_pairs(text)?;
                self.rename.retain(|(from, _)| pairs.iter().all(|(given, _)| given != from));
                self.rename.extend(pairs);
            }
            "decimal" if matches!(text, "." | ",") => self.value_format.decimal = text.chars().next(),
            "decimal" => return Err("use . or ,".into()),
            "date_format" if text.contains('%') => self.value_format.date_format = Some(text.into()),
            "date_format" => return Err("give a pattern such as %d/%m/%Y".into()),
            "timezone" => {
                let timezone = TimeZone::get(text).map_err(|_| "use a name such as Europe/Berlin or UTC")?;
                self.value_format.timezone = timezone;
            }
            _ => {
                return Err(suggest(
                    key,
                    TEXT_KEYS.into_iter().chain(COUNT_KEYS).chain(LIST_KEYS).chain([RENAME, SCHEMA]),
                ));
            }
        }
        Ok(())
    }
}

/// `a,b`, or an array as in TOML. A sheet's name may have commas, so only the workbook can tell where to cut it.
fn parse_list(key: &str, text: &str) -> Result<Vec<String>, String> {
    match text {
        "" => Ok(Vec::new()),
        _ if text.starts_with('[') => {
            parse_toml(text).ok_or_else(|| "give a list such as a,b or [\"a\", \"b\"]".into())
        }
        _ if key == "sheet" => Ok(vec![text.into()]),
        _ => Ok(text.split(',').map(|item| item.trim().into()).collect()),
    }
}

/// `a=b`, several of them with commas between, or a table as in TOML.
fn parse_pairs(text: &str) -> Result<Vec<(String, String)>, String> {
    let pair = |text: &str| text.rsplit_once('=').map(|(from, to)| (from.trim().to_owned(), to.trim().to_owned()));
    let pairs = match text.starts_with('{') {
        true => parse_toml::<BTreeMap<String, String>>(text).map(Vec::from_iter),
        false => text.split(',').map(pair).collect::<Option<_>>().or_else(|| Some(vec![pair(text)?])),
    };
    pairs.ok_or_else(|| "give the file's heading and the descriptor's, as in rename=amount=price".into())
}

fn parse_toml<T: DeserializeOwned>(text: &str) -> Option<T> {
    T::deserialize(toml::de::ValueDeserializer::parse(text).ok()?).ok()
}
