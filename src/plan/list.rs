//! Pairs a list's incoming rows with the stored ones.

use smallvec::SmallVec;

use super::merged::Merge;
use super::{Change, Planned, Planner, Row, StoredRow, exists};
use crate::descriptor::{Pass, Table, TableId};
use crate::model::Mode;

impl Planner<'_> {
    pub(super) fn plan_lists<'a>(
        &mut self,
        table: &Table,
        mode: Mode,
        row: &'a Row,
        stored: Option<&'a StoredRow>,
    ) -> Planned<Vec<Change<'a>>> {
        let inserts = if stored.is_none() { row.lists.iter().map(|list| list.rows.len()).sum() } else { 0 };
        let mut changes = Vec::with_capacity(inserts);
        for (position, id, child) in self.pipeline.children(table, self.pass) {
            let list = row.list(id);
            let given = list.is_some_and(|list| list.given);
            let mode = list.and_then(|list| list.mode).unwrap_or(mode);
            if !given && (mode != Mode::Replace || child.keep_absent) {
                continue;
            }
            let rows = list.map_or(&[][..], |list| &list.rows);
            let stored = stored.and_then(|stored| stored.lists.get(position)).map_or(&[][..], Vec::as_slice);
            if child.key.is_empty() {
                self.plan_keyless_list(id, mode, rows, stored, &mut changes)?;
            } else {
                self.plan_keyed_list(id, mode, rows, stored, &mut changes)?;
            }
        }
        Ok(changes)
    }

    fn plan_keyed_list<'a>(
        &mut self,
        id: TableId,
        mode: Mode,
        rows: &'a [Row],
        stored: &'a [StoredRow],
        changes: &mut Vec<Change<'a>>,
    ) -> Planned<()> {
        let table = &self.pipeline.tables[id];
        let replaces = mode == Mode::Replace;
        let mut is_absent = vec![true; if replaces { stored.len() } else { 0 }];
        for row in rows.iter().filter(|row| !(row.is_dangling(table) || (row.blank && replaces))) {
            let found = stored.binary_search_by(|other| other.key(table).cmp(row.key(table))).ok();
            if replaces && let Some(index) = found {
                is_absent[index] = false;
            }
            if let Some(change) = self.plan_row(id, row.mode.unwrap_or(mode), row, found.map(|index| &stored[index]))? {
                changes.push(change);
            }
        }
        let absent = stored.iter().zip(is_absent).filter_map(|(stored, is_absent)| is_absent.then_some(stored));
        self.remove(id, absent, changes)
    }

    /// A list without a key is replaced as a whole, position by position, so that equal rows keep their ids.
    fn plan_keyless_list<'a>(
        &mut self,
        id: TableId,
        mode: Mode,
        rows: &'a [Row],
        mut stored: &'a [StoredRow],
        changes: &mut Vec<Change<'a>>,
    ) -> Planned<()> {
        let table = &self.pipeline.tables[id];
        let is_wanted = |row: &&Row| !row.blank && !matches!(row.mode.unwrap_or(mode), Mode::Delete | Mode::Omit);
        let wanted: Vec<&Row> = rows.iter().filter(is_wanted).collect();
        let owns_rows = table.is_written_in(self.pass);
        let row_mode = match (mode, wanted.first()) {
            (Mode::Omit, None) => return Ok(()),
            (Mode::Initial | Mode::Ignore, _) if stored.is_empty() || !owns_rows => mode,
            (Mode::Initial, Some(row)) if self.pass == Pass::Data => return Err(exists(table, row)),
            (Mode::Initial | Mode::Ignore, _) => return Ok(()),
            _ => Mode::Replace,
        };
        if table.id.is_none() && !stored.is_empty() {
            // Without ids there is no order, and the rows can only go all at once.
            if !owns_rows || self.same_rows(table, &wanted, stored) {
                return Ok(());
            }
            self.remove(id, stored.iter().take(1), changes)?;
            stored = &[];
        }
        let mut stored: SmallVec<[&StoredRow; 8]> = stored.iter().collect();
        if !table.has_ordered_ids {
            pair_by_values(table, &wanted, &mut stored);
        }
        for (position, row) in wanted.iter().enumerate() {
            let counterpart = stored.get(position).copied();
            // A later record with the same key may have replaced the list since.
            if !owns_rows && !counterpart.is_some_and(|stored| same_data(table, row, stored)) {
                continue;
            }
            if let Some(change) = self.plan_row(id, row_mode, row, counterpart)? {
                changes.push(change);
            }
        }
        self.remove(id, stored.into_iter().skip(wanted.len()), changes)
    }

    /// Whether both lists have the same rows, in any order.
    fn same_rows(&self, table: &Table, rows: &[&Row], stored: &[StoredRow]) -> bool {
        let is_same = |row, stored| {
            // A planner of its own keeps the comparison's warnings out of the plan.
            let mut planner = Planner::new(self.pipeline, self.pass);
            let merge = Merge { table, mode: Mode::Replace, stored: Some(stored) };
            let values = planner.final_values(merge, row);
            values.is_ok_and(|values| planner.changed_fields(merge, row, &values, stored).is_empty())
        };
        let mut unmatched: Vec<&StoredRow> = stored.iter().collect();
        for &row in rows {
            let Some(position) = unmatched.iter().position(|&stored| is_same(row, stored)) else { return false };
            unmatched.swap_remove(position);
        }
        unmatched.is_empty()
    }

    fn remove<'a>(
        &self,
        table: TableId,
        rows: impl Iterator<Item = &'a StoredRow>,
        changes: &mut Vec<Change<'a>>,
    ) -> Planned<()> {
        for stored in rows.filter(|_| self.pipeline.tables[table].is_written_in(self.pass)) {
            changes.extend(self.plan_deletion(table, stored)?);
        }
        Ok(())
    }
}

/// Gives each stored row the position of an incoming one with the same values, if there is one.
fn pair_by_values(table: &Table, rows: &[&Row], stored: &mut [&StoredRow]) {
    let mut is_paired = vec![false; stored.len()];
    for (position, row) in rows.iter().enumerate().take(stored.len()) {
        if let Some(same) = (0..stored.len()).find(|&other| !is_paired[other] && same_data(table, row, stored[other])) {
            stored.swap(position, same);
            is_paired[position] = true;
        }
    }
}

fn same_data(table: &Table, row: &Row, stored: &StoredRow) -> bool {
    let mut fields = table.fields.iter().zip(&row.values).zip(&stored.values);
    fields.all(|((field, value), stored)| {
        value.as_ref().is_none_or(|value| value == stored) || field.is_ref() || field.is_insert_only()
    })
}
