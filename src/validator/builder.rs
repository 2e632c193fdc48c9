//! A row in the making, with the rows above it.

use crate::descriptor::Table;
use crate::model::expression::{Expression, Input};
use crate::model::tree::Node;
use crate::model::{Key, Value};
use crate::plan::Row;

pub struct RowBuilder<'d, 't> {
    pub table: &'d Table,
    pub node: Node<'t>,
    pub row: Row,
    /// The row that each lookup found, by field.
    pub found: Vec<(usize, Key)>,
    /// By field: what one that waits for the stored row would be in a new row, for those who cannot wait.
    pub provisional: Vec<(usize, Value)>,
    pub parent: Option<&'d RowBuilder<'d, 't>>,
}

impl<'d, 't> RowBuilder<'d, 't> {
    pub fn new(table: &'d Table, node: Node<'t>, row: Row, parent: Option<&'d Self>) -> Self {
        Self { table, node, row, found: Vec::new(), provisional: Vec::new(), parent }
    }
}

impl RowBuilder<'_, '_> {
    pub fn ancestor(&self, up: usize) -> Option<&Self> {
        std::iter::successors(Some(self), |builder| builder.parent).nth(up)
    }

    /// A field's value as far as the file tells it.
    pub fn value(&self, field: usize, takes_provisional: bool) -> Option<&Value> {
        let provisional =
            || self.provisional.iter().find(|(own, _)| takes_provisional && *own == field).map(|(_, value)| value);
        self.row.values[field].as_ref().or_else(provisional).or(self.table.fields[field].spec.default.as_ref())
    }

    /// Whether only the planner can evaluate it.
    pub fn has_to_wait(&self, expression: &Expression) -> bool {
        self.reads_open_field(expression, |owner, field| owner.row.values[field].is_none())
    }

    /// Whether its inputs may be stored otherwise than the file gives them.
    pub fn may_change(&self, expression: &Expression) -> bool {
        self.reads_open_field(expression, |owner, field| owner.row.is_open(owner.table, field))
    }

    fn reads_open_field(&self, expression: &Expression, is_open: impl Fn(&Self, usize) -> bool) -> bool {
        expression.inputs.iter().any(|input| match *input {
            Input::Field { up, field } | Input::Found { up, field, .. } => {
                self.ancestor(up).is_some_and(|owner| is_open(owner, field))
            }
            Input::Stored(_) => true,
            Input::Own | Input::Param(_) | Input::Match(_) => false,
        })
    }

    /// Whether it reads fields of this row, and the file gives none of them.
    pub fn lacks_all_input(&self, expression: &Expression) -> bool {
        let is_lacking = |field: usize| {
            let is_computed = self.provisional.iter().any(|(own, _)| *own == field);
            let expression = self.table.fields[field].spec.expression.as_ref().filter(|_| is_computed);
            self.row.values[field].is_none() && expression.is_none_or(|it| !it.reads_own() && self.lacks_all_input(it))
        };
        expression.own_fields().next().is_some() && expression.own_fields().all(is_lacking)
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
