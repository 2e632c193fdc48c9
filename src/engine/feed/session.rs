//! A feed while this process has its lock.

use super::definition::Feed;
use crate::common::{DbResult, Error};
use crate::db::Database;
use crate::engine::RunControl;
use crate::ledger::Report;
use crate::ledger::feeds::{self, FeedState};
use crate::ledger::lock::{Holder, LockGuard};

pub struct FeedSession<'a> {
    pub(super) feed: &'a Feed,
    /// That of its runs, which always wait for their locks.
    pub(super) control: RunControl<'a>,
    pub(super) database: Database,
    lock_guard: LockGuard,
}

/// Why a feed runs.
pub enum Trigger {
    /// Its schedule, or an approval.
    Worker,
    Person {
        user: String,
        options: FeedOptions,
    },
}

#[derive(Clone, Copy, Default)]
pub struct FeedOptions {
    /// Whether all files count as new.
    pub is_forced: bool,
    /// Whether the files of a run that has failed count as taken.
    pub skips_failed: bool,
}

impl<'a> FeedSession<'a> {
    pub fn lock(feed: &'a Feed, holder: Holder, control: &RunControl<'a>) -> Result<Self, Error> {
        let database = control.engine.open()?.with_cancel_token(control.cancel_token());
        let lock_guard = LockGuard::acquire(control.address(), holder, control.waits, control.cancel_token())?;
        Ok(Self { feed, control: RunControl { waits: true, ..*control }, database, lock_guard })
    }

    pub fn state(&self) -> DbResult<FeedState> {
        Ok(self.database.read(|connection| feeds::find(connection, &self.feed.name))?.unwrap_or_default())
    }

    /// The change must bear being made twice.
    pub fn update<T>(&self, change: impl Fn(&mut FeedState) -> T) -> DbResult<T> {
        self.database.write(|tx| feeds::update(tx.connection, &self.feed.name, &change))
    }

    pub(super) fn check_lock(&self) -> Result<(), Error> {
        self.lock_guard.check()?;
        Ok(self.control.cancel_token().check()?)
    }

    pub(super) fn own(&self, report: Report, trigger: &Trigger) -> Report {
        let user = if let Trigger::Person { user, .. } = trigger { user.clone() } else { "schedule".into() };
        Report { feed: Some(self.feed.name.clone()), user, ..report }
    }
}

impl Trigger {
    pub(super) fn options(&self) -> FeedOptions {
        if let Self::Person { options, .. } = self { *options } else { FeedOptions::default() }
    }
}
