//! Runs the migrations of `schema/`.
//!
//! Their versions are kept in `impex_migration`, since diesel's usual table may belong to the user's own program.

use diesel::backend::Backend;
use diesel::connection::BoxableConnection;
use diesel::migration::MigrationSource;
use diesel::prelude::*;
use diesel_migrations::{EmbeddedMigrations, embed_migrations};

use super::tables::impex_migration;
use crate::descriptor::TableName;
use crate::store::{self, Connection, StoreError, StoreResult, on_backend};

const SQLITE: EmbeddedMigrations = embed_migrations!("schema/sqlite");
const POSTGRES: EmbeddedMigrations = embed_migrations!("schema/postgres");

/// Whether impex has ever run on this database.
pub fn exists(connection: &mut Connection) -> StoreResult<bool> {
    Ok(connection.shape(&TableName::parse("impex_migration"))?.is_some())
}

pub fn migrate(connection: &mut Connection) -> StoreResult<()> {
    if !exists(connection)? {
        connection.execute("CREATE TABLE impex_migration (version text PRIMARY KEY)")?;
    }
    let applied: Vec<String> =
        on_backend!(connection, |c| impex_migration::table.select(impex_migration::version).load(c))?;
    let new = match &mut connection.backend {
        store::Backend::Sqlite(connection) => run_missing(&SQLITE, &applied, connection),
        store::Backend::Postgres(connection) => run_missing(&POSTGRES, &applied, connection),
    };
    for version in new.map_err(|error| StoreError::Failed(error.to_string()))? {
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
    if applied.iter().any(|version| all.iter().all(|(known, _)| known != version)) {
        return Err("a newer impex has written to it; use that one".into());
    }
    all.retain(|(version, _)| !applied.contains(version));
    all.sort_by(|(a, _), (b, _)| a.cmp(b));
    all.into_iter().map(|(version, migration)| migration.run(connection).map(|()| version)).collect()
}
