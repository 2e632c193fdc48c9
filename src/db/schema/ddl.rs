//! The SQL that creates the missing tables, and extends those that impex made. Nothing is ever dropped.
//!
//! The tables have no NOT NULL, length or foreign key: the descriptor's rules hold while it is run, and may change.

use crate::db::{ColumnId, DbTableId, Dialect, Index, KEY_INDEX_PREFIX, Schema, TableInfo, quote};
use crate::descriptor::{Pipeline, Table};

/// PostgreSQL cuts longer names in silence.
const MAX_NAME_BYTES: usize = 63;

pub fn define(schema: &mut Schema, pipeline: &Pipeline, dialect: Dialect) {
    let Schema { db_tables, column_maps, targets, statements, .. } = schema;
    for (id, db_table) in db_tables.iter_mut().enumerate() {
        let mut builder = DdlBuilder { db_table, dialect, statements };
        builder.columns();
        let sections = || pipeline.tables.iter().zip(&*column_maps).filter(|(_, column_map)| column_map.db_table == id);
        let looked_up = |db_table: DbTableId| targets.iter().flatten().find(|target| target.db_table == db_table);
        match (builder.db_table.is_new, sections().next(), looked_up(id)) {
            (true, Some((table, column_map)), _) => {
                builder.key(&column_map.key, !table.key.is_empty(), may_be_null(table, &column_map.fields))
            }
            (true, None, Some(target)) => builder.key(&target.matches, true, target.matches.clone()),
            _ => {}
        }
        for (field, &column) in sections().flat_map(|(table, column_map)| table.fields.iter().zip(&column_map.fields)) {
            if let Some(reference) = field.reference.as_ref().filter(|_| builder.db_table.columns[column].is_new) {
                builder.search(&[column], reference.exclusive);
            }
        }
        for &column in sections().flat_map(|(_, column_map)| &column_map.compared) {
            if builder.db_table.key_index().is_some() {
                builder.search(&[column], false);
            }
        }
        for target in targets.iter().flatten().filter(|target| target.db_table == id) {
            if target.matches.iter().any(|&column| builder.db_table.columns[column].is_new) {
                builder.search(&target.matches, false);
            }
        }
    }
}

/// The columns of a record's key that may be null. A list's rows need no such guard, since they are written together.
fn may_be_null(table: &Table, fields: &[ColumnId]) -> Vec<ColumnId> {
    let optional = table.key.iter().filter(|&&field| !table.fields[field].required).map(|&field| fields[field]);
    optional.filter(|_| table.parent.is_none() && table.key.len() > 1).collect()
}

struct DdlBuilder<'a> {
    db_table: &'a mut TableInfo,
    dialect: Dialect,
    statements: &'a mut Vec<String>,
}

impl DdlBuilder<'_> {
    fn columns(&mut self) {
        let table = self.dialect.quote_table(&self.db_table.name);
        let definitions = self.db_table.columns.iter().filter(|column| column.is_new).map(|column| {
            format!(
                "{} {}",
                quote(&column.name),
                if column.is_generated { self.dialect.id_definition() } else { &column.type_name }
            )
        });
        if self.db_table.is_new {
            self.statements.push(format!("CREATE TABLE {table} ({})", definitions.collect::<Vec<_>>().join(", ")));
        } else {
            self.statements
                .extend(definitions.map(|definition| format!("ALTER TABLE {table} ADD COLUMN {definition}")));
        }
    }

    fn key(&mut self, columns: &[ColumnId], is_unique: bool, may_be_null: Vec<ColumnId>) {
        let nulls = if is_unique && self.dialect == Dialect::Postgres { " NULLS NOT DISTINCT" } else { "" };
        let name = self.name(KEY_INDEX_PREFIX, &[]);
        self.index(&name, is_unique, &format!("({}){nulls}", self.db_table.quoted(columns)));
        self.db_table.indexes.push(Index { name, columns: columns.into(), is_unique, is_partial: false });
        // SQLite's nulls are always distinct, so the rows that have one get a second index.
        if is_unique && self.dialect == Dialect::Sqlite && !may_be_null.is_empty() {
            let each = |columns: &[ColumnId], write: fn(String) -> String| {
                columns.iter().map(|&column| write(self.db_table.quoted(&[column]))).collect::<Vec<_>>()
            };
            let parts = each(columns, |column| format!("ifnull({column}, x'')")).join(", ");
            let condition = each(&may_be_null, |column| format!("{column} IS NULL")).join(" OR ");
            self.index(&self.name("impex_null_", &[]), true, &format!("({parts}) WHERE {condition}"));
        }
    }

    /// Lets references find their targets, and deletions find what points at them.
    fn search(&mut self, columns: &[ColumnId], is_unique: bool) {
        let leads = |index: &Index| {
            index.columns.get(..columns.len()).is_some_and(|first| columns.iter().all(|c| first.contains(c)))
        };
        if !is_unique && (self.db_table.indexes.iter().any(leads) || self.db_table.primary_key == columns) {
            return;
        }
        let (name, list) = (self.name("impex_by_", columns), self.db_table.quoted(columns));
        let condition = if columns.len() == 1 { format!(" WHERE {list} IS NOT NULL") } else { String::new() };
        self.index(&name, is_unique, &format!("({list}){condition}"));
        self.db_table.indexes.push(Index { name, columns: columns.into(), is_unique, is_partial: columns.len() == 1 });
    }

    fn index(&mut self, name: &str, is_unique: bool, rest: &str) {
        let (unique, table) = (if is_unique { "UNIQUE " } else { "" }, self.dialect.quote_table(&self.db_table.name));
        self.statements.push(format!("CREATE {unique}INDEX {} ON {table} {rest}", quote(name)));
    }

    fn name(&self, prefix: &str, columns: &[ColumnId]) -> String {
        let columns: String = columns.iter().flat_map(|&column| [":", &self.db_table.columns[column].name]).collect();
        let name = format!("{prefix}{}{columns}", self.db_table.name);
        if name.len() <= MAX_NAME_BYTES {
            return name;
        }
        let hash = xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as u32;
        format!("{}{hash:08x}", &name[..name.floor_char_boundary(MAX_NAME_BYTES - 8)])
    }
}
