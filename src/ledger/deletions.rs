//! Which records a data pass deleted. The relation pass leaves out whatever came before them under the same key.

use diesel::prelude::*;
use foldhash::HashMap;

use super::tables::impex_deletion::dsl::{impex_deletion, key_hash, record, run_id};
use super::{ROWS_PER_STATEMENT, RunId};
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
    for chunk in records.chunks(ROWS_PER_STATEMENT) {
        let row = |deleted: &&Record| Deletion {
            run_id: run,
            key_hash: deleted.key_hash as i64,
            record: deleted.position.number as i64,
        };
        let rows: Vec<Deletion> = chunk.iter().map(row).collect();
        on_backend!(connection, |c| diesel::insert_into(impex_deletion).values(&rows).execute(c))?;
    }
    Ok(())
}

/// The number of the last record that deleted each of these keys, if any did.
pub fn last(connection: &mut dyn Connection, run: RunId, hashes: &[u64]) -> DbResult<HashMap<u64, u64>> {
    let mut last = HashMap::default();
    for chunk in hashes.chunks(ROWS_PER_STATEMENT) {
        let query = impex_deletion.filter(run_id.eq(run).and(key_hash.eq_any(chunk.iter().map(|&hash| hash as i64))));
        let rows: Vec<(i64, i64)> =
            on_backend!(connection, |c| query.select((key_hash, record)).order((key_hash, record)).load(c))?;
        last.extend(rows.into_iter().map(|(hash, number)| (hash as u64, number as u64)));
    }
    Ok(last)
}

pub fn clear(connection: &mut dyn Connection, run: RunId) -> DbResult<()> {
    on_backend!(connection, |c| diesel::delete(impex_deletion.filter(run_id.eq(run))).execute(c))?;
    Ok(())
}
