//! Fetches the files that records name, from the one place that the operator has configured.

mod sftp;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use crate::config::{AssetSettings, AssetSource, SftpServer};

/// A larger file is refused.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Fetched {
    Copied,
    /// The copy at hand has the same size and time.
    Current,
}

pub struct Fetcher<'a> {
    settings: &'a AssetSettings,
    source: &'a AssetSource,
    target: PathBuf,
    /// Opened for the first file. If that fails, it is not tried again for each of the others.
    connection: Mutex<Option<Result<sftp::Connection, String>>>,
}

/// A file at its source.
struct SourceFile {
    content: Box<dyn Read>,
    size: Option<u64>,
    modified: Option<SystemTime>,
}

impl<'a> Fetcher<'a> {
    /// None if no source is configured.
    pub fn new(settings: &'a AssetSettings, default_target: PathBuf) -> Option<Self> {
        let target = settings.target.clone().unwrap_or(default_target);
        Some(Self { settings, source: settings.source.as_ref()?, target, connection: Mutex::default() })
    }

    /// Fails with the cause.
    pub fn fetch(&self, name: &str) -> Result<Fetched, String> {
        let relative = within_folder(name).ok_or("the name leads outside the asset folder")?;
        match self.source {
            AssetSource::Folder(folder) => {
                let stored = open_in(folder, &relative).and_then(|found| self.store(found, &relative));
                stored.map_err(|error| error.to_string())
            }
            AssetSource::Sftp(server) => self.download(server, &relative),
        }
    }

    fn download(&self, server: &SftpServer, relative: &Path) -> Result<Fetched, String> {
        let mut slot = self.connection.lock();
        let connection = slot.get_or_insert_with(|| server.connect(self.settings)).as_ref().map_err(String::clone)?;
        let stored = connection.open(relative).and_then(|found| self.store(found, relative));
        if stored.is_err() && connection.is_lost() {
            *slot = None;
        }
        stored.map_err(|error| error.to_string())
    }

    /// The file appears whole or not at all.
    fn store(&self, found: SourceFile, relative: &Path) -> io::Result<Fetched> {
        let path = self.target.join(relative);
        let is_close = |a: SystemTime, b: SystemTime| {
            a.duration_since(b).unwrap_or_else(|error| error.duration()) < Duration::from_secs(1)
        };
        let has_time =
            |own: &fs::Metadata| own.modified().ok().zip(found.modified).is_some_and(|(a, b)| is_close(a, b));
        if fs::metadata(&path).is_ok_and(|own| Some(own.len()) == found.size && has_time(&own)) {
            return Ok(Fetched::Current);
        }
        let folder = path.parent().unwrap_or(&self.target);
        fs::create_dir_all(folder)?;
        let mut copy: NamedTempFile = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        if found.size > Some(MAX_BYTES) || io::copy(&mut found.content.take(MAX_BYTES + 1), &mut copy)? > MAX_BYTES {
            return Err(io::Error::other(format!("it is larger than {} MB", MAX_BYTES >> 20)));
        }
        if let Some(time) = found.modified {
            copy.as_file().set_modified(time)?;
        }
        copy.persist(path)?;
        Ok(Fetched::Copied)
    }
}

/// The name as a path, if it only descends.
fn within_folder(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(name.replace('\\', "/"));
    let descends = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    Some(path).filter(|_| descends && !name.contains([':', '\0']))
}

fn open_in(folder: &Path, relative: &Path) -> io::Result<SourceFile> {
    let path = folder.join(relative).canonicalize()?;
    let metadata = fs::metadata(&path)?;
    check_asset(path.starts_with(folder.canonicalize()?), metadata.is_file())?;
    Ok(SourceFile {
        content: Box::new(File::open(path)?),
        size: Some(metadata.len()),
        modified: metadata.modified().ok(),
    })
}

fn check_asset(is_within: bool, is_file: bool) -> io::Result<()> {
    match (is_within, is_file) {
        (false, _) => Err(io::Error::other("a link leads outside the asset folder")),
        (_, false) => Err(io::Error::other("it is not a file")),
        _ => Ok(()),
    }
}
