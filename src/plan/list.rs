//! Pairs a list's incoming rows with the stored ones.

use smallvec::SmallVec;

use super::merged::Merge;
use super::pairing::{order_by_values, pair, same_data};
use super::{Change, Planned, Planner, Row, StoredRow, exists};
use crate::descriptor::{Pass, Table, TableId};
use crate::model::{Code, Mode, Problem};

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
            let first = stored.partition_point(|other| other.key(table).lt(row.key(table)));
            let has_key = |index: usize| stored.get(index).is_some_and(|other| other.key(table).eq(row.key(table)));
            let found = has_key(first).then_some(first);
            if !replaces && matches!(row.mode.unwrap_or(mode), Mode::Update | Mode::Delete) && has_key(first + 1) {
                let reason = "more than one stored row of its list has this key; remove the others, or use REPLACE";
                return Err(refused(table, row, Code::Ambiguous, reason));
            }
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
        let has_own_mode = |own: Mode| rows.iter().find(|row| row.mode == Some(own) && mode != own);
        if let Some(omitted) =
            has_own_mode(Mode::Omit).filter(|_| !stored.is_empty() && matches!(mode, Mode::Update | Mode::Replace))
        {
            let reason = "it is omitted, but a list without a key is replaced as a whole; give all its rows one mode";
            let is_alone = rows.iter().all(|row| row.blank || row.mode == Some(Mode::Omit));
            return if is_alone { Ok(()) } else { Err(refused(table, omitted, Code::InvalidMode, reason)) };
        }
        if mode == Mode::Update && wanted.is_empty() && has_own_mode(Mode::Delete).is_some() {
            return self.delete_by_values(id, rows, stored, changes);
        }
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
            self.remove(id, stored.iter(), changes)?;
            stored = &[];
        }
        let stored: SmallVec<[Option<&StoredRow>; 8]> = match table.has_ordered_ids || stored.is_empty() {
            true => stored.iter().map(Some).collect(),
            false => order_by_values(table, &wanted, stored).into(),
        };
        for (position, row) in wanted.iter().enumerate() {
            let counterpart = stored.get(position).copied().flatten();
            // A later record with the same key may have replaced the list since.
            if !owns_rows && !counterpart.is_some_and(|stored| same_data(table, row, stored)) {
                continue;
            }
            if let Some(change) = self.plan_row(id, row_mode, row, counterpart)? {
                changes.push(change);
            }
        }
        self.remove(id, stored.into_iter().skip(wanted.len()).flatten(), changes)
    }

    /// A list that only names rows to delete leaves the others.
    fn delete_by_values<'a>(
        &self,
        id: TableId,
        rows: &[Row],
        stored: &'a [StoredRow],
        changes: &mut Vec<Change<'a>>,
    ) -> Planned<()> {
        let table = &self.pipeline.tables[id];
        let rows: Vec<&Row> = rows.iter().filter(|row| row.mode == Some(Mode::Delete)).collect();
        let has_reference = |row: &&&Row| (0..table.fields.len()).any(|field| row.lookup_key(field).is_some());
        if let Some(row) = rows.iter().find(has_reference).filter(|_| !stored.is_empty()) {
            let reason = "a row without a key cannot be found by its reference; give the rows that are to stay";
            return Err(refused(table, row, Code::InvalidMode, reason));
        }
        // A row that gives no values stands for the whole list.
        let gives_value = |row: &&Row| {
            table
                .fields
                .iter()
                .zip(&row.values)
                .any(|(it, value)| it.is_from_file() && value.as_ref().is_some_and(|value| !value.is_null()))
        };
        if !rows.iter().all(gives_value) {
            return self.remove(id, stored.iter(), changes);
        }
        let pairs = pair(table, &rows, stored, |row, stored| same_data(table, row, stored));
        let doomed: Vec<&StoredRow> = pairs.into_iter().flatten().map(|position| &stored[position]).collect();
        if table.id.is_none() && !doomed.is_empty() && doomed.len() < stored.len() {
            let reason = "rows with neither id nor key cannot be deleted one by one; give the rows that are to stay";
            return Err(refused(table, rows[0], Code::InvalidMode, reason));
        }
        self.remove(id, doomed.into_iter(), changes)
    }

    /// Whether both lists have the same rows, in any order.
    fn same_rows(&mut self, table: &Table, rows: &[&Row], stored: &[StoredRow]) -> bool {
        let (warnings, kept) = (self.warnings.len(), self.kept.len());
        let is_same = |row: &Row, stored: &StoredRow| {
            let merge = Merge { table, mode: Mode::Replace, stored: Some(stored) };
            let Ok(values) = self.final_values(merge, row) else { return false };
            self.changed_fields(merge, row, &values, stored).iter().all(|(field, _)| table.fields[*field].is_stamp)
        };
        let are_same = rows.len() == stored.len() && pair(table, rows, stored, is_same).iter().all(Option::is_some);
        // What the comparison has noted is no part of the plan.
        self.warnings.truncate(warnings);
        self.kept.truncate(kept);
        are_same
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

fn refused(table: &Table, row: &Row, code: Code, reason: &str) -> Box<Problem> {
    Problem::new(code, reason).at(&table.name, "").line(row.line)
}
