//! Workbooks, as their sender sees them. Each sheet that is read is extracted once, into a CSV file for all passes.
//!
//! Each row of that file ends in two more cells: a letter for each cell's type, and the row's number in the sheet.

mod cell;
mod choice;
mod grid;
mod ods;
mod repack;
mod rows;
mod shared_texts;
mod xls;
mod xlsx;

use std::ops::ControlFlow;
use std::path::Path;

use calamine::{Dimensions, Sheet};
use tempfile::NamedTempFile;

use super::container::WorkbookKind;
use super::unpack::{PlainFile, Unpacker};
use crate::common::Error;
use crate::descriptor::Pipeline;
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

/// The sheets that the descriptor names, or else the one that fits it best, with notices about the others.
pub fn extract_sheets(
    file: &PlainFile,
    kind: WorkbookKind,
    pipeline: &Pipeline,
    unpacker: &Unpacker<'_>,
) -> Result<(Vec<ExtractedSheet>, Vec<Notice>), Error> {
    let mut reader = RowReader::new(&file.name, open(&file.name, &file.path, kind, unpacker)?, unpacker);
    let (names, notices) = choice::choose_sheets(&file.name, reader.tops()?, pipeline)?;
    reader.budget = unpacker.budget_for(file.path.metadata()?.len());
    let mut sheets = Vec::new();
    for name in names {
        let mut rows = unpacker.new_file()?;
        reader.extract(&name, &mut rows)?;
        sheets.push(ExtractedSheet { name, rows });
    }
    Ok((sheets, notices))
}

fn open(name: &str, path: &Path, kind: WorkbookKind, unpacker: &Unpacker<'_>) -> Result<Box<dyn Workbook>, Error> {
    Ok(match kind {
        WorkbookKind::Xlsx => Box::new(xlsx::XlsxWorkbook::open(name, repack::repack(name, path, unpacker)?)?),
        WorkbookKind::Ods => Box::new(ods::open(name, repack::repack(name, path, unpacker)?.file)?),
        WorkbookKind::Xls => Box::new(xls::open(name, path)?),
    })
}
