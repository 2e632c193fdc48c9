//! An exported workbook with a sheet for each table. A record is a row of its own sheet, with those that have its key.

mod file;
mod join;
mod rejects;

use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::table::{CellType, FORMULA_ERROR, REASON_HEADING, UNCALCULATED};
use super::{FileSummary, Reader, Source};
use crate::common::SourceError;
use crate::descriptor::{SheetCell, TableId};
use crate::model::notice::{Notice, list_names};
use crate::model::tree::{Content, NodeId, Tree};
use crate::model::unread::Unread;
use crate::model::{Code, Problem};
use crate::plan::{RawRecord, RecordBatch};
use file::SheetRow;
use join::Join;

pub use rejects::copy_refused;

pub struct SheetsReader<'a> {
    source: Source<'a>,
    join: Join<'a>,
    records: Box<dyn Iterator<Item = (TableId, usize)>>,
    /// How many records there are, and how many have been read.
    total: usize,
    done: usize,
    /// The first of the current record.
    fault: Option<Box<Problem>>,
    /// The size of the tree at which the current record is too large.
    size_limit: usize,
    unread: Unread,
}

/// Each by its table, and its index among that table's rows.
fn records(source: Source<'_>, join: &Join<'_>) -> impl Iterator<Item = (TableId, usize)> + Clone + use<> {
    let ranges: Vec<_> = source.pipeline.roots.iter().map(|&root| (root, join.rows_below(root, 0))).collect();
    ranges.into_iter().flat_map(|(root, rows)| rows.map(move |index| (root, index)))
}

impl<'a> SheetsReader<'a> {
    pub fn open(source: Source<'a>) -> Result<Self, SourceError> {
        let join = Join::open(source)?;
        let records = records(source, &join);
        let total = records.clone().count();
        let (done, fault, size_limit, unread) = Default::default();
        Ok(Self { source, join, records: Box::new(records), total, done, fault, size_limit, unread })
    }

    /// Adds a row with all that is below it.
    fn add_row(
        &mut self,
        id: TableId,
        index: usize,
        parent: Option<NodeId>,
        tree: &mut Tree,
    ) -> Result<(NodeId, SheetRow), SourceError> {
        let pipeline = self.source.pipeline;
        let table = &pipeline.tables[id];
        let (sheet, row) = self.join.read(id, index)?;
        let node = tree.add_text(&table.name, parent, Content::Text, "", row.number());
        if parent.is_none() && pipeline.roots.len() > 1 {
            tree.add_text(pipeline.table_member(), Some(node), Content::Text, &table.name, row.number());
        }
        self.add_cells(id, sheet, &row, node, tree);
        let hash = self.join.sheets[sheet].hash(&row, Some(id));
        for &child in &table.children {
            let rows = self.join.rows_below(child, hash);
            if rows.is_empty() && self.join.gives(child) {
                tree.add_text(&pipeline.tables[child].name, Some(node), Content::Text, "", row.number());
            }
            for index in rows {
                if tree.size() > self.size_limit {
                    let reason = "the record's rows are too many; split it, or raise MaxRecordSize";
                    self.fault.get_or_insert_with(|| Problem::new(Code::Malformed, reason));
                    break;
                }
                self.add_row(child, index, Some(node), tree)?;
            }
        }
        tree.close(node);
        Ok((node, row))
    }

    fn add_cells(&mut self, id: TableId, sheet: usize, row: &SheetRow, node: NodeId, tree: &mut Tree) {
        let sheet = &self.join.sheets[sheet];
        let fields = &self.source.pipeline.tables[id].fields;
        let line = row.number();
        // The reference whose columns came last.
        let mut target: Option<(usize, NodeId)> = None;
        for (column, position) in sheet.columns().filter(|(column, _)| column.owner == id && column.is_read) {
            let text = row.text(position);
            let content = content(row.cell_type(position)).unwrap_or_else(|what| {
                let reason =
                    format!("the cell under `{}` of the sheet `{}` holds {what}", column.heading, sheet.layout.name);
                self.fault.get_or_insert_with(|| Problem::new(Code::InvalidValue, reason).value(text).line(line));
                Content::Text
            });
            match column.cell {
                SheetCell::Position => {}
                SheetCell::Field(field) => _ = tree.add_text(&fields[field].name, Some(node), content, text, line),
                SheetCell::Match { field, part } => {
                    target.take_if(|(last, _)| *last != field);
                    let start = || (field, tree.add_text(&fields[field].name, Some(node), Content::Text, "", line));
                    let (_, parent) = *target.get_or_insert_with(start);
                    let name = fields[field].reference.as_ref().map_or("", |reference| &reference.matches[part].0);
                    tree.add_text(name, Some(parent), content, text, line);
                    tree.close(parent);
                }
            }
        }
        let is_unread =
            |&position: &usize| !row.text(position).trim().is_empty() && !sheet.positions.contains(&Some(position));
        for position in (0..row.width()).filter(|_| sheet.layout.table == id).filter(is_unread) {
            match sheet.headings.text(position).trim() {
                REASON_HEADING => {}
                "" => self.unread.add(&format!("{}/(column {})", sheet.layout.name, position + 1), 1),
                heading => self.unread.add(&format!("{}/{heading}", sheet.layout.name), 1),
            }
        }
    }
}

/// Fails with what the cell holds in place of a value.
fn content(cell_type: CellType) -> Result<Content, &'static str> {
    match cell_type {
        CellType::Text => Ok(Content::Text),
        CellType::Number | CellType::Other => Ok(Content::Typed),
        CellType::Padded => Ok(Content::Padded),
        CellType::Error => Err(FORMULA_ERROR),
        CellType::Uncalculated => Err(UNCALCULATED),
        CellType::Merged => Err("no value of its own; unmerge it from the cell to its left"),
    }
}

impl Reader for SheetsReader<'_> {
    fn fill(&mut self, batch: &mut RecordBatch) -> Result<bool, SourceError> {
        while !batch.is_full() {
            let Some((table, index)) = self.records.next() else { return Ok(false) };
            self.size_limit = batch.tree.size() + 4 * self.source.limits.record_bytes;
            let (node, row) = self.add_row(table, index, None, &mut batch.tree)?;
            let fault = self.fault.take();
            batch.raw_records.push(RawRecord { node, span: row.offset..row.end, fault, repeats: SmallVec::new() });
            self.done += 1;
            self.source.input.position.store(self.source.input.size * self.done as u64 / self.total as u64, Relaxed);
        }
        Ok(true)
    }

    fn summary(&mut self) -> FileSummary {
        let mut notices = std::mem::take(&mut self.join.notices);
        notices.extend(self.join.orphans());
        let unread = std::mem::take(&mut self.unread);
        if !unread.is_empty() {
            let names = list_names(&unread.0.keys().collect::<Vec<_>>());
            notices.push(Notice::new(
                &self.source.input.name,
                format!("the export had no column {names}, so it is not read"),
            ));
        }
        FileSummary { unread, notices, ..FileSummary::default() }
    }
}
