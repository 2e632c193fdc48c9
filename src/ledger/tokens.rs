//! The API's tokens and the console's sessions. Only the hashes of their secrets are stored.

use diesel::prelude::*;
use serde::Serialize;

use super::execute;
use super::tables::{impex_session as session, impex_token as token};
use crate::common::DbResult;
use crate::db::{Connection, insert_if_absent, on_backend};

#[derive(Insertable, Queryable, Serialize)]
#[diesel(table_name = token, treat_none_as_default_value = false)]
pub struct Credential {
    pub name: String,
    #[serde(skip)]
    pub hash: String,
    pub role: String,
    pub unit: Option<String>,
    pub created: String,
}

/// False if its name is taken.
pub fn add(connection: &mut dyn Connection, credential: &Credential) -> DbResult<bool> {
    insert_if_absent!(connection, token::table, credential)?;
    Ok(find(connection, &credential.hash)?.is_some())
}

pub fn all(connection: &mut dyn Connection) -> DbResult<Vec<Credential>> {
    on_backend!(connection, |c| token::table.order(token::name).load(c))
}

pub fn find(connection: &mut dyn Connection, hash: &str) -> DbResult<Option<Credential>> {
    on_backend!(connection, |c| token::table.filter(token::hash.eq(hash)).first(c).optional())
}

/// False if there is none of this name. Its sessions end with it.
pub fn revoke(connection: &mut dyn Connection, name: &str) -> DbResult<bool> {
    Ok(on_backend!(connection, |c| diesel::delete(token::table.find(name)).execute(c))? == 1)
}

/// Times are in seconds since 1970. Expired sessions are forgotten.
pub fn start_session(
    connection: &mut dyn Connection,
    hash: &str,
    token_hash: &str,
    now: i64,
    expires: i64,
) -> DbResult<()> {
    execute!(connection, diesel::delete(session::table.filter(session::expires.le(now))))?;
    let row = (session::hash.eq(hash), session::token_hash.eq(token_hash), session::expires.eq(expires));
    insert_if_absent!(connection, session::table, row)?;
    Ok(())
}

pub fn find_by_session(connection: &mut dyn Connection, hash: &str, now: i64) -> DbResult<Option<Credential>> {
    let current = session::table.find(hash).filter(session::expires.gt(now));
    let query = token::table.filter(token::hash.eq_any(current.select(session::token_hash)));
    on_backend!(connection, |c| query.first(c).optional())
}

pub fn end_session(connection: &mut dyn Connection, hash: &str) -> DbResult<()> {
    execute!(connection, diesel::delete(session::table.find(hash)))
}
