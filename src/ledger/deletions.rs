//! Which records a data pass deleted. The relation pass leaves out whatever came before them under the same key.

use diesel::prelude::*;
use foldhash::HashMap;

use super::tables::impex_deletion::dsl::{impex_deletion, key_hash, record, run_id};
use super::{ROWS_PER_STATEMENT, RunId, execute};
use crate::common::DbResult;
use crate::db::{Connection, on_backend};
use crate::plan::Record;

#[derive(Insertable)]
#[diesel(table_name = super::tables::impex_deletion, treat_none_as_default_value = false)]
struct Deletion {
    run_id: RunId,
    key_hash: i64,
    record: i64,
}

pub fn add(connection: &mut dyn Connection, run: RunId, records: &[&Record]) -> DbResult<()> {
    let row = |hash: u64, number: u64| Deletion { run_id: run, key_hash: hash as i64, record: number as i64 };
    for batch in records.chunks(ROWS_PER_STATEMENT) {
        let rows: Vec<_> = batch.iter().map(|deleted| row(deleted.key_hash, deleted.position.number)).collect();
        execute!(connection, diesel::insert_into(impex_deletion).values(&rows))?;
    }
    Ok(())
}

/// The number of the last record that deleted each of these keys, if any did.
pub fn last(connection: &mut dyn Connection, run: RunId, hashes: &[u64]) -> DbResult<HashMap<u64, u64>> {
    let mut last = HashMap::default();
    for batch in hashes.chunks(ROWS_PER_STATEMENT) {
        let query = impex_deletion.filter(run_id.eq(run).and(key_hash.eq_any(batch.iter().map(|&hash| hash as i64))));
        let query = query.select((key_hash, record)).order((key_hash, record));
        let rows: Vec<(i64, i64)> = on_backend!(connection, |c| query.load(c))?;
        last.extend(rows.into_iter().map(|(hash, number)| (hash as u64, number as u64)));
    }
    Ok(last)
}

pub fn clear(connection: &mut dyn Connection, run: RunId) -> DbResult<()> {
    execute!(connection, diesel::delete(impex_deletion.filter(run_id.eq(run))))
}
