//! Binds a pipeline to a database, with what the ledger knows of its tables: others' references, and their units.

use super::confinement;
use crate::common::Error;
use crate::db::{self, Address, BoundPipeline, Connection, Database, DeclaredReference, migrations};
use crate::descriptor::Pipeline;
use crate::ledger::{references, writers};

/// Creates and extends the tables.
pub fn create_tables(pipeline: &Pipeline, connection: &mut dyn Connection) -> Result<BoundPipeline, Error> {
    let known = references::all(connection)?;
    let bound = bind(pipeline, connection, known.clone())?;
    for statement in &bound.schema.statements {
        tracing::debug!("{statement}");
        connection.execute_ddl(statement)?;
    }
    for reference in bound.schema.declared_references.iter().filter(|reference| !known.contains(reference)) {
        references::upsert(connection, reference)?;
    }
    for db_table in bound.schema.db_tables.iter().filter(|db_table| db_table.is_new) {
        writers::clear(connection, &db_table.name)?;
    }
    Ok(bound)
}

/// Only reads. There is no `database` if it does not exist yet.
pub fn bind_read_only(
    pipeline: &Pipeline,
    address: &Address,
    database: Option<&Database>,
) -> Result<BoundPipeline, Error> {
    let Some(database) = database else { return db::bind(pipeline, address.backend, None, Vec::new()) };
    database.read(|connection| {
        let known = if migrations::has_ledger(connection)? { references::all(connection)? } else { Vec::new() };
        Ok(bind(pipeline, connection, known))
    })?
}

fn bind(
    pipeline: &Pipeline,
    connection: &mut dyn Connection,
    known: Vec<DeclaredReference>,
) -> Result<BoundPipeline, Error> {
    let mut bound = db::bind(pipeline, connection.backend(), Some(connection), known)?;
    if let Some(confinement) = &pipeline.confinement {
        confinement::confine(&mut bound.schema, connection, confinement)?;
        confinement::check_pipeline(&bound)?;
    }
    Ok(bound)
}
