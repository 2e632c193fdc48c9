//! Streams whole tables in order.

use super::backend::Connection;
use super::batch::ValueBatch;
use super::rows::has_value;
use super::table_info::{Column, ColumnId, TableInfo};
use crate::common::DbResult;
use crate::model::Value;

/// Some rows of a table, and the columns that order them.
#[derive(Clone)]
pub struct Selection<'a> {
    pub db_table: &'a TableInfo,
    pub conditions: Vec<(ColumnId, Value)>,
    pub order: &'a [ColumnId],
}

pub struct OrderedQuery<'a> {
    pub rows: Selection<'a>,
    /// Keeps the rows that point at one of these, in their order: the own column, the other's, and the other rows.
    pub within: Option<(ColumnId, ColumnId, Selection<'a>)>,
}

impl OrderedQuery<'_> {
    /// A row points at its outer one as that spells it, since a collation may have joined other spellings.
    fn source_of(&self, column: ColumnId) -> (&'static str, &Column) {
        match &self.within {
            Some((own, other, outer)) if *own == column => ("o", &outer.db_table.columns[*other]),
            _ => ("t", &self.rows.db_table.columns[column]),
        }
    }

    /// Each table with its alias.
    fn tables(&self) -> impl Iterator<Item = (&'static str, &Selection<'_>)> {
        self.within.iter().map(|(.., outer)| ("o", outer)).chain([("t", &self.rows)])
    }
}

impl dyn Connection {
    /// Streams the rows for as long as `each` asks for more.
    pub fn read_ordered(
        &mut self,
        query: &OrderedQuery<'_>,
        select: &[ColumnId],
        each: &mut dyn FnMut(Vec<Value>) -> bool,
    ) -> DbResult<()> {
        let backend = self.backend();
        let (aliases, select): (Vec<&str>, Vec<&Column>) = select.iter().map(|&column| query.source_of(column)).unzip();
        let selected = aliases.iter().zip(&select);
        let selected = selected
            .map(|(alias, column)| backend.selected(&format!("{alias}.{}", backend.quote(&column.name)), column));
        let mut order = Vec::new();
        for (alias, selection) in query.tables() {
            let columns = selection.db_table.pick(selection.order);
            order.extend(columns.iter().map(|column| format!("{alias}.{}", backend.quote(&column.name))));
        }
        let ending = format!("ORDER BY {}", order.join(", "));
        self.select_from(query, &selected.collect::<Vec<_>>().join(", "), &select, &ending, each)
    }

    pub fn count(&mut self, query: &OrderedQuery<'_>) -> DbResult<u64> {
        let backend = self.backend();
        let mut count = 0;
        let column = backend.column("", "bigint");
        self.select_from(query, &backend.selected("count(*)", &column), &[&column], "", &mut |row| {
            count = row[0].as_integer().unwrap_or(0) as u64;
            true
        })?;
        Ok(count)
    }

    fn select_from(
        &mut self,
        query: &OrderedQuery<'_>,
        selected: &str,
        select: &[&Column],
        ending: &str,
        each: &mut dyn FnMut(Vec<Value>) -> bool,
    ) -> DbResult<()> {
        let backend = self.backend();
        let mut sql = format!("SELECT {selected} FROM {} AS t", backend.quote_table(&query.rows.db_table.name));
        if let Some((own, other, Selection { db_table, .. })) = &query.within {
            let own = backend.quote_columns(query.rows.db_table, &[*own]);
            let other = backend.quote_columns(db_table, &[*other]);
            sql += &format!(" JOIN {} AS o ON t.{own} = o.{other}", backend.quote_table(&db_table.name));
        }
        sql += " WHERE true";
        let mut columns = Vec::new();
        let mut cells = Vec::new();
        for (alias, Selection { db_table, conditions, .. }) in query.tables() {
            for (column, value) in conditions {
                let column = &db_table.columns[*column];
                let stored = format!("{alias}.{}", backend.quote(&column.name));
                if value.is_null() {
                    sql += &format!(" AND {stored} IS NULL");
                } else {
                    columns.push(column);
                    cells.push(value);
                    let parameter = backend.parameter(cells.len(), column);
                    sql += &format!(" AND {}", has_value(backend, db_table, column, &stored, &parameter));
                }
            }
        }
        self.stream(&format!("{sql} {ending}"), ValueBatch { columns: &columns, cells: &cells }, select, each)
    }
}
