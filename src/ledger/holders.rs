//! The holders of locks on PostgreSQL. One is alive while a session holds the advisory lock of its token.

use diesel::dsl::sql;
use diesel::expression::SqlLiteral;
use diesel::prelude::*;
use diesel::sql_types::Bool;

use super::HolderId;
use super::tables::impex_holder::dsl::{holder, impex_holder, is_cancelled, token};
use crate::common::DbResult;
use crate::db::{BOUND_NAME, Connection, on_backend};

const ALIVE: &str = "
    SELECT (classid::bigint << 32) | objid::bigint FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

fn is_alive() -> SqlLiteral<Bool> {
    sql(&format!("token IN ({ALIVE})"))
}

pub fn alive(connection: &mut Connection) -> DbResult<Vec<String>> {
    Ok(on_backend!(connection, |c| impex_holder.filter(is_alive()).select(holder).load(c))?)
}

/// None if the holder is not alive.
pub fn is_asked_to_cancel(connection: &mut Connection, own: HolderId) -> DbResult<Option<bool>> {
    Ok(on_backend!(connection, |c| impex_holder.find(own).filter(is_alive()).select(is_cancelled).first(c))
        .optional()?)
}

/// Enters a holder, which lives as long as the connection, and forgets the dead ones.
pub fn put(connection: &mut Connection, own: HolderId, text: &str) -> DbResult<()> {
    connection.execute(&format!("SELECT pg_advisory_lock_shared({own})"))?;
    let insert = diesel::insert_into(impex_holder).values((token.eq(own), holder.eq(text)));
    on_backend!(connection, |c| {
        diesel::delete(impex_holder.filter(diesel::dsl::not(is_alive()))).execute(c)?;
        insert.on_conflict(token).do_update().set(holder.eq(text)).execute(c)
    })?;
    Ok(())
}

pub fn ask_to_cancel(connection: &mut Connection, other: HolderId) -> DbResult<()> {
    on_backend!(connection, |c| diesel::update(impex_holder.find(other)).set(is_cancelled.eq(true)).execute(c))?;
    Ok(())
}

/// Ends the sessions whose holder's lease is over, so that a paused worker's transactions hold nobody up.
pub fn end_orphaned_sessions(connection: &mut Connection) -> DbResult<()> {
    connection.execute(&format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE datname = current_database() AND usename = current_user AND application_name LIKE '{BOUND_NAME}%'
         AND application_name NOT IN (SELECT '{BOUND_NAME}' || alive FROM ({ALIVE}) AS tokens (alive))"
    ))
}
