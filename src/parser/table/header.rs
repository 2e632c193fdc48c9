//! Finds the row of headings, among the sheets of a workbook or the ways to delimit a text.

use super::headings::descriptor_name;
use crate::descriptor::Pipeline;

/// How many rows that are not empty may stand above the headings.
pub const MAX_TITLE_ROWS: usize = 30;

pub struct Header<T> {
    /// The sheet, or the delimiter.
    pub table: T,
    pub title_rows: usize,
}

/// Of the top rows of each table, the first with the most headings that the descriptor knows.
/// None if there are no rows. Fails with the message.
pub fn find<T: Copy>(tops: &[(T, Vec<Vec<String>>)], pipeline: &Pipeline) -> Result<Option<Header<T>>, String> {
    let mut best = None;
    let mut best_score = 0;
    for (table, rows) in tops {
        for (title_rows, cells) in rows.iter().enumerate() {
            let score =
                if pipeline.is_blank() { guess(cells, &rows[title_rows + 1..]) } else { count_known(cells, pipeline) };
            if score > best_score {
                best = Some(Header { table: *table, title_rows });
                best_score = score;
            }
            // A row of data may look even more like headings.
            if pipeline.is_blank() && score > 0 {
                break;
            }
        }
    }
    let first_row = tops.iter().find_map(|(_, rows)| rows.first());
    let Some(first_row) = first_row.filter(|_| best.is_none() && !pipeline.is_blank()) else { return Ok(best) };
    let paths = pipeline.tables.iter().flat_map(|table| table.specs()).filter_map(|spec| spec.paths.first());
    let expected = paths.map(|path| path.text.as_str()).take(8).collect::<Vec<_>>().join(", ");
    let start: String = first_row.join(", ").chars().take(200).collect();
    let name = &pipeline.name;
    Err(format!("no row has headings that `{name}` knows, such as {expected}; the file starts with: {start}"))
}

fn count_known(cells: &[String], pipeline: &Pipeline) -> usize {
    let mut names: Vec<&str> = cells.iter().filter_map(|cell| descriptor_name(cell.trim(), pipeline)).collect();
    names.sort_unstable();
    names.dedup();
    names.len()
}

/// 0 unless a row looks like headings: words, over most columns. It scores by the rows below it that are as wide.
fn guess(cells: &[String], below: &[Vec<String>]) -> usize {
    let below = &below[..below.len().min(5)];
    let words = cells.iter().filter(|cell| cell.contains(char::is_alphabetic)).count();
    let is_wide = below.iter().all(|row| 2 * words > row.iter().filter(|cell| !cell.trim().is_empty()).count());
    let as_wide = below.iter().filter(|row| row.len() == cells.len()).count();
    if words > 1 && is_wide { words * (1 + as_wide) } else { 0 }
}
