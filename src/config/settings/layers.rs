//! Where settings come from: the descriptor, a properties file, the environment and the command line.

use std::fs;
use std::path::Path;

use super::SettingKey;
use crate::common::{Error, Keyword, suggest};
use crate::descriptor::{Pass, Pipeline};

const ENVIRONMENT_PREFIX: &str = "INTERSHOP_IMPORT_";
const KEY_PREFIXES: [&str; 2] = ["intershop.import.", "DictionaryString."];

/// Later beats earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    Descriptor,
    Properties,
    Environment,
    CommandLine,
    /// `--mode` sets every pass.
    ModeFlag,
}

/// A setting as somebody wrote it.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub layer: Layer,
    pub key: String,
    pub value: String,
    pub origin: String,
}

/// What an assignment's key stands for.
#[derive(Clone, Copy)]
pub struct Target {
    pub key: SettingKey,
    /// None is both.
    pub pass: Option<Pass>,
}

impl Assignment {
    /// Fails with the remedy for an unknown key.
    pub fn target(&self, pipeline: &Pipeline) -> Result<Target, String> {
        let normalize = |text: &str| text.replace('.', "_").to_ascii_uppercase();
        let plain = KEY_PREFIXES.iter().find_map(|prefix| self.key.strip_prefix(prefix)).unwrap_or(&self.key);
        for pass in [None, Some(Pass::Data), Some(Pass::Relations)] {
            for &key in SettingKey::ALL {
                let name = pass.map_or_else(|| key.to_string(), |pass| format!("{}.{key}", pipeline.pass_id(pass)));
                if normalize(&name) == normalize(plain) {
                    return Ok(Target { key, pass });
                }
            }
        }
        let [data, relations] = &pipeline.pass_ids;
        Err(match suggest(plain, SettingKey::ALL.iter().map(|key| key.as_str())) {
            close if close.ends_with('?') => close,
            all => format!("{all}; each may follow `{data}.` or `{relations}.`"),
        })
    }
}

pub fn of_descriptor(pipeline: &Pipeline) -> impl Iterator<Item = Assignment> {
    pipeline.settings.iter().map(|entry| Assignment {
        layer: Layer::Descriptor,
        key: entry.key.clone(),
        value: entry.value.clone(),
        origin: format!("descriptor {}", pipeline.origin.locate(entry.line)),
    })
}

pub fn of_environment() -> impl Iterator<Item = Assignment> {
    std::env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str()?;
        let key = name.strip_prefix(ENVIRONMENT_PREFIX)?.into();
        let value = value.to_string_lossy().into();
        Some(Assignment { layer: Layer::Environment, key, value, origin: format!("environment {name}") })
    })
}

pub fn read_properties(file: &Path) -> Result<String, Error> {
    let bytes = fs::read(file).map_err(|error| Error::Usage(format!("cannot read {}: {error}", file.display())))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}

/// Java's format.
pub fn of_properties(file: &Path, text: &str) -> Vec<Assignment> {
    let mut found = Vec::new();
    let mut lines = (1..).zip(text.lines().map(str::trim));
    while let Some((number, first)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut line = first.to_owned();
        while ends_in_escape(&line) {
            line.pop();
            line.extend(lines.next().map(|(_, continuation)| continuation));
        }
        let mut separators = line.match_indices(['=', ':', ' ', '\t']).map(|(at, _)| at);
        let (key, rest) = line.split_at(separators.find(|&at| !ends_in_escape(&line[..at])).unwrap_or(line.len()));
        let rest = rest.trim_start();
        let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim();
        let origin = format!("properties {}:{number}", file.display());
        found.push(Assignment { layer: Layer::Properties, key: unescape(key), value: unescape(value), origin });
    }
    found
}

fn ends_in_escape(text: &str) -> bool {
    text.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1
}

/// `\uXXXX` is a unit of UTF-16, so one character may take two.
fn unescape(mut text: &str) -> String {
    let mut units: Vec<u16> = Vec::new();
    while let Some((plain, escaped)) = text.split_once('\\') {
        units.extend(plain.encode_utf16());
        let code = escaped.strip_prefix('u').and_then(|rest| u16::from_str_radix(rest.get(..4)?, 16).ok());
        let (unit, length) = match (code, escaped.bytes().next()) {
            (Some(code), _) => (Some(code), 5),
            (_, Some(b't')) => (Some(0x09), 1),
            (_, Some(b'n')) => (Some(0x0a), 1),
            (_, Some(b'f')) => (Some(0x0c), 1),
            (_, Some(b'r')) => (Some(0x0d), 1),
            (_, Some(b'\\')) => (Some(0x5c), 1),
            _ => (None, 0),
        };
        units.extend(unit);
        text = &escaped[length..];
    }
    units.extend(text.encode_utf16());
    String::from_utf16_lossy(&units)
}

#[cfg(test)]
mod tests {
    #[test]
    fn properties_are_read_in_all_of_javas_spellings() {
        let text = "# note\r\na=1\r\n\r\n  b.c = x y \n! note\nd: 2\ne 3\nf = 4\\\n   5\ng\n";
        let assignments = super::of_properties("p".as_ref(), text);
        let found: Vec<_> = assignments.iter().map(|it| (it.origin.clone(), &*it.key, &*it.value)).collect();
        let expected = [(2, "a", "1"), (4, "b.c", "x y"), (6, "d", "2"), (7, "e", "3"), (8, "f", "45"), (10, "g", "")];
        assert_eq!(found, expected.map(|(line, key, value)| (format!("properties p:{line}"), key, value)));
    }

    #[test]
    fn escapes_are_read_as_java_reads_them() {
        let text = "a\\:b\\ c=B\\u00fccher\\:\\ud83d\\ude00\\t\\é\nd=images\\\\\ne=7\\";
        let assignments = super::of_properties("p".as_ref(), text);
        let found: Vec<_> = assignments.iter().map(|it| (&*it.key, &*it.value)).collect();
        assert_eq!(found, [("a:b c", "Bücher:😀\té"), ("d", "images\\"), ("e", "7")]);
    }
}
