//! Finds a journal's tables and columns, which it has by name, in the database as it is now.

use std::collections::BTreeMap;

use crate::common::{DbError, DbResult};
use crate::db::{ColumnId, Connection, Schema};
use crate::descriptor::TableName;
use crate::ledger;
use crate::ledger::journal::{Page, RowImage};
use crate::model::Kind;

/// The tables that a run changed, and what it took each column for.
#[derive(Default)]
pub struct Touched(BTreeMap<String, BTreeMap<String, Kind>>);

impl Touched {
    pub fn add(&mut self, page: Page) {
        for table in page.tables.into_iter().filter(|table| !table.name.is_empty()) {
            self.0.entry(table.name).or_default().extend(table.columns);
        }
    }

    pub fn introspect(&self, connection: &mut dyn Connection) -> DbResult<Schema> {
        let known = ledger::references::all(connection)?;
        let tables: Vec<TableName> = self.0.keys().map(|name| TableName::parse(name)).collect();
        let mut schema = crate::db::introspect(connection, &tables, known)?;
        for db_table in &mut schema.db_tables {
            let Some(kinds) = self.0.get(&db_table.name.to_string()) else { continue };
            db_table
                .columns
                .iter_mut()
                .for_each(|column| column.kind = *kinds.get(&column.name).unwrap_or(&column.kind));
        }
        Ok(schema)
    }
}

/// Makes a page's ids those of the schema.
pub fn translate(page: &mut Page, schema: &Schema) -> DbResult<()> {
    let Page { tables, records, table_changes } = page;
    let gone =
        |what: String| DbError::Failed(format!("{what} is gone, so the run cannot be undone; put it back first"));
    let find = |table: &crate::ledger::journal::Table| {
        schema.find(&TableName::parse(&table.name)).ok_or_else(|| gone(format!("the table `{}`", table.name)))
    };
    let ids: Vec<_> = tables.iter().map(|table| find(table).ok()).collect();
    for record in records {
        record.table = ids[record.table].map_or_else(|| find(&tables[record.table]), Ok)?;
    }
    for table_change in table_changes {
        let table = &tables[table_change.table];
        table_change.table = find(table)?;
        let columns: Vec<_> =
            table.columns.iter().map(|(name, _)| schema.db_tables[table_change.table].column(name)).collect();
        let cells = table_change.rows.iter_mut().flat_map(|row| match &mut row.image {
            RowImage::Changed { cells, .. } => cells.as_mut_slice(),
            _ => &mut [],
        });
        let own = table_change.by.iter_mut().chain(&mut table_change.key).chain(&mut table_change.columns);
        own.chain(cells.map(|cell| &mut cell.column)).try_for_each(|column: &mut ColumnId| {
            let missing = || gone(format!("the column `{}` of `{}`", table.columns[*column].0, table.name));
            columns[*column].ok_or_else(missing).map(|found| *column = found)
        })?;
    }
    Ok(())
}
