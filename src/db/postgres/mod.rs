//! PostgreSQL: a batch is one array of text for each column, and new rows go through COPY.

mod catalog;
mod copy;
mod statement;

use diesel::connection::{DefaultLoadingMode, SimpleConnection};
use diesel::pg::PgRowByRowLoadingMode;
use diesel::{Connection, PgConnection, RunQueryDsl};

use super::rows::{ReadMode, RowCallback, SqlTemplate, ValueBatch};
use super::{Access, Column};
use crate::common::DbResult;
use crate::model::Value;
use statement::{Columns, Statement};

pub(super) use catalog::{has_schema, storage, table_info};
pub(super) use copy::copy;

/// The first with `NULLS NOT DISTINCT`.
const OLDEST_VERSION: u32 = 15;

/// Values are read back as text, so its spelling must not depend on the server's configuration.
/// The rest keep a batch of probes on the index, also of a table that was empty when the statement was prepared,
/// and spare it a compilation that costs more than it does.
const SESSION: &str = "SET DateStyle = ISO; SET extra_float_digits = 1;
    SET random_page_cost = 1.1; SET plan_cache_mode = force_custom_plan; SET jit = off";

/// Lets the server notice a dead client, and free its locks: at once if the process died, within a minute if its host did.
const VIGILANCE: &str = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3";

/// Fails with the message.
pub(super) fn open(url: &str, access: Access) -> Result<PgConnection, String> {
    let mut connection = PgConnection::establish(url).map_err(|error| error.to_string())?;
    let read_only = if access == Access::Read { "; SET default_transaction_read_only = on" } else { "" };
    connection.batch_execute(&format!("{SESSION}; {VIGILANCE}{read_only}")).map_err(|error| error.to_string())?;
    // A server on Windows has no such check.
    let _ = connection.batch_execute("SET client_connection_check_interval = 1000");
    match catalog::major_version(&mut connection).map_err(|error| error.to_string())? {
        version if version < OLDEST_VERSION => {
            Err(format!("it is PostgreSQL {version}; use {OLDEST_VERSION} or later"))
        }
        _ => Ok(connection),
    }
}

pub(super) fn execute(connection: &mut PgConnection, sql: SqlTemplate<'_>, batch: ValueBatch<'_>) -> DbResult<usize> {
    Ok(statement(sql, batch).execute(connection)?)
}

pub(super) fn fetch(
    connection: &mut PgConnection,
    sql: SqlTemplate<'_>,
    batch: ValueBatch<'_>,
    select: &[&Column],
    reading: ReadMode,
    each: RowCallback<'_>,
) -> DbResult<()> {
    let receive = |row: Columns<'_>| {
        let Some(position) = row(0, &mut |bytes| {
            bytes.try_into().map_or(Value::Null, |bytes| Value::Integer(i64::from_be_bytes(bytes)))
        })
        .as_integer() else {
            return;
        };
        let read = |(index, column): (usize, &&Column)| {
            let kind = column.storage.filter(|_| reading == ReadMode::Verbatim).unwrap_or(column.kind);
            row(index, &mut |bytes| kind.read_stored(&String::from_utf8_lossy(bytes)))
        };
        each(position as usize - 1, (1..).zip(select).map(read).collect());
    };
    Ok(match reading {
        ReadMode::Streamed => statement(sql, batch).each_row::<PgRowByRowLoadingMode>(connection, receive),
        _ => statement(sql, batch).each_row::<DefaultLoadingMode>(connection, receive),
    }?)
}

pub(super) fn stream(
    connection: &mut PgConnection,
    sql: String,
    batch: ValueBatch<'_>,
    select: &[&Column],
    each: &mut dyn FnMut(Vec<Value>) -> bool,
) -> DbResult<()> {
    Ok(Statement::new(sql, batch).each_row_while::<PgRowByRowLoadingMode>(connection, |row| {
        let read = |(index, column): (usize, &&Column)| {
            row(index, &mut |bytes| column.kind.read_stored(&String::from_utf8_lossy(bytes)))
        };
        each(select.iter().enumerate().map(read).collect())
    })?)
}

fn statement<'a>(sql: SqlTemplate<'_>, batch: ValueBatch<'a>) -> Statement<'a> {
    let list = |count: usize, prefix: &str| {
        (1..=count).map(|number| format!("{prefix}{number}")).collect::<Vec<_>>().join(", ")
    };
    let width = batch.columns.len();
    Statement::new(
        sql(&format!("unnest({}) WITH ORDINALITY AS v({})", list(width, "$"), list(width + 1, "column"))),
        batch,
    )
}
