//! Checks entries, and stores them in the inbox.

use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use crate::common::{DbResult, Error, Keyword};
use crate::db::Database;
use crate::descriptor::{Descriptor, Pass};
use crate::engine::request::PreparedPipeline;
use crate::engine::{Engine, ImportRequest};
use crate::extension::Entry;
use crate::ledger::entries::{self, EntryStatus, NewEntry};
use crate::model::Mode;
use crate::model::expression::{Input, Operand};

/// In bytes, so that the ledger's indexes can hold them.
const MAX_NAME: usize = 256;

/// An entry as its sender wrote it.
pub struct PostedEntry<'a> {
    pub id: String,
    pub key: String,
    pub mode: Option<Mode>,
    /// Numbers keep their digits only as text.
    pub data: &'a RawValue,
}

/// Takes the entries of one pipeline and unit.
pub struct EntryValidator {
    prepared: PreparedPipeline,
    unit: String,
}

impl EntryValidator {
    pub fn new(engine: &Engine, descriptor: &Descriptor, unit: &str) -> Result<Self, Error> {
        let request = ImportRequest { unit: unit.into(), ..ImportRequest::default() };
        let prepared = request.prepare_with(descriptor, engine, &crate::common::host::now())?;
        match prepared.pipeline.source.reshapes_rows() {
            true => Err(Error::Usage(format!(
                "`{}` folds or splits rows, which JSON has none of; submit a file",
                descriptor.name
            ))),
            false => Ok(Self { prepared, unit: unit.into() }),
        }
    }

    /// Fails with the cause and the remedy.
    pub fn check(
        &self,
        PostedEntry { id, key, mode, data }: PostedEntry<'_>,
        sender: &str,
    ) -> Result<NewEntry, String> {
        let PreparedPipeline { pipeline, settings, extensions, .. } = &self.prepared;
        let mode = mode.or(settings.of(Pass::Data).mode.named()).ok_or_else(|| {
            format!("neither it nor its pipeline names a mode; give `mode` as one of {}", Mode::choices())
        })?;
        let parsed = serde_json::from_str(data.get())
            .ok()
            .filter(Json::is_object)
            .ok_or("`data` is no JSON object; give the record there")?;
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
                text = entry.data.to_string();
            }
        }
        for (name, value) in [("id", &entry.id), ("key", &entry.key)] {
            if value.is_empty() || value.len() > MAX_NAME || value.contains('\0') {
                return Err(format!("`{name}` is empty, too long or holds a NUL; give 1 to {MAX_NAME} bytes"));
            }
        }
        let Entry { id, key, mode, data, .. } = entry;
        let mut whole = json!({"id": id, "key": key, "unit": self.unit, "mode": mode});
        whole["data"] = data;
        for (check, message) in &pipeline.entries.rules {
            let operand = |input: &Input| match input {
                Input::Param(pointer) => {
                    whole.pointer(pointer).map(|part| Operand::from(minijinja::value::Serde(part)))
                }
                _ => None,
            };
            let holds = check.evaluate(check.inputs.iter().map(|input| operand(input).unwrap_or_default()).collect());
            holds.is_ok_and(|holds| holds.is_true()).then_some(()).ok_or(message)?;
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
            received: crate::common::host::now(),
            status: EntryStatus::Initial.as_str(),
            is_blocking: false,
        })
    }
}

/// Stores all or none, and tells how many were new.
pub fn store_entries(database: &Database, all: &[NewEntry]) -> DbResult<usize> {
    database.write(|tx| {
        all.chunk_by(|a, b| a.unit == b.unit).map(|own| entries::add(tx.connection, &own[0].unit, own)).sum()
    })
}
