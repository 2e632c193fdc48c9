//! Reads the catalogue of PostgreSQL.

use diesel::connection::DefaultLoadingMode;
use diesel::{PgConnection, QueryResult};

use super::Postgres;
use super::statement::Statement;
use crate::db::backend::Backend;
use crate::db::batch::ValueBatch;
use crate::db::table_info::{ForeignKey, IncomingForeignKey, Index};
use crate::db::{Column, TableInfo};
use crate::descriptor::TableName;
use crate::model::{ColumnLimits, Kind, Value};

const SCHEMA: &str = "
    SELECT coalesce(
      (SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = to_regclass($1[1])),
      current_schema())::text";

/// A partition's own triggers count too.
const TABLE: &str = "
    SELECT (relkind = 'v')::text, (relkind = 'v' OR relrowsecurity OR relhasrules)::text,
        (relhasrules OR EXISTS (
            SELECT FROM pg_trigger WHERE NOT tgisinternal
                AND (tgrelid = c.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(c.oid)))))::text
    FROM pg_class c WHERE oid = to_regclass($1[1])";

/// A domain has the limits of the type that it is based on.
const COLUMNS: &str = "
    SELECT attname::text,
        CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END,
        format_type(CASE typtype WHEN 'd' THEN typbasetype ELSE atttypid END, -1),
        attnotnull::text, coalesce(pg_get_expr(adbin, adrelid), typdefault),
        (attidentity <> '' OR attgenerated <> '')::text, (attidentity = 'a')::text, (attgenerated <> '')::text,
        (NOT coalesce(collisdeterministic, true) OR typname = 'citext')::text
    FROM pg_attribute
        JOIN pg_type t ON t.oid = atttypid
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        LEFT JOIN pg_collation c ON c.oid = attcollation
    WHERE attrelid = to_regclass($1[1]) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/// One row for each column of each index. An exclusion constraint counts as unique, and as on an expression.
const INDEXES: &str = "
    SELECT relname::text, (indisunique OR indisexclusion)::text, (indpred IS NOT NULL OR NOT indisvalid)::text,
        indisprimary::text, attname::text
    FROM pg_index
        JOIN pg_class c ON c.oid = indexrelid
        CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY AS part(number, position)
        LEFT JOIN pg_attribute ON (attrelid, attnum) = (indrelid, number) AND NOT indisexclusion
    WHERE indrelid = to_regclass($1[1]) AND position <= indnkeyatts ORDER BY indexrelid, position";

const FOREIGN_KEYS: &str = "
    SELECT attname::text, relname::text
    FROM pg_constraint
        JOIN pg_class c ON c.oid = confrelid
        JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
    WHERE conrelid = to_regclass($1[1]) AND contype = 'f'";

/// Only those that the user could follow without the constraint's help.
const INCOMING_FOREIGN_KEYS: &str = "
    SELECT CASE WHEN NOT pg_table_is_visible(c.oid) THEN nspname::text END, relname::text, own.attname::text,
        target.attname::text, confdeltype::text
    FROM pg_constraint
        JOIN pg_class c ON c.oid = conrelid
        JOIN pg_namespace n ON n.oid = relnamespace
        JOIN pg_attribute own ON own.attrelid = conrelid AND ARRAY[own.attnum] = conkey
        JOIN pg_attribute target ON target.attrelid = confrelid AND ARRAY[target.attnum] = confkey
    WHERE confrelid = to_regclass($1[1]) AND confdeltype IN ('c', 'n') AND conparentid = 0
        AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
        AND has_table_privilege(c.oid, CASE confdeltype WHEN 'c' THEN 'DELETE' ELSE 'UPDATE' END)";

pub fn table_info(connection: &mut PgConnection, table: &TableName) -> QueryResult<Option<TableInfo>> {
    let name = &Postgres.quote_table(table);
    let Some(flags) = texts(connection, TABLE, name)?.pop() else { return Ok(None) };
    let [is_view, refuses_copy, has_triggers] = flags.map(|flag| flag == "true");
    let mut db_table = TableInfo { is_view, refuses_copy, has_triggers, ..TableInfo::new(table.clone()) };
    for [name, type_name, base_type, not_null, default, generated, always, computed, has_loose_collation] in
        texts(connection, COLUMNS, name)?
    {
        db_table.columns.push(Column {
            base_type,
            not_null: not_null == "true",
            default: Some(default).filter(|default| !default.is_empty()),
            is_generated: generated == "true",
            is_read_only: always == "true" || computed == "true",
            is_computed: computed == "true",
            has_loose_collation: has_loose_collation == "true",
            ..column(&name, &type_name)
        });
    }
    for parts in texts::<5>(connection, INDEXES, name)?.chunk_by(|a, b| a[0] == b[0]) {
        let [name, unique, partial, primary, _] = &parts[0];
        let columns: Vec<_> =
            parts.iter().map(|[.., column]| db_table.column(column)).collect::<Option<_>>().unwrap_or_default();
        if primary == "true" {
            db_table.primary_key.clone_from(&columns);
        }
        db_table.indexes.push(Index {
            name: name.clone(),
            columns,
            is_unique: unique == "true",
            is_partial: partial == "true",
        });
    }
    for [column, target] in texts(connection, FOREIGN_KEYS, name)? {
        db_table.foreign_keys.extend(db_table.column(&column).map(|column| ForeignKey { column, target }));
    }
    for [schema, referrer, column, target, action] in texts(connection, INCOMING_FOREIGN_KEYS, name)? {
        let referrer = TableName { schema: Some(schema).filter(|schema| !schema.is_empty()), name: referrer };
        let target = db_table.column(&target);
        db_table.incoming_foreign_keys.extend(target.map(|target| IncomingForeignKey {
            referrer,
            column,
            target,
            cascades: action == "c",
        }));
    }
    Ok(Some(db_table))
}

/// With the schema in which the search path finds the table, or would create it.
pub fn qualify(connection: &mut PgConnection, table: &TableName) -> QueryResult<TableName> {
    let found = texts(connection, SCHEMA, &Postgres.quote_table(table))?.pop();
    Ok(TableName { schema: table.schema.clone().or(found.map(|[schema]| schema)), name: table.name.clone() })
}

pub fn lacks_schema(connection: &mut PgConnection, schema: &str) -> QueryResult<bool> {
    Ok(texts::<1>(connection, "SELECT '' FROM pg_namespace WHERE nspname = $1[1]", schema)?.is_empty())
}

pub fn major_version(connection: &mut PgConnection) -> QueryResult<u32> {
    let rows = texts(connection, "SELECT current_setting($1[1])", "server_version_num")?;
    Ok(rows.first().and_then(|[number]| number.parse::<u32>().ok()).unwrap_or(0) / 10_000)
}

/// What a type holds. Any type that impex does not know reads its own text.
fn storage(type_name: &str) -> (Option<Kind>, ColumnLimits) {
    let integer = |bits| (Some(Kind::Integer), ColumnLimits { integer_bits: Some(bits), ..ColumnLimits::default() });
    let float = |bits| (Some(Kind::Float), ColumnLimits { float_bits: Some(bits), ..ColumnLimits::default() });
    let plain = |kind| (Some(kind), ColumnLimits::default());
    match type_name {
        "smallint" => integer(16),
        "integer" => integer(32),
        "bigint" => integer(64),
        "real" => float(32),
        "double precision" => float(64),
        "numeric" => plain(Kind::Decimal),
        "boolean" => plain(Kind::Boolean),
        "date" => plain(Kind::Date),
        "timestamp with time zone" | "timestamp without time zone" => plain(Kind::Timestamp),
        _ => plain(Kind::Text),
    }
}

/// The rows of a query whose one parameter is `$1[1]`. Null is empty.
fn texts<const N: usize>(connection: &mut PgConnection, sql: &str, parameter: &str) -> QueryResult<Vec<[String; N]>> {
    let batch = ValueBatch { columns: &[&column("", "text")], cells: &[&Value::from(parameter)] };
    let mut rows = Vec::new();
    Statement::new(sql.into(), batch).each_row::<DefaultLoadingMode>(connection, |row| {
        rows.push(std::array::from_fn(|index| {
            row(index, &|bytes| (*String::from_utf8_lossy(bytes)).into()).to_string()
        }));
        true
    })?;
    Ok(rows)
}

pub fn column(name: &str, type_name: &str) -> Column {
    Column::new(name, type_name, storage)
}
