//! Joins the matches of a list that have equal keys into one row.

use smallvec::SmallVec;

use super::builder::RowBuilder;
use crate::descriptor::{Pipeline, Table};
use crate::model::{Code, Level, Mode, Problem};
use crate::plan::{Deferred, Row, join};

/// Each row stays where its key first stood.
pub fn merge_equal_keys(builders: &mut Vec<RowBuilder<'_, '_>>, pipeline: &Pipeline, problems: &mut Vec<Problem>) {
    let Some(table) = builders.first().map(|builder| builder.table) else { return };
    let absorb = |into: &mut RowBuilder<'_, '_>, later: RowBuilder<'_, '_>| {
        into.found.splice(0..0, later.found);
        merge(&mut into.row, later.row, table, pipeline, problems);
    };
    merge_by(builders, |builder| &builder.row, table, absorb);
}

fn merge_by<T>(items: &mut Vec<T>, row: fn(&T) -> &Row, table: &Table, mut absorb: impl FnMut(&mut T, T)) {
    if table.key.is_empty() || items.len() < 2 {
        return;
    }
    let compare = |a: usize, b: usize| row(&items[a]).compare_keys(row(&items[b]), table);
    let mut order: SmallVec<[usize; 16]> = (0..items.len()).collect();
    order.sort_by(|&a, &b| compare(a, b));
    let groups = order.chunk_by(|&a, &b| compare(a, b).is_eq());
    let repeats: Vec<(usize, usize)> =
        groups.flat_map(|group| group[1..].iter().map(|&later| (group[0], later))).collect();
    if repeats.is_empty() {
        return;
    }
    let mut slots: Vec<Option<T>> = items.drain(..).map(Some).collect();
    for (first, later) in repeats {
        if let (Some(later), Some(first)) = (slots[later].take(), &mut slots[first]) {
            absorb(first, later);
        }
    }
    items.extend(slots.into_iter().flatten());
}

fn merge(into: &mut Row, later: Row, table: &Table, pipeline: &Pipeline, problems: &mut Vec<Problem>) {
    if into.mode == Some(Mode::Delete) {
        *into = later;
        return;
    }
    let is_blank = into.blank && later.blank;
    for (index, field) in table.fields.iter().enumerate().filter(|(_, field)| field.stored && !field.is_insert_only()) {
        let is_given = |row: &Row| row.values[index].is_some() || row.lookup_key(index).is_some();
        let (old, new) = (into.key_part(index), later.key_part(index));
        if is_given(into) && is_given(&later) && old != new && !is_blank {
            let reason = format!("an earlier row with the same key says '{}'; the last one wins", join(old));
            let warning = Problem::new(Code::Repeated, reason).level(Level::Warn).value(&join(new));
            problems.push(*warning.at(&table.name, &field.name).line(later.line));
        }
    }
    let absent: Vec<usize> = (0..table.fields.len()).filter(|&field| later.values[field].is_none()).collect();
    for (index, new) in later.values.into_iter().enumerate().filter(|(_, value)| value.is_some()) {
        into.values[index] = new;
        into.deferred.retain(|deferred| subject(deferred) != Subject::Field(index));
    }
    for deferred in later.deferred {
        // It is computed again, from the values of both rows.
        if let Deferred::Expression { field, .. } | Deferred::Reference { field, .. } = deferred
            && absent.contains(&field)
        {
            into.values[field] = None;
        }
        into.deferred.retain(|earlier| subject(earlier) != subject(&deferred));
        into.deferred.push(deferred);
    }
    for list in later.lists {
        let Some(earlier) = into.lists.iter_mut().find(|earlier| earlier.table == list.table) else {
            into.lists.push(list);
            continue;
        };
        earlier.mode = list.mode.or(earlier.mode);
        earlier.given |= list.given;
        earlier.rows.extend(list.rows);
        let child = &pipeline.tables[list.table];
        merge_by(&mut earlier.rows, |row| row, child, |into, later| merge(into, later, child, pipeline, problems));
    }
    into.mode = later.mode.or(into.mode);
    into.blank &= later.blank;
}

#[derive(PartialEq)]
enum Subject {
    Field(usize),
    Rule(usize),
}

fn subject(deferred: &Deferred) -> Subject {
    match *deferred {
        Deferred::Reference { field, .. } | Deferred::Expression { field, .. } | Deferred::Spellings { field, .. } => {
            Subject::Field(field)
        }
        Deferred::Rule { rule, .. } => Subject::Rule(rule),
    }
}
