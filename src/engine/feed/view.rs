//! Feeds as `impex feed list` and the API show them.

use jiff::Timestamp;
use serde::Serialize;

use super::definition::Feed;
use crate::common::{DbResult, Error};
use crate::db::{Database, migrations};
use crate::engine::Engine;
use crate::engine::runs::open_ledger;
use crate::ledger::feeds::{self, FeedState, LastResult};
use crate::ledger::lock;

#[derive(Default, Serialize)]
pub struct FeedView {
    pub name: String,
    pub unit: Option<String>,
    pub schedule: Option<String>,
    /// It lies in the past while no worker has taken it.
    pub next: Option<String>,
    pub running: bool,
    /// Whether it has been asked for, and has yet to end.
    pub requested: bool,
    pub late: bool,
    pub last: Option<LastResult>,
    pub steps: Vec<String>,
    /// Why its file cannot be read.
    pub error: Option<String>,
}

/// With a unit, only the feeds that keep to that.
pub fn list(engine: &Engine, unit: Option<&str>) -> Result<Vec<FeedView>, Error> {
    let database = match open_ledger(&engine.address)? {
        Some(database) if database.read(migrations::is_current)? => Some(database),
        _ => None,
    };
    let mut views = Vec::new();
    for name in Feed::names(&engine.home) {
        match Feed::find(&engine.home, &name) {
            Ok(feed) if unit.is_none_or(|unit| feed.is_within(unit)) => {
                views.push(FeedView::of(&feed, database.as_ref())?)
            }
            Err(error) if unit.is_none() => {
                views.push(FeedView { name, error: Some(error.to_string()), ..FeedView::default() })
            }
            _ => {}
        }
    }
    Ok(views)
}

impl FeedView {
    pub fn of(feed: &Feed, database: Option<&Database>) -> DbResult<Self> {
        let find = |database: &Database| database.read(|connection| feeds::find(connection, &feed.name));
        let state: Option<FeedState> = database.map(find).transpose()?.flatten();
        let holders = database.map(lock::holders).transpose()?.unwrap_or_default();
        let after = state.as_ref().map_or(Timestamp::now().as_second(), |state| state.scheduled_until);
        Ok(Self {
            name: feed.name.clone(),
            unit: Some(feed.unit.clone()),
            schedule: feed.schedule.as_ref().map(|schedule| schedule.text.clone()),
            next: feed.schedule.as_ref().and_then(|schedule| schedule.next_after(after)).map(|time| time.to_string()),
            running: holders.iter().any(|holder| holder.claims.contains(&feed.claim())),
            requested: state.as_ref().is_some_and(|state| state.request.is_some()),
            late: state.as_ref().is_some_and(|state| feed.is_late(state)),
            last: state.and_then(|state| state.last),
            steps: feed.steps.iter().map(|step| step.name.clone()).collect(),
            error: None,
        })
    }
}
