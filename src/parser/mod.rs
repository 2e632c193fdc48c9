//! Readers split a file into records. Nothing after them knows the format.

mod container;
mod detection;
mod document;
mod error;
mod input;
mod members;
mod number_style;
mod replay_buffer;
mod sheets;
mod stage;
mod table;
mod unpack;
mod workbook;

use std::collections::BTreeMap;
use std::io::Write;

use crate::common::{Error, SourceError};
use crate::config::InputLimits;
use crate::descriptor::{Format, Pipeline, TableId};
use crate::model::notice::Notice;
use crate::model::unread::Unread;
use crate::plan::RecordBatch;
use document::DocumentReader;
use sheets::SheetsReader;
use table::TableReader;

pub use container::is_packed;
pub use document::{Outline, TEXT_MEMBER, check_schema, outline, root_name};
pub use input::Input;
pub use members::format_by_extension;
pub use stage::{Sources, run};
pub use table::{GUARD_HEADING, ROW, TableSample, guard_formula, sample, width_without_headings};
pub use unpack::{PlainFile, Unpacker};
pub use workbook::sheet_names;

pub trait Reader {
    /// Adds records in file order until the batch is full, and tells whether more may follow.
    /// After an error the batch holds the whole records before it.
    fn fill(&mut self, batch: &mut RecordBatch) -> Result<bool, SourceError>;

    /// What the file held beside its records, once it is read.
    fn summary(&mut self) -> FileSummary;
}

#[derive(Default)]
pub struct FileSummary {
    pub unread: Unread,
    /// What each table's `count` found.
    pub counts: Vec<(TableId, String)>,
    pub notices: Vec<Notice>,
    /// About the headings that it lacks, which a file of keys to delete may.
    pub lacking: Vec<Notice>,
    /// As in the report.
    pub headings: BTreeMap<String, String>,
}

/// A record that goes into a reject file.
pub struct Refused {
    /// The start of its [`crate::plan::RawRecord::span`].
    pub offset: u64,
    pub reason: String,
}

/// Refused records in file order.
pub type RefusedRecords<'a> = &'a mut dyn Iterator<Item = Result<Refused, Error>>;

/// An input, with all it takes to read it.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub input: &'a Input,
    pub pipeline: &'a Pipeline,
    pub limits: InputLimits,
}

impl<'a> Source<'a> {
    pub fn open(self) -> Result<Box<dyn Reader + 'a>, SourceError> {
        if self.has_sheet_per_table() {
            return Ok(Box::new(SheetsReader::open(self)?));
        }
        if self.input.format.has_rows() {
            return Ok(Box::new(TableReader::open(self)?));
        }
        Ok(Box::new(DocumentReader::open(self)?))
    }

    /// Writes a file of the same format that holds only the refused records, as they were written.
    pub fn copy_refused(self, refused: RefusedRecords<'_>, out: &mut (dyn Write + Send)) -> Result<(), Error> {
        if self.has_sheet_per_table() {
            return sheets::copy_refused(self, refused, out);
        }
        if self.input.format.has_rows() {
            return table::copy_refused(self, refused, out);
        }
        document::copy_refused(self, refused, out)
    }

    fn has_sheet_per_table(self) -> bool {
        self.input.is_by_name && self.input.format == Format::Xlsx
    }

    pub fn error(self, line: impl Into<Option<u32>>, message: impl Into<String>) -> SourceError {
        SourceError { file: self.input.name.clone(), line: line.into(), message: message.into() }
    }
}
