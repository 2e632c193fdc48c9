//! A reject file of CSV or xlsx has the headings and the refused rows as they were written, each followed by its reason.

use std::io::{self, Seek, Write};

use rust_xlsxwriter::{Format, Formula, Workbook, Worksheet, XlsxError};

use super::cell_type::CellType;
use super::dialect::{Dialect, Quoting};
use super::formula::{guard_formula, needs_guard};
use super::names::{CHOSEN_COMMA_HEADING, reason_heading};
use super::rows::{Row, Rows};
use super::{Headings, TableReader};
use crate::common::Error;
use crate::parser::{RefusedRecords, Source};

/// Excel's own limit.
const MAX_CELL_LENGTH: usize = 32_767;
const MAX_BUFFERED_BYTES: usize = 8 << 20;

pub fn copy_refused(
    source: Source<'_>,
    refused: RefusedRecords<'_>,
    out: &mut (dyn Write + Send),
) -> Result<(), Error> {
    let reader = TableReader::open(source)?;
    let reason_heading = match source.input.has_chosen_comma {
        true => CHOSEN_COMMA_HEADING.into(),
        false => reason_heading(source.decimal_mark_to_carry(reader.layout.dialect.delimiter)),
    };
    match &source.input.sheet {
        Some(name) => write_sheet(name, reader, &reason_heading, refused, out),
        None => write_csv(reader, &reason_heading, refused, out),
    }
}

fn write_sheet(
    name: &str,
    reader: TableReader<'_>,
    reason_heading: &str,
    refused: RefusedRecords<'_>,
    out: &mut (dyn Write + Send),
) -> Result<(), Error> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet_with_constant_memory().map_err(io::Error::other)?;
    // Other formats allow names that this one does not.
    let _ = sheet.set_name(name);
    let Headings { columns, reserved_column, .. } = &reader.cells.headings;
    let is_read = columns.iter().map(|column| column.name.is_some()).collect();
    let mut writer =
        SheetWriter { sheet, next_row: 0, reason_column: reserved_column.unwrap_or(columns.len()) as u16, is_read };
    let headings = reader.layout.header.headings.iter().map(|heading| (heading.clone(), CellType::Text));
    writer.write_cells(headings.collect(), reason_heading).map_err(io::Error::other)?;
    each_refused(reader, refused, |rows, _, reason| writer.write_row(rows, reason).map_err(io::Error::other))?;
    Ok(workbook.save_to_writer(out).map_err(io::Error::other)?)
}

fn write_csv(
    reader: TableReader<'_>,
    reason_heading: &str,
    refused: RefusedRecords<'_>,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let TableReader { source, layout, cells, raw_header, .. } = &reader;
    let dialect = layout.dialect;
    let has_encoding = source.pipeline.source.encoding.is_some();
    let mut text = tempfile::spooled_tempfile(MAX_BUFFERED_BYTES);
    let mut writer = CsvWriter {
        out: &mut text,
        dialect,
        old_reason: cells.headings.reserved_column,
        width: cells.headings.columns.len(),
        is_guarded: cells.headings.is_guarded,
        is_ascii: true,
    };
    let joined: Vec<Vec<u8>> = layout.header.headings.iter().map(|heading| dialect.enquote(heading)).collect();
    let headings =
        if layout.header.rows == 1 { dialect.split(raw_header) } else { joined.iter().map(Vec::as_slice).collect() };
    writer.write_row(headings, reason_heading)?;
    each_refused(reader, refused, |rows, row, reason| {
        let quote = dialect.quote.filter(|_| !matches!(row.quoting, Quoting::Stray(_)));
        let mut cells = Dialect { quote, ..dialect }.split(rows.raw(row));
        cells.pop_if(|cell| rows.has_trailing_delimiter && cell.trim_ascii().is_empty());
        writer.write_row(cells, reason)
    })?;
    // The copy is UTF-8. Only a byte order mark tells that to Excel, and overrides the descriptor's encoding.
    if has_encoding || !writer.is_ascii {
        out.write_all("\u{feff}".as_bytes())?;
    }
    text.rewind()?;
    Ok(io::copy(&mut text, out).map(drop)?)
}

/// Calls `each` for every row of the refused records, with the reason beside the first.
fn each_refused(
    mut reader: TableReader<'_>,
    refused: RefusedRecords<'_>,
    mut each: impl FnMut(&Rows<'_>, &Row, &str) -> io::Result<()>,
) -> Result<(), Error> {
    let mut next = refused.next().transpose()?;
    let mut is_refused = false;
    while next.is_some() || is_refused {
        let row = match reader.next_row() {
            Ok(Some(row)) => row,
            // The pass itself has reported a break behind the last refused record.
            Err(error) if next.is_some() => return Err(error.into()),
            Ok(None) | Err(_) => break,
        };
        is_refused &= reader.fold.advance(&reader.rows);
        if let Some(record) = next.take_if(|next| next.offset == row.span.start) {
            is_refused = true;
            each(&reader.rows, &row, &record.reason)?;
            next = refused.next().transpose()?;
        } else if is_refused {
            each(&reader.rows, &row, "")?;
        }
    }
    Ok(())
}

/// Text stays text, so no cell is a formula.
pub fn write_cell(
    sheet: &mut Worksheet,
    row: u32,
    column: u16,
    text: &str,
    cell_type: CellType,
) -> Result<(), XlsxError> {
    match (cell_type, text.parse::<f64>()) {
        _ if text.is_empty() => sheet,
        (CellType::Number, Ok(number)) => sheet.write_number(row, column, number)?,
        (CellType::Padded, Ok(number)) => sheet.write_number_with_format(
            row,
            column,
            number,
            &Format::new().set_num_format("0".repeat(text.len())),
        )?,
        (CellType::Error | CellType::Uncalculated, _) => {
            sheet.write(row, column, Formula::new("=NA()").set_result("#N/A"))?
        }
        _ => sheet.write_string(row, column, text.chars().take(MAX_CELL_LENGTH).collect::<String>())?,
    };
    Ok(())
}

struct SheetWriter<'a> {
    sheet: &'a mut Worksheet,
    next_row: u32,
    /// If the input is a reject file itself, the new reasons take the place of the old ones.
    reason_column: u16,
    /// By column. Those that are read get their own copy of a merged cell.
    is_read: Vec<bool>,
}

impl SheetWriter<'_> {
    fn write_row(&mut self, rows: &Rows<'_>, reason: &str) -> Result<(), XlsxError> {
        let texts = rows.texts();
        let cell = |position: usize| {
            let origin = if self.is_read.get(position) == Some(&true) { rows.merge_origin(position) } else { position };
            (texts[origin].clone(), rows.cell_type(origin))
        };
        self.write_cells((0..texts.len()).map(cell).collect(), reason)
    }

    fn write_cells(&mut self, cells: Vec<(String, CellType)>, reason: &str) -> Result<(), XlsxError> {
        let row = self.next_row;
        for (column, (text, cell_type)) in (0..=u16::MAX).zip(cells).filter(|(column, _)| *column != self.reason_column)
        {
            write_cell(self.sheet, row, column, &text, cell_type)?;
        }
        write_cell(self.sheet, row, self.reason_column, reason, CellType::Text)?;
        self.next_row += 1;
        Ok(())
    }
}

struct CsvWriter<'a> {
    out: &'a mut dyn Write,
    dialect: Dialect,
    /// Set if the input is a reject file itself, whose reason gives way.
    old_reason: Option<usize>,
    width: usize,
    /// Whether the input's cells are so already.
    is_guarded: bool,
    is_ascii: bool,
}

impl CsvWriter<'_> {
    /// The cells are as they were written, quotes and all.
    fn write_row(&mut self, mut cells: Vec<&[u8]>, reason: &str) -> io::Result<()> {
        let Dialect { delimiter, quote, .. } = self.dialect;
        if let Some(position) = self.old_reason.filter(|&position| position < cells.len()) {
            // In a row with too many cells it is still the last.
            cells.remove(if position + 1 == self.width { cells.len() - 1 } else { position });
        }
        self.is_ascii &= reason.is_ascii() && cells.iter().all(|cell| cell.is_ascii());
        for cell in cells {
            let (opening, rest) = cell.split_at(usize::from(cell.first().copied() == quote && !cell.is_empty()));
            let content = rest.strip_suffix(opening).unwrap_or(rest);
            let guard = needs_guard(content) && !(self.is_guarded && content.starts_with(b"'"));
            self.out.write_all(&[opening, if guard { b"'" } else { b"" }, rest, &[delimiter]].concat())?;
        }
        // Without quotes or delimiters the reason cannot close a stray quote, or change the number of cells.
        let special = |c: char| c.is_control() || c == '"' || [Some(delimiter), quote].contains(&u8::try_from(c).ok());
        writeln!(self.out, "{}", guard_formula(&reason.replace(special, " ")))
    }
}
