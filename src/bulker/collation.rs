//! Lets the database pair a list's rows with the stored ones, where a collation takes different keys for equal.

use super::rows::is_placeholder;
use crate::common::DbResult;
use crate::db::{BoundPipeline, BoundTable, DbTransaction};
use crate::descriptor::TableId;
use crate::model::Value;
use crate::plan::{Row, StoredRow};

pub fn has_loose_keys_below(pipeline: &BoundPipeline, id: TableId) -> bool {
    let mut children = pipeline.tables[id].children.iter();
    children.any(|&child| pipeline.table(child).has_loose_key() || has_loose_keys_below(pipeline, child))
}

/// Spells the key of each row below these as its stored counterpart has it. `parents` are rows of the table `id`.
pub fn adopt_stored_keys(
    pipeline: &BoundPipeline,
    tx: &mut DbTransaction<'_>,
    id: TableId,
    mut parents: Vec<(&mut Row, &StoredRow)>,
) -> DbResult<()> {
    for (position, &child) in pipeline.tables[id].children.iter().enumerate() {
        let bound @ BoundTable { table, .. } = pipeline.table(child);
        let mut rows = Vec::new();
        for (parent, stored) in &mut parents {
            let has_list = stored.lists.get(position).is_some_and(|list| !list.is_empty());
            let lists = parent.lists.iter_mut().filter(|list| has_list && list.table == child);
            let keyed = lists.flat_map(|list| &mut list.rows).filter(|row| !row.is_dangling(table));
            rows.extend(keyed.map(|row| (row, *stored)));
        }
        if bound.has_loose_key() {
            respell(bound, tx, &mut rows)?;
        }
        let mut pairs = Vec::new();
        for (row, parent) in rows {
            let list = &parent.lists[position];
            let found = list.binary_search_by(|stored| stored.key(table).cmp(row.key(table)));
            pairs.extend(found.ok().filter(|_| !table.key.is_empty()).map(|index| (row, &list[index])));
        }
        adopt_stored_keys(pipeline, tx, child, pairs)?;
    }
    Ok(())
}

/// Each row comes with its stored parent.
fn respell(
    BoundTable { table, column_map, db_table }: BoundTable<'_>,
    tx: &mut DbTransaction<'_>,
    rows: &mut [(&mut Row, &StoredRow)],
) -> DbResult<()> {
    let asked: Vec<usize> = (0..rows.len()).filter(|&index| !rows[index].0.key(table).any(is_placeholder)).collect();
    let key_of = |&index: &usize| rows[index].1.identity.iter().chain(rows[index].0.key(table));
    let keys: Vec<&Value> = asked.iter().flat_map(key_of).collect();
    let own_columns = &column_map.key[column_map.parent.len()..];
    let mut found = vec![Vec::new(); asked.len()];
    tx.fetch(db_table, &column_map.key, &keys, own_columns, &mut |position, key| found[position].push(key))?;
    for (index, stored_keys) in asked.into_iter().zip(found) {
        let row = &mut rows[index].0;
        let is_exact = stored_keys.iter().any(|key| key.iter().eq(row.key(table)));
        if let Some(key) = stored_keys.into_iter().min().filter(|_| !is_exact) {
            for (&field, part) in table.key.iter().zip(key) {
                row.values[field] = Some(part);
            }
        }
    }
    Ok(())
}
