//! Pairs the pipeline's tables, fields and references with the database's tables and columns.

use super::column::{bind_field, bind_spec};
use super::{ColumnMap, ddl, references};
use crate::common::{DbResult, Diagnostic, Diagnostics, Error, suggest};
use crate::db::{Column, ColumnId, Connection, DbTableId, DeclaredReference, Dialect, LookupTarget, Schema, TableInfo};
use crate::descriptor::{OnMissing, Pass, Pipeline, Reference, Table, TableName};
use crate::model::Kind;

/// Tells the pipeline's fields what their columns can hold. Without a connection the database is taken to be empty.
pub fn bind(
    pipeline: &mut Pipeline,
    dialect: Dialect,
    connection: Option<&mut Connection>,
    known: Vec<DeclaredReference>,
) -> Result<Schema, Error> {
    let mut binder = Binder { dialect, connection, schema: Schema::default(), diagnostics: Vec::new() };
    for table in &pipeline.tables {
        binder.load(&table.into, true)?;
    }
    for (_, _, reference) in pipeline.references() {
        binder.load(&reference.target, reference.missing == OnMissing::Create)?;
    }
    let identities: Vec<_> =
        pipeline.references().map(|(.., reference)| binder.identity(pipeline, reference)).collect();
    for table in &mut pipeline.tables {
        for field in &mut table.fields {
            let identity = field.reference.as_ref().and_then(|reference| identities[reference.index].as_ref());
            field.spec.kind = identity.map_or(field.spec.kind, |(_, kind)| *kind);
        }
        let column_map = binder.column_map(table);
        binder.schema.column_maps.push(column_map);
    }
    for field in pipeline.tables.iter_mut().flat_map(|table| &mut table.fields) {
        if let Some(reference) = &mut field.reference {
            let identity = identities[reference.index].as_ref().map(|(name, _)| name.as_str());
            let target = binder.target(reference, identity, field.line);
            binder.schema.targets.push(target);
        }
    }
    Diagnostics::check(&pipeline.origin, std::mem::take(&mut binder.diagnostics))?;
    binder.create_schemas()?;
    ddl::define(&mut binder.schema, pipeline, dialect);
    binder.review(pipeline);
    binder.schema.declared_references = references::declared(&binder.schema, pipeline);
    binder.bind_references(known)?;
    Ok(binder.schema)
}

/// The tables as they are, without a pipeline, and with all that points at them or that they point at.
pub fn introspect(
    connection: &mut Connection,
    tables: &[TableName],
    known: Vec<DeclaredReference>,
) -> DbResult<Schema> {
    let dialect = connection.dialect();
    let mut binder =
        Binder { dialect, connection: Some(connection), schema: Schema::default(), diagnostics: Vec::new() };
    let targets = known.iter().filter(|pointer| tables.contains(&pointer.holder)).map(|pointer| &pointer.target);
    for table in tables.iter().chain(targets) {
        binder.load(table, false)?;
    }
    binder.bind_references(known)?;
    Ok(binder.schema)
}

pub(super) struct Binder<'c> {
    dialect: Dialect,
    connection: Option<&'c mut Connection>,
    pub schema: Schema,
    diagnostics: Vec<Diagnostic>,
}

impl Binder<'_> {
    pub(super) fn load(&mut self, name: &TableName, may_create: bool) -> DbResult<Option<DbTableId>> {
        if self.schema.find(name).is_none() {
            let found = self.connection.as_mut().map(|connection| connection.table_info(name)).transpose()?.flatten();
            self.schema.db_tables.extend(
                found.or_else(|| may_create.then(|| TableInfo { is_new: true, ..TableInfo::new(name.clone()) })),
            );
        }
        Ok(self.schema.find(name))
    }

    /// The name and type of the column whose value a reference stores.
    fn identity(&self, pipeline: &Pipeline, reference: &Reference) -> Option<(String, Kind)> {
        let db_table = &self.schema.db_tables[self.schema.find(&reference.target)?];
        let section = pipeline.tables.iter().find(|table| table.into == reference.target);
        let name = match (section, db_table.primary_key.as_slice(), db_table.key_index()) {
            (Some(table), ..) => table.identity_columns().pop()?,
            (None, &[column], _) => db_table.columns[column].name.clone(),
            (None, _, _) if db_table.is_new || db_table.column("id").is_some() => "id".into(),
            (None, _, Some(index)) if index.columns.len() == 1 => db_table.columns[index.columns[0]].name.clone(),
            (None, ..) => return None,
        };
        let field = section.and_then(|table| table.fields.iter().find(|field| field.name == name));
        let stored = db_table.column(&name).and_then(|column| db_table.columns[column].storage);
        Some((name, stored.or(field.map(|field| field.spec.kind)).unwrap_or(Kind::Integer)))
    }

    fn column_map(&mut self, table: &mut Table) -> ColumnMap {
        let db_table = self.schema.find(&table.into).unwrap_or_default();
        let id = table.id.as_ref().and_then(|id| self.id(db_table, id, table.line));
        let parent = table.parent.map(|parent| &self.schema.column_maps[parent]);
        let kinds = parent.iter().flat_map(|parent| {
            parent.identity().iter().map(|&id| self.schema.db_tables[parent.db_table].columns[id].kind)
        });
        let declared_references: Vec<_> = table.parent_columns.iter().zip(kinds).collect();
        let mut column_map = ColumnMap { db_table, id, ..ColumnMap::default() };
        for (name, kind) in declared_references {
            let column = self.column(db_table, name, kind, table.line, "or name the column in `parent_column`");
            column.iter().for_each(|&column| self.schema.db_tables[db_table].columns[column].kind = kind);
            column_map.parent.extend(column);
        }
        let is_written_by_data_pass = table.pass == Pass::Data;
        for field in table.fields.iter_mut().filter(|field| field.stored) {
            let remedy = "or give the field `store = false`";
            let Some(id) = self.column(db_table, &field.name, field.spec.kind, field.line, remedy) else { continue };
            column_map.fields.push(id);
            let TableInfo { columns, has_triggers, name, .. } = &mut self.schema.db_tables[db_table];
            let column = &mut columns[id];
            let mismatch = match bind_field(field, column, *has_triggers) {
                Err(cause) => Some((cause, "change the field's `type`, or the column's")),
                _ if column.is_read_only => Some(("only the database may write it".into(), "remove the field")),
                _ if column.not_null && field.is_ref() && is_written_by_data_pass => Some((
                    "it is NOT NULL, and a `ref` is still empty in the data pass".into(),
                    "use `lookup`, or allow null",
                )),
                _ => None,
            };
            let mistake = |(cause, remedy)| {
                Diagnostic::new(field.line, format!("`{}` does not fit `{name}`: {cause}", field.name), remedy)
            };
            self.diagnostics.extend(mismatch.map(mistake));
        }
        let key = table.key.iter().filter_map(|&field| column_map.fields.get(field));
        column_map.key = column_map.parent.iter().chain(key).copied().collect();
        column_map.compared =
            table.scorecard.duplicates.iter().filter_map(|&field| column_map.fields.get(field)).copied().collect();
        column_map
    }

    fn id(&mut self, db_table: DbTableId, name: &str, line: usize) -> Option<ColumnId> {
        let db_table = &mut self.schema.db_tables[db_table];
        if db_table.is_new && db_table.columns.is_empty() {
            let column = Column::declared(name, self.dialect.type_name(Kind::Integer), self.dialect);
            db_table.columns.push(Column { is_generated: true, is_new: true, ..column });
            db_table.primary_key.push(0);
        }
        let id = db_table.column(name);
        let message = match id.map(|id| &db_table.columns[id]) {
            None => format!("`{}` has no column `{name}` for the generated id", db_table.name),
            Some(column)
                if column.is_generated || column.default.is_some() || db_table.has_triggers || db_table.is_view =>
            {
                return id;
            }
            Some(_) => format!("the database does not generate `{name}` of `{}`", db_table.name),
        };
        self.diagnostics.push(Diagnostic::new(
            line,
            message,
            "name the generated column in `id`, or set `id = false` if the key is the identity",
        ));
        None
    }

    /// The column of this name, which a table of impex's own making gains if need be.
    fn column(
        &mut self,
        db_table: DbTableId,
        name: &str,
        kind: Kind,
        line: usize,
        other_remedy: &str,
    ) -> Option<ColumnId> {
        let own = &mut self.schema.db_tables[db_table];
        if own.column(name).is_none() && (own.is_new || own.key_index().is_some()) {
            own.columns
                .push(Column { is_new: true, ..Column::declared(name, self.dialect.type_name(kind), self.dialect) });
        }
        self.existing_column(db_table, name, line, other_remedy)
    }

    fn existing_column(
        &mut self,
        db_table: DbTableId,
        name: &str,
        line: usize,
        other_remedy: &str,
    ) -> Option<ColumnId> {
        let db_table = &self.schema.db_tables[db_table];
        let found = db_table.column(name);
        if found.is_none() {
            let known = suggest(name, db_table.columns.iter().map(|column| column.name.as_str()));
            let remedy = format!("add it to the table, {other_remedy} ({known})");
            self.diagnostics.push(Diagnostic::new(line, format!("`{}` has no column `{name}`", db_table.name), remedy));
        }
        found
    }

    fn target(&mut self, reference: &mut Reference, identity: Option<&str>, line: usize) -> Option<LookupTarget> {
        let name = &reference.target;
        let (Some(db_table), Some(identity)) = (self.schema.find(name), identity) else {
            let (message, remedy) = match self.schema.find(name) {
                Some(_) => (format!("`{name}` has no column to point at"), "give it a primary key of one column"),
                None if reference.missing != OnMissing::Reject => return None,
                None => {
                    (format!("there is no table `{name}` to look up"), "load it first, or set missing = \"create\"")
                }
            };
            self.diagnostics.push(Diagnostic::new(line, message, remedy));
            return None;
        };
        if self.schema.db_tables[db_table].columns.is_empty() {
            self.id(db_table, identity, line);
            for (column, spec) in &reference.matches {
                self.column(db_table, column, spec.kind, line, "");
            }
        }
        let mut matches = Vec::new();
        for (column, spec) in &mut reference.matches {
            let Some(id) = self.existing_column(db_table, column, line, "or correct `match`") else { continue };
            let found = &self.schema.db_tables[db_table].columns[id];
            if let Err(cause) = bind_spec(spec, found) {
                self.diagnostics.push(Diagnostic::new(
                    line,
                    format!("`{column}` does not fit `{name}`: {cause}"),
                    "change its `type`",
                ));
            }
            matches.push(id);
        }
        let read = std::iter::once(identity).chain(reference.columns.iter().map(String::as_str));
        let select = read
            .filter_map(|column| self.existing_column(db_table, column, line, "or correct the expression"))
            .collect();
        Some(LookupTarget { db_table, matches, select })
    }

    fn create_schemas(&mut self) -> DbResult<()> {
        let Some(connection) = &mut self.connection else { return Ok(()) };
        for schema in
            self.schema.db_tables.iter().filter(|db_table| db_table.is_new).flat_map(|db_table| &db_table.name.schema)
        {
            if !connection.has_schema(schema)? {
                self.schema.statements.push(format!("CREATE SCHEMA IF NOT EXISTS {}", crate::db::quote(schema)));
            }
        }
        Ok(())
    }

    /// Notes what will cost time or records, but may be meant.
    fn review(&mut self, pipeline: &Pipeline) {
        let Schema { db_tables, column_maps, notices, .. } = &mut self.schema;
        for (table, column_map) in pipeline.tables.iter().zip(column_maps) {
            let db_table = &db_tables[column_map.db_table];
            let whole = || db_table.indexes.iter().filter(|index| !index.is_partial && !index.columns.is_empty());
            let within_key = |columns: &[ColumnId]| columns.iter().all(|column| column_map.key.contains(column));
            column_map.guards_key =
                !db_table.has_triggers && whole().any(|index| index.is_unique && within_key(&index.columns));
            if !db_table.is_view && !whole().any(|index| within_key(&index.columns[..1])) {
                let key = table.key_columns().join(", ");
                notices.push(format!(
                    "`{}` has no index on ({key}), so finding its rows is slow; create one",
                    db_table.name
                ));
            }
            let is_filled = |id: ColumnId| {
                column_map.fields.contains(&id) || column_map.parent.contains(&id) || db_table.has_triggers
            };
            for (_, column) in db_table.columns.iter().enumerate().filter(|(id, _)| !is_filled(*id)) {
                if column.not_null && column.default.is_none() && !column.is_generated {
                    let (table, column) = (&db_table.name, &column.name);
                    notices.push(format!(
                        "`{column}` of `{table}` is NOT NULL and no field fills it, so new rows will be refused"
                    ));
                }
            }
        }
    }
}
