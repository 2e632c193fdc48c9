//! A dry run works on a scratch database, into which each row is copied when it is first touched.
//!
//! Later records thus see what earlier ones would have done, the original is only read, and memory stays flat.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::{Cells, Column, ColumnId, Connection, Dialect, TableInfo, quote};
use crate::common::DbResult;
use crate::descriptor::TableName;
use crate::model::{Kind, Value};

/// New ids start here, above any that the original can have given out.
const FIRST_ID: i64 = 1 << 62;

/// Whether it is the id of a row that only the scratch database has.
pub fn is_made_up(value: &Value) -> bool {
    matches!(value, Value::Integer(id) if (FIRST_ID..FIRST_ID + (1 << 40)).contains(id))
}

/// Creates an empty stand-in for each table, with an index on each list of columns that rows are found by.
pub fn create_overlay<'a>(
    scratch: &mut Connection,
    tables: impl Iterator<Item = (&'a TableInfo, Option<ColumnId>, Vec<&'a [ColumnId]>)>,
) -> DbResult<()> {
    scratch.execute("CREATE TABLE impex_pulled (high, low, PRIMARY KEY (high, low)) WITHOUT ROWID")?;
    for (number, (db_table, id, searches)) in tables.enumerate() {
        let counts = id.is_some_and(|id| db_table.columns[id].kind == Kind::Integer);
        let define = |(position, column): (ColumnId, &Column)| {
            let rest = match (id == Some(position), counts) {
                (true, true) => Dialect::Sqlite.id_definition(),
                (true, false) => "DEFAULT (hex(randomblob(16)))",
                (false, _) if column.folds => "COLLATE NOCASE",
                (false, _) => "",
            };
            format!("{} {rest}", quote(&column.name))
        };
        let table = Dialect::Sqlite.quote_table(&db_table.name);
        let columns: Vec<String> = db_table.columns.iter().enumerate().map(define).collect();
        scratch.execute(&format!("CREATE TABLE {table} ({})", columns.join(", ")))?;
        if let Some(id) = id.filter(|_| counts) {
            let id = db_table.quoted(&[id]);
            scratch.execute(&format!("INSERT INTO {table} ({id}) VALUES ({FIRST_ID}); DELETE FROM {table}"))?;
        }
        for (position, by) in searches.iter().enumerate().filter(|(_, by)| !by.is_empty()) {
            scratch.execute(&format!("CREATE INDEX impex_{number}_{position} ON {table} ({})", db_table.quoted(by)))?;
        }
    }
    Ok(())
}

/// Copies the matching rows, but for those that were copied before and may have been changed or deleted since.
pub(super) fn copy_on_access(
    original: &mut Connection,
    scratch: &mut Connection,
    db_table: &TableInfo,
    by: &[ColumnId],
    lookup_keys: &Cells<'_>,
) -> DbResult<()> {
    let mut distinct: Vec<&Cells<'_>> =
        lookup_keys.chunks(by.len()).filter(|lookup_key| !lookup_key.iter().any(|value| is_made_up(value))).collect();
    distinct.sort_unstable();
    distinct.dedup();
    let columns: Vec<ColumnId> =
        (0..db_table.columns.len()).filter(|&column| !db_table.columns[column].is_new).collect();
    let mut rows = Vec::new();
    if by.iter().all(|column| columns.contains(column)) {
        original.fetch(db_table, by, &distinct.concat(), &columns, &mut |_, row| rows.push(row))?;
    }
    // Not every table has an identity, but the original stands still, so a row is known by its values.
    let print = |row: &Vec<Value>| {
        [1, 2].map(|seed| Value::Integer(FixedState::with_seed(seed).hash_one((&db_table.name, row)) as i64))
    };
    let prints: Vec<[Value; 2]> = rows.iter().map(print).collect();
    let mut pulled = TableInfo::new(TableName::parse("impex_pulled"));
    pulled.columns = ["high", "low"].map(|name| Column::declared(name, "integer", Dialect::Sqlite)).into();
    let mut is_fresh = vec![true; rows.len()];
    scratch.fetch(&pulled, &[0, 1], &prints.iter().flatten().collect::<Vec<_>>(), &[], &mut |row, _| {
        is_fresh[row] = false
    })?;
    let fresh = || rows.iter().zip(&prints).zip(&is_fresh).filter(|(_, is_fresh)| **is_fresh).map(|(pair, _)| pair);
    scratch.insert(db_table, &columns, &fresh().flat_map(|(row, _)| row).collect::<Vec<_>>())?;
    let mut prints: Vec<&[Value; 2]> = fresh().map(|(_, print)| print).collect();
    prints.sort_unstable();
    prints.dedup();
    scratch.insert(&pulled, &[0, 1], &prints.into_iter().flatten().collect::<Vec<_>>()).map(drop)
}
