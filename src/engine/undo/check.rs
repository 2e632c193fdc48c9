//! Whether a statement's rows are still as it left them, and can be taken back without breaking a reference.

use foldhash::{HashMap, HashSet};

use crate::common::DbResult;
use crate::db::{BoundReference, ColumnId, DbTransaction, Schema, TableInfo, is_placeholder_id};
use crate::descriptor::ColumnDefault;
use crate::ledger::journal::{Action, Row, RowImage, TableChange, checksum, distinct};
use crate::model::{Code, Key, Problem, Value};

/// For each row of the step, what stands in the way.
pub fn conflicts(
    tx: &mut DbTransaction<'_>,
    schema: &Schema,
    table_change: &TableChange,
) -> DbResult<Vec<Option<Box<Problem>>>> {
    let mut check = Check {
        tx,
        schema,
        table_change,
        db_table: &schema.db_tables[table_change.table],
        found: vec![None; table_change.rows.len()],
    };
    match table_change.action {
        Action::Insert => check.inserted().and_then(|()| check.unneeded()),
        Action::Update => check.updated().and_then(|()| check.targets()),
        Action::Delete => check.deleted().and_then(|()| check.targets()),
    }?;
    Ok(check.found)
}

pub fn conflict(cause: &str) -> Box<Problem> {
    Problem::new(Code::Conflict, format!("{cause}; undo that change first, or pass --skip-conflicts"))
}

struct Check<'a, 'c> {
    tx: &'a mut DbTransaction<'c>,
    schema: &'a Schema,
    table_change: &'a TableChange,
    db_table: &'a TableInfo,
    found: Vec<Option<Box<Problem>>>,
}

impl Check<'_, '_> {
    fn inserted(&mut self) -> DbResult<()> {
        let (table_change, db_table, backend) = (self.table_change, self.db_table, self.tx.connection.backend());
        let mut expected: HashMap<&Key, (u32, u32)> = HashMap::default();
        for row in &table_change.rows {
            let (rows, sum) = match &row.image {
                RowImage::Whole(values) => {
                    let typed: Vec<Value> = table_change
                        .columns
                        .iter()
                        .zip(values)
                        .map(|(&c, value)| db_table.columns[c].typed(value))
                        .collect();
                    (1, checksum(&typed))
                }
                RowImage::Sum { rows, checksum } => (*rows, *checksum),
                RowImage::Changed { .. } => (0, 0),
            };
            let total = expected.entry(&row.lookup_key).or_default();
            *total = (total.0 + rows, total.1.wrapping_add(sum));
        }
        // What the run left to the database's defaults must not have been filled since.
        let default = |id: ColumnId| match db_table.columns[id].default_value() {
            ColumnDefault::Constant(value) if !db_table.has_triggers && backend.round_trips(&db_table.columns[id]) => {
                Some((id, value))
            }
            _ => None,
        };
        let others: Vec<_> =
            (0..db_table.columns.len()).filter(|id| !table_change.columns.contains(id)).filter_map(default).collect();
        let select: Vec<ColumnId> =
            table_change.columns.iter().copied().chain(others.iter().map(|(id, _)| *id)).collect();
        let mut current = vec![(0, 0_u32); table_change.rows.len()];
        self.tx.fetch(db_table, &table_change.by, &table_change.lookup_keys(), &select, &mut |row, values| {
            let (own, rest) = values.split_at(table_change.columns.len());
            current[row] = (current[row].0 + 1, current[row].1.wrapping_add(checksum(own)));
            if let Some(((column, _), value)) =
                others.iter().zip(rest).find(|((_, default), now)| *now != default && !now.is_null())
            {
                self.found[row] = Some(changed(db_table, *column, value, "it has been set since"));
            }
        })?;
        for ((row, now), found) in table_change.rows.iter().zip(current).zip(&mut self.found) {
            let then = expected[&row.lookup_key];
            let cause = match now.0.cmp(&then.0) {
                std::cmp::Ordering::Less => "a row has been deleted since",
                std::cmp::Ordering::Greater => "a row has been added since",
                std::cmp::Ordering::Equal if now.1 != then.1 => "a row has been changed since",
                std::cmp::Ordering::Equal => continue,
            };
            *found = Some(conflict(cause));
        }
        Ok(())
    }

    fn updated(&mut self) -> DbResult<()> {
        let (table_change, db_table) = (self.table_change, self.db_table);
        let columns = distinct(table_change.rows.iter().flat_map(Row::cells));
        self.found.fill(Some(conflict("a row has been deleted since")));
        self.tx.fetch(db_table, &table_change.by, &table_change.lookup_keys(), &columns, &mut |row, values| {
            self.found[row] = table_change.rows[row].cells().iter().find_map(|cell| {
                let now = &values[columns.binary_search(&cell.column).ok()?];
                let differs = *now != db_table.columns[cell.column].typed(&cell.new);
                differs.then(|| {
                    changed(db_table, cell.column, now, &format!("it has been changed since, from '{}'", cell.new))
                })
            });
        })
    }

    fn deleted(&mut self) -> DbResult<()> {
        let added = &mut |row: usize, _| self.found[row] = Some(conflict("another row has taken its place since"));
        self.tx.fetch(self.db_table, &self.table_change.by, &self.table_change.lookup_keys(), &[], added)
    }

    /// Nothing may point at a row that is to go.
    fn unneeded(&mut self) -> DbResult<()> {
        let table_change = self.table_change;
        let mut known: HashMap<&[ColumnId], (Vec<usize>, Vec<Value>)> = HashMap::default();
        for reference in self.schema.bound_references.iter().filter(|reference| reference.target == table_change.table)
        {
            if !known.contains_key(&*reference.target_columns) {
                let (rows, values) = known.entry(&reference.target_columns).or_default();
                self.tx.fetch(
                    self.db_table,
                    &table_change.by,
                    &table_change.lookup_keys(),
                    &reference.target_columns,
                    &mut |row, own| {
                        rows.push(row);
                        values.extend(own);
                    },
                )?;
            }
            let ((rows, values), referrer) =
                (&known[&*reference.target_columns], &self.schema.db_tables[reference.referrer]);
            let cause =
                format!("`{}` of `{}` points at it by now", referrer.columns[reference.columns[0]].name, referrer.name);
            self.tx.fetch(
                referrer,
                &reference.columns,
                &values.iter().collect::<Vec<_>>(),
                &[],
                &mut |lookup_key, _| {
                    self.found[rows[lookup_key]].get_or_insert_with(|| conflict(&cause));
                },
            )?;
        }
        Ok(())
    }

    /// What the values that come back point at must be there, or come back with them.
    fn targets(&mut self) -> DbResult<()> {
        let table_change = self.table_change;
        for BoundReference { columns, target, target_columns, .. } in
            self.schema.bound_references.iter().filter(|own| own.referrer == table_change.table)
        {
            let old = |columns: &[ColumnId], row| {
                columns.iter().map(|&column| old_value(table_change, row, column)).collect::<Option<Vec<_>>>()
            };
            let restored: HashSet<_> = table_change
                .rows
                .iter()
                .filter(|_| *target == table_change.table)
                .filter_map(|row| old(target_columns, row))
                .collect();
            let is_needed = |lookup_key: &Vec<&Value>| {
                !lookup_key.iter().all(|part| part.is_null() || is_placeholder_id(part))
                    && !restored.contains(lookup_key)
            };
            let lookup_keys = table_change
                .rows
                .iter()
                .enumerate()
                .filter_map(|(position, row)| Some((position, old(columns, row).filter(is_needed)?)));
            let (rows, lookup_keys): (Vec<usize>, Vec<Vec<&Value>>) = lookup_keys.unzip();
            let (target, mut is_there) = (&self.schema.db_tables[*target], vec![false; rows.len()]);
            self.tx.fetch(target, target_columns, &lookup_keys.concat(), &[], &mut |lookup_key, _| {
                is_there[lookup_key] = true
            })?;
            for (&row, lookup_key) in
                rows.iter().zip(&lookup_keys).zip(is_there).filter(|(_, is_there)| !is_there).map(|(pair, _)| pair)
            {
                let cause = format!("the row of `{}` that it pointed at has been deleted since", target.name);
                self.found[row].get_or_insert_with(|| changed(self.db_table, columns[0], lookup_key[0], &cause));
            }
        }
        Ok(())
    }
}

fn old_value<'a>(table_change: &TableChange, row: &'a Row, column: ColumnId) -> Option<&'a Value> {
    match &row.image {
        RowImage::Whole(values) => values.get(table_change.columns.iter().position(|&own| own == column)?),
        _ => row.cells().iter().find(|cell| cell.column == column).map(|cell| &cell.old),
    }
}

fn changed(db_table: &TableInfo, column: ColumnId, value: &Value, cause: &str) -> Box<Problem> {
    conflict(cause).at("", &db_table.columns[column].name).value(&value.to_text())
}
