//! Finds the row of headings in a table, and decides what each column is to the descriptor.

use crate::descriptor::{Pattern, Pipeline};

/// How many rows that are not empty may stand above the headings.
pub const MAX_TITLE_ROWS: usize = 30;

/// The column in which a reject file gives the reason.
pub const REASON_HEADING: &str = "impex_error";
/// The empty column by which an export says that cells are guarded against formulas. It counts as the other.
pub const GUARD_HEADING: &str = "impex_guarded";

pub struct Headings {
    pub columns: Vec<Column>,
    /// The nodes that `source.columns` makes.
    pub groups: Vec<Group>,
    /// The position of [`REASON_HEADING`].
    pub reason: Option<usize>,
}

pub struct Column {
    /// Empty where the file has none.
    pub heading: String,
    /// What the descriptor calls its cells. None if it does not read them.
    pub name: Option<String>,
    pub group: Option<usize>,
    /// What `source.split` cuts its cells at.
    pub separator: Option<String>,
}

/// The columns whose headings fill the placeholders of a pattern alike.
#[derive(PartialEq)]
pub struct Group {
    pub name: String,
    pub attributes: Vec<(String, String)>,
}

impl Headings {
    pub fn new(cells: &[String], pipeline: &Pipeline) -> Self {
        let mut groups: Vec<Group> = Vec::new();
        let reason = cells.iter().position(|cell| [REASON_HEADING, GUARD_HEADING].contains(&cell.trim()));
        let mut column = |cell: &String| {
            let heading = cell[usize::from(reason.is_some() && super::rejects::is_guarded(cell))..].trim();
            // Of `Name` and `name`, the descriptor means the one that it spells.
            let mut name = known(heading, pipeline)
                .filter(|name| *name == heading || !cells.iter().any(|cell| cell.trim() == *name));
            name = name.or(Some(heading).filter(|heading| pipeline.is_blank() && !heading.is_empty()));
            let mut group = None;
            if let Some((pattern, attributes)) = name.is_none().then(|| by_pattern(heading, pipeline)).flatten() {
                let own = Group { name: pattern.group.clone(), attributes };
                group = Some(groups.iter().position(|other| *other == own).unwrap_or(groups.len()));
                groups.extend(Some(own).filter(|own| !groups.contains(own)));
                name = Some(&pattern.cell);
            }
            let separator = pipeline.source.split.iter().find(|(split, _)| Some(split.as_str()) == name);
            Column {
                heading: heading.into(),
                name: name.map(String::from),
                group,
                separator: separator.map(|(_, separator)| separator.clone()),
            }
        };
        let mut columns: Vec<Column> = cells.iter().map(&mut column).collect();

        reason.iter().for_each(|&reason| (columns[reason].name, columns[reason].group) = (None, None));
        Self { columns, groups, reason }
    }

    /// The positions of the columns that have these names.
    pub fn positions(&self, names: &[String]) -> Vec<usize> {
        let is_named =
            |column: &Column| column.group.is_none() && column.name.as_ref().is_some_and(|name| names.contains(name));
        (0..self.columns.len()).filter(|&position| is_named(&self.columns[position])).collect()
    }

    /// Whether a row of so many cells lines up with the headings. It may lack only cells that have no heading.
    pub fn fits(&self, cells: usize) -> bool {
        let is_spare =
            |column: &Column| column.heading.is_empty() || [REASON_HEADING, GUARD_HEADING].contains(&&*column.heading);
        self.columns.get(cells..).is_some_and(|lacking| lacking.iter().all(is_spare))
    }
}

/// Of the top rows of each sheet or delimiter, the first with the most headings that the descriptor knows, and its number.
/// None if there are no rows. Fails with the message.
pub fn choose<T: Copy>(tops: Vec<(T, Vec<Vec<String>>)>, pipeline: &Pipeline) -> Result<Option<(T, usize)>, String> {
    if pipeline.is_blank() {
        let guesses =
            tops.iter().rev().filter_map(|(place, rows)| guess(rows).map(|(row, score)| (score, (*place, row))));
        return Ok(guesses.max_by_key(|(score, _)| *score).map(|(_, found)| found));
    }
    let candidates: Vec<_> = tops
        .into_iter()
        .flat_map(|(place, rows)| (0..).zip(rows).map(move |(row, cells)| ((place, row), cells)))
        .collect();
    let score = |cells: &[String]| {
        let mut names: Vec<&str> = cells.iter().filter_map(|cell| known(cell.trim(), pipeline)).collect();
        names.sort_unstable();
        names.dedup();
        names.len()
    };
    let Some(first) = candidates.first().map(|(_, cells)| cells.join(", ")) else { return Ok(None) };
    let best =
        candidates.into_iter().rev().map(|(place, cells)| (score(&cells), place)).max_by_key(|(score, _)| *score);
    best.filter(|(score, _)| *score > 0).map(|(_, place)| Some(place)).ok_or_else(|| {
        let paths = pipeline.tables.iter().flat_map(|table| table.specs()).filter_map(|spec| spec.paths.first());
        let expected = paths.map(|path| path.text.as_str()).take(8).collect::<Vec<_>>().join(", ");
        let first: String = first.chars().take(200).collect();
        format!("no row has headings that `{}` knows, such as {expected}; the file starts with: {first}", pipeline.name)
    })
}

/// The first row that looks like headings: words, over most columns. It scores by the rows below it that are as wide.
fn guess(rows: &[Vec<String>]) -> Option<(usize, usize)> {
    rows.iter().enumerate().find_map(|(number, row)| {
        let (words, below) =
            (row.iter().filter(|cell| cell.contains(char::is_alphabetic)).count(), rows[number + 1..].iter().take(5));
        let is_wide =
            below.clone().all(|other| 2 * words > other.iter().filter(|cell| !cell.trim().is_empty()).count());
        (words > 1 && is_wide).then(|| (number, words * (1 + below.filter(|other| other.len() == row.len()).count())))
    })
}

/// The descriptor's spelling of a heading, whatever its case and spacing.
fn known<'p>(heading: &str, pipeline: &'p Pipeline) -> Option<&'p str> {
    fn plain(text: &str) -> impl Iterator<Item = char> {
        text.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-')).flat_map(char::to_lowercase)
    }
    let exact = pipeline.names.find(heading).map(|name| pipeline.names.text(name));
    exact.or_else(|| pipeline.names.iter().find(|name| !heading.is_empty() && plain(name).eq(plain(heading))))
}

fn by_pattern<'p>(heading: &str, pipeline: &'p Pipeline) -> Option<(&'p Pattern, Vec<(String, String)>)> {
    pipeline.source.columns.iter().find_map(|pattern| Some((pattern, pattern.read(heading)?)))
}
