//! The API's tokens and the console's sessions. Only the hashes of their secrets are stored.

use diesel::prelude::*;
use serde::Serialize;

use super::tables::{impex_session, impex_token};
use crate::common::DbResult;
use crate::db::{Connection, insert_if_absent, on_backend};

#[derive(Insertable, Queryable, Serialize)]
#[diesel(table_name = impex_token, treat_none_as_default_value = false)]
pub struct Credential {
    pub name: String,
    #[serde(skip)]
    pub hash: String,
    pub role: String,
    pub unit: Option<String>,
    pub created: String,
}

/// False if its name is taken.
pub fn add(connection: &mut dyn Connection, new: &Credential) -> DbResult<bool> {
    insert_if_absent!(connection, impex_token::table, new)?;
    Ok(find(connection, &new.hash)?.is_some())
}

pub fn all(connection: &mut dyn Connection) -> DbResult<Vec<Credential>> {
    on_backend!(connection, |c| impex_token::table.order(impex_token::name).load(c))
}

pub fn find(connection: &mut dyn Connection, hash: &str) -> DbResult<Option<Credential>> {
    on_backend!(connection, |c| impex_token::table.filter(impex_token::hash.eq(hash)).first(c).optional())
}

/// False if there is none of this name. Its sessions end with it.
pub fn revoke(connection: &mut dyn Connection, name: &str) -> DbResult<bool> {
    Ok(on_backend!(connection, |c| diesel::delete(impex_token::table.find(name)).execute(c))? == 1)
}

/// Times are in seconds since 1970. Expired sessions are forgotten.
pub fn start_session(
    connection: &mut dyn Connection,
    hash: &str,
    token_hash: &str,
    (now, expires): (i64, i64),
) -> DbResult<()> {
    let row =
        (impex_session::hash.eq(hash), impex_session::token_hash.eq(token_hash), impex_session::expires.eq(expires));
    on_backend!(connection, |c| diesel::delete(impex_session::table.filter(impex_session::expires.le(now)))
        .execute(c))?;
    insert_if_absent!(connection, impex_session::table, row)?;
    Ok(())
}

pub fn of_session(connection: &mut dyn Connection, hash: &str, now: i64) -> DbResult<Option<Credential>> {
    let session = impex_session::table.find(hash).filter(impex_session::expires.gt(now));
    let query = impex_token::table.filter(impex_token::hash.eq_any(session.select(impex_session::token_hash)));
    on_backend!(connection, |c| query.first(c).optional())
}

pub fn end_session(connection: &mut dyn Connection, hash: &str) -> DbResult<()> {
    on_backend!(connection, |c| diesel::delete(impex_session::table.find(hash)).execute(c))?;
    Ok(())
}
