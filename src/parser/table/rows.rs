//! Splits delimited text into rows, so that a stray quote spoils its own row and no other.

use std::io::{ErrorKind, SeekFrom};
use std::ops::Range;

use csv::{ByteRecord, Position};

use super::sheet::CellType;
use crate::common::SourceError;
use crate::descriptor::Format;
use crate::parser::Source;
use crate::parser::replay_buffer::ReplayBuffer;

pub struct Row {
    /// Without the line's end.
    pub span: Range<u64>,
    pub line: u32,
    pub has_stray_quote: bool,
}

pub struct Rows<'a> {
    source: Source<'a>,
    reader: csv::Reader<ReplayBuffer<'a>>,
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// The current row's cells.
    pub cells: ByteRecord,
    /// Whether the rows were extracted from a workbook.
    pub is_sheet: bool,
    /// The letters of the current row's [`CellType`]s.
    types: Vec<u8>,
}

impl<'a> Rows<'a> {
    pub fn open(source: Source<'a>, delimiter: u8) -> Result<Self, SourceError> {
        let is_sheet = source.input.format == Format::Xlsx;
        let quote = if is_sheet { Some(b'"') } else { source.pipeline.source.quote.0 };
        let encoding = if is_sheet { None } else { source.pipeline.source.encoding };
        let mut builder = csv::ReaderBuilder::new();
        builder.flexible(true).delimiter(delimiter).quoting(quote.is_some()).quote(quote.unwrap_or(b'"'));
        let mut reader = builder.from_reader(ReplayBuffer::open(source, encoding)?);
        // With its header set, the reader passes on every row, also after a seek.
        reader.set_byte_headers(ByteRecord::new());
        Ok(Self { source, reader, delimiter, quote, cells: ByteRecord::new(), is_sheet, types: Vec::new() })
    }

    pub fn cell_type(&self, position: usize) -> CellType {
        self.types.get(position).and_then(|&letter| CellType::from_repr(letter)).unwrap_or(CellType::Text)
    }

    pub fn raw(&self, row: &Row) -> &[u8] {
        self.reader.get_ref().get(row.span.clone())
    }

    pub fn texts(&self) -> Vec<String> {
        self.cells.iter().map(|cell| String::from_utf8_lossy(cell).into()).collect()
    }

    /// The next row that holds anything.
    pub fn next(&mut self) -> Result<Option<Row>, SourceError> {
        while let Some(mut row) = self.read_row()? {
            if let Some(width) = self.cells.len().checked_sub(2).filter(|_| self.is_sheet) {
                row.line = String::from_utf8_lossy(&self.cells[width + 1]).parse().unwrap_or(row.line);
                self.types = self.cells[width].into();
                self.cells.truncate(width);
            }
            let limit = self.source.limits.columns;
            if self.cells.len() > limit {
                let remedy = "check the delimiter and the line ends, or raise MaxColumns";
                return Err(self.source.error(row.line, format!("a row has more than {limit} cells; {remedy}")));
            }
            if row.has_stray_quote || !self.cells.as_slice().trim_ascii().is_empty() {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// A row with a stray quote ends with that quote's line, and the reader goes back there.
    #[inline]
    fn read_row(&mut self) -> Result<Option<Row>, SourceError> {
        let from = self.reader.position().byte();
        self.reader.get_mut().release(from);
        let failure = match self.reader.read_byte_record(&mut self.cells) {
            Ok(false) => return Ok(None),
            result => result.err(),
        };
        let buffer = self.reader.get_ref();
        let read = if failure.is_some() { buffer.since(from) } else { buffer.get(from..self.reader.position().byte()) };
        let blank = read.iter().take_while(|&&byte| is_line_end(byte)).count();
        let raw = &read[blank..];
        // A cell that seems to run past the size limit is a stray quote as well.
        let quote = self.quote.filter(|_| failure.as_ref().is_none_or(is_too_large));
        let stray = quote.and_then(|quote| find_stray_quote(raw, quote, self.delimiter));
        let length = match stray {
            Some(at) => raw[at..].iter().position(|&byte| is_line_end(byte)).map_or(raw.len(), |end| at + end),
            None => raw.len() - raw.iter().rev().take_while(|&&byte| is_line_end(byte)).count(),
        };
        let has_overrun = stray.is_some() && length < raw.len();
        let start = from + blank as u64;
        let end = start + length as u64;
        let line = self.reader.get_mut().line(start);
        let to_error = |error: csv::Error| self.source.error(line, error.to_string());
        if has_overrun {
            let mut position = Position::new();
            position.set_byte(end);
            self.reader.seek_raw(SeekFrom::Start(end), position).map_err(to_error)?;
        } else if let Some(error) = failure {
            return Err(to_error(error));
        }
        Ok(Some(Row { span: start..end, line, has_stray_quote: stray.is_some() }))
    }
}

fn is_too_large(error: &csv::Error) -> bool {
    matches!(error.kind(), csv::ErrorKind::Io(error) if error.kind() == ErrorKind::FileTooLarge)
}

fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// Where a quote opens a cell that no quote closes. The csv crate reads on regardless.
///
/// A quote in the middle of a cell that does not start with one is plain text, as in `3.5" disk`.
fn find_stray_quote(row: &[u8], quote: u8, delimiter: u8) -> Option<usize> {
    let mut quotes = memchr::memchr_iter(quote, row);
    while let Some(opening) = quotes.by_ref().find(|&at| at == 0 || row[at - 1] == delimiter) {
        loop {
            let Some(closing) = quotes.next() else { return Some(opening) };
            let rest = &row[closing + 1..];
            if rest.first() == Some(&quote) {
                quotes.next();
            } else if rest.iter().find(|&&byte| byte != b' ').is_none_or(|&byte| byte == delimiter || is_line_end(byte))
            {
                break;
            } else {
                return Some(opening);
            }
        }
    }
    None
}
