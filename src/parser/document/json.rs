//! JSON and JSON Lines as elements: a member is an element of its name, and an array repeats it.
//! As in XML turned into JSON, `@name` is an attribute and `#text` the element's own text.
//!
//! Only the structure is read here, to know lines and offsets and to keep numbers as written. serde_json reads the values.

use std::io::{BufRead, Seek, SeekFrom};

use compact_str::CompactString;
use serde::de::IgnoredAny;

use super::{Elements, Tag, Token, breaks_off, too_deep};
use crate::common::SourceError;
use crate::descriptor::Format;
use crate::model::notice::Notice;
use crate::model::tree::{Content, Name, NodeId, Tree};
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
    open: Vec<OpenValue>,
    /// The value of the last tag, if that has no members.
    scalar: Scalar,
    /// Whether each line is a record, so that a bad one spoils no other.
    has_line_records: bool,
    fault: Option<Box<Problem>>,
    /// The names of the open objects' members, as far as the descriptor knows them.
    members: Vec<Name>,
    /// The first member that an object has twice, with its line.
    repeated_member: Option<(CompactString, u32)>,
}

/// An object or array whose closing bracket is still to come.
struct OpenValue {
    name: CompactString,
    line: u32,
    is_array: bool,
    has_content: bool,
    /// Where its own start in [`Json::members`].
    first_member: usize,
}

/// The default is null.
#[derive(Default)]
struct Scalar {
    text: String,
    /// A number or a boolean.
    is_typed: bool,
}

impl Scalar {
    fn content(&self) -> Content {
        if self.is_typed { Content::Typed } else { Content::Text }
    }
}

impl<'a> Json<'a> {
    pub fn new(source: Source<'a>, mut buffer: ReplayBuffer<'a>, roots_are_records: bool) -> Self {
        // An indented array is JSON, whatever its file is called.
        let first_line = buffer.fill_buf().unwrap_or_default().split(|&byte| byte == b'\n').next();
        let is_array = first_line.is_some_and(|line| line.trim_ascii() == b"[");
        let has_line_records = roots_are_records && source.input.format == Format::Jsonl && !is_array;
        Self {
            source,
            buffer,
            offset: 0,
            open: Vec::new(),
            scalar: Scalar::default(),
            has_line_records,
            fault: None,
            members: Vec::new(),
            repeated_member: None,
        }
    }

    /// Within a record an empty array is an empty element, so that it gives its list.
    fn read_token(&mut self, is_within_record: bool) -> Result<Token, SourceError> {
        loop {
            let next = self.peek()?;
            let name = match (self.open.last_mut(), next) {
                (None, None) => return Ok(Token::Eof),
                (Some(_), None) => return Err(self.unexpected("a closing bracket")),
                (None, Some(_)) => match self.malformed_line()? {
                    Some(tag) => return Ok(Token::Tag(tag)),
                    None => ROOT.into(),
                },
                (Some(open), Some(byte)) if byte == if open.is_array { b']' } else { b'}' } => {
                    self.advance(1);
                    let closed = self.open.pop();
                    self.members.truncate(closed.as_ref().map_or(0, |closed| closed.first_member));
                    match closed {
                        Some(OpenValue { is_array: true, has_content: false, name, line, .. }) if is_within_record => {
                            self.scalar = Scalar::default();
                            return Ok(Token::Tag(Tag { name, is_empty: true, offset: self.offset, line }));
                        }
                        Some(OpenValue { is_array: true, .. }) => continue,
                        _ => return Ok(Token::End),
                    }
                }
                (Some(open), Some(_)) => {
                    let repeated = open.is_array.then(|| open.name.clone());
                    let needs_comma = open.has_content;
                    open.has_content = true;
                    if needs_comma {
                        self.expect(b',', "a comma or a closing bracket")?;
                    }
                    repeated.map_or_else(|| self.member_name(), Ok)?
                }
            };
            let first = self.peek()?;
            let offset = self.offset;
            let line = self.line();
            let Some(bracket @ (b'{' | b'[')) = first else {
                self.scalar = self.read_scalar()?;
                return Ok(Token::Tag(Tag { name, is_empty: true, offset, line }));
            };
            if self.open.len() == self.source.limits.depth {
                return Err(self.source.error(line, too_deep(self.source)));
            }
            self.advance(1);
            self.open.push(OpenValue {
                name: name.clone(),
                line,
                is_array: bracket == b'[',
                has_content: false,
                first_member: self.members.len(),
            });
            if bracket == b'{' {
                return Ok(Token::Tag(Tag { name, is_empty: false, offset, line }));
            }
        }
    }

    /// Passes over a line of JSON Lines that is not JSON, and gives it as a faulty record.
    fn malformed_line(&mut self) -> Result<Option<Tag>, SourceError> {
        if !self.has_line_records {
            return Ok(None);
        }
        let offset = self.offset;
        let line = self.line();
        self.skip_while(|byte| !matches!(byte, b'\n' | b'\r'))?;
        let bytes = self.buffer.get(offset..self.offset);
        let Err(error) = serde_json::from_slice::<serde_json::Value>(bytes) else {
            let rewound = self.buffer.seek(SeekFrom::Start(offset));
            self.offset = rewound.map_err(|error| self.source.error(line, error.to_string()))?;
            return Ok(None);
        };
        let reason = if str::from_utf8(bytes).is_ok() {
            format!("the line is not JSON at character {}; mend it, and keep each record on one line", error.column())
        } else {
            NOT_UTF_8.into()
        };
        self.fault = Some(Problem::new(Code::Malformed, reason).value(&String::from_utf8_lossy(bytes)).line(line));
        self.scalar = Scalar::default();
        Ok(Some(Tag { name: ROOT.into(), is_empty: true, offset, line }))
    }

    fn member_name(&mut self) -> Result<CompactString, SourceError> {
        if self.peek()? != Some(b'"') {
            return Err(self.unexpected("a member's name in double quotes"));
        }
        let name = self.read_scalar()?.text;
        self.expect(b':', "a colon")?;
        if let Some(known) = self.source.pipeline.names.find(&name).filter(|_| self.repeated_member.is_none()) {
            if self.members[self.open.last().map_or(0, |open| open.first_member)..].contains(&known) {
                self.repeated_member = Some((name.as_str().into(), self.line()));
            }
            self.members.push(known);
        }
        Ok(name.into())
    }

    fn read_scalar(&mut self) -> Result<Scalar, SourceError> {
        let start = self.offset;
        if self.peek()? == Some(b'"') {
            self.advance(1);
            let mut is_escaped = false;
            self.skip_while(|byte| {
                let goes_on = is_escaped || !matches!(byte, b'"' | b'\n');
                is_escaped = !is_escaped && byte == b'\\';
                goes_on
            })?;
            self.expect_here(b'"', "the end of the text")?;
        } else {
            self.skip_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))?;
        }
        let Ok(token) = str::from_utf8(self.buffer.get(start..self.offset)) else {
            return Err(self.source.error(self.line(), NOT_UTF_8));
        };
        let scalar = match token {
            "null" => Ok(Scalar::default()),
            _ if token.starts_with('"') => serde_json::from_str(token).map(|text| Scalar { text, is_typed: false }),
            _ => serde_json::from_str::<IgnoredAny>(token).map(|_| Scalar { text: token.into(), is_typed: true }),
        };
        // JSON's grammar allows half a surrogate pair, so the file goes on behind it.
        if scalar.is_err() && token.starts_with('"') && serde_json::from_str::<IgnoredAny>(token).is_ok() {
            let reason =
                "the text was cut in the middle of a character, such as an emoji; remove the half that is left";
            let fault = Problem::new(Code::Malformed, reason).value(token);
            let line = self.line();
            self.fault.get_or_insert(fault.line(line));
            return Ok(Scalar::default());
        }
        scalar.map_err(|_| self.unexpected("a value"))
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
        self.skip_while(|byte| byte.is_ascii_whitespace())?;
        Ok(self.buffer.since(self.offset).first().copied())
    }

    fn skip_while(&mut self, mut is_skipped: impl FnMut(u8) -> bool) -> Result<(), SourceError> {
        loop {
            let bytes = match self.buffer.fill_buf() {
                Ok(bytes) => bytes,
                Err(error) => return Err(self.source.error(self.line(), error.to_string())),
            };
            let available = bytes.len();
            let count = bytes.iter().take_while(|&&byte| is_skipped(byte)).count();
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

    /// `in_markup` tells where an offset of the file will be in the tree's markup.
    fn add_value(
        &mut self,
        tag: &Tag,
        parent: Option<NodeId>,
        tree: &mut Tree,
        in_markup: &impl Fn(u64) -> usize,
    ) -> Result<NodeId, SourceError> {
        let node = self.add_start(tag, parent, tree);
        if tag.is_empty {
            return Ok(node);
        }
        let mut has_text = false;
        while let Token::Tag(member) = self.read_token(true)? {
            if member.is_empty && member.name == TEXT_MEMBER {
                let start = tree.text.len();
                tree.text.push_str(&self.scalar.text);
                tree.set_value(node, self.scalar.content(), start..tree.text.len());
                has_text = true;
            } else {
                self.add_value(&member, Some(node), tree, in_markup)?;
            }
        }
        if !has_text && !tree.has_only_attributes_since(node) {
            tree.set_value(node, Content::Elements, in_markup(tag.offset)..in_markup(self.offset));
        }
        tree.close(node);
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

    fn next(&mut self) -> Result<Token, SourceError> {
        self.buffer.release(self.offset);
        self.read_token(false)
    }

    fn add_start(&mut self, tag: &Tag, parent: Option<NodeId>, tree: &mut Tree) -> NodeId {
        let (name, content) = match attribute(&tag.name) {
            _ if !tag.is_empty => return tree.add_text(&tag.name, parent, Content::Text, "", tag.line),
            Some(name) if self.scalar.is_typed => (name, Content::TypedAttribute),
            Some(name) => (name, Content::Attribute),
            None => (tag.name.as_str(), self.scalar.content()),
        };
        tree.add_text(name, parent, content, &self.scalar.text, tag.line)
    }

    fn add_element(&mut self, tag: &Tag, parent: Option<NodeId>, tree: &mut Tree) -> Result<NodeId, SourceError> {
        let markup_base = tree.markup.len();
        let node = self.add_value(tag, parent, tree, &|offset| markup_base + (offset - tag.offset) as usize)?;
        if !tag.is_empty {
            tree.markup.extend(self.buffer.get(tag.offset..self.offset));
        }
        Ok(node)
    }

    fn take_fault(&mut self) -> Option<Box<Problem>> {
        self.fault.take()
    }

    fn notices(&self) -> Vec<Notice> {
        let notice = |(name, line): &(CompactString, u32)| {
            let text = format!(
                "an object in line {line} has the member `{name}` twice, and the first with a value counts; remove one"
            );
            Notice::new(&self.source.input.name, text)
        };
        self.repeated_member.iter().map(notice).collect()
    }
}

/// The local name of the attribute that a member stands for.
pub fn attribute(member: &str) -> Option<&str> {
    let name = member.strip_prefix('@')?.rsplit(':').next()?;
    (!name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.$".contains(c))).then_some(name)
}
