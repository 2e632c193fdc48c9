//! A connection to PostgreSQL. A batch is one array of text for each column, and new rows go through COPY.

use diesel::connection::{DefaultLoadingMode, SimpleConnection};
use diesel::dsl::sql;
use diesel::pg::PgRowByRowLoadingMode;
use diesel::sql_types::{Bool, Text};
use diesel::{Connection as _, PgConnection, RunQueryDsl};

use super::error::classify;
use super::ledger_schema::LedgerSchema;
use super::locks::AdvisoryLocks;
use super::statement::{RowReader, Statement};
use super::{Postgres, catalog, copy, literals, locks, url};
use crate::common::{DbError, DbResult, HolderId};
use crate::db::RawConnection;
use crate::db::backend::{Access, Address, Backend, Connection};
use crate::db::batch::{Cells, InsertMethod, ReadMode, RowCallback, Spelling, SqlTemplate, ValueBatch};
use crate::db::lock_table::SessionLocks;
use crate::db::table_info::{Column, TableInfo};
use crate::db::url::hide_passwords;
use crate::descriptor::TableName;
use crate::model::{Kind, Value};

/// The first with `NULLS NOT DISTINCT`.
const OLDEST_VERSION: u32 = 15;

/// Values are read back as text, so its spelling must not depend on the server's configuration.
const SPELLING: &str = "SET DateStyle = ISO; SET extra_float_digits = 1";

/// These keep a batch of keys on the index, also of a table that was empty when the statement was prepared,
/// and spare it a compilation that costs more than it does.
const PLANNER: &str = "SET random_page_cost = 1.1; SET plan_cache_mode = force_custom_plan; SET jit = off";

/// Lets the server notice within a minute that a client's host has died, and free its locks.
const KEEPALIVES: &str = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3";

pub struct PostgresSession {
    raw: PgConnection,
    stores_unicode: bool,
    ledger_schema: Option<LedgerSchema>,
}

impl PostgresSession {
    /// Fails with the cause.
    pub fn open(address: &Address, access: Access) -> Result<Self, String> {
        let connection = establish(address, access);
        connection.map_err(|error| hide_passwords(&address.location.to_string_lossy(), &error.to_string()))
    }

    pub fn export_snapshot(&mut self) -> DbResult<String> {
        diesel::select(sql::<Text>("pg_export_snapshot()")).get_result(&mut self.raw).map_err(classify)
    }
}

fn establish(address: &Address, access: Access) -> Result<PostgresSession, Box<dyn std::error::Error>> {
    let mut connection = PgConnection::establish(&url::with_defaults(address))?;
    let mut settings = format!("{SPELLING}; {PLANNER}; {KEEPALIVES}");
    if access == Access::Read {
        settings += "; SET default_transaction_read_only = on";
    }
    if let Some(lease) = address.lease {
        settings += &format!("; SET application_name = '{}{}'", locks::LEASED_SESSION, lease.holder);
    }
    connection.batch_execute(&settings)?;
    // This notices a dead process at once. A server on Windows has no such check.
    let _ = connection.batch_execute("SET client_connection_check_interval = 1000");
    let catalog::Server { major_version, stores_unicode } = catalog::server(&mut connection)?;
    let ledger_schema = LedgerSchema::find(&mut connection, address.ledger_schema.as_deref())?;
    match major_version {
        OLDEST_VERSION.. => Ok(PostgresSession { raw: connection, stores_unicode, ledger_schema }),
        version => Err(format!("it is PostgreSQL {version}; use {OLDEST_VERSION} or later").into()),
    }
}

impl Connection for PostgresSession {
    fn backend(&self) -> &'static dyn Backend {
        &Postgres
    }

    fn raw(&mut self) -> RawConnection<'_> {
        RawConnection::Postgres(&mut self.raw)
    }

    fn table_info(&mut self, table: &TableName) -> DbResult<Option<TableInfo>> {
        catalog::table_info(&mut self.raw, table).map_err(classify)
    }

    fn canonical_name(&mut self, table: &TableName) -> DbResult<TableName> {
        catalog::qualify(&mut self.raw, table).map_err(classify)
    }

    fn index_names(&mut self, table: &TableName) -> DbResult<Vec<String>> {
        catalog::index_names(&mut self.raw, table).map_err(classify)
    }

    fn stores_unicode(&self) -> bool {
        self.stores_unicode
    }

    /// A cast to the type with its length or precision does to a value what the column would.
    fn respell(&mut self, column: &Column, texts: &Cells<'_>) -> DbResult<Vec<Spelling>> {
        let Column { base_type, type_name, .. } = column;
        let given = Postgres.batch_value(1, column);
        let stored = format!("{given}::{type_name}");
        let is_exact = match base_type.as_str() {
            "name" | "\"char\"" => format!("{stored}::text = v.column1"),
            _ if type_name != base_type => format!("{stored}::{base_type} = {given}"),
            _ => "true".into(),
        };
        let selected = Postgres.selected(&stored, column);
        let sql = |v: &str| format!("SELECT v.column2, {selected} FROM {v} WHERE {is_exact}");
        let mut spellings = vec![None; texts.len()];
        let texts = texts.iter().map(|text| literals::unambiguous(column, text).map_err(DbError::Refused));
        let texts: Vec<Value> = texts.collect::<DbResult<_>>()?;
        let batch = ValueBatch { columns: &[column], cells: &Vec::from_iter(&texts) };
        self.query_batch(&sql, batch, &[column], ReadMode::Typed, &mut |row, mut values| {
            spellings[row] = values.pop()
        })?;
        Ok(spellings)
    }

    fn lacks_schema(&mut self, schema: &str) -> DbResult<bool> {
        catalog::lacks_schema(&mut self.raw, schema).map_err(classify)
    }

    fn ledger_schema(&self) -> Option<&str> {
        self.ledger_schema.as_ref().map(|schema| schema.name.as_str())
    }

    fn use_ledger_schema(&mut self, is_used: bool) -> DbResult<()> {
        let Some(schema) = &self.ledger_schema else { return Ok(()) };
        if is_used { schema.enter(&mut self.raw) } else { schema.leave(&mut self.raw) }.map_err(classify)
    }

    fn insert_batch(&mut self, table: &TableInfo, batch: ValueBatch<'_>, method: InsertMethod) -> DbResult<usize> {
        let needs_cast = batch.columns.iter().any(|column| column.is_json_array());
        if method == InsertMethod::Copy && !table.refuses_copy && !needs_cast {
            return copy::copy(&mut self.raw, insert_target(table, batch), batch).map_err(classify);
        }
        self.execute_batch(&|v| insert(table, batch, v), batch)
    }

    fn insert_returning(&mut self, table: &TableInfo, batch: ValueBatch<'_>, id: &Column) -> DbResult<Vec<Value>> {
        let returned = Postgres.selected(&Postgres.quote(&id.name), id);
        let statement = unnested(&|v| format!("{} RETURNING {returned}", insert(table, batch, v)), batch);
        let mut ids = Vec::new();
        let result = statement.each_row::<DefaultLoadingMode>(&mut self.raw, |row| {
            ids.push(row(0, id.kind));
            true
        });
        result.map(|()| ids).map_err(classify)
    }

    fn execute_batch(&mut self, sql: SqlTemplate<'_>, batch: ValueBatch<'_>) -> DbResult<usize> {
        unnested(sql, batch).execute(&mut self.raw).map_err(classify)
    }

    fn query_batch(
        &mut self,
        sql: SqlTemplate<'_>,
        batch: ValueBatch<'_>,
        select: &[&Column],
        mode: ReadMode,
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        let kind = |column: &Column| column.storage.filter(|_| mode == ReadMode::Verbatim).unwrap_or(column.kind);
        let receive = |row: RowReader<'_>| {
            if let Value::Integer(ordinal) = row(0, Kind::Integer) {
                let values = (1..).zip(select).map(|(index, column)| row(index, kind(column)));
                each(ordinal as usize - 1, values.collect());
            }
            true
        };
        let result = match mode {
            ReadMode::Streamed => unnested(sql, batch).each_row::<PgRowByRowLoadingMode>(&mut self.raw, receive),
            _ => unnested(sql, batch).each_row::<DefaultLoadingMode>(&mut self.raw, receive),
        };
        result.map_err(classify)
    }

    fn stream(
        &mut self,
        sql: &str,
        parameters: ValueBatch<'_>,
        select: &[&Column],
        each: &mut dyn FnMut(Vec<Value>) -> bool,
    ) -> DbResult<()> {
        let result = Statement::new(sql.into(), parameters).each_row::<PgRowByRowLoadingMode>(&mut self.raw, |row| {
            each(select.iter().enumerate().map(|(index, column)| row(index, column.kind)).collect())
        });
        result.map_err(classify)
    }

    fn begin(&mut self) -> DbResult<()> {
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
    }

    fn check_deferred(&mut self) -> DbResult<()> {
        self.execute("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")
    }

    fn lock_key(&mut self, key: i64) -> DbResult<()> {
        self.execute(&format!("SELECT pg_advisory_xact_lock({key})"))
    }

    fn try_lock_key(&mut self, group: i32, member: i32) -> DbResult<bool> {
        let query = diesel::select(sql::<Bool>(&format!("pg_try_advisory_xact_lock({group}, {member})")));
        query.get_result(&mut self.raw).map_err(classify)
    }

    fn lock_holders(&mut self) -> DbResult<Vec<String>> {
        AdvisoryLocks.living_holders(self)
    }

    fn has_lost_locks(&mut self, holder: HolderId) -> DbResult<bool> {
        Ok(AdvisoryLocks.is_cancel_requested(self, holder)?.is_none())
    }

    fn end_expired_sessions(&mut self) -> DbResult<()> {
        locks::end_expired_sessions(self)
    }

    fn notify(&mut self) -> DbResult<()> {
        self.execute("NOTIFY impex")
    }

    fn listen(&mut self) -> DbResult<()> {
        self.execute("LISTEN impex")
    }

    fn is_notified(&mut self) -> DbResult<bool> {
        let notifications: Result<Vec<_>, _> = self.raw.notifications_iter().collect();
        Ok(!notifications.map_err(classify)?.is_empty())
    }
}

/// The table with its list of columns.
fn insert_target(table: &TableInfo, batch: ValueBatch<'_>) -> String {
    let columns: Vec<String> = batch.columns.iter().map(|column| Postgres.quote(&column.name)).collect();
    format!("{} ({})", Postgres.quote_table(&table.name), columns.join(", "))
}

fn insert(table: &TableInfo, batch: ValueBatch<'_>, source: &str) -> String {
    let values: Vec<_> =
        (1..).zip(batch.columns).map(|(position, column)| Postgres.batch_value(position, column)).collect();
    // As COPY does, for an undo that puts back ids.
    let overriding =
        if batch.columns.iter().any(|column| column.is_read_only) { "OVERRIDING SYSTEM VALUE " } else { "" };
    format!("INSERT INTO {} {overriding}SELECT {} FROM {source}", insert_target(table, batch), values.join(", "))
}

fn unnested<'a>(sql: SqlTemplate<'_>, batch: ValueBatch<'a>) -> Statement<'a> {
    let list = |prefix: &str, count: usize| {
        (1..=count).map(|number| format!("{prefix}{number}")).collect::<Vec<_>>().join(", ")
    };
    let width = batch.columns.len();
    let source = format!("unnest({}) WITH ORDINALITY AS v({})", list("$", width), list("column", width + 1));
    Statement::new(sql(&source), batch)
}
