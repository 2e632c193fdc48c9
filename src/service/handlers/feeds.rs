//! Feeds, by their names. No address comes from a caller.

use super::{ApiError, ApiResult, Handlers, Options};
use crate::engine::feed::{self, Feed, FeedView};
use crate::ledger::feeds::{self, StartRequest};
use crate::ledger::random_id;

impl Handlers<'_> {
    pub fn feeds(self, mut options: Options) -> ApiResult<Vec<FeedView>> {
        let unit = self.unit_filter(options.text("unit"))?;
        options.finish()?;
        Ok(feed::list(&self.state.engine, unit.as_deref())?)
    }

    /// Asks for a run that begins after now.
    pub fn start_feed(self, name: &str, options: Options) -> ApiResult<FeedView> {
        options.finish()?;
        let home = &self.state.engine.home;
        let unknown = || ApiError::not_found(format!("there is no feed `{name}`"));
        let feed = match (Feed::find(home, name), &self.caller.unit) {
            (Ok(feed), unit) if unit.as_ref().is_none_or(|unit| feed.is_within(unit)) => feed,
            (Err(mistake), None) if Feed::names(home).iter().any(|known| known == name) => return Err(mistake.into()),
            _ => return Err(unknown()),
        };
        let request = StartRequest { id: random_id(), user: self.caller.name.clone() };
        self.state
            .database
            .write(|tx| feeds::update(tx.connection, name, |state| state.request = Some(request.clone())))?;
        Ok(FeedView::of(&feed, Some(&self.state.reader))?)
    }
}
