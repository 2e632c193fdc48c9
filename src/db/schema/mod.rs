//! Fits a pipeline to a database: which column holds what, what has to be created, and what does not match.
//!
//! Fitting only reads. A dry run and `impex check` thus see what a run would, without [`Schema::statements`].

mod bind;
mod column;
mod ddl;
mod order;
mod references;

use super::{ColumnId, TableInfo};
use crate::descriptor::{TableId, TableName};

pub use bind::{bind, introspect};
pub use order::WriteOrder;
pub use references::{BoundReference, DeclaredReference, ReferenceKind};

/// An index into [`Schema::db_tables`].
pub type DbTableId = usize;

#[derive(Debug, Default)]
pub struct Schema {
    pub db_tables: Vec<TableInfo>,
    /// One for each of the pipeline's tables.
    pub column_maps: Vec<ColumnMap>,
    /// One for each reference. None while its table does not exist.
    pub targets: Vec<Option<LookupTarget>>,
    /// What this pipeline declares.
    pub declared_references: Vec<DeclaredReference>,
    /// What any pipeline has declared, as far as a deletion here can reach it.
    pub bound_references: Vec<BoundReference>,
    /// The SQL that creates and extends tables.
    pub statements: Vec<String>,
    pub notices: Vec<String>,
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
    /// The columns in which the scorecard looks for duplicates.
    pub compared: Vec<ColumnId>,
    /// Whether the database itself refuses a second row with the same key, null parts aside.
    pub guards_key: bool,
}

/// Where a reference finds its row.
#[derive(Debug)]
pub struct LookupTarget {
    pub db_table: DbTableId,
    pub matches: Vec<ColumnId>,
    /// The identity, then the columns that expressions read.
    pub select: Vec<ColumnId>,
}

impl ColumnMap {
    pub fn identity(&self) -> &[ColumnId] {
        self.id.as_ref().map_or(&self.key, std::slice::from_ref)
    }
}

impl Schema {
    pub fn find(&self, name: &TableName) -> Option<DbTableId> {
        self.db_tables.iter().position(|db_table| db_table.name == *name)
    }

    /// Each table with its generated id, and the lists of columns that its rows are found by.
    pub fn searches(&self) -> impl Iterator<Item = (&TableInfo, Option<ColumnId>, Vec<&[ColumnId]>)> {
        self.db_tables.iter().enumerate().map(|(id, db_table)| {
            let column_maps = || self.column_maps.iter().filter(move |column_map| column_map.db_table == id);
            let targets = || self.targets.iter().flatten().filter(move |target| target.db_table == id);
            let bound_references = self.bound_references.iter().filter(|reference| reference.holder == id);
            let identities =
                targets().map(|target| target.select[0]).filter(|&column| db_table.columns[column].is_generated);
            let mut searches: Vec<&[ColumnId]> = column_maps().map(|column_map| &*column_map.key).collect();
            searches.extend(targets().map(|target| &*target.matches));
            searches.extend(column_maps().flat_map(|column_map| column_map.compared.chunks(1)));
            searches.extend(bound_references.map(|reference| &*reference.columns));
            // Without a pipeline, rows are found as the database would find them.
            let indexes = db_table.indexes.iter().filter(|_| column_maps().next().is_none());
            searches.extend(indexes.map(|index| &*index.columns));
            searches.sort_unstable();
            searches.dedup();
            (db_table, column_maps().filter_map(|column_map| column_map.id).chain(identities).next(), searches)
        })
    }

    pub fn db_table(&self, table: TableId) -> &TableInfo {
        &self.db_tables[self.column_maps[table].db_table]
    }
}
