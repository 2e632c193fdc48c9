//! Holders as advisory locks, and their sessions by name.

use std::time::Duration;

use super::table_locks::{self, ADVISORY_KEYS};
use crate::common::{Claim, DbResult, Error, HolderId};
use crate::db::backend::{Address, Connection};
use crate::db::lock_table::SessionLocks;

/// Starts the name of each session under a lease. The holder's id follows.
pub const LEASED_SESSION: &str = "impex holder ";

pub struct AdvisoryLocks;

impl SessionLocks for AdvisoryLocks {
    fn configure(&self, connection: &mut dyn Connection, term: Option<Duration>) -> DbResult<()> {
        // Holders do not outlive the server, so they need not reach its disk.
        connection.execute("SET synchronous_commit = off")?;
        if let Some(term) = term.map(|term| term.as_millis()) {
            connection.execute(&format!("SET idle_session_timeout = {term}"))?;
            connection.execute(&format!("SET idle_in_transaction_session_timeout = {term}"))?;
        }
        Ok(())
    }

    fn hold(&self, connection: &mut dyn Connection, holder: HolderId) -> DbResult<()> {
        connection.execute(&format!("SELECT pg_advisory_lock_shared({holder})"))
    }

    fn is_held(&self) -> String {
        format!("token IN ({ADVISORY_KEYS})")
    }

    fn announce(&self, connection: &mut dyn Connection, claims: &[Claim]) -> Result<(), Error> {
        table_locks::announce(connection, claims)
    }

    fn interrupt(&self, connection: &mut dyn Connection, address: &Address) -> DbResult<()> {
        let own_name = match address.lease {
            Some(lease) => format!("'{LEASED_SESSION}{}'", lease.holder),
            None => "current_setting('application_name')".into(),
        };
        connection.execute(&format!(
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity
             WHERE wait_event_type = 'Lock' AND application_name = {own_name} AND application_name LIKE 'impex %'"
        ))
    }
}

pub fn end_expired_sessions(connection: &mut dyn Connection) -> DbResult<()> {
    connection.execute(&format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE datname = current_database() AND usename = current_user AND application_name LIKE '{LEASED_SESSION}%'
           AND application_name NOT IN (SELECT '{LEASED_SESSION}' || id FROM ({ADVISORY_KEYS}) AS living (id))"
    ))
}
