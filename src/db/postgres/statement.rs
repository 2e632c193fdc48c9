//! A diesel query whose columns are known only at run time, and how values are spelled for PostgreSQL.

use std::io::Write;

use diesel::connection::LoadConnection;
use diesel::pg::{Pg, PgValue};
use diesel::query_builder::{AstPass, Query, QueryFragment, QueryId};
use diesel::row::{Field, Row};
use diesel::serialize::{self, IsNull, Output, ToSql};
use diesel::sql_types::{Array, Nullable, Text, Untyped};
use diesel::{PgConnection, QueryResult, RunQueryDsl};

use crate::db::batch::ValueBatch;
use crate::model::{Kind, Value, iso_date};

/// The types of whole numbers that [`read`] takes in binary, which spares the server two conversions.
pub const BINARY_INTEGERS: [&str; 5] = ["smallint", "integer", "bigint", "xid", "tid"];

const INT8_OID: u32 = 20;
const INT2_OID: u32 = 21;
const INT4_OID: u32 = 23;
const TID_OID: u32 = 27;
const XID_OID: u32 = 28;

/// Reads a column of the current row as a kind.
pub type RowReader<'a> = &'a dyn Fn(usize, Kind) -> Value;

pub struct Statement<'a> {
    sql: String,
    /// One for each column of the batch.
    arrays: Vec<Vec<&'a Value>>,
}

impl<'a> Statement<'a> {
    pub fn new(sql: String, batch: ValueBatch<'a>) -> Self {
        let width = batch.columns.len();
        let array = |column: usize| batch.cells.iter().skip(column).step_by(width).copied().collect();
        Self { sql, arrays: (0..width).map(array).collect() }
    }

    /// Goes on for as long as `each` asks for more.
    pub fn each_row<Mode>(
        self,
        connection: &mut PgConnection,
        mut each: impl FnMut(RowReader<'_>) -> bool,
    ) -> QueryResult<()>
    where
        PgConnection: LoadConnection<Mode, Backend = Pg>,
    {
        for row in LoadConnection::<Mode>::load(connection, self)? {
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

impl RunQueryDsl<PgConnection> for Statement<'_> {}

impl QueryFragment<Pg> for Statement<'_> {
    fn walk_ast<'b>(&'b self, mut pass: AstPass<'_, 'b, Pg>) -> QueryResult<()> {
        // A plan that was made while the table was empty would go on scanning it.
        pass.unsafe_to_cache_prepared();
        pass.push_sql(&self.sql);
        self.arrays.iter().try_for_each(|array| pass.push_bind_param_value_only::<Array<Nullable<Text>>, _>(array))
    }
}

impl ToSql<Nullable<Text>, Pg> for Value {
    fn to_sql<'b>(&'b self, out: &mut Output<'b, '_, Pg>) -> serialize::Result {
        spell(self, out)?;
        Ok(if self.is_null() { IsNull::Yes } else { IsNull::No })
    }
}

#[inline]
fn read(value: PgValue<'_>, kind: Kind) -> Value {
    let bytes = value.as_bytes();
    let append = |number: i64, byte: &u8| number << 8 | i64::from(*byte);
    match (kind, bytes) {
        (Kind::Integer, [first, ..]) => match value.get_oid().get() {
            INT2_OID | INT4_OID | INT8_OID => {
                Value::Integer(bytes[1..].iter().fold(first.cast_signed().into(), append))
            }
            TID_OID | XID_OID => Value::Integer(bytes.iter().fold(0, append)),
            _ => read_text(bytes, kind),
        },
        _ => read_text(bytes, kind),
    }
}

#[inline]
fn read_text(bytes: &[u8], kind: Kind) -> Value {
    match str::from_utf8(bytes) {
        Ok(text) => kind.read_stored(text),
        Err(_) => kind.read_stored(&String::from_utf8_lossy(bytes)),
    }
}

/// For a statement that takes no parameters. It means the same whatever `standard_conforming_strings` is.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''").replace('\0', ""))
}

/// A boolean is 1 or 0, which also suits a column of numbers, as on SQLite.
pub fn spell(value: &Value, out: &mut impl Write) -> std::io::Result<()> {
    match value {
        Value::Text(text) => out.write_all(text.as_bytes()),
        Value::Integer(number) => out.write_all(itoa::Buffer::new().format(*number).as_bytes()),
        Value::Boolean(flag) => out.write_all(if *flag { b"1" } else { b"0" }),
        Value::Decimal(number) if number.scale() > 0 => {
            let mut buffer = itoa::Buffer::new();
            let (digits, scale) = (buffer.format(number.mantissa().unsigned_abs()).as_bytes(), number.scale() as usize);
            let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
            let (sign, zeros) = (&b"-"[..usize::from(number.mantissa() < 0)], &[b'0'; 28][..scale - fraction.len()]);
            [sign, if whole.is_empty() { b"0" } else { whole }, b".", zeros, fraction]
                .into_iter()
                .try_for_each(|part| out.write_all(part))
        }
        Value::Date(date) => match iso_date(*date) {
            Some(spelled) => out.write_all(&spelled),
            None => write!(out, "{date}"),
        },
        other => write!(out, "{other}"),
    }
}

#[cfg(test)]
mod tests {
    use crate::model::Kind;

    #[test]
    fn a_decimal_is_spelled_as_it_was_read() {
        for text in ["0.5", "-0.0075", "19.90", "-7", "0.0000000000000000000000000001"] {
            let mut spelled = Vec::new();
            super::spell(&Kind::Decimal.read_stored(text), &mut spelled).unwrap();
            assert_eq!(spelled, text.as_bytes());
        }
    }
}
