//! The source options that somebody has kept for files with certain headings.

use diesel::prelude::*;
use serde::{Deserialize, Serialize};

use super::tables::impex_matching::dsl::{self as columns, impex_matching};
use super::{execute, from_json, runs, to_json};
use crate::common::{DbResult, host};
use crate::db::{Connection, insert_if_absent, on_backend};

/// So many of a pipeline and unit are offered, the latest first.
const MAX_OFFERED: i64 = 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Matching {
    /// As they are read under its options.
    pub headings: Vec<String>,
    /// Keys of `[source]`, with their values.
    pub source: Vec<(String, String)>,
    pub user: String,
}

/// It takes the place of an earlier one for the same headings.
pub fn keep(connection: &mut dyn Connection, pipeline: &str, unit: &str, matching: &Matching) -> DbResult<()> {
    let id = runs::idempotency_key_for(&[pipeline, unit, &matching.headings.join("\0")]);
    let values = (columns::kept.eq(host::now()), columns::details.eq(to_json(matching)?));
    let row = (columns::id.eq(id), columns::pipeline.eq(pipeline), columns::unit.eq(unit), values.clone());
    insert_if_absent!(connection, super::tables::impex_matching::table, row.clone())?;
    execute!(connection, diesel::update(impex_matching.find(id)).set(values.clone()))
}

pub fn latest(connection: &mut dyn Connection, pipeline: &str, unit: &str) -> DbResult<Vec<Matching>> {
    let rows = impex_matching.filter(columns::pipeline.eq(pipeline).and(columns::unit.eq(unit)));
    let query = rows.select(columns::details).order(columns::kept.desc()).limit(MAX_OFFERED);
    on_backend!(connection, |c| query.load::<String>(c))?.iter().map(|json| from_json(json)).collect()
}
