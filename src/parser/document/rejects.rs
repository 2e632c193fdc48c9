//! A reject file of XML or JSON is the input without the records that were not refused: ancestors and header stay as written.

use std::io::{self, BufRead, Write};
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{DocumentReader, open_buffer};
use crate::common::Error;
use crate::descriptor::Format;
use crate::parser::replay_buffer::ReplayBuffer;
use crate::parser::{Reader, RefusedRecords, Source};
use crate::plan::RecordBatch;

static DECLARED_ENCODING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^(<\?xml[^>]*encoding\s*=\s*["'])[^"']*"#).expect("the pattern is valid"));

pub fn copy_refused(source: Source<'_>, refused: RefusedRecords<'_>, out: &mut dyn Write) -> Result<(), Error> {
    let mut reader = DocumentReader::open(source)?;
    let is_json = source.input.format != Format::Xml;
    let mut buffer = open_buffer(source)?;
    if source.pipeline.source.encoding.is_some() {
        // The copy is UTF-8, and only a byte order mark overrides the descriptor's encoding.
        out.write_all("\u{feff}".as_bytes())?;
    }
    let mut copier = Copier { out, is_json, offset: 0, blank: Vec::new(), last: b'\n', has_dropped: false };
    let mut next = refused.next().transpose()?;
    let mut has_more = true;
    while has_more {
        let mut batch = RecordBatch::new(source.pipeline, 1000);
        // Where the file breaks, the rest is kept: it was not loaded either.
        has_more = reader.fill(&mut batch).unwrap_or(false);
        for span in batch.raw_records.into_iter().map(|raw| raw.span) {
            while next.as_ref().is_some_and(|next| next.offset < span.start) {
                next = refused.next().transpose()?;
            }
            let holds_refused = next.as_ref().is_some_and(|next| span.contains(&next.offset));
            if !holds_refused && span.start >= copier.offset {
                copier.advance(&mut buffer, span.start, Copier::copy)?;
                copier.advance(&mut buffer, span.end, Copier::skip)?;
            }
        }
    }
    copier.advance(&mut buffer, u64::MAX, Copier::copy)?;
    Ok(copier.out.write_all(&copier.blank)?)
}

struct Copier<'a> {
    offset: u64,
    /// White space, and JSON's commas, are held back, so that a dropped record leaves no empty place.
    blank: Vec<u8>,
    /// The last byte that was written.
    last: u8,
    is_json: bool,
    /// Whether a record was dropped since then.
    has_dropped: bool,
    out: &'a mut dyn Write,
}

impl Copier<'_> {
    /// Gives `each` the bytes up to an offset, in pieces.
    fn advance(
        &mut self,
        buffer: &mut ReplayBuffer<'_>,
        to: u64,
        each: fn(&mut Self, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        while self.offset < to {
            let available = buffer.fill_buf()?;
            let count = (available.len() as u64).min(to - self.offset) as usize;
            if count == 0 {
                break;
            }
            each(self, &available[..count])?;
            self.offset += count as u64;
            buffer.consume(count);
            buffer.release(self.offset);
        }
        Ok(())
    }

    fn copy(&mut self, bytes: &[u8]) -> io::Result<()> {
        let is_blank = |byte: &&u8| byte.is_ascii_whitespace() || (self.is_json && **byte == b',');
        let (text, blank) = bytes.split_at(bytes.len() - bytes.iter().rev().take_while(is_blank).count());
        if let Some(&last) = text.last() {
            let text = if self.offset == 0 { DECLARED_ENCODING.replace(text, b"${1}UTF-8") } else { text.into() };
            let mut text = [&self.blank, &*text].concat();
            let first = text.len() - text.trim_ascii_start().len();
            // An array that has lost its first elements must not start with a comma.
            if self.is_json && self.has_dropped && self.last == b'[' && text[first] == b',' {
                text.remove(first);
            }
            self.out.write_all(&text)?;
            self.blank.clear();
            self.last = last;
            self.has_dropped = false;
        }
        self.blank.extend(blank);
        Ok(())
    }

    fn skip(&mut self, _: &[u8]) -> io::Result<()> {
        self.blank.clear();
        self.has_dropped = true;
        // A member of a JSON object needs a value, and an empty array holds no record.
        if self.is_json && self.last == b':' {
            self.last = b']';
            self.out.write_all(b" []")?;
        }
        Ok(())
    }
}
