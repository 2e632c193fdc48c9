//! Binds a pipeline to a database, with the references that other pipelines have left in the ledger.

use crate::common::Error;
use crate::db::{self, Address, BoundPipeline, Connection, Database, migrations};
use crate::descriptor::Pipeline;
use crate::ledger::references;

/// Creates and extends the tables.
pub fn create_tables(pipeline: &Pipeline, connection: &mut dyn Connection) -> Result<BoundPipeline, Error> {
    let known = references::all(connection)?;
    let bound = db::bind(pipeline, connection.backend(), Some(connection), known.clone())?;
    for statement in &bound.schema.statements {
        tracing::debug!("{statement}");
        connection.execute_ddl(statement)?;
    }
    for reference in bound.schema.declared_references.iter().filter(|reference| !known.contains(reference)) {
        references::upsert(connection, reference)?;
    }
    Ok(bound)
}

/// Only reads. There is no `database` if it does not exist yet.
pub fn preview(pipeline: &Pipeline, address: &Address, database: Option<&Database>) -> Result<BoundPipeline, Error> {
    let Some(database) = database else { return db::bind(pipeline, address.backend, None, Vec::new()) };
    database.read(|connection| {
        let known = if migrations::has_ledger(connection)? { references::all(connection)? } else { Vec::new() };
        Ok(db::bind(pipeline, address.backend, Some(connection), known))
    })?
}
