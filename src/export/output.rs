//! An export's bytes: encoded, perhaps compressed, and in their file whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::TempPath;

use super::OutputOptions;
use crate::common::{Error, FileContext};
use crate::descriptor::{Format, Pipeline};

type Target = Box<dyn Write + Send>;

/// Takes UTF-8, or any bytes if that is its encoding.
pub struct Output {
    encoding: &'static Encoding,
    /// Whether a character that the encoding lacks can be written as XML's reference to it.
    has_references: bool,
    /// The start of a character whose rest is still to come.
    partial: Vec<u8>,
    bytes: Bytes,
}

enum Bytes {
    Plain(BufWriter<Target>),
    Gzipped(Box<BufWriter<GzEncoder<Target>>>),
}

/// A file that takes its name only once it is complete.
pub struct AtomicFile {
    pub file: File,
    path: PathBuf,
    /// None for a pipe or a device, which cannot be replaced.
    temporary: Option<TempPath>,
}

/// Something in a record that the output cannot hold.
pub fn unwritable(name: &str, cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{name}: {cause}"))
}

impl OutputOptions {
    /// What was asked for, or else what the pipeline reads.
    pub fn encoding(&self, pipeline: &Pipeline) -> Result<&'static Encoding, Error> {
        let is_free = !matches!(self.format(pipeline), Some(Format::Json | Format::Jsonl | Format::Xlsx));
        match self.encoding.as_ref().map(|label| Encoding::for_label_no_replacement(label.as_bytes())) {
            None => Ok(pipeline.source.encoding.filter(|_| is_free && self.template.is_none()).unwrap_or(UTF_8)),
            Some(Some(encoding)) if is_free || encoding == UTF_8 => Ok(encoding),
            Some(Some(_)) => Err(Error::Usage("JSON and xlsx have one encoding; leave out --encoding".into())),
            Some(None) => Err(Error::Usage("--encoding: use a name such as utf-8, utf-16le or windows-1252".into())),
        }
    }
}

impl Output {
    pub fn new(target: Target, layout: &OutputOptions, pipeline: &Pipeline) -> Result<Self, Error> {
        let (encoding, format) = (layout.encoding(pipeline)?, layout.format(pipeline));
        let bytes = match layout.is_gzipped {
            true => Bytes::Gzipped(Box::new(BufWriter::with_capacity(
                1 << 16,
                GzEncoder::new(target, Compression::default()),
            ))),
            false => Bytes::Plain(BufWriter::with_capacity(1 << 16, target)),
        };
        let mut own = Self { encoding, has_references: format == Some(Format::Xml), partial: Vec::new(), bytes };
        // Only a byte order mark overrides the descriptor's encoding.
        let overrides = encoding == UTF_8
            && pipeline.source.encoding.is_some_and(|own| own != UTF_8)
            && format != Some(Format::Xlsx)
            && layout.template.is_none();
        if overrides || own.is_utf_16() {
            own.write_all("\u{feff}".as_bytes())?;
        }
        Ok(own)
    }

    pub fn encoding_name(&self) -> &'static str {
        if self.is_utf_16() { "UTF-16" } else { self.encoding.name() }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        if let Bytes::Gzipped(out) = self.bytes { out.into_inner()?.finish()?.flush() } else { Ok(()) }
    }

    fn is_utf_16(&self) -> bool {
        self.encoding == UTF_16LE || self.encoding == UTF_16BE
    }

    fn encode(&self, text: &str) -> io::Result<Vec<u8>> {
        if self.is_utf_16() {
            return Ok(text
                .encode_utf16()
                .flat_map(if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes })
                .collect());
        }
        match self.encoding.encode(text) {
            (_, _, true) if !self.has_references => {
                let lacking =
                    text.chars().find(|character| self.encoding.encode(&character.to_string()).2).unwrap_or_default();
                Err(unwritable(self.encoding.name(), &format!("it has no `{lacking}`; pass --encoding utf-8")))
            }
            (bytes, ..) => Ok(bytes.into()),
        }
    }

    fn out(&mut self) -> &mut dyn Write {
        match &mut self.bytes {
            Bytes::Plain(out) => out,
            Bytes::Gzipped(out) => out,
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.encoding == UTF_8 {
            return self.out().write(bytes);
        }
        self.partial.extend(bytes);
        let text = self.partial.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let (length, encoded) = (text.len(), self.encode(text)?);
        self.partial.drain(..length);
        self.out().write_all(&encoded).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out().flush()
    }
}

impl AtomicFile {
    pub fn create(given: &Path) -> Result<Self, Error> {
        let earlier = fs::metadata(given).ok();
        if earlier.as_ref().is_some_and(|earlier| !earlier.is_file()) {
            return Ok(Self {
                file: File::create(given).on_file("write", given)?,
                path: given.into(),
                temporary: None,
            });
        }
        let path = given.canonicalize().or_else(|_| std::path::absolute(given)).on_file("write", given)?;
        let made = tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), |path| File::create_new(path));
        let (file, temporary) = made
            .map_err(|error| path.parent().and_then(|folder| folder.read_dir().err()).unwrap_or(error.kind().into()))
            .on_file("write", given)?
            .into_parts();
        earlier
            .into_iter()
            .try_for_each(|earlier| file.set_permissions(earlier.permissions()))
            .on_file("write", given)?;
        Ok(Self { file, path, temporary: Some(temporary) })
    }

    pub fn keep(self) -> Result<(), Error> {
        let Some(temporary) = self.temporary else { return Ok(()) };
        self.file.sync_all().and_then(|()| Ok(temporary.persist(&self.path)?)).on_file("write", &self.path)
    }
}
