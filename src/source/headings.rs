//! Finds the row of headings in a table, and names its columns as the descriptor does.

use super::{Source, SourceError};
use crate::descriptor::Pipeline;
use crate::tree::{Name, Tree};

/// How many rows that are not empty may stand above the headings.
pub const MAX_TITLE_ROWS: usize = 30;

/// The column in which a reject file gives the reason.
pub const REASON_HEADING: &str = "impex_error";

pub struct Headings {
    /// In the descriptor's spelling, where it knows them.
    pub texts: Vec<String>,
    /// The position of [`REASON_HEADING`].
    pub reason: Option<usize>,
}

impl Headings {
    pub fn new(cells: Vec<String>, pipeline: &Pipeline) -> Self {
        let spell = |(index, cell): (usize, &String)| match cell.trim() {
            "" => format!("(column {})", index + 1),
            heading => known(heading, pipeline)
                .filter(|name| !cells.iter().any(|cell| cell == name))
                .unwrap_or(heading)
                .to_owned(),
        };
        let texts: Vec<String> = cells.iter().enumerate().map(spell).collect();
        Self { reason: texts.iter().position(|text| text == REASON_HEADING), texts }
    }

    /// Readies a tree for rows. Gives the name of a row, and those of its cells.
    pub fn start(&self, tree: &mut Tree) -> (Name, Vec<Name>) {
        tree.tabular = true;
        (tree.names.intern("row"), self.texts.iter().map(|text| tree.names.intern(text)).collect())
    }

    /// Whether a row of so many cells lines up with the headings. It may lack only cells that have no heading.
    pub fn fits(&self, cells: usize) -> bool {
        self.texts.get(cells..).is_some_and(|lacking| lacking.iter().all(|text| text.starts_with("(column ")))
    }
}

/// Of the rows near the top, the first with the most headings that the descriptor knows. None if there are no rows.
pub fn choose<T>(candidates: Vec<(T, Vec<String>)>, source: Source<'_>) -> Result<Option<T>, SourceError> {
    let score = |cells: &[String]| {
        let mut names: Vec<&str> = cells.iter().filter_map(|cell| known(cell.trim(), source.pipeline)).collect();
        names.sort_unstable();
        names.dedup();
        names.len()
    };
    let Some(first) = candidates.first().map(|(_, cells)| cells.join(", ")) else { return Ok(None) };
    let best =
        candidates.into_iter().rev().map(|(place, cells)| (score(&cells), place)).max_by_key(|(score, _)| *score);
    best.filter(|(score, _)| *score > 0).map(|(_, place)| Some(place)).ok_or_else(|| {
        let pipeline = source.pipeline;
        let paths = pipeline.tables.iter().flat_map(|table| table.specs()).filter_map(|spec| spec.paths.first());
        let expected: Vec<&str> = paths.map(|path| path.text.as_str()).take(8).collect();
        let first: String = first.chars().take(200).collect();
        let message = format!(
            "no row has headings that `{}` knows, such as {}; the file starts with: {first}",
            pipeline.name,
            expected.join(", ")
        );
        source.error(None, message)
    })
}

/// The descriptor's spelling of a heading, whatever its case and spacing.
fn known<'p>(heading: &str, pipeline: &'p Pipeline) -> Option<&'p str> {
    fn plain(text: &str) -> impl Iterator<Item = char> {
        text.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-')).flat_map(char::to_lowercase)
    }
    let exact = pipeline.names.find(heading).map(|name| pipeline.names.text(name));
    exact.or_else(|| pipeline.names.iter().find(|name| plain(name).eq(plain(heading))))
}
