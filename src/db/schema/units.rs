//! Tells whose a row is. Every route by which a unit's token could reach another's rows asks here.

use super::loader::SchemaLoader;
use super::{DbTableId, Schema};
use crate::common::DbResult;
use crate::db::batch::{Cells, RowCallback};
use crate::db::{ColumnId, Connection, DbTransaction};
use crate::descriptor::{TableName, UnitRule};
use crate::model::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    Own,
    /// The row names no unit. Any unit may point at it, and none may change it.
    Nobody,
    Other,
}

#[derive(Debug)]
pub enum BoundUnitRule {
    Column(ColumnId, Value),
    Through {
        columns: Vec<ColumnId>,
        target: DbTableId,
        target_columns: Vec<ColumnId>,
        rule: Box<BoundUnitRule>,
    },
    /// For a table without a unit that another unit has loaded.
    All(Owner),
}

impl BoundUnitRule {
    /// Those of its own table.
    pub fn columns(&self) -> &[ColumnId] {
        match self {
            Self::Column(column, _) => std::slice::from_ref(column),
            Self::Through { columns, .. } => columns,
            Self::All(_) => &[],
        }
    }
}

/// Adds rules for the tables that have none yet.
pub fn bind_unit_rules(
    schema: &mut Schema,
    connection: &mut dyn Connection,
    rules: &[(TableName, UnitRule)],
) -> DbResult<()> {
    let mut loader =
        SchemaLoader { backend: connection.backend(), connection: Some(connection), schema: std::mem::take(schema) };
    let added = loader.add_unit_rules(rules);
    *schema = loader.schema;
    added
}

impl SchemaLoader<'_> {
    pub(super) fn add_unit_rules(&mut self, rules: &[(TableName, UnitRule)]) -> DbResult<()> {
        for (name, rule) in rules {
            let found = match &mut self.connection {
                Some(connection) => self.schema.find_any(*connection, name)?,
                None => self.schema.find(name),
            };
            if let Some(id) = found.filter(|id| !self.schema.unit_rules.contains_key(id))
                && let Some(bound) = self.bind_unit_rule(id, rule)?
            {
                self.schema.unit_rules.insert(id, bound);
            }
        }
        Ok(())
    }

    /// None if the database lacks one of its tables or columns.
    fn bind_unit_rule(&mut self, id: DbTableId, rule: &UnitRule) -> DbResult<Option<BoundUnitRule>> {
        let (columns, target, target_columns, rule) = match rule {
            UnitRule::Column { name, value } => {
                let db_table = &self.schema.db_tables[id];
                return Ok(db_table
                    .column(name)
                    .map(|id| BoundUnitRule::Column(id, db_table.columns[id].typed(value))));
            }
            UnitRule::Through { columns, target, target_columns, rule } => (columns, target, target_columns, rule),
        };
        let Some(target) = self.load(target, false)? else { return Ok(None) };
        let Some(rule) = self.bind_unit_rule(target, rule)? else { return Ok(None) };
        let db_tables = &self.schema.db_tables;
        let find = |table: DbTableId, names: &[String]| -> Option<Vec<_>> {
            names.iter().map(|name| db_tables[table].column(name)).collect()
        };
        let target_columns = match (target_columns, &*db_tables[target].primary_key) {
            (Some(names), _) => find(target, names),
            (None, &[column]) => Some(vec![column]),
            (None, _) => find(target, &["id".into()]),
        };
        let columns = find(id, columns).zip(target_columns);
        Ok(columns.map(|(columns, target_columns)| BoundUnitRule::Through {
            columns,
            target,
            target_columns,
            rule: Box::new(rule),
        }))
    }
}

/// Takes the position of a row's key, its selected values, and its owner.
type OwnerCallback<'a> = &'a mut dyn FnMut(usize, Vec<Value>, Owner);

/// The rows of a table that match some keys.
#[derive(Clone, Copy)]
struct Rows<'a> {
    table: DbTableId,
    by: &'a [ColumnId],
    keys: &'a Cells<'a>,
}

impl Schema {
    pub fn unit_rule(&self, table: DbTableId) -> Option<&BoundUnitRule> {
        self.unit_rules.get(&table)
    }

    /// Fetches the rows that the run may point at.
    pub fn fetch_visible(
        &self,
        tx: &mut DbTransaction<'_>,
        table: DbTableId,
        by: &[ColumnId],
        keys: &Cells<'_>,
        select: &[ColumnId],
        each: RowCallback<'_>,
    ) -> DbResult<()> {
        let Some(rule) = self.unit_rule(table).filter(|_| self.is_confined) else {
            return tx.fetch(&self.db_tables[table], by, keys, select, each);
        };
        self.fetch_owners(tx, Rows { table, by, keys }, rule, select, &mut |position, values, owner| {
            if owner != Owner::Other {
                each(position, values);
            }
        })
    }

    /// The positions of the keys that match a row which the run may not change.
    pub fn forbidden_rows(
        &self,
        tx: &mut DbTransaction<'_>,
        table: DbTableId,
        by: &[ColumnId],
        keys: &Cells<'_>,
    ) -> DbResult<Vec<usize>> {
        if self.is_confined { self.foreign_rows(tx, table, by, keys) } else { Ok(Vec::new()) }
    }

    /// The positions of the keys that match a row which is not the unit's.
    pub fn foreign_rows(
        &self,
        tx: &mut DbTransaction<'_>,
        table: DbTableId,
        by: &[ColumnId],
        keys: &Cells<'_>,
    ) -> DbResult<Vec<usize>> {
        let mut foreign = Vec::new();
        if let Some(rule) = self.unit_rule(table) {
            self.fetch_owners(tx, Rows { table, by, keys }, rule, &[], &mut |position, _, owner| {
                foreign.extend((owner != Owner::Own).then_some(position));
            })?;
        }
        foreign.sort_unstable();
        foreign.dedup();
        Ok(foreign)
    }

    /// All the values that a unit's rows may have in the rule's columns, one row after the other.
    pub fn own_values(&self, connection: &mut dyn Connection, rule: &BoundUnitRule) -> DbResult<Vec<Value>> {
        let (target, target_columns, rule) = match rule {
            BoundUnitRule::Column(_, value) => return Ok(vec![value.clone()]),
            BoundUnitRule::Through { target, target_columns, rule, .. } => {
                (&self.db_tables[*target], target_columns, rule)
            }
            BoundUnitRule::All(_) => return Ok(Vec::new()),
        };
        let keys = if target.is_new { Vec::new() } else { self.own_values(connection, rule)? };
        let mut values = Vec::new();
        connection
            .scan(target, rule.columns(), &Vec::from_iter(&keys), target_columns, &mut |_, row| values.extend(row))?;
        Ok(values)
    }

    fn fetch_owners(
        &self,
        tx: &mut DbTransaction<'_>,
        Rows { table, by, keys }: Rows<'_>,
        rule: &BoundUnitRule,
        select: &[ColumnId],
        each: OwnerCallback<'_>,
    ) -> DbResult<()> {
        let db_table = &self.db_tables[table];
        let mut rows = Vec::new();
        tx.fetch(db_table, by, keys, &[select, rule.columns()].concat(), &mut |position, row| {
            rows.push((position, row))
        })?;
        let mut owners = vec![Owner::Nobody; rows.len()];
        match rule {
            BoundUnitRule::All(owner) => owners.fill(*owner),
            BoundUnitRule::Column(column, unit) => {
                let column = &db_table.columns[*column];
                let ignores_case = column.collation.ignores_case() || column.is_opaque;
                for (owner, (_, row)) in owners.iter_mut().zip(&rows) {
                    *owner = match &row[select.len()] {
                        Value::Null => Owner::Nobody,
                        value if value == unit => Owner::Own,
                        value if ignores_case && value.to_text().eq_ignore_ascii_case(&unit.to_text()) => Owner::Own,
                        _ => Owner::Other,
                    };
                }
            }
            BoundUnitRule::Through { target, target_columns, rule, .. } => {
                let keys: Vec<&Value> = rows.iter().flat_map(|(_, row)| &row[select.len()..]).collect();
                let targets = Rows { table: *target, by: target_columns, keys: &keys };
                self.fetch_owners(tx, targets, rule, &[], &mut |row, _, owner| owners[row] = owner)?;
            }
        }
        for ((position, mut row), owner) in rows.into_iter().zip(owners) {
            row.truncate(select.len());
            each(position, row, owner);
        }
        Ok(())
    }
}
