//! Workbooks. One sheet is extracted once, into a CSV file that each pass then reads.
//!
//! Each row of that file ends in two more cells: a letter for each cell's type, and the row's number in the sheet.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::Path;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use strum::FromRepr;

use super::header::{self, MAX_TITLE_ROWS};
use crate::common::{Error, suggest};
use crate::descriptor::Pipeline;
use crate::parser::unpack::{Unpacker, damaged, file_error};

/// Excel's own limit.
const MAX_COLUMNS: usize = 16_384;
/// The first rows of all sheets are held in memory, so they get the budget of a workbook of this size.
const TOPS_SIZE: u64 = 128 << 10;

#[derive(Clone, Copy, FromRepr)]
#[repr(u8)]
pub enum CellType {
    Text = b't',
    Number = b'n',
    /// A boolean, a date or a time.
    Other = b'o',
    Error = b'e',
}

struct Workbook<'a> {
    name: &'a str,
    xlsx: Xlsx<BufReader<File>>,
    unpacker: &'a Unpacker<'a>,
    /// How many bytes of rows may still be read. A few in a sheet can stand for a long text or many empty cells.
    budget: u64,
}

#[derive(Default)]
struct SheetRow {
    /// From 1.
    number: u32,
    cells: Vec<String>,
    types: Vec<u8>,
    bytes: usize,
}

/// Writes the rows of the sheet that the descriptor names, or else of the one whose headings match best. Gives its name.
pub fn extract_sheet(
    name: &str,
    path: &Path,
    pipeline: &Pipeline,
    unpacker: &Unpacker<'_>,
    out: &mut dyn Write,
) -> Result<String, Error> {
    let xlsx = calamine::open_workbook(path).map_err(damaged(name))?;
    let mut workbook = Workbook { name, xlsx, unpacker, budget: unpacker.budget_for(TOPS_SIZE) };
    let sheet = workbook.choose_sheet(pipeline)?;
    workbook.budget = unpacker.budget_for(path.metadata()?.len());
    let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(out);
    workbook.read_rows(&sheet, usize::MAX, |row| {
        let number = row.number.to_string();
        let cells = row.cells.iter().map(String::as_bytes).chain([&row.types, number.as_bytes()]);
        Ok(writer.write_record(cells)?)
    })?;
    writer.flush()?;
    Ok(sheet)
}

/// There is none if the file is no workbook.
pub fn sheet_names(path: &Path) -> Vec<String> {
    calamine::open_workbook(path).map(|xlsx: Xlsx<_>| xlsx.sheet_names()).unwrap_or_default()
}

impl Workbook<'_> {
    fn choose_sheet(&mut self, pipeline: &Pipeline) -> Result<String, Error> {
        let mut sheets = self.xlsx.sheets_metadata().to_vec();
        sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
        sheets.sort_by_key(|sheet| sheet.visible != SheetVisible::Visible);
        let names = || sheets.iter().map(|sheet| sheet.name.as_str());
        if let Some(wanted) = &pipeline.source.sheet {
            let found = names().find(|name| name.trim().to_lowercase() == wanted.trim().to_lowercase());
            let message = || format!("there is no sheet `{wanted}`; {}", suggest(wanted, names()));
            return found.map(String::from).ok_or_else(|| file_error(self.name, message()));
        }
        let mut candidates = Vec::new();
        for sheet in names() {
            let mut top = Vec::new();
            self.read_rows(sheet, MAX_TITLE_ROWS + 1, |row| {
                top.push(row.cells);
                Ok(())
            })?;
            candidates.push((sheet, top));
        }
        let header = header::find(&candidates, pipeline).map_err(|message| file_error(self.name, message))?;
        let sheet = header.map(|header| header.table).or(names().next());
        sheet.map(String::from).ok_or_else(|| file_error(self.name, "the workbook has no sheet"))
    }

    /// Calls `each` for the rows that hold anything, up to a limit.
    fn read_rows(
        &mut self,
        sheet: &str,
        mut limit: usize,
        mut each: impl FnMut(SheetRow) -> io::Result<()>,
    ) -> Result<(), Error> {
        let Self { name, xlsx, unpacker, budget } = self;
        let mut reader = xlsx.worksheet_cells_reader(sheet).map_err(damaged(name))?;
        let mut row = SheetRow::default();
        loop {
            let cell = reader.next_cell().map_err(damaged(name))?;
            let number = cell.as_ref().map(|cell| cell.get_position().0.saturating_add(1));
            if number != Some(row.number) && !row.cells.is_empty() {
                let cost = (row.bytes + 2 * row.cells.len()) as u64;
                *budget = budget.checked_sub(cost).ok_or_else(|| unpacker.overflow(name))?;
                each(std::mem::take(&mut row))?;
                limit -= 1;
            }
            let Some((cell, number)) = cell.zip(number).filter(|_| limit > 0) else { return Ok(()) };
            let column = cell.get_position().1 as usize;
            if column >= MAX_COLUMNS {
                return Err(damaged(name)("a cell lies beyond the last column"));
            }
            let (text, cell_type) = to_text(cell.get_value());
            row.number = number;
            row.bytes += text.len();
            if row.bytes > unpacker.limits.record_bytes {
                let megabytes = unpacker.limits.record_bytes >> 20;
                let message = format!("row {number} is larger than {megabytes} MB; mend it, or raise MaxRecordSize");
                return Err(file_error(name, message));
            }
            if !text.is_empty() {
                let width = row.cells.len().max(column + 1);
                row.cells.resize(width, String::new());
                row.types.resize(width, CellType::Text as u8);
                row.cells[column] = text;
                row.types[column] = cell_type as u8;
            }
        }
    }
}

fn to_text(value: &DataRef<'_>) -> (String, CellType) {
    match value {
        DataRef::Empty => (String::new(), CellType::Text),
        DataRef::String(text) => (text.clone(), CellType::Text),
        DataRef::SharedString(text) => ((*text).into(), CellType::Text),
        DataRef::Int(number) => (number.to_string(), CellType::Number),
        DataRef::Float(number) if number.fract() == 0.0 => (number.to_string(), CellType::Number),
        // Excel shows 15 digits, and what follows them is the noise of its arithmetic.
        DataRef::Float(number) => (format!("{number:.14e}").parse().unwrap_or(*number).to_string(), CellType::Number),
        DataRef::Bool(flag) => (flag.to_string(), CellType::Other),
        DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => (text.clone(), CellType::Other),
        DataRef::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let seconds = (time.as_f64() * 86_400.0).round() as i64;
            (format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60), CellType::Other)
        }
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            let text = format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}");
            (text.trim_end_matches(".000").trim_end_matches("T00:00:00").into(), CellType::Other)
        }
        DataRef::Error(error) => (error.to_string(), CellType::Error),
    }
}
