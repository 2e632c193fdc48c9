//! Delimited text: a row of headings, then a record per row.

mod rejects;
mod rows;

use std::io::BufRead;

use super::headings::{self, Headings};
use super::window::{NOT_UTF_8, Window};
use super::{Batch, Cut, Reader, Source, SourceError, Unread};
use crate::problem::{Code, Problem};
use crate::tree::{Content, Name, NodeId, Tree};
use rows::{Row, Rows};

pub use rejects::{copy_refused, guard_formula};

const DELIMITERS: [u8; 4] = *b",;\t|";

pub struct CsvReader<'a> {
    rows: Rows<'a>,
    headings: Headings,
    /// The row of headings, as written.
    header: Vec<u8>,
}

impl<'a> CsvReader<'a> {
    pub fn open(source: Source<'a>) -> Result<Self, SourceError> {
        let (delimiter, titles) = find_header(source)?;
        let mut rows = Rows::new(source, Window::open(source, source.pipeline.source.encoding)?, delimiter);
        let mut header = None;
        for _ in 0..=titles {
            header = rows.next()?;
        }
        let raw = header.as_ref().map(|row| rows.raw(row).to_vec()).unwrap_or_default();
        if str::from_utf8(&raw).is_err() {
            return Err(source.error(header.map(|row| row.line), NOT_UTF_8));
        }
        let headings = Headings::new(rows.texts(), source.pipeline);
        Ok(Self { rows, headings, header: raw })
    }

    /// Adds the current row's cells, or says what is wrong with them.
    fn add_cells(&self, row: &Row, node: NodeId, names: &[Name], tree: &mut Tree) -> Result<(), Box<Problem>> {
        let malformed =
            |reason: &str| Problem::new(Code::Malformed, reason).value(&String::from_utf8_lossy(self.rows.raw(row)));
        if row.stray_quote {
            return Err(malformed("a quote opens a cell and does not close it; remove it, or double it inside quotes"));
        }
        let cells = &self.rows.cells;
        let text = str::from_utf8(cells.as_slice()).map_err(|_| malformed(NOT_UTF_8))?;
        if !self.headings.fits(cells.len()) {
            let (found, expected) = (cells.len(), self.headings.texts.len());
            let remedy = if found > expected {
                "put quotes around cells that hold the delimiter"
            } else {
                "add the missing ones"
            };
            return Err(malformed(&format!("the row has {found} cells, but there are {expected} headings; {remedy}")));
        }
        let base = tree.text.len();
        tree.text.push_str(text);
        for (index, &name) in names.iter().enumerate() {
            let Some(mut range) = cells.range(index) else { break };
            let cell = text.get(range.clone()).ok_or_else(|| malformed(NOT_UTF_8))?;
            if self.headings.reason.is_some() && rejects::is_guarded(cell) {
                range.start += 1;
            }
            if self.headings.reason != Some(index) {
                tree.add(name, Some(node), Content::Text, base + range.start..base + range.end, row.line);
            }
        }
        Ok(())
    }
}

impl Reader for CsvReader<'_> {
    fn fill(&mut self, batch: &mut Batch) -> Result<bool, SourceError> {
        let (row_name, names) = self.headings.start(&mut batch.tree);
        while !batch.is_full() {
            let Some(row) = self.rows.next()? else { return Ok(false) };
            let node = batch.tree.add(row_name, None, Content::Text, 0..0, row.line);
            let fault = self.add_cells(&row, node, &names, &mut batch.tree).err();
            batch.tree.close(node);
            batch.cuts.push(Cut { node, span: row.span, fault });
        }
        Ok(true)
    }

    fn unread(&mut self) -> Unread {
        Unread::default()
    }
}

/// The delimiter under which a row near the top has the most known headings, and the number of rows above that one.
fn find_header(source: Source<'_>) -> Result<(u8, usize), SourceError> {
    let open = || Window::open(source, source.pipeline.source.encoding);
    let announced = open()?.fill_buf().ok().and_then(|start| match start {
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => Some(*delimiter),
        _ => None,
    });
    let delimiters = source.pipeline.source.delimiter.or(announced).map_or(DELIMITERS.to_vec(), |only| vec![only]);
    let mut candidates = Vec::new();
    for delimiter in delimiters {
        let mut rows = Rows::new(source, open()?, delimiter);
        for titles in 0..=headings::MAX_TITLE_ROWS {
            let Some(_) = rows.next()? else { break };
            candidates.push(((delimiter, titles), rows.texts()));
        }
    }
    headings::choose(candidates, source).map(|found| found.unwrap_or((DELIMITERS[0], 0)))
}
