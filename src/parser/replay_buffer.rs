//! A file as UTF-8, of which the part since the current record's start can be read again.

use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Source;
use crate::common::SourceError;

const REFILL_BYTES: u64 = 128 << 10;

/// DOS ends a file with it.
pub const END_MARK: u8 = 0x1a;

pub const NOT_UTF_8: &str = "the bytes are not UTF-8, or not of the encoding that is named; save the file as UTF-8, or name its encoding in `source.encoding`, as with --source encoding=windows-1252";

pub struct ReplayBuffer<'a> {
    text: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    /// The offset of the buffer's first byte.
    start: u64,
    cursor: usize,
    /// What lies before this offset may be dropped.
    kept: u64,
    limit: usize,
    /// Whether U+FFFD stands for bytes that the encoding does not have.
    is_transcoded: bool,
    lines: LineCounter,
}

/// A line ends at LF, CRLF or CR.
#[derive(Default)]
struct LineCounter {
    /// How far it has counted.
    offset: u64,
    line_ends: u32,
    after_return: bool,
}

/// UTF-8 passes unchecked, so that a bad byte is reported with its line and not replaced.
pub fn decode(bytes: impl Read, encoding: Option<&'static Encoding>) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .encoding(encoding.filter(|&encoding| encoding != UTF_8))
        .utf8_passthru(true)
        .bom_override(true)
        .strip_bom(true)
        .build(bytes)
}

impl<'a> ReplayBuffer<'a> {
    pub fn open(source: Source<'a>, encoding: Option<&'static Encoding>) -> Result<Self, SourceError> {
        let bytes =
            source.input.bytes().map_err(|error| source.error(None, format!("cannot read the file: {error}")))?;
        let text = Box::new(decode(bytes, encoding));
        let limit = source.limits.record_bytes;
        let is_transcoded = encoding.is_some_and(|encoding| encoding.output_encoding() != UTF_8);
        Ok(Self {
            text,
            buffer: Vec::new(),
            start: 0,
            cursor: 0,
            kept: 0,
            limit,
            is_transcoded,
            lines: LineCounter::default(),
        })
    }

    /// The bytes of a range that has been read and not released.
    pub fn get(&self, range: Range<u64>) -> &[u8] {
        &self.buffer[(range.start - self.start) as usize..(range.end - self.start) as usize]
    }

    /// All that has been read from an offset on.
    pub fn since(&self, offset: u64) -> &[u8] {
        &self.buffer[(offset - self.start) as usize..]
    }

    pub fn release(&mut self, before: u64) {
        self.kept = before;
    }

    /// The line of an offset, which is not before any asked for earlier.
    pub fn line(&mut self, offset: u64) -> u32 {
        if offset > self.lines.offset {
            self.lines.count(&self.buffer[(self.lines.offset - self.start) as usize..(offset - self.start) as usize]);
        }
        self.lines.line_ends.saturating_add(1)
    }

    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        self.line(self.kept);
        let dropped = (self.kept - self.start) as usize;
        self.buffer.drain(..dropped);
        self.start = self.kept;
        self.cursor -= dropped;
        if self.buffer.len() > self.limit {
            let message = format!("a record is larger than {} MB; mend it, or raise MaxRecordSize", self.limit >> 20);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        let old_length = self.buffer.len();
        let mut is_at_end = self.read_more()?;
        if !is_at_end && self.buffer.ends_with(&[END_MARK]) {
            is_at_end = self.read_more()?;
        }
        while is_at_end && self.buffer[old_length..].ends_with(&[END_MARK]) {
            self.buffer.pop();
        }
        if self.is_transcoded {
            self.spoil_replacements(old_length);
        }
        Ok(())
    }

    /// Tells whether the file has ended.
    fn read_more(&mut self) -> io::Result<bool> {
        Ok((self.text.by_ref().take(REFILL_BYTES).read_to_end(&mut self.buffer)? as u64) < REFILL_BYTES)
    }

    /// Makes bad UTF-8 of what the decoder has replaced, so that every reader refuses it as it does that.
    fn spoil_replacements(&mut self, from: usize) {
        let replacement = "\u{fffd}".as_bytes();
        let mut next = from.saturating_sub(replacement.len() - 1);
        while let Some(found) = memchr::memmem::find(&self.buffer[next..], replacement) {
            next += found + replacement.len();
            self.buffer[next - 1] = 0xff;
        }
    }
}

impl LineCounter {
    fn count(&mut self, bytes: &[u8]) {
        // Counters of one byte let this run on many bytes at once.
        let count = |end: u8| {
            let of_chunk = |chunk: &[u8]| chunk.iter().fold(0_u8, |count, &byte| count + u8::from(byte == end));
            bytes.chunks(128).map(|chunk| u32::from(of_chunk(chunk))).sum::<u32>()
        };
        let returns = count(b'\r');
        let pairs = if returns == 0 { 0 } else { bytes.windows(2).filter(|pair| pair == b"\r\n").count() as u32 };
        let split_pair = u32::from(self.after_return && bytes.starts_with(b"\n"));
        self.line_ends = self.line_ends.saturating_add(count(b'\n') + returns - pairs - split_pair);
        self.after_return = bytes.ends_with(b"\r");
        self.offset += bytes.len() as u64;
    }
}

impl BufRead for ReplayBuffer<'_> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.cursor == self.buffer.len() {
            self.refill()?;
        }
        Ok(&self.buffer[self.cursor..])
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.cursor += count;
    }
}

impl Read for ReplayBuffer<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}

/// Only back to what has not been released.
impl Seek for ReplayBuffer<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match to {
            SeekFrom::Start(offset) if (self.kept..=self.start + self.buffer.len() as u64).contains(&offset) => {
                self.cursor = (offset - self.start) as usize;
                Ok(offset)
            }
            _ => Err(io::ErrorKind::NotSeekable.into()),
        }
    }
}
