//! All database access. What differs between databases is behind [`Backend`], with one folder for each.

mod backend;
mod batch;
mod collation;
#[cfg(test)]
mod conformance;
mod database;
mod diesel_ext;
mod lock_table;
pub mod migrations;
mod mysql;
mod overlay;
mod pool;
mod postgres;
mod range_scan;
mod rows;
mod schema;
mod select;
mod sqlite;
mod standard_ddl;
mod table_definition;
mod table_info;
mod transaction;
mod url;

use std::path::PathBuf;

pub use backend::{Access, Address, Capabilities, Connection, Lease, LockRegistry, RowLock};
pub use batch::{Cells, InsertMethod, Spelling};
pub use collation::Collation;
pub use database::Database;
pub use diesel_ext::Locking;
pub(crate) use diesel_ext::{insert_if_absent, insert_returning_id, on_backend};
pub use overlay::{create_overlay, is_placeholder_id};
pub use schema::{
    BoundPipeline, BoundReference, BoundTable, BoundUnitRule, DbTableId, DeclaredReference, LookupTarget, Owner,
    ReferenceKind, Schema, WriteOrder, WrittenTable, bind, bind_unit_rules, introspect, is_written_table,
};
pub use select::{OrderedQuery, Selection};
pub use table_info::{Column, ColumnId, ForeignKey, Index, ROW_POSITION, ROW_VERSION, TableInfo};
pub use transaction::DbTransaction;

/// For diesel's typed queries: see [`on_backend`].
pub enum RawConnection<'c> {
    Sqlite(&'c mut diesel::SqliteConnection),
    Postgres(&'c mut diesel::PgConnection),
    Mysql(&'c mut mysql::MysqlConnection),
}

impl Address {
    /// Chooses the backend. Fails with the message.
    pub fn parse(text: &str) -> Result<Self, String> {
        let unknown =
            |what: &str| format!("--db names {what}; give the path of a SQLite file, or a postgres:// or mysql:// URL");
        match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Ok(Self::new(&postgres::Postgres, text)),
            Some(("mysql" | "mariadb", _)) => Ok(Self::new(&mysql::Mysql, text)),
            Some(("sqlite", path)) => Self::parse(path),
            Some((scheme, _)) => Err(unknown(&format!("a {scheme}:// URL"))),
            None if text.contains("dbname=") || text.contains("password=") => Err(unknown("keywords")),
            None if text.is_empty() || text == ":memory:" => Err(unknown("no file")),
            None => Ok(Self::file(text.into())),
        }
    }

    /// A database that is one file, as a home's own and a dry run's scratch database are.
    pub fn file(path: PathBuf) -> Self {
        Self::new(&sqlite::Sqlite, path)
    }
}
