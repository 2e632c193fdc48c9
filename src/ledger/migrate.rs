//! Runs the migrations of `schema/`.
//!
//! Their versions are kept in `impex_migration`, since diesel's usual table may belong to the user's own program.

use diesel::backend::Backend;
use diesel::connection::BoxableConnection;
use diesel::migration::MigrationSource;
use diesel::prelude::*;
use diesel_migrations::{EmbeddedMigrations, embed_migrations};

use super::tables::impex_migration;
use crate::common::{DbError, DbResult};
use crate::db::{Connection, on_backend};
use crate::descriptor::TableName;

const SQLITE: EmbeddedMigrations = embed_migrations!("schema/sqlite");
const POSTGRES: EmbeddedMigrations = embed_migrations!("schema/postgres");

/// Whether impex has ever run on this database. Fails if a newer one has.
pub fn exists(connection: &mut Connection) -> DbResult<bool> {
    Ok(missing(connection)?.is_some())
}

pub fn is_current(connection: &mut Connection) -> DbResult<bool> {
    Ok(missing(connection)? == Some(0))
}

/// How many migrations the ledger lacks, if there is one.
fn missing(connection: &mut Connection) -> DbResult<Option<usize>> {
    if connection.table_info(&TableName::parse("impex_migration"))?.is_none() {
        return Ok(None);
    }
    let known = MigrationSource::<diesel::sqlite::Sqlite>::migrations(&SQLITE)
        .map_err(|error| DbError::Failed(error.to_string()))?;
    let is_known = |version: &String| known.iter().any(|migration| migration.name().version().to_string() == *version);
    let applied = applied(connection)?;
    match applied.iter().find(|version| !is_known(version)) {
        Some(version) => Err(DbError::TooNew(version.clone())),
        None => Ok(Some(known.len() - applied.len())),
    }
}

fn applied(connection: &mut Connection) -> DbResult<Vec<String>> {
    Ok(on_backend!(connection, |c| impex_migration::table.select(impex_migration::version).load(c))?)
}

/// Brings the ledger up to date. Other processes wait until the caller's transaction ends.
pub fn set_up(connection: &mut Connection) -> DbResult<()> {
    connection.lock_schema()?;
    migrate(connection)
}

pub fn migrate(connection: &mut Connection) -> DbResult<()> {
    if !exists(connection)? {
        connection.execute("CREATE TABLE impex_migration (version text PRIMARY KEY)")?;
    }
    let applied = applied(connection)?;
    let new = match &mut connection.backend {
        crate::db::RawConnection::Sqlite(connection) => run_missing(&SQLITE, &applied, connection),
        crate::db::RawConnection::Postgres(connection) => run_missing(&POSTGRES, &applied, connection),
    };
    for version in new.map_err(|error| DbError::Failed(error.to_string()))? {
        on_backend!(connection, |c| diesel::insert_into(impex_migration::table)
            .values(impex_migration::version.eq(&version))
            .execute(c))?;
    }
    Ok(())
}

/// Gives the versions that it ran.
fn run_missing<DB: Backend>(
    source: &EmbeddedMigrations,
    applied: &[String],
    connection: &mut dyn BoxableConnection<DB>,
) -> diesel::migration::Result<Vec<String>> {
    let all = MigrationSource::<DB>::migrations(source)?;
    let mut all: Vec<_> = all.iter().map(|migration| (migration.name().version().to_string(), migration)).collect();
    all.retain(|(version, _)| !applied.contains(version));
    all.sort_by(|(a, _), (b, _)| a.cmp(b));
    all.into_iter().map(|(version, migration)| migration.run(connection).map(|()| version)).collect()
}
