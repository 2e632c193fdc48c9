//! A dry run's changes. Its pages are in the order of writing, so the scratch database sorts them.

use diesel::prelude::*;
use roaring::RoaringTreemap;

use super::describe::Describer;
use crate::common::{DbResult, Error};
use crate::db::{Database, Schema, on_backend};
use crate::ledger::change::RecordChange;
use crate::ledger::journal::{self, PageId};
use crate::ledger::{ROWS_PER_STATEMENT, RunId, from_json, to_json};

diesel::table! {
    impex_change (record, page) {
        record -> BigInt,
        page -> BigInt,
        change -> Text,
    }
}

/// What one page has of one record.
#[derive(Insertable, Queryable)]
#[diesel(table_name = impex_change, treat_none_as_default_value = false)]
struct StoredChange {
    record: i64,
    page: i64,
    change: String,
}

/// Gives each changed record once, up to a limit, with what both passes did to it.
pub fn for_each_change(
    scratch: &Database,
    schema: &Schema,
    run: RunId,
    inputs: &[String],
    limit: Option<u64>,
    each: &dyn Fn(&RecordChange) -> Result<(), Error>,
) -> Result<(), Error> {
    let pages = scratch.read(|connection| journal::pages(connection, run))?;
    let end = if let Some(limit) = limit { first_beyond(scratch, &pages, limit)? } else { u64::MAX };
    store_changes(&Describer { database: scratch, schema, inputs }, &pages, end)?;

    let mut pending: Option<RecordChange> = None;
    let mut last_record = -1;
    let mut last_page = 0;
    loop {
        let query = impex_change::table
            .filter(impex_change::record.ge(last_record))
            .filter(impex_change::record.gt(last_record).or(impex_change::page.gt(last_page)))
            .order((impex_change::record, impex_change::page))
            .limit(ROWS_PER_STATEMENT as i64);
        let rows: Vec<StoredChange> = scratch.read(|connection| on_backend!(connection, |c| query.load(c)))?;
        if rows.is_empty() {
            return pending.as_ref().map_or(Ok(()), each);
        }
        for row in rows {
            let change = from_json(&row.change)?;
            match &mut pending {
                Some(earlier) if row.record == last_record => earlier.merge(change),
                Some(complete) => {
                    each(complete)?;
                    pending = Some(change);
                }
                None => pending = Some(change),
            }
            last_record = row.record;
            last_page = row.page;
        }
    }
}

/// The number of the first record that the limit leaves out.
fn first_beyond(scratch: &Database, pages: &[PageId], limit: u64) -> DbResult<u64> {
    let mut numbers = RoaringTreemap::new();
    for &id in pages {
        let page = scratch.read(|connection| journal::read(connection, id))?;
        numbers.extend(page.records.iter().map(|record| record.number));
    }
    Ok(numbers.select(limit).unwrap_or(u64::MAX))
}

/// Fills `impex_change` with the changes of the records before `end`.
fn store_changes(describer: &Describer<'_>, pages: &[PageId], end: u64) -> DbResult<()> {
    let scratch = describer.database;
    let create_table = "CREATE TABLE impex_change (record, page, change, PRIMARY KEY (record, page))";
    scratch.read(|connection| connection.execute(create_table))?;
    for &id in pages {
        let page = scratch.read(|connection| journal::read(connection, id))?;
        let mut rows = Vec::new();
        for (number, change) in describer.describe(page, |_, record| record.number < end)? {
            rows.push(StoredChange { record: number as i64, page: id, change: to_json(&change)? });
        }
        for batch in rows.chunks(ROWS_PER_STATEMENT) {
            let insert = || diesel::insert_into(impex_change::table).values(batch);
            scratch.read(|connection| on_backend!(connection, |c| insert().execute(c)))?;
        }
    }
    Ok(())
}
