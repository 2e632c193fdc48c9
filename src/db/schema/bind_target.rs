//! Pairs a reference with the columns of its target.

use super::LookupTarget;
use super::binder::Binder;
use super::column::bind_spec;
use super::references::DbTableId;
use crate::db::table_info::ColumnId;
use crate::descriptor::{OnMissing, Pipeline, Reference, TableId, ValueSpec};
use crate::model::Kind;

/// The column whose value a reference stores.
pub(super) struct Identity {
    column: String,
    pub kind: Kind,
}

impl Binder<'_> {
    pub fn identity(&self, pipeline: &Pipeline, reference: &Reference) -> Option<Identity> {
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
        let mut creates =
            pipeline.references().filter(|(.., it)| it.target == reference.target).flat_map(|(.., it)| &it.creates);
        let created = creates.find(|(name, _)| *name == column).map(|(_, spec)| spec.kind).filter(|_| db_table.is_new);
        let declared = field.map(|field| field.spec.kind).or(created);
        let storage = db_table.column(&column).and_then(|id| db_table.columns[id].storage);
        // Its own column is read as a UUID, however that is spelled.
        let kind = declared.filter(|&kind| kind == Kind::Uuid).or(storage).or(declared);
        let is_integer = db_table.column(&column).is_none_or(|id| db_table.columns[id].is_generated);
        Some(Identity { column, kind: kind.unwrap_or(if is_integer { Kind::Integer } else { Kind::Text }) })
    }

    /// See [`LookupTarget::soft_delete`].
    pub fn deletion_mark(&self, pipeline: &Pipeline, reference: &Reference) -> Option<(TableId, ColumnId)> {
        let mut sections = pipeline.tables.iter().enumerate().filter(|(_, table)| table.into == reference.target);
        sections.find_map(|(id, table)| {
            Some((id, *self.schema.column_maps[id].fields.get(table.soft_delete.as_ref()?.field)?))
        })
    }

    pub fn bind_target(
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
        if reference.missing == OnMissing::Create {
            self.require_transactions(db_table, line);
        }
        if self.schema.db_tables[db_table].columns.is_empty() {
            match reference.creates.iter().any(|(column, _)| *column == identity.column) {
                true => self.given_id_column(db_table, &identity.column, identity.kind),
                false => self.id_column(db_table, &identity.column, line),
            };
            for (column, spec) in &reference.matches {
                self.column(db_table, column, spec.kind, line, "");
            }
        }
        let mut matches = Vec::new();
        for (column, spec) in &mut reference.matches {
            let id = self.existing_column(db_table, column, line, "or correct `match`");
            matches.extend(id.inspect(|&id| self.bind_value(db_table, id, spec, line)));
        }
        if let Some(tree) = &reference.tree {
            let parent = self.column(db_table, &tree.parent_column, identity.kind, line, "or correct `parent_column`");
            matches.extend(parent.inspect(|&id| self.schema.db_tables[db_table].columns[id].kind = identity.kind));
        }
        let mut creates = Vec::new();
        for (column, spec) in &mut reference.creates {
            let id = self.column(db_table, column, spec.kind, line, "or correct `create`");
            creates.extend(id.inspect(|&id| self.bind_value(db_table, id, spec, line)));
        }
        let mut select = Vec::new();
        for column in std::iter::once(&identity.column).chain(&reference.columns) {
            select.extend(self.existing_column(db_table, column, line, "or correct the expression"));
        }
        Some(LookupTarget { db_table, matches, select, creates, tree: reference.tree.clone(), soft_delete: None })
    }

    fn bind_value(&mut self, db_table: DbTableId, column: ColumnId, spec: &mut ValueSpec, line: usize) {
        let table = &mut self.schema.db_tables[db_table];
        let is_identity = table.primary_key == [column];
        let column = &mut table.columns[column];
        if matches!(spec.kind, Kind::Json | Kind::Uuid) && !is_identity {
            column.kind = spec.kind;
        }
        if let Err(cause) = bind_spec(spec, column) {
            let message = format!("`{}` does not fit `{}`: {cause}", column.name, table.name);
            self.report(line, message, "change its `type`");
        }
    }
}
