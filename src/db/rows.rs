//! The four operations on rows, written once for both databases.
//!
//! Each statement joins its table `t` with a batch of values `v`, whose columns are `column1`, `column2` and so on.
//! Only how a batch reaches the database differs.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::{
    Cells, Column, ColumnId, Connection, Dialect, InsertMethod, RawConnection, TableInfo, postgres, quote, sqlite,
};
use crate::common::DbResult;
use crate::model::{NULL, Value};

/// Values on their way to the database.
#[derive(Clone, Copy)]
pub(super) struct ValueBatch<'a> {
    pub columns: &'a [&'a Column],
    pub cells: &'a Cells<'a>,
}

/// Gives a statement, from the SQL that stands for `v`.
pub(super) type SqlTemplate<'a> = &'a dyn Fn(&str) -> String;

/// Takes a row's position in the batch, and the values found for it.
pub(super) type RowCallback<'a> = &'a mut dyn FnMut(usize, Vec<Value>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReadMode {
    /// As each column's [`Column::kind`].
    Typed,
    /// The same, without holding all rows at once.
    Streamed,
    /// As the database holds them, and locked, since they are about to change.
    Verbatim,
}

/// Which parts of a probe are null. Null equals null in a key, but only `IS NULL` lets an index find it.
type Nulls = SmallVec<[bool; 8]>;

impl Connection {
    /// Calls `each` with the position of the probe and the selected values, for every row that matches one.
    pub fn fetch(
        &mut self,
        db_table: &TableInfo,
        by: &[ColumnId],
        lookup_keys: &Cells<'_>,
        select: &[ColumnId],
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        self.select(db_table, (by, lookup_keys), select, ReadMode::Typed, each)
    }

    /// Fetches any number of rows. With no column to find them by, that is all rows.
    pub fn scan(
        &mut self,
        db_table: &TableInfo,
        (by, lookup_keys): (&[ColumnId], &Cells<'_>),
        select: &[ColumnId],
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        if !by.is_empty() {
            return self.select(db_table, (by, lookup_keys), select, ReadMode::Streamed, each);
        }
        let batch = ValueBatch { columns: &[&Column::declared("", "text", self.dialect())], cells: &[&NULL] };
        self.query(db_table, batch, "true", select, ReadMode::Streamed, each)
    }

    pub(super) fn select(
        &mut self,
        db_table: &TableInfo,
        (by, lookup_keys): (&[ColumnId], &Cells<'_>),
        select: &[ColumnId],
        reading: ReadMode,
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        let columns = db_table.pick(by);
        for (nulls, positions) in by_nulls(lookup_keys, by.len()) {
            let cells: Vec<&Value> =
                positions.iter().flat_map(|&row| &lookup_keys[row * by.len()..][..by.len()]).copied().collect();
            let (batch, condition) =
                (ValueBatch { columns: &columns, cells: &cells }, condition(self.dialect(), &columns, &nulls));
            self.query(db_table, batch, &condition, select, reading, &mut |row, values| each(positions[row], values))?;
        }
        Ok(())
    }

    fn query(
        &mut self,
        db_table: &TableInfo,
        batch: ValueBatch<'_>,
        condition: &str,
        select: &[ColumnId],
        reading: ReadMode,
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        let (dialect, select) = (self.dialect(), db_table.pick(select));
        let as_text = if dialect == Dialect::Postgres { "::text" } else { "" };
        let selected: String = select.iter().map(|column| format!(", t.{}{as_text}", quote(&column.name))).collect();
        let (table, position) = (dialect.quote_table(&db_table.name), batch.columns.len() + 1);
        // Two bulkers may reach one link row from its two ends, and history must have it once.
        let locks = reading == ReadMode::Verbatim && dialect == Dialect::Postgres && !db_table.is_view;
        let lock = if locks { " FOR UPDATE OF t" } else { "" };
        // CROSS JOIN keeps SQLite from turning the loops round.
        let sql = |v: &str| {
            format!("SELECT v.column{position}{selected} FROM {v} CROSS JOIN {table} AS t WHERE {condition}{lock}")
        };
        match &mut self.backend {
            RawConnection::Sqlite(connection) => sqlite::fetch(connection, &sql, batch, &select, reading, each),
            RawConnection::Postgres(connection) => postgres::fetch(connection, &sql, batch, &select, reading, each),
        }
    }

    /// Inserts the rows in their order, and tells how many the database took.
    pub fn insert(&mut self, db_table: &TableInfo, columns: &[ColumnId], cells: &Cells<'_>) -> DbResult<usize> {
        let target = format!("{} ({})", self.dialect().quote_table(&db_table.name), db_table.quoted(columns));
        let batch = ValueBatch { columns: &db_table.pick(columns), cells };
        match &mut self.backend {
            _ if cells.is_empty() => Ok(0),
            RawConnection::Sqlite(connection) => sqlite::insert(connection, db_table, &target, batch),
            RawConnection::Postgres(connection)
                if self.insert_method == InsertMethod::Copy && !db_table.refuses_copy =>
            {
                postgres::copy(connection, target, batch)
            }
            RawConnection::Postgres(connection) => {
                let values = (0..columns.len()).map(|position| value(Dialect::Postgres, batch.columns, position));
                let values = values.collect::<Vec<_>>().join(", ");
                // As COPY does, for an undo that puts back ids.
                let overriding =
                    if batch.columns.iter().any(|c| c.is_read_only) { "OVERRIDING SYSTEM VALUE " } else { "" };
                postgres::execute(
                    connection,
                    &|v| format!("INSERT INTO {target} {overriding}SELECT {values} FROM {v}"),
                    batch,
                )
            }
        }
    }

    /// Gives the rows that match each probe its changes, and tells how many rows that were.
    pub fn update(
        &mut self,
        db_table: &TableInfo,
        by: &[ColumnId],
        lookup_keys: &Cells<'_>,
        changes: &[Vec<(ColumnId, &Value)>],
    ) -> DbResult<usize> {
        let dialect = self.dialect();
        let flag = Column::declared("", "boolean", dialect);
        let (yes, no) = (Value::Boolean(true), Value::Boolean(false));
        let mut counts: BTreeMap<ColumnId, usize> = BTreeMap::new();
        changes.iter().flatten().for_each(|(column, _)| *counts.entry(*column).or_default() += 1);
        let (mut columns, mut assignments) = (db_table.pick(by), Vec::new());
        for (&column, &count) in &counts {
            let name = quote(&db_table.columns[column].name);
            columns.push(&db_table.columns[column]);
            let mut new = value(dialect, &columns, columns.len() - 1);
            // A column that only some rows change has a flag beside it, so that one statement serves them all.
            if count < changes.len() {
                columns.push(&flag);
                new = format!("CASE WHEN {} THEN {new} ELSE t.{name} END", value(dialect, &columns, columns.len() - 1));
            }
            assignments.push(format!("{name} = {new}"));
        }
        let (table, assignments) = (dialect.quote_table(&db_table.name), assignments.join(", "));
        let policy = if dialect == Dialect::Sqlite { sqlite::conflict_policy(db_table) } else { "" };
        let mut updated = 0;
        for (nulls, positions) in by_nulls(lookup_keys, by.len()) {
            let mut cells = Vec::with_capacity(positions.len() * columns.len());
            for row in positions {
                cells.extend(&lookup_keys[row * by.len()..][..by.len()]);
                for (column, &count) in &counts {
                    let new = changes[row].iter().find(|(changed, _)| changed == column);
                    cells.push(new.map_or(&NULL, |(_, value)| *value));
                    cells.extend((count < changes.len()).then_some(if new.is_some() { &yes } else { &no }));
                }
            }
            let condition = condition(dialect, &columns, &nulls);
            let sql = |v: &str| format!("UPDATE {policy}{table} AS t SET {assignments} FROM {v} WHERE {condition}");
            updated += self.change(&sql, ValueBatch { columns: &columns, cells: &cells })?;
        }
        Ok(updated)
    }

    /// Deletes the rows that match a probe, and tells how many that were.
    pub fn delete(&mut self, db_table: &TableInfo, by: &[ColumnId], lookup_keys: &Cells<'_>) -> DbResult<usize> {
        let (dialect, columns) = (self.dialect(), db_table.pick(by));
        let table = dialect.quote_table(&db_table.name);
        let mut deleted = 0;
        for (nulls, positions) in by_nulls(lookup_keys, by.len()) {
            let cells: Vec<&Value> =
                positions.iter().flat_map(|&row| &lookup_keys[row * by.len()..][..by.len()]).copied().collect();
            let (empty, given): (Vec<usize>, Vec<usize>) = (0..by.len()).partition(|&position| nulls[position]);
            let are_null: String =
                empty.iter().map(|&position| format!("{} IS NULL AND ", db_table.quoted(&[by[position]]))).collect();
            let names = db_table.quoted(&given.iter().map(|&position| by[position]).collect::<Vec<_>>());
            let values =
                given.iter().map(|&position| value(dialect, &columns, position)).collect::<Vec<_>>().join(", ");
            let sql = |v: &str| match given.len() {
                0 => format!("DELETE FROM {table} WHERE {are_null}EXISTS (SELECT 1 FROM {v})"),
                _ => format!("DELETE FROM {table} WHERE {are_null}({names}) IN (SELECT {values} FROM {v})"),
            };
            deleted += self.change(&sql, ValueBatch { columns: &columns, cells: &cells })?;
        }
        Ok(deleted)
    }

    /// Refreshes the planner's statistics on the columns that rows are found by.
    pub fn analyze(&mut self, db_table: &TableInfo, columns: &[ColumnId]) -> DbResult<()> {
        let table = self.dialect().quote_table(&db_table.name);
        self.execute(&match self.dialect() {
            Dialect::Sqlite => format!("PRAGMA analysis_limit = 1000; ANALYZE {table}"),
            Dialect::Postgres => format!("ANALYZE (SKIP_LOCKED) {table} ({})", db_table.quoted(columns)),
        })
    }

    fn change(&mut self, sql: SqlTemplate<'_>, batch: ValueBatch<'_>) -> DbResult<usize> {
        match &mut self.backend {
            RawConnection::Sqlite(connection) => sqlite::execute(connection, sql, batch),
            RawConnection::Postgres(connection) => postgres::execute(connection, sql, batch),
        }
    }
}

impl TableInfo {
    pub(super) fn pick(&self, columns: &[ColumnId]) -> Vec<&Column> {
        columns.iter().map(|&column| &self.columns[column]).collect()
    }
}

/// The positions of the probes, grouped by which of their parts are null.
fn by_nulls(lookup_keys: &Cells<'_>, width: usize) -> BTreeMap<Nulls, Vec<usize>> {
    let mut groups: BTreeMap<Nulls, Vec<usize>> = BTreeMap::new();
    for (position, lookup_key) in lookup_keys.chunks(width).enumerate() {
        groups.entry(lookup_key.iter().map(|value| value.is_null()).collect()).or_default().push(position);
    }
    groups
}

fn value(dialect: Dialect, columns: &[&Column], position: usize) -> String {
    match dialect {
        Dialect::Sqlite => format!("v.column{}", position + 1),
        Dialect::Postgres => format!("v.column{}::{}", position + 1, columns[position].cast),
    }
}

fn condition(dialect: Dialect, columns: &[&Column], nulls: &[bool]) -> String {
    let part = |(position, &is_null): (usize, &bool)| match quote(&columns[position].name) {
        name if is_null => format!("t.{name} IS NULL"),
        name => format!("t.{name} = {}", value(dialect, columns, position)),
    };
    nulls.iter().enumerate().map(part).collect::<Vec<_>>().join(" AND ")
}
