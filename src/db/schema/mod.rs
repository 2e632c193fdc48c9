//! Fits a pipeline to a database: which column holds what, what has to be created, and what does not match.
//!
//! Fitting only reads. A dry run and `impex check` thus see what a run would, without [`Schema::statements`].

mod column;
mod define;
mod dependent;
mod fit;
mod order;

use super::{ColumnId, Shape};
use crate::descriptor::{TableId, TableName};

pub use dependent::{Dependent, Pointer, PointerKind};
pub use fit::{fit, survey};
pub use order::Order;

/// An index into [`Schema::shapes`].
pub type ShapeId = usize;

#[derive(Debug, Default)]
pub struct Schema {
    pub shapes: Vec<Shape>,
    /// One for each of the pipeline's tables.
    pub layouts: Vec<Layout>,
    /// One for each reference. None while its table does not exist.
    pub targets: Vec<Option<Target>>,
    /// What this pipeline declares.
    pub pointers: Vec<Pointer>,
    /// What any pipeline has declared, as far as a deletion here can reach it.
    pub dependents: Vec<Dependent>,
    /// The SQL that creates and extends tables.
    pub statements: Vec<String>,
    pub notices: Vec<String>,
}

/// The columns of one table of the pipeline.
#[derive(Debug, Default)]
pub struct Layout {
    pub shape: ShapeId,
    pub id: Option<ColumnId>,
    pub parent: Vec<ColumnId>,
    /// One for each stored field.
    pub fields: Vec<ColumnId>,
    /// The parent's columns, then the key's.
    pub key: Vec<ColumnId>,
    /// The columns in which the scorecard looks for duplicates.
    pub compared: Vec<ColumnId>,
    /// Whether the database itself refuses a second row with the same key, null parts aside.
    pub guards_key: bool,
}

/// Where a reference finds its row.
#[derive(Debug)]
pub struct Target {
    pub shape: ShapeId,
    pub matches: Vec<ColumnId>,
    /// The identity, then the columns that expressions read.
    pub select: Vec<ColumnId>,
}

impl Layout {
    pub fn identity(&self) -> &[ColumnId] {
        self.id.as_ref().map_or(&self.key, std::slice::from_ref)
    }
}

impl Schema {
    pub fn find(&self, name: &TableName) -> Option<ShapeId> {
        self.shapes.iter().position(|shape| shape.name == *name)
    }

    /// Each table with its generated id, and the lists of columns that its rows are found by.
    pub fn searches(&self) -> impl Iterator<Item = (&Shape, Option<ColumnId>, Vec<&[ColumnId]>)> {
        self.shapes.iter().enumerate().map(|(id, shape)| {
            let layouts = || self.layouts.iter().filter(move |layout| layout.shape == id);
            let targets = || self.targets.iter().flatten().filter(move |target| target.shape == id);
            let dependents = self.dependents.iter().filter(|dependent| dependent.holder == id);
            let identities =
                targets().map(|target| target.select[0]).filter(|&column| shape.columns[column].is_generated);
            let mut searches: Vec<&[ColumnId]> = layouts().map(|layout| &*layout.key).collect();
            searches.extend(targets().map(|target| &*target.matches));
            searches.extend(layouts().flat_map(|layout| layout.compared.chunks(1)));
            searches.extend(dependents.map(|dependent| &*dependent.columns));
            // Without a pipeline, rows are found as the database would find them.
            let indexes = shape.indexes.iter().filter(|_| layouts().next().is_none());
            searches.extend(indexes.map(|index| &*index.columns));
            searches.sort_unstable();
            searches.dedup();
            (shape, layouts().filter_map(|layout| layout.id).chain(identities).next(), searches)
        })
    }

    pub fn shape_of(&self, table: TableId) -> &Shape {
        &self.shapes[self.layouts[table].shape]
    }
}
