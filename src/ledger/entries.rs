//! The inbox and its archive. An entry is in one of the two, and its id is unique in its unit across both.

use diesel::dsl::sql;
use diesel::expression::SqlLiteral;
use diesel::prelude::*;
use diesel::sql_types::{BigInt, Bool, Nullable, Text};
use strum::{Display, IntoStaticStr, VariantArray};

use super::ROWS_PER_STATEMENT;
use super::tables::{impex_entry as inbox, impex_entry_archive as archive};
use crate::common::host::now;
use crate::common::{DbResult, Keyword};
use crate::db::{Connection, insert_if_absent, on_backend};

/// A key always takes the same lane, and a lane has one transaction at a time. This number is part of the format.
pub const PARTITIONS: i64 = 8;
const BATCH_BYTES: i64 = 4 << 20;
/// A list leaves out larger data.
const LISTED_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum EntryStatus {
    Initial,
    Processed,
    Error,
    /// It was in error, and an operator gave it up.
    Discarded,
}

#[derive(Clone, Debug, Queryable)]
pub struct StoredEntry {
    pub number: i64,
    pub unit: String,
    pub id: String,
    pub pipeline: String,
    pub key: String,
    pub mode: String,
    pub data: String,
    pub sender: String,
    pub received: String,
    pub status: String,
    pub finished: Option<String>,
    pub error: Option<String>,
}

/// The columns of a [`StoredEntry`] in either table.
macro_rules! columns {
    ($table:ident) => {
        columns!($table, $table::data, $table::status, $table::finished)
    };
    ($table:ident, $data:expr, $status:expr, $finished:expr) => {{
        use $table::{error, id, key, mode, number, pipeline, received, sender, unit};
        (number, unit, id, pipeline, key, mode, $data, sender, received, $status, $finished, error)
    }};
}

#[derive(Insertable)]
#[diesel(table_name = inbox, treat_none_as_default_value = false)]
pub struct NewEntry {
    pub unit: String,
    pub id: String,
    pub pipeline: String,
    pub key: String,
    pub mode: String,
    pub data: String,
    pub sender: String,
    pub received: String,
    pub status: &'static str,
    pub partition: i64,
    pub is_blocking: bool,
}

/// The entries of one pipeline in one unit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Queryable)]
pub struct Stream {
    pub pipeline: String,
    pub unit: String,
}

#[derive(Default)]
pub struct Filter<'a> {
    pub pipeline: Option<&'a str>,
    pub unit: Option<&'a str>,
    pub key: Option<&'a str>,
    pub id: Option<&'a str>,
    pub status: Option<EntryStatus>,
    pub after: i64,
}

pub fn partition_of(key: &str) -> i64 {
    (xxhash_rust::xxh3::xxh3_64(key.as_bytes()) % PARTITIONS as u64) as i64
}

/// Stores those of one unit whose ids are new, in their order, and tells how many that were.
pub fn add(connection: &mut dyn Connection, unit: &str, entries: &[NewEntry]) -> DbResult<usize> {
    let mut added = 0;
    for chunk in entries.chunks(ROWS_PER_STATEMENT) {
        added += insert_if_absent!(connection, inbox::table, chunk)?;
        // The archive is asked afterwards, since an entry may move there while the insert waits for it.
        let ids = chunk.iter().map(|entry| entry.id.as_str());
        let known = archive::table.filter(archive::unit.eq(unit).and(archive::id.eq_any(ids))).select(archive::id);
        let known: Vec<String> = on_backend!(connection, |c| known.load(c))?;
        if !known.is_empty() {
            let repeats = inbox::table.filter(inbox::unit.eq(unit).and(inbox::id.eq_any(&known)));
            added = added.saturating_sub(on_backend!(connection, |c| diesel::delete(repeats).execute(c))?);
        }
    }
    connection.notify().map(|()| added)
}

fn is_ready() -> SqlLiteral<Bool> {
    sql("impex_entry.status = 'initial' AND NOT EXISTS (
        SELECT 1 FROM impex_entry AS earlier WHERE earlier.is_blocking AND earlier.pipeline = impex_entry.pipeline
        AND earlier.unit = impex_entry.unit AND earlier.key = impex_entry.key AND earlier.number < impex_entry.number)")
}

/// Those that have something to apply.
pub fn ready_streams(connection: &mut dyn Connection) -> DbResult<Vec<Stream>> {
    let query = inbox::table.filter(is_ready()).select((inbox::pipeline, inbox::unit)).distinct();
    on_backend!(connection, |c| query.load(c))
}

/// The next entries of some lanes, which are the caller's until its transaction ends. None if one is another's.
pub fn take(
    connection: &mut dyn Connection,
    stream: &Stream,
    partitions: &[i64],
    limit: usize,
) -> DbResult<Vec<StoredEntry>> {
    let group = xxhash_rust::xxh3::xxh3_64(format!("{}\0{}", stream.pipeline, stream.unit).as_bytes()) as i32;
    for &partition in partitions {
        if !connection.try_lock_key(group, partition as i32)? {
            return Ok(Vec::new());
        }
    }
    let own =
        inbox::pipeline.eq(&stream.pipeline).and(inbox::unit.eq(&stream.unit)).and(inbox::partition.eq_any(partitions));
    let query = inbox::table.filter(own).filter(is_ready()).order(inbox::number).limit(limit as i64);
    let sizes: Vec<(i64, i64)> = on_backend!(connection, |c| query
        .select((inbox::number, sql::<BigInt>("CAST(octet_length(data) AS bigint)")))
        .load(c))?;
    let mut bytes = 0;
    let numbers: Vec<i64> = sizes
        .into_iter()
        .map_while(|(number, size)| {
            bytes += size;
            (bytes - size < BATCH_BYTES).then_some(number)
        })
        .collect();
    let query = inbox::table.filter(inbox::number.eq_any(&numbers)).order(inbox::number);
    Ok(if numbers.is_empty() {
        Vec::new()
    } else {
        on_backend!(connection, |c| query.select(columns!(inbox)).load(c))?
    })
}

pub fn move_to_archive(connection: &mut dyn Connection, numbers: &[i64], status: EntryStatus) -> DbResult<()> {
    let (rows, finished) = (inbox::table.filter(inbox::number.eq_any(numbers)), Some(now()));
    let moved = rows.clone().select(columns!(
        inbox,
        inbox::data,
        status.as_str().into_sql::<Text>(),
        finished.into_sql::<Nullable<Text>>()
    ));
    on_backend!(connection, |c| {
        diesel::insert_into(archive::table).values(moved).into_columns(columns!(archive)).execute(c)?;
        diesel::delete(rows).execute(c)
    })?;
    Ok(())
}

pub fn fail(connection: &mut dyn Connection, number: i64, error: &str, is_blocking: bool) -> DbResult<()> {
    let values = (
        inbox::status.eq(EntryStatus::Error.as_str()),
        inbox::error.eq(error.replace('\0', "\u{fffd}")),
        inbox::finished.eq(now()),
        inbox::is_blocking.eq(is_blocking),
    );
    on_backend!(connection, |c| diesel::update(inbox::table.find(number)).set(values).execute(c))?;
    Ok(())
}

/// Gives an entry in error its corrected mode and data, and a status. False if it is no longer in error.
pub fn correct(connection: &mut dyn Connection, entry: &StoredEntry, status: EntryStatus) -> DbResult<bool> {
    let row = inbox::table.find(entry.number).filter(inbox::status.eq(EntryStatus::Error.as_str()));
    let update = diesel::update(row).set((inbox::mode.eq(&entry.mode), inbox::data.eq(&entry.data)));
    let is_in_error = on_backend!(connection, |c| update.execute(c))? == 1;
    let fresh = (
        inbox::status.eq(status.as_str()),
        inbox::is_blocking.eq(false),
        inbox::error.eq(None::<String>),
        inbox::finished.eq(None::<String>),
    );
    match status {
        EntryStatus::Initial if is_in_error => {
            _ = on_backend!(connection, |c| diesel::update(row).set(fresh).execute(c))?
        }
        EntryStatus::Discarded if is_in_error => move_to_archive(connection, &[entry.number], status)?,
        _ => {}
    }
    connection.notify().map(|()| is_in_error)
}

/// The oldest first.
pub fn list(connection: &mut dyn Connection, filter: &Filter<'_>, limit: usize) -> DbResult<Vec<StoredEntry>> {
    let data = if filter.id.is_some() {
        "data".into()
    } else {
        format!("CASE WHEN octet_length(data) > {LISTED_BYTES} THEN 'null' ELSE data END")
    };
    macro_rules! from {
        ($table:ident) => {
            on_backend!(connection, |c| {
                let mut query = $table::table
                    .select(columns!($table, sql::<Text>(&data), $table::status, $table::finished))
                    .filter($table::number.gt(filter.after))
                    .into_boxed();
                if let Some(pipeline) = filter.pipeline {
                    query = query.filter($table::pipeline.eq(pipeline));
                }
                if let Some(unit) = filter.unit {
                    query = query.filter($table::unit.eq(unit));
                }
                if let Some(key) = filter.key {
                    query = query.filter($table::key.eq(key));
                }
                if let Some(id) = filter.id {
                    query = query.filter($table::id.eq(id));
                }
                if let Some(status) = filter.status {
                    query = query.filter($table::status.eq(status.as_str()));
                }
                query.order($table::number).limit(limit as i64).load::<StoredEntry>(c)
            })?
        };
    }
    // In this order an entry that moves meanwhile is seen twice, and never missed.
    let open = from!(inbox);
    let mut found = if matches!(filter.status, Some(EntryStatus::Initial | EntryStatus::Error)) {
        Vec::new()
    } else {
        from!(archive)
    };
    found.extend(open);
    found.sort_by_key(|entry| entry.number);
    found.dedup_by_key(|entry| entry.number);
    found.truncate(limit);
    Ok(found)
}

/// Of those in the inbox.
pub fn count(connection: &mut dyn Connection, status: EntryStatus, unit: Option<&str>) -> DbResult<i64> {
    let all = inbox::table.filter(inbox::status.eq(status.as_str()));
    Ok(on_backend!(connection, |c| match unit {
        Some(unit) => all.filter(inbox::unit.eq(unit)).count().get_result(c),
        None => all.count().get_result(c),
    })?)
}

/// Forgets the data of old archived entries. Their ids stay, so that none is applied again.
pub fn purge(connection: &mut dyn Connection, before: &str) -> DbResult<()> {
    let old = archive::table.filter(archive::finished.le(before).and(archive::data.ne("null")));
    on_backend!(connection, |c| diesel::update(old).set(archive::data.eq("null")).execute(c))?;
    Ok(())
}
