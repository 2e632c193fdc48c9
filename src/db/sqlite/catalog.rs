//! Reads the catalogue of SQLite.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use diesel::{QueryResult, SqliteConnection};

use super::Sqlite;
use super::statement::Statement;
use crate::db::Collation;
use crate::db::backend::Backend;
use crate::db::batch::ValueBatch;
use crate::db::table_info::{ForeignKey, IncomingForeignKey, Index};
use crate::db::{Column, TableInfo};
use crate::descriptor::TableName;
use crate::model::{ColumnLimits, Kind, Value};

const INCOMING_FOREIGN_KEYS: &str = r#"
    SELECT name, id, on_delete, "from", "to" FROM sqlite_schema, pragma_foreign_key_list(name)
    WHERE type = 'table' AND "table" = ? COLLATE NOCASE AND on_delete IN ('CASCADE', 'SET NULL')
    ORDER BY name, id, seq"#;

pub fn table_info(connection: &mut SqliteConnection, table: &TableName) -> QueryResult<Option<TableInfo>> {
    let name = &table_name(table);
    let objects =
        texts(connection, "SELECT type, lower(sql) FROM sqlite_schema WHERE tbl_name = ? COLLATE NOCASE", name)?;
    let has = |kind: &str| objects.iter().any(|[found, _]| found == kind);
    if !has("table") && !has("view") {
        return Ok(None);
    }
    let mentions = |word: &str| objects.iter().any(|[kind, sql]| kind == "table" && sql.contains(word));
    let has_conflict_clause = |sql: &str| {
        let words: Vec<&str> =
            sql.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
        words
            .windows(2)
            .any(|pair| pair[0] == "conflict" && ["replace", "ignore", "rollback", "fail"].contains(&pair[1]))
    };
    let mut db_table = TableInfo {
        has_triggers: has("trigger"),
        is_view: has("view"),
        is_rewritten: has("view"),
        resolves_conflicts: objects.iter().any(|[kind, sql]| kind == "table" && has_conflict_clause(sql)),
        row_position: (has("table") && !mentions("without")).then(|| column("_rowid_", "integer")),
        ..TableInfo::new(table.clone())
    };
    let sql = r#"SELECT name, type, "notnull", dflt_value, pk, hidden FROM pragma_table_xinfo(?)"#;
    let mut key_parts = BTreeMap::new();
    for [name, type_name, not_null, default, key, hidden] in texts(connection, sql, name)? {
        key_parts.extend(key.parse::<NonZeroU32>().map(|position| (position, db_table.columns.len())));
        db_table.columns.push(Column {
            not_null: not_null == "1",
            default: Some(default).filter(|default| !default.is_empty()),
            is_generated: hidden != "0",
            is_read_only: hidden != "0",
            is_computed: hidden != "0",
            ..column(&name, &type_name)
        });
    }
    db_table.primary_key = key_parts.into_values().collect();
    if mentions("collate") || db_table.is_view {
        for column in &mut db_table.columns {
            if has_loose_collation(connection, name, &column.name) {
                column.collation = Collation::Other;
            }
        }
    }
    add_indexes(connection, name, &mut db_table)?;
    let sql = r#"SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq"#;
    for parts in texts::<4>(connection, sql, name)?.chunk_by(|a, b| a[0] == b[0]) {
        let columns = parts.iter().filter_map(|[_, _, column, _]| db_table.column(column)).collect();
        db_table.foreign_keys.push(ForeignKey {
            name: String::new(),
            columns,
            target: TableName { schema: None, name: parts[0][1].clone() },
            target_columns: parts.iter().map(|[.., to]| Some(to.clone()).filter(|to| !to.is_empty())).collect(),
            is_verifiable: true,
        });
    }
    for parts in texts::<5>(connection, INCOMING_FOREIGN_KEYS, name)?.chunk_by(|a, b| a[..2] == b[..2]) {
        let [referrer, _, action, ..] = &parts[0];
        let targets = parts.iter().enumerate().map(|(position, [.., target])| match &**target {
            "" => db_table.primary_key.get(position).copied(),
            name => db_table.column(name),
        });
        let Some(target_columns) = targets.collect() else { continue };
        db_table.incoming_foreign_keys.push(IncomingForeignKey {
            referrer: TableName { schema: None, name: referrer.clone() },
            columns: parts.iter().map(|[.., column, _]| column.clone()).collect(),
            target_columns,
            cascades: action == "CASCADE",
        });
    }
    Ok(Some(db_table))
}

/// No pragma tells a column's collation, but a UNION compares by that of its first part. One that impex lacks fails.
fn has_loose_collation(connection: &mut SqliteConnection, table: &str, column: &str) -> bool {
    let (table, column) = (Sqlite.quote(table), Sqlite.quote(column));
    let sql = format!("SELECT {column} FROM {table} WHERE false UNION SELECT ? UNION SELECT 'A' UNION SELECT 'a '");
    !texts::<1>(connection, &sql, "a").is_ok_and(|distinct| distinct.len() == 3)
}

pub fn index_names(connection: &mut SqliteConnection) -> QueryResult<Vec<String>> {
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'index' AND name LIKE ?";
    Ok(texts::<1>(connection, sql, "impex%")?.into_flattened())
}

/// Whether some trigger's statements hold this text.
pub fn is_in_trigger(connection: &mut SqliteConnection, text: &str) -> bool {
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'trigger' AND instr(sql, quote(?))";
    texts::<1>(connection, sql, text).is_ok_and(|triggers| !triggers.is_empty())
}

fn add_indexes(connection: &mut SqliteConnection, table: &str, db_table: &mut TableInfo) -> QueryResult<()> {
    let mut has_key_index = false;
    let sql = r#"SELECT name, "unique", partial, origin FROM pragma_index_list(?)"#;
    for [name, unique, partial, origin] in texts(connection, sql, table)? {
        let mut columns = Vec::new();
        for [column, collation] in texts(connection, "SELECT name, coll FROM pragma_index_xinfo(?) WHERE key", &name)? {
            let column = db_table.column(&column);
            if let Some(column) = column.filter(|_| unique == "1" && !collation.eq_ignore_ascii_case("binary")) {
                db_table.columns[column].collation = Collation::Other;
            }
            columns.push(column);
        }
        let columns = columns.into_iter().collect::<Option<_>>().unwrap_or_default();
        db_table.indexes.push(Index { name, columns, is_unique: unique == "1", is_partial: partial == "1" });
        has_key_index |= origin == "pk";
    }
    // A primary key without an index is the rowid.
    if let (&[rowid], false) = (db_table.primary_key.as_slice(), has_key_index) {
        db_table.columns[rowid].is_generated = true;
        db_table.columns[rowid].counts_up = true;
        db_table.indexes.push(Index { name: "rowid".into(), columns: vec![rowid], is_unique: true, is_partial: false });
    }
    Ok(())
}

/// What a declared type holds, by SQLite's rules of affinity and then by its name.
fn storage(type_name: &str) -> (Option<Kind>, ColumnLimits) {
    let has = |parts: &[&str]| parts.iter().any(|part| type_name.contains(part));
    let numeric =
        ColumnLimits { float_bits: Some(64), integer_bits: Some(64), retypes_text: true, ..ColumnLimits::default() };
    match () {
        () if has(&["int"]) => (Some(Kind::Integer), numeric),
        () if has(&["char", "clob", "text"]) => (Some(Kind::Text), ColumnLimits::default()),
        () if has(&["blob"]) || type_name.is_empty() || type_name == "any" => (None, ColumnLimits::default()),
        () if has(&["real", "floa", "doub"]) => (Some(Kind::Float), ColumnLimits { integer_bits: None, ..numeric }),
        () if has(&["bool"]) => (Some(Kind::Boolean), numeric),
        () if has(&["datetime", "timestamp"]) => (Some(Kind::Timestamp), numeric),
        () if has(&["date"]) => (Some(Kind::Date), numeric),
        () if has(&["num", "dec", "money"]) => (Some(Kind::Decimal), numeric),
        () => (None, numeric),
    }
}

/// The rows of a query with one parameter. Null is empty.
fn texts<const N: usize>(
    connection: &mut SqliteConnection,
    sql: &str,
    parameter: &str,
) -> QueryResult<Vec<[String; N]>> {
    let batch = ValueBatch { columns: &[&column("", "text")], cells: &[&Value::from(parameter)] };
    let mut rows = Vec::new();
    Statement { sql, batch, is_cached: true }.each_row(connection, |row| {
        rows.push(std::array::from_fn(|index| row(index, Some(Kind::Text)).to_string()));
        true
    })?;
    Ok(rows)
}

pub fn column(name: &str, type_name: &str) -> Column {
    Column::new(name, type_name, storage)
}

/// SQLite has no schemas, so one is part of the name.
pub fn table_name(table: &TableName) -> String {
    if table.schema.as_deref() == Some("main") { table.name.clone() } else { table.to_string() }
}
