//! Turns a page's statements into its records' changes.

use foldhash::HashMap;
use serde_json::Value as Json;

use super::{RecordChange, RowChange};
use crate::common::DbResult;
use crate::db::{BoundReference, ColumnId, Database, DbTableId, Schema, is_placeholder_id};
use crate::descriptor::TableName;
use crate::ledger::journal::{Action, Page, RecordHeader, Row, RowImage, TableChange};
use crate::model::Value;
use crate::plan::join;

pub struct Describer<'a> {
    pub database: &'a Database,
    pub schema: &'a Schema,
    /// The names of the run's inputs.
    pub inputs: &'a [String],
}

/// For each of a page's columns that points at rows, what those rows are called.
type Labels = HashMap<(DbTableId, ColumnId), HashMap<Value, String>>;

impl Describer<'_> {
    /// Each wanted record that has changes on the page, with its number.
    pub fn describe(
        &self,
        mut page: Page,
        is_wanted: impl Fn(&Page, &RecordHeader) -> bool,
    ) -> DbResult<Vec<(u64, RecordChange)>> {
        let begin = |header: &RecordHeader| RecordChange {
            file: header.place.and_then(|(file, _)| self.inputs.get(file as usize).cloned()),
            line: header.place.map(|(_, line)| line),
            table: page.tables[header.table].name.clone(),
            key: join(&header.key),
            action: header.action.unwrap_or(Action::Update),
            fields: 0,
            rows: Vec::new(),
        };
        let mut records: Vec<_> = page
            .records
            .iter()
            .map(|header| is_wanted(&page, header).then(|| (header.number, begin(header))))
            .collect();
        page.table_changes
            .iter_mut()
            .for_each(|table_change| table_change.rows.retain(|row| records[row.record_index as usize].is_some()));
        let labels = self.labels(&page)?;
        for table_change in &page.table_changes {
            for row in &table_change.rows {
                let Some((_, record)) = &mut records[row.record_index as usize] else { continue };
                let change = row_change(&page, table_change, row, &labels);
                record.fields += change.fields.len();
                record.rows.push(change);
            }
        }
        Ok(records.into_iter().flatten().filter(|(_, record)| !record.rows.is_empty()).collect())
    }

    fn labels(&self, page: &Page) -> DbResult<Labels> {
        let mut labels = Labels::default();
        for reference in self.schema.bound_references.iter().filter(|reference| reference.columns.len() == 1) {
            let referrer = &self.schema.db_tables[reference.referrer];
            let Some(table) = page.tables.iter().position(|table| TableName::parse(&table.name) == referrer.name)
            else {
                continue;
            };
            let name = &referrer.columns[reference.columns[0]].name;
            let Some(column) = page.tables[table].columns.iter().position(|(own, _)| own == name) else { continue };
            let table_changes = page.table_changes.iter().filter(|table_change| table_change.table == table);
            let cells = table_changes
                .flat_map(|table_change| table_change.rows.iter().flat_map(move |row| values(table_change, row)));
            let mut ids: Vec<&Value> =
                cells.filter(|(own, id)| *own == column && !id.is_null()).map(|(_, id)| id).collect();
            ids.sort_unstable();
            ids.dedup();
            let found = labels.entry((table, column)).or_default();
            // A preview still finds the rows that it has deleted.
            for database in [Some(self.database), self.database.original()].into_iter().flatten() {
                found.extend(self.keys(database, reference, &ids)?);
                ids.retain(|id| !found.contains_key(*id) && !is_placeholder_id(id));
            }
        }
        Ok(labels)
    }

    /// The keys of the rows that these values point at, without the parts that are ids themselves.
    fn keys(&self, database: &Database, reference: &BoundReference, ids: &[&Value]) -> DbResult<Vec<(Value, String)>> {
        let target = &self.schema.db_tables[reference.target];
        let points = |column: &ColumnId| {
            self.schema
                .bound_references
                .iter()
                .any(|other| other.referrer == reference.target && other.columns.contains(column))
        };
        let key: Vec<ColumnId> = target.natural_key().iter().copied().filter(|column| !points(column)).collect();
        let rows = database.fetch(target, &reference.target_columns, ids, &key)?;
        Ok(rows
            .into_iter()
            .map(|(id, key)| (ids[id].clone(), join(key.iter().filter(|part| !part.is_null()))))
            .collect())
    }
}

/// Every value that a row's image has, with its column.
fn values<'a>(table_change: &TableChange, row: &'a Row) -> Vec<(ColumnId, &'a Value)> {
    match &row.image {
        RowImage::Sum { .. } => Vec::new(),
        RowImage::Whole(values) => table_change.columns.iter().copied().zip(values).collect(),
        RowImage::Changed { key, cells } => {
            let changed = cells.iter().flat_map(|cell| [(cell.column, &cell.old), (cell.column, &cell.new)]);
            table_change.key.iter().copied().zip(key).chain(changed).collect()
        }
    }
}

fn row_change(page: &Page, table_change: &TableChange, row: &Row, labels: &Labels) -> RowChange {
    let table = &page.tables[table_change.table];
    let name = |column: ColumnId| &table.columns[column].0;
    let json = |column: ColumnId, value: &Value| match (value, labels.get(&(table_change.table, column))) {
        (Value::Null, _) => Json::Null,
        (_, Some(labels)) => labels.get(value).cloned().unwrap_or_else(|| format!("#{value}")).into(),
        (_, None) => match table.columns[column].1.read_stored(&value.to_text()) {
            Value::Integer(number) => number.into(),
            Value::Float(number) => number.get().into(),
            Value::Boolean(flag) => flag.into(),
            other => other.to_string().into(),
        },
    };
    let given = values(table_change, row).into_iter().filter(|(_, value)| !value.is_null());
    let (key, rest): (Vec<_>, Vec<_>) = given.partition(|(column, _)| table_change.key.contains(column));
    let mut change = RowChange {
        table: table.name.clone(),
        action: table_change.action,
        key: key.into_iter().map(|(column, value)| (name(column).clone(), json(column, value))).collect(),
        count: if let RowImage::Sum { rows, .. } = row.image { rows } else { 1 },
        fields: Default::default(),
    };
    for (column, value) in rest.into_iter().filter(|(column, _)| !table_change.by.contains(column)) {
        match table_change.action {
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
