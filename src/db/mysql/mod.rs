//! MariaDB and MySQL, with InnoDB: many writers, and workers on many hosts.

mod catalog;
mod client;
mod column_type;
mod connection;
mod ddl;
mod driver;
mod error;
mod locks;
mod row_buffer;
mod statement;
mod url;

use std::ops::RangeInclusive;

use diesel_migrations::{EmbeddedMigrations, embed_migrations};

use super::backend::{
    Access, Address, Backend, Capabilities, Connection, LockRegistry, RowLock, list_assignments, uuid_spellings,
};
use super::batch::Join;
use super::lock_table::LockTable;
use super::table_definition::TableDefinition;
use super::table_info::{Column, ColumnId, TableInfo};
use crate::common::{DbError, DbResult};
use crate::descriptor::TableName;
use crate::model::Kind;
use column_type::ColumnType;
use connection::MysqlSession;
pub use driver::MysqlConnection;
use locks::NamedLocks;

/// Texts that are equal only if their bytes are. Each server reads its own comment: `utf8mb4_bin` would ignore spaces.
const EXACT_TEXT: &str = "CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */";

pub struct Mysql;

impl Backend for Mysql {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            concurrent_writers: true,
            hash_joins: false,
            // CASE would take a float through its text, and any assignment keeps ON UPDATE from acting.
            self_assignment: false,
            positions_per_search: 2,
            batch_size: 2000,
            commit_size: 25,
            buffer_megabytes: 48,
        }
    }

    fn migrations(&self) -> EmbeddedMigrations {
        const MIGRATIONS: EmbeddedMigrations = embed_migrations!("schema/mysql");
        MIGRATIONS
    }

    fn classify_error(&self, error: diesel::result::Error) -> DbError {
        error::from_diesel(error)
    }

    fn display(&self, address: &Address) -> String {
        super::url::display("mysql", &address.location.to_string_lossy())
    }

    fn connect(&self, address: &Address, access: Access) -> Result<Box<dyn Connection>, String> {
        Ok(Box::new(MysqlSession::open(address, access)?))
    }

    /// Neither server hands a snapshot on, so all take turns on one session.
    fn snapshot(&self, address: &Address, count: usize) -> DbResult<Vec<Box<dyn Connection>>> {
        let mut session = MysqlSession::open(address, Access::Read).map_err(|cause| address.unreachable(&cause))?;
        session
            .execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT")?;
        Ok((0..count).map(|_| Box::new(session.share()) as Box<dyn Connection>).collect())
    }

    fn lock_registry(&self, address: &Address) -> Box<dyn LockRegistry> {
        Box::new(LockTable::new(address, &NamedLocks))
    }

    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn quote_table(&self, table: &TableName) -> String {
        table.schema.iter().chain([&table.name]).map(|name| self.quote(name)).collect::<Vec<_>>().join(".")
    }

    fn type_name(&self, kind: Kind) -> &'static str {
        match kind {
            // MySQL's json would round numbers.
            Kind::Text | Kind::Json => "longtext",
            Kind::Integer => "bigint",
            // Any decimal of impex fits, on either side of the point.
            Kind::Decimal => "decimal(57,28)",
            Kind::Float => "double",
            Kind::Boolean => "tinyint(1)",
            Kind::Date => "date",
            Kind::Timestamp => "datetime(6)",
            Kind::Uuid => "varchar(36)",
        }
    }

    fn id_definition(&self) -> &'static str {
        "bigint AUTO_INCREMENT PRIMARY KEY"
    }

    fn column(&self, name: &str, type_name: &str) -> Column {
        column_type::column(name, type_name)
    }

    fn round_trips(&self, column: &Column) -> bool {
        let is_respelled = column.is_opaque && column.kind != Kind::Uuid;
        !column.changes_on_update && !is_respelled && !matches!(ColumnType::of(column), ColumnType::Other)
    }

    fn reads_verbatim(&self, column: &Column) -> bool {
        column.kind != Kind::Json && column.storage == Some(column.kind)
    }

    /// MySQL has no RETURNING.
    fn returns_id(&self, column: &Column) -> bool {
        column.counts_up
    }

    fn define_table(&self, definition: &TableDefinition<'_>) -> Vec<String> {
        ddl::statement(definition).into_iter().collect()
    }

    fn batch_value(&self, position: usize, column: &Column) -> String {
        ColumnType::of(column).cast(&format!("v.column{position}"))
    }

    fn parameter(&self, position: usize, column: &Column) -> String {
        ColumnType::of(column).cast(&statement::variable(position))
    }

    fn selected(&self, expression: &str, column: &Column) -> String {
        ColumnType::of(column).selected(expression)
    }

    fn equals(&self, stored: &str, value: &str, column: &Column) -> String {
        let collated = collated(value, column);
        let is_equal = format!("{stored} = {collated}");
        if column.collation_name.as_ref().is_none_or(|name| name.starts_with("utf8mb4")) {
            return is_equal;
        }
        // A character that the set lacks becomes a question mark, and must not find one.
        format!("{is_equal} AND CAST(CONVERT({collated} USING utf8mb4) AS BINARY) = CAST({value} AS BINARY)")
    }

    fn spellings(&self, value: &str, column: &Column) -> String {
        uuid_spellings(&collated(value, column))
    }

    fn position_range(&self, position: &Column, range: RangeInclusive<i64>) -> String {
        format!("t.{} BETWEEN {} AND {}", self.quote(&position.name), range.start(), range.end())
    }

    fn join(&self, join: Join<'_>) -> String {
        format!("{} WHERE {}", joined_tables(join), join.condition)
    }

    fn update(&self, join: Join<'_>, assignments: &[(String, String)]) -> String {
        format!("UPDATE {} SET {} WHERE {}", joined_tables(join), list_assignments("t.", assignments), join.condition)
    }

    fn delete(&self, join: Join<'_>) -> Option<String> {
        Some(format!("DELETE t FROM {}", self.join(join)))
    }

    fn lock_rows(&self, lock: RowLock) -> &'static str {
        match lock {
            RowLock::Share => " LOCK IN SHARE MODE",
            // MySQL would try to lock the batch too, and MariaDB has no OF.
            RowLock::Update | RowLock::UpdateValues => " FOR UPDATE /*!80000 OF t */",
            RowLock::UpdateSkipLocked => " FOR UPDATE SKIP LOCKED",
        }
    }

    /// InnoDB follows a table's growth by itself, and ANALYZE would commit.
    fn analyze(&self, _: &TableInfo, _: &[ColumnId]) -> Option<String> {
        None
    }
}

/// A text in a column's character set and collation, so that the column's index can find it.
fn collated(value: &str, column: &Column) -> String {
    let Some(collation) = &column.collation_name else { return value.into() };
    let character_set = collation.split('_').next().unwrap_or_default();
    format!("CONVERT({value} USING {character_set}) COLLATE {collation}")
}

/// A scan, which the planner prefers for a small table, would wait for every row that another has locked.
fn joined_tables(Join { table, by, batch, .. }: Join<'_>) -> String {
    let is_given = |id: &ColumnId| by.iter().any(|column| column.name == table.columns[*id].name);
    let primary = (!table.primary_key.is_empty()).then_some(("PRIMARY", &table.primary_key));
    let others = table.indexes.iter().filter(|index| index.name != "PRIMARY");
    let all = primary.into_iter().chain(others.map(|index| (&*index.name, &index.columns)));
    let usable: Vec<String> =
        all.filter(|(_, columns)| columns.first().is_some_and(is_given)).map(|(name, _)| Mysql.quote(name)).collect();
    let hint = if usable.is_empty() { String::new() } else { format!(" FORCE INDEX ({})", usable.join(", ")) };
    format!("{batch} STRAIGHT_JOIN {} AS t{hint}", Mysql.quote_table(&table.name))
}
