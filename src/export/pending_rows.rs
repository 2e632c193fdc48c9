//! Rows as CSV and xlsx. The headings are known only at the end, so the rows wait in a temporary CSV file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use rust_xlsxwriter::Workbook;

use super::element::ValueFormatter;
use super::output::{BUFFER_BYTES, Output, unwritable};
use super::workbook::{CellValue, check_row};
use crate::common::{Error, FileContext};
use crate::descriptor::{ALL, Format, Pipeline};
use crate::model::Value;
use crate::parser::{GUARD_HEADING, guard_formula};

pub struct PendingRows<'a> {
    formatter: ValueFormatter<'a>,
    /// The sheet's name. None for CSV.
    sheet: Option<&'a str>,
    temp: PathBuf,
    is_raw: bool,
    dialect: Dialect,
    writer: csv::Writer<File>,
    rows: u64,
    /// No later row is narrower.
    first_width: Option<usize>,
    /// Whether the reader has to know that impex wrote the file.
    needs_mark: bool,
}

#[derive(Clone, Copy)]
struct Dialect {
    delimiter: u8,
    quote: Option<u8>,
}

impl Dialect {
    fn writer<W: Write>(self, out: W) -> csv::Writer<W> {
        let style = if self.quote.is_some() { csv::QuoteStyle::Necessary } else { csv::QuoteStyle::Never };
        let mut builder = csv::WriterBuilder::new();
        builder.delimiter(self.delimiter).quote(self.quote.unwrap_or(b'"')).quote_style(style);
        builder.flexible(true).buffer_capacity(BUFFER_BYTES).from_writer(out)
    }

    fn reader(self, file: &File) -> csv::Reader<&File> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(self.delimiter).quote(self.quote.unwrap_or(b'"')).quoting(self.quote.is_some());
        builder.flexible(true).has_headers(false).from_reader(file)
    }
}

impl<'a> PendingRows<'a> {
    pub fn new(pipeline: &'a Pipeline, format: Option<Format>, is_raw: bool, temp: &Path) -> Result<Self, Error> {
        let source = &pipeline.source;
        let named_sheet = source.sheets.iter().map(String::as_str).find(|name| *name != ALL);
        let sheet = (format == Some(Format::Xlsx)).then(|| named_sheet.unwrap_or("Sheet1"));
        let dialect = match sheet {
            Some(_) => Dialect { delimiter: b',', quote: Some(b'"') },
            None => Dialect { delimiter: source.delimiter.unwrap_or(b','), quote: source.quote.0 },
        };
        let writer = dialect.writer(tempfile::tempfile_in(temp).on_file("write into", temp)?);
        let formatter = ValueFormatter::of(pipeline);
        let needs_mark = source.describes_foreign_rows() && !is_raw;
        Ok(Self {
            formatter,
            sheet,
            temp: temp.into(),
            is_raw,
            dialect,
            writer,
            rows: 0,
            first_width: None,
            needs_mark,
        })
    }

    pub fn add(&mut self, row: &[Value], headings: &[String]) -> io::Result<()> {
        let Dialect { delimiter, quote } = self.dialect;
        let is_sheet = self.sheet.is_some();
        for (value, heading) in row.iter().zip(headings) {
            let text = self.formatter.format(value);
            let cell: Cow<'_, str> = match value {
                _ if is_sheet => sheet_cell(value, &text).map_err(|cause| unwritable(heading, cause))?.into(),
                Value::Text(_) if !self.is_raw => guard_formula(&text),
                _ => (*text).into(),
            };
            if quote.is_none() && cell.bytes().any(|byte| [delimiter, b'\n', b'\r'].contains(&byte)) {
                let cause = "it needs quotes, and `source.quote` has none; pass --source quote='\"'";
                return Err(unwritable(heading, cause));
            }
            self.needs_mark |= !is_sheet && cell.len() > text.len();
            self.writer.write_field(cell.as_bytes())?;
        }
        self.first_width.get_or_insert(row.len());
        self.rows += 1;
        if let Some(sheet) = self.sheet {
            check_row(sheet, self.rows)?;
        }
        Ok(self.writer.write_record(None::<&[u8]>)?)
    }

    pub fn finish(&mut self, headings: &[String], out: &mut Output) -> io::Result<()> {
        self.writer.flush()?;
        let mut file = self.writer.get_ref();
        file.rewind()?;
        let mut rows = self.dialect.reader(file);
        if let Some(sheet) = self.sheet {
            let mark = self.needs_mark.then(|| GUARD_HEADING.into());
            let header: Vec<String> = headings.iter().cloned().chain(mark).collect();
            return write_sheet(sheet, &header, rows, &self.temp, out).map_err(io::Error::other);
        }
        let guard = |heading: &String| if self.is_raw { heading.clone() } else { guard_formula(heading).into() };
        let mut header: Vec<String> = headings.iter().map(guard).collect();
        if self.needs_mark || header != headings {
            header.push(GUARD_HEADING.into());
        }
        let mut out = self.dialect.writer(out);
        out.write_record(&header)?;
        if self.first_width == Some(header.len()) {
            // No row needs padding.
            return io::copy(&mut file, out.into_inner().map_err(|error| error.into_error())?).map(drop);
        }
        let mut row = csv::ByteRecord::new();
        while rows.read_byte_record(&mut row)? {
            while row.len() < header.len() {
                row.push_field(b"");
            }
            out.write_byte_record(&row)?;
        }
        out.flush()
    }
}

/// A letter for the cell's type, and its text.
fn sheet_cell(value: &Value, text: &str) -> Result<String, &'static str> {
    Ok(match CellValue::of(value, text)? {
        CellValue::Empty => "-".into(),
        CellValue::Number(number) => format!("n{number}"),
        CellValue::Text(text) => format!("t{text}"),
    })
}

fn write_sheet(
    name: &str,
    headings: &[String],
    mut rows: csv::Reader<&File>,
    temp: &Path,
    out: &mut Output,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let mut workbook = Workbook::new();
    workbook.set_tempdir(temp)?;
    // So that 00601 stays a text when its cell is edited.
    let text_format = rust_xlsxwriter::Format::new().set_num_format("@");
    let sheet = workbook.add_worksheet_with_constant_memory()?.set_name(name)?;
    sheet.write_row(0, 0, headings)?;
    for (number, row) in (1..).zip(rows.records()) {
        for (column, cell) in (0..).zip(&row?) {
            match cell.split_at_checked(1) {
                Some(("n", digits)) => _ = sheet.write_number(number, column, digits.parse::<f64>()?)?,
                Some(("t", text)) => _ = sheet.write_string_with_format(number, column, text, &text_format)?,
                _ => {}
            }
        }
    }
    Ok(workbook.save_to_writer(out)?)
}
