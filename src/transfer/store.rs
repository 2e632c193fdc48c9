//! One folder of a server, or of this host.

use std::fs::File;

use super::download::DownloadWriter;
use super::error::{TransferError, TransferResult};

/// What programs call a file while they write it.
const PARTIAL_SUFFIXES: [&str; 6] = [".part", ".partial", ".filepart", ".tmp", ".crdownload", "~"];

pub struct FileStatus {
    pub size: Option<u64>,
    /// Changes whenever the file does. None if the server cannot tell.
    pub version: Option<String>,
    /// False where only time can tell.
    pub is_complete: bool,
}

pub trait Store {
    fn list(&mut self) -> TransferResult<Vec<String>>;

    /// None for a folder.
    fn status(&mut self, name: &str) -> TransferResult<Option<FileStatus>>;

    fn download(&mut self, name: &str, out: &mut DownloadWriter<'_>) -> TransferResult<()>;

    /// The file appears whole or not at all.
    fn upload(&mut self, name: &str, file: &File) -> TransferResult<()>;
}

/// A server on which a file can be seen while it is written.
pub trait FileSystem: Store {
    fn write(&mut self, name: &str, file: &File) -> TransferResult<()>;
    fn rename(&mut self, from: &str, to: &str) -> TransferResult<()>;
    fn remove(&mut self, name: &str) -> TransferResult<()>;
}

impl FileStatus {
    /// `modified` is in seconds since 1970, on a clock that may be in any zone.
    pub fn of_remote(size: Option<u64>, modified: Option<i64>) -> Self {
        let is_old = modified.is_some_and(|modified| jiff::Timestamp::now().as_second() - modified > 86_400);
        Self {
            size,
            version: size.zip(modified).map(|(size, modified)| format!("{size} {modified}")),
            is_complete: is_old,
        }
    }
}

/// None unless the name is that of a file which is being written.
pub fn without_partial_suffix(name: &str) -> Option<&str> {
    PARTIAL_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix))
}

pub fn write_and_rename(server: &mut impl FileSystem, name: &str, file: &File) -> TransferResult<()> {
    let [temporary, previous] = ["new", "old"].map(|role| format!("impex-{role}-{:08x}.part", fastrand::u32(..)));
    let result = server.write(&temporary, file).and_then(|()| match server.rename(&temporary, name) {
        // OpenSSH, for one, renames onto no other file.
        Err(TransferError::Permanent(_))
            if matches!(server.status(name), Ok(Some(_))) && server.rename(name, &previous).is_ok() =>
        {
            let renamed = server.rename(&temporary, name);
            let _ = if renamed.is_ok() { server.remove(&previous) } else { server.rename(&previous, name) };
            renamed
        }
        Err(_) if matches!(server.status(name), Ok(None)) => {
            Err(TransferError::permanent("it is a folder; name a file"))
        }
        renamed => renamed,
    });
    if result.is_err() {
        let _ = server.remove(&temporary);
    }
    result
}
