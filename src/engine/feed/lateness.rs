//! Tells once that a feed is late, and once that it has recovered.

use jiff::Timestamp;

use super::definition::Feed;
use crate::common::DbResult;
use crate::config::Configuration;
use crate::db::{Connection, Database};
use crate::engine::notify::Notifications;
use crate::ledger::feeds::{self, FeedState};

impl Feed {
    pub(super) fn is_late(&self, state: &FeedState) -> bool {
        self.late_after.is_some_and(|limit| Timestamp::now().as_second() - state.fresh_at > limit.as_secs())
    }
}

/// `seen` spares it a transaction where nothing is to be said.
pub fn watch_lateness(
    database: &Database,
    feed: &Feed,
    seen: &FeedState,
    configuration: &Configuration,
) -> DbResult<()> {
    if seen.is_late || !feed.is_late(seen) {
        return Ok(());
    }
    database.write(|tx| {
        let is_news = |state: &mut FeedState| feed.is_late(state) && !std::mem::replace(&mut state.is_late, true);
        if !feeds::update(tx.connection, &feed.name, is_news)? {
            return Ok(());
        }
        let since = Timestamp::from_second(seen.fresh_at).unwrap_or_default();
        let text = format!("feed {} has applied no new file since {since}", feed.name);
        tracing::warn!("{text}");
        Notifications::of_lateness(&feed.name, &feed.unit, true, &text, configuration).enqueue(tx.connection)
    })
}

/// Notes that it has just applied a new file.
pub(super) fn note_freshness(
    connection: &mut dyn Connection,
    feed: &Feed,
    configuration: &Configuration,
) -> DbResult<()> {
    let was_late = feeds::update(connection, &feed.name, |state| {
        state.fresh_at = Timestamp::now().as_second();
        std::mem::take(&mut state.is_late)
    })?;
    if !was_late {
        return Ok(());
    }
    let text = format!("feed {} has applied a new file", feed.name);
    Notifications::of_lateness(&feed.name, &feed.unit, false, &text, configuration).enqueue(connection)
}
