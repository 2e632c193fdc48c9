//! Pairs the pipeline's tables, fields and references with the database's tables and columns.

use super::column::{fit_field, fit_spec};
use super::{Layout, define, dependent};
use crate::common::{Error, Mistake, Mistakes, StoreResult, suggest};
use crate::db::{Column, ColumnId, Connection, Dialect, Pointer, Schema, Shape, ShapeId, Target};
use crate::descriptor::{Missing, Pass, Pipeline, Reference, Table, TableName};
use crate::model::Kind;

/// Tells the pipeline's fields what their columns can hold. Without a connection the database is taken to be empty.
pub fn fit(
    pipeline: &mut Pipeline,
    dialect: Dialect,
    connection: Option<&mut Connection>,
    known: Vec<Pointer>,
) -> Result<Schema, Error> {
    let mut fitter = Fitter { dialect, connection, schema: Schema::default(), mistakes: Vec::new() };
    for table in &pipeline.tables {
        fitter.load(&table.into, true)?;
    }
    for (_, _, reference) in pipeline.references() {
        fitter.load(&reference.target, reference.missing == Missing::Create)?;
    }
    let identities: Vec<_> =
        pipeline.references().map(|(.., reference)| fitter.identity(pipeline, reference)).collect();
    for table in &mut pipeline.tables {
        for field in &mut table.fields {
            let identity = field.reference.as_ref().and_then(|reference| identities[reference.index].as_ref());
            field.spec.kind = identity.map_or(field.spec.kind, |(_, kind)| *kind);
        }
        let layout = fitter.layout(table);
        fitter.schema.layouts.push(layout);
    }
    for field in pipeline.tables.iter_mut().flat_map(|table| &mut table.fields) {
        if let Some(reference) = &mut field.reference {
            let identity = identities[reference.index].as_ref().map(|(name, _)| name.as_str());
            let target = fitter.target(reference, identity, field.line);
            fitter.schema.targets.push(target);
        }
    }
    Mistakes::check(&pipeline.origin, std::mem::take(&mut fitter.mistakes))?;
    fitter.create_schemas()?;
    define::define(&mut fitter.schema, pipeline, dialect);
    fitter.review(pipeline);
    fitter.schema.pointers = dependent::declared(&fitter.schema, pipeline);
    fitter.reach_dependents(known)?;
    Ok(fitter.schema)
}

/// The tables as they are, without a pipeline, and with all that points at them or that they point at.
pub fn survey(connection: &mut Connection, tables: &[TableName], known: Vec<Pointer>) -> StoreResult<Schema> {
    let dialect = connection.dialect();
    let mut fitter = Fitter { dialect, connection: Some(connection), schema: Schema::default(), mistakes: Vec::new() };
    let targets = known.iter().filter(|pointer| tables.contains(&pointer.holder)).map(|pointer| &pointer.target);
    for table in tables.iter().chain(targets) {
        fitter.load(table, false)?;
    }
    fitter.reach_dependents(known)?;
    Ok(fitter.schema)
}

pub(super) struct Fitter<'c> {
    dialect: Dialect,
    connection: Option<&'c mut Connection>,
    pub schema: Schema,
    mistakes: Vec<Mistake>,
}

impl Fitter<'_> {
    pub(super) fn load(&mut self, name: &TableName, may_create: bool) -> StoreResult<Option<ShapeId>> {
        if self.schema.find(name).is_none() {
            let found = self.connection.as_mut().map(|connection| connection.shape(name)).transpose()?.flatten();
            self.schema
                .shapes
                .extend(found.or_else(|| may_create.then(|| Shape { is_new: true, ..Shape::new(name.clone()) })));
        }
        Ok(self.schema.find(name))
    }

    /// The name and type of the column whose value a reference stores.
    fn identity(&self, pipeline: &Pipeline, reference: &Reference) -> Option<(String, Kind)> {
        let shape = &self.schema.shapes[self.schema.find(&reference.target)?];
        let section = pipeline.tables.iter().find(|table| table.into == reference.target);
        let name = match (section, shape.primary_key.as_slice(), shape.key_index()) {
            (Some(table), ..) => table.identity_columns().pop()?,
            (None, &[column], _) => shape.columns[column].name.clone(),
            (None, _, _) if shape.is_new || shape.column("id").is_some() => "id".into(),
            (None, _, Some(index)) if index.columns.len() == 1 => shape.columns[index.columns[0]].name.clone(),
            (None, ..) => return None,
        };
        let field = section.and_then(|table| table.fields.iter().find(|field| field.name == name));
        let stored = shape.column(&name).and_then(|column| shape.columns[column].storage);
        Some((name, stored.or(field.map(|field| field.spec.kind)).unwrap_or(Kind::Integer)))
    }

    fn layout(&mut self, table: &mut Table) -> Layout {
        let shape = self.schema.find(&table.into).unwrap_or_default();
        let id = table.id.as_ref().and_then(|id| self.id(shape, id, table.line));
        let parent = table.parent.map(|parent| &self.schema.layouts[parent]);
        let kinds = parent
            .iter()
            .flat_map(|parent| parent.identity().iter().map(|&id| self.schema.shapes[parent.shape].columns[id].kind));
        let pointers: Vec<_> = table.parent_columns.iter().zip(kinds).collect();
        let mut layout = Layout { shape, id, ..Layout::default() };
        for (name, kind) in pointers {
            let column = self.column(shape, name, kind, table.line, "or name the column in `parent_column`");
            column.iter().for_each(|&column| self.schema.shapes[shape].columns[column].kind = kind);
            layout.parent.extend(column);
        }
        let is_written_by_data_pass = table.pass == Pass::Data;
        for field in table.fields.iter_mut().filter(|field| field.stored) {
            let remedy = "or give the field `store = false`";
            let Some(id) = self.column(shape, &field.name, field.spec.kind, field.line, remedy) else { continue };
            layout.fields.push(id);
            let Shape { columns, has_triggers, name, .. } = &mut self.schema.shapes[shape];
            let column = &mut columns[id];
            let mismatch = match fit_field(field, column, *has_triggers) {
                Err(cause) => Some((cause, "change the field's `type`, or the column's")),
                _ if column.is_read_only => Some(("only the database may write it".into(), "remove the field")),
                _ if column.not_null && field.is_ref() && is_written_by_data_pass => Some((
                    "it is NOT NULL, and a `ref` is still empty in the data pass".into(),
                    "use `lookup`, or allow null",
                )),
                _ => None,
            };
            let mistake = |(cause, remedy)| {
                Mistake::new(field.line, format!("`{}` does not fit `{name}`: {cause}", field.name), remedy)
            };
            self.mistakes.extend(mismatch.map(mistake));
        }
        let key = table.key.iter().filter_map(|&field| layout.fields.get(field));
        layout.key = layout.parent.iter().chain(key).copied().collect();
        layout.compared =
            table.scoring.duplicates.iter().filter_map(|&field| layout.fields.get(field)).copied().collect();
        layout
    }

    fn id(&mut self, shape: ShapeId, name: &str, line: usize) -> Option<ColumnId> {
        let shape = &mut self.schema.shapes[shape];
        if shape.is_new && shape.columns.is_empty() {
            let column = Column::declared(name, self.dialect.type_name(Kind::Integer), self.dialect);
            shape.columns.push(Column { is_generated: true, is_new: true, ..column });
            shape.primary_key.push(0);
        }
        let id = shape.column(name);
        let message = match id.map(|id| &shape.columns[id]) {
            None => format!("`{}` has no column `{name}` for the generated id", shape.name),
            Some(column) if column.is_generated || column.default.is_some() || shape.has_triggers || shape.is_view => {
                return id;
            }
            Some(_) => format!("the database does not generate `{name}` of `{}`", shape.name),
        };
        self.mistakes.push(Mistake::new(
            line,
            message,
            "name the generated column in `id`, or set `id = false` if the key is the identity",
        ));
        None
    }

    /// The column of this name, which a table of impex's own making gains if need be.
    fn column(&mut self, shape: ShapeId, name: &str, kind: Kind, line: usize, other_remedy: &str) -> Option<ColumnId> {
        let own = &mut self.schema.shapes[shape];
        if own.column(name).is_none() && (own.is_new || own.key_index().is_some()) {
            own.columns
                .push(Column { is_new: true, ..Column::declared(name, self.dialect.type_name(kind), self.dialect) });
        }
        self.existing_column(shape, name, line, other_remedy)
    }

    fn existing_column(&mut self, shape: ShapeId, name: &str, line: usize, other_remedy: &str) -> Option<ColumnId> {
        let shape = &self.schema.shapes[shape];
        let found = shape.column(name);
        if found.is_none() {
            let known = suggest(name, shape.columns.iter().map(|column| column.name.as_str()));
            let remedy = format!("add it to the table, {other_remedy} ({known})");
            self.mistakes.push(Mistake::new(line, format!("`{}` has no column `{name}`", shape.name), remedy));
        }
        found
    }

    fn target(&mut self, reference: &mut Reference, identity: Option<&str>, line: usize) -> Option<Target> {
        let name = &reference.target;
        let (Some(shape), Some(identity)) = (self.schema.find(name), identity) else {
            let (message, remedy) = match self.schema.find(name) {
                Some(_) => (format!("`{name}` has no column to point at"), "give it a primary key of one column"),
                None if reference.missing != Missing::Reject => return None,
                None => {
                    (format!("there is no table `{name}` to look up"), "load it first, or set missing = \"create\"")
                }
            };
            self.mistakes.push(Mistake::new(line, message, remedy));
            return None;
        };
        if self.schema.shapes[shape].columns.is_empty() {
            self.id(shape, identity, line);
            for (column, spec) in &reference.matches {
                self.column(shape, column, spec.kind, line, "");
            }
        }
        let mut matches = Vec::new();
        for (column, spec) in &mut reference.matches {
            let Some(id) = self.existing_column(shape, column, line, "or correct `match`") else { continue };
            let found = &self.schema.shapes[shape].columns[id];
            if let Err(cause) = fit_spec(spec, found) {
                self.mistakes.push(Mistake::new(
                    line,
                    format!("`{column}` does not fit `{name}`: {cause}"),
                    "change its `type`",
                ));
            }
            matches.push(id);
        }
        let read = std::iter::once(identity).chain(reference.columns.iter().map(String::as_str));
        let select =
            read.filter_map(|column| self.existing_column(shape, column, line, "or correct the expression")).collect();
        Some(Target { shape, matches, select })
    }

    fn create_schemas(&mut self) -> StoreResult<()> {
        let Some(connection) = &mut self.connection else { return Ok(()) };
        for schema in self.schema.shapes.iter().filter(|shape| shape.is_new).flat_map(|shape| &shape.name.schema) {
            if !connection.has_schema(schema)? {
                self.schema.statements.push(format!("CREATE SCHEMA IF NOT EXISTS {}", crate::db::quote(schema)));
            }
        }
        Ok(())
    }

    /// Notes what will cost time or records, but may be meant.
    fn review(&mut self, pipeline: &Pipeline) {
        let Schema { shapes, layouts, notices, .. } = &mut self.schema;
        for (table, layout) in pipeline.tables.iter().zip(layouts) {
            let shape = &shapes[layout.shape];
            let whole = || shape.indexes.iter().filter(|index| !index.is_partial && !index.columns.is_empty());
            let within_key = |columns: &[ColumnId]| columns.iter().all(|column| layout.key.contains(column));
            layout.guards_key =
                !shape.has_triggers && whole().any(|index| index.is_unique && within_key(&index.columns));
            if !shape.is_view && !whole().any(|index| within_key(&index.columns[..1])) {
                let key = table.key_columns().join(", ");
                notices
                    .push(format!("`{}` has no index on ({key}), so finding its rows is slow; create one", shape.name));
            }
            let is_filled =
                |id: ColumnId| layout.fields.contains(&id) || layout.parent.contains(&id) || shape.has_triggers;
            for (_, column) in shape.columns.iter().enumerate().filter(|(id, _)| !is_filled(*id)) {
                if column.not_null && column.default.is_none() && !column.is_generated {
                    let (table, column) = (&shape.name, &column.name);
                    notices.push(format!(
                        "`{column}` of `{table}` is NOT NULL and no field fills it, so new rows will be refused"
                    ));
                }
            }
        }
    }
}
