//! A server's lock registry: the table `impex_holder`, through a session that does nothing else.
//!
//! A holder is alive while that session holds the lock of its id.

use std::time::Duration;

use diesel::dsl::{not, sql};
use diesel::prelude::*;
use diesel::sql_types::Bool;

use super::backend::{Access, Address, Admission, Connection, LockRegistry};
use super::diesel_ext::{insert_if_absent, on_backend};
use super::migrations;
use crate::common::{Claim, DbError, DbResult, Error, HolderId};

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

/// A server's locks that last as long as their session.
pub trait SessionLocks: Sync {
    /// Under a lease the server has to end the session, and so the holder, once it has been silent for the term.
    fn configure(&self, connection: &mut dyn Connection, term: Option<Duration>) -> DbResult<()>;

    /// Takes the lock of a holder's id.
    fn hold(&self, connection: &mut dyn Connection, holder: HolderId) -> DbResult<()>;

    /// Lets go of it at once, where closing the connection does so only a while later.
    fn release(&self, _connection: &mut dyn Connection) -> DbResult<()> {
        Ok(())
    }

    /// Whether some session has the lock of the column `token`, as SQL.
    fn is_held(&self) -> String;

    /// See [`LockRegistry::enter`].
    fn announce(&self, _connection: &mut dyn Connection, _claims: &[Claim]) -> Result<(), Error> {
        Ok(())
    }

    /// [`LockRegistry::interrupt`] for the sessions that were opened from an address.
    fn interrupt(&self, connection: &mut dyn Connection, address: &Address) -> DbResult<()>;

    fn living_holders(&self, connection: &mut dyn Connection) -> DbResult<Vec<String>> {
        let query = impex_holder::table.filter(sql::<Bool>(&self.is_held())).select(impex_holder::entry);
        on_backend!(connection, |c| query.load(c))
    }

    /// None if the holder is not alive.
    fn is_cancel_requested(&self, connection: &mut dyn Connection, holder: HolderId) -> DbResult<Option<bool>> {
        let living = impex_holder::table.find(holder).filter(sql::<Bool>(&self.is_held()));
        on_backend!(connection, |c| living.select(impex_holder::is_cancelled).first(c).optional())
    }
}

pub struct LockTable {
    address: Address,
    locks: &'static dyn SessionLocks,
    connection: Option<Box<dyn Connection>>,
    has_ledger: bool,
    /// Whether a holder has been entered through this connection.
    is_entered: bool,
}

impl LockTable {
    pub fn new(address: &Address, locks: &'static dyn SessionLocks) -> Self {
        let has_ledger = address.lease.is_some();
        Self { address: address.clone(), locks, connection: None, has_ledger, is_entered: false }
    }

    fn connect(&self) -> DbResult<Box<dyn Connection>> {
        let mut connection = self.address.with_lease(None).connect(Access::Write)?;
        self.locks.configure(&mut *connection, self.address.lease.map(|lease| lease.term))?;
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
        let locks = self.locks;
        self.with_connection(|connection| {
            Ok(if migrations::has_ledger(connection)? { locks.living_holders(connection)? } else { Vec::new() })
        })
    }

    fn enter(&mut self, holder: HolderId, entry: &str, claims: &[Claim], admit: Admission<'_>) -> Result<(), Error> {
        let Self { locks, has_ledger, .. } = *self;
        let unannounced = if self.is_entered { &[] } else { claims };
        self.with_connection(|connection| {
            connection.begin()?;
            connection.lock_key(REGISTRY_LOCK)?;
            if !has_ledger && !migrations::has_ledger(connection)? {
                migrations::migrate(connection)?;
            }
            let admitted = admit(&locks.living_holders(connection)?);
            if let Err(refusal) = admitted.and_then(|()| locks.announce(connection, unannounced)) {
                connection.rollback()?;
                return Err(refusal);
            }
            put(connection, locks, holder, entry)?;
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
        let locks = self.locks;
        let gone = || DbError::Lost("the locks went with it".into());
        self.with_connection(|connection| Ok(locks.is_cancel_requested(connection, holder)?.ok_or_else(gone)?))
    }

    fn interrupt(&mut self) -> Result<(), Error> {
        let (locks, address) = (self.locks, self.address.clone());
        self.with_connection(|connection| Ok(locks.interrupt(connection, &address)?))
    }
}

impl Drop for LockTable {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.as_mut().filter(|_| self.is_entered) {
            _ = self.locks.release(&mut **connection);
        }
    }
}

/// Enters a holder, which lives as long as the connection, and forgets the dead ones.
fn put(connection: &mut dyn Connection, locks: &dyn SessionLocks, holder: HolderId, entry: &str) -> DbResult<()> {
    locks.hold(connection, holder)?;
    let dead = impex_holder::table.filter(not(sql::<Bool>(&locks.is_held())));
    on_backend!(connection, |c| diesel::delete(dead).execute(c))?;
    let entry = impex_holder::entry.eq(entry);
    let updated = on_backend!(connection, |c| diesel::update(impex_holder::table.find(holder)).set(entry).execute(c))?;
    if updated == 0 {
        insert_if_absent!(connection, impex_holder::table, (impex_holder::id.eq(holder), entry))?;
    }
    Ok(())
}
