//! A stream's pipeline, bound once for the entries of a unit's token and once for all others.

use std::collections::BTreeMap;

use crate::common::{DbResult, Error, host};
use crate::db::{BoundPipeline, Connection, Database};
use crate::descriptor::{Confinement, Pipeline, TableName};
use crate::engine::{bind_read_only, confinement};
use crate::ledger::writers;

pub struct Pipelines {
    pub unconfined: BoundPipeline,
    /// Or why the unit's token may not use it.
    confined: Result<BoundPipeline, String>,
    /// What that is bound from, and what it was bound under.
    template: Pipeline,
    access: Option<TableAccess>,
}

#[derive(PartialEq)]
struct TableAccess {
    writers: Vec<(TableName, String)>,
    shared: Vec<TableName>,
}

impl Pipelines {
    pub fn new(unconfined: BoundPipeline, pipeline: Pipeline, confinement: Confinement) -> Self {
        let template = Pipeline { confinement: Some(confinement), ..pipeline };
        Self { unconfined, confined: Err(String::new()), template, access: None }
    }

    /// Has to come before each batch.
    pub fn refresh(&mut self, database: &Database) -> Result<(), Error> {
        let read = |connection: &mut dyn Connection| {
            Ok(TableAccess { writers: writers::all(connection)?, shared: writers::shared(connection)? })
        };
        let access = Some(database.read(read)?);
        if access != self.access {
            self.confined = match bind_read_only(&self.template, &database.address, Some(database)) {
                Err(Error::Precondition(cause)) => Err(cause),
                bound => Ok(bound?),
            };
            self.access = access;
        }
        let params = BTreeMap::from([("now".into(), host::now())]);
        for pipeline in self.confined.iter_mut().chain([&mut self.unconfined]) {
            pipeline.set_params(&params).map_err(Error::Usage)?;
        }
        Ok(())
    }

    /// Fails with the cause.
    pub fn get(&self, is_confined: bool) -> Result<&BoundPipeline, &String> {
        if is_confined { self.confined.as_ref() } else { Ok(&self.unconfined) }
    }

    pub fn add_writers(&self, connection: &mut dyn Connection) -> DbResult<()> {
        confinement::add_writers(
            connection,
            &self.unconfined,
            self.access.as_ref().map_or(&[], |access| &access.writers),
        )
    }
}
