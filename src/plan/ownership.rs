//! Who owns a stored value: what `update` spares, what `merge` keeps, and what `--overwrite` takes over.

use std::borrow::Cow;

use super::merged::Merge;
use super::{Planner, Row, StoredRow};
use crate::descriptor::{Field, UpdatePolicy};
use crate::model::{Json, Mode, Value};

impl Planner<'_> {
    /// Puts into the incoming values what has to stay of a protected field's stored one.
    pub(super) fn protect(&mut self, merge: Merge<'_>, row: &Row, index: usize, values: &mut Cow<'_, [Option<Value>]>) {
        let Merge { table, stored, mode } = merge;
        let field = &table.fields[index];
        let old = stored.map(|stored| &stored.values[index]);
        if (values[index].is_some() && values[index].as_ref() == old) || !table.writes(field, self.pass) {
            return;
        }
        if field.merges {
            let merged = merged_object(old, values[index].as_ref());
            values.to_mut()[index] = merged;
        }
        let Some((stored, old)) = stored.zip(old) else { return };
        let would_change =
            merge.value(values, index).is_some_and(|new| new != old) && !row.is_unresolved(values, index);
        if would_change && !self.may_write(field, old, stored) {
            values.to_mut()[index] = Some(old.clone());
            if !field.is_stamp && !matches!(mode, Mode::Initial | Mode::Ignore) {
                self.kept.push(table.label(field));
            }
        }
    }

    fn may_write(&self, field: &Field, old: &Value, stored: &StoredRow) -> bool {
        match field.update {
            _ if self.pipeline.overwrites => true,
            UpdatePolicy::Always => true,
            UpdatePolicy::Never => false,
            UpdatePolicy::IfEmpty => old.is_empty(),
            UpdatePolicy::UnlessEdited => !is_edited(field, old, stored),
        }
    }

    /// Whether a value that is stored already is written again, so that it no longer counts as edited.
    #[inline]
    pub(super) fn takes_over(&self, field: &Field, old: &Value, stored: &StoredRow) -> bool {
        self.pipeline.overwrites && field.update == UpdatePolicy::UnlessEdited && is_edited(field, old, stored)
    }
}

/// A value that impex never wrote counts as edited, unless it is empty.
fn is_edited(field: &Field, value: &Value, stored: &StoredRow) -> bool {
    !stored.written.as_ref().and_then(|written| written.matches(&field.name, value)).unwrap_or_else(|| value.is_empty())
}

/// A file that gives no members leaves all that are stored, under any mode.
fn merged_object(stored: Option<&Value>, given: Option<&Value>) -> Option<Value> {
    let Some(given) = given.filter(|given| !given.is_null()) else { return stored.or(given).cloned() };
    Some(stored.map_or(Json::Null, Json::from).merge(given.into()).to_value())
}
