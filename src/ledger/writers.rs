//! Which units have loaded a table, and which tables the administrator has shared among all.

use diesel::prelude::*;

use super::execute;
use super::tables::{impex_share, impex_writer};
use crate::common::DbResult;
use crate::db::{Connection, insert_if_absent, on_backend};
use crate::descriptor::TableName;

pub fn add(connection: &mut dyn Connection, table: &TableName, unit: &str) -> DbResult<()> {
    let row = (impex_writer::table_name.eq(table.to_string()), impex_writer::unit.eq(unit));
    insert_if_absent!(connection, impex_writer::table, row).map(drop)
}

/// For a table that is made anew.
pub fn clear(connection: &mut dyn Connection, table: &TableName) -> DbResult<()> {
    execute!(connection, diesel::delete(impex_writer::table.filter(impex_writer::table_name.eq(table.to_string()))))
}

/// Each table, as some run spelled it, with one of its units.
pub fn all(connection: &mut dyn Connection) -> DbResult<Vec<(TableName, String)>> {
    let query = impex_writer::table.order((impex_writer::table_name, impex_writer::unit));
    let rows: Vec<(String, String)> = on_backend!(connection, |c| query.load(c))?;
    Ok(rows.into_iter().map(|(table, unit)| (TableName::parse(&table), unit)).collect())
}

pub fn shared(connection: &mut dyn Connection) -> DbResult<Vec<TableName>> {
    let query = impex_share::table.select(impex_share::table_name).order(impex_share::table_name);
    let names: Vec<String> = on_backend!(connection, |c| query.load(c))?;
    Ok(names.iter().map(|name| TableName::parse(name)).collect())
}

pub fn set_shared(connection: &mut dyn Connection, table: &TableName, is_shared: bool) -> DbResult<()> {
    let name = connection.canonical_name(table)?.to_string();
    if is_shared {
        insert_if_absent!(connection, impex_share::table, impex_share::table_name.eq(&name)).map(drop)
    } else {
        execute!(connection, diesel::delete(impex_share::table.find(&name)))
    }
}
