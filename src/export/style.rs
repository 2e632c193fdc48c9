//! Which names an export goes by: those of the descriptor's files wherever they can hold all, and else its own.

use crate::descriptor::{Format, Pipeline, Table};
use crate::parser::ROW;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// By the descriptor's paths.
    Document,
    /// By its headings.
    Rows,
    /// By the names of its tables and fields.
    Names,
}

impl Style {
    pub fn of(pipeline: &Pipeline, format: Format) -> Self {
        let declared = pipeline.source.format;
        let is_tabular = declared.is_some_and(Format::has_rows) || pipeline.source.reshapes_rows();
        let reads_rows = !has_routes(pipeline) && declared.is_none_or(Format::has_rows);
        let mut exported = pipeline.tables.iter().filter(|table| table.export.is_some());
        match format {
            Format::Xml if has_routes(pipeline) => Self::Document,
            Format::Json | Format::Jsonl if !is_tabular => Self::Document,
            Format::Csv if reads_rows && exported.all(|table| fits_rows(pipeline, table)) => Self::Rows,
            // Rows that repeat a record would not survive sorting.
            Format::Xlsx if reads_rows && exported.count() == 1 => Self::Rows,
            _ => Self::Names,
        }
    }
}

/// What a pipeline reads, as far as its descriptor tells.
pub fn native_format(pipeline: &Pipeline) -> Format {
    pipeline.source.format.unwrap_or(if has_routes(pipeline) { Format::Xml } else { Format::Csv })
}

pub fn has_routes(pipeline: &Pipeline) -> bool {
    pipeline.roots.iter().all(|&root| pipeline.tables[root].at.as_ref().is_some_and(|at| !at.is_self_test()))
}

/// Whether `fold`, `split` or `columns` can be run backwards for it, if it takes that.
fn fits_rows(pipeline: &Pipeline, table: &Table) -> bool {
    let source = &pipeline.source;
    let Some(at) = table.at.as_ref().filter(|_| table.parent.is_some()) else { return true };
    let is_within_cell =
        |id: usize| pipeline.tables[id].at.as_ref().is_some_and(|at| source.split_of(&at.text).is_some());
    let is_made = |name: &str| {
        (name == ROW && !source.fold.is_empty())
            || source.split_of(name).is_some()
            || source.columns.iter().any(|pattern| pattern.group == name)
    };
    let locations = at.locations(&pipeline.names);
    locations.iter().all(|location| location.names().next().is_none_or(is_made))
        || table.parent.is_some_and(|parent| pipeline.lineage(parent).any(is_within_cell))
}
