//! Reads `information_schema`.

use mysql::prelude::Queryable;

use super::Mysql;
use super::client::Client;
use super::column_type::{self, ColumnType};
use super::ddl::NULL_KEY;
use super::error::{NO_SUCH_TABLE, classify};
use super::statement::literal;
use crate::common::{DbError, DbResult};
use crate::db::backend::Backend;
use crate::db::table_info::{ForeignKey, IncomingForeignKey, Index};
use crate::db::{Collation, Column, TableInfo};
use crate::descriptor::TableName;
use crate::model::{Kind, Repertoire};

/// The collations without rules for a language, by what follows the character set in their names.
const ACCENT_INSENSITIVE: [&str; 10] = [
    "general_ci",
    "general_nopad_ci",
    "unicode_ci",
    "unicode_nopad_ci",
    "unicode_520_ci",
    "unicode_520_nopad_ci",
    "0900_ai_ci",
    "uca1400_ai_ci",
    "uca1400_nopad_ai_ci",
    "swedish_ci",
];

/// The names of a table as literals. With both in a query, MariaDB opens that table alone.
struct Names {
    schema: String,
    table: String,
}

impl Names {
    fn of(client: &Client, table: &TableName) -> Self {
        let TableName { schema, name } = qualify(client, table);
        Self { schema: literal(&schema.unwrap_or_default()), table: literal(&name) }
    }

    fn filter(&self) -> String {
        format!("table_schema = {} AND table_name = {}", self.schema, self.table)
    }
}

/// A schema is a database here.
pub fn qualify(client: &Client, table: &TableName) -> TableName {
    let fold = |name: &str| if client.server.lowers_table_names { name.to_lowercase() } else { name.into() };
    TableName { schema: Some(fold(table.schema.as_ref().unwrap_or(&client.server.database))), name: fold(&table.name) }
}

pub fn has_table(client: &mut Client, table: &TableName) -> DbResult<bool> {
    let filter = Names::of(client, table).filter();
    Ok(!client.text(&format!("SELECT table_name FROM information_schema.tables WHERE {filter}"))?.is_empty())
}

pub fn lacks_schema(client: &mut Client, schema: &str) -> DbResult<bool> {
    let sql = format!("SELECT schema_name FROM information_schema.schemata WHERE schema_name = {}", literal(schema));
    Ok(client.text(&sql)?.is_empty())
}

pub fn table_info(client: &mut Client, table: &TableName) -> DbResult<Option<TableInfo>> {
    let names = Names::of(client, table);
    let sql = format!(
        "SELECT table_type, t.engine, transactions
         FROM information_schema.tables AS t LEFT JOIN information_schema.engines AS e ON e.engine = t.engine WHERE {}",
        names.filter()
    );
    let Some([table_type, engine, transactions]) = client.texts(&sql)?.pop() else { return Ok(None) };
    let is_view = table_type.as_deref() == Some("VIEW");
    let triggers = format!(
        "SELECT trigger_name FROM information_schema.triggers
         WHERE event_object_schema = {} AND event_object_table = {} LIMIT 1",
        names.schema, names.table
    );
    let engine = match is_view {
        true => engine_behind_view(client, &names)?,
        false => engine.filter(|_| transactions.as_deref() != Some("YES")),
    };
    let mut db_table = TableInfo {
        columns: columns(client, &names)?,
        has_triggers: !client.text(&triggers)?.is_empty(),
        is_view,
        is_rewritten: is_view,
        engine_without_transactions: engine,
        ..TableInfo::new(table.clone())
    };
    if !is_view {
        db_table.row_version = Some(row_version(&db_table.columns));
        add_indexes(client, &names, &mut db_table)?;
        // InnoDB keeps its rows in the order of their primary key.
        if let [id] = *db_table.primary_key {
            db_table.row_position = Some(db_table.columns[id].clone()).filter(|id| id.kind == Kind::Integer);
        }
        add_foreign_keys(client, &names, &mut db_table)?;
        add_incoming_foreign_keys(client, &names, &mut db_table)?;
    }
    Ok(Some(db_table))
}

/// Of a table without transactions, if the view reads no other. Both servers spell a table in it with its database.
fn engine_behind_view(client: &mut Client, names: &Names) -> DbResult<Option<String>> {
    let definition =
        client.text(&format!("SELECT view_definition FROM information_schema.views WHERE {}", names.filter()))?;
    let sql = format!(
        "SELECT t.engine, transactions
         FROM information_schema.tables AS t LEFT JOIN information_schema.engines AS e ON e.engine = t.engine
         WHERE table_schema = {} AND INSTR({}, CONCAT('`', table_schema, '`.`', table_name, '`'))",
        names.schema,
        literal(&definition)
    );
    Ok(match &*client.texts(&sql)? {
        [[engine, transactions]] if transactions.as_deref() == Some("NO") => engine.clone(),
        _ => None,
    })
}

/// InnoDB shows no version of a row, so a checksum of its values stands in.
fn row_version(columns: &[Column]) -> Column {
    let checksum = |column: &Column| {
        let value = Mysql.selected(&format!("t.{}", Mysql.quote(&column.name)), column);
        let is_text = matches!(ColumnType::of(column), ColumnType::Text);
        format!(", IFNULL(CRC32({}), '')", if is_text { value } else { format!("CAST({value} AS BINARY)") })
    };
    let checksums: String = columns.iter().filter(|column| !column.is_computed).map(checksum).collect();
    Column { expression: Some(format!("CRC32(CONCAT_WS(','{checksums}))")), ..column_type::column("", "bigint") }
}

fn columns(client: &mut Client, names: &Names) -> DbResult<Vec<Column>> {
    let sql = format!(
        "SELECT column_name, column_type, is_nullable, lower(extra), collation_name, character_octet_length, column_default
         FROM information_schema.columns WHERE {} AND column_name <> '{NULL_KEY}' ORDER BY ordinal_position",
        names.filter()
    );
    let mut columns = Vec::new();
    for [described @ .., default] in client.texts::<7>(&sql)? {
        let [name, type_name, is_nullable, extra, collation, bytes] = described.map(Option::unwrap_or_default);
        let mut column = column_type::column(&name, &type_name);
        if !collation.is_empty() {
            set_collation(&mut column, collation, bytes.parse().ok());
        }
        let is_computed = extra.contains(" generated");
        let counts_up = extra.contains("auto_increment");
        // MariaDB gives a default as SQL, and MySQL only one that is an expression.
        let is_sql = client.server.is_mariadb || extra.contains("default_generated");
        columns.push(Column {
            not_null: is_nullable == "NO",
            default: default.and_then(|default| default_sql(&column, default, is_sql)),
            is_generated: counts_up || is_computed,
            counts_up,
            is_read_only: is_computed,
            is_computed,
            changes_on_update: extra.contains("on update"),
            ..column
        });
    }
    Ok(columns)
}

fn set_collation(column: &mut Column, name: String, max_bytes: Option<usize>) {
    let (character_set, rules) = name.split_once('_').unwrap_or((&name, ""));
    column.collation = match rules {
        "nopad_bin" | "0900_bin" => Collation::Exact,
        "bin" | "general_cs" | "0900_as_cs" | "uca1400_as_cs" => Collation::CaseSensitive,
        // Only latin1's keeps all letters of ASCII apart for sure.
        "swedish_ci" if character_set != "latin1" => Collation::Other,
        _ if ACCENT_INSENSITIVE.contains(&rules) => Collation::AccentInsensitive,
        _ => Collation::Other,
    };
    column.limits.repertoire = match character_set {
        "utf8" | "utf8mb3" | "ucs2" => Repertoire::BasicPlane,
        "latin1" => Repertoire::Windows1252,
        "ascii" => Repertoire::Ascii,
        _ => Repertoire::Unicode,
    };
    if column.base_type.ends_with("text") && character_set.starts_with("utf8") {
        column.limits.max_bytes = max_bytes;
    }
    column.collation_name = Some(name);
}

/// What the catalogue may have escaped, or replaced by a question mark, is left to the server.
fn default_sql(column: &Column, default: String, is_sql: bool) -> Option<String> {
    let column_type = ColumnType::of(column);
    let is_binary = matches!(column_type, ColumnType::Bytes { .. } | ColumnType::Uuid { is_binary: true });
    let bits = default.strip_prefix("b'").and_then(|bits| u64::from_str_radix(bits.trim_end_matches('\''), 2).ok());
    match bits {
        _ if is_sql && default == "NULL" => None,
        Some(number) if matches!(column_type, ColumnType::Bits) => Some(number.to_string()),
        _ if is_binary || default.contains(['\\', '?']) => Some(format!("DEFAULT({})", Mysql.quote(&column.name))),
        _ if is_sql || matches!(column.storage, Some(Kind::Integer | Kind::Decimal | Kind::Float)) => Some(default),
        _ => Some(literal(&default)),
    }
}

fn add_indexes(client: &mut Client, names: &Names, db_table: &mut TableInfo) -> DbResult<()> {
    let is_usable = if client.server.is_mariadb { "ignored = 'NO'" } else { "is_visible = 'YES'" };
    let sql = format!(
        "SELECT index_name, non_unique, index_type = 'BTREE' AND {is_usable}, column_name, sub_part
         FROM information_schema.statistics WHERE {} ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index",
        names.filter()
    );
    let rows: Vec<[String; 5]> =
        client.texts(&sql)?.into_iter().map(|row| row.map(Option::unwrap_or_default)).collect();
    for parts in rows.chunk_by(|a, b| a[0] == b[0]) {
        let [name, non_unique, is_usable, ..] = &parts[0];
        let found: Option<Vec<_>> = parts.iter().map(|[.., column, _]| db_table.column(column)).collect();
        let columns = found.filter(|_| is_usable == "1").unwrap_or_default();
        if name == "PRIMARY" {
            db_table.primary_key.clone_from(&columns);
        }
        let mut index = Index { name: name.clone(), columns, is_unique: non_unique == "0", is_partial: false };
        // One on the start of a text finds rows by that column, and refuses them as one on an expression would.
        if index.is_unique && !name.starts_with("impex_") && parts.iter().any(|[.., prefix]| !prefix.is_empty()) {
            db_table.indexes.push(Index { columns: Vec::new(), ..index.clone() });
            index.is_unique = false;
        }
        db_table.indexes.push(index);
    }
    Ok(())
}

fn add_foreign_keys(client: &mut Client, names: &Names, db_table: &mut TableInfo) -> DbResult<()> {
    let sql = format!(
        "SELECT constraint_name, referenced_table_schema, referenced_table_name, column_name, referenced_column_name
         FROM information_schema.key_column_usage WHERE {} AND referenced_table_name IS NOT NULL
         ORDER BY constraint_name, ordinal_position",
        names.filter()
    );
    let rows: Vec<[String; 5]> =
        client.texts(&sql)?.into_iter().map(|row| row.map(Option::unwrap_or_default)).collect();
    for parts in rows.chunk_by(|a, b| a[0] == b[0]) {
        let [name, schema, target, ..] = parts[0].clone();
        let target =
            TableName { schema: Some(schema).filter(|schema| *schema != client.server.database), name: target };
        db_table.foreign_keys.push(ForeignKey {
            name,
            columns: parts.iter().filter_map(|[.., column, _]| db_table.column(column)).collect(),
            target_columns: Some(parts.iter().map(|[.., column]| column.clone()).collect()),
            is_verifiable: is_readable(client, &target)?,
            target,
        });
    }
    Ok(())
}

/// On MariaDB only those within the table's own database: to find others, it would open every table of the server.
fn add_incoming_foreign_keys(client: &mut Client, names: &Names, db_table: &mut TableInfo) -> DbResult<()> {
    let Names { schema, table } = names;
    let nearby = if client.server.is_mariadb { format!("AND constraint_schema = {schema}") } else { String::new() };
    let sql = format!(
        "SELECT constraint_schema, table_name, constraint_name, delete_rule, referenced_table_name
         FROM information_schema.referential_constraints
         WHERE unique_constraint_schema = {schema} AND referenced_table_name = {table} {nearby}
            AND delete_rule IN ('CASCADE', 'SET NULL') ORDER BY table_name, constraint_name"
    );
    for row in client.texts(&sql)? {
        let [own_schema, name, constraint, rule, target] = row.map(Option::unwrap_or_default);
        let is_nearby = literal(&own_schema) == *schema;
        let referrer =
            TableName { schema: if is_nearby { db_table.name.schema.clone() } else { Some(own_schema) }, name };
        let sql = format!(
            "SELECT column_name, referenced_column_name FROM information_schema.key_column_usage
             WHERE {} AND constraint_name = {} AND referenced_table_name IS NOT NULL ORDER BY ordinal_position",
            Names::of(client, &referrer).filter(),
            literal(&constraint)
        );
        let parts: Vec<[String; 2]> =
            client.texts(&sql)?.into_iter().map(|row| row.map(Option::unwrap_or_default)).collect();
        let Some(target_columns) = parts.iter().map(|[_, target]| db_table.column(target)).collect() else { continue };
        // MariaDB's catalogue compares names without their case.
        let is_this_table = client.server.lowers_table_names || literal(&target) == *table;
        if is_this_table && !parts.is_empty() && is_readable(client, &referrer)? {
            let columns = parts.into_iter().map(|[column, _]| column).collect();
            let cascades = rule == "CASCADE";
            db_table.incoming_foreign_keys.push(IncomingForeignKey { referrer, columns, target_columns, cascades });
        }
    }
    Ok(())
}

/// Rights may come through roles, which the catalogue does not resolve. Preparing keeps no lock on the table.
fn is_readable(client: &mut Client, table: &TableName) -> DbResult<bool> {
    match client.conn.prep(format!("SELECT * FROM {}", Mysql.quote_table(table))) {
        Ok(statement) => client.conn.close(statement).map(|()| true).map_err(classify),
        Err(mysql::Error::MySqlError(error)) if error.code == NO_SUCH_TABLE => Ok(false),
        Err(error) => match classify(error) {
            DbError::Denied(_) => Ok(false),
            other => Err(other),
        },
    }
}
