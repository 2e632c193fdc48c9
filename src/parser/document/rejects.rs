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
    let mut copier = Copier {
        buffer: open_buffer(source)?,
        offset: 0,
        blank: Vec::new(),
        last: b'\n',
        is_json,
        has_dropped: false,
        out,
    };
    if source.pipeline.source.encoding.is_some() {
        // The copy is UTF-8, and only a byte order mark overrides the descriptor's encoding.
        copier.out.write_all("\u{feff}".as_bytes())?;
    }
    let mut next = refused.next().transpose()?;
    let mut more = true;
    while more {
        let mut batch = RecordBatch::new(source.pipeline, 1000);
        // Where the file breaks, the rest is kept: it was not loaded either.
        more = reader.fill(&mut batch).unwrap_or(false);
        for span in batch.raw_records.into_iter().map(|raw| raw.span) {
            while next.as_ref().is_some_and(|next| next.offset < span.start) {
                next = refused.next().transpose()?;
            }
            let holds_refused = next.as_ref().is_some_and(|next| span.contains(&next.offset));
            if !holds_refused && span.start >= copier.offset {
                copier.advance(span.start, true)?;
                copier.advance(span.end, false)?;
                copier.fill_gap()?;
            }
        }
    }
    copier.advance(u64::MAX, true)?;
    Ok(copier.out.write_all(&copier.blank)?)
}

struct Copier<'a> {
    buffer: ReplayBuffer<'a>,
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
    /// A member of a JSON object needs a value, and an empty array holds no record.
    fn fill_gap(&mut self) -> io::Result<()> {
        self.has_dropped = true;
        if self.is_json && self.last == b':' {
            self.last = b']';
            self.out.write_all(b" []")?;
        }
        Ok(())
    }

    fn advance(&mut self, to: u64, copy: bool) -> io::Result<()> {
        while self.offset < to {
            let available = self.buffer.fill_buf()?;
            let chunk = &available[..(available.len() as u64).min(to - self.offset) as usize];
            let is_blank = |byte: &&u8| byte.is_ascii_whitespace() || (self.is_json && **byte == b',');
            let (text, blank) = chunk.split_at(chunk.len() - chunk.iter().rev().take_while(is_blank).count());
            if chunk.is_empty() {
                break;
            } else if !copy {
                self.blank.clear();
            } else {
                if let Some(&last) = text.last() {
                    let text =
                        if self.offset == 0 { DECLARED_ENCODING.replace(text, b"${1}UTF-8") } else { text.into() };
                    let mut text = [&std::mem::take(&mut self.blank), &*text].concat();
                    let comma =
                        text.iter().position(|byte| !byte.is_ascii_whitespace()).filter(|&first| text[first] == b',');
                    if let Some(comma) = comma.filter(|_| self.is_json && self.has_dropped && self.last == b'[') {
                        text.remove(comma);
                    }
                    self.out.write_all(&text)?;
                    (self.last, self.has_dropped) = (last, false);
                }
                self.blank.extend(blank);
            }
            let count = chunk.len();
            self.offset += count as u64;
            self.buffer.consume(count);
            self.buffer.release(self.offset);
        }
        Ok(())
    }
}
