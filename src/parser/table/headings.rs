//! Decides what each column of a table is to the descriptor.

use foldhash::HashMap;

use super::formula::is_guarded;
use super::header::Header;
use crate::descriptor::{Pattern, Pipeline};
use crate::model::key_text;

/// The column in which a reject file gives the reason.
const REASON_HEADING: &str = "impex_error";
/// What may follow it: the input's decimal mark, where the refused rows alone would suggest another.
const DECIMAL_MARKS: [(char, &str); 2] = [(',', " (decimal comma)"), ('.', " (decimal point)")];
/// The empty column by which an export says that cells are guarded against formulas. It counts as the reason's.
pub const GUARD_HEADING: &str = "impex_guarded";

pub struct Headings {
    pub columns: Vec<Column>,
    /// The nodes that `source.columns` makes.
    pub groups: Vec<Group>,
    /// The position of [`REASON_HEADING`].
    pub reason: Option<usize>,
    pub is_of_export: bool,
}

pub struct Column {
    /// Empty where the file has none.
    pub heading: String,
    /// What the descriptor calls its cells. None if it does not read them.
    pub name: Option<String>,
    pub group: Option<usize>,
    /// What `source.split` splits its cells at.
    pub separator: Option<String>,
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
        let targets = cells.iter().filter_map(|cell| renamed(cell.trim(), pipeline));
        let taken: Vec<&str> = targets.filter_map(|target| descriptor_name(target, pipeline)).collect();
        let reason = cells.iter().position(|cell| is_reserved(cell.trim()));
        let mut headings =
            Self { columns: Vec::new(), groups: Vec::new(), reason, is_of_export: header.is_of_export() };
        let mut group_numbers = HashMap::default();
        for (position, cell) in cells.iter().enumerate() {
            let heading = cell[usize::from(reason.is_some() && is_guarded(cell))..].trim();
            // Of `Name` and `name`, the descriptor means the one that it spells.
            let is_meant = |name: &&str| *name == heading || !cells.iter().any(|cell| cell.trim() == *name);
            let mut name = match renamed(heading, pipeline) {
                Some(target) => descriptor_name(target, pipeline),
                None => descriptor_name(heading, pipeline).filter(|name| is_meant(name) && !taken.contains(name)),
            };
            let read_as = renamed(heading, pipeline).unwrap_or(heading);
            if name.is_none() && pipeline.is_blank() && !heading.is_empty() {
                name = Some(read_as);
            }
            let mut group = None;
            if name.is_none()
                && Some(position) != reason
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
            let split = pipeline.source.split.iter().find(|(split, _)| Some(split.as_str()) == name);
            let separator = split.map(|(_, separator)| separator.clone());
            headings.columns.push(Column { heading: heading.into(), name: name.map(String::from), group, separator });
        }
        if let Some(reason) = reason {
            headings.columns[reason].name = None;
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

/// The pattern, and what fills its placeholders.
fn match_pattern<'p>(heading: &str, pipeline: &'p Pipeline) -> Option<(&'p Pattern, Vec<(String, String)>)> {
    pipeline.source.columns.iter().find_map(|pattern| Some((pattern, pattern.read(heading)?)))
}

pub fn is_reserved(heading: &str) -> bool {
    [REASON_HEADING, GUARD_HEADING].contains(&heading) || carried_decimal_mark(heading).is_some()
}

pub fn reason_heading(decimal_mark: Option<char>) -> String {
    let suffix = DECIMAL_MARKS.iter().find(|(mark, _)| Some(*mark) == decimal_mark).map_or("", |(_, suffix)| suffix);
    format!("{REASON_HEADING}{suffix}")
}

pub fn carried_decimal_mark(heading: &str) -> Option<char> {
    let suffix = heading.strip_prefix(REASON_HEADING)?;
    DECIMAL_MARKS.iter().find(|(_, known)| *known == suffix).map(|(mark, _)| *mark)
}

/// Those that the keys of the top-level tables are read from.
pub fn key_headings(pipeline: &Pipeline) -> Vec<&str> {
    let tables = pipeline.roots.iter().map(|&root| &pipeline.tables[root]);
    let specs = tables.flat_map(|table| table.key.iter().flat_map(|&field| table.fields[field].specs()));
    specs.flat_map(|spec| &spec.paths).map(|path| path.text.as_str()).filter(|text| !text.ends_with("()")).collect()
}

/// What `source.rename` reads a heading as.
pub fn renamed<'p>(heading: &str, pipeline: &'p Pipeline) -> Option<&'p str> {
    let pairs = || pipeline.source.rename.iter();
    let exact = pairs().find(|(from, _)| from == heading);
    exact
        .or_else(|| pairs().find(|(from, _)| is_same_heading(from, &key_text::clean(heading))))
        .map(|(_, to)| to.as_str())
}

/// The descriptor's spelling of a heading, whatever its case and spacing.
pub fn descriptor_name<'p>(heading: &str, pipeline: &'p Pipeline) -> Option<&'p str> {
    let exact = pipeline.names.find(heading).map(|name| pipeline.names.text(name));
    let heading = key_text::clean(heading);
    exact.or_else(|| pipeline.names.iter().find(|name| is_same_heading(name, &heading)))
}

fn is_same_heading(name: &str, heading: &str) -> bool {
    fn normalize(text: &str) -> impl Iterator<Item = char> {
        text.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-')).flat_map(char::to_lowercase)
    }
    !heading.is_empty() && normalize(name).eq(normalize(heading))
}
