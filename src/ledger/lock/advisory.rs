//! PostgreSQL's registry: the table `impex_holder`, through a session that does nothing else.

use super::{Admission, Holder, Registry};
use crate::common::{DbError, DbResult, Error};
use crate::db::{Access, Address, BOUND_NAME, Connection, Database, Dialect};
use crate::ledger::{self, HolderId, from_json, holders, to_json};

/// The advisory lock under which a holder is entered: "impexL" in ASCII.
const GUARD: i64 = 0x696d_7065_784c;

pub struct Session {
    address: Address,
    connection: Option<Connection>,
    has_ledger: bool,
}

impl Session {
    pub fn new(address: &Address) -> Self {
        Self { address: address.clone(), connection: None, has_ledger: address.lease().is_some() }
    }

    /// Under a lease the server ends the session, and so the holder, once it has been silent for the term.
    fn open(&self) -> DbResult<Connection> {
        let mut connection = Connection::open(&self.address.under(None), Access::Write)?;
        // Holders do not outlive the server, so they need not reach its disk.
        connection.execute("SET synchronous_commit = off")?;
        if let Some(term) = self.address.lease().map(|lease| lease.term.as_millis()) {
            connection.execute(&format!(
                "SET idle_session_timeout = {term}; SET idle_in_transaction_session_timeout = {term}"
            ))?;
        }
        Ok(connection)
    }

    /// A connection on which something has failed is closed, and any holder's locks go with it.
    fn with<T>(&mut self, work: impl FnOnce(&mut Connection) -> Result<T, Error>) -> Result<T, Error> {
        let mut connection = self.connection.take().map_or_else(|| self.open(), Ok)?;
        let result = work(&mut connection);
        self.connection = (!matches!(result, Err(Error::Db(_)))).then_some(connection);
        result
    }
}

/// The living holders. On PostgreSQL this uses a connection that is open already.
pub fn holders(database: &Database) -> Result<Vec<Holder>, Error> {
    match database.address.dialect() {
        Dialect::Sqlite => super::registry(&database.address).holders(),
        Dialect::Postgres => Ok(database.read(alive)?),
    }
}

fn alive(connection: &mut Connection) -> DbResult<Vec<Holder>> {
    holders::alive(connection)?.iter().map(|text| from_json(text)).collect()
}

impl Registry for Session {
    fn holders(&mut self) -> Result<Vec<Holder>, Error> {
        self.with(|connection| Ok(if ledger::exists(connection)? { alive(connection)? } else { Vec::new() }))
    }

    fn enter(&mut self, holder: &Holder, admit: Admission<'_>) -> Result<(), Error> {
        let has_ledger = self.has_ledger;
        let enter = |connection: &mut Connection| {
            connection.execute(&format!("SELECT pg_advisory_xact_lock({GUARD})"))?;
            if !has_ledger && !ledger::exists(connection)? {
                ledger::set_up(connection)?;
            }
            admit(&alive(connection)?)?;
            Ok(holders::put(connection, holder.token, &to_json(holder)?)?)
        };
        self.with(|connection| connection.transaction(enter)).inspect(|()| self.has_ledger = true)
    }

    fn ask_to_cancel(&mut self, token: HolderId) -> Result<(), Error> {
        self.with(|connection| Ok(holders::ask_to_cancel(connection, token)?))
    }

    fn is_asked_to_cancel(&mut self, token: HolderId) -> Result<bool, Error> {
        let gone = || DbError::Lost("the locks went with it".into());
        self.with(|connection| Ok(holders::is_asked_to_cancel(connection, token)?.ok_or_else(gone)?))
    }

    fn interrupt(&mut self) -> Result<(), Error> {
        let own = self
            .address
            .lease()
            .map_or("current_setting('application_name')".into(), |lease| format!("'{BOUND_NAME}{}'", lease.holder));
        let sql = format!(
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity
             WHERE wait_event_type = 'Lock' AND application_name = {own} AND application_name LIKE 'impex %'"
        );
        self.with(|connection| Ok(connection.execute(&sql)?))
    }
}
