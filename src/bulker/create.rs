//! Creates the rows that lookups with `missing = "create"` have not found, level by level in a tree.

use foldhash::{HashMap, HashSet};

use super::error::WriteError;
use super::rows::{is_placeholder, placeholder};
use super::write::RowWriter;
use crate::db::{Column, LookupTarget};
use crate::descriptor::{ColumnDefault, Hierarchy, Reference, ValueSpec};
use crate::ledger::journal::{self, RecordIndex, RowImage, TableChange};
use crate::model::expression::{Input, Operand, operand};
use crate::model::{Code, ColumnLimits, Key, Notation, Problem, Value};
use crate::plan::{Action, Change, Match, compute};

/// What a bulker locks before it creates rows, where another may do the same: "impexC" in ASCII.
const CREATION_LOCK: i64 = 0x696d_7065_7843;

pub struct MissingRow {
    pub reference: usize,
    pub key: Key,
    /// One for each column of `create` that comes from the file.
    pub given: Vec<Option<Value>>,
}

/// By the placeholders of their ids.
#[derive(Default)]
pub struct MissingRows(HashMap<Value, MissingRow>);

impl MissingRows {
    /// Gives its placeholder.
    pub fn add(&mut self, row: MissingRow) -> Value {
        let id = placeholder(self.0.len());
        self.0.insert(id.clone(), row);
        id
    }
}

/// A row that has to be there. Of several with one key, the first gives the further columns.
struct WantedRow<'a> {
    record_index: RecordIndex,
    /// By [`LookupTarget::matches`].
    key: Key,
    /// What [`Input::Match`] numbers.
    variables: Vec<Value>,
    given: &'a [Option<Value>],
}

impl RowWriter<'_, '_> {
    /// Creates the rows that the changes point at, and tells whether there were any.
    pub fn create_needed(&mut self, mut missing: MissingRows, changes: &[Change<'_>]) -> Result<bool, WriteError> {
        if missing.0.is_empty() {
            return Ok(false);
        }
        let mut needed = Vec::new();
        for (record_index, change) in (0..).zip(changes) {
            change.walk(&mut |change| {
                let values: Vec<&Value> = match &change.action {
                    Action::Insert { values, .. } => values.iter().flatten().collect(),
                    Action::Update { fields, .. } => fields.iter().map(|(_, value)| value).collect(),
                    Action::Delete { .. } => Vec::new(),
                };
                let rows =
                    values.into_iter().filter(|value| is_placeholder(value)).filter_map(|id| missing.0.remove(id));
                needed.extend(rows.map(|row| (row, record_index)));
            });
        }
        if !needed.is_empty() && self.order.one_bulker.is_none() {
            self.tx.connection.lock_key(CREATION_LOCK)?;
        }
        let pipeline = self.pipeline;
        for (table, field, reference) in pipeline.references() {
            let rows: Vec<_> = needed.iter().filter(|(row, _)| row.reference == reference.index).collect();
            let Some(target) = pipeline.schema.targets[reference.index].as_ref().filter(|_| !rows.is_empty()) else {
                continue;
            };
            let created = match &reference.tree {
                Some(tree) => self.create_paths(reference, target, tree, &rows),
                None => {
                    self.create_rows(reference, target, rows.iter().map(|(row, record)| row.wanted(*record)).collect())
                }
            };
            created.map_err(|error| error.in_field(&table.name, &field.name))?;
        }
        Ok(!needed.is_empty())
    }

    fn create_paths(
        &mut self,
        reference: &Reference,
        target: &LookupTarget,
        tree: &Hierarchy,
        rows: &[&(MissingRow, RecordIndex)],
    ) -> Result<(), WriteError> {
        let texts: Vec<_> = rows.iter().map(|(row, _)| row.key[tree.part].to_text()).collect();
        let paths: Vec<Vec<&str>> = texts.iter().map(|text| tree.levels(text).collect()).collect();
        if let Some(empty) = paths.iter().position(Vec::is_empty) {
            let problem = Problem::new(Code::InvalidValue, "the path has no level; name one, or leave it empty");
            return Err(WriteError::Refused(problem.value(&texts[empty])));
        }
        let mut parents = vec![Value::Null; rows.len()];
        for depth in 1..=paths.iter().map(Vec::len).max().unwrap_or(0) {
            let open: Vec<usize> = (0..rows.len()).filter(|&row| paths[row].len() >= depth).collect();
            let level = |&index: &usize| {
                let ((row, record_index), path) = (rows[index], &paths[index]);
                let key = tree.level_key(&row.key, path[depth - 1], &parents[index]);
                let place = [Value::Integer(depth as i64), path[..depth].join(&tree.separator).as_str().into()];
                let variables = key[..row.key.len()].iter().cloned().chain(place).collect();
                // The file speaks of the last level.
                let given = if depth == path.len() { &*row.given } else { &[] };
                WantedRow { record_index: *record_index, key, variables, given }
            };
            let wanted: Vec<WantedRow<'_>> = open.iter().map(level).collect();
            let keys: Vec<Key> = wanted.iter().map(|row| row.key.clone()).collect();
            self.create_rows(reference, target, wanted)?;
            for (index, found) in open.into_iter().zip(self.pipeline.find_rows(self.tx, target, &keys)?) {
                let Match::One(mut found) = found else { return Err(WriteError::not_created()) };
                parents[index] = found.swap_remove(0);
            }
        }
        Ok(())
    }

    /// Another reference, or another bulker, may just have created some of them.
    fn create_rows(
        &mut self,
        reference: &Reference,
        target: &LookupTarget,
        mut rows: Vec<WantedRow<'_>>,
    ) -> Result<(), WriteError> {
        let db_table = &self.pipeline.schema.db_tables[target.db_table];
        let mut seen = HashSet::default();
        rows.retain(|row| seen.insert(row.key.clone()));
        let keys: Vec<Key> = rows.iter().map(|row| row.key.clone()).collect();
        let matches = self.pipeline.find_rows(self.tx, target, &keys)?;
        let mut new_rows = Vec::new();
        for (row, _) in rows.iter().zip(matches).filter(|(_, found)| matches!(found, Match::None)) {
            let mut given = row.given.iter().cloned();
            let mut values = Vec::new();
            for ((_, spec), &column) in reference.creates.iter().zip(&target.creates) {
                let given = if spec.paths.is_empty() { None } else { given.next().flatten() };
                values.push(self.created_value(spec, &db_table.columns[column], given, &row.variables)?);
            }
            new_rows.push((row, values));
        }
        // A statement leaves the same columns to the database in all its rows.
        for group in new_rows.chunk_by(|(_, a), (_, b)| a.iter().map(Option::is_some).eq(b.iter().map(Option::is_some)))
        {
            self.insert_created(target, group)?;
        }
        Ok(())
    }

    fn insert_created(
        &mut self,
        target: &LookupTarget,
        rows: &[(&WantedRow<'_>, Vec<Option<Value>>)],
    ) -> Result<(), WriteError> {
        let db_table = &self.pipeline.schema.db_tables[target.db_table];
        let mut change = TableChange::new(target.db_table, journal::Action::Insert, &target.matches, &target.matches);
        let given = target.creates.iter().zip(&rows[0].1).filter(|(_, value)| value.is_some());
        change.columns = target.matches.iter().chain(given.map(|(column, _)| column)).copied().collect();
        change.is_shared = true;
        let mut cells = Vec::new();
        for (row, values) in rows {
            let values: Vec<Value> = row.key.iter().chain(values.iter().flatten()).cloned().collect();
            cells.extend(values.iter().cloned());
            let image = RowImage::Whole(values);
            change.rows.push(journal::Row { record_index: row.record_index, lookup_key: row.key.clone(), image });
        }
        for (value, &column) in cells.iter().zip(change.columns.iter().cycle()) {
            let Column { name, limits, .. } = &db_table.columns[column];
            limits.check(value).map_err(|error| in_column(Problem::invalid(&error, &value.to_text()), name))?;
        }
        let inserted = self.tx.insert(db_table, &change.columns, &Vec::from_iter(&cells))?;
        self.check_rows(target.db_table, &target.matches, &change.lookup_keys())?;
        self.counts.table(&db_table.name).inserted += inserted as i64;
        if self.recorder.is_on() {
            self.recorder.add_written(self.tx, change, false)?;
        }
        Ok(())
    }

    /// None leaves it to the database.
    fn created_value(
        &self,
        spec: &ValueSpec,
        column: &Column,
        given: Option<Value>,
        variables: &[Value],
    ) -> Result<Option<Value>, WriteError> {
        let pipeline = self.pipeline;
        let format = &pipeline.source.value_format;
        let param = spec.param.as_ref().map(|name| &pipeline.params[name].value);
        let of = |input: &Input| match input {
            Input::Match(position) => operand(&variables[*position]),
            Input::Param(name) => operand(&pipeline.params[name].value),
            _ => param.map_or(Operand::UNDEFINED, operand),
        };
        let limits = &ColumnLimits::default();
        let value = match (&spec.expression, param) {
            _ if !spec.paths.is_empty() => Ok(given),
            (Some(expression), _) => compute(spec, expression.inputs.iter().map(of).collect(), None, limits, format),
            (None, Some(param)) => spec.convert(&param.to_text(), Notation::Plain, limits, format),
            (None, None) => Ok(None),
        };
        let value = value.map_err(|problem| in_column(problem, &column.name))?.filter(|value| !value.is_null());
        Ok(match (value.or_else(|| spec.default.clone()), column.default_value()) {
            (Some(value), _) | (None, ColumnDefault::Constant(value)) => Some(column.fit_uuid(value)),
            (None, ColumnDefault::Computed) => None,
        })
    }
}

impl MissingRow {
    fn wanted(&self, record_index: RecordIndex) -> WantedRow<'_> {
        WantedRow { record_index, key: self.key.clone(), variables: self.key.to_vec(), given: &self.given }
    }
}

fn in_column(mut problem: Box<Problem>, column: &str) -> WriteError {
    problem.reason = format!("`{column}` of the row to create: {}", problem.reason);
    WriteError::Refused(problem)
}
