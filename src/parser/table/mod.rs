//! CSV and workbooks: headings, then a record per row, or per run of rows that `source.fold` joins.

mod cell_type;
mod cells;
mod dialect;
mod filter;
mod formula;
mod header;
mod headings;
mod json_cell;
mod layout;
mod names;
mod notices;
mod parts;
mod rejects;
mod rows;
mod sample;
mod targets;
mod totals;

use smallvec::SmallVec;

use super::replay_buffer::NOT_UTF_8;
use super::{FileSummary, Reader, Source};
use crate::common::SourceError;
use crate::descriptor::TableId;
use crate::model::tree::{Content, Layout, Name, Tree};
use crate::model::{Code, Problem};
use crate::plan::{RawRecord, RecordBatch};
use cells::Cells;
use filter::{RowFilter, Verdict};
use headings::Headings;
use rows::{Row, Rows};

pub use cell_type::{CellType, FORMULA_ERROR, UNCALCULATED};
pub use formula::guard_formula;
pub use header::{Header, MAX_TOP_ROWS};
pub use layout::{TableLayout, width_without_headings};
pub use names::{CHOSEN_COMMA_HEADING, GUARD_HEADING, REASON_HEADING, carried_decimal_mark, key_headings};
pub use rejects::{copy_refused, write_cell};
pub use sample::{TableSample, sample};
pub use totals::TotalsIndex;

/// The name of a row's node.
pub const ROW: &str = "row";

pub struct TableReader<'a> {
    source: Source<'a>,
    rows: Rows<'a>,
    layout: TableLayout,
    filter: RowFilter<'a>,
    /// The last row of headings, as written.
    raw_header: Vec<u8>,
    /// Why the current row may be no record.
    doubt: Option<Box<Problem>>,
    /// The rows that were left out since the last record.
    left_out: usize,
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
        let layout = TableLayout::find(source)?;
        let mut heading_rows = layout.rows_from_header(source)?;
        let mut raw_header = Vec::new();
        for _ in 0..layout.header.rows {
            let Some(row) = heading_rows.next()? else { break };
            raw_header = heading_rows.raw(&row).to_vec();
            str::from_utf8(&raw_header).map_err(|_| source.error(row.line, NOT_UTF_8))?;
        }
        let headings = Headings::new(&layout.header, pipeline);
        let group = |names: &[String]| RowGroup { positions: headings.positions(names), last: Vec::new() };
        let fold = group(&pipeline.source.fold);
        let once_per = pipeline.roots.iter().map(|&root| (root, group(&pipeline.tables[root].once_per)));
        let once_per = once_per.filter(|(_, group)| !group.positions.is_empty()).collect();
        Ok(Self {
            source,
            rows: layout.records(source)?,
            filter: RowFilter::new(source, &layout, &headings),
            layout,
            raw_header,
            doubt: None,
            left_out: 0,
            fold,
            once_per,
            lookahead: None,
            cells: Cells::new(headings, pipeline.source.null.clone()),
        })
    }

    /// The next row that may be a record.
    #[inline]
    fn next_row(&mut self) -> Result<Option<Row>, SourceError> {
        while let Some(row) = self.rows.next()? {
            match self.filter.judge(&self.rows, &row, &self.layout)? {
                Verdict::Record => return Ok(Some(row)),
                Verdict::Doubtful(problem) => {
                    self.doubt = Some(problem);
                    return Ok(Some(row));
                }
                Verdict::LeftOut => self.left_out += 1,
                Verdict::Trailer => {}
            }
        }
        Ok(None)
    }

    /// A row that is left out keeps its number, since those of a run that is resumed must not move.
    fn number_left_out(&mut self, name: Name, batch: &mut RecordBatch) {
        for _ in 0..std::mem::take(&mut self.left_out) {
            let node = batch.tree.add(name, None, Content::Text, 0..0, 0);
            let repeats = self.source.pipeline.roots.as_slice().into();
            let offset = batch.raw_records.last().map_or(0, |raw| raw.span.end);
            batch.raw_records.push(RawRecord { node, span: offset..offset, fault: None, repeats });
        }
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
                raw.fault = raw.fault.or(self.doubt.take()).or(fault);
                tree.close(node);
            }
            let Some(next) = (if folds { self.next_row()? } else { None }) else { break };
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
            let next = if self.lookahead.is_some() { self.lookahead.take() } else { self.next_row()? };
            let Some(row) = next else { return Ok(false) };
            self.number_left_out(name, batch);
            let raw = self.read_record(row, name, &mut batch.tree)?;
            batch.raw_records.push(raw);
        }
        Ok(true)
    }

    fn summary(&mut self) -> FileSummary {
        let Self { source, layout, filter, cells, .. } = self;
        let unread = cells.unread();
        let mut notices = notices::repeated_headings(*source, &cells.headings);
        notices.extend(notices::records_above_headings(*source, layout));
        notices.extend(filter.notices());
        notices.extend(notices::unread_columns(*source, &unread));
        FileSummary {
            unread,
            counts: Vec::new(),
            notices,
            headings: targets::headings_by_field(&cells.headings, source.pipeline),
            lacking: notices::lacking_headings(*source, &cells.headings),
        }
    }
}
