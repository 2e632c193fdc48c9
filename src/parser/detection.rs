//! Tells a text file's format from its start, and refuses a file that the pipeline cannot mean.

use std::fs::File;
use std::io::{self, Read};

use regex::Regex;

use super::container::media_kind;
use super::error::file_error;
use super::replay_buffer::decode;
use super::unpack::PlainFile;
use crate::common::{Error, FileContext};
use crate::descriptor::{BY_NAME_MARK, Format, Pipeline};

/// Enough for the headings of a wide export.
const START_BYTES: u64 = 64 << 10;
/// Enough to tell a picture.
const MAGIC_BYTES: u64 = 512;
/// A page shows within so many that it is one.
const MARKUP_BYTES: usize = 1024;

pub struct TextFormat {
    pub format: Format,
    pub is_by_name: bool,
}

impl TextFormat {
    pub fn detect(plain: &PlainFile, pipeline: &Pipeline) -> Result<Self, Error> {
        refuse_media(plain, pipeline)?;
        let start = read_start(plain, pipeline).on_file("read", &plain.path)?;
        let is_by_name = has_by_name_mark(&start) && !pipeline.is_blank() && pipeline.extension("parser").is_none();
        let format = detect_format(plain, &start, pipeline, is_by_name);
        if !is_by_name {
            refuse_other_format(&plain.name, format, pipeline)?;
        }
        match misleading_start(&plain.name, &start[..start.floor_char_boundary(MARKUP_BYTES)]) {
            Some(cause) => Err(file_error(&plain.name, cause)),
            None => Ok(Self { format, is_by_name }),
        }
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
