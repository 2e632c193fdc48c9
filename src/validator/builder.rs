//! A row in the making, with the rows above it.

use crate::descriptor::Table;
use crate::model::expression::Expression;
use crate::model::tree::Node;
use crate::model::{Key, Value};
use crate::plan::Row;

pub struct RowBuilder<'d, 't> {
    pub table: &'d Table,
    pub node: Node<'t>,
    pub row: Row,
    /// The row that each lookup found, by field.
    pub found: Vec<(usize, Key)>,
    pub parent: Option<&'d RowBuilder<'d, 't>>,
}

impl RowBuilder<'_, '_> {
    pub fn ancestor(&self, up: usize) -> Option<&Self> {
        std::iter::successors(Some(self), |builder| builder.parent).nth(up)
    }

    /// Whether only the planner can evaluate it.
    pub fn has_to_wait(&self, expression: &Expression) -> bool {
        self.lacks_input(expression) || expression.reads_stored()
    }

    fn lacks_input(&self, expression: &Expression) -> bool {
        expression.own_fields().any(|field| self.row.values[field].is_none())
    }

    pub fn lacks_all_input(&self, expression: &Expression) -> bool {
        self.lacks_input(expression) && expression.own_fields().all(|field| self.row.values[field].is_none())
    }

    /// An absent part of a key is its default, or null: there is no stored value to keep.
    pub fn complete_key(&mut self) {
        for &field in &self.table.key {
            if self.row.values[field].is_none() && self.row.lookup_key(field).is_none() {
                self.row.values[field] = Some(self.table.fields[field].spec.default.clone().unwrap_or(Value::Null));
            }
        }
    }
}
