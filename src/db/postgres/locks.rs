//! PostgreSQL's lock registry: the table `impex_holder`, through a session that does nothing else.
//!
//! A holder is alive while that session holds the advisory lock of its id.

use diesel::dsl::{not, sql};
use diesel::expression::SqlLiteral;
use diesel::prelude::*;
use diesel::sql_types::Bool;

use super::table_locks::{self, ADVISORY_KEYS};
use crate::common::{Claim, DbError, DbResult, Error, HolderId};
use crate::db::backend::{Access, Address, Admission, Connection, LockRegistry};
use crate::db::diesel_ext::on_backend;
use crate::db::migrations;

/// Starts the name of each session under a lease. The holder's id follows.
pub const LEASED_SESSION: &str = "impex holder ";

/// The key that is locked while a holder is entered: "impexL" in ASCII.
const REGISTRY_LOCK: i64 = 0x696d_7065_784c;

diesel::table! {
    impex_holder {
        #[sql_name = "token"]
        id -> BigInt,
        #[sql_name = "holder"]
        entry -> Text,
        is_cancelled -> Bool,
    }
}

pub struct LockTable {
    address: Address,
    connection: Option<Box<dyn Connection>>,
    has_ledger: bool,
    /// Whether a holder has been entered through this connection.
    is_entered: bool,
}

impl LockTable {
    pub fn new(address: &Address) -> Self {
        Self { address: address.clone(), connection: None, has_ledger: address.lease.is_some(), is_entered: false }
    }

    /// Under a lease the server ends the session, and so the holder, once it has been silent for the term.
    fn connect(&self) -> DbResult<Box<dyn Connection>> {
        let mut connection = self.address.with_lease(None).connect(Access::Write)?;
        // Holders do not outlive the server, so they need not reach its disk.
        connection.execute("SET synchronous_commit = off")?;
        if let Some(term) = self.address.lease.map(|lease| lease.term.as_millis()) {
            connection.execute(&format!("SET idle_session_timeout = {term}"))?;
            connection.execute(&format!("SET idle_in_transaction_session_timeout = {term}"))?;
        }
        Ok(connection)
    }

    /// A connection on which something has failed is closed, and any holder's locks go with it.
    fn with_connection<T>(&mut self, work: impl FnOnce(&mut dyn Connection) -> Result<T, Error>) -> Result<T, Error> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        let result = work(&mut *connection);
        if matches!(result, Err(Error::Db(_))) {
            self.is_entered = false;
        } else {
            self.connection = Some(connection);
        }
        result
    }
}

impl LockRegistry for LockTable {
    fn holders(&mut self) -> Result<Vec<String>, Error> {
        self.with_connection(|connection| {
            Ok(if migrations::has_ledger(connection)? { living_holders(connection)? } else { Vec::new() })
        })
    }

    fn enter(&mut self, holder: HolderId, entry: &str, claims: &[Claim], admit: Admission<'_>) -> Result<(), Error> {
        let has_ledger = self.has_ledger;
        let unannounced = if self.is_entered { &[] } else { claims };
        self.with_connection(|connection| {
            connection.begin()?;
            connection.lock_key(REGISTRY_LOCK)?;
            if !has_ledger && !migrations::has_ledger(connection)? {
                migrations::migrate(connection)?;
            }
            let admitted = admit(&living_holders(connection)?);
            if let Err(refusal) = admitted.and_then(|()| table_locks::announce(connection, unannounced)) {
                connection.rollback()?;
                return Err(refusal);
            }
            put(connection, holder, entry)?;
            Ok(connection.commit()?)
        })?;
        self.has_ledger = true;
        self.is_entered = true;
        Ok(())
    }

    fn request_cancel(&mut self, holder: HolderId) -> Result<(), Error> {
        let update = diesel::update(impex_holder::table.find(holder)).set(impex_holder::is_cancelled.eq(true));
        self.with_connection(|connection| Ok(on_backend!(connection, |c| update.execute(c))?))?;
        Ok(())
    }

    fn is_cancel_requested(&mut self, holder: HolderId) -> Result<bool, Error> {
        let gone = || DbError::Lost("the locks went with it".into());
        self.with_connection(|connection| Ok(is_cancel_requested(connection, holder)?.ok_or_else(gone)?))
    }

    fn interrupt(&mut self) -> Result<(), Error> {
        let own_name = match self.address.lease {
            Some(lease) => format!("'{LEASED_SESSION}{}'", lease.holder),
            None => "current_setting('application_name')".into(),
        };
        let sql = format!(
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity
             WHERE wait_event_type = 'Lock' AND application_name = {own_name} AND application_name LIKE 'impex %'"
        );
        self.with_connection(|connection| Ok(connection.execute(&sql)?))
    }
}

fn is_alive() -> SqlLiteral<Bool> {
    sql(&format!("token IN ({ADVISORY_KEYS})"))
}

pub fn living_holders(connection: &mut dyn Connection) -> DbResult<Vec<String>> {
    on_backend!(connection, |c| impex_holder::table.filter(is_alive()).select(impex_holder::entry).load(c))
}

/// None if the holder is not alive.
pub fn is_cancel_requested(connection: &mut dyn Connection, holder: HolderId) -> DbResult<Option<bool>> {
    let query = impex_holder::table.find(holder).filter(is_alive()).select(impex_holder::is_cancelled);
    on_backend!(connection, |c| query.first(c).optional())
}

/// Enters a holder, which lives as long as the connection, and forgets the dead ones.
fn put(connection: &mut dyn Connection, holder: HolderId, entry: &str) -> DbResult<usize> {
    connection.execute(&format!("SELECT pg_advisory_lock_shared({holder})"))?;
    let entry = impex_holder::entry.eq(entry);
    let insert = diesel::insert_into(impex_holder::table).values((impex_holder::id.eq(holder), entry));
    on_backend!(connection, |c| {
        diesel::delete(impex_holder::table.filter(not(is_alive()))).execute(c)?;
        insert.on_conflict(impex_holder::id).do_update().set(entry).execute(c)
    })
}

pub fn end_expired_sessions(connection: &mut dyn Connection) -> DbResult<()> {
    connection.execute(&format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE datname = current_database() AND usename = current_user AND application_name LIKE '{LEASED_SESSION}%'
           AND application_name NOT IN (SELECT '{LEASED_SESSION}' || id FROM ({ADVISORY_KEYS}) AS living (id))"
    ))
}
