//! The checks that need all tables, with their references resolved.

use super::{Pass, Pipeline, ResolvedBy, Table, TableId};
use crate::common::Diagnostic;
use crate::model::expression::{Expression, Input};

/// A field that an expression reads.
pub(super) struct FieldInput<'p> {
    pub table: TableId,
    pub field: usize,
    expression: &'p Expression,
    line: usize,
}

pub(super) fn diagnostics(pipeline: &Pipeline) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for table in &pipeline.tables {
        check_columns(pipeline, table, &mut found);
        check_references(pipeline, table, &mut found);
    }
    // Expressions run in the validators, which do not know what the bulkers resolve.
    for FieldInput { table, field, expression, line } in field_inputs(pipeline) {
        let field = &pipeline.tables[table].fields[field];
        if field.reference.as_ref().is_some_and(|reference| reference.resolved_by != ResolvedBy::Validator) {
            let message = format!("`{}` reads `{}`, which is resolved only while writing", expression.text, field.name);
            let remedy = "read what it matches on into a field with `store = false`, and use that";
            found.push(Diagnostic::new(line, message, remedy));
        }
    }
    found
}

pub(super) fn field_inputs(pipeline: &Pipeline) -> Vec<FieldInput<'_>> {
    let mut found = Vec::new();
    for (id, table) in pipeline.tables.iter().enumerate() {
        let of_fields = table.fields.iter().flat_map(|field| field.expressions().map(|it| (field.line, it)));
        let of_modes = table.mode.iter().chain(&table.list_mode).flat_map(|spec| &spec.expression);
        let of_table = of_modes.chain(&table.when).chain(table.rules.iter().map(|rule| &rule.check));
        for (line, expression) in of_fields.chain(of_table.map(|it| (table.line, it))) {
            for input in &expression.inputs {
                let (Input::Field { up, field } | Input::Found { up, field, .. }) = *input else { continue };
                found.push(FieldInput { table: pipeline.lineage(id).nth(up).unwrap_or(id), field, expression, line });
            }
        }
    }
    found
}

fn check_columns(pipeline: &Pipeline, table: &Table, found: &mut Vec<Diagnostic>) {
    let mut report = |line, message: &str, remedy: &str| found.push(Diagnostic::new(line, message, remedy));
    for (index, field) in table.stored_fields().iter().enumerate() {
        let name = &field.name;
        if table.id.as_ref() == Some(name) {
            let remedy = "rename the field, or give the table `id = false` or another `id`";
            report(field.line, &format!("`{name}` is also the table's generated id"), remedy);
        } else if table.parent_columns.contains(name) {
            let remedy = "rename the field, or set `parent_column`";
            report(field.line, &format!("`{name}` is also the column that points at the parent"), remedy);
        } else if table.fields[..index].iter().any(|other| other.name.eq_ignore_ascii_case(name)) {
            report(field.line, &format!("SQLite cannot tell `{name}` from an earlier field"), "rename one");
        }
    }
    if table.id.is_none() && table.key.is_empty() && !table.children.is_empty() {
        report(table.line, "rows with neither id nor key cannot have children", "add a `key`");
    }
    for earlier in pipeline.tables.iter().take_while(|other| other.name != table.name) {
        let is_sibling = table.parent.is_some() && earlier.parent == table.parent;
        if is_sibling && earlier.into == table.into && earlier.parent_columns == table.parent_columns {
            let message = format!("`{}` writes the same list as `{}`", table.name, earlier.name);
            report(table.line, &message, "join them into one table, with at = \"a|b\"");
        }
    }
}

fn check_references(pipeline: &Pipeline, table: &Table, found: &mut Vec<Diagnostic>) {
    for (index, field) in table.fields.iter().enumerate() {
        let Some(reference) = &field.reference else { continue };
        let mut report = |message: &str, remedy: &str| {
            found.push(Diagnostic::new(field.line, format!("`{}` {message}", field.name), remedy));
        };
        let in_key = table.key.contains(&index);
        if field.is_ref() && in_key && table.parent.is_none() {
            report("is a `ref`, which cannot be part of a top-level key", "use `lookup`");
        } else if field.is_ref() && field.required && table.pass == Pass::Data {
            let remedy = "remove `required`, or use `lookup`";
            report("is a `ref`, which is still empty when the data pass writes the row", remedy);
        }
        if !field.stored && reference.resolved_by != ResolvedBy::Validator {
            report("is resolved while writing, so it has to be stored", "remove `store = false`");
        }
        if reference.exclusive && !in_key {
            let remedy = "add it to `key`, or remove `exclusive`";
            report("is not in the key of a link table, which `exclusive` is for", remedy);
        }
        if reference.cascade && reference.target == table.into {
            report("cannot cascade within its own table", "remove `on_delete`");
        }
        let Some(target) = pipeline.tables.iter().find(|other| other.into == reference.target) else { continue };
        if target.identity_columns().len() > 1 {
            let message = format!("cannot point at `{}`, whose identity has several columns", target.name);
            report(&message, "give that table an id");
        }
    }
}
