//! CSV and xlsx: a row of headings, then a record per row, or per run of rows that `source.fold` joins.

mod cells;
mod headings;
mod rejects;
mod rows;
pub mod sheet;

use std::io::BufRead;

use smallvec::SmallVec;

use super::replay_buffer::{NOT_UTF_8, ReplayBuffer};
use super::{FileSummary, Reader, Source};
use crate::common::SourceError;
use crate::descriptor::{Format, TableId};
use crate::model::tree::{Content, Layout};
use crate::model::{Code, Problem};
use crate::plan::{RawRecord, RecordBatch};
use cells::Cells;
use headings::Headings;
use rows::{Row, Rows};

pub use headings::GUARD_HEADING;
pub use rejects::{copy_refused, guard_formula};

const DELIMITERS: [u8; 4] = *b",;\t|";

/// The name of a row's node.
pub const ROW: &str = "row";

pub struct TableReader<'a> {
    source: Source<'a>,
    rows: Rows<'a>,
    headings: Headings,
    /// The row of headings, as written.
    header: Vec<u8>,
    fold: RowGroup,
    /// For each table with `once_per`.
    once_per: Vec<(TableId, RowGroup)>,
    /// The row that ended the last record. It is still the current one of `rows`.
    waiting: Option<Row>,
    /// For each column, the cells that nothing reads.
    unread: Vec<u64>,
}

/// Follows consecutive rows that agree in some columns.
#[derive(Default)]
struct RowGroup {
    positions: Vec<usize>,
    last: Vec<Vec<u8>>,
}

impl RowGroup {
    /// Whether the current row agrees with the one that was last shown. Rows that leave the columns empty never do.
    fn goes_on(&mut self, rows: &Rows<'_>) -> bool {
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
        let (pipeline, (delimiter, titles)) = (source.pipeline, find_header(source)?);
        let mut rows = Rows::open(source, delimiter)?;
        let mut header = None;
        for _ in 0..=titles {
            header = rows.next()?;
        }
        let raw = header.as_ref().map(|row| rows.raw(row).to_vec()).unwrap_or_default();
        if str::from_utf8(&raw).is_err() {
            return Err(source.error(header.map(|row| row.line), NOT_UTF_8));
        }
        let headings = Headings::new(&rows.texts(), pipeline);
        let streak = |names: &[String]| RowGroup { positions: headings.positions(names), last: Vec::new() };
        let once_per = pipeline.roots.iter().map(|&root| (root, streak(&pipeline.tables[root].once_per)));
        Ok(Self {
            source,
            fold: streak(&pipeline.source.fold),
            once_per: once_per.filter(|(_, streak)| !streak.positions.is_empty()).collect(),
            rows,
            headings,
            header: raw,
            waiting: None,
            unread: Vec::new(),
        })
    }
}

impl Reader for TableReader<'_> {
    fn fill(&mut self, batch: &mut RecordBatch) -> Result<bool, SourceError> {
        let folds = !self.source.pipeline.source.fold.is_empty();
        batch.tree.layout = if folds { Layout::FoldedRows } else { Layout::Rows };
        let (cells, name) = (Cells::new(&self.headings, &mut batch.tree), batch.tree.names.intern(ROW));
        while !batch.is_full() {
            let tree = &mut batch.tree;
            let Some(mut row) = self.waiting.take().map_or_else(|| self.rows.next(), |row| Ok(Some(row)))? else {
                return Ok(false);
            };
            let repeats: SmallVec<_> = self
                .once_per
                .iter_mut()
                .filter_map(|(table, streak)| streak.goes_on(&self.rows).then_some(*table))
                .collect();
            let mut raw = RawRecord {
                node: tree.add(name, None, Content::Text, 0..0, row.line),
                span: row.span.clone(),
                fault: None,
                repeats,
            };
            self.fold.goes_on(&self.rows);
            loop {
                let node = if folds { tree.add(name, Some(raw.node), Content::Text, 0..0, row.line) } else { raw.node };
                raw.span.end = row.span.end;
                if raw.span.end - raw.span.start > self.source.limits.record_bytes as u64 {
                    raw.fault = Some(Problem::new(
                        Code::Malformed,
                        "the record's rows are too many; split it, or raise MaxRecordSize",
                    ));
                    tree.take_back(node);
                } else {
                    let fault = cells.add(&self.rows, &row, node, tree, &mut self.unread).err();
                    raw.fault = raw.fault.or(fault);
                    tree.close(node);
                }
                self.waiting = if folds { self.rows.next()? } else { None };
                let Some(next) = self.waiting.take_if(|_| self.fold.goes_on(&self.rows)) else { break };
                row = next;
            }
            tree.close(raw.node);
            if raw.fault.is_some() {
                // What could not be read here has to be read from the next row.
                self.once_per
                    .iter_mut()
                    .filter(|(table, _)| !raw.repeats.contains(table))
                    .for_each(|(_, streak)| streak.last.clear());
            }
            batch.raw_records.push(raw);
        }
        Ok(true)
    }

    fn summary(&mut self) -> FileSummary {
        let mut summary = FileSummary::default();
        for (position, &count) in self
            .unread
            .iter()
            .enumerate()
            .filter(|(position, count)| **count > 0 && Some(*position) != self.headings.reason)
        {
            let heading = self
                .headings
                .columns
                .get(position)
                .map(|column| column.heading.clone())
                .filter(|heading| !heading.is_empty());
            summary.unread.add(&heading.unwrap_or_else(|| format!("(column {})", position + 1)), count);
        }
        summary
    }
}

/// The delimiter under which a row near the top has the most known headings, and the number of rows above that one.
pub fn find_header(source: Source<'_>) -> Result<(u8, usize), SourceError> {
    let announced =
        ReplayBuffer::open(source, source.pipeline.source.encoding)?.fill_buf().ok().and_then(|start| match start {
            [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => Some(*delimiter),
            _ => None,
        });
    let fixed =
        (source.input.format == Format::Xlsx).then_some(b',').or(source.pipeline.source.delimiter).or(announced);
    let mut candidates = Vec::new();
    for delimiter in fixed.map_or(DELIMITERS.to_vec(), |only| vec![only]) {
        let (mut rows, mut top) = (Rows::open(source, delimiter)?, Vec::new());
        while top.len() <= headings::MAX_TITLE_ROWS && rows.next()?.is_some() {
            top.push(rows.texts());
        }
        candidates.push((delimiter, top));
    }
    let found = headings::choose(candidates, source.pipeline).map_err(|message| source.error(None, message))?;
    Ok(found.unwrap_or((DELIMITERS[0], 0)))
}
