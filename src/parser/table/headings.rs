//! Decides what each column of a table is to the descriptor.

use foldhash::HashMap;

use super::formula::is_guarded;
use super::header::Header;
use super::names::{NameIndex, is_reserved};
use crate::descriptor::{Pattern, Pipeline, Split};
use crate::model::path::Path;
use crate::model::tree::Names;

pub struct Headings {
    pub columns: Vec<Column>,
    /// The nodes that `source.columns` makes.
    pub groups: Vec<Group>,
    /// The position of a reject file's reasons, or of an export's mark.
    pub reserved_column: Option<usize>,
    pub is_of_export: bool,
    /// Whether its cells are guarded against formulas.
    pub is_guarded: bool,
    /// Those of the pairs in a cell that the descriptor may read. None is any.
    pub pair_names: Option<Names>,
}

pub struct Column {
    /// Empty where the file has none.
    pub heading: String,
    /// What the descriptor calls its cells. None if it does not read them.
    pub name: Option<String>,
    pub group: Option<usize>,
    pub split: Option<Split>,
    /// Whether its cells are JSON, as an export by name has a list or a reference.
    pub holds_json: bool,
}

/// The columns whose headings fill the placeholders of a pattern alike.
pub struct Group {
    pub name: String,
    pub attributes: Vec<(String, String)>,
    pub positions: Vec<usize>,
}

impl Headings {
    pub fn new(header: &Header, pipeline: &Pipeline) -> Self {
        let cells = &header.headings;
        let index = NameIndex::new(pipeline);
        let targets = cells.iter().filter_map(|cell| index.renamed(cell.trim()));
        let taken: Vec<&str> = targets.filter_map(|target| index.spelling(target)).collect();
        let reserved_column = cells.iter().position(|cell| is_reserved(cell.trim()));
        let is_of_export = header.is_of_export();
        let pair_names = (!has_wildcard(pipeline)).then(|| pipeline.names.clone());
        let mut headings = Self {
            columns: Vec::new(),
            groups: Vec::new(),
            reserved_column,
            is_of_export,
            is_guarded: reserved_column.is_some() || pipeline.source.is_guarded,
            pair_names,
        };
        let mut group_numbers = HashMap::default();
        for (position, cell) in cells.iter().enumerate() {
            let heading = cell[usize::from(reserved_column.is_some() && is_guarded(cell))..].trim();
            // Of `Name` and `name`, the descriptor means the one that it spells.
            let is_best_spelling = |name: &str| name == heading || !cells.iter().any(|cell| cell.trim() == name);
            let is_meant = |name: &&str| is_best_spelling(name) && !is_only_of_pattern(name, pipeline);
            let mut name = match index.renamed(heading) {
                Some(target) => index.spelling(target),
                None => index.spelling(heading).filter(|name| is_meant(name) && !taken.contains(name)),
            };
            let read_as = index.renamed(heading).unwrap_or(heading);
            if name.is_none() && pipeline.is_blank() && !heading.is_empty() {
                name = Some(read_as);
            }
            let mut group = None;
            if name.is_none()
                && Some(position) != reserved_column
                && let Some((pattern, attributes)) = match_pattern(read_as, pipeline)
            {
                let number = *group_numbers.entry((&pattern.group, attributes.clone())).or_insert_with(|| {
                    headings.groups.push(Group { name: pattern.group.clone(), attributes, positions: Vec::new() });
                    headings.groups.len() - 1
                });
                headings.groups[number].positions.push(position);
                group = Some(number);
                name = Some(&pattern.cell);
            }
            let split = name.and_then(|name| pipeline.source.split_of(name)).cloned();
            let holds_json = pipeline.is_by_name && name.is_some_and(|name| is_list_or_reference(name, pipeline));
            let name = name.map(String::from);
            headings.columns.push(Column { heading: heading.into(), name, group, split, holds_json });
        }
        if let Some(reserved_column) = reserved_column {
            headings.columns[reserved_column].name = None;
        }
        headings
    }

    /// The positions of the columns that have these names.
    pub fn positions(&self, names: &[String]) -> Vec<usize> {
        let is_named =
            |column: &Column| column.group.is_none() && column.name.as_ref().is_some_and(|name| names.contains(name));
        (0..self.columns.len()).filter(|&position| is_named(&self.columns[position])).collect()
    }

    /// Whether a row of so many cells lines up with the headings. It may lack only cells that have no heading.
    pub fn line_up_with(&self, cells: usize) -> bool {
        let is_spare = |column: &Column| column.heading.is_empty() || is_reserved(&column.heading);
        self.columns.get(cells..).is_some_and(|lacking| lacking.iter().all(is_spare))
    }
}

fn is_list_or_reference(name: &str, pipeline: &Pipeline) -> bool {
    pipeline.roots.iter().map(|&root| &pipeline.tables[root]).any(|table| {
        table.children.iter().any(|&child| pipeline.tables[child].name == name)
            || table.fields.iter().any(|field| field.name == name && field.reference.is_some())
    })
}

/// Whether the descriptor has a name only for the nodes of `source.columns`, and not as a heading.
fn is_only_of_pattern(name: &str, pipeline: &Pipeline) -> bool {
    let patterns = &pipeline.source.columns;
    let is_in_group = |id: usize| {
        let routes =
            pipeline.lineage(id).flat_map(|id| &pipeline.tables[id].at).flat_map(|at| at.locations(&pipeline.names));
        routes.into_iter().any(|route| route.names().any(|name| patterns.iter().any(|pattern| pattern.group == name)))
    };
    let mut outside =
        (0..pipeline.tables.len()).filter(|&id| !is_in_group(id)).flat_map(|id| pipeline.tables[id].specs());
    patterns.iter().any(|pattern| pattern.has_name(name))
        && !outside.any(|spec| spec.paths.iter().any(|path| path.text == name))
}

fn has_wildcard(pipeline: &Pipeline) -> bool {
    pipeline
        .tables
        .iter()
        .any(|table| table.specs().flat_map(|spec| &spec.paths).chain(&table.at).any(Path::has_wildcard))
}

/// The pattern, and what fills its placeholders.
fn match_pattern<'p>(heading: &str, pipeline: &'p Pipeline) -> Option<(&'p Pattern, Vec<(String, String)>)> {
    pipeline.source.columns.iter().find_map(|pattern| Some((pattern, pattern.read(heading)?)))
}
