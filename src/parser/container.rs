//! Tells workbooks and archives by their content, whatever they are called.

use std::fs::File;
use std::io::{BufReader, Read};

use infer::MatcherType;
use zip::ZipArchive;

use super::error::{damaged, file_error};
use crate::common::Error;

pub const MAX_MEMBERS: usize = 10_000;
const TAR_MAGIC_AT: usize = 257;
pub const TAR_BLOCK: u64 = 512;

const UNREAD_ARCHIVES: [(&[u8], &str); 5] = [
    (b"7z\xbc\xaf\x27\x1c", "7z"),
    (b"Rar!\x1a\x07", "RAR"),
    (b"\xfd7zXZ\0", "xz"),
    (b"\x28\xb5\x2f\xfd", "Zstandard"),
    (b"BZh91AY&SY", "bzip2"),
];

pub type Archive = ZipArchive<BufReader<File>>;

#[derive(Clone, Copy, PartialEq)]
pub enum WorkbookKind {
    Xlsx,
    Xls,
    Ods,
}

pub enum Container {
    Gzip,
    Zip(Archive),
    Tar,
    Workbook(WorkbookKind),
}

impl Container {
    /// None for a plain file. Fails for a kind that impex does not read.
    pub fn of(name: &str, file: File) -> Result<Option<Self>, Error> {
        let mut start = Vec::new();
        (&file).take(TAR_BLOCK).read_to_end(&mut start).map_err(damaged(name))?;
        if let Some((_, kind)) = UNREAD_ARCHIVES.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Err(file_error(name, format!("this is a {kind} archive; unpack it, or pack it as zip or gzip")));
        }
        let open = |signature| match signature {
            Signature::Gzip => Ok(Self::Gzip),
            Signature::Zip => Self::of_zip(name, file),
            Signature::CompoundFile => Ok(Self::Workbook(WorkbookKind::Xls)),
            Signature::Tar => Ok(Self::Tar),
        };
        signature(&start).map(open).transpose()
    }

    fn of_zip(name: &str, file: File) -> Result<Self, Error> {
        let archive = ZipArchive::new(BufReader::new(file)).map_err(damaged(name))?;
        let members = member_names(name, &archive)?;
        let has = |part: &str| members.iter().any(|member| member.trim_start_matches('/').eq_ignore_ascii_case(part));
        let refuse = |kind: &str| Err(file_error(name, format!("this is {kind}; save its records as .xlsx or CSV")));
        if has("xl/workbook.bin") {
            refuse("a binary workbook (.xlsb)")
        } else if has("word/document.xml") || has("ppt/presentation.xml") {
            refuse("an Office document, but no workbook")
        } else if has("Index/Document.iwa") || has("Index.zip") {
            refuse("a workbook of Apple's Numbers")
        } else if has("xl/workbook.xml") || (has("[Content_Types].xml") && has("_rels/.rels")) {
            Ok(Self::Workbook(WorkbookKind::Xlsx))
        } else if has("content.xml") && has("META-INF/manifest.xml") {
            Ok(Self::Workbook(WorkbookKind::Ods))
        } else {
            Ok(Self::Zip(archive))
        }
    }
}

/// Whether a file that starts so can be read only as a whole.
pub fn is_packed(start: &[u8]) -> bool {
    signature(start).is_some()
}

enum Signature {
    Gzip,
    Zip,
    CompoundFile,
    Tar,
}

fn signature(start: &[u8]) -> Option<Signature> {
    let tar_magic = start.get(TAR_MAGIC_AT..).unwrap_or_default();
    match start {
        [0x1f, 0x8b, ..] => Some(Signature::Gzip),
        [b'P', b'K', 3 | 5, 4 | 6, ..] => Some(Signature::Zip),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Some(Signature::CompoundFile),
        _ => (tar_magic.starts_with(b"ustar\0") || tar_magic.starts_with(b"ustar  \0")).then_some(Signature::Tar),
    }
}

/// What a file is that can hold no records, such as a picture.
pub fn media_kind(start: &[u8]) -> Option<String> {
    let found = infer::get(start)?;
    // A text may start as one of them does: `BMW` as a bitmap.
    let is_binary = start.contains(&0);
    let kind = match found.matcher_type() {
        MatcherType::Image if is_binary => "a picture",
        MatcherType::Video if is_binary => "a video",
        MatcherType::Audio if is_binary => "a sound recording",
        _ if found.extension() == "pdf" => "a document",
        _ => return None,
    };
    Some(format!("{kind} ({})", found.extension().to_uppercase()))
}

/// By their indexes, with the slashes that some writers have as backslashes.
pub fn member_names(name: &str, archive: &Archive) -> Result<Vec<String>, Error> {
    check_member_count(name, archive.len())?;
    Ok(archive.file_names_raw().map(|raw| String::from_utf8_lossy(raw).replace('\\', "/")).collect())
}

pub fn check_member_count(name: &str, count: usize) -> Result<(), Error> {
    if count > MAX_MEMBERS {
        return Err(file_error(name, format!("the archive has more than {MAX_MEMBERS} members; split it")));
    }
    Ok(())
}
