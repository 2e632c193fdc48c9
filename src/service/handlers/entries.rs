//! Posting, listing and correcting entries.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::options::parse_keyword;
use super::{ApiError, ApiResult, Handlers, Options, RefusedEntry, end_page, schema};
use crate::common::Keyword;
use crate::engine::{self, EntryValidator, PostedEntry};
use crate::ledger::entries::{self, EntryStatus, Filter, NewEntry, StoredEntry};
use crate::model::Mode;

/// Counting takes as long as the backlog is, so a count serves for a while.
const COUNT_LIFETIME: Duration = Duration::from_secs(1);
const MAX_LISTED_REFUSALS: usize = 100;
/// Each holds a compiled pipeline.
const MAX_VALIDATORS: usize = 32;

/// By pipeline and unit.
type Validators = BTreeMap<(String, String), EntryValidator>;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Entry)]
pub struct EntryBody<'a> {
    id: Identifier,
    #[serde(rename = "type")]
    pipeline: String,
    key: Identifier,
    unit: Option<String>,
    #[schema(value_type = Option<schema::Mode>)]
    mode: Option<String>,
    #[serde(borrow)]
    #[schema(value_type = Object)]
    data: &'a RawValue,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes: entries are read one by one, so that each has its own error")]
pub enum EntryPost<'a> {
    One(#[serde(borrow)] EntryBody<'a>),
    Many(Vec<EntryBody<'a>>),
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "`id` and `key` are texts or whole numbers")]
enum Identifier {
    Text(String),
    Number(i64),
}

#[derive(Serialize, ToSchema)]
pub struct Receipt {
    accepted: usize,
    duplicates: usize,
}

/// What an entry in error is to have instead.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    #[schema(value_type = Option<schema::Mode>)]
    pub mode: Option<String>,
    #[schema(value_type = Option<Object>)]
    pub data: Option<Box<RawValue>>,
}

#[derive(Serialize, ToSchema)]
pub struct EntryView {
    number: i64,
    id: String,
    #[serde(rename = "type")]
    pipeline: String,
    key: String,
    pub unit: String,
    mode: String,
    pub status: String,
    error: Option<String>,
    /// The id of the earlier entry in error that it waits for.
    waits_for: Option<String>,
    sender: String,
    received: String,
    finished: Option<String>,
    /// Its numbers keep their digits.
    #[schema(value_type = Option<Object>)]
    pub data: Box<RawValue>,
}

#[derive(Serialize, ToSchema)]
pub struct EntryPage {
    entries: Vec<EntryView>,
    next: Option<i64>,
}

impl From<Identifier> for String {
    fn from(identifier: Identifier) -> Self {
        match identifier {
            Identifier::Text(text) => text,
            Identifier::Number(number) => number.to_string(),
        }
    }
}

impl From<StoredEntry> for EntryView {
    fn from(entry: StoredEntry) -> Self {
        let StoredEntry { number, id, pipeline, key, unit, mode, status, error, sender, received, finished, .. } =
            entry;
        let data = RawValue::from_string(entry.data).unwrap_or_default();
        Self { number, id, pipeline, key, unit, mode, status, error, waits_for: None, sender, received, finished, data }
    }
}

impl Handlers<'_> {
    /// Stores all or none, so that no entry overtakes one that was refused.
    pub fn post_entries(self, body: &[u8], mut options: Options) -> ApiResult<Receipt> {
        let default_unit = self.unit(options.text("unit"))?;
        options.finish()?;
        let mut validators = Validators::new();
        let mut valid = Vec::new();
        let mut refused = Vec::new();
        for (position, text) in split_post(body)?.into_iter().enumerate() {
            match self.validate(text, &default_unit, &mut validators) {
                Ok(entry) => valid.push(entry),
                Err(error) if error.status != StatusCode::BAD_REQUEST => return Err(error),
                Err(_) if refused.len() == MAX_LISTED_REFUSALS => break,
                Err(error) => {
                    let entry: Json = serde_json::from_str(text.get()).unwrap_or_default();
                    refused.push(RefusedEntry { position, id: entry["id"].clone(), error: error.message });
                }
            }
        }
        if let Some(RefusedEntry { position, error, .. }) = refused.first() {
            let message = format!("no entry was stored, because the one at position {position} is refused: {error}");
            return Err(ApiError { status: StatusCode::UNPROCESSABLE_ENTITY, message, refused });
        }
        self.reserve_backlog(valid.len() as i64)?;
        let accepted = engine::store_entries(&self.state.database, &valid)?;
        self.state.wakeup.notify();
        Ok(Receipt { accepted, duplicates: valid.len() - accepted })
    }

    fn validate(self, text: &RawValue, default_unit: &str, validators: &mut Validators) -> ApiResult<NewEntry> {
        let EntryBody { id, pipeline, key, unit, mode, data } = serde_json::from_str(text.get()).map_err(|error| {
            ApiError::bad_request(format!("{error}; an entry has id, type, key and data, and may have mode and unit"))
        })?;
        if validators.len() > MAX_VALIDATORS {
            validators.clear();
        }
        let unit = self.unit(unit.filter(|unit| !unit.trim().is_empty()).or_else(|| Some(default_unit.into())))?;
        let validator = match validators.entry((pipeline, unit)) {
            Entry::Occupied(cached) => cached.into_mut(),
            Entry::Vacant(vacant) => {
                let (pipeline, unit) = vacant.key();
                let validator = self.validator(pipeline, unit)?;
                vacant.insert(validator)
            }
        };
        let mode = mode.map(|mode| parse_keyword("mode", &mode)).transpose()?;
        let posted = PostedEntry { id: id.into(), key: key.into(), mode, data, is_confined: self.caller.is_confined() };
        validator.check(posted, &self.caller.name).map_err(ApiError::bad_request)
    }

    fn validator(self, pipeline: &str, unit: &str) -> ApiResult<EntryValidator> {
        Ok(EntryValidator::new(&self.state.engine, &self.state.engine.catalog().named(pipeline)?, unit)?)
    }

    fn reserve_backlog(self, count: i64) -> ApiResult<()> {
        let limit = self.state.engine.configuration.service.max_entries;
        let mut backlog = self.state.backlog.lock();
        let is_fresh = backlog.counted.is_some_and(|counted| counted.elapsed() < COUNT_LIFETIME);
        if !is_fresh || backlog.entries + count > limit {
            let now = Instant::now();
            let reader = &self.state.reader;
            let waiting = reader.read(|connection| entries::count(connection, EntryStatus::Initial, None))?;
            if waiting + count > limit {
                let message = format!("at most {limit} entries may wait; send these again later");
                return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message));
            }
            backlog.counted = Some(now);
            backlog.entries = waiting;
        }
        backlog.entries += count;
        Ok(())
    }

    pub fn entries(self, mut options: Options) -> ApiResult<EntryPage> {
        let unit = self.unit_filter(options.text("unit"))?;
        let pipeline = options.text("type");
        let key = options.text("key");
        let limit = options.limit()?;
        let filter = Filter {
            pipeline: pipeline.as_deref(),
            unit: unit.as_deref(),
            key: key.as_deref(),
            id: None,
            status: options.keyword("status")?,
            finished_on: options.parsed::<Date>("day")?.map(|day| day.to_string()),
            after: options.parsed("after")?.unwrap_or(0),
        };
        options.finish()?;
        let mut entries = self.state.reader.read(|connection| entries::list(connection, &filter, limit + 1))?;
        let next = end_page(&mut entries, limit).map(|last| last.number);
        Ok(EntryPage { entries: self.views(entries)?, next })
    }

    fn views(self, entries: Vec<StoredEntry>) -> ApiResult<Vec<EntryView>> {
        let blockers = self.state.reader.read(|connection| entries::blockers(connection, &entries))?;
        Ok(entries
            .into_iter()
            .zip(blockers)
            .map(|(entry, waits_for)| EntryView { waits_for, ..entry.into() })
            .collect())
    }

    pub fn entry(self, id: &str, options: Options) -> ApiResult<EntryView> {
        Ok(self.views(vec![self.find_entry(id, options)?])?.swap_remove(0))
    }

    /// Corrects an entry in error, and leaves it there, retries it as `initial`, or discards it.
    pub fn correct_entry(
        self,
        id: &str,
        mut options: Options,
        Correction { mode, data }: Correction,
        mut status: EntryStatus,
    ) -> ApiResult<EntryView> {
        let overwrites_newer = status == EntryStatus::Initial && options.flag("overwrite_newer")?;
        let mut entry = self.find_entry(id, options.clone())?;
        if mode.is_some() || data.is_some() {
            let data = data.unwrap_or_else(|| RawValue::from_string(entry.data.clone()).unwrap_or_default());
            let mode = Some(parse_keyword("mode", mode.as_ref().unwrap_or(&entry.mode))?);
            let posted =
                PostedEntry { id: entry.id.clone(), key: entry.key.clone(), mode, data: &data, is_confined: false };
            let checked = self.validator(&entry.pipeline, &entry.unit)?.check(posted, &entry.sender);
            let corrected = checked.map_err(|cause| ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, cause))?;
            entry.mode = corrected.mode;
            entry.data = corrected.data;
        }
        // It would write nothing, and must not pass for applied.
        if status == EntryStatus::Initial && entry.mode == Mode::Omit.as_str() {
            status = EntryStatus::Discarded;
        }
        if status == EntryStatus::Initial && entry.status == EntryStatus::Error.as_str() && !overwrites_newer {
            self.check_latest(&entry)?;
        }
        let was_in_error = self.state.database.write(|tx| {
            if self.caller.is_confined() {
                entries::confine(tx.connection, entry.number)?;
            }
            entries::correct(tx.connection, &entry, status)
        })?;
        if !was_in_error {
            let message = format!("the entry is {}, and only one in error can be changed", entry.status);
            return Err(ApiError::new(StatusCode::CONFLICT, message));
        }
        self.state.wakeup.notify();
        self.entry(id, options)
    }

    fn check_latest(self, entry: &StoredEntry) -> ApiResult<()> {
        let Some(newer) = self.state.reader.read(|connection| entries::newer_applied(connection, entry))? else {
            return Ok(());
        };
        let message = format!(
            "the newer entry `{newer}` of this key has been applied, and this one would overwrite it; \
             discard this one, or retry it with `overwrite_newer`"
        );
        Err(ApiError::new(StatusCode::CONFLICT, message))
    }

    fn find_entry(self, id: &str, mut options: Options) -> ApiResult<StoredEntry> {
        let unit = self.unit(options.text("unit"))?;
        options.finish()?;
        let filter = Filter { id: Some(id), unit: Some(&unit), ..Filter::default() };
        let found = self.state.reader.read(|connection| entries::list(connection, &filter, 1))?.pop();
        found.ok_or_else(|| ApiError::not_found(format!("there is no entry `{id}` in the unit {unit}")))
    }
}

/// The text of each entry in a post.
fn split_post(body: &[u8]) -> ApiResult<Vec<&RawValue>> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start();
    let entries = match body.first() {
        Some(b'[') => serde_json::from_slice(body),
        _ => serde_json::from_slice(body).map(|entry| vec![entry]),
    };
    entries.map_err(|error| {
        ApiError::bad_request(format!("the body is not JSON: {error}; send an entry, or a list of them"))
    })
}
