//! An export's bytes: encoded, perhaps compressed, and in their file whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::TempPath;

use crate::common::{Error, FileContext};

pub const BUFFER_BYTES: usize = 1 << 16;

/// They may lead to a plain file, which the shell has opened.
const OPEN_STREAMS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];

pub type Target = Box<dyn Write + Send>;

/// Something in a record that the output cannot hold.
pub fn unwritable(name: &str, cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{name}: {cause}"))
}

/// Takes UTF-8, or any bytes if that is its encoding.
pub struct Output {
    encoding: &'static Encoding,
    /// Whether a character that the encoding lacks can be written as XML's reference to it.
    pub has_character_references: bool,
    /// The start of a character whose rest is still to come.
    partial: Vec<u8>,
    stream: Stream,
}

enum Stream {
    Plain(BufWriter<Target>),
    Gzipped(Box<BufWriter<GzEncoder<Target>>>),
}

impl Output {
    pub fn new(target: Target, encoding: &'static Encoding, is_gzipped: bool) -> Self {
        let stream = if is_gzipped {
            let encoder = GzEncoder::new(target, Compression::default());
            Stream::Gzipped(Box::new(BufWriter::with_capacity(BUFFER_BYTES, encoder)))
        } else {
            Stream::Plain(BufWriter::with_capacity(BUFFER_BYTES, target))
        };
        Self { encoding, has_character_references: false, partial: Vec::new(), stream }
    }

    pub fn encoding_name(&self) -> &'static str {
        if self.is_utf_16() { "UTF-16" } else { self.encoding.name() }
    }

    pub fn is_utf_16(&self) -> bool {
        self.encoding == UTF_16LE || self.encoding == UTF_16BE
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        if let Stream::Gzipped(out) = self.stream { out.into_inner()?.finish()?.flush() } else { Ok(()) }
    }

    fn encode(&self, text: &str) -> io::Result<Vec<u8>> {
        if self.is_utf_16() {
            let to_bytes = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok(text.encode_utf16().flat_map(to_bytes).collect());
        }
        let (bytes, ..) = self.encoding.encode(text);
        if self.encoding.decode_without_bom_handling(&bytes).0 != text {
            self.check_characters(text, self.has_character_references)?;
        }
        Ok(bytes.into())
    }

    /// Fails for one that the encoding lacks, unless references may stand in, and for one that it turns into another.
    pub fn check_characters(&self, text: &str, allows_references: bool) -> io::Result<()> {
        let is_lost = |character: &char| {
            let text = character.to_string();
            let (bytes, _, is_unmappable) = self.encoding.encode(&text);
            if is_unmappable { !allows_references } else { self.encoding.decode_without_bom_handling(&bytes).0 != text }
        };
        let may_lose = !text.is_ascii() && self.encoding.output_encoding() != UTF_8;
        match may_lose.then(|| text.chars().filter(|character| !character.is_ascii()).find(is_lost)).flatten() {
            Some(lost) => Err(unwritable(self.encoding.name(), &format!("it has no `{lost}`; pass --encoding utf-8"))),
            None => Ok(()),
        }
    }

    fn writer(&mut self) -> &mut dyn Write {
        match &mut self.stream {
            Stream::Plain(out) => out,
            Stream::Gzipped(out) => out,
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.encoding == UTF_8 {
            return self.writer().write(bytes);
        }
        self.partial.extend(bytes);
        let text = self.partial.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let encoded = self.encode(text)?;
        self.partial.drain(..text.len());
        self.writer().write_all(&encoded)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}

/// A file that takes its name only once it is complete.
pub struct AtomicFile {
    pub file: File,
    path: PathBuf,
    /// None for a pipe or a device, which cannot be replaced.
    temporary: Option<TempPath>,
}

impl AtomicFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        let is_open_stream = OPEN_STREAMS.iter().any(|stream| path.starts_with(stream));
        if is_open_stream || existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Ok(Self { file: File::options().append(true).open(path)?, path: path.into(), temporary: None });
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        let created = tempfile::Builder::new().make_in(folder, |path| File::create_new(path));
        // The error itself names the temporary file, which means nothing to the user.
        let created = created.map_err(|error| folder.read_dir().err().unwrap_or(error.kind().into()))?;
        let (file, temporary) = created.into_parts();
        if let Some(existing) = existing {
            file.set_permissions(existing.permissions())?;
        }
        Ok(Self { file, path, temporary: Some(temporary) })
    }

    pub fn persist(self) -> Result<(), Error> {
        let Some(temporary) = self.temporary else { return Ok(()) };
        self.file.sync_all().on_file("write", &self.path)?;
        temporary.persist(&self.path).on_file("write", &self.path)
    }
}
