//! Where each feed stands, and which files its steps have taken. Times are seconds since 1970.

use std::collections::BTreeMap;

use diesel::prelude::*;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use xxhash_rust::xxh3::xxh3_64;

use super::tables::{impex_feed, impex_feed_file};
use super::{RunId, execute, from_json, runs, to_json};
use crate::common::DbResult;
use crate::db::{Connection, insert_if_absent, on_backend};

/// Stays the same while other steps come and go.
pub type StepId = i64;

/// That of a step, and of a feed. The worst is the greatest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepStatus {
    #[default]
    Skipped,
    Success,
    Partial,
    Held,
    Failed,
    Cancelled,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FeedState {
    /// The due times up to this one have had their run.
    pub scheduled_until: i64,
    pub request: Option<StartRequest>,
    /// How often a worker has started it since it last came to an end.
    pub starts: i64,
    /// The held runs for whose approval a worker has started it.
    pub seen_approvals: Vec<RunId>,
    pub last: Option<LastResult>,
    /// When it last applied a new file, or else was first seen.
    pub fresh_at: i64,
    pub is_late: bool,
    /// How many runs have applied new files.
    pub applied: u64,
    pub steps: BTreeMap<StepId, StepState>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StartRequest {
    pub id: i64,
    pub user: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LastResult {
    pub status: StepStatus,
    pub ended: String,
    pub error: Option<String>,
    pub steps: Vec<StepResult>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StepResult {
    pub name: String,
    pub status: StepStatus,
    pub runs: Vec<RunId>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepState {
    pub attempt: Option<Attempt>,
    pub stop: Option<Stop>,
    /// Under `latest`: the last name that it has applied.
    pub latest: Option<String>,
    /// For an export: [`FeedState::applied`] when it last succeeded.
    pub exported: Option<u64>,
}

/// A run whose files count as taken, though it has yet to apply them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Attempt {
    pub run: RunId,
    pub names: Vec<String>,
    /// Of the step's options and its descriptor.
    pub definition: u64,
}

/// A partial run, under `on_partial = "stop"`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stop {
    pub run: RunId,
    /// Whether a run of the feed has ended with it.
    pub is_reported: bool,
}

/// The files that one step has taken.
#[derive(Clone, Copy)]
pub struct TakenFiles<'a> {
    pub feed: &'a str,
    pub step: StepId,
}

/// The hash of the content, and the version, by the hash of the name.
pub struct KnownFiles(BTreeMap<i64, (i64, Option<String>)>);

pub fn find(connection: &mut dyn Connection, name: &str) -> DbResult<Option<FeedState>> {
    let query = impex_feed::table.find(name).select(impex_feed::state);
    let json: Option<String> = on_backend!(connection, |c| query.first(c).optional())?;
    json.as_deref().map(from_json).transpose()
}

/// No other change comes between the read and the write.
pub fn update<T>(connection: &mut dyn Connection, name: &str, change: impl FnOnce(&mut FeedState) -> T) -> DbResult<T> {
    connection.lock_key(runs::idempotency_key_for(&["feed", name]))?;
    let now = Timestamp::now().as_second();
    let new = FeedState { scheduled_until: now, fresh_at: now, ..FeedState::default() };
    let mut state = find(connection, name)?.unwrap_or(new);
    let result = change(&mut state);
    let json = to_json(&state)?;
    insert_if_absent!(connection, impex_feed::table, (impex_feed::name.eq(name), impex_feed::state.eq(&json)))?;
    execute!(connection, diesel::update(impex_feed::table.find(name)).set(impex_feed::state.eq(&json)))?;
    Ok(result)
}

impl FeedState {
    pub fn step(&mut self, id: StepId) -> &mut StepState {
        self.steps.entry(id).or_default()
    }
}

impl Stop {
    pub fn reported(self) -> Self {
        Self { is_reported: true, ..self }
    }
}

impl TakenFiles<'_> {
    pub fn load(self, connection: &mut dyn Connection) -> DbResult<KnownFiles> {
        use impex_feed_file::{content, feed, name, step, version};
        let query = impex_feed_file::table.filter(feed.eq(self.feed).and(step.eq(self.step)));
        let rows = on_backend!(connection, |c| query.select((name, (content, version))).load(c))?;
        Ok(KnownFiles(rows.into_iter().collect()))
    }

    pub fn set(self, connection: &mut dyn Connection, name: &str, content: u64, version: Option<&str>) -> DbResult<()> {
        self.forget(connection, name)?;
        let row = (
            impex_feed_file::feed.eq(self.feed),
            impex_feed_file::step.eq(self.step),
            impex_feed_file::name.eq(name_hash(name)),
            impex_feed_file::content.eq(content.cast_signed()),
            impex_feed_file::version.eq(version),
        );
        execute!(connection, diesel::insert_into(impex_feed_file::table).values(row))
    }

    pub fn forget(self, connection: &mut dyn Connection, name: &str) -> DbResult<()> {
        execute!(connection, diesel::delete(impex_feed_file::table.find((self.feed, self.step, name_hash(name)))))
    }
}

impl KnownFiles {
    pub fn get(&self, name: &str) -> Option<(u64, Option<String>)> {
        self.0.get(&name_hash(name)).map(|(content, version)| (content.cast_unsigned(), version.clone()))
    }
}

/// The database's encoding may lack a name's characters.
fn name_hash(name: &str) -> i64 {
    xxh3_64(name.as_bytes()).cast_signed()
}
