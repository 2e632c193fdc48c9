//! A dry run's changes. Its pages are in the order of writing, so the scratch database sorts them.

use diesel::prelude::*;

use super::RecordChange;
use super::describe::Describer;
use crate::common::{DbResult, Error};
use crate::db::{Database, Schema, on_backend};
use crate::ledger::{RunId, from_json, journal, to_json};

const ROWS_PER_STATEMENT: usize = 1000;

diesel::table! {
    impex_change (record, page) {
        record -> BigInt,
        page -> BigInt,
        change -> Text,
    }
}

#[derive(Insertable, Queryable)]
#[diesel(table_name = impex_change, treat_none_as_default_value = false)]
struct Part {
    record: i64,
    page: i64,
    change: String,
}

/// Gives each changed record once, up to a limit, with what both passes did to it.
pub fn in_file_order(
    scratch: &Database,
    schema: &Schema,
    (run, inputs): (RunId, &[String]),
    limit: Option<u64>,
    each: &dyn Fn(&RecordChange) -> Result<(), Error>,
) -> Result<(), Error> {
    let end = limit.map(|limit| first_left_out(scratch, run, limit)).transpose()?.flatten();
    sort(&Describer { database: scratch, schema, inputs }, run, end.unwrap_or(u64::MAX))?;
    let (mut last, mut open) = ((-1, 0), None::<RecordChange>);
    loop {
        let later = impex_change::table
            .filter(impex_change::record.ge(last.0))
            .filter(impex_change::record.gt(last.0).or(impex_change::page.gt(last.1)));
        let query = later.order((impex_change::record, impex_change::page)).limit(ROWS_PER_STATEMENT as i64);
        let parts: Vec<Part> = scratch.read(|connection| Ok(on_backend!(connection, |c| query.load(c))?))?;
        if parts.is_empty() {
            return open.iter().try_for_each(each);
        }
        for Part { record, page, change } in parts {
            match (&mut open, from_json(&change)?) {
                (Some(earlier), change) if record == last.0 => earlier.absorb(change),
                (_, change) => open.replace(change).iter().try_for_each(each)?,
            }
            last = (record, page);
        }
    }
}

fn first_left_out(scratch: &Database, run: RunId, limit: u64) -> DbResult<Option<u64>> {
    let mut numbers = roaring::RoaringTreemap::new();
    for page in scratch.read(|connection| journal::pages(connection, run))? {
        numbers.extend(
            scratch.read(|connection| journal::read(connection, page))?.records.iter().map(|record| record.number),
        );
    }
    Ok(numbers.select(limit))
}

fn sort(describer: &Describer<'_>, run: RunId, end: u64) -> DbResult<()> {
    let scratch = describer.database;
    scratch.read(|connection| {
        connection.execute("CREATE TABLE impex_change (record, page, change, PRIMARY KEY (record, page))")
    })?;
    for page in scratch.read(|connection| journal::pages(connection, run))? {
        let changes = describer
            .describe(scratch.read(|connection| journal::read(connection, page))?, |_, record| record.number < end)?;
        let part = |(number, change): &(u64, RecordChange)| {
            Ok(Part { record: *number as i64, page, change: to_json(change)? })
        };
        for chunk in changes.iter().map(part).collect::<DbResult<Vec<_>>>()?.chunks(ROWS_PER_STATEMENT) {
            scratch.read(|connection| {
                Ok(on_backend!(connection, |c| diesel::insert_into(impex_change::table).values(chunk).execute(c))?)
            })?;
        }
    }
    Ok(())
}
