//! Posting, listing and correcting entries.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::{ApiError, ApiResult, Handlers, Options};
use crate::common::Keyword;
use crate::descriptor;
use crate::engine::{self, EntryValidator, PostedEntry};
use crate::ledger::entries::{self, EntryStatus, Filter, NewEntry, StoredEntry};
use crate::model::Mode;

/// Counting takes as long as the backlog is, so a count serves for a while.
const COUNT_LIFETIME: Duration = Duration::from_secs(1);
const MAX_LISTED_REFUSALS: usize = 100;
/// Each holds a compiled pipeline.
const MAX_ENTRY_VALIDATORS: usize = 32;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sent<'a> {
    id: Name,
    #[serde(rename = "type")]
    pipeline: String,
    key: Name,
    unit: Option<String>,
    mode: Option<String>,
    #[serde(borrow)]
    data: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`id` and `key` are texts or whole numbers")]
enum Name {
    Text(String),
    Number(i64),
}

/// What an entry in error is to have instead.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    pub mode: Option<String>,
    pub data: Option<Box<RawValue>>,
}

/// Its data keeps its digits.
#[derive(Serialize)]
pub struct EntryView {
    number: i64,
    id: String,
    #[serde(rename = "type")]
    pipeline: String,
    key: String,
    unit: String,
    mode: String,
    status: String,
    error: Option<String>,
    sender: String,
    received: String,
    finished: Option<String>,
    pub data: Box<RawValue>,
}

#[derive(Serialize)]
pub struct EntryPage {
    pub entries: Vec<EntryView>,
    pub next: Option<i64>,
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        match name {
            Name::Text(text) => text,
            Name::Number(number) => number.to_string(),
        }
    }
}

impl From<StoredEntry> for EntryView {
    fn from(
        StoredEntry { number, unit, id, pipeline, key, mode, data, sender, received, status, finished, error }: StoredEntry,
    ) -> Self {
        Self {
            number,
            id,
            pipeline,
            key,
            unit,
            mode,
            status,
            error,
            sender,
            received,
            finished,
            data: RawValue::from_string(data).unwrap_or_default(),
        }
    }
}

impl Handlers<'_> {
    /// Stores all or none, so that no entry overtakes one that was refused.
    pub fn post_entries(self, body: &[u8], mut options: Options) -> ApiResult {
        let default_unit = self.unit(options.text("unit"))?;
        options.finish()?;
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start();
        let sent: Result<Vec<&RawValue>, _> = if body.starts_with(b"[") {
            serde_json::from_slice(body)
        } else {
            serde_json::from_slice(body).map(|one| vec![one])
        };
        let sent = sent.map_err(|error| {
            ApiError::wrong(format!("the body is not JSON: {error}; send an entry, or a list of them"))
        })?;
        let (mut entry_validators, mut checked, mut refused) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (position, text) in sent.iter().enumerate() {
            match self.check(text, &default_unit, &mut entry_validators) {
                Ok(entry) => checked.push(entry),
                Err(failure) if failure.status != StatusCode::BAD_REQUEST => return Err(failure),
                Err(_) if refused.len() == MAX_LISTED_REFUSALS => break,
                Err(failure) => refused.push(json!({"position": position, "id": serde_json::from_str::<Json>(text.get()).unwrap_or_default().get("id"), "error": failure.message})),
            }
        }
        if let Some(first) = refused.first() {
            let message = format!(
                "no entry was stored, because the one at position {} is refused: {}",
                first["position"],
                first["error"].as_str().unwrap_or_default()
            );
            return Err(ApiError { refused, ..ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, message) });
        }
        self.reserve(checked.len() as i64)?;
        let accepted = engine::store_entries(&self.state.database, &checked)?;
        self.state.wakeup.ring();
        Ok(json!({"accepted": accepted, "duplicates": checked.len() - accepted}))
    }

    fn check(
        self,
        text: &RawValue,
        default_unit: &str,
        entry_validators: &mut BTreeMap<(String, String), EntryValidator>,
    ) -> ApiResult<NewEntry> {
        let sent: Sent<'_> = serde_json::from_str(text.get()).map_err(|error| {
            ApiError::wrong(format!("{error}; an entry has id, type, key and data, and may have mode and unit"))
        })?;
        if entry_validators.len() > MAX_ENTRY_VALIDATORS {
            entry_validators.clear();
        }
        let entry_validator =
            match entry_validators.entry((sent.pipeline, self.unit(sent.unit.or(Some(default_unit.into())))?)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let entry_validator = self.entry_validator(&new.key().0, &new.key().1)?;
                    new.insert(entry_validator)
                }
            };
        let posted = PostedEntry {
            id: sent.id.into(),
            key: sent.key.into(),
            mode: sent.mode.as_deref().map(mode).transpose()?,
            data: sent.data,
        };
        entry_validator.check(posted, &self.caller.name).map_err(ApiError::wrong)
    }

    fn entry_validator(self, pipeline: &str, unit: &str) -> ApiResult<EntryValidator> {
        Ok(EntryValidator::new(&self.state.engine, &descriptor::named(pipeline, &self.state.engine.home)?, unit)?)
    }

    fn reserve(self, count: i64) -> ApiResult<()> {
        let (mut backlog, most) = (self.state.backlog.lock(), self.state.engine.configuration.service.max_entries);
        let (counted, waiting) =
            match backlog.filter(|(counted, waiting)| counted.elapsed() < COUNT_LIFETIME && waiting + count <= most) {
                Some(recent) => recent,
                None => (
                    Instant::now(),
                    self.state.reader.read(|connection| entries::count(connection, EntryStatus::Initial, None))?,
                ),
            };
        if waiting + count > most {
            return Err(ApiError::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("at most {most} entries may wait; send these again later"),
            ));
        }
        *backlog = Some((counted, waiting + count));
        Ok(())
    }

    pub fn entries(self, mut options: Options) -> ApiResult<EntryPage> {
        let (unit, pipeline, key, limit) =
            (self.scope(options.text("unit"))?, options.text("type"), options.text("key"), options.limit()?);
        let (status, after) = (options.word("status")?, options.parsed("after")?.unwrap_or(0));
        options.finish()?;
        let filter = Filter {
            pipeline: pipeline.as_deref(),
            unit: unit.as_deref(),
            key: key.as_deref(),
            id: None,
            status,
            after,
        };
        let found = self.state.reader.read(|connection| entries::list(connection, &filter, limit + 1))?;
        Ok(EntryPage {
            next: found.get(limit).map(|_| found[limit - 1].number),
            entries: found.into_iter().take(limit).map(EntryView::from).collect(),
        })
    }

    pub fn entry(self, id: &str, options: Options) -> ApiResult<EntryView> {
        self.find_entry(id, options).map(EntryView::from)
    }

    /// Corrects an entry in error, and leaves it there, retries it as `initial`, or discards it.
    pub fn correct_entry(
        self,
        id: &str,
        options: Options,
        correction: Correction,
        status: EntryStatus,
    ) -> ApiResult<EntryView> {
        let mut entry = self.find_entry(id, options.clone())?;
        if correction.mode.is_some() || correction.data.is_some() {
            let data = correction.data.unwrap_or_else(|| RawValue::from_string(entry.data.clone()).unwrap_or_default());
            let posted = PostedEntry {
                id: entry.id.clone(),
                key: entry.key.clone(),
                mode: Some(mode(correction.mode.as_ref().unwrap_or(&entry.mode))?),
                data: &data,
            };
            let checked = self.entry_validator(&entry.pipeline, &entry.unit)?.check(posted, &entry.sender);
            NewEntry { mode: entry.mode, data: entry.data, .. } =
                checked.map_err(|cause| ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, cause))?;
        }
        if !self.state.database.write(|tx| entries::correct(tx.connection, &entry, status))? {
            return Err(ApiError::new(
                StatusCode::CONFLICT,
                format!("the entry is {}, and only one in error can be changed", entry.status),
            ));
        }
        self.state.wakeup.ring();
        self.entry(id, options)
    }

    fn find_entry(self, id: &str, mut options: Options) -> ApiResult<StoredEntry> {
        let unit = self.unit(options.text("unit"))?;
        options.finish()?;
        let found = self
            .state
            .reader
            .read(|connection| {
                entries::list(connection, &Filter { id: Some(id), unit: Some(&unit), ..Filter::default() }, 1)
            })?
            .pop();
        found.ok_or_else(|| ApiError::unknown(format!("there is no entry `{id}` in the unit {unit}")))
    }
}

fn mode(text: &str) -> ApiResult<Mode> {
    Mode::from_keyword(text)
        .ok_or_else(|| ApiError::wrong(format!("`mode` cannot be `{text}`; use one of {}", Mode::choices())))
}
