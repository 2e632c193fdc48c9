//! Parameters: what a descriptor declares, and what a run gives.

use std::collections::BTreeMap;

use toml::de::DeValue;

use super::document::{Entry, Section};
use super::{Pipeline, Table};
use crate::common::suggest;
use crate::model::{Kind, Value};

/// Every run has these two.
pub(super) const UNIT: &str = "unit";
pub(super) const NOW: &str = "now";

#[derive(Clone, Debug, Default)]
pub struct Param {
    pub kind: Kind,
    pub required: bool,
    /// The default, until a run gives another.
    pub value: Value,
    pub description: String,
    /// Whether only its uses make it known, and so decide whether it is required.
    pub is_implicit: bool,
}

pub(super) fn read(section: &Section<'_>) -> BTreeMap<String, Param> {
    let entries = section.entries();
    let mut params: BTreeMap<_, _> = entries.iter().map(|entry| (entry.key.to_owned(), declared(entry))).collect();
    params.entry(UNIT.into()).or_default();
    params.entry(NOW.into()).or_default();
    params
}

fn declared(entry: &Entry<'_>) -> Param {
    let section = entry.long_form();
    let default = if entry.value.is_table() { section.get("default") } else { Some(*entry) };
    let kind = section.keyword("type").unwrap_or(match default.map(|default| default.value) {
        Some(DeValue::Boolean(_)) => Kind::Boolean,
        Some(DeValue::Integer(_)) => Kind::Integer,
        Some(DeValue::Float(_)) => Kind::Decimal,
        _ => Kind::Text,
    });
    Param {
        kind,
        required: section.flag("required").unwrap_or(false),
        value: default.and_then(|default| default.constant(kind)).unwrap_or_default(),
        description: section.text("description").unwrap_or_default().into(),
        is_implicit: false,
    }
}

impl Param {
    pub(super) fn implicit() -> Self {
        Self { is_implicit: true, ..Self::default() }
    }
}

impl Pipeline {
    /// Takes a run's parameters and warns of unknown ones, or says which one is wrong or missing.
    pub fn set_params(&mut self, given: &BTreeMap<String, String>) -> Result<Vec<String>, String> {
        let pipeline = &self.name;
        let invalid = |name: &str, text: &str, error| format!("--param {name}={text}: {error}");
        let mut warnings = Vec::new();
        for (name, text) in given {
            let Some(param) = self.params.get_mut(name) else {
                let remedy = suggest(name, self.params.keys().map(String::as_str));
                warnings.push(format!("the pipeline `{pipeline}` has no parameter `{name}`; {remedy}"));
                continue;
            };
            param.value = param.kind.parse_constant(text).map_err(|error| invalid(name, text.trim(), error))?;
        }
        if let Some((name, param)) = self.params.iter().find(|(_, param)| param.required && param.value.is_null()) {
            let Param { description, .. } = param;
            let meaning = if description.is_empty() { String::new() } else { format!(" ({description})") };
            let remedy = format!("add --param {name}=VALUE");
            return Err(format!("the pipeline `{pipeline}` needs the parameter `{name}`{meaning}; {remedy}"));
        }
        // A field that takes a parameter as it is may have another type than the parameter.
        for spec in self.tables.iter().flat_map(Table::specs).filter(|spec| spec.expression.is_none()) {
            let Some(name) = &spec.param else { continue };
            if let Some(param) = self.params.get(name).filter(|param| !param.value.is_null()) {
                let text = param.value.to_text();
                spec.kind.parse(&text, &self.source.value_format).map_err(|error| invalid(name, &text, error))?;
            }
        }
        Ok(warnings)
    }
}
