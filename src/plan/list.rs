//! Pairs a list's incoming rows with the stored ones.

use super::{Action, Change, List, Mode, Planned, Planner, Row, StoredRow, exists};
use crate::descriptor::{Pass, Table, TableId};

impl Planner<'_> {
    pub(super) fn lists<'a>(
        &mut self,
        table: &Table,
        mode: Mode,
        row: &'a Row,
        stored: Option<&'a StoredRow>,
    ) -> Planned<Vec<Change<'a>>> {
        let mut changes =
            Vec::with_capacity(if stored.is_none() { row.lists.iter().map(|list| list.rows.len()).sum() } else { 0 });
        for (position, id, child) in self.pipeline.children(table, self.pass) {
            let list = row.list(id);
            let given = list.is_some_and(|list| list.given);
            let mode = list.and_then(|list| list.mode).unwrap_or(mode);
            if !given && (mode != Mode::Replace || child.keep_absent) {
                continue;
            }
            let rows = list.map_or(&[][..], |List { rows, .. }| rows);
            let stored = stored.and_then(|stored| stored.lists.get(position)).map_or(&[][..], Vec::as_slice);
            if child.key.is_empty() {
                self.ordered_list(id, mode, rows, stored, &mut changes)?;
            } else {
                self.keyed_list(id, mode, rows, stored, &mut changes)?;
            }
        }
        Ok(changes)
    }

    fn keyed_list<'a>(
        &mut self,
        id: TableId,
        mode: Mode,
        rows: &'a [Row],
        stored: &'a [StoredRow],
        changes: &mut Vec<Change<'a>>,
    ) -> Planned<()> {
        let table = &self.pipeline.tables[id];
        let mut named = vec![false; if mode == Mode::Replace { stored.len() } else { 0 }];
        for row in rows.iter().filter(|row| !(row.is_dangling(table) || (row.blank && mode == Mode::Replace))) {
            let key = || table.key.iter().map(|&field| row.value(field));
            let found = stored.binary_search_by(|other| other.key(table).cmp(key())).ok();
            found.and_then(|found| named.get_mut(found)).into_iter().for_each(|named| *named = true);
            changes.extend(self.row(id, row.mode.unwrap_or(mode), row, found.map(|found| &stored[found]))?);
        }
        self.remove(id, stored.iter().zip(named).filter(|(_, named)| !named).map(|(stored, _)| stored), changes);
        Ok(())
    }

    /// A list without a key is replaced as a whole, position by position, so that equal rows keep their ids.
    fn ordered_list<'a>(
        &mut self,
        id: TableId,
        mode: Mode,
        rows: &'a [Row],
        stored: &'a [StoredRow],
        changes: &mut Vec<Change<'a>>,
    ) -> Planned<()> {
        let table = &self.pipeline.tables[id];
        let wanted = |row: &&Row| !row.blank && !matches!(row.mode.unwrap_or(mode), Mode::Delete | Mode::Omit);
        let wanted: Vec<&Row> = rows.iter().filter(wanted).collect();
        let owns_rows = table.is_written_in(self.pass);
        let row_mode = match (mode, wanted.first()) {
            (Mode::Omit, None) => return Ok(()),
            (Mode::Initial | Mode::Ignore, _) if stored.is_empty() || !owns_rows => mode,
            (Mode::Initial, Some(row)) if self.pass == Pass::Data => return Err(exists(table, row)),
            (Mode::Initial | Mode::Ignore, _) => return Ok(()),
            _ => Mode::Replace,
        };
        let mut stored = stored;
        if table.id.is_none() && !stored.is_empty() {
            // Without ids there is no order, and the rows can only go all at once.
            if !owns_rows || self.same_rows(table, &wanted, stored)? {
                return Ok(());
            }
            self.remove(id, stored.iter().take(1), changes);
            stored = &[];
        }
        for (position, row) in wanted.iter().enumerate() {
            let counterpart = stored.get(position);
            // A later record with the same key may have replaced the list since.
            if owns_rows || counterpart.is_some_and(|stored| same_data(table, row, stored)) {
                changes.extend(self.row(id, row_mode, row, counterpart)?);
            }
        }
        self.remove(id, stored.iter().skip(wanted.len()), changes);
        Ok(())
    }

    fn same_rows(&mut self, table: &Table, rows: &[&Row], stored: &[StoredRow]) -> Planned<bool> {
        let mut unmatched: Vec<&StoredRow> = stored.iter().collect();
        for row in rows {
            let mut trial = Planner::new(self.pipeline, self.pass);
            let mut equal =
                |stored| trial.differences(table, Mode::Replace, row, stored).map(|fields| fields.is_empty());
            match unmatched.iter().position(|stored| equal(stored).unwrap_or(false)) {
                Some(position) => unmatched.swap_remove(position),
                None => return Ok(false),
            };
        }
        Ok(unmatched.is_empty())
    }

    fn remove<'a>(&self, table: TableId, rows: impl Iterator<Item = &'a StoredRow>, changes: &mut Vec<Change<'a>>) {
        if self.pipeline.tables[table].is_written_in(self.pass) {
            changes.extend(rows.map(|stored| Change {
                table,
                action: Action::Delete { stored },
                children: Vec::new(),
            }));
        }
    }
}

fn same_data(table: &Table, row: &Row, stored: &StoredRow) -> bool {
    let mut fields = table.fields.iter().zip(&row.values).zip(&stored.values);
    fields.all(|((field, value), stored)| field.is_ref() || value.as_ref().is_none_or(|value| value == stored))
}
