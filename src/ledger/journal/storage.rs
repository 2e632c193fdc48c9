//! The pages of each run's history.
//!
//! Pages are numbered in the order in which rows changed. Each attempt at a run begins with an empty one, its marker,
//! so that a run has a place in that order even if it changes nothing.

use diesel::dsl::{max, sql};
use diesel::expression::SqlLiteral;
use diesel::prelude::*;
use diesel::sql_types::Bool;
use memchr::memmem;

use super::stream::{self, PageRows};
use super::{Page, PageId, key_filter};
use crate::common::{DbResult, host};
use crate::db::{Connection, insert_returning_id, migrations, on_backend};
use crate::ledger::tables::impex_journal::dsl::{self as columns, id, impex_journal, page, run_id};
use crate::ledger::{RunId, contents, corrupt, execute};

const FILTERS_PER_QUERY: i64 = 2000;
/// Stands for a page that one statement cannot carry. It is the only block of the file that has its negated id.
const IN_BLOCK: &[u8] = b"\0block";

/// A page that a search has found.
pub struct FoundPage {
    pub run: RunId,
    pub page: Page,
    /// None for a page of release 0.1.
    pub written: Option<String>,
    pub resumed_by: Option<String>,
}

/// Which end of a run's pages.
#[derive(Clone, Copy)]
pub enum After {
    Start(RunId),
    End(RunId),
}

pub fn add(connection: &mut dyn Connection, run: RunId, new_page: Page) -> DbResult<()> {
    let stream_rows = PageRows::of(&new_page);
    let page_id = insert(connection, run, new_page, None)?;
    stream_rows.add(connection, run, page_id)
}

pub fn add_marker(connection: &mut dyn Connection, run: RunId, resumed_by: Option<&str>) -> DbResult<()> {
    insert(connection, run, Page::default(), resumed_by).map(drop)
}

fn insert(connection: &mut dyn Connection, run: RunId, new_page: Page, resumed_by: Option<&str>) -> DbResult<PageId> {
    let key_filter = key_filter::build(&new_page.records);
    let bytes = new_page.encode().map_err(corrupt)?;
    let is_large = connection.max_statement_bytes().is_some_and(|limit| bytes.len() + key_filter.len() > limit);
    let row = (
        run_id.eq(run),
        columns::written.eq(host::now()),
        columns::key_filter.eq(key_filter),
        columns::resumed_by.eq(resumed_by),
        page.eq(if is_large { IN_BLOCK } else { &bytes }),
    );
    let page_id = insert_returning_id!(connection, diesel::insert_into(impex_journal).values(row), id)?;
    if is_large {
        contents::add_block(connection, -page_id, 0, &bytes)?;
    }
    Ok(page_id)
}

/// A page's bytes, from those of its row.
fn complete(connection: &mut dyn Connection, page_id: PageId, stored: Vec<u8>) -> DbResult<Vec<u8>> {
    if stored != IN_BLOCK {
        return Ok(stored);
    }
    contents::block(connection, -page_id, 0)?.ok_or_else(|| corrupt("a page of history lacks its block"))
}

/// An empty page is its version and three lengths.
fn is_marker() -> SqlLiteral<Bool> {
    sql("(length(page) <= 4)")
}

/// In the order of writing, without markers.
pub fn pages(connection: &mut dyn Connection, run: RunId) -> DbResult<Vec<PageId>> {
    let query = impex_journal.filter(run_id.eq(run)).filter(diesel::dsl::not(is_marker()));
    on_backend!(connection, |c| query.select(id).order(id).load(c))
}

/// The later pages of other runs, with markers. After a run that has no page they are those of later runs.
pub fn pages_after(connection: &mut dyn Connection, after: After) -> DbResult<Vec<(PageId, RunId)>> {
    let (After::Start(run) | After::End(run)) = after;
    let own = impex_journal.filter(run_id.eq(run));
    let others = impex_journal.filter(run_id.ne(run)).select((id, run_id)).order(id);
    on_backend!(connection, |c| {
        let position: Option<PageId> = match after {
            After::Start(_) => {
                let first = own.select((id, columns::resumed_by.is_not_null())).order(id).first(c).optional()?;
                // Then its first attempt failed before it had a marker.
                first.and_then(|(position, is_resumed): (PageId, bool)| (!is_resumed).then_some(position))
            }
            After::End(_) => own.select(max(id)).first(c)?,
        };
        match position {
            Some(position) => others.filter(id.gt(position)).load(c),
            None => others.filter(run_id.gt(run)).load(c),
        }
    })
}

pub fn read(connection: &mut dyn Connection, page_id: PageId) -> DbResult<Page> {
    let bytes: Vec<u8> = on_backend!(connection, |c| impex_journal.find(page_id).select(page).first(c))?;
    Page::decode(&complete(connection, page_id, bytes)?).map_err(corrupt)
}

/// The pages on which some key may have these parts, in their order.
pub fn candidates(connection: &mut dyn Connection, parts: &[String]) -> DbResult<Vec<PageId>> {
    if !migrations::is_current(connection)? {
        return on_backend!(connection, |c| impex_journal.select(id).order(id).load(c));
    }
    let may_hold = |filter: &Vec<u8>| parts.iter().all(|part| key_filter::may_hold(filter, part));
    let mut found = Vec::new();
    let mut after = 0;
    loop {
        let query = impex_journal.filter(id.gt(after)).select((id, columns::key_filter)).order(id);
        let rows: Vec<(PageId, Option<Vec<u8>>)> = on_backend!(connection, |c| query.limit(FILTERS_PER_QUERY).load(c))?;
        let Some(&(last, _)) = rows.last() else { return Ok(found) };
        found
            .extend(rows.iter().filter(|(_, filter)| filter.as_ref().is_none_or(may_hold)).map(|(page_id, _)| page_id));
        after = last;
    }
}

/// Spares decoding a page in which a text does not occur. `has_times` is false for a ledger of release 0.1.
pub fn read_if_contains(
    connection: &mut dyn Connection,
    page_id: PageId,
    text: &str,
    has_times: bool,
) -> DbResult<Option<FoundPage>> {
    let row = impex_journal.find(page_id);
    let stored: Option<(RunId, Vec<u8>)> = on_backend!(connection, |c| row.select((run_id, page)).first(c).optional())?;
    let Some((run, bytes)) = stored else { return Ok(None) };
    let bytes = complete(connection, page_id, bytes)?;
    if memmem::find(&bytes, text.as_bytes()).is_none() {
        return Ok(None);
    }
    let mut found = FoundPage { run, page: Page::decode(&bytes).map_err(corrupt)?, written: None, resumed_by: None };
    if has_times {
        let markers = impex_journal.filter(run_id.eq(run).and(id.lt(page_id))).filter(is_marker());
        let latest = markers.select(columns::resumed_by).order(id.desc());
        found.written = on_backend!(connection, |c| row.select(columns::written).first(c))?;
        found.resumed_by = on_backend!(connection, |c| latest.first(c).optional())?.flatten();
    }
    Ok(Some(found))
}

pub fn clear(connection: &mut dyn Connection, run: RunId) -> DbResult<()> {
    stream::purge(connection, run)?;
    if connection.max_statement_bytes().is_some() {
        let large = impex_journal.filter(run_id.eq(run).and(page.eq(IN_BLOCK))).select(id);
        for page_id in on_backend!(connection, |c| large.load::<PageId>(c))? {
            contents::drop_unused(connection, &[-page_id])?;
        }
    }
    execute!(connection, diesel::delete(impex_journal.filter(run_id.eq(run))))
}
