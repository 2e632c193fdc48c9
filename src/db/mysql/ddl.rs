//! Creates or extends a table with one statement, so that a crash leaves all of it or nothing.

use super::statement::literal;
use super::{EXACT_TEXT, Mysql};
use crate::db::backend::Backend;
use crate::db::table_definition::{NewIndex, TableDefinition};
use crate::db::table_info::{Column, ColumnId, Index, TableInfo};
use crate::model::Kind;

/// A hidden column with the hash of a key that has a null, since an index takes no two nulls for equal.
pub const NULL_KEY: &str = "impex_null_key";

/// Of InnoDB's index keys.
const MAX_KEY_BYTES: usize = 3072;
/// Enough for any part of a key that is no text.
const FIXED_PART_BYTES: usize = 32;
const CHARACTER_BYTES: usize = 4;
const MAX_COMMENT_CHARACTERS: usize = 1024;

/// None if the table has all it needs.
pub fn statement(definition @ TableDefinition { table, indexes, .. }: &TableDefinition<'_>) -> Option<String> {
    let mut clauses: Vec<String> =
        definition.new_columns().map(|(id, column)| define_column(table, id, column)).collect();
    for NewIndex { index, nullable_key } in indexes {
        clauses.push(define_index(table, index));
        if let Some(nullable) = nullable_key.as_ref().filter(|nullable| !nullable.is_empty()) {
            clauses.extend(define_null_key(table, index, nullable));
        }
    }
    let name = Mysql.quote_table(&table.name);
    if table.is_new {
        let options = format!("ENGINE = InnoDB ROW_FORMAT = DYNAMIC {EXACT_TEXT}{}", comment(&table.comment));
        return Some(format!("CREATE TABLE {name} ({}) {options}", clauses.join(", ")));
    }
    (!clauses.is_empty()).then(|| format!("ALTER TABLE {name} ADD {}", clauses.join(", ADD ")))
}

fn define_column(table: &TableInfo, id: ColumnId, column: &Column) -> String {
    let is_text = column.storage == Some(Kind::Text);
    let definition = match column.is_generated {
        true => Mysql.id_definition(),
        false if table.primary_key == [id] && column.base_type == "longtext" => "varchar(255) PRIMARY KEY",
        false if table.primary_key == [id] => &format!("{} PRIMARY KEY", column.type_name),
        false if is_text && !table.is_new => &format!("{} {EXACT_TEXT}", column.type_name),
        false => &column.type_name,
    };
    format!("{} {definition}{}", Mysql.quote(&column.name), comment(&column.comment))
}

/// The long texts share what an index key has room for. Rows are still found by all of their text.
fn define_index(table: &TableInfo, index: &Index) -> String {
    let fixed_bytes = |&id: &ColumnId| match &table.columns[id] {
        column if column.base_type.ends_with("text") && table.primary_key == [id] => Some(255 * CHARACTER_BYTES),
        column if column.base_type.ends_with("text") => None,
        column => Some(column.limits.max_length.map_or(FIXED_PART_BYTES, |length| length * CHARACTER_BYTES)),
    };
    let room = MAX_KEY_BYTES.saturating_sub(index.columns.iter().filter_map(fixed_bytes).sum());
    let long_texts = index.columns.iter().filter(|id| fixed_bytes(id).is_none()).count();
    let part = |id: &ColumnId| match (Mysql.quote_columns(table, &[*id]), fixed_bytes(id)) {
        (name, Some(_)) => name,
        (name, None) => format!("{name}({})", room / CHARACTER_BYTES / long_texts),
    };
    let parts: Vec<String> = index.columns.iter().map(part).collect();
    format!("{}KEY {} ({})", if index.is_unique { "UNIQUE " } else { "" }, Mysql.quote(&index.name), parts.join(", "))
}

fn define_null_key(table: &TableInfo, index: &Index, nullable: &[ColumnId]) -> [String; 2] {
    let tests: Vec<String> =
        nullable.iter().map(|&id| format!("{} IS NULL", Mysql.quote_columns(table, &[id]))).collect();
    let hash = format!("UNHEX(SHA2(JSON_ARRAY({}), 256))", Mysql.quote_columns(table, &index.columns));
    [
        format!("{NULL_KEY} binary(32) AS (IF({}, {hash}, NULL)) STORED INVISIBLE", tests.join(" OR ")),
        format!("UNIQUE KEY {NULL_KEY} ({NULL_KEY})"),
    ]
}

/// Leaves out one that the catalogue cannot hold, or that another `sql_mode` would read differently.
fn comment(text: &str) -> String {
    let is_safe = text.chars().all(|character| !matches!(character, '\\' | '\0') && character.len_utf8() < 4);
    match text.chars().count() {
        1..=MAX_COMMENT_CHARACTERS if is_safe => format!(" COMMENT {}", literal(text)),
        _ => String::new(),
    }
}
