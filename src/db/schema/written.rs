//! The table `impex_written`, which is created when a pipeline first has an `unless_edited` field.

use xxhash_rust::xxh3::xxh3_64;

use super::loader::SchemaLoader;
use super::references::DbTableId;
use crate::common::{DbError, DbResult};
use crate::db::table_info::{Column, ColumnId, TableInfo};
use crate::descriptor::{Pipeline, Table, TableName};
use crate::model::Kind;

const NAME: &str = "impex_written";
const COLUMNS: [(&str, Kind); 2] = [("row_hash", Kind::Integer), ("digests", Kind::Text)];

#[derive(Clone, Copy, Debug)]
pub struct WrittenTable {
    pub db_table: DbTableId,
    /// Of a row's table and key.
    pub row_hash: ColumnId,
    /// As [`crate::plan::WrittenValues`] spells them.
    pub digests: ColumnId,
}

/// Its rows are in the journal, but are no part of what a run has changed for its user.
pub fn is_written_table(name: &TableName) -> bool {
    name.name == NAME
}

pub(super) fn bind(loader: &mut SchemaLoader<'_>, pipeline: &Pipeline) -> DbResult<()> {
    if !pipeline.tables.iter().any(Table::tracks_edits) {
        return Ok(());
    }
    for (id, table) in pipeline.tables.iter().enumerate() {
        loader.schema.column_maps[id].name_hash = xxh3_64(loader.canonical_name(&table.into)?.to_string().as_bytes());
    }
    let schema = loader.connection.as_ref().and_then(|connection| connection.ledger_schema()).map(String::from);
    let db_table = loader.load(&TableName { schema, name: NAME.into() }, true)?.unwrap_or_default();
    let backend = loader.backend;
    let table: &mut TableInfo = &mut loader.schema.db_tables[db_table];
    if table.is_new {
        let column = |(name, kind)| Column { is_new: true, ..backend.column(name, backend.type_name(kind)) };
        table.columns = COLUMNS.map(column).into();
    }
    let [Some(row_hash), Some(digests)] = COLUMNS.map(|(name, _)| table.column(name)) else {
        return Err(DbError::Failed(format!("`{NAME}` is not the table that impex has made; rename it")));
    };
    loader.schema.written = Some(WrittenTable { db_table, row_hash, digests });
    Ok(())
}
