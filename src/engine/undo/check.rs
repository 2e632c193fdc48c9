//! Whether a statement's rows are still as it left them, and can be taken back without breaking a reference.

use foldhash::{HashMap, HashSet};

use crate::common::StoreResult;
use crate::db::{ColumnId, Dependent, Schema, Shape, Store, is_made_up};
use crate::descriptor::ColumnDefault;
use crate::ledger::journal::{Action, Image, Row, Step, checksum, distinct};
use crate::model::{Code, Key, Problem, Value};

/// For each row of the step, what stands in the way.
pub fn conflicts(store: &mut Store<'_>, schema: &Schema, step: &Step) -> StoreResult<Vec<Option<Box<Problem>>>> {
    let mut check =
        Check { store, schema, step, shape: &schema.shapes[step.table], found: vec![None; step.rows.len()] };
    match step.action {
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
    store: &'a mut Store<'c>,
    schema: &'a Schema,
    step: &'a Step,
    shape: &'a Shape,
    found: Vec<Option<Box<Problem>>>,
}

impl Check<'_, '_> {
    fn inserted(&mut self) -> StoreResult<()> {
        let (step, shape, dialect) = (self.step, self.shape, self.store.connection.dialect());
        let mut expected: HashMap<&Key, (u32, u32)> = HashMap::default();
        for row in &step.rows {
            let (rows, sum) = match &row.image {
                Image::Whole(values) => {
                    let typed: Vec<Value> =
                        step.columns.iter().zip(values).map(|(&c, value)| shape.columns[c].typed(value)).collect();
                    (1, checksum(&typed))
                }
                Image::Sum { rows, checksum } => (*rows, *checksum),
                Image::Changed { .. } => (0, 0),
            };
            let total = expected.entry(&row.probe).or_default();
            *total = (total.0 + rows, total.1.wrapping_add(sum));
        }
        // What the run left to the database's defaults must not have been filled since.
        let default = |id: ColumnId| match shape.columns[id].default_value() {
            ColumnDefault::Constant(value) if !shape.has_triggers && shape.columns[id].reads_back(dialect) => {
                Some((id, value))
            }
            _ => None,
        };
        let others: Vec<_> =
            (0..shape.columns.len()).filter(|id| !step.columns.contains(id)).filter_map(default).collect();
        let select: Vec<ColumnId> = step.columns.iter().copied().chain(others.iter().map(|(id, _)| *id)).collect();
        let mut current = vec![(0, 0_u32); step.rows.len()];
        self.store.fetch(shape, &step.by, &step.probes(), &select, &mut |row, values| {
            let (own, rest) = values.split_at(step.columns.len());
            current[row] = (current[row].0 + 1, current[row].1.wrapping_add(checksum(own)));
            if let Some(((column, _), value)) =
                others.iter().zip(rest).find(|((_, default), now)| *now != default && !now.is_null())
            {
                self.found[row] = Some(changed(shape, *column, value, "it has been set since"));
            }
        })?;
        for ((row, now), found) in step.rows.iter().zip(current).zip(&mut self.found) {
            let then = expected[&row.probe];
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

    fn updated(&mut self) -> StoreResult<()> {
        let (step, shape) = (self.step, self.shape);
        let columns = distinct(step.rows.iter().flat_map(Row::cells));
        self.found.fill(Some(conflict("a row has been deleted since")));
        self.store.fetch(shape, &step.by, &step.probes(), &columns, &mut |row, values| {
            self.found[row] = step.rows[row].cells().iter().find_map(|cell| {
                let now = &values[columns.binary_search(&cell.column).ok()?];
                let differs = *now != shape.columns[cell.column].typed(&cell.new);
                differs.then(|| {
                    changed(shape, cell.column, now, &format!("it has been changed since, from '{}'", cell.new))
                })
            });
        })
    }

    fn deleted(&mut self) -> StoreResult<()> {
        let added = &mut |row: usize, _| self.found[row] = Some(conflict("another row has taken its place since"));
        self.store.fetch(self.shape, &self.step.by, &self.step.probes(), &[], added)
    }

    /// Nothing may point at a row that is to go.
    fn unneeded(&mut self) -> StoreResult<()> {
        let step = self.step;
        let mut known: HashMap<&[ColumnId], (Vec<usize>, Vec<Value>)> = HashMap::default();
        for dependent in self.schema.dependents.iter().filter(|dependent| dependent.target == step.table) {
            if !known.contains_key(&*dependent.target_columns) {
                let (rows, values) = known.entry(&dependent.target_columns).or_default();
                self.store.fetch(
                    self.shape,
                    &step.by,
                    &step.probes(),
                    &dependent.target_columns,
                    &mut |row, own| {
                        rows.push(row);
                        values.extend(own);
                    },
                )?;
            }
            let ((rows, values), holder) = (&known[&*dependent.target_columns], &self.schema.shapes[dependent.holder]);
            let cause =
                format!("`{}` of `{}` points at it by now", holder.columns[dependent.columns[0]].name, holder.name);
            self.store.fetch(
                holder,
                &dependent.columns,
                &values.iter().collect::<Vec<_>>(),
                &[],
                &mut |probe, _| {
                    self.found[rows[probe]].get_or_insert_with(|| conflict(&cause));
                },
            )?;
        }
        Ok(())
    }

    /// What the values that come back point at must be there, or come back with them.
    fn targets(&mut self) -> StoreResult<()> {
        let step = self.step;
        for Dependent { columns, target, target_columns, .. } in
            self.schema.dependents.iter().filter(|own| own.holder == step.table)
        {
            let old = |columns: &[ColumnId], row| {
                columns.iter().map(|&column| old_value(step, row, column)).collect::<Option<Vec<_>>>()
            };
            let restored: HashSet<_> =
                step.rows.iter().filter(|_| *target == step.table).filter_map(|row| old(target_columns, row)).collect();
            let is_needed = |probe: &Vec<&Value>| {
                !probe.iter().all(|part| part.is_null() || is_made_up(part)) && !restored.contains(probe)
            };
            let probes = step
                .rows
                .iter()
                .enumerate()
                .filter_map(|(position, row)| Some((position, old(columns, row).filter(is_needed)?)));
            let (rows, probes): (Vec<usize>, Vec<Vec<&Value>>) = probes.unzip();
            let (target, mut is_there) = (&self.schema.shapes[*target], vec![false; rows.len()]);
            self.store.fetch(target, target_columns, &probes.concat(), &[], &mut |probe, _| is_there[probe] = true)?;
            for (&row, probe) in
                rows.iter().zip(&probes).zip(is_there).filter(|(_, is_there)| !is_there).map(|(pair, _)| pair)
            {
                let cause = format!("the row of `{}` that it pointed at has been deleted since", target.name);
                self.found[row].get_or_insert_with(|| changed(self.shape, columns[0], probe[0], &cause));
            }
        }
        Ok(())
    }
}

fn old_value<'a>(step: &Step, row: &'a Row, column: ColumnId) -> Option<&'a Value> {
    match &row.image {
        Image::Whole(values) => values.get(step.columns.iter().position(|&own| own == column)?),
        _ => row.cells().iter().find(|cell| cell.column == column).map(|cell| &cell.old),
    }
}

fn changed(shape: &Shape, column: ColumnId, value: &Value, cause: &str) -> Box<Problem> {
    conflict(cause).at("", &shape.columns[column].name).value(&value.to_text())
}
