//! The pages of each run's history.

use diesel::prelude::*;
use memchr::memmem;

use super::Page;
use crate::common::DbResult;
use crate::db::{Connection, on_backend};
use crate::ledger::tables::impex_journal::dsl::{id, impex_journal, page, run_id};
use crate::ledger::{RunId, corrupt, execute};

pub type PageId = i64;

pub fn add(connection: &mut dyn Connection, run: RunId, new_page: Page) -> DbResult<()> {
    let row = (run_id.eq(run), page.eq(new_page.encode().map_err(corrupt)?));
    execute!(connection, diesel::insert_into(impex_journal).values(row))
}

/// In the order of writing.
pub fn pages(connection: &mut dyn Connection, run: RunId) -> DbResult<Vec<PageId>> {
    on_backend!(connection, |c| impex_journal.filter(run_id.eq(run)).select(id).order(id).load(c))
}

/// Those written after a run's last, or if it has none, those of later runs.
pub fn pages_after(connection: &mut dyn Connection, run: RunId) -> DbResult<Vec<PageId>> {
    let last = pages(connection, run)?.pop();
    on_backend!(connection, |c| match last {
        Some(last) => impex_journal.filter(id.gt(last)).select(id).load(c),
        None => impex_journal.filter(run_id.gt(run)).select(id).load(c),
    })
}

pub fn read(connection: &mut dyn Connection, page_id: PageId) -> DbResult<Page> {
    Ok(read_if_contains(connection, page_id, "")?.unwrap_or_default())
}

/// Spares decoding a page in which a text does not occur.
pub fn read_if_contains(connection: &mut dyn Connection, page_id: PageId, text: &str) -> DbResult<Option<Page>> {
    let bytes: Vec<u8> = on_backend!(connection, |c| impex_journal.find(page_id).select(page).first(c))?;
    let is_found = memmem::find(&bytes, text.as_bytes()).is_some();
    if is_found { Page::decode(&bytes).map(Some).map_err(corrupt) } else { Ok(None) }
}

pub fn clear(connection: &mut dyn Connection, run: RunId) -> DbResult<()> {
    execute!(connection, diesel::delete(impex_journal.filter(run_id.eq(run))))
}
