//! The pointers that pipelines have declared.

use diesel::prelude::*;

use super::tables::impex_pointer::dsl::{holder, holder_columns, impex_pointer, kind, target, target_columns};
use super::{from_json, from_keyword, to_json};
use crate::common::{DbResult, Keyword};
use crate::db::{Connection, DeclaredReference, on_backend};
use crate::descriptor::TableName;

pub fn all(connection: &mut Connection) -> DbResult<Vec<DeclaredReference>> {
    let query = impex_pointer.order((holder, holder_columns, target));
    let rows: Vec<(String, String, String, String, String)> = on_backend!(connection, |c| query.load(c))?;
    let read = |row: &(String, String, String, String, String)| {
        Ok(DeclaredReference {
            holder: TableName::parse(&row.0),
            columns: from_json(&row.1)?,
            target: TableName::parse(&row.2),
            target_columns: from_json(&row.3)?,
            kind: from_keyword(&row.4)?,
        })
    };
    rows.iter().map(read).collect()
}

pub fn put(connection: &mut Connection, reference: &DeclaredReference) -> DbResult<()> {
    let key = (
        holder.eq(reference.holder.to_string()),
        holder_columns.eq(to_json(&reference.columns)?),
        target.eq(reference.target.to_string()),
    );
    let rest = (target_columns.eq(to_json(&reference.target_columns)?), kind.eq(reference.kind.as_str()));
    let insert = diesel::insert_into(impex_pointer).values((key, rest.clone()));
    on_backend!(connection, |c| insert.on_conflict((holder, holder_columns, target)).do_update().set(rest).execute(c))?;
    Ok(())
}
