//! Named locks. They stand for holders and for locked keys, and they mark sessions, which have no names here.

use std::time::Duration;

use diesel::dsl::sql;
use diesel::prelude::*;
use diesel::sql_types::BigInt;
use xxhash_rust::xxh3::xxh3_64;

use crate::common::{DbResult, HolderId};
use crate::db::backend::{Address, Connection};
use crate::db::diesel_ext::on_backend;
use crate::db::lock_table::SessionLocks;

/// Starts each statement that may wait for another's rows, and that a run which is cancelled may break off.
pub const INTERRUPTIBLE: &str = "/* impex */ ";

/// A holder asks several times a second, so after this its host is taken for dead.
const MAX_SILENCE: Duration = Duration::from_secs(60);

pub struct NamedLocks;

/// The name of a lock of this database, as SQL. Each part is SQL too.
pub fn name(parts: &str) -> String {
    format!("CONCAT_WS(' ', @impex_locks, {parts})")
}

/// The statements that give a session the start of its locks' names, and mark it as that of its run or its lease.
pub fn mark_session(address: &Address, database: &str) -> String {
    let mark = |group: &str| format!("GET_LOCK({}, 0)", name(&format!("{group}, CONNECTION_ID()")));
    let leased = if address.lease.is_some() { format!(", {}", mark("'leased'")) } else { String::new() };
    // Names are shared by the whole server, and have at most 64 characters.
    format!("SET @impex_locks = 'impex {:x}'; DO {}{leased}", xxh3_64(database.as_bytes()), mark(&group(address)))
}

fn group(address: &Address) -> String {
    address.lease.map_or(address.session_tag.into(), |lease| lease.holder).to_string()
}

/// Whether the session `id` is one of a group.
fn is_marked(group: &str) -> String {
    format!("IS_USED_LOCK({}) IS NOT NULL", name(&format!("{group}, id")))
}

/// Any user may end its own sessions, or their statements.
fn kill(connection: &mut dyn Connection, what: &str, condition: &str) -> DbResult<()> {
    let query = diesel::select(sql::<BigInt>(&format!("id FROM information_schema.processlist WHERE {condition}")));
    for id in on_backend!(connection, |c| query.load::<i64>(c))? {
        // It may have ended meanwhile.
        _ = connection.execute(&format!("KILL {what} {id}"));
    }
    Ok(())
}

pub fn end_expired_sessions(connection: &mut dyn Connection) -> DbResult<()> {
    let living = format!("SELECT 1 FROM impex_holder WHERE {} AND {}", NamedLocks.is_held(), is_marked("token"));
    kill(connection, "CONNECTION", &format!("{} AND NOT EXISTS ({living})", is_marked("'leased'")))
}

impl SessionLocks for NamedLocks {
    fn configure(&self, connection: &mut dyn Connection, term: Option<Duration>) -> DbResult<()> {
        connection.execute(&format!("SET wait_timeout = {}", term.unwrap_or(MAX_SILENCE).as_millis().div_ceil(1000)))
    }

    fn hold(&self, connection: &mut dyn Connection, holder: HolderId) -> DbResult<()> {
        connection.execute(&format!("DO GET_LOCK({}, 0)", name(&format!("'holder', {holder}"))))
    }

    fn release(&self, connection: &mut dyn Connection) -> DbResult<()> {
        connection.execute("DO RELEASE_ALL_LOCKS()")
    }

    fn is_held(&self) -> String {
        format!("(IS_USED_LOCK({}) IS NOT NULL)", name("'holder', token"))
    }

    /// It takes a special right to see what a statement waits for, so one that has run for a second is taken to wait.
    fn interrupt(&self, connection: &mut dyn Connection, address: &Address) -> DbResult<()> {
        kill(
            connection,
            "QUERY",
            &format!("time >= 1 AND info LIKE '{INTERRUPTIBLE}%' AND {}", is_marked(&group(address))),
        )
    }
}
