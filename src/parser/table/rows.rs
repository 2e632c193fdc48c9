//! Splits delimited text into rows, so that a stray quote spoils its own row and no other.

use std::io::{ErrorKind, SeekFrom};
use std::ops::Range;

use csv::{ByteRecord, Position};

use super::cell_type::CellType;
use super::dialect::{Dialect, Quoting, is_line_end};
use crate::common::SourceError;
use crate::descriptor::Format;
use crate::parser::Source;
use crate::parser::replay_buffer::{END_MARK, ReplayBuffer};

pub struct Row {
    /// Without the line's end.
    pub span: Range<u64>,
    pub line: u32,
    pub quoting: Quoting,
}

pub struct Rows<'a> {
    pub source: Source<'a>,
    reader: csv::Reader<ReplayBuffer<'a>>,
    pub dialect: Dialect,
    /// Whether an empty cell at a row's end is none.
    pub has_trailing_delimiter: bool,
    /// The current row's cells.
    pub cells: ByteRecord,
    /// Whether the rows were extracted from a workbook.
    pub is_sheet: bool,
    /// The letters of the current row's [`CellType`]s.
    types: Vec<u8>,
}

impl<'a> Rows<'a> {
    pub fn open(source: Source<'a>, dialect: Dialect) -> Result<Self, SourceError> {
        let is_sheet = source.input.format == Format::Xlsx;
        let Dialect { delimiter, quote, escape } = dialect;
        let encoding = if is_sheet { None } else { source.pipeline.source.encoding };
        let mut builder = csv::ReaderBuilder::new();
        builder
            .flexible(true)
            .delimiter(delimiter)
            .quoting(quote.is_some())
            .quote(quote.unwrap_or(b'"'))
            .escape(escape);
        let mut reader = builder.from_reader(ReplayBuffer::open(source, encoding)?);
        // With its header set, the reader passes on every row, also after a seek.
        reader.set_byte_headers(ByteRecord::new());
        Ok(Self {
            source,
            reader,
            dialect,
            has_trailing_delimiter: false,
            cells: ByteRecord::new(),
            is_sheet,
            types: Vec::new(),
        })
    }

    pub fn cell_type(&self, position: usize) -> CellType {
        self.types.get(position).and_then(|&letter| CellType::from_repr(letter)).unwrap_or(CellType::Text)
    }

    /// The position of the cell that has the value for one that may be merged with it.
    pub fn merge_origin(&self, position: usize) -> usize {
        (0..=position).rfind(|&left| self.cell_type(left) != CellType::Merged).unwrap_or(0)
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
            if self.has_trailing_delimiter
                && self.cells.iter().next_back().is_some_and(|last| last.trim_ascii().is_empty())
            {
                self.cells.truncate(self.cells.len() - 1);
            }
            let limit = self.source.limits.columns;
            if self.cells.len() > limit {
                let remedy = "check the delimiter and the line ends, or raise MaxColumns";
                return Err(self.source.error(row.line, format!("a row has more than {limit} cells; {remedy}")));
            }
            if matches!(row.quoting, Quoting::Stray(_))
                || !matches!(self.cells.as_slice().trim_ascii(), [] | [END_MARK])
            {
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
        let quoting =
            if failure.as_ref().is_none_or(is_too_large) { self.dialect.quoting(raw) } else { Quoting::Regular };
        let stray = match quoting {
            Quoting::Stray(at) if failure.is_some() || !self.dialect.has_undoubled_quotes(&raw[at..]) => Some(at),
            _ => None,
        };
        let length = match stray {
            Some(at) => raw[at..].iter().position(|&byte| is_line_end(byte)).map_or(raw.len(), |end| at + end),
            None => raw.len() - raw.iter().rev().take_while(|&&byte| is_line_end(byte)).count(),
        };
        if quoting == Quoting::Indented {
            self.cells =
                self.dialect.split(&raw[..length]).into_iter().map(|cell| self.dialect.unquote(cell)).collect();
        }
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
        Ok(Some(Row { span: start..end, line, quoting }))
    }
}

fn is_too_large(error: &csv::Error) -> bool {
    matches!(error.kind(), csv::ErrorKind::Io(error) if error.kind() == ErrorKind::FileTooLarge)
}
