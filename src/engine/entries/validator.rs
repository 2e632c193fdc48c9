//! Checks entries, and stores them in the inbox.

use minijinja::value::Serde;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use crate::common::{DbResult, Error, Keyword, host};
use crate::db::Database;
use crate::descriptor::{Descriptor, Pass};
use crate::engine::request::PreparedPipeline;
use crate::engine::{Engine, ImportRequest};
use crate::extension::Entry;
use crate::ledger::entries::{self, EntryStatus, NewEntry};
use crate::model::expression::{Input, Operand};
use crate::model::{Mode, raw_members};

/// Of an id and a key, so that the ledger's indexes can hold them.
const MAX_ID_BYTES: usize = 256;

/// An entry as its sender wrote it.
pub struct PostedEntry<'a> {
    pub id: String,
    pub key: String,
    pub mode: Option<Mode>,
    /// Numbers keep their digits only as text.
    pub data: &'a RawValue,
    /// Whether the token of one unit has sent it.
    pub is_confined: bool,
}

/// Takes the entries of one pipeline and unit.
pub struct EntryValidator {
    prepared: PreparedPipeline,
    unit: String,
}

impl EntryValidator {
    pub fn new(engine: &Engine, descriptor: &Descriptor, unit: &str) -> Result<Self, Error> {
        let request = ImportRequest { unit: unit.into(), ..ImportRequest::default() };
        let prepared = request.prepare_with(descriptor, engine, &host::now())?;
        if prepared.pipeline.source.reshapes_rows() {
            let message = format!("`{}` folds or splits rows, which JSON has none of; submit a file", descriptor.name);
            return Err(Error::Usage(message));
        }
        Ok(Self { prepared, unit: unit.into() })
    }

    /// Fails with the cause and the remedy.
    pub fn check(&self, posted: PostedEntry<'_>, sender: &str) -> Result<NewEntry, String> {
        let PostedEntry { id, key, mode, data, is_confined } = posted;
        let PreparedPipeline { pipeline, settings, extensions, .. } = &self.prepared;
        let mode = mode.or(settings.of(Pass::Data).mode.named()).ok_or_else(|| {
            format!("neither it nor its pipeline names a mode; give `mode` as one of {}", Mode::choices())
        })?;
        let parsed = serde_json::from_str(data.get()).ok().filter(Json::is_object);
        let parsed = parsed.ok_or("`data` is no JSON object; give the record there")?;
        let mut entry = Entry { id, key, unit: self.unit.clone(), mode, data: parsed };
        // JSON has line breaks only as white space.
        let mut text = data.get().replace(['\n', '\r'], " ");
        if let Some(preprocessor) = &extensions.preprocessor {
            let before = entry.data.clone();
            preprocessor.prepare(&mut entry)?;
            if entry.unit != self.unit {
                return Err("the preprocessor has changed `unit`; post the entry to that unit instead".into());
            }
            if entry.data != before {
                text = with_changes(&text, &before, &entry.data);
            }
        }
        for (name, value) in [("id", &entry.id), ("key", &entry.key)] {
            if value.is_empty() || value.len() > MAX_ID_BYTES || value.contains('\0') {
                return Err(format!("`{name}` is empty, too long or holds a NUL; give 1 to {MAX_ID_BYTES} bytes"));
            }
        }
        let Entry { id, key, mode, data, .. } = entry;
        let mut document = json!({"id": id, "key": key, "unit": self.unit, "mode": mode});
        document["data"] = data;
        let operand = |input: &Input| match input {
            Input::Param(pointer) => {
                let value = document.pointer(pointer).filter(|value| !value.is_null());
                value.map(Serde).map(Operand::from).unwrap_or_default()
            }
            _ => Operand::default(),
        };
        for (check, message) in &pipeline.entries.rules {
            let result = check.evaluate(check.inputs.iter().map(operand).collect());
            if !result.map_err(|error| format!("{message} ({})", check.failure(&error)))?.is_true() {
                return Err(message.clone());
            }
        }
        Ok(NewEntry {
            unit: self.unit.clone(),
            id,
            pipeline: pipeline.name.clone(),
            partition: entries::partition_of(&key),
            key,
            mode: mode.to_string(),
            data: text,
            sender: sender.into(),
            received: host::now(),
            status: EntryStatus::Initial.as_str(),
            is_blocking: false,
            is_confined,
        })
    }
}

/// Stores all or none, and tells how many were new.
pub fn store_entries(database: &Database, all: &[NewEntry]) -> DbResult<usize> {
    database.write(|tx| {
        let mut added = 0;
        for of_unit in all.chunk_by(|a, b| a.unit == b.unit) {
            added += entries::add(tx.connection, &of_unit[0].unit, of_unit)?;
        }
        Ok(added)
    })
}

/// The members that are as before keep their spelling, since a parsed number may have lost digits.
fn with_changes(text: &str, before: &Json, after: &Json) -> String {
    let (Some(members), Some(written)) = (after.as_object(), raw_members(text)) else { return after.to_string() };
    let member = |(name, value): (&String, &Json)| {
        let kept = written.iter().rfind(|(old, _)| old == name).filter(|_| before.get(name) == Some(value));
        format!("{}:{}", Json::from(name.as_str()), kept.map_or_else(|| value.to_string(), |(_, raw)| raw.to_string()))
    };
    format!("{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_preprocessor_leaves_the_digits_of_other_members() {
        let text = r#"{"price": 0.12345678901234567890, "name": "lamp"}"#;
        let before: Json = serde_json::from_str(text).unwrap();
        let mut after = before.clone();
        after["name"] = "Lamp".into();
        assert_eq!(with_changes(text, &before, &after), r#"{"price":0.12345678901234567890,"name":"Lamp"}"#);
    }
}
