//! Workbooks, as their sender sees them. Each sheet that is read is extracted once, into a CSV file for all passes.
//!
//! Each row of that file ends in two more cells: a letter for each cell's type, and the row's number in the sheet.

mod biff;
mod cell;
mod choice;
mod grid;
mod ods;
mod repack;
mod rows;
mod shared_texts;
mod xls;
mod xlsx;

use std::io::Seek;
use std::ops::ControlFlow;
use std::ops::Range;
use std::path::Path;

use calamine::{Dimensions, Sheet};
use tempfile::NamedTempFile;

use super::container::WorkbookKind;
use super::detection::refuse_other_format;
use super::unpack::{PlainFile, Unpacker};
use crate::common::Error;
use crate::descriptor::{Format, Pipeline};
use crate::model::notice::Notice;
use cell::Cell;
use rows::RowReader;

/// A row and a column, from 0.
type Position = (u32, u32);

type CellVisitor<'a> = &'a mut dyn FnMut(Position, Cell) -> Result<ControlFlow<()>, Error>;

trait Workbook {
    fn sheets(&self) -> &[Sheet];

    /// Learns what only the whole sheet can tell about its cells, and gives the merged ones.
    fn scan(&mut self, sheet: &str) -> Result<Vec<Dimensions>, Error>;

    /// Row by row, from left to right.
    fn read_cells(&mut self, sheet: &str, each: CellVisitor<'_>) -> Result<(), Error>;
}

pub struct ExtractedSheet {
    pub name: String,
    pub rows: NamedTempFile,
}

#[derive(Clone)]
pub struct SheetRange {
    pub name: String,
    /// Of the input's.
    pub bytes: Range<u64>,
}

pub enum Extracted {
    /// Those that the descriptor names, or else the one that fits it best, with notices about the others.
    Chosen(Vec<ExtractedSheet>, Vec<Notice>),
    /// Those of an export by name that hold anything, one after the other.
    All(NamedTempFile, Vec<SheetRange>),
}

pub fn extract_sheets(
    file: &PlainFile,
    kind: WorkbookKind,
    pipeline: &Pipeline,
    unpacker: &Unpacker<'_>,
) -> Result<Extracted, Error> {
    let mut reader = RowReader::new(&file.name, open(&file.name, &file.path, kind, unpacker)?, unpacker);
    let tops = reader.tops()?;
    reader.budget = unpacker.budget_for(file.path.metadata()?.len());
    if choice::is_by_name(&tops, pipeline) {
        let mut rows = unpacker.new_file()?;
        let mut ranges = Vec::new();
        for top in tops.into_iter().filter(|top| !top.rows.is_empty()) {
            let start = rows.stream_position()?;
            reader.extract(&top.name, &mut rows)?;
            ranges.push(SheetRange { name: top.name, bytes: start..rows.stream_position()? });
        }
        return Ok(Extracted::All(rows, ranges));
    }
    refuse_other_format(&file.name, Format::Xlsx, pipeline)?;
    let (names, notices) = choice::choose_sheets(&file.name, tops, pipeline)?;
    let mut sheets = Vec::new();
    for name in names {
        let mut rows = unpacker.new_file()?;
        reader.extract(&name, &mut rows)?;
        sheets.push(ExtractedSheet { name, rows });
    }
    Ok(Extracted::Chosen(sheets, notices))
}

/// None of a file that is no workbook.
pub fn sheet_names(file: &PlainFile, unpacker: &Unpacker<'_>) -> Result<Vec<String>, Error> {
    let workbook = file.workbook.map(|kind| open(&file.name, &file.path, kind, unpacker)).transpose()?;
    Ok(workbook.iter().flat_map(|workbook| workbook.sheets()).map(|sheet| sheet.name.clone()).collect())
}

fn open(name: &str, path: &Path, kind: WorkbookKind, unpacker: &Unpacker<'_>) -> Result<Box<dyn Workbook>, Error> {
    Ok(match kind {
        WorkbookKind::Xlsx => Box::new(xlsx::XlsxWorkbook::open(name, repack::repack(name, path, unpacker)?)?),
        WorkbookKind::Ods => Box::new(ods::open(name, repack::repack(name, path, unpacker)?.file)?),
        WorkbookKind::Xls => Box::new(xls::open(name, path)?),
    })
}
