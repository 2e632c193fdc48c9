//! Which columns point at which tables. The ledger keeps this, so that a DELETE knows of every pipeline's references.

use super::fit::Fitter;
use crate::common::StoreResult;
use crate::db::{ColumnId, Follower, Schema, Shape, ShapeId};
use crate::descriptor::{Pipeline, TableName, Timing};

crate::common::words! {
    /// What becomes of a row when the row that it points at is deleted.
    pub enum PointerKind {
        /// It goes too: a child row, or one with `on_delete = "cascade"`.
        Cascade = "cascade",
        /// It goes too, and counts as a relation.
        Link = "link",
        /// The column becomes null.
        Ref = "ref",
        /// It keeps the other row from being deleted.
        Lookup = "lookup",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pointer {
    pub holder: TableName,
    pub columns: Vec<String>,
    pub target: TableName,
    pub target_columns: Vec<String>,
    pub kind: PointerKind,
}

/// A pointer whose tables and columns are all there.
#[derive(Debug)]
pub struct Dependent {
    pub holder: ShapeId,
    pub columns: Vec<ColumnId>,
    pub target: ShapeId,
    pub target_columns: Vec<ColumnId>,
    pub kind: PointerKind,
}

impl Pointer {
    fn is_same(&self, other: &Self) -> bool {
        (&self.holder, &self.columns, &self.target) == (&other.holder, &other.columns, &other.target)
    }
}

pub fn declared(schema: &Schema, pipeline: &Pipeline) -> Vec<Pointer> {
    let mut pointers: Vec<Pointer> = Vec::new();
    let mut add =
        |(holder, columns): (ShapeId, &[ColumnId]), (target, target_columns): (ShapeId, &[ColumnId]), kind| {
            let (holder, target) = (&schema.shapes[holder], &schema.shapes[target]);
            let pointer = Pointer {
                holder: holder.name.clone(),
                columns: columns.iter().map(|&column| holder.columns[column].name.clone()).collect(),
                target: target.name.clone(),
                target_columns: target_columns.iter().map(|&column| target.columns[column].name.clone()).collect(),
                kind,
            };
            pointers.extend(Some(pointer).filter(|new| !pointers.iter().any(|known| known.is_same(new))));
        };
    for (table, layout) in pipeline.tables.iter().zip(&schema.layouts) {
        if let Some(parent) = table.parent.map(|parent| &schema.layouts[parent]) {
            let kind = if table.is_link() { PointerKind::Link } else { PointerKind::Cascade };
            add((layout.shape, &layout.parent), (parent.shape, parent.identity()), kind);
        }
        for (index, (field, column)) in table.fields.iter().zip(&layout.fields).enumerate() {
            let Some(reference) = &field.reference else { continue };
            let Some(target) = &schema.targets[reference.index] else { continue };
            let kind = match reference.timing {
                Timing::RelationPass if table.key.contains(&index) => PointerKind::Link,
                Timing::RelationPass => PointerKind::Ref,
                _ if reference.cascade => PointerKind::Cascade,
                _ => PointerKind::Lookup,
            };
            add((layout.shape, &[*column]), (target.shape, &target.select[..1]), kind);
        }
    }
    pointers
}

/// What the database would do on its own, impex does first, so that history has it.
fn followers(shape: &Shape) -> impl Iterator<Item = Pointer> {
    // A null would match the rows that point at nothing.
    let is_plain = |follower: &&Follower| {
        let is_given = shape.columns[follower.target].not_null || shape.primary_key.contains(&follower.target);
        is_given && !(follower.cascades && follower.holder == shape.name)
    };
    shape.followers.iter().filter(is_plain).map(|follower| Pointer {
        holder: follower.holder.clone(),
        columns: vec![follower.column.clone()],
        target: shape.name.clone(),
        target_columns: vec![shape.columns[follower.target].name.clone()],
        kind: if follower.cascades { PointerKind::Cascade } else { PointerKind::Ref },
    })
}

impl Fitter<'_> {
    /// Follows the pointers from the tables at hand. One whose table or column has been dropped is passed over.
    pub(super) fn reach_dependents(&mut self, mut known: Vec<Pointer>) -> StoreResult<()> {
        known.retain(|pointer| !self.schema.pointers.iter().any(|own| own.is_same(pointer)));
        let mut waiting = [self.schema.pointers.clone(), known].concat();
        let (mut seen, mut followed) = (waiting.clone(), 0);
        let mut next = |schema: &Schema, waiting: &mut Vec<Pointer>| {
            for pointer in schema.shapes[followed..].iter().flat_map(followers) {
                if !seen.iter().any(|known| known.is_same(&pointer)) {
                    seen.push(pointer.clone());
                    waiting.push(pointer);
                }
            }
            followed = schema.shapes.len();
            waiting.iter().enumerate().find_map(|(position, pointer)| Some((position, schema.find(&pointer.target)?)))
        };
        while let Some((position, target)) = next(&self.schema, &mut waiting) {
            let pointer = waiting.remove(position);
            let Some(holder) = self.load(&pointer.holder, false)? else { continue };
            let find = |shape: ShapeId, names: &[String]| {
                names.iter().map(|name| self.schema.shapes[shape].column(name)).collect()
            };
            if let (Some(columns), Some(target_columns)) =
                (find(holder, &pointer.columns), find(target, &pointer.target_columns))
            {
                self.schema.dependents.push(Dependent { holder, columns, target, target_columns, kind: pointer.kind });
            }
        }
        Ok(())
    }
}
