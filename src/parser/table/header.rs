//! Finds the headings among the top rows of a table.

use std::collections::BTreeSet;

use super::names::{GUARD_HEADING, NameIndex, is_reserved};
use crate::descriptor::Pipeline;

/// How many rows that are not empty may stand above the headings.
const MAX_TITLE_ROWS: usize = 30;
/// Enough for the titles, the headings and some records.
pub const MAX_TOP_ROWS: usize = MAX_TITLE_ROWS + 12;

#[derive(Default)]
pub struct Header {
    pub title_rows: usize,
    /// How many rows the headings take. 0 if they are those of `source.headings`.
    pub rows: usize,
    /// For each column, the one that it answers to.
    pub headings: Vec<String>,
    /// The descriptor's names among them.
    pub known: BTreeSet<String>,
    /// Higher for a better fit.
    pub score: usize,
}

impl Header {
    /// The first with the most headings that the descriptor knows. None if it knows none.
    pub fn find(top: &[Vec<String>], pipeline: &Pipeline) -> Option<Self> {
        let first = top.first()?;
        let options = &pipeline.source;
        let index = &NameIndex::new(pipeline);
        if first.iter().any(|cell| is_reserved(cell.trim())) {
            return Some(Self::at(top, 0, 1, index)).filter(|header| header.score > 0);
        }
        if !options.headings.is_empty() {
            return Some(Self::given(top, index));
        }
        let rows = options.heading_rows.unwrap_or(1);
        let mut best = Self::default();
        for start in (0..=MAX_TITLE_ROWS).take_while(|start| start + rows <= top.len()) {
            let header = Self::at(top, start, rows, index);
            // A title with the upper headings scores no less than those alone.
            let is_lower = rows > 1 && start == best.title_rows + 1 && header.score == best.score;
            if header.score > best.score || is_lower {
                best = header;
            }
            // A row of data may look even more like headings.
            if pipeline.is_blank() && best.score > 0 {
                break;
            }
        }
        Some(best).filter(|best| best.score > 0)
    }

    /// The message for a table in which [`Self::find`] finds none.
    pub fn not_found(first_row: &[String], pipeline: &Pipeline) -> String {
        let paths = pipeline.tables.iter().flat_map(|table| table.specs()).filter_map(|spec| spec.paths.first());
        let expected = paths.map(|path| path.text.as_str()).take(8).collect::<Vec<_>>().join(", ");
        let start: String = first_row.join(", ").chars().take(200).collect();
        let name = &pipeline.name;
        let remedy = "give its headings in `source.rename`, or in `source.headings` if it has none";
        format!("no row has headings that `{name}` knows, such as {expected}; the file starts with: {start}; {remedy}")
    }

    /// Whether it is that of an export or a reject file, to which a supplier's extra rows and sheets do not apply.
    pub fn is_of_impex(&self) -> bool {
        self.headings.iter().any(|heading| is_reserved(heading.trim()))
    }

    pub fn is_of_export(&self) -> bool {
        self.headings.iter().any(|heading| heading.trim() == GUARD_HEADING)
    }

    fn new(title_rows: usize, rows: usize, headings: Vec<String>, index: &NameIndex<'_>) -> Self {
        let known: BTreeSet<String> =
            headings.iter().filter_map(|heading| index.name_of(heading)).map(String::from).collect();
        Self { title_rows, rows, headings, score: known.len(), known }
    }

    fn at(top: &[Vec<String>], title_rows: usize, rows: usize, index: &NameIndex<'_>) -> Self {
        let (lines, below) = top[title_rows..].split_at(rows);
        let headings = if let [only] = lines { only.clone() } else { join_lines(lines, index) };
        let header = Self::new(title_rows, rows, headings, index);
        if index.pipeline.is_blank() { Self { score: guess(&header.headings, below), ..header } } else { header }
    }

    /// It scores by the rows that are as wide. A file that has the descriptor's headings after all keeps them.
    fn given(top: &[Vec<String>], index: &NameIndex<'_>) -> Self {
        let headings = index.pipeline.source.headings.clone();
        let title_rows = usize::from(top[0][0].starts_with("sep="));
        let as_wide = top.iter().filter(|row| (headings.len()..=headings.len() + 1).contains(&row.len())).count();
        let is_known = |cell: &String| index.name_of(cell).is_some();
        match top.get(title_rows) {
            Some(row) if row.len() > 1 && row.iter().all(is_known) => {
                Self { score: 1 + top.len(), ..Self::new(title_rows, 1, row.clone(), index) }
            }
            _ => Self { score: 1 + as_wide, ..Self::new(title_rows, 0, headings, index) },
        }
    }
}

/// For each column, all its headings joined, or else its lowest one if the descriptor knows only that.
fn join_lines(lines: &[Vec<String>], index: &NameIndex<'_>) -> Vec<String> {
    let width = lines.iter().map(Vec::len).max().unwrap_or(0);
    let mut parts = vec![""; lines.len()];
    let heading = |column: usize| {
        let own: Vec<&str> = lines.iter().map(|line| line.get(column).map_or("", |cell| cell.trim())).collect();
        // An upper heading also stands over the columns to its right that have none.
        let inherited = own.iter().position(|part| !part.is_empty()).unwrap_or(0);
        parts[inherited..].copy_from_slice(&own[inherited..]);
        let mut filled: Vec<&str> = parts.iter().copied().filter(|part| !part.is_empty()).collect();
        filled.dedup();
        let (joined, lowest) = (filled.join(" "), filled.last().copied().unwrap_or_default());
        let is_read = |heading: &str| {
            index.name_of(heading).is_some()
                || index.pipeline.source.columns.iter().any(|it| it.read(heading).is_some())
        };
        if !is_read(&joined) && is_read(lowest) { lowest.into() } else { joined }
    };
    (0..width).map(heading).collect()
}

/// 0 unless a row looks like headings: words, over most columns. It scores by the rows below it that are as wide.
fn guess(cells: &[String], below: &[Vec<String>]) -> usize {
    let below = &below[..below.len().min(5)];
    let words = cells.iter().filter(|cell| cell.contains(char::is_alphabetic)).count();
    let is_wide = below.iter().all(|row| 2 * words > row.iter().filter(|cell| !cell.trim().is_empty()).count());
    let as_wide = below.iter().filter(|row| row.len() == cells.len()).count();
    if words > 1 && is_wide { words * (1 + as_wide) } else { 0 }
}
