//! The extracted sheets of an exported workbook, whose rows can be read in any order.

use std::fs::File;
use std::io::SeekFrom;

use csv::{Position, StringRecord};

use crate::common::SourceError;
use crate::parser::Source;
use crate::parser::table::CellType;

/// Sorting a sheet scatters a record's rows, and each jump fills the buffer anew.
const BUFFER_BYTES: usize = 2048;

pub struct SheetFile<'a> {
    source: Source<'a>,
    reader: csv::Reader<File>,
    end: u64,
}

#[derive(Default)]
pub struct SheetRow {
    pub offset: u64,
    /// Where the next row starts.
    pub end: u64,
    /// It ends in the cells' types, and the row's number.
    record: StringRecord,
}

impl<'a> SheetFile<'a> {
    /// `end` is where the sheet ends among the input's bytes.
    pub fn open(source: Source<'a>, end: u64) -> Result<Self, SourceError> {
        let file = source.input.file().map_err(|error| source.error(None, format!("cannot read the file: {error}")))?;
        let mut reader = csv::ReaderBuilder::new().flexible(true).buffer_capacity(BUFFER_BYTES).from_reader(file);
        // With its header set, the reader passes on every row.
        reader.set_headers(StringRecord::new());
        Ok(Self { source, reader, end })
    }

    /// None at the sheet's end.
    pub fn row_at(&mut self, offset: u64) -> Result<Option<SheetRow>, SourceError> {
        let failed = |error: csv::Error| self.source.error(None, error.to_string());
        if offset >= self.end {
            return Ok(None);
        }
        if self.reader.position().byte() != offset {
            let mut position = Position::new();
            position.set_byte(offset);
            self.reader.seek_raw(SeekFrom::Start(offset), position).map_err(failed)?;
        }
        let mut record = StringRecord::new();
        let is_read = self.reader.read_record(&mut record).map_err(failed)?;
        Ok(is_read.then(|| SheetRow { offset, end: self.reader.position().byte(), record }))
    }
}

impl SheetRow {
    pub fn width(&self) -> usize {
        self.record.len().saturating_sub(2)
    }

    pub fn text(&self, position: usize) -> &str {
        if position < self.width() { &self.record[position] } else { "" }
    }

    pub fn cell_type(&self, position: usize) -> CellType {
        let letter = self.record.get(self.width()).and_then(|letters| letters.as_bytes().get(position));
        letter.and_then(|&letter| CellType::from_repr(letter)).unwrap_or_default()
    }

    pub fn number(&self) -> u32 {
        self.record.get(self.width() + 1).and_then(|number| number.parse().ok()).unwrap_or(0)
    }

    pub fn is_blank(&self) -> bool {
        (0..self.width()).all(|position| self.text(position).trim().is_empty())
    }
}
