//! XML's elements, from quick-xml's events.

use std::borrow::Cow;
use std::io::BufRead;

use encoding_rs::Encoding;
use memchr::memmem::Finder;
use quick_xml::XmlVersion;
use quick_xml::errors::{Error, IllFormedError};
use quick_xml::events::attributes::Attribute;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::name::QName;

use super::doctype::{Doctype, MAX_ENTITY_BYTES};
use super::{Elements, Tag, Token, breaks_off, plain, too_deep};
use crate::common::SourceError;
use crate::model::tree::{Content, NodeId, Tree};
use crate::model::{Code, Problem};
use crate::parser::Source;
use crate::parser::replay_buffer::{NOT_UTF_8, ReplayBuffer};

/// What a default's node takes, in bytes.
const DEFAULT_COST: usize = 32;

pub struct Xml<'a> {
    events: Events<'a>,
    buffer: Vec<u8>,
    /// Of the tag that was read last.
    start: BytesStart<'static>,
    open: Vec<OpenElement>,
    expander: Expander,
    fault: Option<Box<Problem>>,
    /// Seeks the end tag of the element that was added last.
    end_tag: Finder<'static>,
}

/// Applies the DOCTYPE.
struct Expander {
    doctype: Doctype,
    /// How many more bytes it may add to the current record.
    budget: usize,
    /// How many of the document's own entities it has expanded.
    own_entities: usize,
}

/// An element whose end tag is still to come.
struct OpenElement {
    node: NodeId,
    /// Where its content starts in the file, and in the tree's text.
    offset: u64,
    text_start: usize,
    has_elements: bool,
    has_text: bool,
    /// [`Expander::own_entities`] at its start.
    own_entities: usize,
}

pub(super) struct Events<'a> {
    source: Source<'a>,
    reader: quick_xml::Reader<ReplayBuffer<'a>>,
}

impl<'a> Xml<'a> {
    pub fn new(source: Source<'a>, buffer: ReplayBuffer<'a>) -> Self {
        let events = Events::new(source, buffer);
        let expander = Expander { doctype: Doctype::default(), budget: source.limits.record_bytes, own_entities: 0 };
        let (start, end_tag) = (BytesStart::new(""), Finder::new("</>"));
        Self { events, buffer: Vec::new(), start, open: Vec::new(), expander, fault: None, end_tag }
    }

    /// Adds the content of the element that has just started, and stops at its end tag. False if it is not plain.
    fn add_plain_content(&mut self, node: NodeId, tree: &mut Tree) -> bool {
        let name = self.start.name().into_inner();
        let needle = self.end_tag.needle();
        if needle["</".len()..needle.len() - ">".len()] != *name.as_bytes() {
            self.end_tag = Finder::new(&format!("</{name}>")).into_owned();
        }
        let (offset, line) = (self.offset(), self.line());
        let buffered = self.events.reader.get_ref().since(offset);
        let Some(length) = self.end_tag.find(buffered) else { return false };
        let depth = self.events.source.limits.depth - 1;
        let is_added = str::from_utf8(&buffered[..length])
            .is_ok_and(|content| plain::add_content(content, node, line, depth, tree));
        if is_added {
            self.events.reader.stream().consume(length);
        }
        is_added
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
            let offset = self.events.release();
            let (start, is_empty) = match self.events.next(&mut self.buffer)? {
                Event::Start(start) => (start, false),
                Event::Empty(start) => (start, true),
                Event::End(_) => return Ok(Token::End),
                Event::Eof => return Ok(Token::Eof),
                Event::DocType(text) => {
                    let line = self.events.line(offset);
                    self.expander.doctype =
                        Doctype::parse(&text).map_err(|cause| self.events.source.error(line, cause))?;
                    continue;
                }
                _ => continue,
            };
            self.start = start.into_owned();
            let name = self.start.local_name().into_inner().into();
            return Ok(Token::Tag(Tag { name, is_empty, offset, line: self.events.line(offset) }));
        }
    }

    fn is_leaf(&self, tag: &Tag) -> bool {
        let ahead = self.events.reader.get_ref().since(self.offset());
        tag.is_empty || memchr::memchr(b'<', ahead).is_some_and(|at| ahead[at..].starts_with(b"</"))
    }

    fn add_start(&mut self, tag: &Tag, parent: Option<NodeId>, tree: &mut Tree) -> NodeId {
        self.expander.budget = self.events.source.limits.record_bytes;
        self.expander.add_start(&self.start, tag.line, parent, tree, &mut self.fault)
    }

    fn add_element(&mut self, tag: &Tag, parent: Option<NodeId>, tree: &mut Tree) -> Result<NodeId, SourceError> {
        let source = self.events.source;
        let root = self.add_start(tag, parent, tree);
        if tag.is_empty {
            return Ok(root);
        }
        if !self.expander.doctype.has_defaults() && self.add_plain_content(root, tree) {
            // quick-xml still has the element open.
            self.events.next(&mut self.buffer)?;
            return Ok(root);
        }
        let content_start = self.offset();
        // The markup is appended once it is all read; the ranges into it are known before.
        let markup_base = tree.markup.len();
        let in_markup = |offset: u64| markup_base + (offset - content_start) as usize;
        self.open.clear();
        self.open.push(OpenElement::new(root, content_start, tree, &self.expander));
        while let Some(current) = self.open.last_mut() {
            let offset = self.events.reader.buffer_position();
            match self.events.next(&mut self.buffer)? {
                ref event @ (Event::Start(ref start) | Event::Empty(ref start)) => {
                    if !current.has_elements {
                        current.has_elements = true;
                        tree.text.truncate(current.text_start);
                    }
                    let node = self.expander.add_start(
                        start,
                        self.events.line(offset),
                        Some(current.node),
                        tree,
                        &mut self.fault,
                    );
                    if matches!(event, Event::Start(_)) {
                        self.open.push(OpenElement::new(
                            node,
                            self.events.reader.buffer_position(),
                            tree,
                            &self.expander,
                        ));
                    }
                    if self.open.len() > source.limits.depth {
                        return Err(source.error(self.line(), too_deep(source)));
                    }
                }
                Event::Text(text) => current.add_text(&text, || text.xml10_content(), tree),
                Event::CData(text) => current.add_text(&text, || text.xml10_content(), tree),
                Event::GeneralRef(reference) => match self.expander.resolve(&reference) {
                    Ok(text) => current.add_text("&", || text, tree),
                    Err(fault) => _ = self.fault.get_or_insert(fault.line(self.events.line(offset))),
                },
                Event::End(_) => {
                    if current.has_elements && current.has_text && current.own_entities < self.expander.own_entities {
                        self.fault.get_or_insert(entity_in_markup().line(self.events.line(offset)));
                    }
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
    fn new(node: NodeId, offset: u64, tree: &Tree, expander: &Expander) -> Self {
        let own_entities = expander.own_entities;
        Self { node, offset, text_start: tree.text.len(), has_elements: false, has_text: false, own_entities }
    }

    fn add_text<'t>(&mut self, raw: &str, text: impl FnOnce() -> Cow<'t, str>, tree: &mut Tree) {
        self.has_text = self.has_text || !raw.trim_ascii_start().is_empty();
        if self.has_text && !self.has_elements {
            tree.text.push_str(&text());
        }
    }
}

impl<'a> Events<'a> {
    pub fn new(source: Source<'a>, buffer: ReplayBuffer<'a>) -> Self {
        Self { source, reader: quick_xml::Reader::from_reader(buffer) }
    }

    /// Forgets all that has been read, and tells where the next event starts.
    pub fn release(&mut self) -> u64 {
        let offset = self.reader.buffer_position();
        self.reader.get_mut().release(offset);
        offset
    }

    #[inline]
    pub fn next<'b>(&mut self, buffer: &'b mut Vec<u8>) -> Result<Event<'b>, SourceError> {
        buffer.clear();
        let offset = self.reader.buffer_position();
        self.reader.read_event_into(buffer).map_err(|error| self.describe(&error, offset))
    }

    pub fn line(&mut self, offset: u64) -> u32 {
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

impl Expander {
    fn add_start(
        &mut self,
        start: &BytesStart<'_>,
        line: u32,
        parent: Option<NodeId>,
        tree: &mut Tree,
        fault: &mut Option<Box<Problem>>,
    ) -> NodeId {
        let node = tree.add_text(start.local_name().into_inner(), parent, Content::Text, "", line);
        let Self { doctype, budget, .. } = self;
        let is_absent = |(name, _): &&(String, String)| matches!(start.try_get_attribute(name.as_str()), Ok(None));
        let defaults = doctype.defaults(start.name().into_inner()).iter().filter(is_absent);
        let defaults = defaults.map(|(name, value)| (true, Ok(Attribute { key: QName(name), value: value.into() })));
        for (is_default, attribute) in start.attributes().map(|attribute| (false, attribute)).chain(defaults) {
            let added = attribute.map_err(Error::from).and_then(|attribute| {
                let cost = if is_default { attribute.value.len() + DEFAULT_COST } else { 0 };
                *budget = budget.saturating_sub(cost);
                let entity = |name: &str| doctype.entity_literal(name).filter(|text| spend(budget, name, text));
                let value = attribute.normalized_value_with(XmlVersion::Implicit1_0, 2, entity)?;
                if attribute.key.as_namespace_binding().is_none() && *budget > 0 {
                    tree.add_text(
                        attribute.key.local_name().into_inner(),
                        Some(node),
                        Content::Attribute,
                        &value,
                        line,
                    );
                }
                Ok(())
            });
            if *budget == 0 {
                fault.get_or_insert_with(|| expands_too_much().line(line));
            } else if let Err(error) = added {
                let reason = format!("an attribute is not well-formed ({error}); mend the tag");
                fault.get_or_insert_with(|| Problem::new(Code::Malformed, reason).value(start).line(line));
            }
        }
        tree.close(node);
        node
    }

    fn resolve(&mut self, reference: &BytesRef<'_>) -> Result<Cow<'_, str>, Box<Problem>> {
        if let Ok(Some(character)) = reference.resolve_char_ref() {
            return Ok(character.to_string().into());
        }
        self.own_entities += usize::from(self.doctype.is_own_entity(reference));
        let text = self.doctype.entity(reference).ok_or_else(|| unknown_entity(reference))?;
        if spend(&mut self.budget, reference, text) { Ok(text.into()) } else { Err(expands_too_much()) }
    }
}

/// False once a record's entities have made it too large.
fn spend(budget: &mut usize, name: &str, text: &str) -> bool {
    *budget = budget.saturating_sub(text.len().saturating_sub(name.len()));
    *budget > 0
}

fn expands_too_much() -> Box<Problem> {
    Problem::new(
        Code::Malformed,
        "the DOCTYPE's entities and defaults make the record too large; mend it, or raise MaxRecordSize",
    )
}

fn unknown_entity(name: &str) -> Box<Problem> {
    let cause = format!(
        "an entity is expanded only if HTML has it, or the DOCTYPE as a plain text of up to {MAX_ENTITY_BYTES} bytes"
    );
    Problem::new(Code::Malformed, format!("{cause}; write the text itself")).value(&format!("&{name};"))
}

fn entity_in_markup() -> Box<Problem> {
    let cause = "text that holds elements is stored as it is written, where the DOCTYPE's entities mean nothing";
    Problem::new(Code::Malformed, format!("{cause}; write their text itself"))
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
