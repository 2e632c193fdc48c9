//! A folder of this host as a source of files.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::download::DownloadWriter;
use super::error::{TransferError, TransferResult};
use super::store::{FileStatus, Store};

pub(super) struct LocalStore<'a> {
    pub folder: &'a Path,
    pub settle_seconds: u64,
}

impl Store for LocalStore<'_> {
    fn list(&mut self) -> TransferResult<Vec<String>> {
        let entries = fs::read_dir(self.folder).map_err(TransferError::permanent)?;
        let names = entries.map(|entry| entry.map(|entry| entry.file_name().to_string_lossy().into()));
        names.collect::<Result<_, _>>().map_err(TransferError::permanent)
    }

    fn status(&mut self, name: &str) -> TransferResult<Option<FileStatus>> {
        let path = self.folder.join(name);
        let metadata = fs::metadata(&path).map_err(TransferError::permanent)?;
        // No program can set the time of the last change back.
        let age = jiff::Timestamp::now().as_second() - metadata.ctime();
        let is_complete = age > self.settle_seconds.cast_signed();
        let version = Some(format!("{} {}.{:09}", metadata.len(), metadata.ctime(), metadata.ctime_nsec()));
        Ok(metadata.is_file().then_some(FileStatus { size: Some(metadata.len()), version, is_complete }))
    }

    fn download(&mut self, name: &str, out: &mut DownloadWriter<'_>) -> TransferResult<()> {
        let path = self.folder.join(name).canonicalize().map_err(TransferError::permanent)?;
        if !path.starts_with(self.folder.canonicalize().map_err(TransferError::permanent)?) {
            return Err(TransferError::permanent(format!(
                "{name} is a link that leads out of its folder; name its target"
            )));
        }
        if files_open_for_writing().contains(&path) {
            return Err(TransferError::being_written(name));
        }
        out.copy_from(File::open(path).map_err(TransferError::permanent)?)
    }

    fn upload(&mut self, _: &str, _: &File) -> TransferResult<()> {
        Err(TransferError::permanent("it is no URL"))
    }
}

/// The names and paths in a folder, as far as they can be read.
pub fn list(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| (entry.file_name().to_string_lossy().into(), entry.path()))
}

/// As far as Linux shows them to this user. The link of a file descriptor has its access as its mode.
pub fn files_open_for_writing() -> BTreeSet<PathBuf> {
    let processes = list(Path::new("/proc")).filter(|(name, _)| name.parse::<u32>().is_ok());
    let links = processes.flat_map(|(_, process)| list(&process.join("fd"))).map(|(_, link)| link);
    let is_writable = |link: &PathBuf| link.symlink_metadata().is_ok_and(|link| link.permissions().mode() & 0o200 != 0);
    links.filter(is_writable).flat_map(fs::read_link).collect()
}
