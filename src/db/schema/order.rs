//! How far a pass may depart from file order without changing its result.

use super::{BoundPipeline, BoundTable};
use crate::db::table_info::{ColumnId, Index, KEY_INDEX_PREFIX};
use crate::descriptor::{ColumnDefault, Field, OnMissing, Pass, Pipeline, Reference, ResolvedBy, Table, TableId};

#[derive(Debug, Default)]
pub struct WriteOrder {
    /// Why records with different keys affect each other, so that there can be only one bulker.
    pub one_bulker: Option<String>,
    /// Whether any record may affect any other, so that all keep file order.
    pub is_strict: bool,
    /// Whether only the records of one key depend on each other.
    pub is_free: bool,
    /// One for each table.
    pub unique_fields: Vec<UniqueFields>,
    /// For each table, whether its records can collide on a unique value.
    can_collide: Vec<bool>,
}

/// A table's fields under unique constraints beside its key's.
#[derive(Clone, Debug, Default)]
pub struct UniqueFields {
    pub fields: Vec<usize>,
    /// Whether two rows can collide only where impex takes their values for equal.
    pub is_comparable: bool,
    /// Whether a table below this one has such fields too.
    pub has_more_below: bool,
}

impl WriteOrder {
    pub fn of(pipeline: &BoundPipeline, pass: Pass) -> Self {
        Self::new(pipeline, pass, false)
    }

    /// With `has_distinct_keys` it is known that no collation takes two different keys of records for equal.
    pub fn new(pipeline: &BoundPipeline, pass: Pass, has_distinct_keys: bool) -> Self {
        let count = pipeline.tables.len();
        let mut order = Self {
            unique_fields: vec![UniqueFields::default(); count],
            can_collide: vec![false; count],
            ..Self::default()
        };
        let is_written = |table: &Table| table.fields.iter().any(|field| table.writes(field, pass));
        let written: Vec<TableId> = (0..count).filter(|&id| is_written(&pipeline.tables[id])).collect();
        for &id in &written {
            let table = &pipeline.tables[id];
            let references = || table.fields.iter().flat_map(|field| &field.reference).filter(|_| table.pass == pass);
            order.is_strict |= !table.group_by.is_empty() || references().any(|reference| reference.exclusive);
            if pipeline.lineage(id).any(|above| pipeline.tables[above].independent) {
                continue;
            }
            let indexes: Vec<&Index> = second_unique_indexes(pipeline.table(id)).collect();
            if !indexes.is_empty() {
                order.add_unique_fields(pipeline, id, &indexes);
            }
            // The first record that needs a row gives its further columns, which may be unique too.
            if references().any(|reference| !reference.creates.is_empty()) {
                order.keep_file_order_of(pipeline, id);
            }
            let strict_reason = strict_reason(pipeline, id, pass, &written, has_distinct_keys);
            order.is_strict |= strict_reason.is_some();
            let lookup = references().find(|reference| sees_writes(pipeline, reference, pass, &written));
            let reason = match (strict_reason, lookup) {
                (Some(reason), _) => reason.into(),
                _ if !indexes.is_empty() => "has a second unique constraint".into(),
                (_, Some(lookup)) => format!("looks up `{}`, which the run writes", lookup.target),
                _ => continue,
            };
            order.one_bulker.get_or_insert(format!("`{}` {reason}", table.into));
        }
        // With `independent = true`, a lone bulker still has such look-ups see the records before theirs.
        let looks_up = pipeline.references().any(|(.., reference)| reference.resolved_by == ResolvedBy::Bulker);
        order.is_free = order.one_bulker.is_none() && !order.is_strict && !looks_up;
        order
    }

    /// Whether a table's rows are written in file order, and not sorted by key.
    pub fn keeps_file_order(&self, table: TableId) -> bool {
        self.is_strict || self.can_collide[table]
    }

    /// For all tables of the same records as this one.
    fn keep_file_order_of(&mut self, pipeline: &Pipeline, id: TableId) {
        for (other, can_collide) in self.can_collide.iter_mut().enumerate() {
            *can_collide |= pipeline.root_of(other) == pipeline.root_of(id);
        }
    }

    fn add_unique_fields(&mut self, pipeline: &BoundPipeline, id: TableId, indexes: &[&Index]) {
        let BoundTable { table, column_map, db_table } = pipeline.table(id);
        let is_opaque = |index: &&Index| {
            index.is_partial
                || index.columns.is_empty()
                || index.columns.iter().any(|&id| db_table.columns[id].is_computed)
        };
        let has_opaque = indexes.iter().any(is_opaque);
        let unique = &mut self.unique_fields[id];
        unique.is_comparable = !has_opaque;
        for (field, &column) in column_map.fields.iter().enumerate() {
            if has_opaque || indexes.iter().any(|index| index.columns.contains(&column)) {
                unique.fields.push(field);
                unique.is_comparable &= db_table.columns[column].compares_exactly()
                    && table.fields[field].column_default != ColumnDefault::Computed;
            }
        }
        for above in pipeline.lineage(id).skip(1) {
            self.unique_fields[above].has_more_below = true;
        }
        self.keep_file_order_of(pipeline, id);
        for (other, other_map) in pipeline.schema.column_maps.iter().enumerate() {
            // Another section may take the table's values. Or it frees them, when rows of its lists take rows here along.
            let is_pointed_at = pipeline
                .schema
                .references_from(column_map.db_table)
                .any(|reference| reference.target == other_map.db_table && reference.columns != column_map.parent);
            self.is_strict |= other != id && other_map.db_table == column_map.db_table;
            self.is_strict |= is_pointed_at && pipeline.tables[other].parent.is_some();
        }
    }
}

/// Whether a lookup's target is written by the same pass.
fn sees_writes(pipeline: &Pipeline, lookup: &Reference, pass: Pass, written: &[TableId]) -> bool {
    let is_target = |&id: &TableId| pipeline.tables[id].into == lookup.target && pipeline.tables[id].pass == pass;
    let creates = |(table, _, other): (&Table, _, &Reference)| {
        table.pass == pass && other.missing == OnMissing::Create && other.target == lookup.target
    };
    lookup.resolved_by == ResolvedBy::Bulker && (written.iter().any(is_target) || pipeline.references().any(creates))
}

/// Why a table's rows may affect any other record.
fn strict_reason(
    pipeline: &BoundPipeline,
    id: TableId,
    pass: Pass,
    written: &[TableId],
    has_distinct_keys: bool,
) -> Option<&'static str> {
    let BoundTable { table, column_map, db_table } = pipeline.table(id);
    let is_record = table.parent.is_none();
    let is_managed = |column: ColumnId| {
        let is_reference = |(field, &own): (&Field, &ColumnId)| own == column && field.reference.is_some();
        column_map.parent.contains(&column) || table.fields.iter().zip(&column_map.fields).any(is_reference)
    };
    let is_written =
        |name: &str| written.iter().any(|&other| pipeline.tables[other].into.name.eq_ignore_ascii_case(name));
    let points_within = db_table
        .foreign_keys
        .iter()
        .any(|key| !key.columns.iter().all(|&column| is_managed(column)) && is_written(&key.target.name));
    let has_loose_key = pipeline.table(id).has_loose_key() && !has_distinct_keys;
    let mut all_maps = pipeline.schema.column_maps.iter();
    let has_other_key = all_maps.any(|other| other.db_table == column_map.db_table && other.key != column_map.key);
    let mut key_lookups = table.key.iter().flat_map(|&field| &table.fields[field].reference);
    let may_miss =
        key_lookups.any(|lookup| lookup.resolved_by == ResolvedBy::Bulker && lookup.missing == OnMissing::Null);
    let reasons = [
        (db_table.has_triggers, "has a trigger"),
        (is_record && has_loose_key, "has a collation that equates different keys"),
        (points_within && pass == Pass::Data, "has a foreign key into a table that the run writes"),
        (is_record && has_other_key, "is written under two different keys"),
        (is_record && may_miss, "has a key that different look-ups can leave null"),
        (table.group_by.iter().any(|field| !table.key.contains(field)), "has a `group_by` outside its key"),
    ];
    reasons.into_iter().find(|(applies, _)| *applies).map(|(_, reason)| reason)
}

/// The unique indexes that do not cover a record's key, a row's parent or a generated id.
fn second_unique_indexes(BoundTable { column_map, db_table, .. }: BoundTable<'_>) -> impl Iterator<Item = &Index> {
    let own = if column_map.parent.is_empty() { &column_map.key } else { &column_map.parent };
    let is_id = |column: &ColumnId| {
        let is_generated = db_table.columns[*column].is_generated && !column_map.fields.contains(column);
        column_map.id == Some(*column) || (is_generated && db_table.primary_key.contains(column))
    };
    db_table.indexes.iter().filter(move |index| {
        let is_auxiliary = index.name.starts_with("impex_") && !index.name.starts_with(KEY_INDEX_PREFIX);
        let covers_own = own.iter().all(|column| index.columns.contains(column));
        index.is_unique && !is_auxiliary && !index.columns.iter().any(is_id) && !covers_own
    })
}
