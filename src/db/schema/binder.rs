//! Pairs a table's fields with columns, and adds those that a table of impex's own making lacks.

use super::column::bind_field;
use super::references::DbTableId;
use super::{ColumnMap, Schema};
use crate::common::{Diagnostic, suggest};
use crate::db::backend::Backend;
use crate::db::table_info::{Column, ColumnId, TableInfo};
use crate::descriptor::{Field, Pass, Table};
use crate::model::expression::Expression;
use crate::model::{Kind, Value, ValueFormat};
use crate::plan::compute;

pub(super) struct Binder<'a> {
    pub backend: &'static dyn Backend,
    pub schema: &'a mut Schema,
    pub diagnostics: Vec<Diagnostic>,
}

impl Binder<'_> {
    pub fn report(&mut self, line: usize, message: String, remedy: &str) {
        self.diagnostics.push(Diagnostic::new(line, message, remedy));
    }

    /// `description` is the pipeline's.
    pub fn bind_table(&mut self, table: &mut Table, description: &str) -> ColumnMap {
        let db_table = self.schema.find(&table.into).unwrap_or_default();
        self.require_transactions(db_table, table.line);
        let has_own = table.parent.is_some() || !table.description.is_empty();
        self.schema.db_tables[db_table].comment = if has_own { &table.description } else { description }.into();
        let id = table.id.as_ref().and_then(|id| match table.new_id {
            Some(field) => self.given_id_column(db_table, id, table.fields[field].spec.kind),
            None => self.id_column(db_table, id, table.line),
        });
        let mut map = ColumnMap { db_table, id, ..ColumnMap::default() };
        let mut parent_kinds = Vec::new();
        if let Some(parent) = table.parent {
            let columns = &self.schema.db_table(parent).columns;
            parent_kinds.extend(self.schema.column_maps[parent].identity().iter().map(|&id| columns[id].kind));
        }
        for (name, kind) in table.parent_columns.iter().zip(parent_kinds) {
            if let Some(id) = self.column(db_table, name, kind, table.line, "or name the column in `parent_column`") {
                self.schema.db_tables[db_table].columns[id].kind = kind;
                map.parent.push(id);
            }
        }
        for (index, field) in table.fields.iter_mut().enumerate().filter(|(_, field)| field.stored) {
            let remedy = match field.is_declared {
                true => "or give the field `store = false`",
                false if table.new_id == Some(index) => "or name the column in `id`",
                false => "or correct the `column` of `soft_delete`",
            };
            map.fields.extend(self.bind_field(db_table, field, table.pass, remedy));
        }
        for (column, line) in table.stored_columns.iter().flatten() {
            map.read.extend(self.existing_column(db_table, column, *line, "or correct what follows `stored.`"));
        }
        self.bind_soft_delete(table);
        let columns_of = |fields: &[usize]| fields.iter().filter_map(|&field| map.fields.get(field)).copied().collect();
        map.key = [map.parent.clone(), columns_of(&table.key)].concat();
        map.compared = columns_of(&table.scorecard.duplicates);
        table.has_ordered_ids = id.is_none_or(|id| self.schema.db_tables[db_table].columns[id].is_ordered_id());
        table.has_ordered_ids &= table.new_id.is_none();
        map
    }

    pub fn require_transactions(&mut self, db_table: DbTableId, line: usize) {
        let TableInfo { name, engine_without_transactions: Some(engine), .. } = &self.schema.db_tables[db_table] else {
            return;
        };
        let message = format!(
            "`{name}` is a {engine} table, which has no transactions, so a refused record or a crash would leave it half written"
        );
        let remedy = format!("convert it with ALTER TABLE {} ENGINE = InnoDB", self.backend.quote_table(name));
        self.report(line, message, &remedy);
    }

    fn bind_soft_delete(&mut self, table: &mut Table) {
        let Some(soft_delete) = &mut table.soft_delete else { return };
        let field @ Field { name, line, limits, .. } = &table.fields[soft_delete.field];
        soft_delete.deleted.kind = field.spec.kind;
        if field.required && field.default_value().is_none_or(Value::is_null) {
            self.report(
                *line,
                format!("`{name}` is NOT NULL, so a live row needs a value"),
                "give `soft_delete` a `live`",
            );
        }
        if !soft_delete.deleted.expression.as_ref().is_some_and(Expression::is_constant) {
            return;
        }
        match compute(&soft_delete.deleted, Vec::new(), None, limits, &ValueFormat::default()) {
            Ok(Some(marker)) if Some(&marker) != field.default_value() => soft_delete.marker = Some(marker),
            Ok(_) => self.report(*line, "`deleted` is also the value of a live row".into(), "change it, or `live`"),
            Err(problem) => self.report(*line, format!("`deleted` does not fit `{name}`"), &problem.reason),
        }
    }

    fn bind_field(&mut self, db_table: DbTableId, field: &mut Field, pass: Pass, remedy: &str) -> Option<ColumnId> {
        let id = self.column(db_table, &field.name, field.spec.kind, field.line, remedy)?;
        let TableInfo { columns, has_triggers, name, .. } = &mut self.schema.db_tables[db_table];
        let column = &mut columns[id];
        let bound = bind_field(field, column, *has_triggers);
        column.comment.clone_from(&field.description);
        let is_respelled = field.spec.kind == Kind::Text || column.is_json_array();
        if column.is_opaque && is_respelled && field.reference.is_none() && field.is_declared {
            field.opaque_column = Some(self.schema.opaque_columns.len());
            self.schema.opaque_columns.push(column.clone());
        }
        let (cause, remedy) = match bound {
            Err(cause) => (cause, "change the field's `type`, or the column's"),
            _ if column.is_read_only => ("only the database may write it".into(), "remove the field"),
            _ if column.not_null && field.is_ref() && pass == Pass::Data => {
                ("it is NOT NULL, and a `ref` is still empty in the data pass".into(), "use `lookup`, or allow null")
            }
            _ => return Some(id),
        };
        let message = format!("`{}` does not fit `{name}`: {cause}", field.name);
        self.report(field.line, message, remedy);
        Some(id)
    }

    pub fn id_column(&mut self, db_table: DbTableId, name: &str, line: usize) -> Option<ColumnId> {
        let table = &mut self.schema.db_tables[db_table];
        if table.is_new && table.columns.is_empty() {
            let column = self.backend.column(name, self.backend.type_name(Kind::Integer));
            table.columns.push(Column { is_generated: true, counts_up: true, is_new: true, ..column });
            table.primary_key.push(0);
        }
        let id = table.column(name);
        let message = match id.map(|id| &table.columns[id]) {
            None => format!("`{}` has no column `{name}` for the generated id", table.name),
            Some(column) if column.is_generated || column.default.is_some() => return id,
            Some(_) if table.has_triggers || table.is_view => return id,
            Some(_) => format!("the database does not generate `{name}` of `{}`", table.name),
        };
        self.report(
            line,
            message,
            "name the generated column in `id`, give it a `new_id`, or set `id = false` if the key is the identity",
        );
        None
    }

    /// That of an id which impex gives. If it is missing, binding its value tells.
    pub fn given_id_column(&mut self, db_table: DbTableId, name: &str, kind: Kind) -> Option<ColumnId> {
        let table = &mut self.schema.db_tables[db_table];
        if table.is_new && table.columns.is_empty() {
            table.columns.push(Column { is_new: true, ..self.backend.column(name, self.backend.type_name(kind)) });
            table.primary_key.push(0);
        }
        table.column(name)
    }

    /// The column of this name, which a table of impex's own making gains if need be.
    pub fn column(
        &mut self,
        db_table: DbTableId,
        name: &str,
        kind: Kind,
        line: usize,
        remedy: &str,
    ) -> Option<ColumnId> {
        let table = &mut self.schema.db_tables[db_table];
        if table.column(name).is_none() && (table.is_new || table.is_own()) {
            table.columns.push(Column { is_new: true, ..self.backend.column(name, self.backend.type_name(kind)) });
        }
        self.existing_column(db_table, name, line, remedy)
    }

    pub fn existing_column(&mut self, db_table: DbTableId, name: &str, line: usize, remedy: &str) -> Option<ColumnId> {
        let table = &self.schema.db_tables[db_table];
        let found = table.column(name);
        if found.is_none() {
            let known = suggest(name, table.columns.iter().map(|column| column.name.as_str()));
            let message = format!("`{}` has no column `{name}`", table.name);
            self.report(line, message, &format!("add it to the table, {remedy} ({known})"));
        }
        found
    }
}
