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
        origin: format!("descriptor {}:{}", pipeline.origin, entry.line),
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

/// Java's format, without the escapes, which no setting needs.
pub fn of_properties(file: &Path, text: &str) -> Vec<Assignment> {
    let mut found = Vec::new();
    let mut lines = (1..).zip(text.lines().map(str::trim));
    while let Some((number, first)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut line = first.to_owned();
        while line.ends_with('\\') {
            line.pop();
            let Some((_, continuation)) = lines.next() else { continue };
            line.push_str(continuation);
        }
        let (key, rest) = line.split_at(line.find(['=', ':', ' ', '\t']).unwrap_or(line.len()));
        let rest = rest.trim_start();
        let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim();
        let origin = format!("properties {}:{number}", file.display());
        found.push(Assignment { layer: Layer::Properties, key: key.into(), value: value.into(), origin });
    }
    found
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
}
