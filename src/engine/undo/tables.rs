//! Finds a journal's tables and columns, which it has by name, in the database as it is now.

use std::collections::BTreeMap;

use crate::common::{DbError, DbResult, Error};
use crate::db::{Connection, DbTableId, Schema, introspect};
use crate::descriptor::{Confinement, TableName};
use crate::engine::confinement::{check_tables, confine};
use crate::ledger::journal::{Page, Row};
use crate::ledger::references;
use crate::model::Kind;

/// The tables that a run changed, and the kind that it gave each column.
#[derive(Default)]
pub struct ChangedTables(BTreeMap<String, BTreeMap<String, Kind>>);

impl ChangedTables {
    pub fn add(&mut self, page: Page) {
        for table in page.tables.into_iter().filter(|table| !table.name.is_empty()) {
            self.0.entry(table.name).or_default().extend(table.columns);
        }
    }

    pub fn introspect(
        &self,
        connection: &mut dyn Connection,
        confinement: Option<&Confinement>,
    ) -> Result<Schema, Error> {
        let known = references::all(connection)?;
        let tables: Vec<TableName> = self.0.keys().map(|name| TableName::parse(name)).collect();
        let mut schema = introspect(connection, &tables, known)?;
        for db_table in &mut schema.db_tables {
            let Some(kinds) = self.0.get(&db_table.name.to_string()) else { continue };
            for column in &mut db_table.columns {
                column.kind = *kinds.get(&column.name).unwrap_or(&column.kind);
            }
        }
        if let Some(confinement) = confinement {
            confine(&mut schema, connection, confinement)?;
            check_tables(&schema, tables.iter().filter_map(|name| schema.find(name)))?;
        }
        Ok(schema)
    }
}

/// Makes a page's ids those of the schema.
pub fn translate(page: &mut Page, schema: &Schema) -> DbResult<()> {
    let Page { tables, records, table_changes } = page;
    let ids: Vec<_> = tables.iter().map(|table| schema.find(&TableName::parse(&table.name))).collect();
    let current_id = |id: DbTableId| ids[id].ok_or_else(|| gone(&format!("the table `{}`", tables[id].name)));
    for record in records {
        record.table = current_id(record.table)?;
    }
    for change in table_changes {
        let table = &tables[change.table];
        change.table = current_id(change.table)?;
        let db_table = &schema.db_tables[change.table];
        let column_ids: Vec<_> = table.columns.iter().map(|(name, _)| db_table.column(name)).collect();
        let of_cells = change.rows.iter_mut().flat_map(Row::cells_mut).map(|cell| &mut cell.column);
        for column in change.by.iter_mut().chain(&mut change.key).chain(&mut change.columns).chain(of_cells) {
            let (name, _) = &table.columns[*column];
            *column = column_ids[*column].ok_or_else(|| gone(&format!("the column `{name}` of `{}`", table.name)))?;
        }
    }
    Ok(())
}

fn gone(what: &str) -> DbError {
    DbError::Failed(format!("{what} is gone, so the run cannot be undone; put it back first"))
}
