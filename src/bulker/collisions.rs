//! Which changes of a batch can share their statements.
//!
//! Two rows that want the same unique value make the database refuse the batch, and bisection then decides by file
//! order. The database cannot see the other case: a record takes a value that only a later one lets go of. One at a
//! time the first would be refused, so the two must not be written together.

use std::mem::discriminant;
use std::ops::Range;

use foldhash::HashSet;

use crate::db::WriteOrder;
use crate::descriptor::{Pipeline, TableId};
use crate::model::Value;
use crate::plan::{Action, Change, inserted_value};

/// A table, one of its fields, and a value of it.
type UniqueValue<'a> = (TableId, usize, &'a Value);

/// What a record's change does to the values under second unique constraints.
#[derive(Default)]
struct Effect<'a> {
    takes: Vec<UniqueValue<'a>>,
    frees: Vec<UniqueValue<'a>>,
    /// Whether it frees a value that only the database can compare.
    frees_unknown: bool,
}

/// Cuts the changes, one for each record, into groups of one table that are written one after the other.
pub fn groups(changes: &[Change<'_>], pipeline: &Pipeline, order: &WriteOrder) -> Vec<Range<usize>> {
    let mut groups: Vec<Range<usize>> = Vec::new();
    let mut taken = HashSet::default();
    let mut last_stands_alone = false;
    for (index, change) in changes.iter().enumerate() {
        let effect =
            if order.keeps_file_order(change.table) { effect(change, pipeline, order) } else { Effect::default() };
        let stands_alone = effect.frees_unknown || (order.is_strict && !effect.frees.is_empty());
        let collides = stands_alone || last_stands_alone || effect.frees.iter().any(|value| taken.contains(value));
        let is_alike = |other: &Change<'_>| {
            other.table == change.table
                && (!order.is_strict || discriminant(&other.action) == discriminant(&change.action))
        };
        match groups.last_mut() {
            Some(group) if !collides && is_alike(&changes[group.start]) => group.end = index + 1,
            _ => {
                groups.push(index..index + 1);
                taken.clear();
            }
        }
        taken.extend(effect.takes);
        last_stands_alone = stands_alone;
    }
    groups
}

/// A deleted record has none: deletions get a dependency level of their own.
fn effect<'a>(record: &'a Change<'a>, pipeline: &'a Pipeline, order: &WriteOrder) -> Effect<'a> {
    let mut effect = Effect::default();
    if matches!(record.action, Action::Delete { .. }) {
        return effect;
    }
    record.walk(&mut |Change { table: id, action, .. }| {
        let table = &pipeline.tables[*id];
        let unique = &order.unique_fields[*id];
        let freed_before = effect.frees.len();
        for &field in &unique.fields {
            let (taken, freed) = match action {
                Action::Insert { values, .. } => (inserted_value(&table.fields[field], &values[field]), None),
                Action::Delete { stored } => (None, Some(&stored.values[field])),
                Action::Update { stored, fields } => match fields.iter().find(|(changed, _)| *changed == field) {
                    Some((_, new)) => (Some(new), Some(&stored.values[field])),
                    // Under a constraint on several columns, a value that stays is part of what the row takes.
                    None if fields.iter().any(|(other, _)| unique.fields.contains(other)) => {
                        (Some(&stored.values[field]), None)
                    }
                    None => (None, None),
                },
            };
            effect.takes.extend(taken.map(|value| (*id, field, value)));
            effect.frees.extend(freed.map(|value| (*id, field, value)));
        }
        effect.frees_unknown |= !unique.is_comparable && effect.frees.len() > freed_before;
        effect.frees_unknown |= unique.has_more_below && matches!(action, Action::Delete { .. });
    });
    effect
}
