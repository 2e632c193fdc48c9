//! SQLite: a batch is a list of `VALUES`, cut into a few fixed sizes so that prepared statements are used again.

mod catalog;
mod statement;

use std::path::Path;
use std::time::Duration;

use diesel::connection::SimpleConnection;
use diesel::{Connection, RunQueryDsl, SqliteConnection};

use super::rows::{ReadMode, RowCallback, SqlTemplate, ValueBatch};
use super::{Access, Column, TableInfo};
use crate::common::DbResult;
use crate::descriptor::TableName;
use crate::model::Value;
use statement::Statement;

pub(super) use catalog::{storage, table_info};

const MAX_ROWS: usize = 128;
const MAX_BINDS: usize = 32_766;

/// Fails with the message.
pub(super) fn open(path: &Path, access: Access) -> Result<SqliteConnection, String> {
    let name = path.to_str().ok_or("its path is not UTF-8")?;
    let escaped = name.replace('%', "%25").replace('?', "%3f").replace('#', "%23");
    let authority = if path.has_root() { "//" } else { "" };
    let uri = format!("file:{authority}{escaped}?mode={}", if access == Access::Read { "rw" } else { "rwc" });
    let mut connection =
        SqliteConnection::establish(&uri).map_err(|error| format!("{error}; check the path and its folder"))?;
    let own = match access {
        Access::Read => "PRAGMA query_only = ON; SELECT 1 FROM sqlite_schema",
        // Each commit changes much of the key's index, which a later checkpoint then has to copy only once.
        Access::Write => "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 8192",
        Access::Scratch => "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF",
    };
    // Records come in key order, so memory does more for larger commits than in a larger cache.
    let pragmas = format!(
        "PRAGMA busy_timeout = 500; PRAGMA page_size = 16384; PRAGMA cache_size = -24576;
         PRAGMA temp_store = MEMORY; PRAGMA foreign_keys = ON; {own}"
    );
    // Two processes that both switch a new file to WAL do not wait for each other.
    let mut attempts = 0..100;
    loop {
        match connection.batch_execute(&pragmas).map_err(|error| error.to_string()) {
            Err(message) if message.contains("locked") && attempts.next().is_some() => {
                std::thread::sleep(Duration::from_millis(10))
            }
            result => return result.map(|()| connection),
        }
    }
}

pub(super) fn table_name(table: &TableName) -> String {
    if table.schema.as_deref() == Some("main") { table.name.clone() } else { table.to_string() }
}

/// FAIL spares the statement journal, since a failure is always rolled back, and overrules a table's own
/// `ON CONFLICT`, which would lose rows in silence. It would overrule the statements in a trigger too.
pub(super) fn conflict_policy(db_table: &TableInfo) -> &'static str {
    if db_table.has_triggers { "" } else { "OR FAIL " }
}

pub(super) fn insert(
    connection: &mut SqliteConnection,
    db_table: &TableInfo,
    target: &str,
    batch: ValueBatch<'_>,
) -> DbResult<usize> {
    let policy = conflict_policy(db_table);
    let sql = |rows: usize| format!("INSERT {policy}INTO {target} VALUES {}", values(batch, rows, false));
    in_chunks(batch, &sql, |statement, _| Ok(statement.execute(connection)?))
}

pub(super) fn execute(
    connection: &mut SqliteConnection,
    sql: SqlTemplate<'_>,
    batch: ValueBatch<'_>,
) -> DbResult<usize> {
    let sql = |rows: usize| sql(&format!("(VALUES {}) AS v", values(batch, rows, false)));
    // Updates differ by their columns without end, and diesel's cache never forgets a statement.
    let is_cached = |statement: &Statement<'_>| statement.batch.cells.len() <= 4 * MAX_ROWS && batch.columns.len() <= 4;
    in_chunks(batch, &sql, |statement, _| {
        Ok(Statement { is_cached: is_cached(&statement), ..statement }.execute(connection)?)
    })
}

pub(super) fn fetch(
    connection: &mut SqliteConnection,
    sql: SqlTemplate<'_>,
    batch: ValueBatch<'_>,
    select: &[&Column],
    reading: ReadMode,
    each: RowCallback<'_>,
) -> DbResult<()> {
    let sql = |rows: usize| sql(&format!("(VALUES {}) AS v", values(batch, rows, true)));
    let load = |statement: Statement<'_>, first: usize| {
        statement.each_row(connection, |row| {
            let Value::Integer(position) = row(0, None) else { return };
            let read =
                |(index, column): (usize, &&Column)| row(index, (reading != ReadMode::Verbatim).then_some(column.kind));
            each(first + position as usize, (1..).zip(select).map(read).collect());
        })?;
        Ok(0)
    };
    in_chunks(batch, &sql, load).map(drop)
}

pub(super) fn stream(
    connection: &mut SqliteConnection,
    sql: &str,
    batch: ValueBatch<'_>,
    select: &[&Column],
    each: &mut dyn FnMut(Vec<Value>) -> bool,
) -> DbResult<()> {
    Ok(Statement { sql, batch, is_cached: false }.each_row_while(connection, |row| {
        each(select.iter().enumerate().map(|(index, column)| row(index, Some(column.kind))).collect())
    })?)
}

/// Runs a statement for each chunk, with the position of its first row, and adds up the results.
fn in_chunks(
    batch: ValueBatch<'_>,
    sql: &dyn Fn(usize) -> String,
    mut run: impl FnMut(Statement<'_>, usize) -> DbResult<usize>,
) -> DbResult<usize> {
    let width = batch.columns.len();
    let (mut first, mut total, mut text) = (0, 0, (0, String::new()));
    while let Some(power) = (batch.cells.len() / width - first).min(MAX_ROWS).min(MAX_BINDS / width).checked_ilog2() {
        let rows = 1 << power;
        if text.0 != rows {
            text = (rows, sql(rows));
        }
        let batch = ValueBatch { cells: &batch.cells[first * width..][..rows * width], ..batch };
        total += run(Statement { sql: &text.1, batch, is_cached: true }, first)?;
        first += rows;
    }
    Ok(total)
}

fn values(batch: ValueBatch<'_>, rows: usize, numbered: bool) -> String {
    let marks = vec!["?"; batch.columns.len()].join(",");
    let row = |position: usize| if numbered { format!("({marks},{position})") } else { format!("({marks})") };
    (0..rows).map(row).collect::<Vec<_>>().join(",")
}
