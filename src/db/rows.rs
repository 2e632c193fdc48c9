//! Fetches, updates and deletes rows by batches of keys, on any backend.
//!
//! Each statement joins its table `t` with a batch of values `v`. Null equals null in a key.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::backend::{Backend, Connection, RowLock};
use super::batch::{Cells, Join, ReadMode, RowCallback, ValueBatch};
use super::table_info::{Column, ColumnId, TableInfo};
use crate::common::DbResult;
use crate::model::{NULL, Value};

/// Which parts of a key are null. Only `IS NULL` lets an index find those, so each pattern takes its own statement.
type NullPattern = SmallVec<[bool; 8]>;

/// Of a batch. PostgreSQL takes 1664, and a table of its own at most 1600.
const MAX_COLUMNS: usize = 1660;

impl dyn Connection {
    /// Calls `each` with the position of the key and the selected values, for every row that matches one.
    pub fn fetch(
        &mut self,
        table: &TableInfo,
        by: &[ColumnId],
        keys: &Cells<'_>,
        select: &[ColumnId],
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        self.select(table, by, keys, select, ReadMode::Typed, each)
    }

    /// Fetches any number of rows. With no column to find them by, that is all rows.
    pub fn scan(
        &mut self,
        table: &TableInfo,
        by: &[ColumnId],
        keys: &Cells<'_>,
        select: &[ColumnId],
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        if !by.is_empty() {
            return self.select(table, by, keys, select, ReadMode::Streamed, each);
        }
        let batch = ValueBatch { columns: &[&self.backend().column("", "text")], cells: &[&NULL] };
        self.select_where(table, batch, "true", select, ReadMode::Streamed, each)
    }

    pub(super) fn select(
        &mut self,
        table: &TableInfo,
        by: &[ColumnId],
        keys: &Cells<'_>,
        select: &[ColumnId],
        mode: ReadMode,
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        let columns = &table.pick(by);
        for (nulls, positions) in group_by_nulls(keys, by.len()) {
            let batch = ValueBatch { columns, cells: &pick_keys(keys, by.len(), &positions) };
            let condition = condition(self.backend(), table, columns, &nulls);
            self.select_where(table, batch, &condition, select, mode, &mut |row, values| each(positions[row], values))?;
        }
        Ok(())
    }

    pub(super) fn select_where(
        &mut self,
        table: &TableInfo,
        batch: ValueBatch<'_>,
        condition: &str,
        select: &[ColumnId],
        mode: ReadMode,
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        let backend = self.backend();
        let select = table.pick(select);
        let mut selected = format!("v.column{}", batch.columns.len() + 1);
        for column in &select {
            selected += &format!(", {}", backend.selected(&stored(backend, column), column));
        }
        let lock = match mode {
            _ if table.is_view => "",
            ReadMode::Locked => backend.lock_rows(RowLock::UpdateValues),
            // Two bulkers may reach one link row from its two ends, and history must have it once.
            ReadMode::Verbatim => backend.lock_rows(RowLock::Update),
            ReadMode::Typed | ReadMode::Streamed => "",
        };
        let join = |v: &str| backend.join(Join { table, by: batch.columns, batch: v, condition });
        let sql = |v: &str| format!("SELECT {selected} FROM {}{lock}", join(v));
        self.query_batch(&sql, batch, &select, mode, each)
    }

    pub(super) fn update(
        &mut self,
        table: &TableInfo,
        by: &[ColumnId],
        keys: &Cells<'_>,
        changes: &[Vec<(ColumnId, &Value)>],
    ) -> DbResult<usize> {
        let backend = self.backend();
        let mut counts: BTreeMap<ColumnId, usize> = BTreeMap::new();
        for (column, _) in changes.iter().flatten() {
            *counts.entry(*column).or_default() += 1;
        }
        let is_uniform = counts.values().all(|&count| count == changes.len());
        if !is_uniform && !backend.capabilities().self_assignment {
            return self.update_by_columns(table, by, keys, changes);
        }
        // A column that only some rows change has a flag beside it, so that one statement serves them all.
        let flag = backend.column("", "boolean");
        let mut columns = table.pick(by);
        let mut assignments = Vec::new();
        for (&id, &count) in &counts {
            let column = &table.columns[id];
            let name = backend.quote(&column.name);
            columns.push(column);
            let mut new = backend.batch_value(columns.len(), column);
            if count < changes.len() {
                columns.push(&flag);
                new = format!("CASE WHEN {} THEN {new} ELSE t.{name} END", backend.batch_value(columns.len(), &flag));
            }
            assignments.push((name, new));
        }
        if columns.len() > MAX_COLUMNS && !is_uniform {
            let half = changes.len() / 2;
            let (earlier, later) = keys.split_at(half * by.len());
            let updated = self.update(table, by, earlier, &changes[..half])?;
            return Ok(updated + self.update(table, by, later, &changes[half..])?);
        }
        let mut new_values = vec![None; table.columns.len()];
        let flags = [false, true].map(Value::Boolean);
        let mut updated = 0;
        for (nulls, positions) in group_by_nulls(keys, by.len()) {
            let mut cells = Vec::with_capacity(positions.len() * columns.len());
            for row in positions {
                cells.extend(&keys[row * by.len()..][..by.len()]);
                for &(column, value) in &changes[row] {
                    new_values[column] = Some(value);
                }
                for (&column, &count) in &counts {
                    let new = new_values[column].take();
                    cells.push(new.unwrap_or(&NULL));
                    if count < changes.len() {
                        cells.push(&flags[usize::from(new.is_some())]);
                    }
                }
            }
            let condition = condition(backend, table, &columns, &nulls);
            let by = &columns[..by.len()];
            let sql = |v: &str| backend.update(Join { table, by, batch: v, condition: &condition }, &assignments);
            updated += self.execute_batch(&sql, ValueBatch { columns: &columns, cells: &cells })?;
        }
        Ok(updated)
    }

    /// With a statement for each set of columns. Triggers have to meet the rows in their order.
    fn update_by_columns(
        &mut self,
        table: &TableInfo,
        by: &[ColumnId],
        keys: &Cells<'_>,
        changes: &[Vec<(ColumnId, &Value)>],
    ) -> DbResult<usize> {
        let columns = |&row: &usize| changes[row].iter().map(|(column, _)| *column);
        let mut rows: Vec<usize> = (0..changes.len()).collect();
        if !table.has_triggers {
            rows.sort_by(|a, b| columns(a).cmp(columns(b)));
        }
        let mut updated = 0;
        for rows in rows.chunk_by(|a, b| columns(a).eq(columns(b))) {
            let changes: Vec<_> = rows.iter().map(|&row| changes[row].clone()).collect();
            updated += self.update(table, by, &pick_keys(keys, by.len(), rows), &changes)?;
        }
        Ok(updated)
    }

    pub(super) fn delete(&mut self, table: &TableInfo, by: &[ColumnId], keys: &Cells<'_>) -> DbResult<usize> {
        let backend = self.backend();
        let columns = &table.pick(by);
        let mut deleted = 0;
        for (nulls, positions) in group_by_nulls(keys, by.len()) {
            let condition = &condition(backend, table, columns, &nulls);
            let sql = |v: &str| {
                let join = Join { table, by: columns, batch: v, condition };
                backend.delete(join).unwrap_or_else(|| delete_by_subquery(backend, join, &nulls))
            };
            deleted +=
                self.execute_batch(&sql, ValueBatch { columns, cells: &pick_keys(keys, by.len(), &positions) })?;
        }
        Ok(deleted)
    }
}

fn delete_by_subquery(backend: &dyn Backend, join @ Join { table, by, batch, .. }: Join<'_>, nulls: &[bool]) -> String {
    let mut start = format!("DELETE FROM {} WHERE ", backend.quote_table(&table.name));
    let mut names = Vec::new();
    let mut values = Vec::new();
    for (position, column) in by.iter().enumerate() {
        if nulls[position] {
            start += &format!("{} IS NULL AND ", backend.quote(&column.name));
        } else {
            names.push(backend.quote(&column.name));
            values.push(backend.batch_value(position + 1, column));
        }
    }
    if names.is_empty() {
        format!("{start}EXISTS (SELECT 1 FROM {batch})")
    } else if by.iter().any(|column| backend.has_many_spellings(table, column)) {
        format!("{start}({}) IN (SELECT t.{} FROM {})", names.join(", "), names.join(", t."), backend.join(join))
    } else {
        format!("{start}({}) IN (SELECT {} FROM {batch})", names.join(", "), values.join(", "))
    }
}

/// The positions of the keys that have each pattern.
fn group_by_nulls(keys: &Cells<'_>, width: usize) -> BTreeMap<NullPattern, Vec<usize>> {
    let mut groups: BTreeMap<NullPattern, Vec<usize>> = BTreeMap::new();
    for (position, key) in keys.chunks(width).enumerate() {
        groups.entry(key.iter().map(|value| value.is_null()).collect()).or_default().push(position);
    }
    groups
}

pub(super) fn pick_keys<'a>(keys: &Cells<'a>, width: usize, positions: &[usize]) -> Vec<&'a Value> {
    positions.iter().flat_map(|&position| &keys[position * width..][..width]).copied().collect()
}

/// A column of the table `t`.
pub(super) fn stored(backend: &dyn Backend, column: &Column) -> String {
    column.expression.clone().unwrap_or_else(|| format!("t.{}", backend.quote(&column.name)))
}

pub(super) fn condition(backend: &dyn Backend, table: &TableInfo, columns: &[&Column], nulls: &[bool]) -> String {
    let test = |(position, &is_null): (usize, &bool)| {
        let column = columns[position];
        let stored = stored(backend, column);
        let value = backend.batch_value(position + 1, column);
        if is_null { format!("{stored} IS NULL") } else { has_value(backend, table, column, &stored, &value) }
    };
    nulls.iter().enumerate().map(test).collect::<Vec<_>>().join(" AND ")
}

/// `stored` and `value` are SQL.
pub(super) fn has_value(
    backend: &dyn Backend,
    table: &TableInfo,
    column: &Column,
    stored: &str,
    value: &str,
) -> String {
    match backend.has_many_spellings(table, column) {
        true => format!("{stored} IN ({})", backend.spellings(value, column)),
        false => backend.equals(stored, value, column),
    }
}
