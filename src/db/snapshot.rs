//! Reads whole tables in order, through several connections that all see the database of one moment.

use diesel::RunQueryDsl;
use diesel::dsl::sql;
use diesel::sql_types::Text;

use super::rows::ValueBatch;
use super::{
    Access, Address, Column, ColumnId, Connection, Dialect, RawConnection, TableInfo, postgres, quote, sqlite,
};
use crate::common::{DbError, DbResult};
use crate::model::Value;

const ATTEMPTS: usize = 1000;

/// Some rows of a table, and the columns that order them.
#[derive(Clone)]
pub struct Selection<'a> {
    pub db_table: &'a TableInfo,
    pub conditions: Vec<(ColumnId, Value)>,
    pub order: &'a [ColumnId],
}

pub struct OrderedQuery<'a> {
    pub rows: Selection<'a>,
    /// Keeps the rows that point at one of these, in their order: the own column, the other's, and the other rows.
    pub within: Option<(ColumnId, ColumnId, Selection<'a>)>,
}

/// Connections whose transactions last until they are dropped.
pub fn snapshot(address: &Address, count: usize) -> DbResult<Vec<Connection>> {
    let mut all: Vec<Connection> =
        (0..count).map(|_| Connection::open(address, Access::Read)).collect::<DbResult<_>>()?;
    if address.dialect() == Dialect::Sqlite {
        return align(&mut all).map(|()| all);
    }
    let mut name: Option<String> = None;
    for connection in &mut all {
        connection
            .execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = 0")?;
        match (&name, &mut connection.backend) {
            (None, RawConnection::Postgres(first)) => {
                name = Some(diesel::select(sql::<Text>("pg_export_snapshot()")).get_result(first)?)
            }
            _ => connection.execute(&format!("SET TRANSACTION SNAPSHOT '{}'", name.as_deref().unwrap_or_default()))?,
        }
    }
    Ok(all)
}

/// SQLite cannot hand a snapshot on. Those taken with no commit between them are the same.
fn align(all: &mut [Connection]) -> DbResult<()> {
    let Some(last) = all.len().checked_sub(1) else { return Ok(()) };
    for _ in 0..ATTEMPTS {
        let before = all[last].data_version()?;
        all.iter_mut()
            .try_for_each(|own| own.execute("PRAGMA temp_store = FILE; BEGIN; SELECT 1 FROM sqlite_schema"))?;
        if all[last].data_version()? == before {
            return Ok(());
        }
        all.iter_mut().try_for_each(|own| own.execute("ROLLBACK"))?;
    }
    Err(DbError::Contended("others commit without a pause".into()))
}

impl OrderedQuery<'_> {
    fn sides(&self) -> impl DoubleEndedIterator<Item = (&'static str, &Selection<'_>)> {
        self.within.iter().map(|(.., outer)| ("o", outer)).chain([("t", &self.rows)])
    }

    /// From `FROM` to the end of the conditions, with the columns and values of its parameters.
    fn source(&self, dialect: Dialect) -> (String, Vec<&Column>, Vec<&Value>) {
        let mut text = format!("FROM {} AS t", dialect.quote_table(&self.rows.db_table.name));
        if let Some((own, other, Selection { db_table, .. })) = &self.within {
            let (own, other) = (self.rows.db_table.quoted(&[*own]), db_table.quoted(&[*other]));
            text += &format!(" JOIN {} AS o ON t.{own} = o.{other}", dialect.quote_table(&db_table.name));
        }
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        text += " WHERE true";
        for (alias, Selection { db_table, conditions, .. }) in self.sides() {
            for (column, value) in conditions.iter().map(|(column, value)| (&db_table.columns[*column], value)) {
                let test = match dialect {
                    _ if value.is_null() => "IS NULL".into(),
                    Dialect::Sqlite => "= ?".into(),
                    Dialect::Postgres => format!("= (${}[1])::{}", values.len() + 1, column.cast),
                };
                text += &format!(" AND {alias}.{} {test}", quote(&column.name));
                columns.extend((!value.is_null()).then_some(column));
                values.extend((!value.is_null()).then_some(value));
            }
        }
        (text, columns, values)
    }
}

impl Connection {
    /// Streams the rows for as long as `each` asks for more.
    pub fn read_ordered(
        &mut self,
        query: &OrderedQuery<'_>,
        select: &[ColumnId],
        each: &mut dyn FnMut(Vec<Value>) -> bool,
    ) -> DbResult<()> {
        let select = query.rows.db_table.pick(select);
        let selected: Vec<String> = select.iter().map(|column| format!("t.{}", quote(&column.name))).collect();
        let order = query.sides().flat_map(|(alias, side)| {
            side.order.iter().map(move |&column| format!("{alias}.{}", side.db_table.quoted(&[column])))
        });
        self.stream(query, (&selected, &select), &format!("ORDER BY {}", order.collect::<Vec<_>>().join(", ")), each)
    }

    pub fn count(&mut self, query: &OrderedQuery<'_>) -> DbResult<u64> {
        let (number, mut count) = (Column::declared("", "bigint", self.dialect()), 0);
        self.stream(query, (&["count(*)".into()], &[&number]), "", &mut |row| {
            count = row[0].as_integer().unwrap_or(0) as u64;
            true
        })?;
        Ok(count)
    }

    fn stream(
        &mut self,
        query: &OrderedQuery<'_>,
        (selected, select): (&[String], &[&Column]),
        end: &str,
        each: &mut dyn FnMut(Vec<Value>) -> bool,
    ) -> DbResult<()> {
        let (source, columns, cells) = query.source(self.dialect());
        let batch = ValueBatch { columns: &columns, cells: &cells };
        match &mut self.backend {
            RawConnection::Sqlite(connection) => sqlite::stream(
                connection,
                &format!("SELECT {} {source} {end}", selected.join(", ")),
                batch,
                select,
                each,
            ),
            RawConnection::Postgres(connection) => postgres::stream(
                connection,
                format!("SELECT {}::text {source} {end}", selected.join("::text, ")),
                batch,
                select,
                each,
            ),
        }
    }
}
