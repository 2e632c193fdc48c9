//! Fetches rows that lie side by side in their table with one scan of that range, instead of one search for each.
//!
//! A few keys tell where the rows are likely to be. Whatever the range lacks is then sought by its key, so a wrong
//! guess costs only time.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::backend::Connection;
use super::batch::{Cells, ReadMode, RowCallback, ValueBatch};
use super::rows::{condition, pick_keys, stored};
use super::table_info::{ColumnId, ROW_POSITION, TableInfo};
use crate::common::DbResult;
use crate::model::{Kind, Value};

const SAMPLED_KEYS: usize = 9;

impl dyn Connection {
    /// [`Self::fetch`] for keys of which each has at most one row.
    pub(super) fn fetch_unique(
        &mut self,
        table: &TableInfo,
        by: &[ColumnId],
        keys: &Cells<'_>,
        select: &[ColumnId],
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        let (Some(range), Some(position)) = (self.likely_range(table, by, keys)?, &table.row_position) else {
            return self.fetch(table, by, keys, select, each);
        };
        let mut is_found = vec![false; keys.len() / by.len()];
        let in_range = self.backend().position_range(position, range);
        let mut found = |position: usize, values| {
            is_found[position] = true;
            each(position, values);
        };
        if self.backend().capabilities().hash_joins {
            let columns = &table.pick(by);
            let matches = condition(self.backend(), table, columns, &vec![false; by.len()]);
            let batch = ValueBatch { columns, cells: keys };
            self.select_where(table, batch, &format!("{matches} AND {in_range}"), select, ReadMode::Typed, &mut found)?;
        } else {
            self.scan_and_match(table, by, keys, select, &in_range, &mut found)?;
        }
        let missed: Vec<usize> = (0..is_found.len()).filter(|&position| !is_found[position]).collect();
        self.fetch(table, by, &pick_keys(keys, by.len(), &missed), select, &mut |row, values| each(missed[row], values))
    }

    fn likely_range(
        &mut self,
        table: &TableInfo,
        by: &[ColumnId],
        keys: &Cells<'_>,
    ) -> DbResult<Option<RangeInclusive<i64>>> {
        let count = keys.len() / by.len();
        let is_plain = |&column: &ColumnId| {
            let column = &table.columns[column];
            column.compares_exactly() && matches!(column.kind, Kind::Text | Kind::Integer)
        };
        // A stored text that is not UTF-8 is read with replacement characters, and is not the key that has those.
        let is_doubtful =
            |value: &&Value| matches!(value, Value::Text(text) if !text.is_ascii() && text.contains('\u{fffd}'));
        if count < 2 || table.row_position.is_none() || !by.iter().all(is_plain) || keys.iter().any(is_doubtful) {
            return Ok(None);
        }
        let mut sampled: Vec<usize> = (0..SAMPLED_KEYS).map(|step| step * (count - 1) / (SAMPLED_KEYS - 1)).collect();
        sampled.dedup();
        let mut positions = vec![None; sampled.len()];
        self.fetch(table, by, &pick_keys(keys, by.len(), &sampled), &[ROW_POSITION], &mut |row, position| {
            positions[row] = position[0].as_integer();
        })?;
        let max_span = count as i64 * self.backend().capabilities().positions_per_search;
        Ok(estimate(&positions, max_span))
    }

    fn scan_and_match(
        &mut self,
        table: &TableInfo,
        by: &[ColumnId],
        keys: &Cells<'_>,
        select: &[ColumnId],
        in_range: &str,
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        let backend = self.backend();
        let mut ids = select.to_vec();
        ids.extend(by.iter().filter(|column| !select.contains(column)));
        let key_parts: Vec<usize> = by.iter().filter_map(|column| ids.iter().position(|id| id == column)).collect();
        let columns = table.pick(&ids);
        let names: Vec<String> =
            columns.iter().map(|column| backend.selected(&stored(backend, column), column)).collect();
        let mut sql =
            format!("SELECT {} FROM {} AS t WHERE {in_range}", names.join(", "), backend.quote_table(&table.name));
        for &part in &key_parts {
            sql += &format!(" AND {}", backend.is_of_kind(&names[part], columns[part].kind));
        }
        let key_at = |position: usize| &keys[position * by.len()..][..by.len()];
        let count = keys.len() / by.len();
        // Most rows are the next one that is wanted, so this is made only for one that is not.
        let mut positions: Option<HashMap<&Cells<'_>, usize>> = None;
        let mut next = 0;
        self.stream(&sql, ValueBatch { columns: &[], cells: &[] }, &columns, &mut |mut values| {
            let key = || key_parts.iter().map(|&part| &values[part]);
            let position = if next < count && key().eq(key_at(next).iter().copied()) {
                Some(next)
            } else {
                let positions = positions.get_or_insert_with(|| keys.chunks(by.len()).zip(0..).collect());
                positions.get(&*key().collect::<Vec<_>>()).copied()
            };
            if let Some(position) = position {
                next = position + 1;
                values.truncate(select.len());
                each(position, values);
            }
            true
        })
    }
}

/// The range of evenly spaced samples' rows, if most of them lie within `max_span`. Others have moved, or are new.
fn estimate(samples: &[Option<i64>], max_span: i64) -> Option<RangeInclusive<i64>> {
    let mut found: Vec<i64> = samples.iter().flatten().copied().collect();
    found.sort_unstable();
    let median = *found.get(found.len() / 2)?;
    let is_near = |position: &i64| position.abs_diff(median) <= max_span.unsigned_abs();
    found.retain(is_near);
    let (low, high) = (*found.first()?, *found.last()?);
    if 3 * found.len() < 2 * samples.len() || high - low > max_span {
        return None;
    }
    let is_outlier = |sample: &&Option<i64>| !sample.as_ref().is_some_and(is_near);
    let before = samples.iter().take_while(is_outlier).count() as i64;
    let after = samples.iter().rev().take_while(is_outlier).count() as i64;
    let step = (high - low) / (samples.len() as i64 - 1 - before - after).max(1);
    Some(low.saturating_sub(before * step)..=high.saturating_add(after * step))
}

#[cfg(test)]
mod tests {
    use super::estimate;

    #[test]
    fn a_range_is_estimated_where_most_samples_lie_close() {
        let cases: [(&[i64], _); 6] = [
            (&[10, 20, 30, 40], Some(10..=40)),
            (&[10, 9000, 30, 40], Some(10..=40)),
            (&[0, 20, 30, 40], Some(10..=40)),
            (&[10, 20, 30, 9000], Some(10..=40)),
            (&[10, 500, 7000, 40], None),
            (&[0, 0, 0, 0], None),
        ];
        for (positions, expected) in cases {
            // Zero stands for a key without a row.
            let samples: Vec<_> = positions.iter().map(|&position| (position != 0).then_some(position)).collect();
            assert_eq!(estimate(&samples, 100), expected, "{positions:?}");
        }
    }
}
