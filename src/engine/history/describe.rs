//! Turns a page's statements into its records' changes.

use foldhash::HashMap;
use serde_json::{Map, Value as Json};

use crate::common::DbResult;
use crate::db::{BoundReference, ColumnId, Database, DbTableId, Schema, is_placeholder_id, is_written_table};
use crate::descriptor::TableName;
use crate::ledger::change::{RecordChange, RowChange, value_to_json};
use crate::ledger::journal::{Action, Page, RecordHeader, Row, RowImage, TableChange};
use crate::model::Value;
use crate::plan::join;

pub struct Describer<'a> {
    pub database: &'a Database,
    pub schema: &'a Schema,
    /// The names of the run's inputs.
    pub inputs: &'a [String],
}

/// For each of a page's reference columns, the key of the row that each id refers to.
type Labels = HashMap<(DbTableId, ColumnId), HashMap<Value, String>>;

impl Describer<'_> {
    /// Each wanted record that has changes on the page, with its number.
    pub fn describe(
        &self,
        mut page: Page,
        is_wanted: impl Fn(&Page, &RecordHeader) -> bool,
    ) -> DbResult<Vec<(u64, RecordChange)>> {
        let if_wanted = |header| is_wanted(&page, header).then(|| (header.number, self.record_change(&page, header)));
        let mut records: Vec<_> = page.records.iter().map(if_wanted).collect();
        page.table_changes.retain(|change| {
            !change.holds_anchors() && !is_written_table(&TableName::parse(&page.tables[change.table].name))
        });
        for change in &mut page.table_changes {
            change.rows.retain(|row| records[row.record_index as usize].is_some());
        }
        let labels = self.labels(&page)?;
        for change in &page.table_changes {
            for row in &change.rows {
                let Some((_, record)) = &mut records[row.record_index as usize] else { continue };
                let described = row_change(&page, change, row, &labels);
                record.fields += described.fields.len();
                record.rows.push(described);
            }
        }
        Ok(records.into_iter().flatten().filter(|(_, record)| !record.rows.is_empty()).collect())
    }

    /// Without its rows.
    fn record_change(&self, page: &Page, header: &RecordHeader) -> RecordChange {
        RecordChange {
            file: header.position.and_then(|(file, _)| self.inputs.get(file as usize).cloned()),
            line: header.position.map(|(_, line)| line),
            table: page.tables[header.table].name.clone(),
            key: join(&header.key),
            action: header.action.unwrap_or(Action::Update),
            fields: 0,
            rows: Vec::new(),
        }
    }

    fn labels(&self, page: &Page) -> DbResult<Labels> {
        let names: Vec<_> = page.tables.iter().map(|table| TableName::parse(&table.name)).collect();
        let mut labels = Labels::default();
        for reference in self.schema.bound_references.iter().filter(|reference| reference.columns.len() == 1) {
            let referrer = &self.schema.db_tables[reference.referrer];
            let Some(table) = names.iter().position(|name| *name == referrer.name) else { continue };
            let wanted = &referrer.columns[reference.columns[0]].name;
            let Some(column) = page.tables[table].columns.iter().position(|(name, _)| name == wanted) else { continue };
            let changes = page.table_changes.iter().filter(|change| change.table == table);
            let cells = changes.flat_map(|change| change.rows.iter().flat_map(move |row| values(change, row)));
            let mut ids: Vec<_> = cells.filter(|(at, id)| *at == column && !id.is_null()).map(|(_, id)| id).collect();
            ids.sort_unstable();
            ids.dedup();
            let found = labels.entry((table, column)).or_default();
            // A dry run finds the rows that it has deleted in the original.
            for database in [Some(self.database), self.database.original()].into_iter().flatten() {
                found.extend(self.keys(database, reference, &ids)?);
                ids.retain(|id| !found.contains_key(*id) && !is_placeholder_id(id));
            }
        }
        Ok(labels)
    }

    /// The keys of the rows that these ids refer to, without the parts that are references themselves.
    fn keys(&self, database: &Database, reference: &BoundReference, ids: &[&Value]) -> DbResult<Vec<(Value, String)>> {
        let target = &self.schema.db_tables[reference.target];
        let mut key_columns = target.natural_key().to_vec();
        for outgoing in self.schema.bound_references.iter().filter(|other| other.referrer == reference.target) {
            key_columns.retain(|column| !outgoing.columns.contains(column));
        }
        let rows = database.fetch(target, &reference.target_columns, ids, &key_columns)?;
        let label = |key: &[Value]| join(key.iter().filter(|part| !part.is_null()));
        Ok(rows.iter().map(|(position, key)| (ids[*position].clone(), label(key))).collect())
    }
}

/// Every value that a row's image has, with its column.
fn values<'a>(change: &TableChange, row: &'a Row) -> Vec<(ColumnId, &'a Value)> {
    match &row.image {
        RowImage::Checksum { .. } => Vec::new(),
        RowImage::Whole(values) => change.columns.iter().copied().zip(values).collect(),
        RowImage::Changed { key, cells } => {
            let changed = cells.iter().flat_map(|cell| [(cell.column, &cell.old), (cell.column, &cell.new)]);
            change.key.iter().copied().zip(key).chain(changed).collect()
        }
    }
}

fn row_change(page: &Page, change: &TableChange, row: &Row, labels: &Labels) -> RowChange {
    let table = &page.tables[change.table];
    let name = |column: ColumnId| &table.columns[column].0;
    let json = |column: ColumnId, value: &Value| match (value, labels.get(&(change.table, column))) {
        (Value::Null, _) => Json::Null,
        (_, Some(labels)) => labels.get(value).cloned().unwrap_or_else(|| format!("#{value}")).into(),
        (_, None) => value_to_json(&table.columns[column].1.read_stored(&value.to_text())),
    };
    let given = values(change, row).into_iter().filter(|(_, value)| !value.is_null());
    let (key, rest): (Vec<_>, Vec<_>) = given.partition(|(column, _)| change.key.contains(column));
    let mut described = RowChange {
        table: table.name.clone(),
        action: change.action,
        key: key.into_iter().map(|(column, value)| (name(column).clone(), json(column, value))).collect(),
        count: if let RowImage::Checksum { rows, .. } = row.image { rows } else { 1 },
        fields: Map::new(),
    };
    for (column, value) in rest.into_iter().filter(|(column, _)| !change.by.contains(column)) {
        match change.action {
            Action::Insert => described.set(name(column), Json::Null, json(column, value)),
            Action::Delete => described.set(name(column), json(column, value), Json::Null),
            Action::Update => {}
        }
    }
    for cell in row.cells() {
        described.set(name(cell.column), json(cell.column, &cell.old), json(cell.column, &cell.new));
    }
    described
}
