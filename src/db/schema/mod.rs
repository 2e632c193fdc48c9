//! Binds a pipeline to a database: which column holds what, what has to be created, and what does not match.
//!
//! Binding only reads. A dry run and `impex check` thus see what a run would, without [`Schema::statements`].

mod bind;
mod bind_target;
mod binder;
mod column;
mod ddl;
mod loader;
mod notices;
mod order;
mod references;
mod targets;
mod units;
mod written;

use std::collections::BTreeMap;
use std::ops::Deref;

use foldhash::HashMap;

use super::Connection;
use super::overlay::OverlayTable;
use super::table_info::{Column, ColumnId, TableInfo};
use crate::common::DbResult;
use crate::descriptor::{Pipeline, Table, TableId, TableName};

pub use bind::bind;
pub use loader::introspect;
pub use order::WriteOrder;
pub use references::{BoundReference, DbTableId, DeclaredReference, ReferenceKind};
pub use targets::LookupTarget;
pub use units::{BoundUnitRule, Owner, bind_unit_rules};
pub use written::{WrittenTable, is_written_table};

/// A pipeline whose fields have the types, limits and defaults of their columns.
pub struct BoundPipeline {
    pipeline: Pipeline,
    pub schema: Schema,
}

/// One table of a bound pipeline.
#[derive(Clone, Copy)]
pub struct BoundTable<'a> {
    pub table: &'a Table,
    pub column_map: &'a ColumnMap,
    pub db_table: &'a TableInfo,
}

#[derive(Debug, Default)]
pub struct Schema {
    pub db_tables: Vec<TableInfo>,
    /// One for each of the pipeline's tables.
    pub column_maps: Vec<ColumnMap>,
    /// One for each reference. None while its table does not exist.
    pub targets: Vec<Option<LookupTarget>>,
    /// None unless the pipeline has `unless_edited` fields.
    pub written: Option<WrittenTable>,
    /// What [`crate::descriptor::Field::opaque_column`] numbers.
    pub opaque_columns: Vec<Column>,
    /// What this pipeline declares.
    pub declared_references: Vec<DeclaredReference>,
    /// What any pipeline has declared, as far as a deletion here can reach it.
    pub bound_references: Vec<BoundReference>,
    /// The SQL that creates and extends tables.
    pub statements: Vec<String>,
    pub notices: Vec<String>,
    /// For each name that was met, the one that its table has here.
    spellings: HashMap<TableName, TableName>,
    by_canonical_name: HashMap<TableName, TableName>,
    /// Whether the run may neither see nor change rows of other units.
    pub is_confined: bool,
    /// For the tables whose rows belong to units.
    pub unit_rules: HashMap<DbTableId, BoundUnitRule>,
}

/// The columns of one table of the pipeline.
#[derive(Debug, Default)]
pub struct ColumnMap {
    pub db_table: DbTableId,
    pub id: Option<ColumnId>,
    pub parent: Vec<ColumnId>,
    /// One for each stored field.
    pub fields: Vec<ColumnId>,
    /// The parent's columns, then the key's.
    pub key: Vec<ColumnId>,
    /// One for each of [`Table::stored_columns`].
    pub read: Vec<ColumnId>,
    /// Stands for the table in `impex_written`.
    pub name_hash: u64,
    /// The columns in which the scorecard looks for duplicates.
    pub compared: Vec<ColumnId>,
    /// Whether the database itself refuses a second row with the same key, null parts aside.
    pub has_unique_key: bool,
}

impl Deref for BoundPipeline {
    type Target = Pipeline;

    fn deref(&self) -> &Pipeline {
        &self.pipeline
    }
}

impl BoundPipeline {
    pub fn table(&self, id: TableId) -> BoundTable<'_> {
        BoundTable {
            table: &self.tables[id],
            column_map: &self.schema.column_maps[id],
            db_table: self.schema.db_table(id),
        }
    }

    /// See [`Pipeline::set_params`].
    pub fn set_params(&mut self, given: &BTreeMap<String, String>) -> Result<Vec<String>, String> {
        self.pipeline.set_params(given)
    }
}

impl BoundTable<'_> {
    /// Whether a collation takes different keys for equal.
    pub fn has_loose_key(&self) -> bool {
        self.column_map.key.iter().any(|&column| self.db_table.columns[column].collation.is_loose())
    }
}

impl ColumnMap {
    pub fn identity(&self) -> &[ColumnId] {
        self.id.as_ref().map_or(&self.key, std::slice::from_ref)
    }
}

impl Schema {
    pub fn find(&self, name: &TableName) -> Option<DbTableId> {
        let name = self.spellings.get(name)?;
        self.db_tables.iter().position(|db_table| db_table.name == *name)
    }

    /// The same for a name that has not been met.
    pub fn find_any(&self, connection: &mut dyn Connection, name: &TableName) -> DbResult<Option<DbTableId>> {
        let may_be_known = self.db_tables.iter().any(|table| table.name.name.eq_ignore_ascii_case(&name.name));
        if !may_be_known || self.spellings.contains_key(name) {
            return Ok(self.find(name));
        }
        Ok(self.by_canonical_name.get(&connection.canonical_name(name)?).and_then(|first| self.find(first)))
    }

    pub fn db_table(&self, table: TableId) -> &TableInfo {
        &self.db_tables[self.column_maps[table].db_table]
    }

    pub fn references_from(&self, referrer: DbTableId) -> impl Iterator<Item = &BoundReference> {
        self.bound_references.iter().filter(move |reference| reference.referrer == referrer)
    }

    /// Whether a table's rows count as relations.
    pub fn holds_links(&self, table: DbTableId) -> bool {
        self.references_from(table).any(|reference| reference.kind == ReferenceKind::Link)
    }

    /// The tables for a dry run's scratch database.
    pub fn overlay_tables(&self) -> impl Iterator<Item = OverlayTable<'_>> {
        self.db_tables.iter().enumerate().map(|(id, db_table)| {
            let maps = || self.column_maps.iter().filter(move |map| map.db_table == id);
            let targets = || self.targets.iter().flatten().filter(move |target| target.db_table == id);
            let mut indexes: Vec<&[ColumnId]> = maps().map(|map| &*map.key).collect();
            if indexes.is_empty() {
                // Without a pipeline, rows are found as the database would find them.
                indexes.extend(db_table.indexes.iter().map(|index| &*index.columns));
            }
            indexes.extend(targets().map(|target| &*target.matches));
            indexes.extend(maps().flat_map(|map| map.compared.chunks(1)));
            indexes.extend(self.references_from(id).map(|reference| &*reference.columns));
            indexes.sort_unstable();
            indexes.dedup();
            let is_generated =
                |&id: &ColumnId| db_table.columns[id].is_generated || db_table.columns[id].default.is_some();
            let pointed_at = targets().map(|target| target.select[0]).find(is_generated);
            OverlayTable { db_table, generated_id: maps().find_map(|map| map.id).or(pointed_at), indexes }
        })
    }
}
