//! What follows from all tables together: where references point, who resolves them, and which pass writes what.

use std::collections::HashMap;

use super::{OnMissing, Pass, Pipeline, Reference, ResolvedBy, Table, TableName, ValueSpec, check};
use crate::common::Diagnostics;
use crate::model::expression::{Expression, Input};
use crate::model::path::Path;

pub(super) fn resolve(pipeline: &mut Pipeline) {
    resolve_targets(pipeline);
    choose_resolvers(pipeline);
    pipeline.tables.iter_mut().for_each(mark_context_parts);
    for id in 0..pipeline.tables.len() {
        if pipeline.lineage(id).any(|above| pipeline.tables[above].is_link()) {
            pipeline.tables[id].pass = Pass::Relations;
        }
    }
    mark_relations(pipeline);
    mark_inputs(pipeline);
}

fn mark_inputs(pipeline: &mut Pipeline) {
    let inputs = check::field_inputs(pipeline);
    let inputs: Vec<_> = inputs.iter().map(|it| (it.table, it.field, it.is_from_below, it.can_wait)).collect();
    for (table, field, is_from_below, can_wait) in inputs {
        let field = &mut pipeline.tables[table].fields[field];
        field.is_input = true;
        field.is_read_below |= is_from_below;
        field.is_early_input |= !can_wait;
    }
    for id in (0..pipeline.tables.len()).rev() {
        let table = &pipeline.tables[id];
        let early = table.with_inputs(|field| table.fields[field].is_early_input || table.key.contains(&field));
        let read_below = table.with_inputs(|field| table.fields[field].is_read_below);
        let early_fields = table.fields.iter().zip(&early).filter(|(_, is_early)| **is_early);
        let inputs = early_fields.flat_map(|(field, _)| field.expressions()).flat_map(|expression| &expression.inputs);
        let above = |input: &Input| match *input {
            Input::Field { up: up @ 1.., field } => Some((pipeline.lineage(id).nth(up)?, field)),
            _ => None,
        };
        for (owner, field) in Vec::from_iter(inputs.filter_map(above)) {
            pipeline.tables[owner].fields[field].is_early_input = true;
        }
        for (index, field) in pipeline.tables[id].fields.iter_mut().enumerate() {
            field.is_early_input = early[index] && field.is_input;
            field.is_read_below = read_below[index];
        }
    }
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
        Diagnostics::check(&self.origin, check::diagnostics(&pipeline))?;
        Ok(pipeline)
    }
}

pub(super) fn mark_relations(pipeline: &mut Pipeline) {
    for id in (0..pipeline.tables.len()).rev() {
        let table = &pipeline.tables[id];
        pipeline.tables[id].has_relations = table.fields.iter().any(|field| table.writes(field, Pass::Relations))
            || table.children.iter().any(|&child| pipeline.tables[child].has_relations);
    }
}

/// A lookup that creates its target, or that is part of a key, has to have one whatever the file leaves blank.
pub(super) fn mark_context_parts(table: &mut Table) {
    let key_paths = table.key.iter().flat_map(|&field| &table.fields[field].spec.paths);
    let key_paths: Vec<String> = key_paths.map(|path| path.text.clone()).collect();
    let is_context = |spec: &ValueSpec| {
        let mut inputs = spec.expression.iter().flat_map(Expression::own_fields);
        let is_of_key = |path: &Path| key_paths.contains(&path.text) || path.outward_names().next().is_some();
        spec.paths.iter().all(is_of_key) && inputs.all(|field| table.key.contains(&field))
    };
    for (index, field) in table.fields.iter_mut().enumerate() {
        let Some(reference) = &mut field.reference else { continue };
        let may_be_blank =
            reference.is_ref() || (reference.missing != OnMissing::Create && !table.key.contains(&index));
        reference.context_parts = reference.matches.iter().map(|(_, spec)| may_be_blank && is_context(spec)).collect();
    }
}

fn references_mut(pipeline: &mut Pipeline) -> impl Iterator<Item = &mut Reference> {
    pipeline.tables.iter_mut().flat_map(|table| &mut table.fields).filter_map(|field| field.reference.as_mut())
}

/// Numbers the references, and puts a section's table in place of its name.
fn resolve_targets(pipeline: &mut Pipeline) {
    let tables: HashMap<_, _> = pipeline.tables.iter().map(|table| (table.name.clone(), table.into.clone())).collect();
    for (index, reference) in references_mut(pipeline).enumerate() {
        reference.index = index;
        if let Some(into) = tables.get(&reference.target.to_string()) {
            reference.target = into.clone();
        }
    }
}

/// A validator caches what it finds, so it must not look into a table that the run writes.
fn choose_resolvers(pipeline: &mut Pipeline) {
    let mut written: Vec<TableName> = pipeline.tables.iter().map(|table| table.into.clone()).collect();
    written.extend(pipeline.creating_lookups().map(|lookup| lookup.target.clone()));
    for reference in references_mut(pipeline) {
        if reference.resolved_by == ResolvedBy::Validator && written.contains(&reference.target) {
            reference.resolved_by = ResolvedBy::Bulker;
        }
    }
}
