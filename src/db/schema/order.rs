//! How far a pass may depart from file order without changing its result.

use crate::db::{ColumnId, Index, KEY_INDEX_PREFIX, Schema};
use crate::descriptor::{OnMissing, Pass, Pipeline, Reference, ResolvedBy, TableId};

#[derive(Debug, Default)]
pub struct WriteOrder {
    /// Why records with different keys affect each other, so that there can be only one bulker.
    pub one_bulker: Option<String>,
    /// Whether a bulker has to keep file order, and may not sort by key.
    pub is_kept: bool,
    /// For each table, the fields on which the rows of different records can collide.
    pub conflicting: Vec<Vec<usize>>,
}

impl WriteOrder {
    pub fn of(schema: &Schema, pipeline: &Pipeline, pass: Pass) -> Self {
        let mut order = Self { conflicting: vec![Vec::new(); pipeline.tables.len()], ..Self::default() };
        let is_written =
            |&id: &TableId| pipeline.tables[id].fields.iter().any(|field| pipeline.tables[id].writes(field, pass));
        let written: Vec<TableId> = (0..pipeline.tables.len()).filter(is_written).collect();
        for &id in &written {
            let (table, column_map) = (&pipeline.tables[id], &schema.column_maps[id]);
            let references = || table.fields.iter().flat_map(|field| &field.reference);
            order.is_kept |=
                !table.group_by.is_empty() || references().any(|reference| reference.exclusive && table.pass == pass);
            if pipeline.lineage(id).any(|above| pipeline.tables[above].independent) {
                continue;
            }
            let uniques: Vec<&Index> = conflicting_indexes(schema, id).collect();
            let is_conflicting = |column: ColumnId| {
                uniques.iter().any(|i| i.is_partial || i.columns.is_empty() || i.columns.contains(&column))
            };
            order.conflicting[id] =
                (0..column_map.fields.len()).filter(|&field| is_conflicting(column_map.fields[field])).collect();
            let conflict = conflict_reason(schema, pipeline, id, pass, &written, !uniques.is_empty());
            order.is_kept |= conflict.is_some();
            let sees_writes = |reference: &&Reference| {
                let is_target = |&other: &TableId| {
                    pipeline.tables[other].into == reference.target && pipeline.tables[other].pass == pass
                };
                let creates = |(other, _, reference2): (&crate::descriptor::Table, _, &Reference)| {
                    other.pass == pass
                        && reference2.missing == OnMissing::Create
                        && reference2.target == reference.target
                };
                reference.resolved_by == ResolvedBy::Bulker
                    && table.pass == pass
                    && (written.iter().any(is_target) || pipeline.references().any(creates))
            };
            let looks_up = references()
                .find(sees_writes)
                .map(|lookup| format!("looks up `{}`, which the run writes", lookup.target));
            let reason = conflict.map(String::from).or(looks_up).map(|reason| format!("`{}` {reason}", table.into));
            order.one_bulker = order.one_bulker.or(reason);
        }
        order
    }
}

fn conflict_reason(
    schema: &Schema,
    pipeline: &Pipeline,
    id: TableId,
    pass: Pass,
    written: &[TableId],
    has_second_unique: bool,
) -> Option<&'static str> {
    let (table, column_map, db_table) = (&pipeline.tables[id], &schema.column_maps[id], schema.db_table(id));
    let is_record = table.parent.is_none();
    let is_managed = |column: ColumnId| {
        let is_reference =
            |(field, &own): (&crate::descriptor::Field, &ColumnId)| own == column && field.reference.is_some();
        column_map.parent.contains(&column) || table.fields.iter().zip(&column_map.fields).any(is_reference)
    };
    let is_written =
        |name: &str| written.iter().any(|&other| pipeline.tables[other].into.name.eq_ignore_ascii_case(name));
    let points_within = db_table.foreign_keys.iter().any(|key| !is_managed(key.column) && is_written(&key.target));
    let has_other_key =
        schema.column_maps.iter().any(|other| other.db_table == column_map.db_table && other.key != column_map.key);
    let may_miss = |&field: &usize| {
        table.fields[field]
            .reference
            .as_ref()
            .is_some_and(|r| r.resolved_by == ResolvedBy::Bulker && r.missing == OnMissing::Null)
    };
    let reasons = [
        (db_table.has_triggers, "has a trigger"),
        (has_second_unique, "has a second unique constraint"),
        (
            is_record && column_map.key.iter().any(|&column| db_table.columns[column].folds),
            "has a collation that equates different keys",
        ),
        (points_within && pass == Pass::Data, "has a foreign key into a table that the run writes"),
        (is_record && has_other_key, "is written under two different keys"),
        (is_record && table.key.iter().any(may_miss), "has a key that different look-ups can leave null"),
        (table.group_by.iter().any(|field| !table.key.contains(field)), "has a `group_by` outside its key"),
    ];
    reasons.into_iter().find(|(applies, _)| *applies).map(|(_, reason)| reason)
}

/// The unique indexes that do not cover a record's key, a row's parent or a generated id.
fn conflicting_indexes(schema: &Schema, id: TableId) -> impl Iterator<Item = &Index> {
    let (column_map, db_table) = (&schema.column_maps[id], schema.db_table(id));
    let own = if column_map.parent.is_empty() { &column_map.key } else { &column_map.parent };
    db_table.indexes.iter().filter(move |index| {
        let is_auxiliary = index.name.starts_with("impex_") && !index.name.starts_with(KEY_INDEX_PREFIX);
        let is_generated =
            |column: &ColumnId| db_table.columns[*column].is_generated && !column_map.fields.contains(column);
        let has_id = column_map.id.is_some_and(|id| index.columns.contains(&id))
            || index.columns.iter().any(|c| db_table.primary_key.contains(c) && is_generated(c));
        index.is_unique && !is_auxiliary && !has_id && !own.iter().all(|column| index.columns.contains(column))
    })
}
