//! Pairs the pipeline's tables, fields and references with the database's tables and columns.

use super::column::{bind_field, bind_spec};
use super::loader::SchemaLoader;
use super::references::{DbTableId, DeclaredReference, ReferenceKind};
use super::{BoundPipeline, ColumnMap, LookupTarget, Schema, ddl};
use crate::common::{DbResult, Diagnostic, Diagnostics, Error, suggest};
use crate::db::Connection;
use crate::db::backend::Backend;
use crate::db::table_info::{Column, ColumnId, TableInfo};
use crate::descriptor::{Field, OnMissing, Pass, Pipeline, Reference, ResolvedBy, Table};
use crate::model::Kind;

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
    Binder { backend, schema: &mut loader.schema, diagnostics: Vec::new() }.bind(&mut pipeline)?;
    create_schemas(&mut loader)?;
    find_index_names(&mut loader)?;
    ddl::define(&mut loader.schema, &pipeline, backend);
    review_tables(&mut loader.schema, &pipeline, backend);
    loader.schema.declared_references = declared_references(&loader.schema, &pipeline);
    loader.load_references(known)?;
    let unit = &pipeline.params["unit"].value;
    if !unit.is_null() {
        loader.add_unit_rules(&pipeline.unit_rules(&unit.to_text()))?;
    }
    Ok(BoundPipeline { pipeline, schema: loader.schema })
}

struct Binder<'a> {
    backend: &'static dyn Backend,
    schema: &'a mut Schema,
    diagnostics: Vec<Diagnostic>,
}

/// The column whose value a reference stores.
struct Identity {
    column: String,
    kind: Kind,
}

impl Binder<'_> {
    fn bind(mut self, pipeline: &mut Pipeline) -> Result<(), Diagnostics> {
        let identities: Vec<_> =
            pipeline.references().map(|(.., reference)| self.identity(pipeline, reference)).collect();
        for table in &mut pipeline.tables {
            for field in &mut table.fields {
                if let Some(identity) =
                    field.reference.as_ref().and_then(|reference| identities[reference.index].as_ref())
                {
                    field.spec.kind = identity.kind;
                }
            }
            let column_map = self.bind_table(table);
            self.schema.column_maps.push(column_map);
        }
        for field in pipeline.tables.iter_mut().flat_map(|table| &mut table.fields) {
            if let Some(reference) = &mut field.reference {
                let target = self.bind_target(reference, identities[reference.index].as_ref(), field.line);
                self.schema.targets.push(target);
            }
        }
        Diagnostics::check(&pipeline.origin, self.diagnostics)
    }

    fn report(&mut self, line: usize, message: String, remedy: &str) {
        self.diagnostics.push(Diagnostic::new(line, message, remedy));
    }

    fn identity(&self, pipeline: &Pipeline, reference: &Reference) -> Option<Identity> {
        let db_table = &self.schema.db_tables[self.schema.find(&reference.target)?];
        let section = pipeline.tables.iter().find(|table| table.into == reference.target);
        let column = match (section, db_table.primary_key.as_slice(), db_table.key_index()) {
            (Some(table), ..) => table.identity_columns().pop()?,
            (None, &[column], _) => db_table.columns[column].name.clone(),
            (None, _, _) if db_table.is_new || db_table.column("id").is_some() => "id".into(),
            (None, _, Some(index)) if index.columns.len() == 1 => db_table.columns[index.columns[0]].name.clone(),
            (None, ..) => return None,
        };
        let field = section.and_then(|table| table.fields.iter().find(|field| field.name == column));
        let storage = db_table.column(&column).and_then(|id| db_table.columns[id].storage);
        Some(Identity { column, kind: storage.or(field.map(|field| field.spec.kind)).unwrap_or(Kind::Integer) })
    }

    fn bind_table(&mut self, table: &mut Table) -> ColumnMap {
        let db_table = self.schema.find(&table.into).unwrap_or_default();
        let id = table.id.as_ref().and_then(|id| self.id_column(db_table, id, table.line));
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
        for field in table.fields.iter_mut().filter(|field| field.stored) {
            map.fields.extend(self.bind_field(db_table, field, table.pass));
        }
        let columns_of = |fields: &[usize]| fields.iter().filter_map(|&field| map.fields.get(field)).copied().collect();
        map.key = [map.parent.clone(), columns_of(&table.key)].concat();
        map.compared = columns_of(&table.scorecard.duplicates);
        table.has_ordered_ids = id.is_none_or(|id| self.schema.db_tables[db_table].columns[id].is_ordered_id());
        map
    }

    fn bind_field(&mut self, db_table: DbTableId, field: &mut Field, pass: Pass) -> Option<ColumnId> {
        let id =
            self.column(db_table, &field.name, field.spec.kind, field.line, "or give the field `store = false`")?;
        let TableInfo { columns, has_triggers, name, .. } = &mut self.schema.db_tables[db_table];
        let column = &mut columns[id];
        let bound = bind_field(field, column, *has_triggers);
        if column.is_opaque && field.spec.kind == Kind::Text && field.reference.is_none() {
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

    fn id_column(&mut self, db_table: DbTableId, name: &str, line: usize) -> Option<ColumnId> {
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
        self.report(line, message, "name the generated column in `id`, or set `id = false` if the key is the identity");
        None
    }

    /// The column of this name, which a table of impex's own making gains if need be.
    fn column(&mut self, db_table: DbTableId, name: &str, kind: Kind, line: usize, remedy: &str) -> Option<ColumnId> {
        let table = &mut self.schema.db_tables[db_table];
        if table.column(name).is_none() && (table.is_new || table.is_own()) {
            table.columns.push(Column { is_new: true, ..self.backend.column(name, self.backend.type_name(kind)) });
        }
        self.existing_column(db_table, name, line, remedy)
    }

    fn existing_column(&mut self, db_table: DbTableId, name: &str, line: usize, remedy: &str) -> Option<ColumnId> {
        let table = &self.schema.db_tables[db_table];
        let found = table.column(name);
        if found.is_none() {
            let known = suggest(name, table.columns.iter().map(|column| column.name.as_str()));
            let message = format!("`{}` has no column `{name}`", table.name);
            self.report(line, message, &format!("add it to the table, {remedy} ({known})"));
        }
        found
    }

    fn bind_target(
        &mut self,
        reference: &mut Reference,
        identity: Option<&Identity>,
        line: usize,
    ) -> Option<LookupTarget> {
        let name = &reference.target;
        let Some(db_table) = self.schema.find(name) else {
            if reference.missing == OnMissing::Reject {
                let remedy = "load it first, or set missing = \"create\"";
                self.report(line, format!("there is no table `{name}` to look up"), remedy);
            }
            return None;
        };
        let Some(identity) = identity else {
            self.report(line, format!("`{name}` has no column to point at"), "give it a primary key of one column");
            return None;
        };
        if self.schema.db_tables[db_table].columns.is_empty() {
            self.id_column(db_table, &identity.column, line);
            for (column, spec) in &reference.matches {
                self.column(db_table, column, spec.kind, line, "");
            }
        }
        let mut matches = Vec::new();
        for (column, spec) in &mut reference.matches {
            let Some(id) = self.existing_column(db_table, column, line, "or correct `match`") else { continue };
            if let Err(cause) = bind_spec(spec, &self.schema.db_tables[db_table].columns[id]) {
                self.report(line, format!("`{column}` does not fit `{name}`: {cause}"), "change its `type`");
            }
            matches.push(id);
        }
        let mut select = Vec::new();
        for column in std::iter::once(&identity.column).chain(&reference.columns) {
            select.extend(self.existing_column(db_table, column, line, "or correct the expression"));
        }
        Some(LookupTarget { db_table, matches, select })
    }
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

/// Sees which keys the database guards, and notes what will cost time or records, but may be meant.
fn review_tables(
    Schema { db_tables, column_maps, notices, .. }: &mut Schema,
    pipeline: &Pipeline,
    backend: &dyn Backend,
) {
    for (table, map) in pipeline.tables.iter().zip(column_maps) {
        let db_table @ TableInfo { name, columns, indexes, has_triggers, is_view, .. } = &db_tables[map.db_table];
        let plain = || indexes.iter().filter(|index| !index.is_partial && !index.columns.is_empty());
        let is_in_key = |columns: &[ColumnId]| columns.iter().all(|column| map.key.contains(column));
        let is_guarded = !has_triggers && !map.key.iter().any(|&id| backend.has_many_spellings(db_table, &columns[id]));
        map.has_unique_key = is_guarded && plain().any(|index| index.is_unique && is_in_key(&index.columns));
        if !is_view && !plain().any(|index| is_in_key(&index.columns[..1])) {
            let key = table.key_columns().join(", ");
            notices.push(format!("`{name}` has no index on ({key}), so finding its rows is slow; create one"));
        }
        for (id, Column { name: column, not_null, default, is_generated, has_sequence, .. }) in
            columns.iter().enumerate()
        {
            if *has_sequence && map.fields.contains(&id) {
                notices.push(format!(
                    "`{column}` of `{name}` takes its values from the file, and its sequence does not follow them; \
                     before another program inserts a row, move it on with setval"
                ));
            }
            let is_filled = map.fields.contains(&id) || map.parent.contains(&id) || *has_triggers;
            if *not_null && default.is_none() && !is_generated && !is_filled {
                notices.push(format!(
                    "`{column}` of `{name}` is NOT NULL and no field fills it, so new rows will be refused"
                ));
            }
        }
    }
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
    all
}
