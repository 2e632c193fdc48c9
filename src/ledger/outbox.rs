//! Notifications that have yet to be delivered.

use diesel::prelude::*;

use super::execute;
use super::tables::impex_outbox::dsl::{attempts, channel, due, id, impex_outbox};
use crate::common::DbResult;
use crate::db::{Connection, insert_if_absent, on_backend};

#[derive(Insertable, Queryable)]
#[diesel(table_name = super::tables::impex_outbox)]
pub struct Notification {
    pub id: i64,
    pub channel: String,
    pub message: String,
    pub attempts: i64,
    /// In seconds since 1970.
    pub due: i64,
}

pub fn add(connection: &mut dyn Connection, notification: &Notification) -> DbResult<()> {
    insert_if_absent!(connection, impex_outbox, notification)?;
    Ok(())
}

/// The one that has been due for longest.
pub fn next(connection: &mut dyn Connection, channel_name: &str, now: i64) -> DbResult<Option<Notification>> {
    let query = impex_outbox.filter(channel.eq(channel_name).and(due.le(now))).order((due, id));
    on_backend!(connection, |c| query.first(c).optional())
}

/// Counts an attempt, and keeps others off until then. False if another process has done so since it was read.
pub fn postpone(connection: &mut dyn Connection, notification: &Notification, until: i64) -> DbResult<bool> {
    let row = impex_outbox.find(notification.id).filter(attempts.eq(notification.attempts));
    let update = diesel::update(row).set((attempts.eq(notification.attempts + 1), due.eq(until)));
    Ok(on_backend!(connection, |c| update.execute(c))? == 1)
}

pub fn reschedule(connection: &mut dyn Connection, failed: i64, until: i64) -> DbResult<()> {
    execute!(connection, diesel::update(impex_outbox.find(failed)).set(due.eq(until)))
}

pub fn remove(connection: &mut dyn Connection, delivered: i64) -> DbResult<()> {
    execute!(connection, diesel::delete(impex_outbox.find(delivered)))
}

pub fn count(connection: &mut dyn Connection) -> DbResult<i64> {
    on_backend!(connection, |c| impex_outbox.count().get_result(c))
}
