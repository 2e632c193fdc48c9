//! Turns what the user named into plain files: pipes are copied, and archives are unpacked, into the home's `temp`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use flate2::bufread::GzDecoder;
use tempfile::{NamedTempFile, TempPath};
use zip::result::ZipError;

use super::container::{Archive, Container, MAX_MEMBERS, TAR_BLOCK, WorkbookKind, check_member_count, member_names};
use super::error::{damaged, file_error};
use super::members::{self, format_by_extension};
use crate::common::{Error, FileContext};
use crate::config::InputLimits;
use crate::descriptor::{Format, SourceOptions};
use crate::model::notice::Notice;

/// Any archive may expand to this much, however small it is.
const ALWAYS_ALLOWED: u64 = 32 << 20;
/// How much more of a gzip counts as read than has been: its start may be denser than the whole.
const GZIP_SLACK: u64 = 2 << 20;
/// A gzip in a tar in a gzip.
const MAX_NESTING: usize = 3;

pub struct Unpacker<'a> {
    pub temp: &'a Path,
    pub limits: InputLimits,
    pub options: &'a SourceOptions,
}

/// A file that can be read as often as need be.
pub struct PlainFile {
    /// As the user gave it, and then a member's name.
    pub name: String,
    pub path: PathBuf,
    /// By its content if it is a workbook, and else by its extension.
    pub format: Option<Format>,
    pub workbook: Option<WorkbookKind>,
    /// About the members of its archive that are left out.
    pub notices: Vec<Notice>,
    /// Keeps a copy alive.
    pub copy: Option<TempPath>,
}

impl PlainFile {
    fn new(name: String, path: PathBuf, copy: Option<TempPath>) -> Self {
        Self { format: format_by_extension(&name), name, path, workbook: None, notices: Vec::new(), copy }
    }

    fn of_copy(name: String, copy: NamedTempFile) -> Self {
        let copy = copy.into_temp_path();
        Self::new(name, copy.to_path_buf(), Some(copy))
    }
}

impl Unpacker<'_> {
    /// `-` is standard input.
    pub fn locate(&self, given: &Path, name: String) -> Result<PlainFile, Error> {
        if given == "-" {
            self.spool("stdin".into(), &mut io::stdin().lock())
        } else if fs::metadata(given).on_file("read", given)?.is_file() {
            Ok(PlainFile::new(name, given.into(), None))
        } else {
            self.spool(name, &mut File::open(given).on_file("read", given)?)
        }
    }

    /// What it gives may be the original itself, and so must not outlive that.
    pub fn unpack(&self, original: &PlainFile) -> Result<Vec<PlainFile>, Error> {
        let PlainFile { name, path, .. } = original;
        let size = fs::metadata(path).on_file("read", path)?.len();
        self.open(PlainFile::new(name.clone(), path.clone(), None), &mut self.budget_for(size), 0)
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
        Ok(PlainFile { format: Some(Format::Jsonl), notices: plain.notices, ..PlainFile::of_copy(plain.name, copy) })
    }

    /// `budget` is how much may still be unpacked.
    fn open(&self, mut plain: PlainFile, budget: &mut u64, nesting: usize) -> Result<Vec<PlainFile>, Error> {
        let name = &plain.name;
        let file = || File::open(&plain.path).on_file("read", &plain.path);
        let mut contents = match Container::of(name, file()?)? {
            None => {
                return Ok(vec![PlainFile { format: plain.format.filter(|format| *format != Format::Xlsx), ..plain }]);
            }
            Some(Container::Workbook(kind)) => {
                return Ok(vec![PlainFile { format: Some(Format::Xlsx), workbook: Some(kind), ..plain }]);
            }
            Some(_) if nesting == MAX_NESTING => {
                return Err(file_error(name, "archives are nested too deep; unpack it first"));
            }
            Some(Container::Gzip) => vec![self.gunzip(name, &file()?, budget)?],
            Some(Container::Zip(mut archive)) => self.unzip(name, &mut archive, budget)?,
            Some(Container::Tar) => self.untar(name, &file()?)?,
        };
        contents[0].notices.append(&mut plain.notices);
        let mut files = Vec::new();
        for content in contents {
            files.extend(self.open(content, budget, nesting + 1)?);
        }
        Ok(files)
    }

    /// A gzip does not tell its size, so it is refused as soon as what has been read expands too much.
    fn gunzip(&self, name: &str, mut file: &File, budget: &mut u64) -> Result<PlainFile, Error> {
        let mut compressed = BufReader::new(file);
        let mut copy = self.new_file()?;
        let initial_budget = *budget;
        while skip_padding(&mut compressed).map_err(damaged(name))? {
            let mut member = GzDecoder::new(&mut compressed);
            while self.transfer(name, &mut (&mut member).take(ALWAYS_ALLOWED), &mut copy, budget)? > 0 {
                if initial_budget - *budget > self.budget_for(file.stream_position()? + GZIP_SLACK) {
                    return Err(self.overflow(name));
                }
            }
        }
        Ok(PlainFile::of_copy(name.into(), copy))
    }

    /// The members' names are only shown, and never become paths.
    fn unzip(&self, name: &str, archive: &mut Archive, budget: &mut u64) -> Result<Vec<PlainFile>, Error> {
        if archive.has_duplicate_names() {
            return Err(file_error(name, "two of the archive's members have the same name; pack it anew"));
        }
        let members = member_names(name, archive)?;
        let (chosen, notices) = members::choose(name, &members, self.options)?;
        let mut files = Vec::new();
        for index in chosen {
            let name = format!("{name}!{}", members[index]);
            let mut copy = self.new_file()?;
            self.inflate(&name, archive, index, &mut copy, budget)?;
            files.push(PlainFile::of_copy(name, copy));
        }
        files[0].notices = notices;
        Ok(files)
    }

    fn untar(&self, name: &str, mut file: &File) -> Result<Vec<PlainFile>, Error> {
        let mut members = Vec::new();
        let mut extents = Vec::new();
        for entry in tar::Archive::new(file).entries_with_seek().map_err(damaged(name))?.take(MAX_MEMBERS + 1) {
            let entry = entry.map_err(damaged(name))?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
            let entry_type = entry.header().entry_type();
            if !entry_type.is_file() && !entry_type.is_dir() && !entry_type.is_pax_global_extensions() {
                return Err(file_error(
                    name,
                    format!("`{path}` in this tar is a link or no plain file; unpack it first"),
                ));
            }
            members.push(if entry_type.is_file() { path } else { format!("{path}/") });
            extents.push((entry.raw_file_position(), entry.size()));
        }
        check_member_count(name, members.len())?;
        // Only its block of zeros tells a whole tar from one that was cut between two members.
        let used_blocks = extents.last().map_or(0, |(start, size)| start.saturating_add(*size).div_ceil(TAR_BLOCK));
        if file.metadata()?.len() / TAR_BLOCK <= used_blocks {
            return Err(damaged(name)("the tar breaks off"));
        }
        let (chosen, notices) = members::choose(name, &members, self.options)?;
        let mut files = Vec::new();
        for index in chosen {
            let name = format!("{name}!{}", members[index]);
            let (start, size) = extents[index];
            let mut copy = self.new_file()?;
            file.seek(SeekFrom::Start(start))?;
            // Its bytes are not compressed, and a gzip around it has paid for them.
            self.transfer(&name, &mut file.take(size), &mut copy, &mut { size })?;
            files.push(PlainFile::of_copy(name, copy));
        }
        files[0].notices = notices;
        Ok(files)
    }

    /// Tells how many bytes there were.
    pub(super) fn inflate(
        &self,
        name: &str,
        archive: &mut Archive,
        index: usize,
        out: &mut dyn Write,
        budget: &mut u64,
    ) -> Result<u64, Error> {
        let mut member = archive.by_index(index).map_err(|error| match error {
            ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_) => {
                file_error(name, format!("{error}; pack it with Deflate and without a password"))
            }
            error => damaged(name)(error),
        })?;
        if member.size() > *budget {
            return Err(self.overflow(name));
        }
        self.transfer(name, &mut member, out, budget)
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

/// Passes over the zeros that fill a gzip up to a whole block, and tells whether anything follows.
fn skip_padding(compressed: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let available = compressed.fill_buf()?;
        match available.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!available.is_empty()),
            zeros => compressed.consume(zeros),
        }
    }
}
