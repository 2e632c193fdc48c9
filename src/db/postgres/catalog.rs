//! Reads the catalogue of PostgreSQL.

use diesel::connection::DefaultLoadingMode;
use diesel::{PgConnection, QueryResult};

use super::Postgres;
use super::statement::Statement;
use crate::db::backend::Backend;
use crate::db::batch::ValueBatch;
use crate::db::table_info::{ForeignKey, IncomingForeignKey, Index};
use crate::db::{Collation, Column, TableInfo};
use crate::descriptor::TableName;
use crate::model::{ColumnLimits, Kind, Value};

const SCHEMA: &str = "
    SELECT coalesce(
      (SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = to_regclass($1[1])),
      current_schema())::text";

/// A partition's own triggers count too. Locking a row takes the right to update it.
const TABLE: &str = "
    SELECT (relkind = 'v')::text, relhasrules::text, relrowsecurity::text,
        (relhasrules OR EXISTS (
            SELECT FROM pg_trigger WHERE NOT tgisinternal
                AND (tgrelid = c.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(c.oid)))))::text,
        has_any_column_privilege(oid, 'INSERT')::text, has_any_column_privilege(oid, 'UPDATE')::text,
        (relkind IN ('r', 'p') AND has_table_privilege(oid, 'SELECT'))::text
    FROM pg_class c WHERE oid = to_regclass($1[1])";

/// A column's type is followed through domains and arrays, to the one that has its limits.
const COLUMNS: &str = "
    WITH RECURSIVE step (number, type, modifier, brackets, depth) AS (
        SELECT attnum, atttypid, atttypmod, '', 0 FROM pg_attribute
        WHERE attrelid = to_regclass($1[1]) AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT number, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
            CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END,
            CASE typtype WHEN 'd' THEN brackets ELSE '[]' END, depth + 1
        FROM step JOIN pg_type ON pg_type.oid = type WHERE typtype = 'd' OR (typelem <> 0 AND typlen = -1))
    SELECT DISTINCT ON (number) attname::text, format_type(type, modifier) || brackets, format_type(type, -1) || brackets,
        attnotnull::text, coalesce(pg_get_expr(adbin, adrelid), own.typdefault),
        (attidentity <> '' OR attgenerated <> '')::text, (attidentity = 'a')::text, (attgenerated <> '')::text,
        (NOT coalesce(collisdeterministic, true) OR base.typname = 'citext')::text,
        (SELECT (seqincrement > 0 AND NOT seqcycle)::text FROM pg_depend JOIN pg_sequence ON seqrelid = objid
         WHERE classid = 'pg_class'::regclass AND (refobjid, refobjsubid) = (attrelid, attnum)
            AND (attidentity <> '' OR pg_get_expr(adbin, adrelid) LIKE 'nextval(%') LIMIT 1)
    FROM step
        JOIN pg_attribute ON attrelid = to_regclass($1[1]) AND attnum = number
        JOIN pg_type own ON own.oid = atttypid
        JOIN pg_type base ON base.oid = type
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        LEFT JOIN pg_collation c ON c.oid = attcollation
    ORDER BY number, depth DESC";

const INDEX_NAMES: &str = "
    SELECT relname::text FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = $1[1] AND relkind IN ('i', 'I') AND relname LIKE 'impex%'";

/// The types that hold a text as it is given.
const PLAIN_TEXTS: [&str; 5] = ["text", "character varying", "bpchar", "citext", "json"];

pub const MONEY: &str = "money";

/// One row for each column of each index. An exclusion constraint counts as unique, and as on an expression.
const INDEXES: &str = "
    SELECT relname::text, (indisunique OR indisexclusion)::text, (indpred IS NOT NULL OR NOT indisvalid)::text,
        indisprimary::text, attname::text
    FROM pg_index
        JOIN pg_class c ON c.oid = indexrelid
        CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY AS part(number, position)
        LEFT JOIN pg_attribute ON (attrelid, attnum) = (indrelid, number) AND NOT indisexclusion
    WHERE indrelid = to_regclass($1[1]) AND position <= indnkeyatts ORDER BY indexrelid, position";

/// One row for each column of each. A key into a partitioned table has further constraints for the partitions, which
/// no row has to meet all of. A key is enforced by its triggers, and those see past policies.
const FOREIGN_KEYS: &str = "
    SELECT conname::text, CASE WHEN NOT pg_table_is_visible(c.oid) THEN nspname::text END, relname::text,
        (conparentid = 0 AND NOT relrowsecurity AND has_schema_privilege(n.oid, 'USAGE')
            AND has_table_privilege(c.oid, 'SELECT') AND current_setting('session_replication_role') <> 'replica'
            AND (SELECT bool_and(tgenabled IN ('O', 'A')) FROM pg_trigger WHERE tgconstraint = k.oid))::text,
        own.attname::text, target.attname::text
    FROM pg_constraint k
        JOIN pg_class c ON c.oid = confrelid
        JOIN pg_namespace n ON n.oid = relnamespace
        CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY AS part(own_number, target_number, position)
        JOIN pg_attribute own ON (own.attrelid, own.attnum) = (conrelid, own_number)
        JOIN pg_attribute target ON (target.attrelid, target.attnum) = (confrelid, target_number)
    WHERE conrelid = to_regclass($1[1]) AND contype = 'f' ORDER BY conname, position";

/// Only those that the user could follow without the constraint's help.
const INCOMING_FOREIGN_KEYS: &str = "
    SELECT CASE WHEN NOT pg_table_is_visible(c.oid) THEN nspname::text END, relname::text, conname::text,
        confdeltype::text, own.attname::text, target.attname::text
    FROM pg_constraint
        CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY AS part (own_number, target_number, place)
        JOIN pg_class c ON c.oid = conrelid
        JOIN pg_namespace n ON n.oid = relnamespace
        JOIN pg_attribute own ON own.attrelid = conrelid AND own.attnum = own_number
        JOIN pg_attribute target ON target.attrelid = confrelid AND target.attnum = target_number
    WHERE confrelid = to_regclass($1[1]) AND confdeltype IN ('c', 'n') AND conparentid = 0
        AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
        AND has_table_privilege(c.oid, CASE confdeltype WHEN 'c' THEN 'DELETE' ELSE 'UPDATE' END)
    ORDER BY pg_constraint.oid, place";

pub fn table_info(connection: &mut PgConnection, table: &TableName) -> QueryResult<Option<TableInfo>> {
    let name = &Postgres.quote_table(table);
    let Some(flags) = texts(connection, TABLE, name)?.pop() else { return Ok(None) };
    let [is_view, is_rewritten, has_policies, has_triggers, may_insert, may_update, has_versions] =
        flags.map(|flag| flag == "true");
    let columns = columns(connection, name)?;
    // COPY would read an amount by the server's locale.
    let has_money = columns.iter().any(|column| column.base_type == MONEY);
    let row_version = Column { base_type: "xid".into(), ..column("xmin", "bigint") };
    let mut db_table = TableInfo {
        columns,
        has_triggers,
        is_view,
        is_rewritten,
        refuses_copy: is_rewritten || has_policies || has_money,
        polices_inserts: has_policies && may_insert,
        polices_updates: has_policies && may_update,
        row_version: (has_versions && may_update).then_some(row_version),
        row_position: has_versions.then(|| Column { base_type: "tid".into(), ..column("ctid", "bigint") }),
        ..TableInfo::new(table.clone())
    };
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
    for parts in texts::<6>(connection, FOREIGN_KEYS, name)?.chunk_by(|a, b| a[0] == b[0]) {
        let [name, schema, target, is_verifiable, ..] = parts[0].clone();
        let columns = parts.iter().filter_map(|[.., column, _]| db_table.column(column)).collect();
        db_table.foreign_keys.push(ForeignKey {
            name,
            columns,
            target: TableName { schema: Some(schema).filter(|schema| !schema.is_empty()), name: target },
            target_columns: Some(parts.iter().map(|[.., column]| column.clone()).collect()),
            is_verifiable: is_verifiable == "true",
        });
    }
    for parts in texts::<6>(connection, INCOMING_FOREIGN_KEYS, name)?.chunk_by(|a, b| a[..3] == b[..3]) {
        let [schema, name, _, action, ..] = parts[0].clone();
        let Some(target_columns) = parts.iter().map(|[.., target]| db_table.column(target)).collect() else { continue };
        db_table.incoming_foreign_keys.push(IncomingForeignKey {
            referrer: TableName { schema: Some(schema).filter(|schema| !schema.is_empty()), name },
            columns: parts.iter().map(|[.., column, _]| column.clone()).collect(),
            target_columns,
            cascades: action == "c",
        });
    }
    Ok(Some(db_table))
}

fn columns(connection: &mut PgConnection, table: &str) -> QueryResult<Vec<Column>> {
    let mut columns = Vec::new();
    for [name, type_name, base_type, not_null, default, generated, always, computed, is_loose, counts_up] in
        texts(connection, COLUMNS, table)?
    {
        let mut column = column(&name, &type_name);
        if base_type == MONEY {
            let scale = texts(connection, "SELECT scale($1[1]::numeric::money::numeric)::text", "1")?.pop();
            column.limits.scale = scale.and_then(|[places]| places.parse().ok());
        }
        columns.push(Column {
            is_opaque: column.storage == Some(Kind::Text) && !PLAIN_TEXTS.contains(&&*base_type),
            base_type,
            not_null: not_null == "true",
            default: Some(default).filter(|default| !default.is_empty()),
            is_generated: generated == "true",
            counts_up: counts_up == "true",
            has_sequence: !counts_up.is_empty(),
            is_read_only: always == "true" || computed == "true",
            is_computed: computed == "true",
            collation: if is_loose == "true" { Collation::Other } else { Collation::Exact },
            ..column
        });
    }
    Ok(columns)
}

pub fn index_names(connection: &mut PgConnection, table: &TableName) -> QueryResult<Vec<String>> {
    let schema = qualify(connection, table)?.schema.unwrap_or_default();
    Ok(texts::<1>(connection, INDEX_NAMES, &schema)?.into_flattened())
}

/// With the schema in which the search path finds the table, or would create it.
pub fn qualify(connection: &mut PgConnection, table: &TableName) -> QueryResult<TableName> {
    let found = texts(connection, SCHEMA, &Postgres.quote_table(table))?.pop();
    Ok(TableName { schema: table.schema.clone().or(found.map(|[schema]| schema)), name: table.name.clone() })
}

pub fn lacks_schema(connection: &mut PgConnection, schema: &str) -> QueryResult<bool> {
    Ok(texts::<1>(connection, "SELECT '' FROM pg_namespace WHERE nspname = $1[1]", schema)?.is_empty())
}

pub struct Server {
    pub major_version: u32,
    pub stores_unicode: bool,
}

pub fn server(connection: &mut PgConnection) -> QueryResult<Server> {
    let sql = "SELECT current_setting($1[1]), current_setting('server_encoding')";
    let [version, encoding] = texts(connection, sql, "server_version_num")?.pop().unwrap_or_default();
    Ok(Server {
        major_version: version.parse().unwrap_or(0) / 10_000,
        // SQL_ASCII takes any bytes.
        stores_unicode: ["UTF8", "SQL_ASCII"].contains(&&*encoding),
    })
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
        "numeric" | MONEY => plain(Kind::Decimal),
        "boolean" => plain(Kind::Boolean),
        "date" => plain(Kind::Date),
        "timestamp with time zone" | "timestamp without time zone" => plain(Kind::Timestamp),
        _ => plain(Kind::Text),
    }
}

/// The rows of a query whose one parameter is `$1[1]`. Null is empty.
pub fn texts<const N: usize>(
    connection: &mut PgConnection,
    sql: &str,
    parameter: &str,
) -> QueryResult<Vec<[String; N]>> {
    let batch = ValueBatch { columns: &[&column("", "text")], cells: &[&Value::from(parameter)] };
    let mut rows = Vec::new();
    Statement::new(sql.into(), batch).each_row::<DefaultLoadingMode>(connection, |row| {
        rows.push(std::array::from_fn(|index| row(index, Kind::Text).to_string()));
        true
    })?;
    Ok(rows)
}

pub fn column(name: &str, type_name: &str) -> Column {
    Column::new(name, type_name, storage)
}
