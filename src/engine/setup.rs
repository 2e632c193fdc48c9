//! Readies a database for a run. A dry run gets a scratch database in its place.

use std::path::Path;

use tempfile::TempDir;

use crate::descriptor::{Pipeline, Timing};
use crate::error::{Error, OnFile};
use crate::ledger::{self, RunId};
use crate::report::Report;
use crate::schema::{self, Schema};
use crate::store::{Access, Address, Connection, Database, lay_over};

pub struct Setup {
    pub database: Database,
    /// For the validators' look-ups, if there are any. Its connections do not disturb the writers' caches.
    pub reader: Option<Database>,
    pub schema: Schema,
    pub run: RunId,
    _scratch: Option<TempDir>,
}

impl Setup {
    /// Creates what is missing, and enters the run, in one transaction.
    pub fn real(pipeline: &mut Pipeline, address: &Address, report: &Report) -> Result<Self, Error> {
        let database = Database::open(address, Access::Write)?;
        let (schema, run) = database.transaction(|store| {
            let connection = &mut *store.connection;
            connection.lock_schema()?;
            ledger::migrate(connection)?;
            let known = ledger::pointers::all(connection)?;
            let schema = schema::fit(pipeline, address.dialect(), Some(connection), known.clone())?;
            for statement in &schema.statements {
                tracing::debug!("{statement}");
                connection.execute(statement)?;
            }
            for pointer in schema.pointers.iter().filter(|pointer| !known.contains(pointer)) {
                ledger::pointers::put(connection, pointer)?;
            }
            Ok::<_, Error>((schema, ledger::runs::start(connection, report)?))
        })?;
        Ok(Self { database, reader: reader(pipeline, address)?, schema, run, _scratch: None })
    }

    pub fn dry(pipeline: &mut Pipeline, address: &Address, temp: &Path) -> Result<Self, Error> {
        let original = Database::open_to_read(address)?;
        let schema = preview(pipeline, address, original.as_ref())?;
        let scratch = TempDir::with_prefix_in("dry-", temp).on_file("write into", temp)?;
        let database = Database::open(&Address::Sqlite(scratch.path().join("scratch.db")), Access::Scratch)?;
        database.transaction(|store| {
            ledger::migrate(&mut store.connection)?;
            lay_over(&mut store.connection, schema.searches(pipeline))
        })?;
        let database = database.standing_in_for(original);
        Ok(Self { database, reader: reader(pipeline, address)?, schema, run: 0, _scratch: Some(scratch) })
    }
}

/// Fits a pipeline to a database that is only read, or that does not exist yet.
pub fn preview(pipeline: &mut Pipeline, address: &Address, database: Option<&Database>) -> Result<Schema, Error> {
    let mut pooled = database.map(Database::connection).transpose()?;
    let mut connection: Option<&mut Connection> = pooled.as_deref_mut();
    let mut known = Vec::new();
    if let Some(connection) = &mut connection
        && ledger::exists(connection)?
    {
        known = ledger::pointers::all(connection)?;
    }
    schema::fit(pipeline, address.dialect(), connection, known)
}

fn reader(pipeline: &Pipeline, address: &Address) -> Result<Option<Database>, Error> {
    let is_needed = pipeline.references().any(|(.., reference)| reference.timing == Timing::Validator);
    Ok(if is_needed { Database::open_to_read(address)? } else { None })
}
