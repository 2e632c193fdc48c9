//! A reject file of CSV or xlsx has the header and the refused rows as they were written, each followed by its reason.

use std::io::{self, Write};

use rust_xlsxwriter::{Formula, Workbook, Worksheet, XlsxError};

use super::TableReader;
use super::formula::{guard_formula, needs_guard};
use super::headings::REASON_HEADING;
use super::rows::{Row, Rows};
use super::sheet::CellType;
use crate::common::Error;
use crate::parser::{RefusedRecords, Source};

/// Excel's own limit.
const MAX_CELL_LENGTH: usize = 32_767;

pub fn copy_refused(
    source: Source<'_>,
    refused: RefusedRecords<'_>,
    out: &mut (dyn Write + Send),
) -> Result<(), Error> {
    let reader = TableReader::open(source)?;
    let TableReader { rows, cells, raw_header, .. } = &reader;
    let old_reason = cells.headings.reason;
    if let Some(name) = &source.input.sheet {
        let mut workbook = Workbook::new();
        let sheet = workbook.add_worksheet_with_constant_memory().and_then(|sheet| sheet.set_name(name));
        let reason_column = old_reason.unwrap_or(cells.headings.columns.len()) as u16;
        let mut writer = SheetWriter { sheet: sheet.map_err(io::Error::other)?, next_row: 0, reason_column };
        writer.write_row(rows, REASON_HEADING).map_err(io::Error::other)?;
        each_refused(reader, refused, |rows, _, reason| writer.write_row(rows, reason).map_err(io::Error::other))?;
        return Ok(workbook.save_to_writer(out).map_err(io::Error::other)?);
    }
    if source.pipeline.source.encoding.is_some() {
        // The copy is UTF-8, and only a byte order mark overrides the descriptor's encoding.
        out.write_all("\u{feff}".as_bytes())?;
    }
    let mut writer = CsvWriter { out, delimiter: rows.delimiter, quote: rows.quote, old_reason };
    writer.write_row(raw_header, false, REASON_HEADING)?;
    each_refused(reader, refused, |rows, row, reason| writer.write_row(rows.raw(row), row.has_stray_quote, reason))
}

/// Calls `each` for every row of the refused records, with the reason beside the first.
fn each_refused(
    reader: TableReader<'_>,
    refused: RefusedRecords<'_>,
    mut each: impl FnMut(&Rows<'_>, &Row, &str) -> io::Result<()>,
) -> Result<(), Error> {
    let TableReader { mut rows, mut fold, .. } = reader;
    let mut next = refused.next().transpose()?;
    let mut is_refused = false;
    while next.is_some() || is_refused {
        let Some(row) = rows.next()? else { break };
        is_refused &= fold.advance(&rows);
        if let Some(record) = next.take_if(|next| next.offset == row.span.start) {
            is_refused = true;
            each(&rows, &row, &record.reason)?;
            next = refused.next().transpose()?;
        } else if is_refused {
            each(&rows, &row, "")?;
        }
    }
    Ok(())
}

/// Text stays text, so no cell is a formula.
struct SheetWriter<'a> {
    sheet: &'a mut Worksheet,
    next_row: u32,
    /// If the input is a reject file itself, the new reasons take the place of the old ones.
    reason_column: u16,
}

impl SheetWriter<'_> {
    fn write_row(&mut self, rows: &Rows<'_>, reason: &str) -> Result<(), XlsxError> {
        let row = self.next_row;
        for (column, text) in (0..=u16::MAX).zip(rows.texts()) {
            match (rows.cell_type(column.into()), text.parse::<f64>()) {
                _ if column == self.reason_column || text.is_empty() => continue,
                (CellType::Number, Ok(number)) => self.sheet.write_number(row, column, number)?,
                (CellType::Error, _) => self.sheet.write(row, column, Formula::new("=NA()").set_result("#N/A"))?,
                _ => self.sheet.write_string(row, column, text)?,
            };
        }
        self.sheet.write_string(row, self.reason_column, &reason[..reason.floor_char_boundary(MAX_CELL_LENGTH)])?;
        self.next_row += 1;
        Ok(())
    }
}

struct CsvWriter<'a> {
    out: &'a mut dyn Write,
    delimiter: u8,
    quote: Option<u8>,
    /// Set if the input is a reject file itself: its cells are guarded already, and its reason gives way.
    old_reason: Option<usize>,
}

impl CsvWriter<'_> {
    fn write_row(&mut self, raw: &[u8], has_stray_quote: bool, reason: &str) -> io::Result<()> {
        let mut cells = split(raw, self.delimiter, self.quote.filter(|_| !has_stray_quote));
        if self.old_reason.is_some_and(|position| position < cells.len()) {
            cells.pop();
        }
        for cell in cells {
            let (opening, rest) = cell.split_at(usize::from(cell.first().copied() == self.quote && !cell.is_empty()));
            let content = rest.strip_suffix(opening).unwrap_or(rest);
            let guard = needs_guard(content) && !(self.old_reason.is_some() && content.starts_with(b"'"));
            self.out.write_all(&[opening, if guard { b"'" } else { b"" }, rest, &[self.delimiter]].concat())?;
        }
        // Without quotes or delimiters the reason cannot close a stray quote, or change the number of cells.
        let special =
            |c: char| c.is_control() || c == '"' || [Some(self.delimiter), self.quote].contains(&u8::try_from(c).ok());
        writeln!(self.out, "{}", guard_formula(&reason.replace(special, " ")))
    }
}

/// The cells as written, quotes and all.
fn split(raw: &[u8], delimiter: u8, quote: Option<u8>) -> Vec<&[u8]> {
    let mut cells = Vec::new();
    let mut start = 0;
    let mut in_quotes = false;
    for (at, &byte) in raw.iter().enumerate() {
        in_quotes ^= Some(byte) == quote && raw[start] == byte;
        if byte == delimiter && !in_quotes {
            cells.push(&raw[start..at]);
            start = at + 1;
        }
    }
    cells.push(&raw[start..]);
    cells
}
