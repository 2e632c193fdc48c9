//! Pairs the pipeline's tables, fields and references with the database's tables and columns.

use super::binder::Binder;
use super::loader::SchemaLoader;
use super::references::{DeclaredReference, ReferenceKind};
use super::{BoundPipeline, LookupTarget, Schema, ddl, notices, written};
use crate::common::{DbResult, Diagnostics, Error};
use crate::db::Connection;
use crate::db::backend::Backend;
use crate::descriptor::{OnMissing, Pipeline, ResolvedBy};

/// Without a connection the database is taken to be empty. `known` are the references of other pipelines.
pub fn bind(
    pipeline: &Pipeline,
    backend: &'static dyn Backend,
    connection: Option<&mut dyn Connection>,
    known: Vec<DeclaredReference>,
) -> Result<BoundPipeline, Error> {
    let mut loader = SchemaLoader::new(backend, connection);
    for table in &pipeline.tables {
        loader.load(&table.into, true)?;
    }
    for (.., reference) in pipeline.references() {
        loader.load(&reference.target, reference.missing == OnMissing::Create)?;
    }
    let mut pipeline = pipeline.with_table_names(|name| loader.schema.spellings[name].clone())?;
    bind_columns(Binder { backend, schema: &mut loader.schema, diagnostics: Vec::new() }, &mut pipeline)?;
    written::bind(&mut loader, &pipeline)?;
    create_schemas(&mut loader)?;
    find_index_names(&mut loader)?;
    let stores_unicode = loader.connection.as_ref().is_none_or(|connection| connection.stores_unicode());
    ddl::define(&mut loader.schema, &pipeline, backend, stores_unicode);
    notices::review_tables(&mut loader.schema, &pipeline, backend);
    loader.schema.declared_references = declared_references(&loader.schema, &pipeline);
    loader.load_references(known)?;
    let unit = &pipeline.params["unit"].value;
    if !unit.is_null() {
        loader.add_unit_rules(&pipeline.unit_rules(&unit.to_text()))?;
    }
    Ok(BoundPipeline { pipeline, schema: loader.schema })
}

fn bind_columns(mut binder: Binder<'_>, pipeline: &mut Pipeline) -> Result<(), Diagnostics> {
    let identities: Vec<_> =
        pipeline.references().map(|(.., reference)| binder.identity(pipeline, reference)).collect();
    for table in &mut pipeline.tables {
        for field in &mut table.fields {
            if let Some(identity) = field.reference.as_ref().and_then(|reference| identities[reference.index].as_ref())
            {
                field.spec.kind = identity.kind;
            }
        }
        let column_map = binder.bind_table(table, &pipeline.description);
        binder.schema.column_maps.push(column_map);
    }
    let marks: Vec<_> =
        pipeline.references().map(|(.., reference)| binder.deletion_mark(pipeline, reference)).collect();
    for field in pipeline.tables.iter_mut().flat_map(|table| &mut table.fields) {
        if let Some(reference) = &mut field.reference {
            let target = binder.bind_target(reference, identities[reference.index].as_ref(), field.line);
            binder
                .schema
                .targets
                .push(target.map(|target| LookupTarget { soft_delete: marks[reference.index], ..target }));
        }
    }
    Diagnostics::check(&pipeline.origin, binder.diagnostics)
}

fn create_schemas(SchemaLoader { backend, connection, schema, .. }: &mut SchemaLoader<'_>) -> DbResult<()> {
    let Some(connection) = connection else { return Ok(()) };
    for name in schema.db_tables.iter().filter(|table| table.is_new).flat_map(|table| &table.name.schema) {
        if connection.lacks_schema(name)? {
            schema.statements.push(format!("CREATE SCHEMA IF NOT EXISTS {}", backend.quote(name)));
        }
    }
    Ok(())
}

fn find_index_names(SchemaLoader { connection, schema, .. }: &mut SchemaLoader<'_>) -> DbResult<()> {
    let Some(connection) = connection else { return Ok(()) };
    for table in schema.db_tables.iter_mut().filter(|table| table.columns.iter().any(|column| column.is_new)) {
        table.taken_index_names = connection.index_names(&table.name)?;
    }
    Ok(())
}

fn declared_references(schema: &Schema, pipeline: &Pipeline) -> Vec<DeclaredReference> {
    let mut all = Vec::new();
    for (table, map) in pipeline.tables.iter().zip(&schema.column_maps) {
        let referrer = &schema.db_tables[map.db_table];
        if let Some(parent) = table.parent {
            let kind = if table.is_link() { ReferenceKind::Link } else { ReferenceKind::Cascade };
            let identity = schema.column_maps[parent].identity();
            DeclaredReference::new(referrer, &map.parent, schema.db_table(parent), identity, kind).add_to(&mut all);
        }
        for (index, (field, &column)) in table.fields.iter().zip(&map.fields).enumerate() {
            let Some(reference) = &field.reference else { continue };
            let Some(LookupTarget { db_table, select, .. }) = &schema.targets[reference.index] else { continue };
            let kind = match reference.resolved_by {
                ResolvedBy::RelationPass if table.key.contains(&index) => ReferenceKind::Link,
                ResolvedBy::RelationPass => ReferenceKind::Ref,
                _ if reference.cascade => ReferenceKind::Cascade,
                _ => ReferenceKind::Lookup,
            };
            DeclaredReference::new(referrer, &[column], &schema.db_tables[*db_table], &select[..1], kind)
                .add_to(&mut all);
        }
    }
    for LookupTarget { db_table, matches, select, .. } in schema.targets.iter().flatten().filter(|it| it.tree.is_some())
    {
        let (tree, parent) = (&schema.db_tables[*db_table], &matches[matches.len() - 1..]);
        DeclaredReference::new(tree, parent, tree, &select[..1], ReferenceKind::Lookup).add_to(&mut all);
    }
    all
}
