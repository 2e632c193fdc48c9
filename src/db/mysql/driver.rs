//! A diesel connection over a client in Rust. diesel's own needs libmysqlclient, which is under the GPL.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use diesel::connection::{
    AnsiTransactionManager, CacheSize, ConnectionSealed, Instrumentation, LoadConnection, SimpleConnection,
};
use diesel::expression::QueryMetadata;
use diesel::mysql::{Mysql, MysqlQueryBuilder, MysqlType, MysqlValue};
use diesel::query_builder::bind_collector::RawBytesBindCollector;
use diesel::query_builder::{Query, QueryBuilder, QueryFragment, QueryId};
use diesel::row::{Field, PartialRow, Row, RowIndex, RowSealed};
use diesel::{ConnectionError, ConnectionResult, QueryResult};
use mysql::Value;
use mysql::prelude::Queryable;
use parking_lot::{Mutex, MutexGuard};
use regex::Regex;

use super::client::Client;
use super::error::{classify, to_diesel};
use crate::common::DbResult;

/// What a parameter takes beside its bytes.
const PARAMETER_BYTES: usize = 12;

pub struct MysqlConnection {
    /// The connections of a snapshot share it.
    client: Arc<Mutex<Client>>,
    transaction_state: AnsiTransactionManager,
    instrumentation: Option<Box<dyn Instrumentation>>,
}

/// Each value as diesel reads it.
pub struct LoadedRow(Vec<LoadedField>);

pub struct LoadedField(Option<(Vec<u8>, MysqlType)>);

impl MysqlConnection {
    pub(super) fn new(client: Client) -> Self {
        Self::sharing(Arc::new(client.into()))
    }

    pub(super) fn share(&self) -> Self {
        Self::sharing(self.client.clone())
    }

    fn sharing(client: Arc<Mutex<Client>>) -> Self {
        Self { client, transaction_state: AnsiTransactionManager::default(), instrumentation: None }
    }

    pub(super) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.client) > 1
    }

    pub(super) fn client(&self) -> MutexGuard<'_, Client> {
        self.client.lock()
    }

    pub fn last_insert_id(&self) -> i64 {
        self.client().conn.last_insert_id().cast_signed()
    }

    /// Runs a prepared statement.
    pub(super) fn run(&self, sql: &str, parameters: Vec<Value>) -> DbResult<Vec<mysql::Row>> {
        let size = |value: &Value| PARAMETER_BYTES + if let Value::Bytes(bytes) = value { bytes.len() } else { 0 };
        let mut client = self.client();
        client.check_size(parameters.iter().map(size).sum())?;
        client.conn.exec(sql, parameters).map_err(classify)
    }

    fn run_query(&self, query: &dyn QueryFragment<Mysql>) -> QueryResult<Vec<mysql::Row>> {
        let mut builder = MysqlQueryBuilder::new();
        query.to_sql(&mut builder, &Mysql)?;
        let mut collector = RawBytesBindCollector::new();
        query.collect_binds(&mut collector, &mut (), &Mysql)?;
        let parameters = collector.binds.into_iter().zip(collector.metadata).map(parameter).collect();
        self.run(&by_primary_key(&builder.finish()), parameters).map_err(to_diesel)
    }
}

/// The ledger names rows by the start of their primary key. A scan or another index would wait for other runs' rows.
fn by_primary_key(sql: &str) -> Cow<'_, str> {
    static CHANGE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^(UPDATE|DELETE) +(?:FROM )?(`[a-z_]+`)").expect("the pattern is valid"));
    CHANGE.replace(sql, |found: &regex::Captures<'_>| match (&found[1], &found[2]) {
        ("UPDATE", table) => format!("UPDATE {table} FORCE INDEX (PRIMARY)"),
        (_, table) => format!("DELETE {table} FROM {table} FORCE INDEX (PRIMARY)"),
    })
}

/// The ledger has texts, bytes and whole numbers.
fn parameter((bytes, type_name): (Option<Vec<u8>>, MysqlType)) -> Value {
    let Some(bytes) = bytes else { return Value::NULL };
    match (type_name, &*bytes) {
        (MysqlType::String | MysqlType::Blob, _) => Value::Bytes(bytes),
        (_, &[a, b, c, d, e, f, g, h]) => Value::Int(i64::from_ne_bytes([a, b, c, d, e, f, g, h])),
        (_, &[a, b, c, d]) => Value::Int(i32::from_ne_bytes([a, b, c, d]).into()),
        (_, &[a]) => Value::Int(a.cast_signed().into()),
        _ => Value::Bytes(bytes),
    }
}

fn loaded(value: Value) -> LoadedField {
    LoadedField(match value {
        Value::NULL => None,
        Value::Bytes(bytes) => Some((bytes, MysqlType::String)),
        Value::Int(number) => Some((number.to_ne_bytes().into(), MysqlType::LongLong)),
        Value::UInt(number) => Some((number.to_ne_bytes().into(), MysqlType::UnsignedLongLong)),
        other => Some((other.as_sql(true).into(), MysqlType::String)),
    })
}

impl SimpleConnection for MysqlConnection {
    fn batch_execute(&mut self, sql: &str) -> QueryResult<()> {
        self.client().execute(sql).map_err(to_diesel)
    }
}

impl ConnectionSealed for MysqlConnection {}

impl diesel::Connection for MysqlConnection {
    type Backend = Mysql;
    type TransactionManager = AnsiTransactionManager;

    fn establish(url: &str) -> ConnectionResult<Self> {
        let conn = super::url::connect(url).map_err(ConnectionError::BadConnection)?;
        Client::new(conn).map(Self::new).map_err(|error| ConnectionError::BadConnection(error.to_string()))
    }

    fn execute_returning_count<T: QueryFragment<Mysql> + QueryId>(&mut self, source: &T) -> QueryResult<usize> {
        self.run_query(source)?;
        self.client().outcome(&[]).map_err(to_diesel)
    }

    fn transaction_state(&mut self) -> &mut AnsiTransactionManager {
        &mut self.transaction_state
    }

    fn instrumentation(&mut self) -> &mut dyn Instrumentation {
        &mut self.instrumentation
    }

    fn set_instrumentation(&mut self, instrumentation: impl Instrumentation) {
        self.instrumentation = Some(Box::new(instrumentation));
    }

    /// The client keeps the latest ones.
    fn set_prepared_statement_cache_size(&mut self, _: CacheSize) {}
}

impl LoadConnection for MysqlConnection {
    type Cursor<'conn, 'query> = std::vec::IntoIter<QueryResult<LoadedRow>>;
    type Row<'conn, 'query> = LoadedRow;

    fn load<'conn, 'query, T>(&'conn mut self, source: T) -> QueryResult<Self::Cursor<'conn, 'query>>
    where
        T: Query + QueryFragment<Mysql> + QueryId + 'query,
        Mysql: QueryMetadata<T::SqlType>,
    {
        self.run_query(&source).map(loaded_rows)
    }
}

fn loaded_rows(rows: Vec<mysql::Row>) -> std::vec::IntoIter<QueryResult<LoadedRow>> {
    let row = |row: mysql::Row| Ok(LoadedRow(row.unwrap_raw().into_iter().flatten().map(loaded).collect()));
    rows.into_iter().map(row).collect::<Vec<_>>().into_iter()
}

impl RowSealed for LoadedRow {}

impl RowIndex<usize> for LoadedRow {
    fn idx(&self, index: usize) -> Option<usize> {
        (index < self.0.len()).then_some(index)
    }
}

/// The ledger reads no column by its name.
impl RowIndex<&str> for LoadedRow {
    fn idx(&self, _: &str) -> Option<usize> {
        None
    }
}

impl<'a> Row<'a, Mysql> for LoadedRow {
    type Field<'f>
        = &'f LoadedField
    where
        'a: 'f;
    type InnerPartialRow = Self;

    fn field_count(&self) -> usize {
        self.0.len()
    }

    fn get<'b, I>(&'b self, index: I) -> Option<&'b LoadedField>
    where
        'a: 'b,
        Self: RowIndex<I>,
    {
        self.0.get(self.idx(index)?)
    }

    fn partial_row(&self, range: Range<usize>) -> PartialRow<'_, Self> {
        PartialRow::new::<Mysql>(self, range)
    }
}

impl Field<'_, Mysql> for &LoadedField {
    fn field_name(&self) -> Option<&str> {
        None
    }

    fn value(&self) -> Option<MysqlValue<'_>> {
        self.0.as_ref().map(|(bytes, type_name)| MysqlValue::new(bytes, *type_name))
    }
}
