//! A connection to SQLite. A batch is a list of `VALUES`, in a few fixed sizes so that statements are used again.

use std::path::Path;
use std::time::Duration;

use diesel::connection::SimpleConnection;
use diesel::sql_types::BigInt;
use diesel::{Connection as _, RunQueryDsl, SqliteConnection};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::error::{classify, classify_write};
use super::locks::LockFolder;
use super::statement::{CacheBudget, Statement, conflict_policy};
use super::writer_queue::WriterQueue;
use super::{Sqlite, catalog};
use crate::common::{DbError, DbResult, HolderId};
use crate::db::RawConnection;
use crate::db::backend::{Access, Backend, Connection, LockRegistry};
use crate::db::batch::{InsertMethod, ReadMode, RowCallback, SqlTemplate, ValueBatch};
use crate::db::collation::{Collation, compare_without_accents};
use crate::db::table_info::{Column, TableInfo};
use crate::descriptor::TableName;
use crate::model::Value;

const MAX_ROWS: usize = 128;
/// Compiling a statement takes time with the square of its parameters. A wider row goes alone.
const MAX_BINDS: usize = 4096;

/// What has a meaning in the path of a `file:` URI.
const RESERVED: &AsciiSet = &CONTROLS.add(b'%').add(b'?').add(b'#');

pub struct SqliteSession {
    raw: SqliteConnection,
    locks: LockFolder,
    writer_queue: Option<WriterQueue>,
    /// It changes whenever another connection commits.
    data_version: i64,
    cached_updates: CacheBudget,
}

impl SqliteSession {
    /// Fails with the cause.
    pub fn open(path: &Path, access: Access) -> Result<Self, String> {
        let escaped = utf8_percent_encode(path.to_str().ok_or("its path is not UTF-8")?, RESERVED);
        let authority = if path.has_root() { "//" } else { "" };
        let uri = format!("file:{authority}{escaped}?mode={}", if access == Access::Read { "rw" } else { "rwc" });
        let mut raw =
            SqliteConnection::establish(&uri).map_err(|error| format!("{error}; check the path and its folder"))?;
        configure(&mut raw, access)?;
        if access == Access::Scratch {
            let registered = raw.register_collation(Collation::WITHOUT_ACCENTS, compare_without_accents);
            registered.map_err(|error| error.to_string())?;
        }
        let locks = LockFolder::beside(path);
        let writer_queue = if access == Access::Write { WriterQueue::open(&locks.path) } else { None };
        Ok(Self { raw, locks, writer_queue, data_version: 0, cached_updates: CacheBudget::default() })
    }

    /// A deferred transaction that reads first could not wait for another writer.
    fn begin_with_temp_store(&mut self, temp_store: &str) -> DbResult<()> {
        let _place = self.writer_queue.as_ref().map(WriterQueue::join);
        self.raw.batch_execute(&format!("PRAGMA temp_store = {temp_store}; BEGIN IMMEDIATE")).map_err(classify)
    }

    fn write(&mut self, statement: Statement<'_>) -> DbResult<usize> {
        let sql = statement.sql;
        statement.execute(&mut self.raw).map_err(|error| classify_write(&mut self.raw, sql, error))
    }
}

fn configure(connection: &mut SqliteConnection, access: Access) -> Result<(), String> {
    let by_access = match access {
        Access::Read => "PRAGMA query_only = ON; SELECT 1 FROM sqlite_schema",
        // Each commit changes much of the key's index, which a later checkpoint then has to copy only once.
        Access::Write => "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 8192",
        Access::Scratch => "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF",
    };
    // Records come in key order, so memory does more for larger commits than in a larger cache.
    let pragmas = format!(
        "PRAGMA busy_timeout = 500; PRAGMA page_size = 16384; PRAGMA cache_size = -24576;
         PRAGMA temp_store = MEMORY; PRAGMA foreign_keys = ON; {by_access}"
    );
    // Two processes that both switch a new file to WAL do not wait for each other.
    let mut attempts_left = 100;
    loop {
        match connection.batch_execute(&pragmas).map_err(|error| error.to_string()) {
            Err(message) if message.contains("locked") && attempts_left > 0 => attempts_left -= 1,
            result => return result,
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl Connection for SqliteSession {
    fn backend(&self) -> &'static dyn Backend {
        &Sqlite
    }

    fn raw(&mut self) -> RawConnection<'_> {
        RawConnection::Sqlite(&mut self.raw)
    }

    fn table_info(&mut self, table: &TableName) -> DbResult<Option<TableInfo>> {
        catalog::table_info(&mut self.raw, table).map_err(classify)
    }

    fn index_names(&mut self, _: &TableName) -> DbResult<Vec<String>> {
        catalog::index_names(&mut self.raw).map_err(classify)
    }

    fn lacks_schema(&mut self, _: &str) -> DbResult<bool> {
        Ok(false)
    }

    fn insert_batch(&mut self, table: &TableInfo, batch: ValueBatch<'_>, _: InsertMethod) -> DbResult<usize> {
        in_chunks(batch, &|rows| insert(table, batch, rows), |statement, _| self.write(statement))
    }

    fn insert_returning(&mut self, table: &TableInfo, batch: ValueBatch<'_>, id: &Column) -> DbResult<Vec<Value>> {
        let sql = |rows: usize| format!("{} RETURNING {}", insert(table, batch, rows), Sqlite.quote(&id.name));
        let mut ids = Vec::new();
        in_chunks(batch, &sql, |statement, _| {
            let sql = statement.sql;
            let result = statement.each_row(&mut self.raw, |row| {
                ids.push(row(0, Some(id.kind)));
                true
            });
            result.map(|()| 0).map_err(|error| classify_write(&mut self.raw, sql, error))
        })?;
        Ok(ids)
    }

    fn execute_batch(&mut self, sql: SqlTemplate<'_>, batch: ValueBatch<'_>) -> DbResult<usize> {
        let sql = |rows: usize| sql(&format!("(VALUES {}) AS v", placeholders(batch, rows, false)));
        in_chunks(batch, &sql, |statement, _| {
            let is_cached = batch.columns.len() <= 4 || self.cached_updates.admits(&statement);
            self.write(Statement { is_cached, ..statement })
        })
    }

    fn query_batch(
        &mut self,
        sql: SqlTemplate<'_>,
        batch: ValueBatch<'_>,
        select: &[&Column],
        mode: ReadMode,
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        let sql = |rows: usize| sql(&format!("(VALUES {}) AS v", placeholders(batch, rows, true)));
        let kind = |column: &Column| (mode != ReadMode::Verbatim).then_some(column.kind);
        in_chunks(batch, &sql, |statement, first| {
            statement
                .each_row(&mut self.raw, |row| {
                    if let Value::Integer(position) = row(0, None) {
                        let values = (1..).zip(select).map(|(index, column)| row(index, kind(column)));
                        each(first + position as usize, values.collect());
                    }
                    true
                })
                .map_err(classify)?;
            Ok(0)
        })?;
        Ok(())
    }

    fn stream(
        &mut self,
        sql: &str,
        parameters: ValueBatch<'_>,
        select: &[&Column],
        each: &mut dyn FnMut(Vec<Value>) -> bool,
    ) -> DbResult<()> {
        let result = Statement { sql, batch: parameters, is_cached: false }.each_row(&mut self.raw, |row| {
            each(select.iter().enumerate().map(|(index, column)| row(index, Some(column.kind))).collect())
        });
        result.map_err(classify)
    }

    fn begin(&mut self) -> DbResult<()> {
        self.begin_with_temp_store("MEMORY")
    }

    /// A savepoint keeps a copy of each page that changes within it, and so do statements, for which memory is faster.
    fn begin_outer(&mut self) -> DbResult<()> {
        self.begin_with_temp_store("FILE")
    }

    /// A trigger may have rolled back already, which makes this fail and leaves the connection sound.
    fn rollback(&mut self) -> DbResult<()> {
        let _ = self.execute("ROLLBACK");
        Ok(())
    }

    fn rollback_savepoint(&mut self) -> DbResult<bool> {
        Ok(self.execute("ROLLBACK TO impex; RELEASE impex").is_ok())
    }

    /// The one writer has every key.
    fn lock_key(&mut self, _: i64) -> DbResult<()> {
        Ok(())
    }

    fn try_lock_key(&mut self, _: i32, _: i32) -> DbResult<bool> {
        Ok(true)
    }

    fn lock_holders(&mut self) -> DbResult<Vec<String>> {
        self.locks.holders().map_err(|error| DbError::Failed(error.to_string()))
    }

    /// The lock on a file goes only with its process.
    fn has_lost_locks(&mut self, _: HolderId) -> DbResult<bool> {
        Ok(false)
    }

    fn end_expired_sessions(&mut self) -> DbResult<()> {
        Ok(())
    }

    /// Every commit notifies.
    fn notify(&mut self) -> DbResult<()> {
        Ok(())
    }

    fn listen(&mut self) -> DbResult<()> {
        let query = diesel::select(diesel::dsl::sql::<BigInt>("data_version FROM pragma_data_version"));
        self.data_version = query.get_result(&mut self.raw).map_err(classify)?;
        Ok(())
    }

    fn is_notified(&mut self) -> DbResult<bool> {
        let before = self.data_version;
        self.listen()?;
        Ok(self.data_version != before)
    }
}

/// Runs a statement for each chunk, with the position of its first row, and adds up the results.
fn in_chunks(
    batch: ValueBatch<'_>,
    sql: &dyn Fn(usize) -> String,
    mut run: impl FnMut(Statement<'_>, usize) -> DbResult<usize>,
) -> DbResult<usize> {
    let width = batch.columns.len();
    let count = batch.cells.len() / width;
    let mut first = 0;
    let mut total = 0;
    while let Some(power) = (count - first).min(MAX_ROWS).min((MAX_BINDS / width).max(1)).checked_ilog2() {
        let rows = 1 << power;
        let sql = &sql(rows);
        for cells in batch.cells[first * width..].chunks_exact(rows * width) {
            total += run(Statement { sql, batch: ValueBatch { cells, ..batch }, is_cached: true }, first)?;
            first += rows;
        }
    }
    Ok(total)
}

fn insert(table: &TableInfo, batch: ValueBatch<'_>, rows: usize) -> String {
    let columns: Vec<String> = batch.columns.iter().map(|column| Sqlite.quote(&column.name)).collect();
    let target = format!("{} ({})", Sqlite.quote_table(&table.name), columns.join(", "));
    format!("INSERT {}INTO {target} VALUES {}", conflict_policy(table), placeholders(batch, rows, false))
}

fn placeholders(batch: ValueBatch<'_>, rows: usize, is_numbered: bool) -> String {
    let marks = vec!["?"; batch.columns.len()].join(",");
    let row = |position: usize| if is_numbered { format!("({marks},{position})") } else { format!("({marks})") };
    (0..rows).map(row).collect::<Vec<_>>().join(",")
}
