//! The reject file of an exported workbook has the same sheets, with only the rows of the refused records.

use std::io::{self, Write};

use rust_xlsxwriter::{Workbook, XlsxError};

use super::file::SheetRow;
use super::join::{FoundSheet, Join};
use crate::common::Error;
use crate::descriptor::{BY_NAME_MARK, Pipeline, TableId};
use crate::parser::table::{CellType, REASON_HEADING, write_cell};
use crate::parser::{RefusedRecords, Source};

pub fn copy_refused(
    source: Source<'_>,
    refused: RefusedRecords<'_>,
    out: &mut (dyn Write + Send),
) -> Result<(), Error> {
    let join = Join::open(source)?;
    let records = super::records(source, &join);
    let next_rows = vec![0; join.sheets.len()];
    let mut copier = Copier { pipeline: source.pipeline, join, workbook: Workbook::new(), next_rows, reason: None };
    copier.add_sheets().map_err(io::Error::other)?;
    let mut next = refused.next().transpose()?;
    for (table, index) in records {
        let (_, row) = copier.join.read(table, index)?;
        if let Some(record) = next.take_if(|next| next.offset == row.offset) {
            copier.reason = Some(record.reason);
            copier.copy(table, index)?;
            next = refused.next().transpose()?;
        }
    }
    Ok(copier.workbook.save_to_writer(out).map_err(io::Error::other)?)
}

struct Copier<'a> {
    pipeline: &'a Pipeline,
    join: Join<'a>,
    workbook: Workbook,
    /// For each sheet.
    next_rows: Vec<u32>,
    /// It goes beside the record's first row.
    reason: Option<String>,
}

impl Copier<'_> {
    fn add_sheets(&mut self) -> Result<(), XlsxError> {
        for (number, sheet) in self.join.sheets.iter().enumerate() {
            let worksheet = self.workbook.add_worksheet_with_constant_memory()?.set_name(&sheet.layout.name)?;
            worksheet.set_freeze_panes(1, 0)?;
            write_row(&mut self.workbook, number, sheet, 0, &sheet.headings, REASON_HEADING)?;
        }
        self.workbook.add_worksheet().set_name(BY_NAME_MARK)?.set_hidden(true);
        Ok(())
    }

    fn copy(&mut self, table: TableId, index: usize) -> Result<(), Error> {
        let (number, row) = self.join.read(table, index)?;
        let sheet = &self.join.sheets[number];
        if sheet.layout.table == table {
            self.next_rows[number] += 1;
            let reason = self.reason.take().unwrap_or_default();
            write_row(&mut self.workbook, number, sheet, self.next_rows[number], &row, &reason)
                .map_err(io::Error::other)?;
        }
        let hash = sheet.hash(&row, Some(table));
        for &child in &self.pipeline.tables[table].children {
            self.join.rows_below(child, hash).try_for_each(|index| self.copy(child, index))?;
        }
        Ok(())
    }
}

/// If the input is a reject file itself, the new reason takes the place of the old one.
fn write_row(
    workbook: &mut Workbook,
    number: usize,
    sheet: &FoundSheet<'_>,
    to: u32,
    row: &SheetRow,
    reason: &str,
) -> Result<(), XlsxError> {
    let worksheet = workbook.worksheet_from_index(number)?;
    let width = sheet.headings.width();
    let reason_column = (0..width).find(|&position| sheet.headings.text(position) == REASON_HEADING).unwrap_or(width);
    for position in (0..row.width()).filter(|&position| position != reason_column) {
        write_cell(worksheet, to, position as u16, row.text(position), row.cell_type(position))?;
    }
    write_cell(worksheet, to, reason_column as u16, reason, CellType::Text)
}
