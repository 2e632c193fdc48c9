//! Whether a statement's rows are still as it left them, and can be taken back without breaking a reference.

use std::cmp::Ordering;

use foldhash::{HashMap, HashSet};

use crate::common::DbResult;
use crate::db::{Cells, ColumnId, DbTransaction, Schema, TableInfo, is_placeholder_id, is_written_table};
use crate::descriptor::ColumnDefault;
use crate::ledger::journal::{Action, Row, RowImage, TableChange, checksum};
use crate::model::{Code, Key, Problem, Value};

pub const OTHER_UNIT: &str = "its row is not of this token's unit";

/// For each row of the statement, what keeps it from being taken back.
pub fn conflicts(
    tx: &mut DbTransaction<'_>,
    schema: &Schema,
    change: &TableChange,
) -> DbResult<Vec<Option<Box<Problem>>>> {
    let db_table = &schema.db_tables[change.table];
    let problems = vec![None; change.rows.len()];
    let mut check = Check { tx, schema, change, db_table, keys: &change.lookup_keys(), problems };
    match change.action {
        Action::Insert => check.inserted()?,
        Action::Update => check.updated()?,
        Action::Delete => check.deleted()?,
    }
    match change.action {
        Action::Insert => check.referrers()?,
        Action::Update | Action::Delete => check.targets()?,
    }
    if is_written_table(&db_table.name) {
        check.problems.iter_mut().flatten().for_each(|problem| *problem = conflict("a later run has written its row"));
    }
    // The other conflicts would quote its values.
    for row in schema.forbidden_rows(check.tx, change.table, &change.by, check.keys)? {
        check.problems[row] = Some(conflict(OTHER_UNIT));
    }
    Ok(check.problems)
}

pub fn conflict(cause: &str) -> Box<Problem> {
    Problem::new(Code::Conflict, format!("{cause}; undo that change first, or pass --skip-conflicts"))
}

struct Check<'a, 'c> {
    tx: &'a mut DbTransaction<'c>,
    schema: &'a Schema,
    change: &'a TableChange,
    db_table: &'a TableInfo,
    /// The lookup keys of all rows.
    keys: &'a Cells<'a>,
    problems: Vec<Option<Box<Problem>>>,
}

/// The rows that share a lookup key.
#[derive(Clone, Copy, Default)]
struct RowSum {
    rows: u32,
    checksum: u32,
}

impl RowSum {
    fn add(&mut self, rows: u32, checksum: u32) {
        self.rows += rows;
        self.checksum = self.checksum.wrapping_add(checksum);
    }
}

impl Check<'_, '_> {
    fn inserted(&mut self) -> DbResult<()> {
        let Self { change, db_table, .. } = *self;
        let mut expected: HashMap<&Key, RowSum> = HashMap::default();
        for row in &change.rows {
            let sum = expected.entry(&row.lookup_key).or_default();
            match &row.image {
                RowImage::Whole(values) => {
                    let typed = change.columns.iter().zip(values).map(|(&id, value)| db_table.columns[id].typed(value));
                    sum.add(1, checksum(&typed.collect::<Vec<_>>()));
                }
                RowImage::Checksum { rows, checksum } => sum.add(*rows, *checksum),
                RowImage::Changed { .. } => {}
            }
        }
        let defaults = self.defaults();
        let select: Vec<_> = change.columns.iter().copied().chain(defaults.iter().map(|(id, _)| *id)).collect();
        let mut actual = vec![RowSum::default(); change.rows.len()];
        self.tx.fetch_locked(db_table, &change.by, self.keys, &select, &mut |row, values| {
            let (written, defaulted) = values.split_at(change.columns.len());
            actual[row].add(1, checksum(written));
            let set = defaults.iter().zip(defaulted).find(|((_, default), now)| *now != default && !now.is_null());
            if let Some(((column, _), now)) = set {
                self.problems[row] = Some(conflict_at(db_table, *column, now, "it has been set since"));
            }
        })?;
        for ((row, actual), problem) in change.rows.iter().zip(actual).zip(&mut self.problems) {
            let expected = expected[&row.lookup_key];
            let cause = match actual.rows.cmp(&expected.rows) {
                Ordering::Less => "a row has been deleted since",
                Ordering::Greater => "a row has been added since",
                Ordering::Equal if actual.checksum != expected.checksum => "a row has been changed since",
                Ordering::Equal => continue,
            };
            *problem = Some(conflict(cause));
        }
        Ok(())
    }

    /// The columns that an insert left to the database, and their values, where those are certain.
    fn defaults(&self) -> Vec<(ColumnId, Value)> {
        let mut defaults = Vec::new();
        for (id, column) in self.db_table.columns.iter().enumerate() {
            if !self.change.columns.contains(&id)
                && !self.db_table.has_triggers
                && self.tx.connection.backend().round_trips(column)
                && let ColumnDefault::Constant(value) = column.default_value()
            {
                defaults.push((id, value));
            }
        }
        defaults
    }

    fn updated(&mut self) -> DbResult<()> {
        let Self { change, db_table, .. } = *self;
        let columns = change.changed_columns();
        let select = [&*columns, &change.key].concat();
        // In a table without a unique key, one lookup key stands for all the rows that were changed alike.
        let mut alike: HashMap<&Key, Vec<&Row>> = HashMap::default();
        for row in &change.rows {
            alike.entry(&row.lookup_key).or_default().push(row);
        }
        let mut matches = vec![0; change.rows.len()];
        self.tx.fetch_locked(db_table, &change.by, self.keys, &select, &mut |position, values| {
            let row = &change.rows[position];
            let (changed, key) = values.split_at(columns.len());
            matches[position] += 1;
            let problem =
                other_key(db_table, change, row, key).or_else(|| changed_cell(db_table, row, &columns, changed));
            self.problems[position] = self.problems[position].take().or(problem);
        })?;
        for ((row, matches), problem) in change.rows.iter().zip(matches).zip(&mut self.problems) {
            let alike = &alike[&row.lookup_key];
            let is_alike = alike.iter().all(|other| other.cells() == row.cells());
            if matches == 0 {
                *problem = Some(conflict("a row has been deleted since"));
            } else if matches > alike.len() || (matches > 1 && !is_alike) {
                *problem = Some(conflict("its row cannot be told from another, since the table has no unique key"));
            }
        }
        Ok(())
    }

    fn deleted(&mut self) -> DbResult<()> {
        self.tx.fetch(self.db_table, &self.change.by, self.keys, &[], &mut |row, _| {
            self.problems[row] = Some(conflict("another row has taken its place since"));
        })
    }

    /// Nothing may refer to a row that is to be deleted.
    fn referrers(&mut self) -> DbResult<()> {
        let Self { change, db_table, .. } = *self;
        // For each set of target columns, the values that the rows have in them.
        let mut fetched: HashMap<&[ColumnId], Vec<(usize, Vec<Value>)>> = HashMap::default();
        for reference in self.schema.bound_references.iter().filter(|reference| reference.target == change.table) {
            let columns = reference.target_columns.as_slice();
            if !fetched.contains_key(columns) {
                let rows = fetched.entry(columns).or_default();
                self.tx.fetch(db_table, &change.by, self.keys, columns, &mut |row, id| rows.push((row, id)))?;
            }
            let rows = &fetched[columns];
            let ids: Vec<&Value> = rows.iter().flat_map(|(_, id)| id).collect();
            let referrer = &self.schema.db_tables[reference.referrer];
            let column = &referrer.columns[reference.columns[0]];
            let cause = format!("`{}` of `{}` points at it by now", column.name, referrer.name);
            self.tx.fetch(referrer, &reference.columns, &ids, &[], &mut |position, _| {
                let (row, _) = rows[position];
                self.problems[row].get_or_insert_with(|| conflict(&cause));
            })?;
        }
        Ok(())
    }

    /// The rows that the restored values refer to must exist, or be restored with them.
    fn targets(&mut self) -> DbResult<()> {
        let Self { change, db_table, .. } = *self;
        for reference in self.schema.bound_references.iter().filter(|reference| reference.referrer == change.table) {
            let candidates = if reference.target == change.table { change.rows.as_slice() } else { &[] };
            let restored = candidates.iter().filter_map(|row| old_values(change, row, &reference.target_columns));
            let restored: HashSet<_> = restored.collect();
            let target = &self.schema.db_tables[reference.target];
            let mut needed = Vec::new();
            for (position, row) in change.rows.iter().enumerate() {
                let Some(id) = old_values(change, row, &reference.columns) else { continue };
                if points_at_row(&id, target, &reference.target_columns) && !restored.contains(&id) {
                    needed.push((position, id));
                }
            }
            let ids: Vec<&Value> = needed.iter().flat_map(|(_, id)| id).copied().collect();
            let mut exists = vec![false; needed.len()];
            self.tx.fetch(target, &reference.target_columns, &ids, &[], &mut |position, _| exists[position] = true)?;
            let cause = format!("the row of `{}` that it pointed at has been deleted since", target.name);
            for ((row, id), _) in needed.into_iter().zip(exists).filter(|(_, exists)| !exists) {
                self.problems[row].get_or_insert_with(|| conflict_at(db_table, reference.columns[0], id[0], &cause));
            }
        }
        Ok(())
    }
}

/// One null is enough to point at nothing, unless the target's key may have it too.
fn points_at_row(id: &[&Value], target: &TableInfo, columns: &[ColumnId]) -> bool {
    let is_never_null = |column: &ColumnId| target.columns[*column].not_null || target.primary_key.contains(column);
    let lacks_part = id.iter().zip(columns).any(|(part, column)| part.is_null() && is_never_null(column));
    !lacks_part && !id.iter().all(|part| part.is_null() || is_placeholder_id(part))
}

/// An id may have been given out again, so the row has to have its key too.
fn other_key(db_table: &TableInfo, change: &TableChange, row: &Row, now: &[Value]) -> Option<Box<Problem>> {
    let RowImage::Changed { key, cells } = &row.image else { return None };
    let mut parts = change.key.iter().zip(key).zip(now);
    let ((&column, _), now) = parts.find(|((column, then), now)| {
        **now != db_table.columns[**column].typed(then) && cells.iter().all(|cell| cell.column != **column)
    })?;
    Some(conflict_at(db_table, column, now, "its row has another key by now, or another row has its id"))
}

/// `now` are the values of `columns`, which are sorted.
fn changed_cell(db_table: &TableInfo, row: &Row, columns: &[ColumnId], now: &[Value]) -> Option<Box<Problem>> {
    row.cells().iter().find_map(|cell| {
        let now = &now[columns.binary_search(&cell.column).ok()?];
        let cause = || format!("it has been changed since, from '{}'", cell.new);
        let differs = *now != db_table.columns[cell.column].typed(&cell.new);
        differs.then(|| conflict_at(db_table, cell.column, now, &cause()))
    })
}

/// None unless the journal has them all.
fn old_values<'a>(change: &TableChange, row: &'a Row, columns: &[ColumnId]) -> Option<Vec<&'a Value>> {
    let old_value = |&column: &ColumnId| match &row.image {
        RowImage::Whole(values) => values.get(change.columns.iter().position(|&id| id == column)?),
        _ => row.cells().iter().find(|cell| cell.column == column).map(|cell| &cell.old),
    };
    columns.iter().map(old_value).collect()
}

fn conflict_at(db_table: &TableInfo, column: ColumnId, value: &Value, cause: &str) -> Box<Problem> {
    conflict(cause).at("", &db_table.columns[column].name).value(&value.to_text())
}
