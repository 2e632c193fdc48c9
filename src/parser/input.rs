//! A run's input files. Each pass reads them again, and so does the writing of reject files.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use tempfile::TempPath;
use xxhash_rust::xxh3::Xxh3Default;

use super::detection::TextFormat;
use super::table::{CHOSEN_COMMA_HEADING, TotalsIndex};
use super::unpack::{PlainFile, Unpacker};
use super::workbook::{Extracted, ExtractedSheet, SheetRange, extract_sheets};
use crate::common::{Error, FileContext};
use crate::descriptor::{Format, Pipeline};
use crate::model::notice::Notice;

/// In the name of a document's reject file, it says that the whole document had decimal commas.
pub(super) const DECIMAL_COMMA_LABEL: &str = ".decimal-comma";
/// The same, after a run that was told so.
const CHOSEN_COMMA_LABEL: &str = ".decimal-comma-chosen";
/// Enough for the headings of a wide table.
const HEADING_BYTES: u64 = 64 << 10;

pub struct Input {
    /// As the user gave it.
    pub name: String,
    pub format: Format,
    /// The sheet that is read, if the file is a workbook.
    pub sheet: Option<String>,
    /// Whether it is an export by the names of tables and fields.
    pub is_by_name: bool,
    /// Whether its run, and not the descriptor, says that it has decimal commas. Its reject file passes that on.
    pub has_chosen_comma: bool,
    /// The sheets of a workbook by name.
    pub(super) sheets: Vec<SheetRange>,
    pub size: u64,
    /// How far the latest reader has come, in bytes of [`Self::size`].
    pub position: AtomicU64,
    /// About what was left out of its archive or workbook.
    pub notices: Vec<Notice>,
    // Each of these takes a search of the file, at the first need and for all passes.
    pub(super) may_group_with_dots: OnceLock<bool>,
    pub(super) mixes_currencies: OnceLock<bool>,
    pub(super) trailer_start: OnceLock<u64>,
    pub(super) totals: OnceLock<TotalsIndex>,
    content: Arc<Content>,
}

enum Content {
    File { path: PathBuf, modified: Option<SystemTime>, _copy: Option<TempPath> },
    Memory(Vec<u8>),
}

impl Input {
    /// A workbook gives one for each sheet that is read.
    pub fn open_all(mut plain: PlainFile, pipeline: &Pipeline, unpacker: &Unpacker<'_>) -> Result<Vec<Self>, Error> {
        let mut notices = std::mem::take(&mut plain.notices);
        let Some(kind) = plain.workbook else {
            let TextFormat { format, is_by_name } = TextFormat::detect(&plain, pipeline)?;
            return Ok(vec![Self {
                notices,
                is_by_name,
                ..Self::of_file(plain.name, format, plain.path, plain.copy)?
            }]);
        };
        let format = Format::Xlsx;
        let (sheets, about_sheets) = match extract_sheets(&plain, kind, pipeline, unpacker)? {
            Extracted::Chosen(sheets, about_sheets) => (sheets, about_sheets),
            Extracted::All(rows, sheets) => {
                let input = Self::of_file(plain.name, format, rows.path().into(), Some(rows.into_temp_path()))?;
                return Ok(vec![Self { notices, is_by_name: true, sheets, ..input }]);
            }
        };
        notices.extend(about_sheets);
        let is_alone = sheets.len() == 1;
        let input = |ExtractedSheet { name: sheet, rows }| {
            let name = if is_alone { plain.name.clone() } else { format!("{}[{sheet}]", plain.name) };
            let input = Self::of_file(name, format, rows.path().into(), Some(rows.into_temp_path()))?;
            Ok(Self { sheet: Some(sheet), notices: std::mem::take(&mut notices), ..input })
        };
        sheets.into_iter().map(input).collect()
    }

    pub fn json_lines(name: &str, bytes: Vec<u8>) -> Self {
        Self::of(name.into(), Format::Jsonl, bytes.len() as u64, Arc::new(Content::Memory(bytes)))
    }

    fn of_file(name: String, format: Format, path: PathBuf, copy: Option<TempPath>) -> Result<Self, Error> {
        let metadata = fs::metadata(&path).on_file("read", &path)?;
        let content = Content::File { path, modified: metadata.modified().ok(), _copy: copy };
        Ok(Self::of(name, format, metadata.len(), Arc::new(content)))
    }

    fn of(name: String, format: Format, size: u64, content: Arc<Content>) -> Self {
        Self {
            name,
            format,
            sheet: None,
            is_by_name: false,
            has_chosen_comma: false,
            sheets: Vec::new(),
            notices: Vec::new(),
            size,
            position: 0.into(),
            may_group_with_dots: OnceLock::new(),
            mixes_currencies: OnceLock::new(),
            trailer_start: OnceLock::new(),
            totals: OnceLock::new(),
            content,
        }
    }

    /// The same content, for a reader that must not move [`Self::position`].
    pub(super) fn untracked(&self) -> Self {
        let (is_by_name, sheets) = (self.is_by_name, self.sheets.clone());
        Self {
            is_by_name,
            sheets,
            has_chosen_comma: self.has_chosen_comma,
            ..Self::of(self.name.clone(), self.format, self.size, self.content.clone())
        }
    }

    /// A copy of its first bytes, which may end within a record.
    pub fn head(&self, size: u64) -> io::Result<Self> {
        let mut bytes = Vec::new();
        self.bytes()?.take(size).read_to_end(&mut bytes)?;
        Ok(Self::of(self.name.clone(), self.format, bytes.len() as u64, Arc::new(Content::Memory(bytes))))
    }

    /// For a copy that impex has made, and so nothing else changes.
    pub(super) fn file(&self) -> io::Result<File> {
        let Content::File { path, .. } = &*self.content else { return Err(io::ErrorKind::NotSeekable.into()) };
        File::open(path)
    }

    pub(super) fn bytes(&self) -> io::Result<impl Read> {
        let file: Box<dyn Read> = match &*self.content {
            Content::Memory(bytes) => Box::new(bytes.as_slice()),
            Content::File { path, modified, .. } => {
                let file = UnchangedFile { file: File::open(path)?, size: self.size, modified: *modified };
                file.check()?;
                Box::new(file)
            }
        };
        Ok(ProgressReader { file, read: 0, position: &self.position })
    }

    /// Differs for other content.
    pub fn fingerprint(&self) -> Result<u64, Error> {
        let mut hasher = Xxh3Default::new();
        let bytes = self.bytes().on_file("read", self.name.as_ref())?;
        io::copy(&mut BufReader::with_capacity(1 << 17, bytes), &mut hasher).on_file("read", self.name.as_ref())?;
        Ok(hasher.digest())
    }

    /// Whether it is the reject file of an input with [`Self::has_chosen_comma`].
    pub fn carries_chosen_comma(&self) -> bool {
        if !self.format.has_rows() {
            return self.name.contains(CHOSEN_COMMA_LABEL);
        }
        let mut start = Vec::new();
        // The pass reports a file that cannot be read.
        _ = self.untracked().bytes().and_then(|bytes| bytes.take(HEADING_BYTES).read_to_end(&mut start));
        memchr::memmem::find(&start, CHOSEN_COMMA_HEADING.as_bytes()).is_some()
    }

    /// The name for a file that holds some of this input's records.
    pub fn name_with(&self, label: &str) -> String {
        let sheet = self.sheet.as_ref().filter(|sheet| self.name.ends_with(&format!("[{sheet}]")));
        let name = &self.name[..self.name.len() - sheet.map_or(0, |sheet| sheet.len() + "[]".len())];
        let name = name.rsplit(['/', '\\', '!']).next().unwrap_or_default().trim_end_matches(".gz");
        let mut stem = name
            .rsplit_once('.')
            .map_or(name, |(stem, _)| stem)
            .replace(CHOSEN_COMMA_LABEL, "")
            .replace(DECIMAL_COMMA_LABEL, "");
        stem.extend(sheet.map(|sheet| format!("-{}", sheet.replace(|c: char| !c.is_alphanumeric(), "_"))));
        stem.retain(|c| !c.is_control());
        let commas = match self.may_group_with_dots.get() {
            _ if self.format.has_rows() => "",
            _ if self.has_chosen_comma => CHOSEN_COMMA_LABEL,
            Some(true) => DECIMAL_COMMA_LABEL,
            _ => "",
        };
        format!("{}{commas}.{label}.{}", &stem[..stem.floor_char_boundary(200)], self.format)
    }
}

/// Gives no byte that was read after the file had changed.
struct UnchangedFile {
    file: File,
    size: u64,
    modified: Option<SystemTime>,
}

impl UnchangedFile {
    fn check(&self) -> io::Result<()> {
        let metadata = self.file.metadata()?;
        if metadata.len() != self.size || metadata.modified().ok() != self.modified {
            return Err(io::Error::other("it changed during the run; run it again once it is complete"));
        }
        Ok(())
    }
}

impl Read for UnchangedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.check()?;
        Ok(count)
    }
}

struct ProgressReader<'a> {
    file: Box<dyn Read + 'a>,
    read: u64,
    position: &'a AtomicU64,
}

impl Read for ProgressReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.read += count as u64;
        self.position.store(self.read, Relaxed);
        Ok(count)
    }
}
