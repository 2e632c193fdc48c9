//! XML's elements, from quick-xml's events.

use std::borrow::Cow;

use encoding_rs::Encoding;
use quick_xml::XmlVersion;
use quick_xml::errors::{Error, IllFormedError};
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::attributes::{AttrError, Attribute};
use quick_xml::events::{BytesRef, BytesStart, Event};

use super::{Elements, Tag, Token, breaks_off, too_deep};
use crate::common::SourceError;
use crate::model::tree::{Content, NodeId, Tree};
use crate::model::{Code, Problem};
use crate::parser::Source;
use crate::parser::replay_buffer::{NOT_UTF_8, ReplayBuffer};

pub struct Xml<'a> {
    events: Events<'a>,
    buffer: Vec<u8>,
    /// Of the tag that was read last.
    start: BytesStart<'static>,
    open: Vec<OpenElement>,
    fault: Option<Box<Problem>>,
}

/// An element whose end tag is still to come.
struct OpenElement {
    node: NodeId,
    /// Where its content starts in the file, and in the tree's text.
    offset: u64,
    text_start: usize,
    has_elements: bool,
    has_text: bool,
}

struct Events<'a> {
    source: Source<'a>,
    reader: quick_xml::Reader<ReplayBuffer<'a>>,
}

impl<'a> Xml<'a> {
    pub fn new(source: Source<'a>, buffer: ReplayBuffer<'a>) -> Self {
        let events = Events { source, reader: quick_xml::Reader::from_reader(buffer) };
        Self { events, buffer: Vec::new(), start: BytesStart::new(""), open: Vec::new(), fault: None }
    }
}

impl Elements for Xml<'_> {
    fn offset(&self) -> u64 {
        self.events.reader.buffer_position()
    }

    fn line(&mut self) -> u32 {
        self.events.line(self.offset())
    }

    fn next(&mut self) -> Result<Token, SourceError> {
        loop {
            let offset = self.offset();
            self.events.reader.get_mut().release(offset);
            let (start, is_empty) = match self.events.next(&mut self.buffer)? {
                Event::Start(start) => (start, false),
                Event::Empty(start) => (start, true),
                Event::End(_) => return Ok(Token::End),
                Event::Eof => return Ok(Token::Eof),
                _ => continue,
            };
            self.start = start.into_owned();
            let name = self.start.local_name().into_inner().into();
            return Ok(Token::Tag(Tag { name, is_empty, offset, line: self.events.line(offset) }));
        }
    }

    fn add_start(&mut self, tag: &Tag, parent: Option<NodeId>, tree: &mut Tree) -> NodeId {
        add_start(&self.start, tag.line, parent, tree, &mut self.fault)
    }

    fn add_element(&mut self, tag: &Tag, parent: Option<NodeId>, tree: &mut Tree) -> Result<NodeId, SourceError> {
        let source = self.events.source;
        let root = self.add_start(tag, parent, tree);
        if tag.is_empty {
            return Ok(root);
        }
        let content_start = self.offset();
        // The markup is appended once it is all read; the ranges into it are known before.
        let markup_base = tree.markup.len();
        let in_markup = |offset: u64| markup_base + (offset - content_start) as usize;
        self.open.clear();
        self.open.push(OpenElement::new(root, content_start, tree));
        while let Some(current) = self.open.last_mut() {
            let offset = self.events.reader.buffer_position();
            match self.events.next(&mut self.buffer)? {
                ref event @ (Event::Start(ref start) | Event::Empty(ref start)) => {
                    if !current.has_elements {
                        current.has_elements = true;
                        tree.text.truncate(current.text_start);
                    }
                    let node = add_start(start, self.events.line(offset), Some(current.node), tree, &mut self.fault);
                    if matches!(event, Event::Start(_)) {
                        self.open.push(OpenElement::new(node, self.events.reader.buffer_position(), tree));
                    }
                    if self.open.len() > source.limits.depth {
                        return Err(source.error(self.line(), too_deep(source)));
                    }
                }
                Event::Text(text) => current.add_text(&text, || text.xml10_content(), tree),
                Event::CData(text) => current.add_text(&text, || text.xml10_content(), tree),
                Event::GeneralRef(reference) => match resolve(&reference) {
                    Some(character) => current.add_text("&", || character.to_string().into(), tree),
                    None => {
                        let line = self.events.line(offset);
                        self.fault.get_or_insert_with(|| unknown_entity(&reference).line(line));
                    }
                },
                Event::End(_) => {
                    if current.has_elements {
                        let content = if current.has_text { Content::Mixed } else { Content::Elements };
                        tree.set_value(current.node, content, in_markup(current.offset)..in_markup(offset));
                    } else {
                        tree.set_value(current.node, Content::Text, current.text_start..tree.text.len());
                    }
                    tree.close(current.node);
                    if current.node == root && current.has_elements {
                        tree.markup.extend(self.events.reader.get_ref().get(content_start..offset));
                    }
                    self.open.pop();
                }
                Event::Eof => return Err(source.error(self.line(), breaks_off(&tag.name, tag.line))),
                Event::Comment(_) | Event::Decl(_) | Event::PI(_) | Event::DocType(_) => {}
            }
        }
        Ok(root)
    }

    fn take_fault(&mut self) -> Option<Box<Problem>> {
        self.fault.take()
    }
}

impl OpenElement {
    fn new(node: NodeId, offset: u64, tree: &Tree) -> Self {
        Self { node, offset, text_start: tree.text.len(), has_elements: false, has_text: false }
    }

    fn add_text<'t>(&mut self, raw: &str, text: impl FnOnce() -> Cow<'t, str>, tree: &mut Tree) {
        self.has_text = self.has_text || !raw.trim_ascii_start().is_empty();
        if self.has_text && !self.has_elements {
            tree.text.push_str(&text());
        }
    }
}

impl Events<'_> {
    #[inline]
    fn next<'b>(&mut self, buffer: &'b mut Vec<u8>) -> Result<Event<'b>, SourceError> {
        buffer.clear();
        let offset = self.reader.buffer_position();
        self.reader.read_event_into(buffer).map_err(|error| self.describe(&error, offset))
    }

    fn line(&mut self, offset: u64) -> u32 {
        self.reader.get_mut().line(offset)
    }

    #[cold]
    fn describe(&mut self, error: &Error, mut offset: u64) -> SourceError {
        let message = match error {
            Error::Io(error) => error.to_string(),
            Error::Encoding(_) => {
                let invalid = str::from_utf8(self.reader.get_ref().since(offset)).err();
                offset += invalid.map_or(0, |invalid| invalid.valid_up_to() as u64);
                NOT_UTF_8.into()
            }
            Error::IllFormed(IllFormedError::UnclosedReference) => "a bare `&` is not XML; write it as &amp;".into(),
            Error::IllFormed(error) => format!("the XML is not well-formed: {error}; mend the file here"),
            Error::Syntax(error) => format!("the XML is not well-formed: {error}; mend the file here"),
            other => format!("the XML is not well-formed: {other}; mend the file here"),
        };
        self.source.error(self.line(offset), message)
    }
}

fn add_start(
    start: &BytesStart<'_>,
    line: u32,
    parent: Option<NodeId>,
    tree: &mut Tree,
    fault: &mut Option<Box<Problem>>,
) -> NodeId {
    let node = tree.add_text(start.local_name().into_inner(), parent, Content::Text, "", line);
    for attribute in start.attributes() {
        if let Err(error) = add_attribute(attribute, node, line, tree) {
            let reason = format!("an attribute is not well-formed ({error}); mend the tag");
            fault.get_or_insert_with(|| Problem::new(Code::Malformed, reason).value(start).line(line));
        }
    }
    tree.close(node);
    node
}

fn add_attribute(
    parsed: Result<Attribute<'_>, AttrError>,
    node: NodeId,
    line: u32,
    tree: &mut Tree,
) -> Result<(), Error> {
    let attribute = parsed?;
    if attribute.key.as_namespace_binding().is_none() {
        let value = attribute.normalized_value(XmlVersion::Implicit1_0)?;
        tree.add_text(attribute.key.local_name().into_inner(), Some(node), Content::Attribute, &value, line);
    }
    Ok(())
}

fn resolve(reference: &BytesRef<'_>) -> Option<char> {
    reference.resolve_char_ref().ok()?.or_else(|| resolve_xml_entity(reference)?.chars().next())
}

fn unknown_entity(name: &str) -> Box<Problem> {
    let reason = "XML has no such entity, and those of a DOCTYPE are never expanded; write the character itself";
    Problem::new(Code::Malformed, reason).value(&format!("&{name};"))
}

pub fn declared_encoding(source: Source<'_>) -> Result<Option<&'static Encoding>, SourceError> {
    let mut buffer = Vec::new();
    let mut reader = quick_xml::Reader::from_reader(ReplayBuffer::open(source, None)?);
    let Ok(Event::Decl(declaration)) = reader.read_event_into(&mut buffer) else { return Ok(None) };
    let Some(Ok(label)) = declaration.encoding() else { return Ok(None) };
    let unknown = || source.error(1, format!("unknown encoding `{label}`; name the real one in `source.encoding`"));
    // A declaration that was legible up to here is not in UTF-16, whatever it says.
    Ok(Some(Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(unknown)?.output_encoding()))
}
