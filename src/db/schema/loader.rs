//! Reads tables from the catalogue, each once, however its name is spelled.

use super::Schema;
use super::references::{BoundReference, DbTableId, DeclaredReference};
use crate::common::DbResult;
use crate::db::Connection;
use crate::db::backend::Backend;
use crate::db::table_info::TableInfo;
use crate::descriptor::TableName;

/// The tables as they are, without a pipeline, and with all that points at them or that they point at.
pub fn introspect(
    connection: &mut dyn Connection,
    tables: &[TableName],
    known: Vec<DeclaredReference>,
) -> DbResult<Schema> {
    let mut loader = SchemaLoader::new(connection.backend(), Some(connection));
    for table in tables {
        loader.load(table, false)?;
    }
    let own_tables = loader.schema.db_tables.len();
    for reference in &known {
        let referrer = loader.first_spelling(&reference.referrer)?;
        if loader.schema.find(&referrer).is_some_and(|id| id < own_tables) {
            loader.load(&reference.target, false)?;
        }
    }
    loader.load_references(known)?;
    Ok(loader.schema)
}

pub(super) struct SchemaLoader<'c> {
    pub backend: &'static dyn Backend,
    /// Without one the database is taken to be empty.
    pub connection: Option<&'c mut dyn Connection>,
    pub schema: Schema,
}

impl<'c> SchemaLoader<'c> {
    pub fn new(backend: &'static dyn Backend, connection: Option<&'c mut dyn Connection>) -> Self {
        Self { backend, connection, schema: Schema::default() }
    }

    /// Of all the names that have been met for this table. That one is used, since reports and history show it.
    pub fn first_spelling(&mut self, name: &TableName) -> DbResult<TableName> {
        if !self.schema.spellings.contains_key(name) {
            let canonical = self.canonical_name(name)?;
            let first = self.schema.by_canonical_name.entry(canonical).or_insert_with(|| name.clone());
            self.schema.spellings.insert(name.clone(), first.clone());
        }
        Ok(self.schema.spellings[name].clone())
    }

    pub fn canonical_name(&mut self, name: &TableName) -> DbResult<TableName> {
        match &mut self.connection {
            Some(connection) => connection.canonical_name(name),
            None => Ok(self.backend.canonical_name(name)),
        }
    }

    pub fn load(&mut self, name: &TableName, may_create: bool) -> DbResult<Option<DbTableId>> {
        let name = self.first_spelling(name)?;
        if self.schema.find(&name).is_none() {
            let found = self.connection.as_mut().map(|connection| connection.table_info(&name)).transpose()?.flatten();
            let new = may_create.then(|| TableInfo { is_new: true, ..TableInfo::new(name.clone()) });
            self.schema.db_tables.extend(found.or(new));
        }
        Ok(self.schema.find(&name))
    }

    /// Loads all that points at the loaded tables. A reference whose table or column has been dropped is passed over.
    pub fn load_references(&mut self, known: Vec<DeclaredReference>) -> DbResult<()> {
        let mut all = self.schema.declared_references.clone();
        for reference in known {
            self.respell(reference)?.add_to(&mut all);
        }
        let mut is_bound = Vec::new();
        let mut followed_tables = 0;
        loop {
            let foreign_keys =
                self.schema.db_tables[followed_tables..].iter().flat_map(DeclaredReference::of_foreign_keys);
            for reference in foreign_keys.collect::<Vec<_>>() {
                self.respell(reference)?.add_to(&mut all);
            }
            followed_tables = self.schema.db_tables.len();
            is_bound.resize(all.len(), false);
            let mut open = (0..all.len()).filter(|&index| !is_bound[index]);
            let next = open.find_map(|index| Some((index, self.schema.find(&all[index].target)?)));
            let Some((index, target)) = next else { return Ok(()) };
            is_bound[index] = true;
            self.bind_reference(&all[index], target)?;
        }
    }

    fn respell(&mut self, reference: DeclaredReference) -> DbResult<DeclaredReference> {
        let referrer = self.first_spelling(&reference.referrer)?;
        let target = self.first_spelling(&reference.target)?;
        Ok(DeclaredReference { referrer, target, ..reference })
    }

    fn bind_reference(&mut self, declared: &DeclaredReference, target: DbTableId) -> DbResult<()> {
        let Some(referrer) = self.load(&declared.referrer, false)? else { return Ok(()) };
        let find = |table: DbTableId, names: &[String]| {
            names.iter().map(|name| self.schema.db_tables[table].column(name)).collect()
        };
        if let Some(columns) = find(referrer, &declared.columns)
            && let Some(target_columns) = find(target, &declared.target_columns)
        {
            self.schema.bound_references.push(BoundReference {
                referrer,
                columns,
                target,
                target_columns,
                kind: declared.kind,
            });
        }
        Ok(())
    }
}
