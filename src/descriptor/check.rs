//! The checks that need all tables, with their references resolved.

use super::{Field, IfNew, Pass, Pipeline, ResolvedBy, Table, TableId, UpdatePolicy};
use crate::common::Diagnostic;
use crate::model::Level;
use crate::model::expression::{Expression, Input};

/// A field that an expression reads.
pub(super) struct FieldInput<'p> {
    pub table: TableId,
    pub field: usize,
    expression: &'p Expression,
    line: usize,
    /// Whether the expression belongs to a table below the field's.
    pub is_from_below: bool,
    /// Whether the expression can wait for the stored row.
    pub can_wait: bool,
}

pub(super) fn diagnostics(pipeline: &Pipeline) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for table in &pipeline.tables {
        check_columns(pipeline, table, &mut found);
        check_references(pipeline, table, &mut found);
        check_ownership(table, &mut found);
        check_key(table, &mut found);
        check_rules(table, &mut found);
    }
    // Expressions run in the validators, which do not know what the bulkers resolve.
    for FieldInput { table, field, expression, line, is_from_below, can_wait } in field_inputs(pipeline) {
        if (is_from_below || !can_wait) && needs_stored_row(&pipeline.tables[table], field) {
            let name = &pipeline.tables[table].fields[field].name;
            let message = format!("`{}` reads `{name}`, which is known only once the stored row is", expression.text);
            found.push(Diagnostic::new(line, message, "read it in a field or a rule of its own table"));
        }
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
        let values = table.fields.iter().filter(|field| field.is_declared).flat_map(|field| &field.spec.expression);
        let of_planner: Vec<&Expression> = values.chain(table.rules.iter().map(|rule| &rule.check)).collect();
        for (line, expression) in of_fields.chain(of_table.map(|it| (table.line, it))) {
            for input in &expression.inputs {
                let (Input::Field { up, field } | Input::Found { up, field, .. }) = *input else { continue };
                let table = pipeline.lineage(id).nth(up).unwrap_or(id);
                let can_wait = of_planner.iter().any(|other| std::ptr::eq(*other, expression));
                found.push(FieldInput { table, field, expression, line, is_from_below: up > 0, can_wait });
            }
        }
    }
    found
}

fn check_columns(pipeline: &Pipeline, table: &Table, found: &mut Vec<Diagnostic>) {
    let mut report = |line, message: &str, remedy: &str| found.push(Diagnostic::new(line, message, remedy));
    for (index, field) in table.stored_fields().iter().enumerate() {
        let name = &field.name;
        if table.new_id == Some(index) && table.id.is_none() {
            let remedy = "remove `id = false`, and keep the id out of the `key`";
            report(field.line, "`new_id` needs an id beside the key", remedy);
        } else if !field.is_declared && table.fields[..index].iter().any(|other| other.name == *name) {
            report(field.line, &format!("`{name}` is filled by impex, and is also a field"), "remove the field");
        } else if table.id.as_ref() == Some(name) && table.new_id != Some(index) {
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

/// Whether a field follows from `stored`, also through others. `order` lacks those that wait for each other.
fn needs_stored_row(table: &Table, field: usize) -> bool {
    let needs = |it: &Expression| it.reads_stored() || it.own_fields().any(|input| needs_stored_row(table, input));
    table.stored_columns.is_some() && table.order.contains(&field) && table.fields[field].expressions().any(needs)
}

fn check_key(table: &Table, found: &mut Vec<Diagnostic>) {
    for &index in &table.key {
        let field @ Field { name, line, .. } = &table.fields[index];
        let (cause, remedy) = if needs_stored_row(table, index) {
            ("read `stored`", "compute it from the file, since the key is what finds the stored row")
        } else if field.expressions().any(|expression| expression.is_random) {
            ("be a new id, which no later run would find", "choose a key that the file has, and use `new_id`")
        } else if field.update != UpdatePolicy::Always || field.merges {
            ("have `update` or `merge`", "remove that, since a key never changes")
        } else if field.spec.collection.is_some() && field.spec.expression.is_none() {
            ("hold several values", "remove `all` and `members`, or join the values in its `value`")
        } else {
            continue;
        };
        found.push(Diagnostic::new(*line, format!("`{name}` is part of the key, so it cannot {cause}"), remedy));
    }
}

fn check_rules(table: &Table, found: &mut Vec<Diagnostic>) {
    if table.pass == Pass::Relations && table.rules.iter().any(|rule| rule.level == Level::Hold) {
        let message = "a rule of a link table cannot hold a record, whose data is stored before its links";
        found.push(Diagnostic::new(table.line, message, "give the rule another `level`, or move it to the record"));
    }
}

fn check_ownership(table: &Table, found: &mut Vec<Diagnostic>) {
    let keyed_uses = [
        ("`soft_delete`", table.soft_delete.is_some()),
        ("`if_new`", table.if_new != IfNew::Insert),
        ("`unless_edited`", table.tracks_edits()),
    ];
    for (what, _) in keyed_uses.iter().filter(|(_, is_used)| *is_used && table.key.is_empty() && table.parent.is_some())
    {
        found.push(Diagnostic::new(table.line, format!("{what} needs rows that can be told apart"), "add a `key`"));
    }
    for field @ Field { name, line, .. } in &table.fields {
        let mut report = |cause: &str, remedy| found.push(Diagnostic::new(*line, format!("`{name}` {cause}"), remedy));
        if !field.stored && (field.update != UpdatePolicy::Always || field.merges) {
            report("is not stored, so there is nothing to keep", "remove its `update` or `merge`");
        }
        if field.update == UpdatePolicy::Never && field.is_ref() && table.pass == Pass::Data {
            report("is a `ref`, which an insert does not write", "use update = \"if_empty\" or \"unless_edited\"");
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
        if reference.exclusive && table.soft_delete.is_some() {
            report("is `exclusive`, so a deleted link cannot stay", "remove `exclusive` or `soft_delete`");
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
