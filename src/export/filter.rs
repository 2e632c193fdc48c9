//! Which records an export takes: those of the unit, that meet the conditions, and that have changed.

use super::mapping::{ExportMapping, Nesting};
use super::row::StoredRow;
use super::style::Style;
use crate::common::{Error, suggest};
use crate::db::{BoundPipeline, BoundTable, ColumnId, OrderedQuery, Selection};
use crate::descriptor::{Field, TableId, ValueSpec};
use crate::ledger::journal::ChangedRecords;
use crate::model::{Notation, Value};

pub struct ExportFilter<'a> {
    pipeline: &'a BoundPipeline,
    mapping: &'a ExportMapping<'a>,
    tables: Vec<TableFilter>,
    pub changed: Option<ChangedRecords>,
    /// The parameters in a record's key that have no value, so that the file cannot tell some records apart.
    pub open_params: Vec<&'a str>,
}

#[derive(Clone, Default)]
struct TableFilter {
    conditions: Vec<(ColumnId, Value)>,
    /// Whether some condition is on a field that neither this table has, nor the one that it is nested in.
    excludes_all: bool,
    /// Whether some condition is on a field that this table lacks.
    excludes_orphans: bool,
}

/// A stored field of a top-level table.
struct RootField<'a> {
    table: TableId,
    field: &'a Field,
    column: ColumnId,
}

impl RootField<'_> {
    fn is_named(&self, name: &str, pipeline: &BoundPipeline) -> bool {
        self.field.name == name || format!("{}.{}", pipeline.tables[self.table].name, self.field.name) == name
    }
}

impl<'a> ExportFilter<'a> {
    /// `conditions` are fields, or `table.field`s, with their values.
    pub fn new(
        pipeline: &'a BoundPipeline,
        mapping: &'a ExportMapping<'a>,
        conditions: &[(String, String)],
    ) -> Result<Self, Error> {
        let mut tables = vec![TableFilter::default(); pipeline.tables.len()];
        let mut fields = Vec::new();
        let mut open_params = Vec::new();
        for &root in &pipeline.roots {
            let BoundTable { table, column_map, .. } = pipeline.table(root);
            for (index, (field, &column)) in table.stored_fields().iter().zip(&column_map.fields).enumerate() {
                let root_field = RootField { table: root, field, column };
                let is_named = conditions.iter().any(|(name, _)| root_field.is_named(name, pipeline));
                // Only an export by name has a place for the value of another parameter.
                let selects = table.key.contains(&index) && mapping.style != Style::Names && !is_named;
                if let Some(name) = field.spec.only_param().filter(|&name| name == "unit" || (selects && name != "now"))
                {
                    match &pipeline.params[name].value {
                        Value::Null => open_params.push(name),
                        value => tables[root].conditions.push((column, field.spec.kind.read_stored(&value.to_text()))),
                    }
                }
                fields.push(root_field);
            }
        }
        for (name, text) in conditions {
            let mut named_tables = Vec::new();
            for root_field @ &RootField { table, field, column } in &fields {
                if root_field.is_named(name, pipeline) {
                    let value = match text.trim() {
                        "" => Ok(Value::Null),
                        text => pipeline.source.value_format.read(field.spec.kind, text, Notation::Written),
                    };
                    let value = value.map_err(|fault| Error::Usage(format!("--where {name}={text}: {fault}")))?;
                    tables[table].conditions.push((column, value));
                    named_tables.push(table);
                }
            }
            if named_tables.is_empty() {
                let remedy = suggest(name, fields.iter().map(|root| root.field.name.as_str()));
                return Err(Error::Usage(format!("--where: no record has a field `{name}`; {remedy}")));
            }
            for (id, table) in tables.iter_mut().enumerate().filter(|(id, _)| !named_tables.contains(id)) {
                table.excludes_orphans = true;
                table.excludes_all |= mapping.tables[id].nesting.is_none_or(|it| !named_tables.contains(&it.outer));
            }
        }
        Ok(Self { pipeline, mapping, tables, changed: None, open_params })
    }

    /// None if no record of the table is needed.
    pub fn query(&self, table: TableId) -> Option<OrderedQuery<'a>> {
        let column_maps = &self.pipeline.schema.column_maps;
        let is_excluded = self.mapping.nested_in(table).chain([table]).all(|table| self.tables[table].excludes_all);
        if is_excluded || !self.mapping.tables[table].is_exported() {
            return None;
        }
        let mut within = None;
        if let Some(Nesting { outer, lookup }) = self.mapping.tables[table].nesting {
            within =
                Some((column_maps[table].fields[lookup], column_maps[outer].identity()[0], self.selection(outer)?));
        }
        Some(OrderedQuery { rows: self.selection(table)?, within })
    }

    /// The records of a nested table whose look-up is empty.
    pub fn orphans(&self, id: TableId) -> Option<OrderedQuery<'a>> {
        let BoundTable { table, column_map, .. } = self.pipeline.table(id);
        let lookup = self.mapping.tables[id].nesting?.lookup;
        if self.tables[id].excludes_orphans || table.fields[lookup].required {
            return None;
        }
        let mut rows = self.query(id)?.rows;
        rows.conditions.push((column_map.fields[lookup], Value::Null));
        Some(OrderedQuery { rows, within: None })
    }

    /// None if the database lacks one of the columns.
    fn selection(&self, table: TableId) -> Option<Selection<'a>> {
        let BoundTable { db_table, column_map, .. } = self.pipeline.table(table);
        let conditions = self.tables[table].conditions.clone();
        let mut columns = conditions.iter().map(|(column, _)| column).chain(&column_map.key);
        let has_columns = columns.all(|&column| !db_table.columns[column].is_new);
        has_columns.then_some(Selection { db_table, conditions, order: &column_map.key })
    }

    /// Whether the database has to tell which rows are the unit's, since no condition here does.
    pub fn needs_owners(&self, id: TableId) -> bool {
        let BoundTable { table, column_map, .. } = self.pipeline.table(id);
        let schema = &self.pipeline.schema;
        let Some(rule) = schema.unit_rule(column_map.db_table) else { return false };
        let is_param = |spec: &ValueSpec| spec.only_param() == Some("unit");
        let has_condition = table.stored_fields().iter().any(|field| is_param(&field.spec))
            || table.key.iter().any(|&field| table.fields[field].specs().any(is_param));
        match table.parent {
            Some(_) => schema.is_confined && rule.columns() != column_map.parent,
            None => schema.is_confined || (table.is_of_one_unit() && !has_condition),
        }
    }

    /// Checks what the query cannot.
    pub fn selects(&self, id: TableId, row: &StoredRow) -> bool {
        let table = &self.pipeline.tables[id];
        let is_of_other_param = |&field: &usize| {
            let matches = table.fields[field].reference.iter().flat_map(|reference| &reference.matches);
            matches.zip(row.target(field).into_iter().flatten()).any(|((_, spec), value)| {
                let name = spec.only_param().filter(|&name| name == "unit" || self.mapping.style != Style::Names);
                let param = name.map(|name| &self.pipeline.params[name].value).filter(|param| !param.is_null());
                param.is_some_and(|param| value.to_text() != param.to_text())
            })
        };
        !self.tables[id].excludes_all
            && !table.is_soft_deleted(&row.values)
            && !table.key.iter().any(is_of_other_param)
            && self.changed.as_ref().is_none_or(|changed| {
                changed.changed_by(id, table.key.iter().map(|&field| &row.values[field])).is_some()
            })
    }

    /// A file cannot say that a row is for another value of a parameter, such as another locale.
    pub fn selects_child(&self, id: TableId, row: &StoredRow) -> bool {
        let table = &self.pipeline.tables[id];
        let matches_param = |&field: &usize| {
            let param = table.fields[field].spec.only_param().map(|name| &self.pipeline.params[name].value);
            param.is_none_or(|param| param.is_null() || param.to_text() == row.values[field].to_text())
        };
        !table.is_soft_deleted(&row.values)
            && (self.mapping.style == Style::Names || table.key.iter().all(matches_param))
    }
}
