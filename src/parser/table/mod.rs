//! CSV and xlsx: a row of headings, then a record per row, or per run of rows that `source.fold` joins.

mod cells;
mod formula;
mod header;
mod headings;
mod rejects;
mod rows;
mod sheet;

use std::io::BufRead;

use smallvec::SmallVec;

use super::replay_buffer::{NOT_UTF_8, ReplayBuffer};
use super::{FileSummary, Reader, Source};
use crate::common::SourceError;
use crate::descriptor::{Format, TableId};
use crate::model::tree::{Content, Layout, Name, Tree};
use crate::model::{Code, Problem};
use crate::plan::{RawRecord, RecordBatch};
use cells::Cells;
use header::{Header, MAX_TITLE_ROWS};
use headings::Headings;
use rows::{Row, Rows};

pub use formula::guard_formula;
pub use headings::GUARD_HEADING;
pub use rejects::copy_refused;
pub use sheet::{extract_sheet, sheet_names};

const DELIMITERS: &[u8] = b",;\t|";

/// The name of a row's node.
pub const ROW: &str = "row";

pub struct TableReader<'a> {
    source: Source<'a>,
    rows: Rows<'a>,
    /// The row of headings, as written.
    raw_header: Vec<u8>,
    fold: RowGroup,
    /// For each table with `once_per`.
    once_per: Vec<(TableId, RowGroup)>,
    /// The row that ended the last record. It is still the current one of `rows`.
    lookahead: Option<Row>,
    cells: Cells,
}

/// Follows consecutive rows that agree in some columns.
struct RowGroup {
    positions: Vec<usize>,
    last: Vec<Vec<u8>>,
}

impl RowGroup {
    /// Moves on to the current row, and tells whether it agrees with the last. Rows that leave the columns empty never do.
    fn advance(&mut self, rows: &Rows<'_>) -> bool {
        let cells = || self.positions.iter().map(|&position| rows.cells.get(position).unwrap_or_default().trim_ascii());
        let agrees = cells().eq(self.last.iter().map(Vec::as_slice));
        if !agrees {
            self.last = cells().map(Vec::from).collect();
        }
        agrees && self.last.iter().any(|cell| !cell.is_empty())
    }
}

impl<'a> TableReader<'a> {
    pub fn open(source: Source<'a>) -> Result<Self, SourceError> {
        let pipeline = source.pipeline;
        let Header { table: delimiter, title_rows } = find_header(source)?;
        let mut rows = Rows::open(source, delimiter)?;
        for _ in 0..title_rows {
            rows.next()?;
        }
        let header = rows.next()?;
        let raw_header = header.as_ref().map(|row| rows.raw(row).to_vec()).unwrap_or_default();
        if str::from_utf8(&raw_header).is_err() {
            return Err(source.error(header.map(|row| row.line), NOT_UTF_8));
        }
        let headings = Headings::new(&rows.texts(), pipeline);
        let group = |names: &[String]| RowGroup { positions: headings.positions(names), last: Vec::new() };
        let fold = group(&pipeline.source.fold);
        let once_per = pipeline.roots.iter().map(|&root| (root, group(&pipeline.tables[root].once_per)));
        let once_per = once_per.filter(|(_, group)| !group.positions.is_empty()).collect();
        Ok(Self { source, rows, raw_header, fold, once_per, lookahead: None, cells: Cells::new(headings) })
    }

    /// Adds the record that starts with the current row.
    #[inline]
    fn read_record(&mut self, mut row: Row, name: Name, tree: &mut Tree) -> Result<RawRecord, SourceError> {
        let record = tree.add(name, None, Content::Text, 0..0, row.line);
        let mut raw = RawRecord { node: record, span: row.span.clone(), fault: None, repeats: SmallVec::new() };
        for (table, group) in &mut self.once_per {
            if group.advance(&self.rows) {
                raw.repeats.push(*table);
            }
        }
        let folds = tree.layout == Layout::FoldedRows;
        self.fold.advance(&self.rows);
        loop {
            raw.span.end = row.span.end;
            if raw.span.end - raw.span.start > self.source.limits.record_bytes as u64 {
                let cause =
                    if folds { "the record's rows are too many; split it" } else { "the row is too large; mend it" };
                raw.fault = Some(Problem::new(Code::Malformed, format!("{cause}, or raise MaxRecordSize")));
            } else {
                let node = if folds { tree.add(name, Some(record), Content::Text, 0..0, row.line) } else { record };
                let fault = self.cells.add(&self.rows, &row, node, tree).err();
                raw.fault = raw.fault.or(fault);
                tree.close(node);
            }
            let Some(next) = (if folds { self.rows.next()? } else { None }) else { break };
            if !self.fold.advance(&self.rows) {
                self.lookahead = Some(next);
                break;
            }
            row = next;
        }
        tree.close(record);
        for (table, group) in &mut self.once_per {
            // What could not be read here has to be read from the next row.
            if raw.fault.is_some() && !raw.repeats.contains(table) {
                group.last.clear();
            }
        }
        Ok(raw)
    }
}

impl Reader for TableReader<'_> {
    fn fill(&mut self, batch: &mut RecordBatch) -> Result<bool, SourceError> {
        batch.tree.layout = if self.source.pipeline.source.fold.is_empty() { Layout::Rows } else { Layout::FoldedRows };
        self.cells.start_batch(&mut batch.tree);
        let name = batch.tree.names.intern(ROW);
        while !batch.is_full() {
            let next = if self.lookahead.is_some() { self.lookahead.take() } else { self.rows.next()? };
            let Some(row) = next else { return Ok(false) };
            let raw = self.read_record(row, name, &mut batch.tree)?;
            batch.raw_records.push(raw);
        }
        Ok(true)
    }

    fn summary(&mut self) -> FileSummary {
        FileSummary { unread: self.cells.unread(), counts: Vec::new() }
    }
}

/// Tries each delimiter that the file may have.
pub fn find_header(source: Source<'_>) -> Result<Header<u8>, SourceError> {
    let options = &source.pipeline.source;
    let announced = match ReplayBuffer::open(source, options.encoding)?.fill_buf() {
        Ok(&[b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..]) => Some(delimiter),
        _ => None,
    };
    let fixed = if source.input.format == Format::Xlsx { Some(b',') } else { options.delimiter.or(announced) };
    let mut candidates = Vec::new();
    for &delimiter in if fixed.is_some() { fixed.as_slice() } else { DELIMITERS } {
        let mut rows = Rows::open(source, delimiter)?;
        let mut top = Vec::new();
        while top.len() <= MAX_TITLE_ROWS && rows.next()?.is_some() {
            top.push(rows.texts());
        }
        candidates.push((delimiter, top));
    }
    let found = header::find(&candidates, source.pipeline).map_err(|message| source.error(None, message))?;
    Ok(found.unwrap_or(Header { table: DELIMITERS[0], title_rows: 0 }))
}
