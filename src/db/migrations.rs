//! Runs the ledger's migrations, which are in `schema/`.
//!
//! Their versions are kept in `impex_migration`, since diesel's usual table may belong to the user's own program.

use diesel::connection::BoxableConnection;
use diesel::migration::MigrationSource;
use diesel::prelude::*;
use diesel_migrations::EmbeddedMigrations;

use super::backend::Connection;
use super::diesel_ext::on_backend;
use crate::common::{DbError, DbResult, fail_point};
use crate::descriptor::TableName;

/// The key that is locked while impex changes the schema: "impex" in ASCII.
const SCHEMA_LOCK: i64 = 0x69_6d70_6578;

const CREATE_VERSIONS: &str = "CREATE TABLE IF NOT EXISTS impex_migration (version varchar(50) PRIMARY KEY)";

diesel::table! {
    impex_migration (version) {
        version -> Text,
    }
}

/// Whether impex has ever run on this database. Fails if a newer one has.
pub fn has_ledger(connection: &mut dyn Connection) -> DbResult<bool> {
    Ok(pending(connection)?.is_some())
}

pub fn is_current(connection: &mut dyn Connection) -> DbResult<bool> {
    Ok(pending(connection)?.is_some_and(|pending| pending.is_empty()))
}

/// Keeps other processes from changing the schema until the transaction ends.
pub fn lock_schema(connection: &mut dyn Connection) -> DbResult<()> {
    connection.lock_key(SCHEMA_LOCK)
}

/// Locks the schema, and brings the ledger up to date.
pub fn migrate(connection: &mut dyn Connection) -> DbResult<()> {
    lock_schema(connection)?;
    if is_current(connection)? {
        return Ok(());
    }
    connection.use_ledger_schema(true).map_err(with_remedy)?;
    if !has_ledger(connection)? {
        connection.execute_ddl(CREATE_VERSIONS).map_err(with_remedy)?;
    }
    let source = connection.backend().migrations();
    let mut other = connection.ddl_connection()?;
    for version in unapplied(connection)?.0 {
        let ddl_connection = other.as_deref_mut().unwrap_or(connection);
        on_backend!(ddl_connection, |c| Ok(run(&source, &version, c)))?.map_err(|cause| not_upgraded(&*cause))?;
        fail_point();
        let insert = diesel::insert_into(impex_migration::table).values(impex_migration::version.eq(&version));
        on_backend!(connection, |c| insert.execute(c))?;
    }
    connection.use_ledger_schema(false)
}

/// The versions that the ledger lacks, the oldest first. None if there is no ledger.
fn pending(connection: &mut dyn Connection) -> DbResult<Option<Vec<String>>> {
    if !connection.has_table(&TableName::parse("impex_migration"))? {
        return Ok(None);
    }
    // Where DDL commits, the tables are there before the transaction that notes their versions has ended.
    let (versions, applied_count) = unapplied(connection)?;
    Ok((applied_count > 0).then_some(versions))
}

/// The same, and how many it has.
fn unapplied(connection: &mut dyn Connection) -> DbResult<(Vec<String>, usize)> {
    let source = connection.backend().migrations();
    let mut versions = on_backend!(connection, |c| Ok(versions(&source, c)))?.map_err(failed)?;
    let applied = on_backend!(connection, |c| impex_migration::table.select(impex_migration::version).load(c))?;
    if let Some(unknown) = applied.iter().find(|version| !versions.contains(version)) {
        return Err(DbError::TooNew(unknown.clone()));
    }
    versions.retain(|version| !applied.contains(version));
    versions.sort();
    Ok((versions, applied.len()))
}

fn versions<DB: diesel::backend::Backend>(
    source: &EmbeddedMigrations,
    _: &mut dyn BoxableConnection<DB>,
) -> diesel::migration::Result<Vec<String>> {
    let all = MigrationSource::<DB>::migrations(source)?;
    Ok(all.iter().map(|migration| migration.name().version().to_string()).collect())
}

fn run<DB: diesel::backend::Backend>(
    source: &EmbeddedMigrations,
    version: &str,
    connection: &mut dyn BoxableConnection<DB>,
) -> diesel::migration::Result<()> {
    let all = MigrationSource::<DB>::migrations(source)?;
    let wanted = all.iter().find(|migration| migration.name().version().to_string() == version);
    wanted.map_or(Ok(()), |migration| migration.run(connection))
}

fn with_remedy(error: DbError) -> DbError {
    let DbError::Denied(cause) = error else { return error };
    DbError::Denied(format!(
        "{cause}; impex keeps its runs in impex_* tables, so grant this user CREATE on the schema, \
         or on PostgreSQL name a schema of its own with --ledger-schema"
    ))
}

fn not_upgraded(cause: &dyn std::error::Error) -> DbError {
    DbError::Failed(format!("the impex_* tables cannot be brought up to date: {cause}; run impex once as their owner"))
}

fn failed(error: Box<dyn std::error::Error + Send + Sync>) -> DbError {
    DbError::Failed(error.to_string())
}
