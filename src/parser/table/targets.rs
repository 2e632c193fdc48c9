//! Which fields a column feeds, by the name that the descriptor has for it.

use std::collections::BTreeMap;

use super::headings::Headings;
use crate::descriptor::{Field, Pipeline, Table, ValueSpec};

pub struct Target<'p> {
    pub table: &'p Table,
    pub field: &'p Field,
    pub spec: &'p ValueSpec,
    /// Whether its descriptor prefers this name to the field's others.
    pub is_first: bool,
}

/// Each field with each name that it is read from. The parts of a split cell are read from that cell.
pub fn targets(pipeline: &Pipeline) -> Vec<(&str, Target<'_>)> {
    let mut targets = Vec::new();
    for table in &pipeline.tables {
        let split = table.at.as_ref().filter(|at| pipeline.source.split_of(&at.text).is_some());
        for (field, spec) in table.fields.iter().flat_map(|field| field.specs().map(move |spec| (field, spec))) {
            for (index, path) in spec.paths.iter().enumerate() {
                let name = split.filter(|_| path.text == ".").unwrap_or(path).text.trim_start_matches("../");
                if !(name.ends_with("()") || name.starts_with(['.', '@', '*'])) {
                    targets.push((name, Target { table, field, spec, is_first: index == 0 }));
                }
            }
        }
    }
    targets
}

/// By `table.field`, the heading that feeds a field, where that is not the field's name.
pub fn headings_by_field(headings: &Headings, pipeline: &Pipeline) -> BTreeMap<String, String> {
    let columns = headings.columns.iter().filter(|column| column.group.is_none());
    let by_name: BTreeMap<&str, &str> =
        columns.filter_map(|column| Some((column.name.as_deref()?, column.heading.as_str()))).collect();
    let entry = |(name, Target { table, field, .. }): (&str, Target<'_>)| {
        let heading = by_name.get(name).filter(|heading| **heading != field.name)?;
        Some((format!("{}.{}", table.name, field.name), heading.to_string()))
    };
    // Reversed, so that a field's first path wins.
    targets(pipeline).into_iter().rev().filter_map(entry).collect()
}
