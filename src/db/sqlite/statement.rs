//! A diesel query whose columns are known only at run time, and how values cross into SQLite and back.

use diesel::connection::{DefaultLoadingMode, LoadConnection};
use diesel::internal::derives::multiconnection::AstPassHelper;
use diesel::query_builder::{AstPass, Query, QueryFragment, QueryId};
use diesel::row::{Field, Row};
use diesel::serialize::{self, IsNull, Output, ToSql};
use diesel::sql_types::{BigInt, Binary, Double, Text, Untyped};
use diesel::sqlite::{Sqlite, SqliteType, SqliteValue};
use diesel::{QueryResult, RunQueryDsl, SqliteConnection};
use foldhash::HashSet;
use rust_decimal::prelude::ToPrimitive;

use crate::db::batch::ValueBatch;
use crate::db::table_info::TableInfo;
use crate::model::{Float, Kind, Value, exact_float, iso_date, short_decimal};

/// Of all cached updates. They take some 5 MB.
const MAX_CACHED_BINDS: usize = 40_000;

/// Reads a column of the current row, as a kind or as it is stored.
pub type RowReader<'a> = &'a dyn Fn(usize, Option<Kind>) -> Value;

pub struct Statement<'a> {
    pub sql: &'a str,
    pub batch: ValueBatch<'a>,
    pub is_cached: bool,
}

/// Updates differ by their columns without end, and diesel's cache never forgets a statement.
#[derive(Default)]
pub struct CacheBudget {
    statements: HashSet<String>,
    binds: usize,
}

impl CacheBudget {
    pub fn admits(&mut self, statement: &Statement<'_>) -> bool {
        if self.binds < MAX_CACHED_BINDS && self.statements.insert(statement.sql.into()) {
            self.binds += statement.batch.cells.len();
        }
        self.statements.contains(statement.sql)
    }
}

impl Statement<'_> {
    /// Goes on for as long as `each` asks for more.
    pub fn each_row(
        self,
        connection: &mut SqliteConnection,
        mut each: impl FnMut(RowReader<'_>) -> bool,
    ) -> QueryResult<()> {
        for row in LoadConnection::<DefaultLoadingMode>::load(connection, self)? {
            let row = row?;
            let read_column: RowReader<'_> = &|index, kind| {
                row.get(index).and_then(|field| field.value().map(|value| read(value, kind))).unwrap_or(Value::Null)
            };
            if !each(read_column) {
                break;
            }
        }
        Ok(())
    }
}

impl QueryId for Statement<'_> {
    type QueryId = ();
    const HAS_STATIC_QUERY_ID: bool = false;
}

impl Query for Statement<'_> {
    type SqlType = Untyped;
}

impl RunQueryDsl<SqliteConnection> for Statement<'_> {}

impl QueryFragment<Sqlite> for Statement<'_> {
    fn walk_ast<'b>(&'b self, mut pass: AstPass<'_, 'b, Sqlite>) -> QueryResult<()> {
        if !self.is_cached {
            pass.unsafe_to_cache_prepared();
        }
        pass.push_sql(self.sql);
        // diesel walks a statement three times to run it once, and only one walk has a use for the values.
        if pass.bind_collector().is_none() && pass.count_binds().is_none() {
            return Ok(());
        }
        for (&value, column) in self.batch.cells.iter().zip(self.batch.columns.iter().cycle()) {
            match value {
                Value::Text(text) => pass.push_bind_param_value_only::<Text, str>(text)?,
                Value::Json(text) => pass.push_bind_param_value_only::<Text, str>(text)?,
                Value::Integer(_) | Value::Boolean(_) => pass.push_bind_param_value_only::<BigInt, _>(value)?,
                // SQLite would round a number to 15 digits on its way into a text column.
                Value::Decimal(_) | Value::Float(_) if column.storage == Some(Kind::Text) => {
                    pass.push_bind_param_value_only::<Text, _>(value)?;
                }
                Value::Decimal(number) if number.scale() == 0 && number.to_i64().is_some() => {
                    pass.push_bind_param_value_only::<BigInt, _>(value)?;
                }
                Value::Decimal(number) if exact_float(*number).is_some() => {
                    pass.push_bind_param_value_only::<Double, _>(value)?
                }
                Value::Float(_) => pass.push_bind_param_value_only::<Double, _>(value)?,
                Value::Blob(bytes) => pass.push_bind_param_value_only::<Binary, [u8]>(bytes)?,
                _ => pass.push_bind_param_value_only::<Text, _>(value)?,
            }
        }
        Ok(())
    }
}

impl ToSql<Text, Sqlite> for Value {
    fn to_sql<'b>(&'b self, out: &mut Output<'b, '_, Sqlite>) -> serialize::Result {
        match self {
            Self::Null => return Ok(IsNull::Yes),
            Self::Text(text) => out.set_value(text.as_str()),
            // With a fraction of zeros, a long whole number would pass through a float.
            Self::Decimal(number) if number.is_integer() && exact_float(*number).is_none() => {
                out.set_value(number.trunc().to_string())
            }
            Self::Date(date) => {
                let spelled = iso_date(*date).and_then(|bytes| String::from_utf8(bytes.into()).ok());
                out.set_value(spelled.unwrap_or_else(|| date.to_string()))
            }
            other => out.set_value(other.to_string()),
        }
        Ok(IsNull::No)
    }
}

impl ToSql<BigInt, Sqlite> for Value {
    fn to_sql<'b>(&'b self, out: &mut Output<'b, '_, Sqlite>) -> serialize::Result {
        out.set_value(match self {
            Self::Integer(number) => Some(*number),
            Self::Boolean(flag) => Some(i64::from(*flag)),
            Self::Decimal(number) => number.to_i64(),
            _ => None,
        });
        Ok(IsNull::No)
    }
}

impl ToSql<Double, Sqlite> for Value {
    fn to_sql<'b>(&'b self, out: &mut Output<'b, '_, Sqlite>) -> serialize::Result {
        out.set_value(match self {
            Self::Float(number) => Some(number.get()),
            Self::Decimal(number) => exact_float(*number),
            _ => None,
        });
        Ok(IsNull::No)
    }
}

#[inline]
fn read(mut value: SqliteValue<'_, '_, '_>, kind: Option<Kind>) -> Value {
    match (value.value_type(), kind) {
        (None, _) => Value::Null,
        (Some(SqliteType::Long), Some(Kind::Integer) | None) => Value::Integer(value.read_long()),
        (Some(SqliteType::Long), Some(Kind::Decimal)) => Value::Decimal(value.read_long().into()),
        (Some(SqliteType::Double), Some(Kind::Float) | None) => Value::Float(Float::new(value.read_double())),
        (Some(SqliteType::Long), Some(Kind::Boolean)) if matches!(value.read_long(), 0 | 1) => {
            Value::Boolean(value.read_long() == 1)
        }
        (Some(SqliteType::Double), Some(kind)) => {
            let float = value.read_double();
            match short_decimal(float).filter(|_| kind == Kind::Decimal) {
                Some(decimal) => Value::Decimal(decimal),
                None => kind.read_stored(&compact_str::format_compact!("{float}")),
            }
        }
        // diesel copies a text to read it as a blob.
        (Some(SqliteType::Text), Some(kind)) => kind.read_stored(value.read_text()),
        (Some(SqliteType::Text), None) => std::str::from_utf8(value.read_blob())
            .ok()
            .map(Value::from)
            .unwrap_or_else(|| Value::Blob(value.read_blob().into())),
        (_, None) => Value::Blob(value.read_blob().into()),
        (_, Some(kind)) => {
            let bytes = value.read_blob();
            str::from_utf8(bytes).map_or_else(|_| Value::Blob(bytes.into()), |text| kind.read_stored(text))
        }
    }
}

/// A policy overrules a table's own `ON CONFLICT`, which would lose rows in silence. It overrules the statements in a
/// trigger too, so a table with triggers gets one only if it must. FAIL spares the statement journal.
pub fn conflict_policy(table: &TableInfo) -> &'static str {
    match (table.has_triggers, table.resolves_conflicts) {
        (false, _) => "OR FAIL ",
        (true, true) => "OR ABORT ",
        (true, false) => "",
    }
}
