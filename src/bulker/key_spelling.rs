//! Finds the records that are stored under another spelling of their key than the clean one.

use super::pending::PendingRecord;
use super::rows::is_placeholder;
use crate::common::DbResult;
use crate::db::{BoundTable, DbTransaction};
use crate::descriptor::{Table, TableId};
use crate::model::{Key, Value};
use crate::plan::{Deferred, Row};

/// The positions in [`Deferred::Spellings`].
const SPELLINGS: [usize; 3] = [0, 1, 2];
const CLEAN: usize = 1;

/// Gives each such record of the table `id` the key that is stored.
pub fn adopt_stored(
    BoundTable { table, column_map, db_table }: BoundTable<'_>,
    id: TableId,
    tx: &mut DbTransaction<'_>,
    batch: &mut [PendingRecord<'_>],
) -> DbResult<()> {
    let has_spellings = |row: &Row| row.deferred.iter().any(|deferred| matches!(deferred, Deferred::Spellings { .. }));
    let records = batch.iter_mut().map(|pending| &mut *pending.record).filter(|record| record.table == id);
    let rows = records.map(|record| &mut record.row).filter(|row| has_spellings(row));
    let mut rows: Vec<&mut Row> =
        rows.filter(|row| !row.is_dangling(table) && !row.key(table).any(is_placeholder)).collect();
    // Another encoding has no characters for the other spellings, and would refuse the question.
    if rows.is_empty() || !tx.connection.stores_unicode() {
        return Ok(());
    }
    let keys: Vec<Key> = rows.iter().flat_map(|row| SPELLINGS.map(|spelling| key_in(spelling, table, row))).collect();
    let mut is_stored = vec![false; keys.len()];
    let values: Vec<&Value> = keys.iter().flatten().collect();
    tx.fetch(db_table, &column_map.key, &values, column_map.identity(), &mut |position, _| is_stored[position] = true)?;
    for (row, is_stored) in rows.iter_mut().zip(is_stored.chunks(SPELLINGS.len())) {
        let spelling = is_stored.iter().position(|&is_stored| is_stored).unwrap_or(CLEAN);
        for (&field, part) in table.key.iter().zip(key_in(spelling, table, row)) {
            row.values[field] = Some(part);
        }
    }
    Ok(())
}

fn key_in(spelling: usize, table: &Table, row: &Row) -> Key {
    let part = |&index: &usize| {
        let spelled = row.deferred.iter().find_map(|deferred| match deferred {
            Deferred::Spellings { field, spellings } if *field == index => Some(&spellings[spelling]),
            _ => None,
        });
        spelled.unwrap_or(row.value(index)).clone()
    };
    table.key.iter().map(part).collect()
}
