//! COPY into a table that is known only at run time.
//!
//! diesel asks a `CopyTarget` for its name through a function without `self`, so the name waits in a thread-local.

use std::cell::RefCell;
use std::io::{self, Write};

use diesel::pg::{CopyTarget, Pg};
use diesel::prelude::ExecuteCopyFromDsl;
use diesel::query_builder::AstPass;
use diesel::sql_types::Text;
use diesel::{PgConnection, QueryResult};

use super::statement::spell;
use crate::db::batch::ValueBatch;
use crate::model::Value;

/// The server works on one piece while the next is spelled.
const PIECE_BYTES: usize = 64 << 10;

diesel::table! {
    /// Satisfies diesel's types, and never reaches the database.
    any_table { id -> Text }
}

thread_local!(static TARGET: RefCell<String> = const { RefCell::new(String::new()) });

struct Target;

impl CopyTarget for Target {
    type Table = any_table::table;
    type SqlType = Text;

    fn walk_target(mut pass: AstPass<'_, '_, Pg>) -> QueryResult<()> {
        TARGET.with_borrow(|target| pass.push_sql(target));
        Ok(())
    }
}

/// `target` is the table with its list of columns.
pub fn copy(connection: &mut PgConnection, target: String, batch: ValueBatch<'_>) -> QueryResult<usize> {
    TARGET.set(target);
    let send = |out: &mut dyn Write| {
        write_rows(batch, out).map_err(|error| diesel::result::Error::SerializationError(error.into()))
    };
    diesel::copy_from(any_table::table).from_raw_data(Target, send).execute(connection)
}

fn write_rows(batch: ValueBatch<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut piece = Vec::with_capacity(PIECE_BYTES + 1024);
    for row in batch.cells.chunks(batch.columns.len()) {
        for value in row {
            match value {
                Value::Null => piece.extend(b"\\N"),
                Value::Text(text) => escape(text.as_bytes(), &mut piece),
                Value::Json(text) => escape(text.as_bytes(), &mut piece),
                other => spell(other, &mut piece)?,
            }
            piece.push(b'\t');
        }
        piece.pop();
        piece.push(b'\n');
        if piece.len() >= PIECE_BYTES {
            out.write_all(&piece)?;
            piece.clear();
        }
    }
    out.write_all(&piece)
}

fn escape(text: &[u8], out: &mut Vec<u8>) {
    // Without an early exit, this test runs on many bytes at once.
    if !text.iter().fold(false, |found, &byte| found | (byte < b' ') | (byte == b'\\')) {
        return out.extend_from_slice(text);
    }
    for &byte in text {
        match byte {
            b'\\' => out.extend(b"\\\\"),
            b'\t' => out.extend(b"\\t"),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            _ => out.push(byte),
        }
    }
}
