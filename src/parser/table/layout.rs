//! Finds out from its top rows how a table is written: its delimiter, its headings, and how its rows end.

use std::io::BufRead;

use super::dialect::Dialect;
use super::header::{Header, MAX_TOP_ROWS};
use super::rows::Rows;
use crate::common::SourceError;
use crate::descriptor::Format;
use crate::parser::Source;
use crate::parser::replay_buffer::ReplayBuffer;

const DELIMITERS: &[u8] = b",;\t|";

type Top = Vec<Vec<String>>;

pub struct TableLayout {
    pub dialect: Dialect,
    pub header: Header,
    /// Whether the records end in a delimiter that the headings lack.
    pub has_trailing_delimiter: bool,
    pub top: Top,
}

impl TableLayout {
    /// Tries each delimiter that the file may have.
    pub fn find(source: Source<'_>) -> Result<Self, SourceError> {
        let pipeline = source.pipeline;
        let mut candidates = tops(source)?;
        let headers =
            candidates.iter().enumerate().filter_map(|(index, (_, top))| Some((index, Header::find(top, pipeline)?)));
        // Reversed, so that the first of equals wins.
        let (index, header) = match (headers.rev().max_by_key(|(_, header)| header.score), candidates[0].1.first()) {
            (Some(found), _) => found,
            (None, Some(row)) if !pipeline.is_blank() => {
                return Err(source.error(None, Header::not_found(row, pipeline)));
            }
            (None, row) => (0, Header { rows: 1, headings: row.cloned().unwrap_or_default(), ..Header::default() }),
        };
        let (mut dialect, top) = candidates.swap_remove(index);
        dialect.escape = dialect.escape.filter(|_| !header.is_of_export());
        let records = top.get(header.title_rows + header.rows..).unwrap_or_default();
        let width = header.headings.len();
        let trailing = records.iter().filter(|row| row.len() == width + 1 && row[width].trim().is_empty()).count();
        let has_trailing_delimiter = source.input.format == Format::Csv
            && !header.is_of_impex()
            && 2 * trailing > records.len()
            && records.iter().all(|row| row.len() != width);
        Ok(Self { dialect, header, has_trailing_delimiter, top })
    }

    /// The rows from the headings on.
    pub fn rows_from_header<'a>(&self, source: Source<'a>) -> Result<Rows<'a>, SourceError> {
        let mut rows = Rows::open(source, self.dialect)?;
        for _ in 0..self.header.title_rows {
            rows.next()?;
        }
        Ok(rows)
    }

    /// The rows below the headings.
    pub fn records<'a>(&self, source: Source<'a>) -> Result<Rows<'a>, SourceError> {
        let mut rows = self.rows_from_header(source)?;
        for _ in 0..self.header.rows {
            rows.next()?;
        }
        rows.has_trailing_delimiter = self.has_trailing_delimiter;
        Ok(rows)
    }

    pub fn titles(&self) -> &[Vec<String>] {
        &self.top[..self.header.title_rows]
    }

    /// The headings as the file has them, or as it would, trimmed.
    pub fn heading_lines(&self) -> Vec<Vec<String>> {
        let lines = self.top.iter().skip(self.header.title_rows).take(self.header.rows);
        let given = Some(&self.header.headings).filter(|_| self.header.rows == 0);
        lines.chain(given).map(|line| line.iter().map(|heading| heading.trim().into()).collect()).collect()
    }
}

/// How many columns a table has, if its first row looks like the records below it.
pub fn width_without_headings(source: Source<'_>) -> Result<Option<usize>, SourceError> {
    let regularity = |top: &Top| {
        let width = top.first().map_or(0, Vec::len);
        (width > 1, top.iter().filter(|row| row.len() == width).count(), width)
    };
    let Some(top) = tops(source)?.into_iter().map(|(_, top)| top).rev().max_by_key(regularity) else { return Ok(None) };
    let [first, below @ ..] = top.as_slice() else { return Ok(None) };
    let has_digit = |row: &Vec<String>, column: usize| {
        row.get(column).is_some_and(|cell| cell.contains(|c: char| c.is_ascii_digit()))
    };
    let with_digits = |column: &usize| !below.is_empty() && below.iter().all(|row| has_digit(row, *column));
    let columns: Vec<usize> = (0..below.iter().map(Vec::len).max().unwrap_or(0)).filter(with_digits).collect();
    let is_like_below = |&column: &usize| {
        has_digit(first, column) && below.iter().any(|row| shape(&row[column]) == shape(&first[column]))
    };
    let has_digits_throughout = columns.iter().all(|&column| has_digit(first, column));
    Ok((has_digits_throughout && 2 * columns.iter().filter(|column| is_like_below(column)).count() > columns.len())
        .then_some(first.len()))
}

/// `A-1001` and `BC-7` have the same, and so have `12` and `12.50`.
fn shape(text: &str) -> Vec<char> {
    let class = |c: char| match c {
        '0'..='9' | '.' | ',' => '9',
        _ if c.is_alphabetic() => 'a',
        _ => c,
    };
    let mut classes: Vec<char> = text.trim().chars().map(class).collect();
    classes.dedup();
    classes
}

/// The top rows in each dialect that the file may have. There is at least one.
fn tops(source: Source<'_>) -> Result<Vec<(Dialect, Top)>, SourceError> {
    let options = &source.pipeline.source;
    let dialect = |delimiter: u8| Dialect { delimiter, quote: options.quote.0, escape: options.escape };
    let announced = match ReplayBuffer::open(source, options.encoding)?.fill_buf() {
        Ok(&[b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..]) => Some(delimiter),
        _ => None,
    };
    let dialects = match options.delimiter.or(announced) {
        _ if source.input.format == Format::Xlsx => vec![Dialect { delimiter: b',', quote: Some(b'"'), escape: None }],
        Some(delimiter) => vec![dialect(delimiter)],
        None => DELIMITERS.iter().copied().map(dialect).collect(),
    };
    let dialect_count = dialects.len();
    let top = |dialect: Dialect| {
        let mut rows = Rows::open(source, dialect)?;
        let mut top = Vec::new();
        while top.len() < MAX_TOP_ROWS {
            match rows.next() {
                Ok(Some(_)) => top.push(rows.texts()),
                Err(error) if top.is_empty() || dialect_count == 1 => return Err(error),
                // It may be the wrong delimiter. If it is chosen, the pass comes to the same error.
                Ok(None) | Err(_) => break,
            }
        }
        Ok((dialect, top))
    };
    dialects.into_iter().map(top).collect()
}
