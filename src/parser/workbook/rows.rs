//! Gathers a sheet's cells into rows, within the limits, and gives merged cells their value in each row.

use std::cmp::Reverse;
use std::io::Write;
use std::ops::ControlFlow;

use calamine::{Dimensions, SheetType, SheetVisible};

use super::choice::SheetTop;
use super::{Cell, Workbook};
use crate::common::Error;
use crate::parser::error::{damaged, file_error};
use crate::parser::table::MAX_TOP_ROWS;
use crate::parser::unpack::Unpacker;

/// Excel's own limit.
const MAX_COLUMNS: usize = 16_384;
/// The first rows of all sheets are held in memory, so they get the budget of a workbook of this size.
const TOPS_SIZE: u64 = 128 << 10;

pub struct RowReader<'a> {
    name: &'a str,
    workbook: Box<dyn Workbook>,
    unpacker: &'a Unpacker<'a>,
    /// How many bytes of rows may still be read. A few in a sheet can stand for a long text or many empty cells.
    pub budget: u64,
}

#[derive(Default)]
struct SheetRow {
    /// From 0.
    index: u32,
    cells: Vec<Cell>,
    bytes: usize,
}

#[derive(Default)]
struct MergedCells {
    /// The first is last.
    waiting: Vec<Dimensions>,
    /// Those that reach into the current row, each with its value.
    open: Vec<(Dimensions, Cell)>,
}

impl<'a> RowReader<'a> {
    pub fn new(name: &'a str, workbook: Box<dyn Workbook>, unpacker: &'a Unpacker<'a>) -> Self {
        Self { name, workbook, unpacker, budget: unpacker.budget_for(TOPS_SIZE) }
    }

    pub fn tops(&mut self) -> Result<Vec<SheetTop>, Error> {
        let sheets = self.workbook.sheets().to_vec();
        let mut tops = Vec::new();
        for sheet in sheets.into_iter().filter(|sheet| sheet.typ == SheetType::WorkSheet) {
            let mut rows = Vec::new();
            self.read_rows(&sheet.name, MergedCells::default(), |row| {
                rows.push(row.cells.into_iter().map(|cell| cell.text).collect());
                Ok(if rows.len() < MAX_TOP_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            })?;
            tops.push(SheetTop { name: sheet.name, is_visible: sheet.visible == SheetVisible::Visible, rows });
        }
        Ok(tops)
    }

    pub fn extract(&mut self, sheet: &str, out: &mut dyn Write) -> Result<(), Error> {
        let mut waiting = self.workbook.scan(sheet)?;
        waiting.sort_unstable_by_key(|range| Reverse(range.start));
        let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(out);
        self.read_rows(sheet, MergedCells { waiting, open: Vec::new() }, |row| {
            let types: Vec<u8> = row.cells.iter().map(|cell| cell.cell_type as u8).collect();
            let number = row.index.saturating_add(1).to_string();
            let cells = row.cells.iter().map(|cell| cell.text.as_bytes()).chain([&types, number.as_bytes()]);
            writer.write_record(cells).map_err(std::io::Error::from)?;
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(writer.flush()?)
    }

    /// Calls `each` for the rows that hold anything of their own.
    fn read_rows(
        &mut self,
        sheet: &str,
        mut merged: MergedCells,
        mut each: impl FnMut(SheetRow) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        let Self { name, workbook, unpacker, budget } = self;
        let mut finish = |mut row: SheetRow| {
            merged.fill(&mut row).ok_or_else(|| damaged(name)("merged cells overlap"))?;
            let cost = (row.bytes + 2 * row.cells.len()) as u64;
            *budget = budget.checked_sub(cost).ok_or_else(|| unpacker.overflow(name))?;
            each(row)
        };
        let mut row = SheetRow::default();
        workbook.read_cells(sheet, &mut |(index, column), cell| {
            if index != row.index && !row.cells.is_empty() && finish(std::mem::take(&mut row))?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
            if column as usize >= MAX_COLUMNS {
                return Err(damaged(name)("a cell lies beyond the last column"));
            }
            row.index = index;
            if !cell.text.is_empty() {
                row.set(column, cell);
            }
            if row.bytes > unpacker.limits.record_bytes {
                let (number, megabytes) = (u64::from(index) + 1, unpacker.limits.record_bytes >> 20);
                let message = format!("row {number} is larger than {megabytes} MB; mend it, or raise MaxRecordSize");
                return Err(file_error(name, message));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if row.cells.is_empty() { Ok(()) } else { finish(row).map(drop) }
    }
}

impl SheetRow {
    fn set(&mut self, column: u32, cell: Cell) {
        let column = column as usize;
        self.cells.resize_with(self.cells.len().max(column + 1), Cell::default);
        self.bytes += cell.text.len();
        self.cells[column] = cell;
    }
}

impl MergedCells {
    /// None if they are wider together than a row can be.
    fn fill(&mut self, row: &mut SheetRow) -> Option<()> {
        self.open.retain(|(range, _)| range.end.0 >= row.index);
        while let Some(range) = self.waiting.pop_if(|range| range.start.0 <= row.index) {
            let first = row.cells.get(range.start.1 as usize).filter(|cell| !cell.text.is_empty());
            if let Some(cell) = first.filter(|_| range.start.0 == row.index && self.open.len() <= MAX_COLUMNS) {
                self.open.push((range, cell.clone()));
            }
        }
        let mut width = 0;
        for (range, cell) in &self.open {
            let covered = range.start.1 + 1..range.end.1.saturating_add(1).min(MAX_COLUMNS as u32);
            width += 1 + covered.len();
            if width > MAX_COLUMNS {
                return None;
            }
            row.set(range.start.1, cell.clone());
            for column in covered {
                row.set(column, Cell::merged());
            }
        }
        Some(())
    }
}
