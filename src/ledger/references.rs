//! The references that pipelines have declared.

use diesel::prelude::*;

use super::tables::impex_reference::dsl::{impex_reference, referrer, referrer_columns, target};
use super::{execute, from_json, from_keyword, to_json};
use crate::common::{DbResult, Keyword};
use crate::db::{Connection, DeclaredReference, on_backend};
use crate::descriptor::TableName;

#[derive(Identifiable, Insertable, Queryable)]
#[diesel(table_name = super::tables::impex_reference, primary_key(referrer, referrer_columns, target))]
struct StoredReference {
    referrer: String,
    referrer_columns: String,
    target: String,
    target_columns: String,
    kind: String,
}

pub fn all(connection: &mut dyn Connection) -> DbResult<Vec<DeclaredReference>> {
    let rows = on_backend!(connection, |c| impex_reference.order((referrer, referrer_columns, target)).load(c))?;
    let read = |row: StoredReference| {
        Ok(DeclaredReference {
            referrer: TableName::parse(&row.referrer),
            columns: from_json(&row.referrer_columns)?,
            target: TableName::parse(&row.target),
            target_columns: from_json(&row.target_columns)?,
            kind: from_keyword(&row.kind)?,
        })
    };
    rows.into_iter().map(read).collect()
}

/// The caller holds the schema's lock.
pub fn upsert(connection: &mut dyn Connection, reference: &DeclaredReference) -> DbResult<()> {
    let row = StoredReference {
        referrer: reference.referrer.to_string(),
        referrer_columns: to_json(&reference.columns)?,
        target: reference.target.to_string(),
        target_columns: to_json(&reference.target_columns)?,
        kind: reference.kind.as_str().into(),
    };
    execute!(connection, diesel::delete(&row))?;
    execute!(connection, diesel::insert_into(impex_reference).values(&row))
}
