//! Chooses the members of an archive that are read, and accounts for the others.

use super::error::file_error;
use crate::common::Error;
use crate::descriptor::{Format, SourceOptions};
use crate::model::notice::{Notice, list_names};

/// Pictures, documents, schemas and checksums.
const EXTENSIONS_WITHOUT_RECORDS: [&str; 26] = [
    "jpg",
    "jpeg",
    "png",
    "gif",
    "webp",
    "avif",
    "svg",
    "tif",
    "tiff",
    "bmp",
    "eps",
    "mp4",
    "pdf",
    "doc",
    "docx",
    "rtf",
    "md",
    "css",
    "xsd",
    "xsl",
    "dtd",
    "properties",
    "md5",
    "sha1",
    "sha256",
    "sig",
];
const NAMES_WITHOUT_RECORDS: [&str; 6] = ["readme", "liesmich", "license", "licence", "changelog", "thumbs"];

/// The indexes of at least one, in the archive's order.
pub fn choose(archive: &str, members: &[String], options: &SourceOptions) -> Result<(Vec<usize>, Vec<Notice>), Error> {
    let is_file = |member: &str| {
        !member.ends_with('/') && !member.starts_with("__MACOSX/") && !base_name(member).starts_with('.')
    };
    let files = (0..members.len()).filter(|&index| is_file(&members[index]) && !options.ignores(&members[index]));
    let files: Vec<usize> = files.collect();
    let has_known = files.iter().any(|&index| has_known_extension(&members[index]));
    let is_read = |&index: &usize| match has_known {
        true => has_known_extension(&members[index]),
        false => files.len() == 1 || may_hold_records(&members[index]),
    };
    let (chosen, others): (Vec<usize>, Vec<usize>) = files.iter().copied().partition(is_read);
    if chosen.is_empty() {
        return Err(file_error(archive, "the archive holds no XML, CSV, JSON or xlsx file; check what was packed"));
    }
    let others = others.into_iter().map(|index| members[index].as_str());
    let (doubtful, harmless): (Vec<&str>, Vec<&str>) = others.partition(|member| may_hold_records(member));
    let notice = |(names, blocks_prune): (Vec<&str>, bool)| {
        let subject = if names.len() == 1 { "member" } else { "members" };
        let remedy = "give a file with records the extension of its format, and list the others in `source.ignore`";
        let text = format!(
            "the {subject} {} {} not read; {remedy}",
            list_names(&names),
            if names.len() == 1 { "is" } else { "are" }
        );
        (!names.is_empty()).then(|| Notice::new(archive, text).blocking_prune(blocks_prune))
    };
    Ok((chosen, [(doubtful, true), (harmless, false)].into_iter().filter_map(notice).collect()))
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

fn base_name(member: &str) -> String {
    member.rsplit('/').next().unwrap_or_default().to_lowercase()
}

fn has_known_extension(member: &str) -> bool {
    let name = base_name(member);
    format_by_extension(&name).is_some() || name.ends_with(".xls") || name.ends_with(".ods")
}

fn may_hold_records(member: &str) -> bool {
    let name = base_name(member);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let first_word = name.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    // Alone, `.asc` may as well be a text with records.
    let is_signature = name.strip_suffix(".asc").is_some_and(has_known_extension);
    !EXTENSIONS_WITHOUT_RECORDS.contains(&extension) && !NAMES_WITHOUT_RECORDS.contains(&first_word) && !is_signature
}
