//! Which columns point at which tables. The ledger keeps this, so that a DELETE knows of every pipeline's references.

use strum::{Display, IntoStaticStr, VariantArray};

use super::bind::Binder;
use crate::common::DbResult;
use crate::db::{ColumnId, DbTableId, IncomingForeignKey, Schema, TableInfo};
use crate::descriptor::{Pipeline, ResolvedBy, TableName};

/// What becomes of a row when the row that it points at is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum ReferenceKind {
    /// It goes too: a child row, or one with `on_delete = "cascade"`.
    Cascade,
    /// It goes too, and counts as a relation.
    Link,
    /// The column becomes null.
    Ref,
    /// It keeps the other row from being deleted.
    Lookup,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredReference {
    pub holder: TableName,
    pub columns: Vec<String>,
    pub target: TableName,
    pub target_columns: Vec<String>,
    pub kind: ReferenceKind,
}

/// A pointer whose tables and columns are all there.
#[derive(Debug)]
pub struct BoundReference {
    pub holder: DbTableId,
    pub columns: Vec<ColumnId>,
    pub target: DbTableId,
    pub target_columns: Vec<ColumnId>,
    pub kind: ReferenceKind,
}

impl DeclaredReference {
    fn is_same(&self, other: &Self) -> bool {
        (&self.holder, &self.columns, &self.target) == (&other.holder, &other.columns, &other.target)
    }
}

pub fn declared(schema: &Schema, pipeline: &Pipeline) -> Vec<DeclaredReference> {
    let mut declared_references: Vec<DeclaredReference> = Vec::new();
    let mut add =
        |(holder, columns): (DbTableId, &[ColumnId]), (target, target_columns): (DbTableId, &[ColumnId]), kind| {
            let (holder, target) = (&schema.db_tables[holder], &schema.db_tables[target]);
            let declaration = DeclaredReference {
                holder: holder.name.clone(),
                columns: columns.iter().map(|&column| holder.columns[column].name.clone()).collect(),
                target: target.name.clone(),
                target_columns: target_columns.iter().map(|&column| target.columns[column].name.clone()).collect(),
                kind,
            };
            declared_references
                .extend(Some(declaration).filter(|new| !declared_references.iter().any(|known| known.is_same(new))));
        };
    for (table, column_map) in pipeline.tables.iter().zip(&schema.column_maps) {
        if let Some(parent) = table.parent.map(|parent| &schema.column_maps[parent]) {
            let kind = if table.is_link() { ReferenceKind::Link } else { ReferenceKind::Cascade };
            add((column_map.db_table, &column_map.parent), (parent.db_table, parent.identity()), kind);
        }
        for (index, (field, column)) in table.fields.iter().zip(&column_map.fields).enumerate() {
            let Some(reference) = &field.reference else { continue };
            let Some(target) = &schema.targets[reference.index] else { continue };
            let kind = match reference.resolved_by {
                ResolvedBy::RelationPass if table.key.contains(&index) => ReferenceKind::Link,
                ResolvedBy::RelationPass => ReferenceKind::Ref,
                _ if reference.cascade => ReferenceKind::Cascade,
                _ => ReferenceKind::Lookup,
            };
            add((column_map.db_table, &[*column]), (target.db_table, &target.select[..1]), kind);
        }
    }
    declared_references
}

/// What the database would do on its own, impex does first, so that history has it.
fn incoming_foreign_keys(db_table: &TableInfo) -> impl Iterator<Item = DeclaredReference> {
    // A null would match the rows that point at nothing.
    let is_plain = |foreign_key: &&IncomingForeignKey| {
        let is_given =
            db_table.columns[foreign_key.target].not_null || db_table.primary_key.contains(&foreign_key.target);
        is_given && !(foreign_key.cascades && foreign_key.holder == db_table.name)
    };
    db_table.incoming_foreign_keys.iter().filter(is_plain).map(|foreign_key| DeclaredReference {
        holder: foreign_key.holder.clone(),
        columns: vec![foreign_key.column.clone()],
        target: db_table.name.clone(),
        target_columns: vec![db_table.columns[foreign_key.target].name.clone()],
        kind: if foreign_key.cascades { ReferenceKind::Cascade } else { ReferenceKind::Ref },
    })
}

impl Binder<'_> {
    /// Follows the pointers from the tables at hand. One whose table or column has been dropped is passed over.
    pub(super) fn bind_references(&mut self, mut known: Vec<DeclaredReference>) -> DbResult<()> {
        known.retain(|declaration| !self.schema.declared_references.iter().any(|own| own.is_same(declaration)));
        let mut waiting = [self.schema.declared_references.clone(), known].concat();
        let (mut seen, mut followed) = (waiting.clone(), 0);
        let mut next = |schema: &Schema, waiting: &mut Vec<DeclaredReference>| {
            for declaration in schema.db_tables[followed..].iter().flat_map(incoming_foreign_keys) {
                if !seen.iter().any(|known| known.is_same(&declaration)) {
                    seen.push(declaration.clone());
                    waiting.push(declaration);
                }
            }
            followed = schema.db_tables.len();
            waiting
                .iter()
                .enumerate()
                .find_map(|(position, declaration)| Some((position, schema.find(&declaration.target)?)))
        };
        while let Some((position, target)) = next(&self.schema, &mut waiting) {
            let declaration = waiting.remove(position);
            let Some(holder) = self.load(&declaration.holder, false)? else { continue };
            let find = |db_table: DbTableId, names: &[String]| {
                names.iter().map(|name| self.schema.db_tables[db_table].column(name)).collect()
            };
            if let (Some(columns), Some(target_columns)) =
                (find(holder, &declaration.columns), find(target, &declaration.target_columns))
            {
                self.schema.bound_references.push(BoundReference {
                    holder,
                    columns,
                    target,
                    target_columns,
                    kind: declaration.kind,
                });
            }
        }
        Ok(())
    }
}
