//! Turns a page's statements into its records' changes.

use foldhash::HashMap;
use serde_json::Value as Json;

use super::{RecordChange, RowChange};
use crate::common::StoreResult;
use crate::db::{ColumnId, Database, Dependent, Schema, ShapeId, is_made_up};
use crate::descriptor::TableName;
use crate::ledger::journal::{Action, Heading, Image, Page, Row, Step};
use crate::model::Value;
use crate::plan::join;

pub struct Describer<'a> {
    pub database: &'a Database,
    pub schema: &'a Schema,
    /// The names of the run's inputs.
    pub inputs: &'a [String],
}

/// For each of a page's columns that points at rows, what those rows are called.
type Labels = HashMap<(ShapeId, ColumnId), HashMap<Value, String>>;

impl Describer<'_> {
    /// Each wanted record that has changes on the page, with its number.
    pub fn describe(
        &self,
        mut page: Page,
        is_wanted: impl Fn(&Page, &Heading) -> bool,
    ) -> StoreResult<Vec<(u64, RecordChange)>> {
        let begin = |heading: &Heading| RecordChange {
            file: heading.place.and_then(|(file, _)| self.inputs.get(file as usize).cloned()),
            line: heading.place.map(|(_, line)| line),
            table: page.tables[heading.table].name.clone(),
            key: join(&heading.key),
            action: heading.action.unwrap_or(Action::Update),
            fields: 0,
            rows: Vec::new(),
        };
        let mut records: Vec<_> = page
            .records
            .iter()
            .map(|heading| is_wanted(&page, heading).then(|| (heading.number, begin(heading))))
            .collect();
        page.steps.iter_mut().for_each(|step| step.rows.retain(|row| records[row.owner as usize].is_some()));
        let labels = self.labels(&page)?;
        for step in &page.steps {
            for row in &step.rows {
                let Some((_, record)) = &mut records[row.owner as usize] else { continue };
                let change = row_change(&page, step, row, &labels);
                record.fields += change.fields.len();
                record.rows.push(change);
            }
        }
        Ok(records.into_iter().flatten().filter(|(_, record)| !record.rows.is_empty()).collect())
    }

    fn labels(&self, page: &Page) -> StoreResult<Labels> {
        let mut labels = Labels::default();
        for dependent in self.schema.dependents.iter().filter(|dependent| dependent.columns.len() == 1) {
            let holder = &self.schema.shapes[dependent.holder];
            let Some(table) = page.tables.iter().position(|table| TableName::parse(&table.name) == holder.name) else {
                continue;
            };
            let name = &holder.columns[dependent.columns[0]].name;
            let Some(column) = page.tables[table].columns.iter().position(|(own, _)| own == name) else { continue };
            let steps = page.steps.iter().filter(|step| step.table == table);
            let cells = steps.flat_map(|step| step.rows.iter().flat_map(move |row| values(step, row)));
            let mut ids: Vec<&Value> =
                cells.filter(|(own, id)| *own == column && !id.is_null()).map(|(_, id)| id).collect();
            ids.sort_unstable();
            ids.dedup();
            let found = labels.entry((table, column)).or_default();
            // A preview still finds the rows that it has deleted.
            for database in [Some(self.database), self.database.original()].into_iter().flatten() {
                found.extend(self.keys(database, dependent, &ids)?);
                ids.retain(|id| !found.contains_key(*id) && !is_made_up(id));
            }
        }
        Ok(labels)
    }

    /// The keys of the rows that these values point at, without the parts that are ids themselves.
    fn keys(&self, database: &Database, dependent: &Dependent, ids: &[&Value]) -> StoreResult<Vec<(Value, String)>> {
        let target = &self.schema.shapes[dependent.target];
        let points = |column: &ColumnId| {
            self.schema
                .dependents
                .iter()
                .any(|other| other.holder == dependent.target && other.columns.contains(column))
        };
        let key: Vec<ColumnId> = target.natural_key().iter().copied().filter(|column| !points(column)).collect();
        let rows = database.fetch(target, &dependent.target_columns, ids, &key)?;
        Ok(rows
            .into_iter()
            .map(|(id, key)| (ids[id].clone(), join(key.iter().filter(|part| !part.is_null()))))
            .collect())
    }
}

/// Every value that a row's image has, with its column.
fn values<'a>(step: &Step, row: &'a Row) -> Vec<(ColumnId, &'a Value)> {
    match &row.image {
        Image::Sum { .. } => Vec::new(),
        Image::Whole(values) => step.columns.iter().copied().zip(values).collect(),
        Image::Changed { key, cells } => {
            let changed = cells.iter().flat_map(|cell| [(cell.column, &cell.old), (cell.column, &cell.new)]);
            step.key.iter().copied().zip(key).chain(changed).collect()
        }
    }
}

fn row_change(page: &Page, step: &Step, row: &Row, labels: &Labels) -> RowChange {
    let table = &page.tables[step.table];
    let name = |column: ColumnId| &table.columns[column].0;
    let json = |column: ColumnId, value: &Value| match (value, labels.get(&(step.table, column))) {
        (Value::Null, _) => Json::Null,
        (_, Some(labels)) => labels.get(value).cloned().unwrap_or_else(|| format!("#{value}")).into(),
        (_, None) => match table.columns[column].1.read_stored(&value.to_text()) {
            Value::Integer(number) => number.into(),
            Value::Float(number) => number.get().into(),
            Value::Boolean(flag) => flag.into(),
            other => other.to_string().into(),
        },
    };
    let given = values(step, row).into_iter().filter(|(_, value)| !value.is_null());
    let (key, rest): (Vec<_>, Vec<_>) = given.partition(|(column, _)| step.key.contains(column));
    let mut change = RowChange {
        table: table.name.clone(),
        action: step.action,
        key: key.into_iter().map(|(column, value)| (name(column).clone(), json(column, value))).collect(),
        count: if let Image::Sum { rows, .. } = row.image { rows } else { 1 },
        fields: Default::default(),
    };
    for (column, value) in rest.into_iter().filter(|(column, _)| !step.by.contains(column)) {
        match step.action {
            Action::Insert => change.set(name(column), Json::Null, json(column, value)),
            Action::Delete => change.set(name(column), json(column, value), Json::Null),
            Action::Update => {}
        }
    }
    for cell in row.cells() {
        change.set(name(cell.column), json(cell.column, &cell.old), json(cell.column, &cell.new));
    }
    change
}
