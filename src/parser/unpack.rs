//! Turns what the user named into plain files: pipes are copied, and gzip and zip are unpacked, into the home's `temp`.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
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
const HEAD_START: u64 = 2 << 20;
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
            self.copy("stdin".into(), &mut io::stdin().lock())?
        } else if fs::metadata(given).on_file("read", given)?.is_file() {
            PlainFile { format: format_by_extension(&name), name, path: given.into(), copy: None }
        } else {
            self.copy(name, &mut File::open(given).on_file("read", given)?)?
        };
        let size = fs::metadata(&plain.path).on_file("read", given)?.len();
        self.open(plain, &mut self.room_for(size), 0)
    }

    /// What an archive of this size may expand to.
    pub(super) fn room_for(&self, size: u64) -> u64 {
        size.saturating_mul(self.limits.expansion).max(ALWAYS_ALLOWED)
    }

    /// Turns a file into JSON Lines, unless it is that already, as a reject file is.
    pub fn parse(
        &self,
        plain: PlainFile,
        parse: impl FnOnce(&mut dyn io::BufRead, &mut dyn Write) -> Result<(), String>,
    ) -> Result<PlainFile, Error> {
        if plain.format == Some(Format::Jsonl) {
            return Ok(plain);
        }
        let (mut input, copy) =
            (BufReader::new(File::open(&plain.path).on_file("read", &plain.path)?), self.new_file()?);
        let mut out = io::BufWriter::new(copy.as_file());
        parse(&mut input, &mut out).map_err(|cause| fault(&plain.name, &cause))?;
        out.into_inner().map_err(io::Error::from).on_file("write into", self.temp)?;
        Ok(PlainFile { format: Some(Format::Jsonl), ..PlainFile::of_copy(plain.name, copy) })
    }

    /// `room` is how much may still be unpacked.
    fn open(&self, plain: PlainFile, room: &mut u64, nesting: usize) -> Result<Vec<PlainFile>, Error> {
        let (mut start, file) = (Vec::new(), || File::open(&plain.path).on_file("read", &plain.path));
        file()?.take(4).read_to_end(&mut start).on_file("read", &plain.path)?;
        let inner = match start[..] {
            [0x1f, 0x8b, ..] | [b'P', b'K', 3 | 5, 4 | 6] if nesting == MAX_NESTING => {
                return Err(fault(&plain.name, "archives are nested too deep; unpack it first"));
            }
            [0x1f, 0x8b, ..] => vec![self.gunzip(plain.name.clone(), &file()?, room)?],
            [b'P', b'K', 3 | 5, 4 | 6] => {
                let mut archive =
                    ZipArchive::new(BufReader::new(file()?)).map_err(|error| damaged(&plain.name, &error))?;
                if archive.index_for_name("xl/workbook.xml").is_some() {
                    self.weigh(&plain.name, &mut archive, room)?;
                    return Ok(vec![PlainFile { format: Some(Format::Xlsx), ..plain }]);
                }
                self.members(&plain.name, &mut archive, room)?
            }
            [0xd0, 0xcf, 0x11, 0xe0] => {
                return Err(fault(
                    &plain.name,
                    "this is an .xls or an encrypted workbook; save it as .xlsx without a password",
                ));
            }
            _ => return Ok(vec![PlainFile { format: plain.format.filter(|format| *format != Format::Xlsx), ..plain }]),
        };
        let unpacked = inner.into_iter().map(|inner| self.open(inner, room, nesting + 1));
        Ok(unpacked.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    /// A gzip does not tell its size, so it is refused as soon as what has been read expands too much.
    fn gunzip(&self, name: String, mut file: &File, room: &mut u64) -> Result<PlainFile, Error> {
        let (mut stream, mut copy, before) = (MultiGzDecoder::new(file), self.new_file()?, *room);
        while self.pour(&name, &mut (&mut stream).take(ALWAYS_ALLOWED), &mut copy, room)? > 0 {
            if before - *room > self.room_for(file.stream_position()? + HEAD_START) {
                return Err(self.overflow(&name));
            }
        }
        Ok(PlainFile::of_copy(name, copy))
    }

    /// The data files, in the archive's order. Their names are only shown, and never become paths.
    fn members(&self, name: &str, archive: &mut Archive, room: &mut u64) -> Result<Vec<PlainFile>, Error> {
        if archive.len() > MAX_MEMBERS {
            return Err(fault(name, &format!("the archive has more than {MAX_MEMBERS} members; split it")));
        }
        let mut members = Vec::new();
        for index in 0..archive.len() {
            let member = archive.by_index_raw(index).map_err(|error| damaged(name, &error))?;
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
            return Err(fault(name, "the archive holds no XML, CSV, JSON or xlsx file; check what was packed"));
        }
        let copy = |(index, member): (usize, String)| {
            let (name, mut copy) = (format!("{name}!{member}"), self.new_file()?);
            self.inflate(&name, archive, index, &mut copy, room).map(|()| PlainFile::of_copy(name, copy))
        };
        members.into_iter().map(copy).collect()
    }

    /// A workbook's parts may say anything about their sizes, so they are inflated once to see.
    fn weigh(&self, name: &str, archive: &mut Archive, room: &mut u64) -> Result<(), Error> {
        (0..archive.len()).try_for_each(|index| self.inflate(name, archive, index, &mut io::sink(), room))
    }

    fn inflate(
        &self,
        name: &str,
        archive: &mut Archive,
        index: usize,
        out: &mut dyn Write,
        room: &mut u64,
    ) -> Result<(), Error> {
        let mut member = archive.by_index(index).map_err(|error| damaged(name, &error))?;
        if member.size() > *room {
            return Err(self.overflow(name));
        }
        self.pour(name, &mut member, out, room).map(drop)
    }

    fn copy(&self, name: String, stream: &mut dyn Read) -> Result<PlainFile, Error> {
        let mut copy = self.new_file()?;
        self.pour(&name, stream, &mut copy, &mut { u64::MAX })?;
        Ok(PlainFile::of_copy(name, copy))
    }

    /// Tells how many bytes there were.
    fn pour(&self, name: &str, stream: &mut dyn Read, out: &mut dyn Write, room: &mut u64) -> Result<u64, Error> {
        let poured = io::copy(&mut stream.take(room.saturating_add(1)), out).map_err(|error| damaged(name, &error))?;
        *room = room.checked_sub(poured).ok_or_else(|| self.overflow(name))?;
        Ok(poured)
    }

    pub(super) fn overflow(&self, name: &str) -> Error {
        let times = self.limits.expansion;
        fault(
            name,
            &format!("it expands to more than {times} times its size; unpack it yourself, or raise MaxExpansion"),
        )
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

pub(super) fn fault(name: &str, message: &str) -> Error {
    SourceError { file: name.into(), line: None, message: message.into() }.into()
}

pub(super) fn damaged(name: &str, error: &dyn std::fmt::Display) -> Error {
    fault(name, &format!("cannot read it to its end: {error}; get the whole file and run it again"))
}
