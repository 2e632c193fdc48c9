//! A dry run works on a scratch database, into which each row is copied when it is first touched.
//!
//! Later records thus see what earlier ones would have done, the original is only read, and memory stays flat.
//! The scratch database is a SQLite file, whatever the original is.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;

use super::backend::Connection;
use super::batch::{Cells, InsertMethod, ValueBatch};
use super::table_info::{Column, ColumnId, TableInfo};
use crate::common::DbResult;
use crate::descriptor::TableName;
use crate::model::{Kind, Value};

/// New ids start here, above any that the original can have given out.
const FIRST_ID: i64 = 1 << 62;

/// The fingerprints of the rows that have been copied.
const COPIED: &str = "impex_copied";

/// A table, and how its rows are found.
pub struct OverlayTable<'a> {
    pub db_table: &'a TableInfo,
    pub generated_id: Option<ColumnId>,
    pub indexes: Vec<&'a [ColumnId]>,
}

/// Whether it is the id of a row that only the scratch database has.
pub fn is_placeholder_id(value: &Value) -> bool {
    matches!(value, Value::Integer(id) if (FIRST_ID..FIRST_ID + (1 << 40)).contains(id))
}

/// Creates an empty stand-in for each table.
pub fn create_overlay<'a>(
    scratch: &mut dyn Connection,
    tables: impl Iterator<Item = OverlayTable<'a>>,
) -> DbResult<()> {
    let backend = scratch.backend();
    scratch
        .execute(&format!("CREATE TABLE {COPIED} (part, high, low, PRIMARY KEY (part, high, low)) WITHOUT ROWID"))?;
    for (number, OverlayTable { db_table, generated_id, indexes }) in tables.enumerate() {
        let integer_id = generated_id.filter(|&id| db_table.columns[id].kind == Kind::Integer);
        let define = |(id, column): (ColumnId, &Column)| {
            let definition = match Some(id) {
                id if id == integer_id => backend.id_definition(),
                id if id == generated_id => "DEFAULT (hex(randomblob(16)))",
                _ => &format!("COLLATE {}", column.collation.on_scratch()),
            };
            format!("{} {definition}", backend.quote(&column.name))
        };
        let table = backend.quote_table(&db_table.name);
        let columns: Vec<String> = db_table.columns.iter().enumerate().map(define).collect();
        scratch.execute(&format!("CREATE TABLE {table} ({})", columns.join(", ")))?;
        if let Some(id) = integer_id {
            let id = backend.quote_columns(db_table, &[id]);
            scratch.execute(&format!("INSERT INTO {table} ({id}) VALUES ({FIRST_ID}); DELETE FROM {table}"))?;
        }
        for (position, columns) in indexes.iter().enumerate().filter(|(_, columns)| !columns.is_empty()) {
            let columns = backend.quote_columns(db_table, columns);
            scratch.execute(&format!("CREATE INDEX impex_{number}_{position} ON {table} ({columns})"))?;
        }
    }
    Ok(())
}

/// Copies the matching rows, but for those that were copied before and may have been changed or deleted since.
pub(super) fn copy_on_access(
    original: &mut dyn Connection,
    scratch: &mut dyn Connection,
    table: &TableInfo,
    by: &[ColumnId],
    keys: &Cells<'_>,
) -> DbResult<()> {
    let columns: Vec<ColumnId> = (0..table.columns.len()).filter(|&column| !table.columns[column].is_new).collect();
    if !by.iter().all(|column| columns.contains(column)) {
        return Ok(());
    }
    let mut keys: Vec<&Cells<'_>> = keys.chunks(by.len()).collect();
    keys.retain(|key| !key.iter().any(|value| is_placeholder_id(value)));
    keys.sort_unstable();
    keys.dedup();
    let mut rows = Vec::new();
    original.fetch(table, by, &keys.concat(), &columns, &mut |_, row| rows.push(row))?;

    // Others may change a row between two reads, so only one without a key is known by its values.
    let unique = table.indexes.iter().filter(|index| index.is_unique && !index.is_partial).map(|index| &index.columns);
    let positions = |key: &Vec<ColumnId>| key.iter().map(|part| columns.binary_search(part).ok()).collect();
    let row_keys: Vec<Vec<usize>> = [&table.primary_key].into_iter().chain(unique).filter_map(positions).collect();
    // A part of its key comes first, so that a run in key order adds fingerprints in order.
    let key_part = table.natural_key().last().and_then(|last| columns.iter().position(|column| column == last));
    let fingerprint = |row: &Vec<Value>| {
        let part =
            key_part.map(|position| &row[position]).filter(|part| matches!(part, Value::Text(_) | Value::Integer(_)));
        let key = row_keys.iter().find(|key| !key.is_empty() && key.iter().all(|&part| !row[part].is_null()));
        let hash = |seed| {
            let mut hasher = FixedState::with_seed(seed).build_hasher();
            (&table.name, key).hash(&mut hasher);
            match key {
                Some(key) => key.iter().for_each(|&part| row[part].hash(&mut hasher)),
                None => row.hash(&mut hasher),
            }
            Value::Integer(hasher.finish() as i64)
        };
        [part.cloned().unwrap_or(Value::Integer(0)), hash(1), hash(2)]
    };
    let fingerprints: Vec<[Value; 3]> = rows.iter().map(fingerprint).collect();
    let mut copied = TableInfo::new(TableName::parse(COPIED));
    copied.columns = ["part", "high", "low"].map(|name| scratch.backend().column(name, "integer")).into();
    let mut was_copied = vec![false; rows.len()];
    let cells: Vec<&Value> = fingerprints.iter().flatten().collect();
    scratch.fetch(&copied, &[0, 1, 2], &cells, &[], &mut |row, _| was_copied[row] = true)?;

    let mut fresh: Vec<usize> = (0..rows.len()).filter(|&row| !was_copied[row]).collect();
    let cells: Vec<&Value> = fresh.iter().flat_map(|&row| &rows[row]).collect();
    scratch.insert_batch(table, ValueBatch { columns: &table.pick(&columns), cells: &cells }, InsertMethod::Insert)?;
    fresh.sort_unstable_by_key(|&row| &fingerprints[row]);
    fresh.dedup_by_key(|row| &fingerprints[*row]);
    let cells: Vec<&Value> = fresh.iter().flat_map(|&row| &fingerprints[row]).collect();
    scratch.insert_batch(
        &copied,
        ValueBatch { columns: &copied.pick(&[0, 1, 2]), cells: &cells },
        InsertMethod::Insert,
    )?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::db::{Access, Address, Database, introspect};

    #[test]
    fn a_row_that_another_writer_changes_is_copied_once() {
        let folder = tempfile::tempdir().unwrap();
        let open = |name: &str| Database::open(&Address::file(folder.path().join(name)), Access::Write).unwrap();
        let execute = |sql: &str| open("shop").transaction(|tx| tx.connection.execute(sql)).unwrap();
        execute("CREATE TABLE item (id integer PRIMARY KEY, visits integer); INSERT INTO item VALUES (1, 0)");
        let schema = open("shop").read(|c| introspect(c, &[TableName::parse("item")], Vec::new())).unwrap();
        let db_table = &schema.db_tables[0];
        let scratch = open("scratch").overlaying(Some(open("shop")));
        let tables = || [OverlayTable { db_table, generated_id: Some(0), indexes: Vec::new() }].into_iter();
        scratch.transaction(|tx| create_overlay(tx.connection, tables())).unwrap();
        for _ in 0..2 {
            let found = scratch.fetch(db_table, &[0], &[&Value::Integer(1)], &[1]).unwrap();
            assert_eq!(found, [(0, vec![Value::Integer(0)])]);
            execute("UPDATE item SET visits = visits + 1");
        }
    }
}
