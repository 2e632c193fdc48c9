//! A row as it would be stored: absent keeps, and empty clears.

use super::StoredRow;
use crate::descriptor::{Field, Table};
use crate::model::expression::Expression;
use crate::model::{Mode, Value};

/// What a new row gets for a field. None leaves it to the database.
#[inline]
pub fn inserted_value<'a>(field: &'a Field, given: &'a Option<Value>) -> Option<&'a Value> {
    given.as_ref().or_else(|| field.default_value())
}

/// How an incoming row's values combine with the stored ones.
#[derive(Clone, Copy)]
pub(super) struct Merge<'a> {
    pub table: &'a Table,
    pub mode: Mode,
    pub stored: Option<&'a StoredRow>,
}

impl<'a> Merge<'a> {
    /// What a field would hold. None if only the database can tell.
    #[inline]
    pub fn value<'v>(self, given: &'v [Option<Value>], field: usize) -> Option<&'v Value>
    where
        'a: 'v,
    {
        let stored = self.stored.and_then(|stored| stored.values.get(field));
        match (&given[field], stored) {
            (None, Some(stored)) if self.mode != Mode::Replace => Some(stored),
            (given, _) => inserted_value(&self.table.fields[field], given).or(stored),
        }
    }

    /// An update that gives none of an expression's fields leaves its result as it is.
    pub fn keeps_result(self, expression: &Expression, given: &[Option<Value>]) -> bool {
        let is_update = self.stored.is_some() && self.mode != Mode::Replace;
        let is_idle = expression.own_fields().next().is_some() && expression.own_fields().all(|it| given[it].is_none());
        is_update && is_idle && !expression.reads_own()
    }
}
