//! A file on its way into the home's `temp`. Its remote name never becomes a path.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;
use tempfile::{NamedTempFile, TempPath};
use xxhash_rust::xxh3::Xxh3Default;

use super::error::{TransferError, TransferResult};
use crate::common::CancelToken;

/// SFTP asks for so much ahead.
pub const BUFFER_BYTES: usize = 1 << 20;
pub const START_BYTES: usize = 4096;

/// The first element is one of HTML's.
static WEB_PAGE: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r"(?is-u)^(\xEF\xBB\xBF)?\s*(<\?[^>]*>\s*|<!--.*?-->\s*)*<(!doctype\s+html|html|head|body|form|meta|script)[\s>]",
    )
});

pub struct Download {
    /// Within its folder.
    pub name: String,
    /// As it is shown.
    pub address: String,
    pub path: TempPath,
    pub content_hash: u64,
    /// What the server said of it, by which it can tell that it is still the same.
    pub version: Option<String>,
    /// Whether it differs from what is known under its name.
    pub is_new: bool,
}

pub struct DownloadWriter<'a> {
    file: NamedTempFile,
    hasher: Xxh3Default,
    size: u64,
    max_bytes: u64,
    cancel_token: &'a CancelToken,
}

impl<'a> DownloadWriter<'a> {
    pub fn new(folder: &Path, max_bytes: u64, cancel_token: &'a CancelToken) -> TransferResult<Self> {
        let file = fs::create_dir_all(folder).and_then(|()| NamedTempFile::new_in(folder)).map_err(unwritable)?;
        Ok(Self { file, hasher: Xxh3Default::new(), size: 0, max_bytes, cancel_token })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn check_size(&self, size: u64) -> TransferResult<()> {
        if size > self.max_bytes {
            let limit = self.max_bytes >> 20;
            return Err(TransferError::Permanent(format!("it is larger than {limit} MB; raise service.max_upload_mb")));
        }
        Ok(())
    }

    pub fn write(&mut self, bytes: &[u8]) -> TransferResult<()> {
        self.cancel_token.check().map_err(|_| TransferError::Cancelled)?;
        self.size += bytes.len() as u64;
        self.check_size(self.size)?;
        self.hasher.update(bytes);
        self.file.write_all(bytes).map_err(unwritable)
    }

    pub fn copy_from(&mut self, mut source: impl Read) -> TransferResult<()> {
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            match source.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(count) => self.write(&buffer[..count])?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(TransferError::cut_short(TransferError::from(error))),
            }
        }
    }

    /// `size` is what the server has announced.
    pub fn finish(
        self,
        name: &str,
        address: String,
        size: Option<u64>,
        version: Option<String>,
    ) -> TransferResult<Download> {
        if let Some(size) = size.filter(|size| *size > self.size) {
            return Err(TransferError::cut_short(format!("{} of {size} bytes came", self.size)));
        }
        let content_hash = self.hasher.digest();
        Ok(Download {
            name: name.into(),
            address,
            path: self.file.into_temp_path(),
            content_hash,
            version,
            is_new: true,
        })
    }
}

impl Download {
    /// What a run is to call it, and where that finds it.
    pub fn as_input(&self) -> (String, PathBuf) {
        (self.address.clone(), self.path.to_path_buf())
    }
}

pub fn is_web_page(start: &[u8]) -> bool {
    WEB_PAGE.as_ref().is_ok_and(|page| page.is_match(start))
}

/// Whether its reader can tell that a file with this start has been cut: XML, gzip and zip.
pub fn shows_its_end(start: &[u8]) -> bool {
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    [&b"<"[..], b"\x1f\x8b", b"PK\x03\x04"].iter().any(|magic| start.starts_with(magic))
}

fn unwritable(cause: io::Error) -> TransferError {
    TransferError::Permanent(format!("cannot write into the home's temp: {cause}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_web_page_is_told_by_its_first_element() {
        let pages = ["\u{feff}\n<!DOCTYPE HTML>", "<?xml version='1.0'?><!-- a -->\n<html lang='de'>", "<form>"];
        let files = ["<BMECAT><HEADER>", "<header>", "<a><![CDATA[<html>]]></a>", "sku,text\nA,<html>"];
        assert_eq!(pages.map(|text| super::is_web_page(text.as_bytes())), [true; 3]);
        assert_eq!(files.map(|text| super::is_web_page(text.as_bytes())), [false; 4]);
    }
}
