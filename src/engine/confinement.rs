//! Keeps the runs of a unit's token within that unit.
//!
//! A table whose rows name their unit is guarded row by row. One without a unit is open while no other unit has
//! loaded it, and again once the administrator has shared it.

use super::Engine;
use crate::common::{DEFAULT_UNIT, DbResult, Error};
use crate::db::{BoundPipeline, BoundUnitRule, Connection, DbTableId, Owner, Schema, bind_unit_rules, migrations};
use crate::descriptor::{Confinement, OnMissing, TableName, TableScope};
use crate::ledger::writers;

impl Engine {
    pub(super) fn confinement(&self, unit: &str) -> Confinement {
        let pipelines = self.catalog().all().into_iter().filter_map(|descriptor| descriptor.compile().ok());
        Confinement { unit: unit.into(), rules: pipelines.flat_map(|pipeline| pipeline.unit_rules(unit)).collect() }
    }
}

pub fn confine(schema: &mut Schema, connection: &mut dyn Connection, confinement: &Confinement) -> DbResult<()> {
    schema.is_confined = true;
    bind_unit_rules(schema, connection, &confinement.rules)?;
    if !migrations::is_current(connection)? {
        return Ok(());
    }
    let mut shared = Vec::new();
    for name in writers::shared(connection)? {
        shared.extend(schema.find_any(connection, &name)?);
    }
    for (name, unit) in writers::all(connection)?.into_iter().filter(|(_, unit)| *unit != confinement.unit) {
        let Some(id) = schema.find_any(connection, &name)? else { continue };
        if schema.db_tables[id].is_new || shared.contains(&id) {
            continue;
        }
        // What the administrator has loaded without a unit, such as a list of brands, is there to be looked up.
        let rule = schema.unit_rules.entry(id).or_insert(BoundUnitRule::All(Owner::Nobody));
        if unit != DEFAULT_UNIT && matches!(rule, BoundUnitRule::All(_)) {
            *rule = BoundUnitRule::All(Owner::Other);
        }
    }
    Ok(())
}

/// Fails if the pipeline needs a table that is closed to its unit.
pub fn check_pipeline(pipeline: &BoundPipeline) -> Result<(), Error> {
    let schema = &pipeline.schema;
    let is_hidden = |&id: &DbTableId| matches!(schema.unit_rule(id), Some(BoundUnitRule::All(Owner::Other)));
    let looked_up = schema.targets.iter().flatten().map(|target| target.db_table);
    check_tables(schema, written_tables(pipeline).chain(looked_up.filter(is_hidden)))
}

/// Fails if one of the tables has no unit, and is not open.
pub fn check_tables(schema: &Schema, tables: impl Iterator<Item = DbTableId>) -> Result<(), Error> {
    let closed = tables.filter(|&id| matches!(schema.unit_rule(id), Some(BoundUnitRule::All(_))));
    let mut names: Vec<String> = closed.map(|id| schema.db_tables[id].name.to_string()).collect();
    names.sort();
    names.dedup();
    let Some(first) = names.first() else { return Ok(()) };
    Err(Error::Precondition(format!(
        "`{first}` has no unit in its rows, and another unit has loaded it, so the token of one unit cannot use it; \
         an administrator opens it to all units with `impex share {}`",
        names.join(" ")
    )))
}

/// Notes that the pipeline's unit loads its tables. `known` are the writers that need no note.
pub fn add_writers(
    connection: &mut dyn Connection,
    pipeline: &BoundPipeline,
    known: &[(TableName, String)],
) -> DbResult<()> {
    let unit = pipeline.params["unit"].value.to_text();
    for name in written_tables(pipeline).map(|id| &pipeline.schema.db_tables[id].name) {
        if !known.iter().any(|(table, writer)| table == name && *writer == unit) {
            writers::add(connection, name, &unit)?;
        }
    }
    Ok(())
}

/// With those in which its lookups create rows.
fn written_tables(pipeline: &BoundPipeline) -> impl Iterator<Item = DbTableId> {
    let Schema { column_maps, targets, .. } = &pipeline.schema;
    let sections = pipeline.tables.iter().zip(column_maps).filter(|(table, _)| table.scope != TableScope::LeftOut);
    let creating = pipeline.references().filter(|(.., reference)| reference.missing == OnMissing::Create);
    let created = creating.filter_map(|(.., reference)| targets[reference.index].as_ref());
    sections.map(|(_, map)| map.db_table).chain(created.map(|target| target.db_table))
}
