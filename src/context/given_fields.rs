//! Which of a pipeline's fields its files have, in any record and even if empty.

use serde::{Deserialize, Serialize};

use crate::descriptor::{Field, Pipeline, Table, TableId};

/// By table and field.
#[derive(Default, Serialize, Deserialize)]
pub struct GivenFields(Vec<Vec<bool>>);

impl GivenFields {
    pub fn new(pipeline: &Pipeline) -> Self {
        Self(pipeline.tables.iter().map(|table| vec![false; table.fields.len()]).collect())
    }

    #[inline]
    pub fn note(&mut self, table: TableId, field: usize, is_given: bool) {
        self.0[table][field] |= is_given;
    }

    pub fn merge(&mut self, other: Self) {
        if self.0.is_empty() {
            *self = other;
            return;
        }
        for (own, is_given) in self.0.iter_mut().flatten().zip(other.0.into_iter().flatten()) {
            *own |= is_given;
        }
    }

    /// Each of a table's fields, and whether it is given.
    pub fn of_table<'p>(&self, pipeline: &'p Pipeline, id: TableId) -> impl Iterator<Item = (&'p Field, bool)> {
        pipeline.tables[id].fields.iter().zip(self.0.get(id).into_iter().flatten().copied())
    }

    /// The names under which the ledger keeps those that are given.
    pub fn names(&self, pipeline: &Pipeline) -> Vec<String> {
        let mut names = Vec::new();
        // An export has every column, so a supplier's next file would seem to lack some.
        for (id, table) in pipeline.tables.iter().enumerate().filter(|_| !pipeline.is_by_name) {
            let given = self.of_table(pipeline, id).filter(|(_, is_given)| *is_given);
            names.extend(given.map(|(field, _)| Self::name(table, field)));
        }
        names
    }

    pub fn name(table: &Table, field: &Field) -> String {
        format!("{}.{}", table.name, field.name)
    }
}
