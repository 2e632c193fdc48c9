//! A run's input files. Each pass reads them again, and so does the writing of reject files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use tempfile::{NamedTempFile, TempPath};

use crate::descriptor::{Format, Pipeline};
use crate::error::{Error, OnFile};
use crate::words::Word;

pub struct Input {
    /// As the user gave it.
    pub name: String,
    pub format: Format,
    pub size: u64,
    /// How far the latest reader has come, in bytes of [`Self::size`].
    pub position: AtomicU64,
    path: PathBuf,
    modified: Option<SystemTime>,
    /// Keeps the copy of what can be read only once.
    _copy: Option<TempPath>,
}

impl Input {
    /// `-` is standard input. That and pipes are copied into `temp` first.
    pub fn new(given: &Path, pipeline: &Pipeline, temp: &Path) -> Result<Self, Error> {
        let is_stdin = given == Path::new("-");
        let copy = if is_stdin {
            Some(copy(io::stdin().lock(), given, temp)?)
        } else {
            let file = File::open(given).on_file("read", given)?;
            let is_file = file.metadata().on_file("read", given)?.is_file();
            if is_file { None } else { Some(copy(file, given, temp)?) }
        };
        let path = copy.as_deref().unwrap_or(given).to_owned();
        let metadata = fs::metadata(&path).on_file("read", given)?;
        Ok(Self {
            name: if is_stdin { "stdin".into() } else { given.display().to_string() },
            format: format(given, pipeline),
            size: metadata.len(),
            position: AtomicU64::new(0),
            path,
            modified: metadata.modified().ok(),
            _copy: copy,
        })
    }

    pub(super) fn bytes(&self) -> io::Result<impl Read> {
        let file = File::open(&self.path)?;
        let metadata = file.metadata()?;
        if (metadata.len(), metadata.modified().ok()) != (self.size, self.modified) {
            return Err(io::Error::other("it changed during the run; run it again once it is complete"));
        }
        Ok(Tracked { file, read: 0, position: &self.position })
    }

    /// The name for a file that holds some of this input's records.
    pub fn name_with(&self, label: &str) -> String {
        let stem = Path::new(&self.name).file_stem().unwrap_or_default().to_string_lossy();
        format!("{stem}.{label}.{}", self.format)
    }
}

fn copy(mut stream: impl Read, given: &Path, temp: &Path) -> Result<TempPath, Error> {
    fs::create_dir_all(temp).on_file("create", temp)?;
    let mut copy = NamedTempFile::new_in(temp).on_file("write into", temp)?;
    io::copy(&mut stream, &mut copy).on_file("read", given)?;
    Ok(copy.into_temp_path())
}

/// The descriptor's, else the extension's, else the one that the descriptor's shape calls for.
fn format(given: &Path, pipeline: &Pipeline) -> Format {
    let by_extension = || Format::from_word(given.extension()?.to_str()?);
    let has_paths = pipeline.roots.iter().any(|&root| pipeline.tables[root].at.is_some());
    pipeline.source.format.or_else(by_extension).unwrap_or(if has_paths { Format::Xml } else { Format::Csv })
}

struct Tracked<'a> {
    file: File,
    read: u64,
    position: &'a AtomicU64,
}

impl Read for Tracked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.read += count as u64;
        self.position.store(self.read, Relaxed);
        Ok(count)
    }
}
