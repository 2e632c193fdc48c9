//! Parameters: what a descriptor declares, and what a run gives.

use std::collections::BTreeMap;

use toml::de::DeValue;

use super::Pipeline;
use super::document::{Entry, Section};
use crate::common::suggest;
use crate::model::{Kind, Value, ValueFormat};

#[derive(Clone, Debug)]
pub struct Param {
    pub kind: Kind,
    pub required: bool,
    /// The default, until a run gives another.
    pub value: Value,
    pub description: String,
}

impl Default for Param {
    fn default() -> Self {
        Self { kind: Kind::Text, required: false, value: Value::Null, description: String::new() }
    }
}

pub(super) fn read(section: Option<Section<'_>>) -> BTreeMap<String, Param> {
    let entries = section.map(|section| section.entries()).unwrap_or_default();
    let mut params: BTreeMap<_, _> = entries.iter().map(|entry| (entry.key.to_owned(), declared(entry))).collect();
    params.entry("unit".into()).or_default();
    params.entry("now".into()).or_default();
    params
}

fn declared(entry: &Entry<'_>) -> Param {
    let section = entry.value.is_table().then(|| entry.section()).flatten();
    let default = section.as_ref().map_or(Some(*entry), |section| section.get("default"));
    let kind = section.as_ref().and_then(|section| section.word("type")).unwrap_or(match default.map(|d| d.value) {
        Some(DeValue::Boolean(_)) => Kind::Boolean,
        Some(DeValue::Integer(_)) => Kind::Integer,
        Some(DeValue::Float(_)) => Kind::Decimal,
        _ => Kind::Text,
    });
    Param {
        kind,
        required: section.as_ref().and_then(|section| section.flag("required")).unwrap_or(false),
        value: default.and_then(|default| constant(&default, kind)).unwrap_or(Value::Null),
        description: section.as_ref().and_then(|section| section.text("description")).unwrap_or_default().into(),
    }
}

pub(super) fn constant(entry: &Entry<'_>, kind: Kind) -> Option<Value> {
    let text = entry.scalar()?;
    if text.trim().is_empty() {
        return Some(Value::Null);
    }
    let parsed = kind.parse(text.trim(), &ValueFormat::default());
    parsed.map_err(|fault| entry.mistake(format!("`{}` is not of the type {kind}", entry.key), fault.to_string())).ok()
}

impl Pipeline {
    /// Takes a run's parameters and warns of unknown ones, or says which one is wrong or missing.
    pub fn set_params(&mut self, given: &BTreeMap<String, String>) -> Result<Vec<String>, String> {
        let mut warnings = Vec::new();
        for (name, text) in given {
            let Some(param) = self.params.get_mut(name) else {
                let remedy = suggest(name, self.params.keys().map(String::as_str));
                warnings.push(format!("the pipeline `{}` has no parameter `{name}`; {remedy}", self.name));
                continue;
            };
            param.value = match text.trim() {
                "" => Value::Null,
                text => param
                    .kind
                    .parse(text, &ValueFormat::default())
                    .map_err(|e| format!("--param {name}={text}: {e}"))?,
            };
        }
        if let Some((name, param)) = self.params.iter().find(|(_, param)| param.required && param.value.is_null()) {
            let meaning =
                if param.description.is_empty() { String::new() } else { format!(" ({})", param.description) };
            return Err(format!(
                "the pipeline `{}` needs the parameter `{name}`{meaning}; add --param {name}=VALUE",
                self.name
            ));
        }
        for spec in self.tables.iter().flat_map(|table| table.specs()).filter(|spec| spec.expression.is_none()) {
            let Some((name, param)) = spec.param.as_ref().and_then(|name| self.params.get_key_value(name)) else {
                continue;
            };
            if !param.value.is_null() {
                let text = param.value.to_text();
                spec.kind.parse(&text, &self.source.value_format).map_err(|e| format!("--param {name}={text}: {e}"))?;
            }
        }
        Ok(warnings)
    }
}
