//! Workbooks. One sheet is extracted once, into a CSV file that each pass then reads.
//!
//! Each row of that file ends in two more cells: a letter for each cell's type, and the row's number in the sheet.

use std::fs::File;
use std::io::{BufReader, Write};
use std::ops::ControlFlow;
use std::path::Path;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use rust_xlsxwriter::Workbook;

use super::headings::{self, MAX_TITLE_ROWS};
use super::rows::Rows;
use crate::common::{Error, suggest};
use crate::descriptor::Pipeline;
use crate::parser::unpack::{Unpacker, damaged, fault};

/// Excel's own limits.
const MAX_COLUMNS: u32 = 16_384;
const MAX_CELL_LENGTH: usize = 32_767;
/// The first rows of all sheets are held in memory, so they get the room of a workbook of this size.
const TOPS_SIZE: u64 = 128 << 10;

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum CellType {
    Text = b't',
    Number = b'n',
    /// A boolean, a date or a time.
    Other = b'o',
    Error = b'e',
}

impl CellType {
    pub fn from_letter(letter: u8) -> Self {
        [Self::Number, Self::Other, Self::Error].into_iter().find(|kind| *kind as u8 == letter).unwrap_or(Self::Text)
    }
}

struct Book<'a> {
    name: &'a str,
    xlsx: Xlsx<BufReader<File>>,
    unpacker: &'a Unpacker<'a>,
}

/// Writes the rows of the sheet that the descriptor names, or else of the one whose headings fit best. Gives its name.
pub fn extract(
    name: &str,
    path: &Path,
    pipeline: &Pipeline,
    unpacker: &Unpacker<'_>,
    out: &mut dyn Write,
) -> Result<String, Error> {
    let mut book = Book { name, xlsx: calamine::open_workbook(path).map_err(|error| damaged(name, &error))?, unpacker };
    let (sheet, mut room) = (choose(&mut book, pipeline)?, unpacker.room_for(path.metadata()?.len()));
    let (mut writer, mut written) = (csv::WriterBuilder::new().flexible(true).from_writer(out), Ok(()));
    each_row(&mut book, &sheet, &mut room, |number, cells, types| {
        let number = number.to_string();
        written = writer.write_record(cells.iter().map(String::as_bytes).chain([types, number.as_bytes()]));
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    written.map_err(std::io::Error::from).and_then(|()| writer.flush())?;
    Ok(sheet)
}

/// There is none if the file is no workbook.
pub fn sheet_names(path: &Path) -> Vec<String> {
    calamine::open_workbook(path).map(|book: Xlsx<_>| book.sheet_names()).unwrap_or_default()
}

fn choose(book: &mut Book<'_>, pipeline: &Pipeline) -> Result<String, Error> {
    let name = book.name;
    let mut sheets: Vec<_> =
        book.xlsx.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).cloned().collect();
    sheets.sort_by_key(|sheet| sheet.visible != SheetVisible::Visible);
    let names = || sheets.iter().map(|sheet| sheet.name.as_str());
    if let Some(wanted) = &pipeline.source.sheet {
        let found = names().find(|name| name.trim().to_lowercase() == wanted.trim().to_lowercase());
        return found
            .map(String::from)
            .ok_or_else(|| fault(name, &format!("there is no sheet `{wanted}`; {}", suggest(wanted, names()))));
    }
    let (mut candidates, mut room) = (Vec::new(), book.unpacker.room_for(TOPS_SIZE));
    for sheet in names() {
        let mut top = Vec::new();
        each_row(book, sheet, &mut room, |_, cells, _| {
            top.push(cells.to_vec());
            if top.len() > MAX_TITLE_ROWS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        candidates.push((sheet, top));
    }
    let best = headings::choose(candidates, pipeline).map_err(|message| fault(name, &message))?;
    Ok(best.map(|(sheet, _)| sheet).or(names().next()).ok_or_else(|| fault(name, "the workbook has no sheet"))?.into())
}

/// Calls `each` with the number, the cells and the cells' types of every row that holds anything.
/// They use up `room`, since a few bytes of a sheet can stand for a long shared text or for thousands of empty cells.
fn each_row(
    Book { name, xlsx, unpacker }: &mut Book<'_>,
    sheet: &str,
    room: &mut u64,
    mut each: impl FnMut(u32, &[String], &[u8]) -> ControlFlow<()>,
) -> Result<(), Error> {
    let mut reader = xlsx.worksheet_cells_reader(sheet).map_err(|error| damaged(name, &error))?;
    let (mut current, mut cells, mut types, mut bytes) = (0, Vec::new(), Vec::new(), 0);
    loop {
        let cell = reader.next_cell().map_err(|error| damaged(name, &error))?;
        if cell.as_ref().is_none_or(|cell| cell.get_position().0 != current) && !cells.is_empty() {
            *room = room.checked_sub((bytes + 2 * cells.len()) as u64).ok_or_else(|| unpacker.overflow(name))?;
            if each(current.saturating_add(1), &cells, &types).is_break() {
                return Ok(());
            }
            (cells, types, bytes) = (Vec::new(), Vec::new(), 0);
        }
        let Some(cell) = cell else { return Ok(()) };
        let ((row, column), (text, kind)) = (cell.get_position(), spell(cell.get_value()));
        if column >= MAX_COLUMNS {
            return Err(damaged(name, &"a cell lies beyond the last column"));
        }
        (current, bytes) = (row, bytes + text.len());
        if bytes > unpacker.limits.record_bytes {
            let megabytes = unpacker.limits.record_bytes >> 20;
            let message =
                format!("row {} is larger than {megabytes} MB; mend it, or raise MaxRecordSize", row.saturating_add(1));
            return Err(fault(name, &message));
        }
        if !text.is_empty() {
            let width = cells.len().max(column as usize + 1);
            cells.resize(width, String::new());
            types.resize(width, CellType::Text as u8);
            (cells[column as usize], types[column as usize]) = (text, kind as u8);
        }
    }
}

fn spell(value: &DataRef<'_>) -> (String, CellType) {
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

/// A workbook of one sheet, for refused rows. Text stays text, so no cell is a formula.
pub struct SheetWriter {
    book: Workbook,
    rows: u32,
    /// Where the reasons go. If the input is a reject file itself, they take the place of the old ones.
    reason_column: usize,
}

impl SheetWriter {
    pub fn new(name: &str, reason_column: usize) -> Result<Self, Error> {
        let mut book = Workbook::new();
        book.add_worksheet_with_constant_memory()
            .and_then(|sheet| sheet.set_name(name))
            .map_err(std::io::Error::other)?;
        Ok(Self { book, rows: 0, reason_column })
    }

    /// Adds the current row.
    pub fn add(&mut self, rows: &Rows<'_>, reason: &str) -> Result<(), Error> {
        let sheet = self.book.worksheet_from_index(0).map_err(std::io::Error::other)?;
        for (position, text) in rows
            .texts()
            .into_iter()
            .enumerate()
            .filter(|(position, text)| *position != self.reason_column && !text.is_empty())
        {
            let written = match (rows.cell_type(position), text.parse::<f64>()) {
                (CellType::Number, Ok(number)) => sheet.write_number(self.rows, position as u16, number),
                (CellType::Error, _) => sheet.write_formula(
                    self.rows,
                    position as u16,
                    rust_xlsxwriter::Formula::new("=NA()").set_result("#N/A"),
                ),
                _ => sheet.write_string(self.rows, position as u16, text),
            };
            written.map_err(std::io::Error::other)?;
        }
        let reason = &reason[..reason.floor_char_boundary(MAX_CELL_LENGTH)];
        sheet.write_string(self.rows, self.reason_column as u16, reason).map_err(std::io::Error::other)?;
        self.rows += 1;
        Ok(())
    }

    pub fn finish(mut self, out: &mut (dyn Write + Send)) -> Result<(), Error> {
        Ok(self.book.save_to_writer(out).map_err(std::io::Error::other)?)
    }
}
