//! A connection to MariaDB or MySQL.

use std::sync::LazyLock;

use diesel::Connection as _;
use mysql::prelude::Queryable;
use regex::{Captures, Regex};

use super::client::{self, Server};
use super::column_type::ColumnType;
use super::driver::MysqlConnection;
use super::error::{NO_SUCH_SAVEPOINT, classify};
use super::locks::{self, INTERRUPTIBLE, NamedLocks};
use super::row_buffer::RowBuffer;
use super::statement::{self, Misfit, RowEncoder, Syntax};
use super::{Mysql, catalog};
use crate::common::{DbError, DbResult, HolderId};
use crate::db::RawConnection;
use crate::db::backend::{Access, Address, Backend, Connection};
use crate::db::batch::{Cells, InsertMethod, ReadMode, RowCallback, Spelling, SqlTemplate, ValueBatch};
use crate::db::lock_table::SessionLocks;
use crate::db::table_info::{Column, TableInfo};
use crate::db::url::hide_passwords;
use crate::descriptor::TableName;
use crate::model::{Kind, Value};

/// The server sees no deadlock between a named lock and a row's. After this the transaction gives way.
const KEY_LOCK_SECONDS: u32 = 20;

pub struct MysqlSession {
    raw: MysqlConnection,
    address: Address,
    server: Server,
    /// None outside a transaction.
    transaction: Option<Transaction>,
    /// What `impex_signal` has last shown.
    signal: String,
}

/// What the server leaves to its client.
#[derive(Default)]
struct Transaction {
    /// A savepoint would replace an outer one of its name.
    savepoints: usize,
    /// Named locks outlast a transaction.
    lock_names: Vec<String>,
    notifies: bool,
}

impl MysqlSession {
    /// Fails with the cause.
    pub fn open(address: &Address, access: Access) -> Result<Self, String> {
        if address.ledger_schema.is_some() {
            return Err("--ledger-schema is for PostgreSQL; name the ledger's database in the URL, \
                        and write the tables as `into = \"shop.product\"`"
                .into());
        }
        let url = address.location.to_string_lossy();
        let raw = MysqlConnection::establish(&url).map_err(|error| hide_passwords(&url, &error.to_string()))?;
        let server = raw.client().server.clone();
        let mut settings = locks::mark_session(address, &server.database);
        if access == Access::Read {
            settings += "; SET SESSION TRANSACTION READ ONLY";
        }
        raw.client().execute(&settings).map_err(|error| error.to_string())?;
        Ok(Self { raw, address: address.clone(), server, transaction: None, signal: String::new() })
    }

    /// Another that takes turns with this one on its session.
    pub fn share(&self) -> Self {
        let (address, server) = (self.address.clone(), self.server.clone());
        Self { raw: self.raw.share(), address, server, transaction: None, signal: String::new() }
    }

    /// Runs a statement for each part of a batch. `run` also gets the position of the part's first row.
    fn for_each_part(
        &self,
        mut encoder: RowEncoder<'_>,
        sql: &dyn Fn(&str) -> String,
        mut run: impl FnMut(&mut client::Client, &str, usize) -> DbResult<()>,
    ) -> DbResult<()> {
        let room = self.server.max_bytes.saturating_sub(INTERRUPTIBLE.len() + sql("").len());
        let mut first = 0;
        while let Some(rows) = encoder.next_rows(room)? {
            run(&mut self.raw.client(), &format!("{INTERRUPTIBLE}{}", sql(&rows)), first)?;
            first = encoder.position;
        }
        Ok(())
    }

    fn write_parts(&self, encoder: RowEncoder<'_>, sql: &dyn Fn(&str) -> String) -> DbResult<usize> {
        let given = encoder.batch.columns;
        let mut count = 0;
        self.for_each_part(encoder, sql, |client, sql, _| client.write(sql, given).map(|written| count += written))?;
        Ok(count)
    }

    fn take_lock(&mut self, parts: &str, seconds: u32) -> DbResult<bool> {
        let name = locks::name(parts);
        if self.transaction.as_ref().is_some_and(|transaction| transaction.lock_names.contains(&name)) {
            return Ok(true);
        }
        let is_taken = self.raw.client().text(&format!("{INTERRUPTIBLE}SELECT GET_LOCK({name}, {seconds})"))? == "1";
        match &mut self.transaction {
            Some(transaction) if is_taken => transaction.lock_names.push(name),
            None if is_taken => self.release_locks(&[name])?,
            _ => {}
        }
        Ok(is_taken)
    }

    fn release_locks(&mut self, names: &[String]) -> DbResult<()> {
        if names.is_empty() {
            return Ok(());
        }
        self.execute(&format!("DO RELEASE_LOCK({})", names.join("), RELEASE_LOCK(")))
    }

    fn savepoint_name(&mut self, change: isize) -> String {
        let depth = &mut self.transaction.get_or_insert_default().savepoints;
        let before = std::mem::replace(depth, depth.saturating_add_signed(change));
        format!("SAVEPOINT impex_{}", before.max(*depth))
    }

    /// It is only a hint, since workers also look by themselves.
    fn raise_signal(&mut self) {
        _ = self.execute("UPDATE impex_signal SET number = number + 1");
    }
}

impl Connection for MysqlSession {
    fn backend(&self) -> &'static dyn Backend {
        &Mysql
    }

    fn raw(&mut self) -> RawConnection<'_> {
        RawConnection::Mysql(&mut self.raw)
    }

    fn execute_with(&mut self, sql: &str, parameters: &[&str]) -> DbResult<usize> {
        static DDL: LazyLock<Regex> = LazyLock::new(|| {
            let comments = r"(?:\s|/\*(?s:.)*?\*/|(?:--|#).*\n)*";
            let verb =
                r"(?i-u:(CREATE(?:\s+OR\s+REPLACE)?|ALTER|DROP|RENAME|TRUNCATE|ANALYZE|OPTIMIZE)\s+(TEMPORARY\s)?)";
            Regex::new(&format!("^{comments}{verb}")).expect("the pattern is valid")
        });
        static PARAMETER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"'[^']*'|"[^"]*"|`[^`]*`|\B\$([0-9]+)"#).expect("the pattern is valid"));
        if DDL.captures(sql).is_some_and(|found| found.get(2).is_none()) {
            return self.execute_ddl(sql).map(|()| 0);
        }
        let mut values = Vec::new();
        let sql = PARAMETER.replace_all(sql, |found: &Captures<'_>| {
            let index = found.get(1).and_then(|number| number.as_str().parse::<usize>().ok()?.checked_sub(1));
            let Some(&value) = index.and_then(|index| parameters.get(index)) else { return found[0].to_owned() };
            values.push(value.into());
            "?".into()
        });
        self.raw.run(&sql, values)?;
        self.raw.client().outcome(&[])
    }

    /// The other half is for what a row has beside them.
    fn max_statement_bytes(&self) -> Option<usize> {
        Some(self.server.max_bytes / 2)
    }

    fn has_table(&mut self, table: &TableName) -> DbResult<bool> {
        catalog::has_table(&mut self.raw.client(), table)
    }

    fn table_info(&mut self, table: &TableName) -> DbResult<Option<TableInfo>> {
        catalog::table_info(&mut self.raw.client(), table)
    }

    fn canonical_name(&mut self, table: &TableName) -> DbResult<TableName> {
        Ok(catalog::qualify(&self.raw.client(), table))
    }

    /// Each table has its own names.
    fn index_names(&mut self, _: &TableName) -> DbResult<Vec<String>> {
        Ok(Vec::new())
    }

    fn respell(&mut self, column: &Column, texts: &Cells<'_>) -> DbResult<Vec<Spelling>> {
        let column_type = ColumnType::of(column);
        let respell = |text: &&Value| match column_type.respell(text.to_text()) {
            Ok(spelled) => Ok(Some(Value::from(&*spelled))),
            Err(cause) => Err(statement::refusal(column, text, &cause)),
        };
        texts.iter().map(respell).collect()
    }

    fn lacks_schema(&mut self, schema: &str) -> DbResult<bool> {
        catalog::lacks_schema(&mut self.raw.client(), schema)
    }

    fn ddl_connection(&self) -> DbResult<Option<Box<dyn Connection>>> {
        let mut other = self.address.connect(Access::Write)?;
        // It may wait for this very transaction, and by default would do so for a day or more.
        other.execute("SET lock_wait_timeout = @@innodb_lock_wait_timeout")?;
        // InnoDB would refuse a wide table for the rows that it might get. It still refuses a row that is too long.
        match other.execute("SET innodb_strict_mode = 0") {
            Ok(()) | Err(DbError::Denied(_)) => Ok(Some(other)),
            Err(error) => Err(error),
        }
    }

    fn insert_batch(&mut self, table: &TableInfo, batch: ValueBatch<'_>, _: InsertMethod) -> DbResult<usize> {
        let start = insert_start(table, batch);
        self.write_parts(RowEncoder::new(batch, Syntax::Values, Misfit::Refused), &|rows| format!("{start}{rows}"))
            .map_err(|error| blame_exhausted_ids(error, table, batch))
    }

    fn insert_returning(&mut self, table: &TableInfo, batch: ValueBatch<'_>, id: &Column) -> DbResult<Vec<Value>> {
        let start = insert_start(table, batch);
        let mut encoder = RowEncoder::new(batch, Syntax::Values, Misfit::Refused);
        let mut ids = Vec::new();
        if self.server.is_mariadb {
            let sql = |rows: &str| format!("{start}{rows} RETURNING {}", Mysql.quote(&id.name));
            self.for_each_part(encoder, &sql, |client, sql, _| {
                ids.extend(
                    client.texts(sql)?.into_iter().flat_map(|[text]| text).map(|text| id.kind.read_stored(&text)),
                );
                client.outcome(batch.columns).map(drop)
            })?;
            return Ok(ids);
        }
        // MySQL tells only a statement's first id, and the others need not follow it.
        let mut client = self.raw.client();
        while let Some(row) = encoder.next_rows(0)? {
            client
                .execute(&format!("{INTERRUPTIBLE}{start}{row}"))
                .map_err(|error| blame_exhausted_ids(error, table, batch))?;
            ids.push(id.kind.read_stored(&client.conn.last_insert_id().to_string()));
            client.outcome(batch.columns)?;
        }
        Ok(ids)
    }

    fn execute_batch(&mut self, sql: SqlTemplate<'_>, batch: ValueBatch<'_>) -> DbResult<usize> {
        let sql = |rows: &str| sql(&statement::json_table(rows, batch.columns.len()));
        self.write_parts(RowEncoder::new(batch, Syntax::Json, Misfit::Refused), &sql)
    }

    fn query_batch(
        &mut self,
        sql: SqlTemplate<'_>,
        batch: ValueBatch<'_>,
        select: &[&Column],
        mode: ReadMode,
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        let kind = |column: &Column| match column.storage.filter(|_| mode == ReadMode::Verbatim) {
            Some(Kind::Json) => Kind::Text,
            storage => storage.unwrap_or(column.kind),
        };
        let readers: Vec<_> = select.iter().map(|column| (ColumnType::of(column), kind(column))).collect();
        let sql = |rows: &str| sql(&statement::json_table(rows, batch.columns.len()));
        self.for_each_part(RowEncoder::new(batch, Syntax::Json, Misfit::Null), &sql, |client, sql, first| {
            client.each_row(sql, |row| {
                if let Value::Integer(ordinal) = read(&(ColumnType::Integer, Kind::Integer), client::bytes(&row, 0)) {
                    let values = (1..).zip(&readers).map(|(index, reader)| read(reader, client::bytes(&row, index)));
                    each(first + ordinal as usize - 1, values.collect());
                }
                true
            })
        })
    }

    fn stream(
        &mut self,
        sql: &str,
        parameters: ValueBatch<'_>,
        select: &[&Column],
        each: &mut dyn FnMut(Vec<Value>) -> bool,
    ) -> DbResult<()> {
        let mut statements = String::new();
        for (position, (column, value)) in (1..).zip(parameters.columns.iter().zip(parameters.cells)) {
            statements += &(statement::assignment(position, column, value)? + "; ");
        }
        statements += sql;
        let readers: Vec<_> = select.iter().map(|column| (ColumnType::of(column), column.kind)).collect();
        if !self.raw.is_shared() {
            return self.raw.client().each_row(&statements, |row| {
                each(
                    readers
                        .iter()
                        .enumerate()
                        .map(|(index, reader)| read(reader, client::bytes(&row, index)))
                        .collect(),
                )
            });
        }
        // The others need the session while these rows are used.
        let mut rows = RowBuffer::fill(&mut self.raw.client(), &statements, select.len())?;
        while let Some(row) = rows.next_row()? {
            if !each(readers.iter().zip(row).map(|(reader, bytes)| read(reader, bytes.as_deref())).collect()) {
                break;
            }
        }
        Ok(())
    }

    fn begin(&mut self) -> DbResult<()> {
        self.transaction = Some(Transaction::default());
        self.execute("START TRANSACTION")
    }

    fn commit(&mut self) -> DbResult<()> {
        self.execute("COMMIT")?;
        let Transaction { lock_names, notifies, .. } = self.transaction.take().unwrap_or_default();
        match self.release_locks(&lock_names) {
            // It has committed, and the locks have ended with the session.
            Ok(()) | Err(DbError::Lost(_)) => {}
            failed => return failed,
        }
        if notifies {
            self.raise_signal();
        }
        Ok(())
    }

    fn rollback(&mut self) -> DbResult<()> {
        self.execute("ROLLBACK")?;
        let checked = self.raw.client().check_rolled_back();
        let lock_names = self.transaction.take().unwrap_or_default().lock_names;
        self.release_locks(&lock_names)?;
        checked
    }

    fn savepoint(&mut self) -> DbResult<()> {
        let name = self.savepoint_name(1);
        self.execute(&name)
    }

    fn release_savepoint(&mut self) -> DbResult<()> {
        let name = self.savepoint_name(-1);
        self.execute(&format!("RELEASE {name}"))
    }

    /// A deadlock ends the whole transaction. The next savepoint of its number replaces this one.
    fn rollback_savepoint(&mut self) -> DbResult<bool> {
        let name = self.savepoint_name(-1);
        let mut client = self.raw.client();
        match client.conn.query_drop(format!("ROLLBACK TO {name}")) {
            Err(mysql::Error::MySqlError(error)) if error.code == NO_SUCH_SAVEPOINT => Ok(false),
            Err(error) => Err(classify(error)),
            Ok(()) => client.check_rolled_back().map(|()| true),
        }
    }

    fn lock_key(&mut self, key: i64) -> DbResult<()> {
        match self.take_lock(&format!("'key', {key}"), KEY_LOCK_SECONDS)? {
            true => Ok(()),
            false => Err(DbError::Contended("another transaction keeps one of impex's locks".into())),
        }
    }

    fn try_lock_key(&mut self, group: i32, member: i32) -> DbResult<bool> {
        self.take_lock(&format!("'key', {group}, {member}"), 0)
    }

    fn lock_holders(&mut self) -> DbResult<Vec<String>> {
        NamedLocks.living_holders(self)
    }

    fn has_lost_locks(&mut self, holder: HolderId) -> DbResult<bool> {
        Ok(NamedLocks.is_cancel_requested(self, holder)?.is_none())
    }

    fn end_expired_sessions(&mut self) -> DbResult<()> {
        locks::end_expired_sessions(self)
    }

    /// Within the transaction, the signal's one row would make all others wait.
    fn notify(&mut self) -> DbResult<()> {
        match &mut self.transaction {
            Some(transaction) => transaction.notifies = true,
            None => self.raise_signal(),
        }
        Ok(())
    }

    fn listen(&mut self) -> DbResult<()> {
        self.is_notified().map(drop)
    }

    fn is_notified(&mut self) -> DbResult<bool> {
        let signal = self.raw.client().text("SELECT number FROM impex_signal")?;
        Ok(std::mem::replace(&mut self.signal, signal) != self.signal)
    }
}

fn insert_start(table: &TableInfo, batch: ValueBatch<'_>) -> String {
    let columns: Vec<String> = batch.columns.iter().map(|column| Mysql.quote(&column.name)).collect();
    format!("INSERT INTO {} ({}) VALUES ", Mysql.quote_table(&table.name), columns.join(", "))
}

/// Once MySQL has given out the last id of a type, it gives that one again.
fn blame_exhausted_ids(error: DbError, table: &TableInfo, batch: ValueBatch<'_>) -> DbError {
    let [id] = *table.primary_key else { return error };
    let id = &table.columns[id];
    let is_generated = id.counts_up && !table.has_triggers && batch.columns.iter().all(|column| column.name != id.name);
    match error {
        DbError::Refused(cause) if is_generated && cause.starts_with("Duplicate") && cause.ends_with("PRIMARY'") => {
            DbError::Failed(format!("`{}` of `{}` has no ids left; give it a larger type", id.name, table.name))
        }
        other => other,
    }
}

#[inline]
fn read((column_type, kind): &(ColumnType<'_>, Kind), bytes: Option<&[u8]>) -> Value {
    bytes.map_or(Value::Null, |bytes| column_type.read(bytes, *kind))
}
