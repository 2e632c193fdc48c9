//! JSON and JSON Lines as elements: a member is an element of its name, and an array repeats it.
//! As in XML turned into JSON, `@name` is an attribute and `#text` the element's own text.
//!
//! Only the structure is read here, to know lines and offsets and to keep numbers as written. serde_json reads the values.

use std::io::{BufRead, Seek, SeekFrom};

use compact_str::CompactString;
use serde::de::IgnoredAny;

use super::{Elements, Next, Tag, breaks_off, too_deep};
use crate::common::SourceError;
use crate::descriptor::Format;
use crate::model::tree::{Content, NodeId, Tree};
use crate::model::{Code, Problem};
use crate::parser::Source;
use crate::parser::replay_buffer::{NOT_UTF_8, ReplayBuffer};

/// The name of the outermost values.
const ROOT: &str = "record";
pub const TEXT_MEMBER: &str = "#text";

pub struct Json<'a> {
    source: Source<'a>,
    buffer: ReplayBuffer<'a>,
    offset: u64,
    open: Vec<Open>,
    /// The value of the last tag, if that has no members.
    scalar: (String, Content),
    /// Whether each line is a record, so that a bad one spoils no other.
    has_line_records: bool,
    fault: Option<Box<Problem>>,
}

struct Open {
    name: CompactString,
    line: u32,
    is_array: bool,
    has_content: bool,
}

impl<'a> Json<'a> {
    pub fn new(source: Source<'a>, mut buffer: ReplayBuffer<'a>, roots_are_records: bool) -> Self {
        // An indented array is JSON, whatever its file is called.
        let is_array = buffer
            .fill_buf()
            .is_ok_and(|start| start.split(|&byte| byte == b'\n').next().is_some_and(|line| line.trim_ascii() == b"["));
        let has_line_records = roots_are_records && source.input.format == Format::Jsonl && !is_array;
        Self {
            source,
            buffer,
            offset: 0,
            open: Vec::new(),
            scalar: (String::new(), Content::Text),
            has_line_records,
            fault: None,
        }
    }

    /// Within a record an empty array is an empty element, so that it gives its list.
    fn step(&mut self, is_within_record: bool) -> Result<Next, SourceError> {
        loop {
            let next = self.peek()?;
            let name = match (self.open.last_mut(), next) {
                (None, None) => return Ok(Next::Eof),
                (Some(open), None) => {
                    let message = breaks_off(&open.name, open.line);
                    return Err(self.source.error(self.line(), message));
                }
                (None, Some(_)) => match self.malformed_line()? {
                    Some(tag) => return Ok(Next::Tag(tag)),
                    None => ROOT.into(),
                },
                (Some(open), Some(byte)) if byte == if open.is_array { b']' } else { b'}' } => {
                    self.advance(1);
                    match self.open.pop() {
                        Some(Open { is_array: true, has_content: false, name, line }) if is_within_record => {
                            self.scalar = (String::new(), Content::Text);
                            return Ok(Next::Tag(Tag { name, is_empty: true, offset: self.offset, line }));
                        }
                        Some(Open { is_array: true, .. }) => continue,
                        _ => return Ok(Next::End),
                    }
                }
                (Some(open), Some(_)) => {
                    let repeated = open.is_array.then(|| open.name.clone());
                    if std::mem::replace(&mut open.has_content, true) {
                        self.expect(b',', "a comma or a closing bracket")?;
                    }
                    repeated.map_or_else(|| self.member_name(), Ok)?
                }
            };
            let (first, offset, line) = (self.peek()?, self.offset, self.line());
            let Some(bracket @ (b'{' | b'[')) = first else {
                self.scalar = self.read_scalar()?;
                return Ok(Next::Tag(Tag { name, is_empty: true, offset, line }));
            };
            if self.open.len() == self.source.limits.depth {
                return Err(self.source.error(line, too_deep(self.source)));
            }
            self.advance(1);
            self.open.push(Open { name: name.clone(), line, is_array: bracket == b'[', has_content: false });
            if bracket == b'{' {
                return Ok(Next::Tag(Tag { name, is_empty: false, offset, line }));
            }
        }
    }

    /// Passes over a line of JSON Lines that is not JSON, and gives it as a faulty record.
    fn malformed_line(&mut self) -> Result<Option<Tag>, SourceError> {
        if !self.has_line_records {
            return Ok(None);
        }
        let (offset, line) = (self.offset, self.line());
        self.pass_while(|byte| !matches!(byte, b'\n' | b'\r'))?;
        let bytes = self.buffer.get(offset..self.offset);
        let reason = match serde_json::from_slice::<serde_json::Value>(bytes) {
            Ok(_) => {
                self.offset = self
                    .buffer
                    .seek(SeekFrom::Start(offset))
                    .map_err(|error| self.source.error(line, error.to_string()))?;
                return Ok(None);
            }
            Err(_) if str::from_utf8(bytes).is_err() => NOT_UTF_8.into(),
            Err(error) => format!(
                "the line is not JSON at character {}; mend it, and keep each record on one line",
                error.column()
            ),
        };
        self.fault = Some(Problem::new(Code::Malformed, reason).value(&String::from_utf8_lossy(bytes)).line(line));
        self.scalar = (String::new(), Content::Text);
        Ok(Some(Tag { name: ROOT.into(), is_empty: true, offset, line }))
    }

    fn member_name(&mut self) -> Result<CompactString, SourceError> {
        if self.peek()? != Some(b'"') {
            return Err(self.unexpected("a member's name in double quotes"));
        }
        let (name, _) = self.read_scalar()?;
        self.expect(b':', "a colon").map(|()| name.into())
    }

    fn read_scalar(&mut self) -> Result<(String, Content), SourceError> {
        let start = self.offset;
        if self.peek()? == Some(b'"') {
            self.advance(1);
            let mut is_escaped = false;
            self.pass_while(|byte| {
                let goes_on = is_escaped || !matches!(byte, b'"' | b'\n');
                is_escaped = !is_escaped && byte == b'\\';
                goes_on
            })?;
            self.expect_here(b'"', "the end of the text")?;
        } else {
            self.pass_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))?;
        }
        let read = match str::from_utf8(self.buffer.get(start..self.offset)) {
            Err(_) => return Err(self.source.error(self.line(), NOT_UTF_8)),
            Ok("null") => Ok((String::new(), Content::Text)),
            Ok(token) if token.starts_with('"') => serde_json::from_str(token).map(|text| (text, Content::Text)),
            Ok(token) => serde_json::from_str::<IgnoredAny>(token).map(|_| (token.into(), Content::Typed)),
        };
        read.map_err(|_| self.unexpected("a value"))
    }

    fn expect(&mut self, byte: u8, what: &str) -> Result<(), SourceError> {
        self.peek()?;
        self.expect_here(byte, what)
    }

    fn expect_here(&mut self, byte: u8, what: &str) -> Result<(), SourceError> {
        if self.buffer.since(self.offset).first() != Some(&byte) {
            return Err(self.unexpected(what));
        }
        self.advance(1);
        Ok(())
    }

    fn unexpected(&mut self, what: &str) -> SourceError {
        let message = match self.open.last().filter(|_| self.buffer.since(self.offset).is_empty()) {
            Some(open) => breaks_off(&open.name, open.line),
            None => format!("the JSON is not well-formed: expected {what}; mend the file here"),
        };
        self.source.error(self.line(), message)
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>, SourceError> {
        self.pass_while(|byte| byte.is_ascii_whitespace())?;
        Ok(self.buffer.since(self.offset).first().copied())
    }

    fn pass_while(&mut self, mut passes: impl FnMut(u8) -> bool) -> Result<(), SourceError> {
        loop {
            let (count, available) = match self.buffer.fill_buf() {
                Ok(bytes) => (bytes.iter().take_while(|&&byte| passes(byte)).count(), bytes.len()),
                Err(error) => return Err(self.source.error(self.line(), error.to_string())),
            };
            self.advance(count);
            if count < available || available == 0 {
                return Ok(());
            }
        }
    }

    fn advance(&mut self, count: usize) {
        self.buffer.consume(count);
        self.offset += count as u64;
    }

    /// Gives each object the range that its text will have in the tree's markup, which starts at `base`.
    fn add_value(
        &mut self,
        tag: &Tag,
        parent: Option<NodeId>,
        tree: &mut Tree,
        base: (u64, usize),
    ) -> Result<NodeId, SourceError> {
        let node = self.add_start(tag, parent, tree);
        if !tag.is_empty {
            let mut text = None;
            while let Next::Tag(member) = self.step(true)? {
                if member.is_empty && member.name == TEXT_MEMBER {
                    text = Some((tree.text.len()..tree.text.len() + self.scalar.0.len(), self.scalar.1));
                    tree.text.push_str(&self.scalar.0);
                } else {
                    self.add_value(&member, Some(node), tree, base)?;
                }
            }
            let in_markup = |offset: u64| base.1 + (offset - base.0) as usize;
            match text {
                Some((range, content)) => tree.set_value(node, content, range),
                None if tree.has_only_attributes_since(node) => {}
                None => tree.set_value(node, Content::Elements, in_markup(tag.offset)..in_markup(self.offset)),
            }
            tree.close(node);
        }
        Ok(node)
    }
}

impl Elements for Json<'_> {
    fn offset(&self) -> u64 {
        self.offset
    }

    fn line(&mut self) -> u32 {
        self.buffer.line(self.offset)
    }

    fn next(&mut self) -> Result<Next, SourceError> {
        self.buffer.release(self.offset);
        self.step(false)
    }

    fn add_start(&mut self, tag: &Tag, parent: Option<NodeId>, tree: &mut Tree) -> NodeId {
        let (text, content) = if tag.is_empty { (self.scalar.0.as_str(), self.scalar.1) } else { ("", Content::Text) };
        match attribute(&tag.name).filter(|_| tag.is_empty) {
            Some(name) if content == Content::Typed => {
                tree.add_text(name, parent, Content::TypedAttribute, text, tag.line)
            }
            Some(name) => tree.add_text(name, parent, Content::Attribute, text, tag.line),
            None => tree.add_text(&tag.name, parent, content, text, tag.line),
        }
    }

    fn add_element(&mut self, tag: &Tag, parent: Option<NodeId>, tree: &mut Tree) -> Result<NodeId, SourceError> {
        let node = self.add_value(tag, parent, tree, (tag.offset, tree.markup.len()))?;
        if !tag.is_empty {
            tree.markup.extend(self.buffer.get(tag.offset..self.offset));
        }
        Ok(node)
    }

    fn take_fault(&mut self) -> Option<Box<Problem>> {
        self.fault.take()
    }
}

/// The local name of the attribute that a member stands for.
pub fn attribute(member: &str) -> Option<&str> {
    let name = member.strip_prefix('@')?.rsplit(':').next()?;
    (!name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.$".contains(c))).then_some(name)
}
