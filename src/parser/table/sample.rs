//! A table's first rows as a run would read them, and what becomes of each column.

use std::collections::BTreeSet;

use serde::Serialize;

use super::cell_type::CellType;
use super::headings::{Column, Headings};
use super::layout::TableLayout;
use super::notices::lacking;
use super::targets::{Target, targets};
use crate::common::SourceError;
use crate::descriptor::Pipeline;
use crate::model::notice::{is_spelled_alike, may_mean_the_same};
use crate::model::{Kind, Notation};
use crate::parser::Source;

const SAMPLED_ROWS: usize = 5;
const MAX_SAMPLED_COLUMNS: usize = 300;

#[derive(Serialize)]
pub struct TableSample {
    pub columns: Vec<SampledColumn>,
    /// How many further columns there are.
    more_columns: usize,
    /// What a heading can be read as.
    choices: Vec<Choice>,
    /// The names that the descriptor expects, and no column has.
    lacking: Vec<String>,
    delimiter: char,
}

#[derive(Serialize)]
pub struct SampledColumn {
    pub heading: String,
    /// What the descriptor calls it. None if it is not read.
    name: Option<String>,
    /// Those that it feeds.
    fields: Vec<String>,
    /// A name that may be meant.
    pub suggestion: Option<String>,
    cells: Vec<SampledCell>,
}

#[derive(Serialize)]
struct SampledCell {
    text: String,
    /// As it would be stored, if it has a type.
    value: Option<String>,
    problem: Option<String>,
}

#[derive(Serialize)]
struct Choice {
    name: String,
    label: String,
}

/// `blank` finds the headings where the pipeline knows none of them.
pub fn sample(source: Source<'_>, blank: &Pipeline) -> Result<TableSample, SourceError> {
    let pipeline = source.pipeline;
    let layout = TableLayout::find(source).or_else(|_| TableLayout::find(Source { pipeline: blank, ..source }))?;
    let headings = Headings::new(&layout.header, pipeline);
    let targets = targets(pipeline);
    let of_name = |name| targets.iter().filter(move |(own, _)| Some(*own) == name).map(|(_, target)| target);
    let shown = || headings.columns.iter().enumerate().filter(|(at, _)| Some(*at) != headings.reserved_column);
    let mut rows = layout.records(source)?;
    let mut cells = Vec::new();
    while cells.len() < SAMPLED_ROWS && rows.next()?.is_some() {
        let texts = rows.texts().into_iter().enumerate();
        cells.push(texts.map(|(position, text)| (text, rows.cell_type(position))).collect::<Vec<_>>());
    }
    let column = |(position, Column { heading, name, split, .. }): (usize, &'_ Column)| {
        let fed: Vec<&Target<'_>> =
            targets.iter().filter(|(own, _)| Some(*own) == name.as_deref()).map(|it| &it.1).collect();
        let typed = fed.iter().find(|it| it.spec.expression.is_none() && split.is_none());
        let kind = typed.map_or(Kind::Text, |target| target.spec.kind);
        let cell = |row: &Vec<(String, CellType)>| {
            let (text, cell_type) = row.get(position).cloned().unwrap_or((String::new(), CellType::Text));
            read_cell(source, kind, text, cell_type)
        };
        SampledColumn {
            heading: heading.clone(),
            name: name.clone(),
            fields: fed.iter().map(|target| label(target)).collect(),
            suggestion: None,
            cells: cells.iter().map(cell).collect(),
        }
    };
    let mut columns: Vec<SampledColumn> = shown().take(MAX_SAMPLED_COLUMNS).map(column).collect();
    let lacking = lacking(pipeline, &headings);
    suggest(&mut columns, lacking.iter().map(|(name, _)| *name).collect(), |name| {
        of_name(Some(name)).map(|target| target.field.name.as_str()).collect()
    });
    let mut offered = BTreeSet::new();
    let choices = targets.iter().filter(|(name, target)| target.is_first && offered.insert(*name));
    Ok(TableSample {
        more_columns: shown().count() - columns.len(),
        columns,
        choices: choices.map(|(name, target)| Choice { name: name.to_string(), label: label(target) }).collect(),
        lacking: lacking.iter().filter(|(_, is_optional)| !is_optional).map(|(name, _)| name.to_string()).collect(),
        delimiter: layout.dialect.delimiter.into(),
    })
}

fn label(Target { table, field, .. }: &Target<'_>) -> String {
    if table.parent.is_none() { field.name.clone() } else { format!("{}.{}", table.name, field.name) }
}

fn read_cell(source: Source<'_>, kind: Kind, text: String, cell_type: CellType) -> SampledCell {
    let options = &source.pipeline.source;
    let notation = if cell_type == CellType::Text { Notation::InFile(&source) } else { Notation::Plain };
    let trimmed = text.trim();
    let is_typed = kind != Kind::Text && !trimmed.is_empty() && !options.null.iter().any(|null| null == trimmed);
    let (value, problem) = match is_typed.then(|| options.value_format.read(kind, trimmed, notation)) {
        Some(Ok(value)) => (Some(value.to_string()), None),
        Some(Err(error)) => (None, Some(error.to_string())),
        None => (None, None),
    };
    SampledCell { text, value, problem }
}

/// Gives each lacking name to one unread column, whose heading is like that name or like one of its fields.
fn suggest<'p>(columns: &mut [SampledColumn], mut lacking: Vec<&'p str>, fields_of: impl Fn(&'p str) -> Vec<&'p str>) {
    for is_near in [is_spelled_alike, may_mean_the_same] {
        lacking.retain(|&name| {
            let mut words = fields_of(name);
            words.push(name);
            let mut unread = columns.iter_mut().filter(|column| column.name.is_none() && column.suggestion.is_none());
            let near = unread.find(|column| words.iter().any(|word| is_near(word, &column.heading)));
            near.map(|column| column.suggestion = Some(name.into())).is_none()
        });
    }
}
