//! The pages of each run's history.

use diesel::prelude::*;

use super::Page;
use crate::common::DbResult;
use crate::db::{Connection, on_backend};
use crate::ledger::tables::impex_journal::dsl::{id, impex_journal, page, run_id};
use crate::ledger::{RunId, damaged};

pub type PageId = i64;

pub fn add(connection: &mut dyn Connection, run: RunId, new: Page) -> DbResult<()> {
    let bytes = new.encode().map_err(|error| damaged(&error))?;
    on_backend!(connection, |c| diesel::insert_into(impex_journal)
        .values((run_id.eq(run), page.eq(&bytes)))
        .execute(c))?;
    Ok(())
}

/// In the order of writing.
pub fn pages(connection: &mut dyn Connection, run: RunId) -> DbResult<Vec<PageId>> {
    on_backend!(connection, |c| impex_journal.filter(run_id.eq(run)).select(id).order(id).load(c))
}

/// Those written after a run's last, or if it has none, those of later runs.
pub fn pages_after(connection: &mut dyn Connection, run: RunId) -> DbResult<Vec<PageId>> {
    let last = pages(connection, run)?.pop();
    Ok(on_backend!(connection, |c| match last {
        Some(last) => impex_journal.filter(id.gt(last)).select(id).load(c),
        None => impex_journal.filter(run_id.gt(run)).select(id).load(c),
    })?)
}

pub fn read(connection: &mut dyn Connection, wanted: PageId) -> DbResult<Page> {
    Ok(read_if_it_has(connection, wanted, "")?.unwrap_or_default())
}

/// Spares decoding a page in which a text does not occur.
pub fn read_if_it_has(connection: &mut dyn Connection, wanted: PageId, text: &str) -> DbResult<Option<Page>> {
    let bytes: Vec<u8> = on_backend!(connection, |c| impex_journal.find(wanted).select(page).first(c))?;
    let found = memchr::memmem::find(&bytes, text.as_bytes());
    found.map(|_| Page::decode(&bytes).map_err(|error| damaged(&error))).transpose()
}

pub fn clear(connection: &mut dyn Connection, run: RunId) -> DbResult<()> {
    on_backend!(connection, |c| diesel::delete(impex_journal.filter(run_id.eq(run))).execute(c))?;
    Ok(())
}
