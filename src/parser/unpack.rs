//! Turns what the user named into plain files: pipes are copied, and gzip and zip are unpacked, into the home's `temp`.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use tempfile::{NamedTempFile, TempPath};
use zip::ZipArchive;

use crate::common::{Error, FileContext, SourceError};
use crate::config::InputLimits;
use crate::descriptor::Format;

/// Any archive may expand to this much, however small it is.
const ALWAYS_ALLOWED: u64 = 32 << 20;
/// How much more of a gzip counts as read than has been: its start may be denser than the whole.
const GZIP_SLACK: u64 = 2 << 20;
const MAX_MEMBERS: usize = 10_000;
/// A workbook in a zip in a gzip.
const MAX_NESTING: usize = 3;

type Archive = ZipArchive<BufReader<File>>;

pub struct Unpacker<'a> {
    pub temp: &'a Path,
    pub limits: InputLimits,
}

/// A file that can be read as often as need be.
pub struct PlainFile {
    /// As the user gave it, and then a member's name.
    pub name: String,
    pub path: PathBuf,
    /// By its content if it is a workbook, and else by its extension.
    pub format: Option<Format>,
    /// Keeps a copy alive.
    pub copy: Option<TempPath>,
}

impl PlainFile {
    fn of_copy(name: String, copy: NamedTempFile) -> Self {
        let copy = copy.into_temp_path();
        Self { format: format_by_extension(&name), name, path: copy.to_path_buf(), copy: Some(copy) }
    }
}

impl Unpacker<'_> {
    /// `-` is standard input.
    pub fn unpack(&self, given: &Path, name: String) -> Result<Vec<PlainFile>, Error> {
        let plain = if given == "-" {
            self.spool("stdin".into(), &mut io::stdin().lock())?
        } else if fs::metadata(given).on_file("read", given)?.is_file() {
            PlainFile { format: format_by_extension(&name), name, path: given.into(), copy: None }
        } else {
            self.spool(name, &mut File::open(given).on_file("read", given)?)?
        };
        let size = fs::metadata(&plain.path).on_file("read", given)?.len();
        self.open(plain, &mut self.budget_for(size), 0)
    }

    /// What an archive of this size may expand to.
    pub(super) fn budget_for(&self, size: u64) -> u64 {
        size.saturating_mul(self.limits.expansion).max(ALWAYS_ALLOWED)
    }

    /// Turns a file into JSON Lines, unless it is that already, as a reject file is.
    pub fn parse(
        &self,
        plain: PlainFile,
        parse: impl FnOnce(&mut dyn BufRead, &mut dyn Write) -> Result<(), String>,
    ) -> Result<PlainFile, Error> {
        if plain.format == Some(Format::Jsonl) {
            return Ok(plain);
        }
        let mut input = BufReader::new(File::open(&plain.path).on_file("read", &plain.path)?);
        let copy = self.new_file()?;
        let mut out = BufWriter::new(copy.as_file());
        parse(&mut input, &mut out).map_err(|cause| file_error(&plain.name, cause))?;
        out.into_inner().map_err(io::Error::from).on_file("write into", self.temp)?;
        Ok(PlainFile { format: Some(Format::Jsonl), ..PlainFile::of_copy(plain.name, copy) })
    }

    /// `budget` is how much may still be unpacked.
    fn open(&self, plain: PlainFile, budget: &mut u64, nesting: usize) -> Result<Vec<PlainFile>, Error> {
        let name = &plain.name;
        let file = || File::open(&plain.path).on_file("read", &plain.path);
        let mut magic = Vec::new();
        file()?.take(4).read_to_end(&mut magic).on_file("read", &plain.path)?;
        let contents = match magic[..] {
            [0x1f, 0x8b, ..] | [b'P', b'K', 3 | 5, 4 | 6] if nesting == MAX_NESTING => {
                return Err(file_error(name, "archives are nested too deep; unpack it first"));
            }
            [0x1f, 0x8b, ..] => vec![self.gunzip(name, &file()?, budget)?],
            [b'P', b'K', 3 | 5, 4 | 6] => {
                let mut archive = ZipArchive::new(BufReader::new(file()?)).map_err(damaged(name))?;
                if archive.index_for_name("xl/workbook.xml").is_some() {
                    // A workbook's parts may say anything about their sizes, so they are inflated once to see.
                    for index in 0..archive.len() {
                        self.inflate(name, &mut archive, index, &mut io::sink(), budget)?;
                    }
                    return Ok(vec![PlainFile { format: Some(Format::Xlsx), ..plain }]);
                }
                self.unzip(name, &mut archive, budget)?
            }
            [0xd0, 0xcf, 0x11, 0xe0] => {
                let message = "this is an .xls or an encrypted workbook; save it as .xlsx without a password";
                return Err(file_error(name, message));
            }
            _ => return Ok(vec![PlainFile { format: plain.format.filter(|format| *format != Format::Xlsx), ..plain }]),
        };
        let mut files = Vec::new();
        for content in contents {
            files.extend(self.open(content, budget, nesting + 1)?);
        }
        Ok(files)
    }

    /// A gzip does not tell its size, so it is refused as soon as what has been read expands too much.
    fn gunzip(&self, name: &str, mut file: &File, budget: &mut u64) -> Result<PlainFile, Error> {
        let mut stream = MultiGzDecoder::new(file);
        let mut copy = self.new_file()?;
        let initial_budget = *budget;
        while self.transfer(name, &mut (&mut stream).take(ALWAYS_ALLOWED), &mut copy, budget)? > 0 {
            if initial_budget - *budget > self.budget_for(file.stream_position()? + GZIP_SLACK) {
                return Err(self.overflow(name));
            }
        }
        Ok(PlainFile::of_copy(name.into(), copy))
    }

    /// The data files, in the archive's order. Their names are only shown, and never become paths.
    fn unzip(&self, name: &str, archive: &mut Archive, budget: &mut u64) -> Result<Vec<PlainFile>, Error> {
        if archive.len() > MAX_MEMBERS {
            return Err(file_error(name, format!("the archive has more than {MAX_MEMBERS} members; split it")));
        }
        let mut members = Vec::new();
        for index in 0..archive.len() {
            let member = archive.by_index_raw(index).map_err(damaged(name))?;
            members.push((index, String::from_utf8_lossy(member.name_raw()).into_owned()));
        }
        let is_hidden = |member: &str| {
            member.starts_with("__MACOSX/") || member.rsplit('/').next().is_some_and(|last| last.starts_with('.'))
        };
        members.retain(|(_, member)| !member.ends_with('/') && !is_hidden(member));
        if members.len() > 1 {
            members.retain(|(_, member)| format_by_extension(member).is_some());
        }
        if members.is_empty() {
            return Err(file_error(name, "the archive holds no XML, CSV, JSON or xlsx file; check what was packed"));
        }
        let mut files = Vec::new();
        for (index, member) in members {
            let name = format!("{name}!{member}");
            let mut copy = self.new_file()?;
            self.inflate(&name, archive, index, &mut copy, budget)?;
            files.push(PlainFile::of_copy(name, copy));
        }
        Ok(files)
    }

    fn inflate(
        &self,
        name: &str,
        archive: &mut Archive,
        index: usize,
        out: &mut dyn Write,
        budget: &mut u64,
    ) -> Result<(), Error> {
        let mut member = archive.by_index(index).map_err(damaged(name))?;
        if member.size() > *budget {
            return Err(self.overflow(name));
        }
        self.transfer(name, &mut member, out, budget).map(drop)
    }

    fn spool(&self, name: String, stream: &mut dyn Read) -> Result<PlainFile, Error> {
        let mut copy = self.new_file()?;
        self.transfer(&name, stream, &mut copy, &mut { u64::MAX })?;
        Ok(PlainFile::of_copy(name, copy))
    }

    /// Copies a stream at the cost of the budget, and tells how many bytes there were.
    fn transfer(&self, name: &str, stream: &mut dyn Read, out: &mut dyn Write, budget: &mut u64) -> Result<u64, Error> {
        let copied = io::copy(&mut stream.take(budget.saturating_add(1)), out).map_err(damaged(name))?;
        *budget = budget.checked_sub(copied).ok_or_else(|| self.overflow(name))?;
        Ok(copied)
    }

    pub(super) fn overflow(&self, name: &str) -> Error {
        let times = self.limits.expansion;
        let remedy = "unpack it yourself, or raise MaxExpansion";
        file_error(name, format!("it expands to more than {times} times its size; {remedy}"))
    }

    pub(super) fn new_file(&self) -> Result<NamedTempFile, Error> {
        fs::create_dir_all(self.temp).and_then(|()| NamedTempFile::new_in(self.temp)).on_file("write into", self.temp)
    }
}

pub fn format_by_extension(name: &str) -> Option<Format> {
    let name = name.to_ascii_lowercase();
    match name.trim_end_matches(".gz").rsplit_once('.')?.1 {
        "xml" => Some(Format::Xml),
        "csv" | "tsv" => Some(Format::Csv),
        "json" => Some(Format::Json),
        "jsonl" | "ndjson" => Some(Format::Jsonl),
        "xlsx" | "xlsm" => Some(Format::Xlsx),
        _ => None,
    }
}

pub(super) fn file_error(name: &str, message: impl Into<String>) -> Error {
    SourceError { file: name.into(), line: None, message: message.into() }.into()
}

pub(super) fn damaged<E: Display>(name: &str) -> impl Fn(E) -> Error {
    move |error| file_error(name, format!("cannot read it to its end: {error}; get the whole file and run it again"))
}
