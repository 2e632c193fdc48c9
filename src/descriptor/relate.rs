//! What follows from all tables together: where references point, who resolves them, and which pass writes what.

use super::document::Document;
use super::{OnMissing, Pass, Pipeline, Reference, ResolvedBy, Table, TableId, TableName};
use crate::common::Diagnostics;
use crate::model::expression::{Expression, Input};

pub(super) fn relate(pipeline: &mut Pipeline, document: &Document<'_>) {
    resolve_targets(pipeline);
    choose_resolvers(pipeline);
    for id in 0..pipeline.tables.len() {
        let table = &pipeline.tables[id];
        if table.is_link() || table.parent.is_some_and(|parent| pipeline.tables[parent].pass == Pass::Relations) {
            pipeline.tables[id].pass = Pass::Relations;
        }
    }
    mark_relations(pipeline);
    let inputs = (0..pipeline.tables.len()).flat_map(|id| inputs(pipeline, id)).map(|(.., input)| input);
    for (table, field) in inputs.collect::<Vec<_>>() {
        pipeline.tables[table].fields[field].is_input = true;
    }
    check(pipeline, document);
}

impl Pipeline {
    /// A copy in which each table has one name, however it was spelled. That decides who resolves a lookup.
    pub fn with_table_names(&self, name_of: impl Fn(&TableName) -> TableName) -> Result<Self, Diagnostics> {
        let mut pipeline = self.clone();
        for table in &mut pipeline.tables {
            table.into = name_of(&table.into);
        }
        for reference in references_mut(&mut pipeline) {
            reference.target = name_of(&reference.target);
        }
        choose_resolvers(&mut pipeline);
        let document = Document::new("");
        check(&pipeline, &document);
        Diagnostics::check(&self.origin, document.take_diagnostics())?;
        Ok(pipeline)
    }
}

fn check(pipeline: &Pipeline, document: &Document<'_>) {
    for (id, table) in pipeline.tables.iter().enumerate() {
        check_columns(pipeline, table, document);
        check_references(pipeline, table, document);
        check_expressions(pipeline, id, document);
    }
}

pub(super) fn mark_relations(pipeline: &mut Pipeline) {
    for id in (0..pipeline.tables.len()).rev() {
        let table = &pipeline.tables[id];
        pipeline.tables[id].has_relations = table.fields.iter().any(|field| table.writes(field, Pass::Relations))
            || table.children.iter().any(|&child| pipeline.tables[child].has_relations);
    }
}

fn references_mut(pipeline: &mut Pipeline) -> impl Iterator<Item = &mut Reference> {
    pipeline.tables.iter_mut().flat_map(|table| &mut table.fields).filter_map(|field| field.reference.as_mut())
}

/// Numbers the references, and puts a section's table in place of its name.
fn resolve_targets(pipeline: &mut Pipeline) {
    let sections: Vec<(String, TableName)> = pipeline.tables.iter().map(|t| (t.name.clone(), t.into.clone())).collect();
    for (index, reference) in references_mut(pipeline).enumerate() {
        reference.index = index;
        if let Some((_, into)) = sections.iter().find(|(name, _)| *name == reference.target.to_string()) {
            reference.target = into.clone();
        }
    }
}

/// A validator caches what it finds, so it must not look into a table that the run writes.
fn choose_resolvers(pipeline: &mut Pipeline) {
    let mut written: Vec<TableName> = pipeline.tables.iter().map(|table| table.into.clone()).collect();
    let creating = pipeline.references().filter(|(.., reference)| reference.missing == OnMissing::Create);
    written.extend(creating.map(|(.., reference)| reference.target.clone()));
    for reference in references_mut(pipeline) {
        if reference.resolved_by == ResolvedBy::Validator && written.contains(&reference.target) {
            reference.resolved_by = ResolvedBy::Bulker;
        }
    }
}

fn check_columns(pipeline: &Pipeline, table: &Table, document: &Document<'_>) {
    for (index, field) in table.stored_fields().iter().enumerate() {
        let name = &field.name;
        if table.id.as_ref() == Some(name) {
            let remedy = "rename the field, or give the table `id = false` or another `id`";
            document.mistake(field.line, format!("`{name}` is also the table's generated id"), remedy);
        } else if table.parent_columns.contains(name) {
            let remedy = "rename the field, or set `parent_column`";
            document.mistake(field.line, format!("`{name}` is also the column that points at the parent"), remedy);
        } else if table.fields[..index].iter().any(|other| other.name.eq_ignore_ascii_case(name)) {
            document.mistake(field.line, format!("SQLite cannot tell `{name}` from an earlier field"), "rename one");
        }
    }
    if table.id.is_none() && table.key.is_empty() && !table.children.is_empty() {
        document.mistake(table.line, "rows with neither id nor key cannot have children", "add a `key`");
    }
    let earlier = pipeline.tables.iter().take_while(|other| other.name != table.name);
    for other in earlier.filter(|other| other.into == table.into) {
        let shares_parent = other.parent_columns == table.parent_columns;
        if table.parent.is_some() && shares_parent && other.parent == table.parent {
            let message = format!("`{}` writes the same list as `{}`", table.name, other.name);
            document.mistake(table.line, message, "join them into one table, with at = \"a|b\"");
        }
    }
}

fn check_references(pipeline: &Pipeline, table: &Table, document: &Document<'_>) {
    for (index, field) in table.fields.iter().enumerate() {
        let Some(reference) = &field.reference else { continue };
        let mistake =
            |message: &str, remedy: &str| document.mistake(field.line, format!("`{}` {message}", field.name), remedy);
        let in_key = table.key.contains(&index);
        if field.is_ref() && in_key && table.parent.is_none() {
            mistake("is a `ref`, which cannot be part of a top-level key", "use `lookup`");
        } else if field.is_ref() && field.required && table.pass == Pass::Data {
            mistake(
                "is a `ref`, which is still empty when the data pass writes the row",
                "remove `required`, or use `lookup`",
            );
        }
        if !field.stored && reference.resolved_by != ResolvedBy::Validator {
            mistake("is resolved while writing, so it has to be stored", "remove `store = false`");
        }
        if reference.exclusive && !in_key {
            mistake(
                "is not in the key of a link table, which `exclusive` is for",
                "add it to `key`, or remove `exclusive`",
            );
        }
        if reference.cascade && reference.target == table.into {
            mistake("cannot cascade within its own table", "remove `on_delete`");
        }
        let Some(target) = pipeline.tables.iter().find(|other| other.into == reference.target) else { continue };
        if target.identity_columns().len() > 1 {
            mistake(
                &format!("cannot point at `{}`, whose identity has several columns", target.name),
                "give that table an id",
            );
        }
    }
}

/// The fields that a table's expressions read, each after the expression and its line.
fn inputs(pipeline: &Pipeline, id: TableId) -> impl Iterator<Item = (usize, &Expression, (TableId, usize))> {
    let table = &pipeline.tables[id];
    let of_fields = table.fields.iter().flat_map(|field| field.specs().map(|spec| (field.line, spec)));
    let of_modes = table.mode.iter().chain(&table.list_mode).map(|spec| (table.line, spec));
    let of_specs = of_fields.chain(of_modes).filter_map(|(line, spec)| Some((line, spec.expression.as_ref()?)));
    let others = table.when.iter().chain(table.rules.iter().map(|rule| &rule.check)).map(|own| (table.line, own));
    of_specs.chain(others).flat_map(move |(line, expression)| {
        expression.inputs.iter().filter_map(move |input| {
            let (Input::Field { up, field } | Input::Found { up, field, .. }) = *input else { return None };
            Some((line, expression, (pipeline.lineage(id).nth(up).unwrap_or(id), field)))
        })
    })
}

/// Expressions run in the validators, which do not know what the bulkers resolve.
fn check_expressions(pipeline: &Pipeline, id: TableId, document: &Document<'_>) {
    for (line, expression, (table, field)) in inputs(pipeline, id) {
        let field = &pipeline.tables[table].fields[field];
        if field.reference.as_ref().is_some_and(|reference| reference.resolved_by != ResolvedBy::Validator) {
            let message = format!("`{}` reads `{}`, which is resolved only while writing", expression.text, field.name);
            document.mistake(line, message, "read what it matches on into a field with `store = false`, and use that");
        }
    }
}
