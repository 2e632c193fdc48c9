//! A record's change for people and programs: its values, old and new, with references by their targets' keys.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use super::journal::Action;
use crate::common::printable;
use crate::model::Value;

/// Longer values are truncated in text, but not in JSON.
const MAX_VALUE_CHARS: usize = 120;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordChange {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub table: String,
    pub key: String,
    pub action: Action,
    /// How many values differ, in all its rows.
    pub fields: usize,
    pub rows: Vec<RowChange>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowChange {
    pub table: String,
    pub action: Action,
    /// Empty for the record's own row.
    pub key: Map<String, Json>,
    /// More than 1 only where history has no values, for the rows of a new record.
    pub count: u32,
    /// For each, `old` and `new`.
    pub fields: Map<String, Json>,
}

/// What a reviewer is shown of a record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldRecord {
    #[serde(flatten)]
    pub change: RecordChange,
    /// Empty where the whole run is held.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<String>,
}

/// A decimal is a text, which keeps its digits.
pub fn value_to_json(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Integer(number) => (*number).into(),
        Value::Float(number) => number.get().into(),
        Value::Boolean(flag) => (*flag).into(),
        other => other.to_string().into(),
    }
}

impl RecordChange {
    /// Adds what a later page has of the same record.
    pub fn merge(&mut self, later: Self) {
        if self.action == Action::Update {
            self.action = later.action;
        }
        self.fields += later.fields;
        self.rows.extend(later.rows);
    }
}

impl RowChange {
    pub fn set(&mut self, field: &str, old: Json, new: Json) {
        self.fields.insert(field.into(), json!({"old": old, "new": new}));
    }
}

impl fmt::Display for RecordChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { table, key, action, .. } = self;
        let source = self.file.as_ref().zip(self.line).map_or("pruned".into(), |(file, line)| format!("{file}:{line}"));
        let fields = match self.fields {
            0 => String::new(),
            1 => ", 1 field".into(),
            count => format!(", {count} fields"),
        };
        writeln!(f, "{}", printable(&format!("{} {table} {key}: {action}{fields} ({source})", sign(*action))))?;
        for row in &self.rows {
            let is_top_level = row.table == *table && row.key.is_empty();
            if !is_top_level {
                let key: String = row.key.iter().map(|(name, part)| format!(" {name}={}", to_text(part))).collect();
                let count = if row.count > 1 { format!(" ({} rows)", row.count) } else { String::new() };
                writeln!(f, "    {}", printable(&format!("{} {}{key}{count}", sign(row.action), row.table)))?;
            }
            let indent = if is_top_level { "    " } else { "        " };
            for (name, change) in &row.fields {
                let values = match row.action {
                    Action::Insert => to_text(&change["new"]),
                    Action::Update => format!("{} → {}", to_text(&change["old"]), to_text(&change["new"])),
                    Action::Delete => to_text(&change["old"]),
                };
                writeln!(f, "{indent}{}", printable(&format!("{name}: {values}")))?;
            }
        }
        Ok(())
    }
}

fn sign(action: Action) -> char {
    match action {
        Action::Insert => '+',
        Action::Update => '~',
        Action::Delete => '-',
    }
}

fn to_text(value: &Json) -> String {
    let Json::String(text) = value else { return value.to_string() };
    match text.char_indices().nth(MAX_VALUE_CHARS) {
        Some((end, _)) => format!("'{}…'", &text[..end]),
        None => format!("'{text}'"),
    }
}
