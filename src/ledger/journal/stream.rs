//! An order of history's pages in which none ever appears behind a reader.
//!
//! Pages are numbered before they commit, so their numbers alone have holes that fill up later. Instead, the end of each
//! run publishes all committed pages under a new epoch, and one such transaction comes after another.

use std::collections::BTreeMap;

use diesel::dsl::{exists, max};
use diesel::prelude::*;
use strum::{IntoStaticStr, VariantArray};

use super::{Page, PageId};
use crate::common::{DbResult, Keyword};
use crate::db::{Connection, on_backend};
use crate::descriptor::TableName;
use crate::ledger::tables::impex_run;
use crate::ledger::tables::impex_stream::dsl::{epoch, impex_stream, is_gap, page_id, relations, run_id, table_name};
use crate::ledger::{ROWS_PER_STATEMENT, RunId, execute};

/// "stream" in ASCII.
const PUBLISHING_LOCK: i64 = 0x7374_7265_616d;
/// That of the pages of earlier releases.
const ANY_TABLE: &str = "";
/// A run without history has no pages to number its gaps by.
const LAST_PAGE: PageId = PageId::MAX;

/// Whether a page goes on with records that the data pass has changed.
#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Relations {
    None,
    /// It has nothing else.
    Only,
    /// A reader may have seen those records without their relations.
    Late,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub epoch: i64,
    pub page: PageId,
}

pub struct PublishedPage {
    pub position: Position,
    pub run: RunId,
    /// Whether the relation pass's changes count by themselves.
    pub has_late_relations: bool,
}

/// Which pages a reader wants.
pub struct Selection<'a> {
    pub tables: &'a [&'a TableName],
    pub unit: Option<&'a str>,
}

/// The rows that a page is to get, as the names of its records' tables.
pub(super) struct PageRows(BTreeMap<String, Relations>);

impl PageRows {
    pub fn of(page: &Page) -> Self {
        let mut has_action: BTreeMap<usize, bool> = BTreeMap::new();
        // A page that only creates the targets of lookups has changed no record yet.
        for record in page.records.iter().filter(|_| page.table_changes.iter().any(|change| !change.is_shared)) {
            *has_action.entry(record.table).or_default() |= record.action.is_some();
        }
        let row = |(table, has_action): (usize, bool)| {
            (
                stream_name(&TableName::parse(&page.tables[table].name)),
                if has_action { Relations::None } else { Relations::Only },
            )
        };
        Self(has_action.into_iter().map(row).collect())
    }

    pub fn add(&self, connection: &mut dyn Connection, run: RunId, page: PageId) -> DbResult<()> {
        self.0.iter().try_for_each(|(table, kind)| insert(connection, run, page, table, *kind))
    }
}

/// Notes that a run without history has changed records of a table.
pub fn add_gap(connection: &mut dyn Connection, run: RunId, table: &TableName) -> DbResult<()> {
    insert(connection, run, LAST_PAGE, &stream_name(table), Relations::None)
}

fn insert(connection: &mut dyn Connection, run: RunId, page: PageId, table: &str, kind: Relations) -> DbResult<()> {
    let row = (
        run_id.eq(run),
        page_id.eq(page),
        table_name.eq(table),
        is_gap.eq(page == LAST_PAGE),
        relations.eq(kind.as_str()),
    );
    execute!(connection, diesel::insert_into(impex_stream).values(row))
}

/// One table has many spellings, so a reader has to look at the page as well.
fn stream_name(table: &TableName) -> String {
    table.name.to_lowercase()
}

pub fn has_unpublished(connection: &mut dyn Connection) -> DbResult<bool> {
    on_backend!(connection, |c| diesel::select(exists(impex_stream.filter(epoch.is_null()))).get_result(c))
}

/// Gives the pages that have committed their place. It should come last in its transaction, since others wait for that.
pub fn publish(connection: &mut dyn Connection) -> DbResult<()> {
    if !has_unpublished(connection)? {
        return Ok(());
    }
    connection.lock_key(PUBLISHING_LOCK)?;
    let next = last_epoch(connection)? + 1;
    // The pages are named one by one, since a database may wait for every uncommitted row that a change comes across.
    let unpublished = impex_stream.filter(epoch.is_null()).select((run_id, page_id)).order((run_id, page_id));
    let rows: Vec<(RunId, PageId)> = on_backend!(connection, |c| unpublished.load(c))?;
    for batch in rows.chunk_by(|a, b| a.0 == b.0).flat_map(|own| own.chunks(ROWS_PER_STATEMENT)) {
        let pages: Vec<PageId> = batch.iter().map(|&(_, page)| page).collect();
        publish_pages(connection, batch[0].0, &pages, next)?;
    }
    Ok(())
}

fn publish_pages(connection: &mut dyn Connection, run: RunId, pages: &[PageId], next: i64) -> DbResult<()> {
    let unpublished = impex_stream.filter(run_id.eq(run).and(page_id.eq_any(pages)).and(epoch.is_null()));
    execute!(connection, diesel::update(unpublished).set(epoch.eq(next)))?;
    let without_gaps: Vec<PageId> = pages.iter().copied().filter(|&page| page != LAST_PAGE).collect();
    let own = impex_stream.filter(run_id.eq(run).and(page_id.eq_any(without_gaps)).and(epoch.eq(next)));
    if was_published_before(connection, run, next)? {
        execute!(connection, diesel::update(own).set(relations.eq(Relations::Late.as_str())))
    } else {
        execute!(connection, diesel::delete(own.filter(relations.eq(Relations::Only.as_str()))))
    }
}

fn last_epoch(connection: &mut dyn Connection) -> DbResult<i64> {
    let last: Option<i64> = on_backend!(connection, |c| impex_stream.select(max(epoch)).first(c))?;
    Ok(last.unwrap_or(0))
}

/// Never true of entries, whose two passes commit together.
fn was_published_before(connection: &mut dyn Connection, run: RunId, current: i64) -> DbResult<bool> {
    let earlier = impex_stream.filter(run_id.eq(run).and(epoch.lt(current)));
    let has_job = impex_run::table.find(run).filter(impex_run::job.ne("null"));
    on_backend!(connection, |c| diesel::select(exists(earlier).and(exists(has_job))).get_result(c))
}

/// Leaves of a run's rows a gap for each table, at its last page.
pub fn purge(connection: &mut dyn Connection, run: RunId) -> DbResult<()> {
    publish(connection)?;
    let own = impex_stream.filter(run_id.eq(run));
    let rows: Vec<(String, Option<i64>, PageId)> =
        on_backend!(connection, |c| own.select((table_name, epoch, page_id)).order((epoch, page_id)).load(c))?;
    let last: BTreeMap<_, _> = rows.into_iter().map(|(table, at, page)| (table, (at, page))).collect();
    execute!(connection, diesel::delete(own))?;
    for (table, (at, page)) in last {
        let kind = relations.eq(Relations::None.as_str());
        let gap = (run_id.eq(run), page_id.eq(page), table_name.eq(&table), is_gap.eq(true), kind, epoch.eq(at));
        execute!(connection, diesel::insert_into(impex_stream).values(gap))?;
    }
    Ok(())
}

impl Selection<'_> {
    /// The first pages from a position on, that one included.
    pub fn pages(&self, connection: &mut dyn Connection, from: Position, limit: i64) -> DbResult<Vec<PublishedPage>> {
        let mut pages = self.rows(connection, false, from, limit)?;
        pages.dedup_by_key(|page| page.position);
        pages.truncate(limit as usize);
        Ok(pages)
    }

    /// The gaps from a position on, in their order.
    pub fn gaps(&self, connection: &mut dyn Connection, from: Position) -> DbResult<Vec<PublishedPage>> {
        self.rows(connection, true, from, i64::MAX)
    }

    /// Each query reads one range of an index, so that its cost does not grow with the stream.
    fn rows(
        &self,
        connection: &mut dyn Connection,
        gaps: bool,
        from: Position,
        limit: i64,
    ) -> DbResult<Vec<PublishedPage>> {
        // An epoch that is published meanwhile would show in only some of the queries.
        let last = last_epoch(connection)?;
        let mut rows: Vec<(Option<i64>, PageId, RunId, String)> = Vec::new();
        for name in self.tables.iter().map(|table| stream_name(table)).chain([ANY_TABLE.into()]) {
            for is_first_epoch in [true, false] {
                rows.extend(on_backend!(connection, |c| {
                    let mut query = impex_stream.filter(table_name.eq(&name).and(is_gap.eq(gaps))).into_boxed();
                    query = match is_first_epoch {
                        true => query.filter(epoch.eq(from.epoch).and(page_id.ge(from.page))),
                        false => query.filter(epoch.gt(from.epoch).and(epoch.le(last))),
                    };
                    if let Some(unit) = self.unit {
                        query = query.filter(exists(
                            impex_run::table.filter(impex_run::id.eq(run_id).and(impex_run::unit.eq(unit))),
                        ));
                    }
                    query.select((epoch, page_id, run_id, relations)).order((epoch, page_id)).limit(limit).load(c)
                })?);
            }
        }
        rows.sort();
        let page = |(at, page, run, kind): (Option<i64>, PageId, RunId, String)| PublishedPage {
            position: Position { epoch: at.unwrap_or_default(), page },
            run,
            has_late_relations: kind == Relations::Late.as_str(),
        };
        Ok(rows.into_iter().map(page).collect())
    }
}
