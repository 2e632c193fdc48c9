//! PostgreSQL's registry: the table `impex_holder`, through a session that does nothing else.

use super::{Admission, Holder, Registry};
use crate::error::Error;
use crate::ledger::{self, Token, from_json, holders, to_json};
use crate::store::{Access, Address, Connection, StoreError, StoreResult};

/// The advisory lock under which a holder is entered: "impexL" in ASCII.
const GUARD: i64 = 0x696d_7065_784c;

pub struct Session {
    address: Address,
    connection: Option<Connection>,
}

impl Session {
    pub fn new(address: &Address) -> Self {
        Self { address: address.clone(), connection: None }
    }

    /// A connection on which something has failed is closed, and any holder's locks go with it.
    fn with<T>(&mut self, work: impl FnOnce(&mut Connection) -> Result<T, Error>) -> Result<T, Error> {
        let mut connection =
            self.connection.take().map_or_else(|| Connection::open(&self.address, Access::Write), Ok)?;
        let result = work(&mut connection);
        self.connection = (!matches!(result, Err(Error::Store(_)))).then_some(connection);
        result
    }
}

fn alive(connection: &mut Connection) -> StoreResult<Vec<Holder>> {
    holders::alive(connection)?.iter().map(|text| from_json(text)).collect()
}

impl Registry for Session {
    fn holders(&mut self) -> Result<Vec<Holder>, Error> {
        self.with(|connection| Ok(if ledger::exists(connection)? { alive(connection)? } else { Vec::new() }))
    }

    fn enter(&mut self, holder: &Holder, admit: Admission<'_>) -> Result<(), Error> {
        let enter = |connection: &mut Connection| {
            connection.execute(&format!(
                "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({GUARD})"
            ))?;
            if !ledger::exists(connection)? {
                ledger::migrate(connection)?;
            }
            admit(&alive(connection)?)?;
            Ok(holders::put(connection, holder.token, &to_json(holder)?)?)
        };
        self.with(|connection| connection.transaction(enter))
    }

    fn ask_to_cancel(&mut self, token: Token) -> Result<(), Error> {
        self.with(|connection| Ok(holders::ask_to_cancel(connection, token)?))
    }

    fn is_asked_to_cancel(&mut self, token: Token) -> Result<bool, Error> {
        let gone = || StoreError::Lost("the locks went with it".into());
        self.with(|connection| Ok(holders::is_asked_to_cancel(connection, token)?.ok_or_else(gone)?))
    }

    fn interrupt(&mut self) -> Result<(), Error> {
        let sql = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity
            WHERE wait_event_type = 'Lock' AND application_name = current_setting('application_name')
                AND application_name LIKE 'impex %'";
        self.with(|connection| Ok(connection.execute(sql)?))
    }
}
