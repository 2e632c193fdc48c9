//! Who owns a stored value: what `update` spares, what `merge` keeps, and what `--overwrite` takes over.

use std::borrow::Cow;

use super::merged::Merge;
use super::{Planner, Row, StoredRow};
use crate::descriptor::{Field, UpdatePolicy};
use crate::model::{Json, Mode, Value};

impl Planner<'_> {
    /// Puts into the incoming values what has to stay of the stored ones.
    pub(super) fn protect(&mut self, merge: Merge<'_>, row: &Row, values: &mut Cow<'_, [Option<Value>]>) {
        let Merge { table, stored, mode } = merge;
        for &index in &table.protected_fields {
            let field = &table.fields[index];
            let old = stored.map(|stored| &stored.values[index]);
            if (values[index].is_some() && values[index].as_ref() == old) || !table.writes(field, self.pass) {
                continue;
            }
            if field.merges {
                let merged = merged_object(old, values[index].as_ref());
                values.to_mut()[index] = merged;
            }
            let Some((stored, old)) = stored.zip(old) else { continue };
            let is_unresolved = values[index].is_none() && row.lookup_key(index).is_some();
            let would_change = merge.value(values, index).is_some_and(|new| new != old) && !is_unresolved;
            if would_change && !self.may_write(field, old, stored) {
                values.to_mut()[index] = Some(old.clone());
                if !field.is_stamp && !matches!(mode, Mode::Initial | Mode::Ignore) {
                    self.kept.push(table.label(field));
                }
            }
        }
    }

    fn may_write(&self, field: &Field, old: &Value, stored: &StoredRow) -> bool {
        match field.update {
            _ if self.pipeline.overwrites => true,
            UpdatePolicy::Always => true,
            UpdatePolicy::Never => false,
            UpdatePolicy::IfEmpty => old.is_empty(),
            UpdatePolicy::UnlessEdited => is_as_written(field, old, stored).unwrap_or_else(|| old.is_empty()),
        }
    }

    /// Whether a value that is stored already is written again, so that it no longer counts as edited.
    #[inline]
    pub(super) fn takes_over(&self, field: &Field, old: &Value, stored: &StoredRow) -> bool {
        self.pipeline.overwrites
            && field.update == UpdatePolicy::UnlessEdited
            && !is_as_written(field, old, stored).unwrap_or_else(|| old.is_empty())
    }
}

fn is_as_written(field: &Field, value: &Value, stored: &StoredRow) -> Option<bool> {
    stored.written.as_ref()?.matches(&field.name, value)
}

/// A file that gives no members leaves all that are stored, under any mode.
fn merged_object(stored: Option<&Value>, given: Option<&Value>) -> Option<Value> {
    let Some(given) = given.filter(|given| !given.is_null()) else { return stored.or(given).cloned() };
    Some(stored.map_or(Json::Null, Json::from).merge(given.into()).to_value())
}
