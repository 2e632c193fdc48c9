//! Finds the stored counterparts of rows that have no key.

use foldhash::HashMap;

use super::{Row, StoredRow};
use crate::descriptor::{Field, Table};
use crate::model::Value;

/// For each row, the position of a stored one that is the same. None is taken twice.
pub(super) fn pair(
    table: &Table,
    rows: &[&Row],
    stored: &[StoredRow],
    mut is_same: impl FnMut(&Row, &StoredRow) -> bool,
) -> Vec<Option<usize>> {
    // Rows can only be the same if they agree in the values that all of them give.
    let is_telling =
        |&index: &usize| is_data(&table.fields[index]) && rows.iter().all(|row| !row.is_open(table, index));
    let telling: Vec<usize> = (0..table.stored_fields().len()).filter(is_telling).collect();
    let mut candidates: HashMap<Vec<&Value>, Vec<usize>> = HashMap::default();
    for (position, stored) in stored.iter().enumerate().rev() {
        candidates.entry(telling.iter().map(|&field| &stored.values[field]).collect()).or_default().push(position);
    }
    let mut pairs = Vec::with_capacity(rows.len());
    for &row in rows {
        let positions = candidates.get_mut(&telling.iter().map(|&field| row.value(field)).collect::<Vec<_>>());
        pairs.push(positions.and_then(|positions| {
            let found = positions.iter().rposition(|&position| is_same(row, &stored[position]))?;
            Some(positions.remove(found))
        }));
    }
    pairs
}

/// For each row its counterpart, and then the stored rows that are left over. Those that are the same go first.
pub(super) fn order_by_values<'s>(table: &Table, rows: &[&Row], stored: &'s [StoredRow]) -> Vec<Option<&'s StoredRow>> {
    let pairs = pair(table, rows, stored, |row, stored| same_data(table, row, stored));
    let mut others = unpaired(stored, &pairs);
    let mut ordered: Vec<_> = pairs.iter().map(|pair| pair.map(|at| &stored[at]).or_else(|| others.next())).collect();
    ordered.extend(others.map(Some));
    ordered
}

fn unpaired<'s>(stored: &'s [StoredRow], pairs: &[Option<usize>]) -> impl Iterator<Item = &'s StoredRow> + use<'s> {
    let mut is_paired = vec![false; stored.len()];
    pairs.iter().flatten().for_each(|&position| is_paired[position] = true);
    stored.iter().zip(is_paired).filter_map(|(stored, is_paired)| (!is_paired).then_some(stored))
}

pub(super) fn same_data(table: &Table, row: &Row, stored: &StoredRow) -> bool {
    let mut fields = table.fields.iter().zip(&row.values).zip(&stored.values);
    fields.all(|((field, value), stored)| value.as_ref().is_none_or(|value| value == stored) || !is_data(field))
}

/// Whether a field says which row it is, in the data pass and on any night.
fn is_data(field: &Field) -> bool {
    !field.is_ref() && !field.is_insert_only() && !field.is_stamp
}
