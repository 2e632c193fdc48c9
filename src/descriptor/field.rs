//! Reads a table's fields.

use super::document::Entry;
use super::spec::SpecReader;
use super::{Collection, Field, FieldExport, Reference, UpdatePolicy};
use crate::common::suggest;
use crate::model::{ColumnLimits, Kind};

impl SpecReader<'_> {
    pub fn field(&mut self, entry: &Entry<'_>) -> Field {
        let section = entry.long_form();
        let reference = Reference::read(&section, self);
        let mut spec = self.field_source(entry, &section);
        spec.collection = Collection::read(&section, &mut spec, self).map(Box::new);
        let mut spec = self.with_default(spec, &section);
        if reference.is_some() {
            for entry in ["from", "param", "value", "default"].into_iter().filter_map(|key| section.get(key)) {
                entry.report(format!("a reference takes no `{}`", entry.key), "put it into `match`");
            }
            spec.paths.clear();
            spec.kind = Kind::Integer;
        }
        let max_length = section.get("max_length");
        if let Some(entry) = max_length.filter(|_| spec.kind != Kind::Text) {
            entry.report("only text has a `max_length`", "remove it, or check the value in a rule");
        }
        let merge = section.get("merge").filter(|entry| entry.flag() == Some(true));
        if let Some(entry) = merge.filter(|_| spec.kind != Kind::Json) {
            entry.report("only a JSON object can be merged", "add type = \"json\"");
        }
        Field {
            description: section.text("description").unwrap_or_default().into(),
            update: section.keyword("update").unwrap_or(UpdatePolicy::Always),
            merges: merge.is_some(),
            defaults_to_blank: entry.peek("default").and_then(|default| default.as_str()) == Some(""),
            required: section.flag("required").unwrap_or(false),
            stored: section.flag("store").unwrap_or(true),
            is_stamp: section.flag("stamp").unwrap_or(false),
            is_fetched: section.flag("fetch").unwrap_or(false),
            label: section.text("label").map(String::from),
            export: section.get("export").map(|entry| self.export(&entry)).unwrap_or_default(),
            reference,
            limits: ColumnLimits { max_length: max_length.and_then(|entry| entry.count()), ..ColumnLimits::default() },
            ..Field::new(entry.key, entry.line, spec)
        }
    }

    fn export(&mut self, entry: &Entry<'_>) -> FieldExport {
        let section = entry.long_form();
        match entry.value.as_bool() {
            Some(false) => FieldExport::LeftOut,
            None if !entry.value.is_table() => FieldExport::Written { to: None, value: self.expression(entry) },
            _ => FieldExport::Written {
                to: section.get("to").and_then(|to| self.context.path(&to, to.text()?)),
                value: section.get("value").and_then(|value| self.expression(&value)),
            },
        }
    }
}

/// The stored fields that an entry such as `key` names.
pub(super) fn field_list(entry: Option<Entry<'_>>, fields: &[Field]) -> Vec<usize> {
    let Some(entry) = entry else { return Vec::new() };
    let key = entry.key;
    if entry.items().is_empty() {
        entry.report(format!("`{key}` is empty"), "name at least one field");
    }
    let stored = || fields.iter().filter(|field| field.stored && field.is_declared).map(|field| field.name.as_str());
    let mut list = Vec::new();
    for name in entry.texts() {
        match stored().position(|other| other == name) {
            Some(index) if list.contains(&index) => entry.report(format!("`{name}` is listed twice"), "remove one"),
            Some(index) => list.push(index),
            None => entry.report(format!("`{key}` names `{name}`, which is no stored field"), suggest(name, stored())),
        }
    }
    list
}
