//! The inbox and its archive. An entry is in one of the two, and its id is unique in its unit across both.

use diesel::dsl::sql;
use diesel::expression::SqlLiteral;
use diesel::prelude::*;
use diesel::sql_types::{Bool, Integer, Nullable, Text};
use strum::{Display, IntoStaticStr, VariantArray};
use xxhash_rust::xxh3::xxh3_64;

use super::tables::{impex_entry as inbox, impex_entry_archive as archive};
use super::{encoding, execute, statement_batches};
use crate::common::host::now;
use crate::common::{DbResult, Keyword};
use crate::db::{Connection, insert_if_absent, on_backend};
use crate::model::Mode;

/// A key always has the same partition, which one transaction at a time works on. Stored rows depend on this number.
pub const PARTITIONS: i64 = 8;
/// A batch ends with the entry that reaches this size.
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
    pub is_confined: bool,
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
    /// The day on which they were applied or failed, as in 2025-03-31.
    pub finished_on: Option<String>,
    pub after: i64,
}

pub fn partition_of(key: &str) -> i64 {
    (xxh3_64(key.as_bytes()) % PARTITIONS as u64) as i64
}

/// Stores a unit's entries in their order, except those whose ids are known. Returns how many it stored.
pub fn add(connection: &mut dyn Connection, unit: &str, entries: &[NewEntry]) -> DbResult<usize> {
    let mut added = 0;
    for batch in statement_batches(connection, entries, |entry| entry.key.len() + entry.data.len()) {
        added += insert_if_absent!(connection, inbox::table, batch, inbox::unit)?;
        // The archive is checked afterwards, since an entry may move there while the insert waits for it.
        let ids = batch.iter().map(|entry| entry.id.as_str());
        let query = archive::table.filter(archive::unit.eq(unit).and(archive::id.eq_any(ids))).select(archive::id);
        let archived: Vec<String> = on_backend!(connection, |c| query.load(c))?;
        if !archived.is_empty() {
            let duplicates = inbox::table.filter(inbox::unit.eq(unit).and(inbox::id.eq_any(&archived)));
            let numbers: Vec<i64> = on_backend!(connection, |c| duplicates.select(inbox::number).load(c))?;
            let rows = inbox::table.filter(inbox::number.eq_any(numbers));
            let deleted = on_backend!(connection, |c| diesel::delete(rows).execute(c))?;
            added = added.saturating_sub(deleted);
        }
    }
    connection.notify()?;
    Ok(added)
}

fn is_ready() -> SqlLiteral<Bool> {
    sql("impex_entry.status = 'initial' AND NOT EXISTS (
        SELECT 1 FROM impex_entry AS earlier WHERE earlier.is_blocking AND earlier.pipeline = impex_entry.pipeline
        AND earlier.unit = impex_entry.unit AND earlier.key = impex_entry.key AND earlier.number < impex_entry.number)")
}

/// The streams that have entries to apply.
pub fn ready_streams(connection: &mut dyn Connection) -> DbResult<Vec<Stream>> {
    let query = inbox::table.filter(is_ready()).select((inbox::pipeline, inbox::unit)).distinct();
    on_backend!(connection, |c| query.load(c))
}

/// Entries that follow each other.
#[derive(Default)]
pub struct Batch {
    pub entries: Vec<StoredEntry>,
    /// Of all of them.
    pub is_confined: bool,
}

/// Locks the partitions until the transaction ends, and returns their next entries: none if one is locked already.
pub fn take(connection: &mut dyn Connection, stream: &Stream, partitions: &[i64], limit: usize) -> DbResult<Batch> {
    let group = xxh3_64(format!("{}\0{}", stream.pipeline, stream.unit).as_bytes()) as i32;
    for &partition in partitions {
        let has_lock = connection.try_lock_key(group, partition as i32)?;
        if !has_lock {
            return Ok(Batch::default());
        }
    }
    let in_stream = inbox::pipeline.eq(&stream.pipeline).and(inbox::unit.eq(&stream.unit));
    let ready = inbox::table.filter(in_stream.and(inbox::partition.eq_any(partitions))).filter(is_ready());
    let data_size = sql::<Integer>("octet_length(data)");
    let sizes = ready.select((inbox::number, data_size, inbox::is_confined)).order(inbox::number).limit(limit as i64);
    let mut numbers = Vec::new();
    let mut bytes = 0;
    let sizes: Vec<(i64, i32, bool)> = on_backend!(connection, |c| sizes.load(c))?;
    let Some(&(.., is_confined)) = sizes.first() else { return Ok(Batch::default()) };
    for (number, size, _) in sizes.into_iter().take_while(|(.., other)| *other == is_confined) {
        numbers.push(number);
        bytes += i64::from(size);
        if bytes >= BATCH_BYTES {
            break;
        }
    }
    let query = inbox::table.filter(inbox::number.eq_any(&numbers)).select(columns!(inbox)).order(inbox::number);
    Ok(Batch { entries: on_backend!(connection, |c| query.load(c))?, is_confined })
}

pub fn move_to_archive(connection: &mut dyn Connection, numbers: &[i64], status: EntryStatus) -> DbResult<()> {
    let rows = inbox::table.filter(inbox::number.eq_any(numbers));
    let new_status = status.as_str().into_sql::<Text>();
    let finished_now = Some(now()).into_sql::<Nullable<Text>>();
    let moved = rows.clone().select(columns!(inbox, inbox::data, new_status, finished_now));
    execute!(connection, diesel::insert_into(archive::table).values(moved).into_columns(columns!(archive)))?;
    execute!(connection, diesel::delete(rows))
}

pub fn fail(connection: &mut dyn Connection, number: i64, error: &str, is_blocking: bool) -> DbResult<()> {
    let error = if connection.stores_unicode() { error.into() } else { encoding::ascii_json(error.into()) };
    let values = (
        inbox::status.eq(EntryStatus::Error.as_str()),
        inbox::error.eq(error.replace('\0', "\u{fffd}")),
        inbox::finished.eq(now()),
        inbox::is_blocking.eq(is_blocking),
    );
    execute!(connection, diesel::update(inbox::table.find(number)).set(values))
}

/// Gives an entry in error its corrected mode and data, and a status. False if it is no longer in error.
pub fn correct(connection: &mut dyn Connection, entry: &StoredEntry, status: EntryStatus) -> DbResult<bool> {
    let row = inbox::table.find(entry.number).filter(inbox::status.eq(EntryStatus::Error.as_str()));
    let update = diesel::update(row).set((inbox::mode.eq(&entry.mode), inbox::data.eq(&entry.data)));
    let updated = on_backend!(connection, |c| update.execute(c))?;
    if updated == 0 {
        return Ok(false);
    }
    if status == EntryStatus::Initial {
        let reset = (
            inbox::status.eq(status.as_str()),
            inbox::is_blocking.eq(false),
            inbox::error.eq(None::<String>),
            inbox::finished.eq(None::<String>),
        );
        execute!(connection, diesel::update(row).set(reset))?;
    } else if status == EntryStatus::Discarded {
        move_to_archive(connection, &[entry.number], status)?;
    }
    connection.notify()?;
    Ok(true)
}

/// Keeps an entry in error within its unit from now on.
pub fn confine(connection: &mut dyn Connection, number: i64) -> DbResult<()> {
    let row = inbox::table.find(number).filter(inbox::status.eq(EntryStatus::Error.as_str()));
    execute!(connection, diesel::update(row).set(inbox::is_confined.eq(true)))
}

/// The id of the latest entry of the same key that came after this one, and has been applied.
pub fn newer_applied(connection: &mut dyn Connection, entry: &StoredEntry) -> DbResult<Option<String>> {
    let query = archive::table
        .filter(archive::number.gt(entry.number).and(archive::key.eq(&entry.key)))
        .filter(archive::pipeline.eq(&entry.pipeline).and(archive::unit.eq(&entry.unit)))
        .filter(archive::status.eq(EntryStatus::Processed.as_str()).and(archive::mode.ne(Mode::Omit.as_str())));
    on_backend!(connection, |c| query.select(archive::id).order(archive::number.desc()).first(c).optional())
}

/// For each of the entries, the id of the first one in error that it waits for.
pub fn blockers(connection: &mut dyn Connection, entries: &[StoredEntry]) -> DbResult<Vec<Option<String>>> {
    let is_waiting = |entry: &&StoredEntry| entry.status == EntryStatus::Initial.as_str();
    let keys: Vec<&str> = entries.iter().filter(is_waiting).map(|entry| entry.key.as_str()).collect();
    let query = inbox::table.filter(inbox::is_blocking.eq(true).and(inbox::key.eq_any(&keys))).order(inbox::number);
    let query = query.select((inbox::number, inbox::id, inbox::key, (inbox::pipeline, inbox::unit)));
    let blocking: Vec<(i64, String, String, Stream)> = on_backend!(connection, |c| query.load(c))?;
    let blocker = |entry: &StoredEntry| {
        let is_blocker = |(number, _, key, Stream { pipeline, unit }): &&(i64, String, String, Stream)| {
            *number < entry.number && (key, pipeline, unit) == (&entry.key, &entry.pipeline, &entry.unit)
        };
        blocking.iter().find(is_blocker).filter(|_| is_waiting(&entry)).map(|(_, id, ..)| id.clone())
    };
    Ok(entries.iter().map(blocker).collect())
}

/// The oldest first.
pub fn list(connection: &mut dyn Connection, filter: &Filter<'_>, limit: usize) -> DbResult<Vec<StoredEntry>> {
    let small_data = format!("CASE WHEN octet_length(data) > {LISTED_BYTES} THEN 'null' ELSE data END");
    let data = if filter.id.is_some() { "data" } else { &small_data };
    macro_rules! load_from {
        ($table:ident) => {
            on_backend!(connection, |c| {
                let columns = columns!($table, sql::<Text>(data), $table::status, $table::finished);
                let mut query = $table::table.select(columns).filter($table::number.gt(filter.after)).into_boxed();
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
                if let Some(day) = &filter.finished_on {
                    query = query.filter($table::finished.like(format!("{day}%")));
                }
                query.order($table::number).limit(limit as i64).load::<StoredEntry>(c)
            })?
        };
    }
    // In this order an entry that moves meanwhile is seen twice, and never missed.
    let in_inbox = load_from!(inbox);
    let skips_archive = matches!(filter.status, Some(EntryStatus::Initial | EntryStatus::Error));
    let mut found = if skips_archive { Vec::new() } else { load_from!(archive) };
    found.extend(in_inbox);
    found.sort_by_key(|entry| entry.number);
    found.dedup_by_key(|entry| entry.number);
    found.truncate(limit);
    Ok(found)
}

/// Leaves out the archive.
pub fn count(connection: &mut dyn Connection, status: EntryStatus, unit: Option<&str>) -> DbResult<i64> {
    let all = inbox::table.filter(inbox::status.eq(status.as_str()));
    on_backend!(connection, |c| match unit {
        Some(unit) => all.filter(inbox::unit.eq(unit)).count().get_result(c),
        None => all.count().get_result(c),
    })
}

/// Forgets the data of old archived entries. Their ids stay, so that none is applied again.
pub fn purge(connection: &mut dyn Connection, before: &str) -> DbResult<()> {
    let old = archive::table.filter(archive::finished.le(before).and(archive::data.ne("null")));
    execute!(connection, diesel::update(old).set(archive::data.eq("null")))
}
