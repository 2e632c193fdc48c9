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

use super::table::extract_sheet;
use super::unpack::{PlainFile, Unpacker, file_error};
use crate::common::{Error, FileContext};
use crate::descriptor::{Format, Pipeline};

pub struct Input {
    /// As the user gave it.
    pub name: String,
    pub format: Format,
    /// The sheet that is read, if the file is a workbook.
    pub sheet: Option<String>,
    pub size: u64,
    /// How far the latest reader has come, in bytes of [`Self::size`].
    pub position: AtomicU64,
    /// Found out at the first need, for all passes.
    pub(super) has_decimal_commas: OnceLock<bool>,
    content: Arc<Content>,
}

enum Content {
    File { path: PathBuf, modified: Option<SystemTime>, _copy: Option<TempPath> },
    Memory(Vec<u8>),
}

impl Input {
    pub fn new(plain: PlainFile, pipeline: &Pipeline, unpacker: &Unpacker<'_>) -> Result<Self, Error> {
        let format = detect_format(&plain, pipeline).on_file("read", &plain.path)?;
        let PlainFile { name, mut path, mut copy, .. } = plain;
        if let Some(own) = pipeline.source.format.filter(|own| !own.has_rows() && format.has_rows()) {
            let remedy = "choose another pipeline, or another file";
            return Err(file_error(&name, format!("this is {format}, but `{}` reads {own}; {remedy}", pipeline.name)));
        }
        let mut sheet = None;
        if format == Format::Xlsx {
            let mut rows = unpacker.new_file()?;
            sheet = Some(extract_sheet(&name, &path, pipeline, unpacker, &mut rows)?);
            path = rows.path().into();
            copy = Some(rows.into_temp_path());
        }
        let metadata = fs::metadata(&path).on_file("read", &path)?;
        let content = Content::File { path, modified: metadata.modified().ok(), _copy: copy };
        Ok(Self { sheet, ..Self::of(name, format, metadata.len(), Arc::new(content)) })
    }

    pub fn json_lines(name: &str, bytes: Vec<u8>) -> Self {
        Self::of(name.into(), Format::Jsonl, bytes.len() as u64, Arc::new(Content::Memory(bytes)))
    }

    fn of(name: String, format: Format, size: u64, content: Arc<Content>) -> Self {
        Self { name, format, sheet: None, size, position: 0.into(), has_decimal_commas: OnceLock::new(), content }
    }

    /// The same content, for a reader that must not move [`Self::position`].
    pub(super) fn untracked(&self) -> Self {
        Self::of(self.name.clone(), self.format, self.size, self.content.clone())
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
        let name = self.name.rsplit(['/', '\\', '!']).next().unwrap_or_default().trim_end_matches(".gz");
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem).replace(char::is_control, "");
        format!("{}.{label}.{}", &stem[..stem.floor_char_boundary(200)], self.format)
    }
}

/// The descriptor's, else the extension's, else what the first character suggests.
/// CSV and xlsx stand in for each other, and so do JSON and JSON Lines.
fn detect_format(plain: &PlainFile, pipeline: &Pipeline) -> io::Result<Format> {
    use Format::{Csv, Json, Jsonl, Xlsx, Xml};
    let by_content = || {
        let mut start = Vec::new();
        File::open(&plain.path)?.take(1024).read_to_end(&mut start)?;
        io::Result::Ok(match encoding_rs::UTF_8.decode(&start).0.trim_start().chars().next() {
            Some('<') => Xml,
            Some('[' | '{') => Json,
            _ => Csv,
        })
    };
    Ok(match (pipeline.source.format, plain.format) {
        _ if pipeline.extension("parser").is_some() => Jsonl,
        (_, Some(Xlsx)) => Xlsx,
        (Some(Xlsx), _) => Csv,
        (Some(Json | Jsonl), Some(own @ (Json | Jsonl))) => own,
        (Some(_), Some(Csv)) if by_content()? == Csv => Csv,
        (Some(format), _) | (None, Some(format)) => format,
        (None, None) => by_content()?,
    })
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
