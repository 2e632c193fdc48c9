//! The references that pipelines have declared.

use diesel::prelude::*;

use super::tables::impex_reference::dsl::{impex_reference, kind, referrer, referrer_columns, target, target_columns};
use super::{from_json, from_keyword, to_json};
use crate::common::{DbResult, Keyword};
use crate::db::{Connection, DeclaredReference, on_backend};
use crate::descriptor::TableName;

#[derive(Queryable)]
struct StoredReference {
    referrer: String,
    columns: String,
    target: String,
    target_columns: String,
    kind: String,
}

pub fn all(connection: &mut dyn Connection) -> DbResult<Vec<DeclaredReference>> {
    let rows = on_backend!(connection, |c| impex_reference.order((referrer, referrer_columns, target)).load(c))?;
    let read = |row: StoredReference| {
        Ok(DeclaredReference {
            referrer: TableName::parse(&row.referrer),
            columns: from_json(&row.columns)?,
            target: TableName::parse(&row.target),
            target_columns: from_json(&row.target_columns)?,
            kind: from_keyword(&row.kind)?,
        })
    };
    rows.into_iter().map(read).collect()
}

/// The caller holds the schema's lock.
pub fn put(connection: &mut dyn Connection, reference: &DeclaredReference) -> DbResult<()> {
    let key = (reference.referrer.to_string(), to_json(&reference.columns)?, reference.target.to_string());
    let row = (referrer.eq(&key.0), referrer_columns.eq(&key.1), target.eq(&key.2));
    let rest = (target_columns.eq(to_json(&reference.target_columns)?), kind.eq(reference.kind.as_str()));
    on_backend!(connection, |c| diesel::delete(impex_reference.find(key.clone())).execute(c))?;
    on_backend!(connection, |c| diesel::insert_into(impex_reference).values((row, rest)).execute(c))?;
    Ok(())
}
