//! The parameters that a run was given.

use std::collections::BTreeMap;

use diesel::prelude::*;

use super::RunId;
use super::tables::impex_parameter::dsl::{impex_parameter, name, run_id, value};
use crate::common::DbResult;
use crate::db::{Connection, insert_if_absent, on_backend};

pub type Parameters = BTreeMap<String, String>;

pub fn add(connection: &mut dyn Connection, run: RunId, parameters: &Parameters) -> DbResult<()> {
    for (key, text) in parameters {
        insert_if_absent!(connection, impex_parameter, (run_id.eq(run), name.eq(key), value.eq(text)))?;
    }
    Ok(())
}

pub fn for_run(connection: &mut dyn Connection, run: RunId) -> DbResult<Parameters> {
    let query = impex_parameter.filter(run_id.eq(run)).select((name, value));
    Ok(on_backend!(connection, |c| query.load::<(String, String)>(c))?.into_iter().collect())
}
