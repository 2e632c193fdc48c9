//! The pointers that pipelines have declared.

use diesel::prelude::*;

use super::tables::impex_pointer::dsl::{holder, holder_columns, impex_pointer, kind, target, target_columns};
use super::{from_json, from_word, to_json};
use crate::common::{StoreResult, Word};
use crate::db::{Connection, Pointer, on_backend};
use crate::descriptor::TableName;

pub fn all(connection: &mut Connection) -> StoreResult<Vec<Pointer>> {
    let query = impex_pointer.order((holder, holder_columns, target));
    let rows: Vec<(String, String, String, String, String)> = on_backend!(connection, |c| query.load(c))?;
    let read = |row: &(String, String, String, String, String)| {
        Ok(Pointer {
            holder: TableName::parse(&row.0),
            columns: from_json(&row.1)?,
            target: TableName::parse(&row.2),
            target_columns: from_json(&row.3)?,
            kind: from_word(&row.4)?,
        })
    };
    rows.iter().map(read).collect()
}

pub fn put(connection: &mut Connection, pointer: &Pointer) -> StoreResult<()> {
    let key = (
        holder.eq(pointer.holder.to_string()),
        holder_columns.eq(to_json(&pointer.columns)?),
        target.eq(pointer.target.to_string()),
    );
    let rest = (target_columns.eq(to_json(&pointer.target_columns)?), kind.eq(pointer.kind.word()));
    let insert = diesel::insert_into(impex_pointer).values((key, rest.clone()));
    on_backend!(connection, |c| insert.on_conflict((holder, holder_columns, target)).do_update().set(rest).execute(c))?;
    Ok(())
}
