//! SQLite: one writer at a time, and processes that share a host.

mod catalog;
mod connection;
mod error;
mod locks;
mod statement;
mod writer_queue;

use std::ops::RangeInclusive;
use std::path::Path;

use diesel_migrations::{EmbeddedMigrations, embed_migrations};

use super::backend::list_assignments;
use super::backend::{
    Access, Address, Backend, Capabilities, Connection, LockRegistry, RowLock, has_uuid_texts, uuid_spellings,
};
use super::batch::Join;
use super::standard_ddl::StandardDdl;
use super::table_definition::TableDefinition;
use super::table_info::{Column, ColumnId, Index, TableInfo};
use crate::common::{DbError, DbResult};
use crate::descriptor::TableName;
use crate::model::Kind;
use connection::SqliteSession;
use locks::LockFolder;

const SNAPSHOT_ATTEMPTS: usize = 1000;

pub struct Sqlite;

impl Backend for Sqlite {
    /// A small batch stays in the processor's cache.
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            concurrent_writers: false,
            hash_joins: false,
            self_assignment: true,
            positions_per_search: 2,
            batch_size: 512,
            commit_size: 200,
            buffer_megabytes: 64,
        }
    }

    fn migrations(&self) -> EmbeddedMigrations {
        const MIGRATIONS: EmbeddedMigrations = embed_migrations!("schema/sqlite");
        MIGRATIONS
    }

    fn classify_error(&self, error: diesel::result::Error) -> DbError {
        error::classify(error)
    }

    fn display(&self, address: &Address) -> String {
        address.location.display().to_string()
    }

    fn exists(&self, address: &Address) -> bool {
        Path::new(&address.location).exists()
    }

    fn connect(&self, address: &Address, access: Access) -> Result<Box<dyn Connection>, String> {
        Ok(Box::new(SqliteSession::open(address.location.as_ref(), access)?))
    }

    /// SQLite cannot hand a snapshot on. Those taken with no commit between them are the same.
    fn snapshot(&self, address: &Address, count: usize) -> DbResult<Vec<Box<dyn Connection>>> {
        let mut all: Vec<_> = (0..count).map(|_| address.connect(Access::Read)).collect::<DbResult<_>>()?;
        let Some(last) = count.checked_sub(1) else { return Ok(all) };
        for _ in 0..SNAPSHOT_ATTEMPTS {
            all[last].listen()?;
            for connection in &mut all {
                connection.execute("PRAGMA temp_store = FILE; BEGIN; SELECT 1 FROM sqlite_schema")?;
            }
            if !all[last].is_notified()? {
                return Ok(all);
            }
            all.iter_mut().try_for_each(|connection| connection.rollback())?;
        }
        Err(DbError::Contended("others commit without a pause".into()))
    }

    fn lock_registry(&self, address: &Address) -> Box<dyn LockRegistry> {
        Box::new(LockFolder::beside(address.location.as_ref()))
    }

    fn quote_table(&self, table: &TableName) -> String {
        self.quote(&catalog::table_name(table))
    }

    fn canonical_name(&self, table: &TableName) -> TableName {
        TableName { schema: None, name: catalog::table_name(table).to_ascii_lowercase() }
    }

    fn type_name(&self, kind: Kind) -> &'static str {
        match kind {
            Kind::Text | Kind::Json | Kind::Uuid => "text",
            Kind::Integer => "integer",
            Kind::Decimal => "numeric",
            Kind::Float => "double precision",
            Kind::Boolean => "boolean",
            Kind::Date => "date",
            Kind::Timestamp => "timestamp",
        }
    }

    fn id_definition(&self) -> &'static str {
        "integer PRIMARY KEY AUTOINCREMENT"
    }

    fn column(&self, name: &str, type_name: &str) -> Column {
        catalog::column(name, type_name)
    }

    fn round_trips(&self, _: &Column) -> bool {
        true
    }

    /// Any column may hold a date or a number in many forms.
    fn reads_verbatim(&self, column: &Column) -> bool {
        matches!(column.kind, Kind::Text | Kind::Integer) && column.storage == Some(column.kind)
    }

    fn define_table(&self, definition: &TableDefinition<'_>) -> Vec<String> {
        self.statements(definition)
    }

    fn batch_value(&self, position: usize, _: &Column) -> String {
        format!("v.column{position}")
    }

    fn parameter(&self, position: usize, _: &Column) -> String {
        format!("?{position}")
    }

    /// A time is text, which each program spells in its own way.
    fn has_many_spellings(&self, table: &TableInfo, column: &Column) -> bool {
        (column.kind == Kind::Timestamp && !table.is_own()) || has_uuid_texts(table, column)
    }

    /// With `T` or a space, with no fraction or one of 3 or 6 digits, and with each way to say UTC.
    fn spellings(&self, value: &str, column: &Column) -> String {
        if column.kind == Kind::Uuid {
            return uuid_spellings(value);
        }
        let bare = format!("rtrim({value}, 'Z')");
        let padded = |length: usize| {
            let zeros = format!("{bare} || iif(length({bare}) = 19, '.', '') || '000000'");
            format!("iif(length({bare}) <= {length}, substr({zeros}, 1, {length}), NULL)")
        };
        let mut all = vec![value.to_owned()];
        for time in [bare.clone(), padded(23), padded(26)] {
            for time in [format!("replace({time}, 'T', ' ')"), time] {
                all.extend(["", "Z", "+00:00"].map(|zone| format!("{time} || '{zone}'")));
            }
        }
        all.join(", ")
    }

    fn position_range(&self, _: &Column, range: RangeInclusive<i64>) -> String {
        format!("t._rowid_ BETWEEN {} AND {}", range.start(), range.end())
    }

    fn is_of_kind(&self, expression: &str, kind: Kind) -> String {
        format!("typeof({expression}) = '{}'", self.type_name(kind))
    }

    fn update(&self, Join { table, batch, condition, .. }: Join<'_>, assignments: &[(String, String)]) -> String {
        let assignments = list_assignments("", assignments);
        let policy = statement::conflict_policy(table);
        format!(
            "UPDATE {policy}{} AS t SET {assignments} FROM {batch} WHERE {condition}",
            self.quote_table(&table.name)
        )
    }

    fn lock_rows(&self, _: RowLock) -> &'static str {
        ""
    }

    fn analyze(&self, table: &TableInfo, _: &[ColumnId]) -> Option<String> {
        Some(format!("PRAGMA analysis_limit = 1000; ANALYZE {}", self.quote_table(&table.name)))
    }
}

impl StandardDdl for Sqlite {
    /// SQLite's nulls are always distinct, so the rows that have one get a second index.
    fn create_key_index(&self, table: &TableInfo, index: &Index, nullable: &[ColumnId]) -> Vec<String> {
        let mut statements = vec![self.create_index(table, index)];
        if !nullable.is_empty() {
            let quote = |&column: &ColumnId| self.quote_columns(table, &[column]);
            let parts: Vec<_> = index.columns.iter().map(|column| format!("ifnull({}, x'')", quote(column))).collect();
            let tests: Vec<_> = nullable.iter().map(|column| format!("{} IS NULL", quote(column))).collect();
            let name = self.quote(&table.index_name("impex_null_", &[]));
            let table = self.quote_table(&table.name);
            statements.push(format!(
                "CREATE UNIQUE INDEX {name} ON {table} ({}) WHERE {}",
                parts.join(", "),
                tests.join(" OR ")
            ));
        }
        statements
    }
}
