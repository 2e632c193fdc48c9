//! A run's input files. Each pass reads them again, and so does the writing of reject files.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use regex::Regex;
use tempfile::TempPath;
use xxhash_rust::xxh3::Xxh3Default;

use super::container::media_kind;
use super::error::file_error;
use super::replay_buffer::decode;
use super::table::TotalsIndex;
use super::unpack::{PlainFile, Unpacker};
use super::workbook::{Extracted, ExtractedSheet, extract_sheets};
use crate::common::{Error, FileContext};
use crate::descriptor::{BY_NAME_MARK, Format, Pipeline};
use crate::model::notice::Notice;

/// Enough for the headings of a wide export.
const START_BYTES: u64 = 64 << 10;
/// Enough to tell a picture.
const MAGIC_BYTES: u64 = 512;
/// A page shows within so many that it is one.
const MARKUP_BYTES: usize = 1024;
/// In the name of a document's reject file, it says that the whole document had decimal commas.
pub(super) const DECIMAL_COMMA_LABEL: &str = ".decimal-comma";

pub struct Input {
    /// As the user gave it.
    pub name: String,
    pub format: Format,
    /// The sheet that is read, if the file is a workbook.
    pub sheet: Option<String>,
    /// Whether it is an export by the names of tables and fields.
    pub is_by_name: bool,
    /// Those of such a workbook.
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

#[derive(Clone)]
pub struct SheetRange {
    pub name: String,
    /// Of the input's.
    pub bytes: Range<u64>,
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
            refuse_media(&plain, pipeline)?;
            let start = read_start(&plain, pipeline).on_file("read", &plain.path)?;
            let is_by_name = has_by_name_mark(&start) && !pipeline.is_blank() && pipeline.extension("parser").is_none();
            let format = detect_format(&plain, &start, pipeline, is_by_name);
            if !is_by_name {
                refuse_other_format(&plain.name, format, pipeline)?;
            }
            if let Some(cause) = misleading_start(&plain.name, &start[..start.floor_char_boundary(MARKUP_BYTES)]) {
                return Err(file_error(&plain.name, cause));
            }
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
        Self { is_by_name, sheets, ..Self::of(self.name.clone(), self.format, self.size, self.content.clone()) }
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

    /// The name for a file that holds some of this input's records.
    pub fn name_with(&self, label: &str) -> String {
        let sheet = self.sheet.as_ref().filter(|sheet| self.name.ends_with(&format!("[{sheet}]")));
        let name = &self.name[..self.name.len() - sheet.map_or(0, |sheet| sheet.len() + "[]".len())];
        let name = name.rsplit(['/', '\\', '!']).next().unwrap_or_default().trim_end_matches(".gz");
        let mut stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem).replace(DECIMAL_COMMA_LABEL, "");
        stem.extend(sheet.map(|sheet| format!("-{}", sheet.replace(|c: char| !c.is_alphanumeric(), "_"))));
        stem.retain(|c| !c.is_control());
        let has_commas = !self.format.has_rows() && self.may_group_with_dots.get() == Some(&true);
        let commas = if has_commas { DECIMAL_COMMA_LABEL } else { "" };
        format!("{}{commas}.{label}.{}", &stem[..stem.floor_char_boundary(200)], self.format)
    }
}

fn refuse_media(plain: &PlainFile, pipeline: &Pipeline) -> Result<(), Error> {
    let mut start = Vec::new();
    File::open(&plain.path)
        .and_then(|file| file.take(MAGIC_BYTES).read_to_end(&mut start))
        .on_file("read", &plain.path)?;
    match media_kind(&start).filter(|_| pipeline.source.encoding.is_none_or(|it| it.is_ascii_compatible())) {
        Some(kind) => {
            Err(file_error(&plain.name, format!("this is {kind}, and {}; choose another file", expectation(pipeline))))
        }
        None => Ok(()),
    }
}

/// As in "`products` expects XML".
pub(super) fn expectation(pipeline: &Pipeline) -> String {
    let formats = match pipeline.source.format {
        Some(format) if format.has_rows() => "CSV or a workbook",
        Some(Format::Xml) => "XML",
        Some(_) => "JSON",
        None => "CSV, a workbook, XML or JSON",
    };
    format!("`{}` expects {formats}", pipeline.name)
}

fn read_start(plain: &PlainFile, pipeline: &Pipeline) -> io::Result<String> {
    let mut start = Vec::new();
    decode(File::open(&plain.path)?, pipeline.source.encoding).take(START_BYTES).read_to_end(&mut start)?;
    Ok(String::from_utf8_lossy(&start).into())
}

/// As an attribute, a member or a whole cell. A text that mentions it is no mark.
fn has_by_name_mark(start: &str) -> bool {
    let pattern = match start.trim_start().chars().next() {
        Some('<') => format!(r"<[^<>!]*\s{BY_NAME_MARK}\s*="),
        Some('[' | '{') => format!(r#"(?-u)[{{,]\s*"{BY_NAME_MARK}"\s*:"#),
        _ => format!(r"(?mR)(^|[\t[:punct:]]){BY_NAME_MARK}([\t[:punct:]]|$)"),
    };
    start.contains(BY_NAME_MARK) && Regex::new(&pattern).is_ok_and(|mark| mark.is_match(start))
}

/// The descriptor's, else the extension's, else what the first character suggests. Tables stand in for each other, and
/// so do documents, since exports come as either.
fn detect_format(plain: &PlainFile, start: &str, pipeline: &Pipeline, is_by_name: bool) -> Format {
    use Format::{Csv, Json, Jsonl, Xlsx, Xml};
    let by_content = match start.trim_start().chars().next() {
        Some('<') => Xml,
        Some('[' | '{') => Json,
        _ => Csv,
    };
    match (pipeline.source.format.filter(|_| !is_by_name), plain.format.filter(|format| *format != Xlsx)) {
        _ if pipeline.extension("parser").is_some() => Jsonl,
        (Some(Xlsx), _) => Csv,
        (Some(Json | Jsonl), Some(own @ (Json | Jsonl))) => own,
        (Some(Xml), Some(own @ (Json | Jsonl))) if by_content == Json => own,
        (Some(Json | Jsonl), Some(Xml)) if by_content == Xml => Xml,
        (Some(_), Some(Csv)) if by_content == Csv => Csv,
        (Some(format), _) | (None, Some(format)) => format,
        (None, None) => by_content,
    }
}

pub(super) fn refuse_other_format(name: &str, format: Format, pipeline: &Pipeline) -> Result<(), Error> {
    let Some(own) = pipeline.source.format.filter(|own| !own.has_rows() && format.has_rows()) else { return Ok(()) };
    let remedy = "choose another pipeline, or another file";
    Err(file_error(name, format!("this is {format}, but `{}` reads {own}; {remedy}", pipeline.name)))
}

/// The message for a file whose reader would fail without naming the cause.
fn misleading_start(name: &str, start: &str) -> Option<&'static str> {
    let markup = start.trim_start().to_lowercase();
    let name = name.to_lowercase();
    let is_named_as_table = [".xls", ".xlsx", ".ods", ".csv"].iter().any(|extension| name.ends_with(extension));
    let has_tag =
        |tags: &[&str]| is_named_as_table && markup.starts_with('<') && tags.iter().any(|tag| markup.contains(tag));
    if matches!(start.as_bytes(), [0, 1..=127, ..] | [1..=127, 0, ..]) {
        Some("its text has NUL bytes, as UTF-16 has; name its encoding, as with --source encoding=utf-16le")
    } else if has_tag(&["<html", "<!doctype html", "<table>", "<table "]) && !has_tag(&["<workbook"]) {
        Some(
            "this is a web page (HTML), whatever its name; if it has the records, open it in a spreadsheet and save it as .xlsx",
        )
    } else if has_tag(&["urn:schemas-microsoft-com:office:spreadsheet"]) && name.ends_with(".xls") {
        Some("this is an XML Spreadsheet 2003; open it in a spreadsheet, and save it as .xlsx")
    } else {
        None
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
