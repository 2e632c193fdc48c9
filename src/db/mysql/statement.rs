//! Batches as SQL: a list of VALUES for an insert, and a JSON_TABLE for the rest. Neither takes a right or a setting.

use super::EXACT_TEXT;
use super::column_type::{Cell, ColumnType};
use crate::common::{DbError, DbResult};
use crate::db::batch::ValueBatch;
use crate::db::table_info::Column;
use crate::model::Value;

/// A longer statement is no faster, and takes the server many times its size in memory.
const PREFERRED_BYTES: usize = 1 << 20;

/// What becomes of a value that its column cannot hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Misfit {
    Refused,
    /// In a search, where it then finds nothing.
    Null,
}

#[derive(Clone, Copy)]
pub enum Syntax {
    /// `(1,'a')`
    Values,
    /// `["1","a"]`, within a literal.
    Json,
}

/// Spells a batch's rows, as many at a time as one statement takes.
pub struct RowEncoder<'a> {
    pub batch: ValueBatch<'a>,
    types: Vec<ColumnType<'a>>,
    syntax: Syntax,
    misfit: Misfit,
    /// The position of the next row.
    pub position: usize,
}

impl<'a> RowEncoder<'a> {
    pub fn new(batch: ValueBatch<'a>, syntax: Syntax, misfit: Misfit) -> Self {
        let types = batch.columns.iter().map(|column| ColumnType::of(column)).collect();
        Self { batch, types, syntax, misfit, position: 0 }
    }

    /// With commas between them. Only a lone row takes more than `room`. None after the last.
    pub fn next_rows(&mut self, room: usize) -> DbResult<Option<String>> {
        let mut rows = String::new();
        for row in self.batch.cells.chunks(self.types.len().max(1)).skip(self.position) {
            let length = rows.len();
            self.push_row(row, &mut rows)?;
            if length > 0 && rows.len() > room.min(PREFERRED_BYTES) {
                rows.truncate(length);
                break;
            }
            self.position += 1;
        }
        Ok(rows.pop().map(|_comma| rows))
    }

    fn push_row(&self, row: &[&Value], out: &mut String) -> DbResult<()> {
        let is_json = matches!(self.syntax, Syntax::Json);
        out.push(if is_json { '[' } else { '(' });
        for ((value, column_type), column) in row.iter().zip(&self.types).zip(self.batch.columns) {
            let cell = match column_type.encode(value) {
                Ok(cell) => cell,
                Err(_) if self.misfit == Misfit::Null => Cell::Null,
                Err(cause) => return Err(refusal(column, value, &cause)),
            };
            if is_json {
                push_json(&cell, out)
            } else {
                push_sql(&cell, out)
            }
            out.push(',');
        }
        out.pop();
        out.push_str(if is_json { "]," } else { ")," });
        Ok(())
    }
}

pub fn refusal(Column { name, type_name, .. }: &Column, value: &Value, cause: &str) -> DbError {
    DbError::Refused(format!("`{name}` of the type {type_name} cannot hold `{:.80}`: {cause}", value.to_text()))
}

/// The table `v` of rows in [`Syntax::Json`]. A last column numbers them from 1.
pub fn json_table(rows: &str, width: usize) -> String {
    let column = |index: usize| format!("column{} longtext {EXACT_TEXT} PATH '$[{index}]' ERROR ON ERROR, ", index + 1);
    let columns: String = (0..width).map(column).collect();
    format!("JSON_TABLE('[{rows}]', '$[*]' COLUMNS ({columns}column{} FOR ORDINALITY)) AS v", width + 1)
}

/// The one that holds a parameter. Positions count from 1.
pub fn variable(position: usize) -> String {
    format!("@impex_{position}")
}

/// Gives a variable the text that a batch would have.
pub fn assignment(position: usize, column: &Column, value: &Value) -> DbResult<String> {
    let text = match ColumnType::of(column).encode(value).map_err(|cause| refusal(column, value, &cause))? {
        Cell::Null => "NULL".into(),
        Cell::Number(text) => literal(&text),
        Cell::Text(text) => literal(&text),
        Cell::Bytes(bytes) => literal(&hex::encode(bytes)),
    };
    Ok(format!("SET {} = {text}", variable(position)))
}

/// The session's mode is NO_BACKSLASH_ESCAPES.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn push_sql(cell: &Cell<'_>, out: &mut String) {
    match cell {
        Cell::Null => out.push_str("NULL"),
        Cell::Number(text) => out.push_str(text),
        Cell::Text(text) if text.contains('\'') => out.push_str(&literal(text)),
        Cell::Text(text) => out.extend(["'", text, "'"]),
        Cell::Bytes(bytes) => out.extend(["x'", &hex::encode(bytes), "'"]),
    }
}

/// A number is quoted too, or MySQL would read it as a float.
fn push_json(cell: &Cell<'_>, out: &mut String) {
    let needs_escapes = |text: &str| text.bytes().any(|byte| byte < b' ' || b"\"'\\".contains(&byte));
    match cell {
        Cell::Null => out.push_str("null"),
        Cell::Number(text) => out.extend(["\"", text, "\""]),
        Cell::Text(text) if needs_escapes(text) => {
            out.push_str(&serde_json::json!(text).to_string().replace('\'', "''"))
        }
        Cell::Text(text) => out.extend(["\"", text, "\""]),
        Cell::Bytes(bytes) => out.extend(["\"", &hex::encode(bytes), "\""]),
    }
}
