//! Which records an export takes: those of the unit, that meet the conditions, and that have changed.

use super::changed::Changed;
use super::mapping::{ExportMapping, Style};
use super::read::Row;
use crate::common::suggest;
use crate::db::{ColumnId, OrderedQuery, Schema, Selection};
use crate::descriptor::{TableId, ValueSpec};
use crate::model::{Notation, Value};

pub struct ExportFilter<'a> {
    mapping: &'a ExportMapping<'a>,
    schema: &'a Schema,
    /// For each table.
    conditions: Vec<Vec<(ColumnId, Value)>>,
    /// For each table, whether all conditions are on its fields or on those of the table that it lies within.
    is_meant: Vec<bool>,
    /// The same, for its records that lie within none.
    is_meant_alone: Vec<bool>,
    pub changed: Option<Changed>,
}

impl<'a> ExportFilter<'a> {
    /// `given` are fields, or `table.field`s, with their values. Fails with the message.
    pub fn new(mapping: &'a ExportMapping<'a>, schema: &'a Schema, given: &[(String, String)]) -> Result<Self, String> {
        let pipeline = mapping.pipeline;
        let fields = || {
            pipeline.roots.iter().flat_map(|&root| {
                pipeline.tables[root]
                    .stored_fields()
                    .iter()
                    .zip(&schema.column_maps[root].fields)
                    .map(move |(field, &column)| (root, field, column))
            })
        };
        let count = pipeline.tables.len();
        let mut own = Self {
            mapping,
            schema,
            conditions: vec![Vec::new(); count],
            is_meant: vec![true; count],
            is_meant_alone: vec![true; count],
            changed: None,
        };
        for (root, field, column) in fields().filter(|(_, field, _)| field.spec.only_param() == Some("unit")) {
            own.conditions[root].push((column, field.spec.kind.read_stored(&pipeline.params["unit"].value.to_text())));
        }
        for (name, text) in given {
            let named: Vec<_> = fields()
                .filter(|(root, field, _)| {
                    field.name == *name || format!("{}.{}", pipeline.tables[*root].name, field.name) == *name
                })
                .collect();
            if named.is_empty() {
                return Err(format!(
                    "--where: no record has a field `{name}`; {}",
                    suggest(name, fields().map(|(_, field, _)| field.name.as_str()))
                ));
            }
            for &(root, field, column) in &named {
                let value = if text.trim().is_empty() {
                    Ok(Value::Null)
                } else {
                    pipeline.source.value_format.read(field.spec.kind, text.trim(), Notation::Written)
                };
                own.conditions[root].push((column, value.map_err(|fault| format!("--where {name}={text}: {fault}"))?));
            }
            for (table, is_meant) in own.is_meant.iter_mut().enumerate() {
                own.is_meant_alone[table] &= named.iter().any(|(root, ..)| *root == table);
                *is_meant &= named.iter().any(|(root, ..)| {
                    *root == table || own.mapping.parts[table].within.is_some_and(|(outer, _)| outer == *root)
                });
            }
        }
        Ok(own)
    }

    /// The tables whose records lie within this one's.
    pub fn inner(&self, table: TableId) -> impl Iterator<Item = TableId> {
        (0..self.mapping.parts.len())
            .filter(move |&inner| self.mapping.parts[inner].within.is_some_and(|(outer, _)| outer == table))
    }

    /// None if no record of the table can be among them.
    pub fn query(&self, table: TableId) -> Option<OrderedQuery<'a>> {
        let selection = |table: TableId| {
            let (db_table, conditions, order) =
                (self.schema.db_table(table), self.conditions[table].clone(), &self.schema.column_maps[table].key);
            let is_there = conditions
                .iter()
                .map(|(column, _)| column)
                .chain(order)
                .all(|&column| !db_table.columns[column].is_new);
            is_there.then_some(Selection { db_table, conditions, order })
        };
        let (part, column_maps) = (&self.mapping.parts[table], &self.schema.column_maps);
        let within = match part.within {
            Some((outer, lookup)) => {
                Some((column_maps[table].fields[lookup], column_maps[outer].identity()[0], selection(outer)?))
            }
            None => None,
        };
        let is_needed = !part.forms.is_empty() && self.inner(table).chain([table]).any(|table| self.is_meant[table]);
        Some(OrderedQuery { rows: selection(table).filter(|_| is_needed)?, within })
    }

    /// The records that could lie within another, and whose look-up is empty.
    pub fn strays(&self, table: TableId) -> Option<OrderedQuery<'a>> {
        let (_, lookup) = self.mapping.parts[table].within.filter(|_| self.is_meant_alone[table])?;
        let mut rows = self.query(table).filter(|_| !self.mapping.pipeline.tables[table].fields[lookup].required)?.rows;
        rows.conditions.push((self.schema.column_maps[table].fields[lookup], Value::Null));
        Some(OrderedQuery { rows, within: None })
    }

    /// What the query cannot tell. It marks the record.
    pub fn keeps(&self, table: TableId, row: &mut Row) -> bool {
        let (pipeline, own) = (self.mapping.pipeline, &self.mapping.pipeline.tables[table]);
        let is_of_other_unit = |&field: &usize| {
            let matches = own.fields[field].reference.iter().flat_map(|reference| &reference.matches);
            matches.zip(row.target(field).into_iter().flatten()).any(|((_, spec), value)| {
                spec.only_param() == Some("unit") && value.to_text() != pipeline.params["unit"].value.to_text()
            })
        };
        row.is_chosen = self.is_meant[table]
            && !own.key.iter().any(is_of_other_unit)
            && self.changed.as_ref().is_none_or(|changed| changed.has(&own.into, row.key(&own.key)));
        row.is_chosen || self.inner(table).next().is_some()
    }

    /// A file cannot say that a row is for another value of a parameter, such as another locale.
    pub fn keeps_row(&self, table: TableId, row: &Row) -> bool {
        let (pipeline, own) = (self.mapping.pipeline, &self.mapping.pipeline.tables[table]);
        let given = |spec: &ValueSpec| {
            spec.only_param().map(|name| &pipeline.params[name].value).filter(|value| !value.is_null())
        };
        self.mapping.style == Style::Names
            || own.key.iter().all(|&field| {
                given(&own.fields[field].spec).is_none_or(|value| value.to_text() == row.values[field].to_text())
            })
    }
}
