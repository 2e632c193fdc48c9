//! Elements as XML.

use std::io::{self, Write};

use super::Sink;
use super::element::{Element, ValueFormatter};
use super::output::{Output, unwritable};
use crate::common::Error;
use crate::descriptor::{ALL, ExportOptions, Pipeline, xml_name};

pub struct XmlSink<'a> {
    export: &'a ExportOptions,
    formatter: ValueFormatter<'a>,
    indent: Option<usize>,
    out: &'a mut Output,
    text: String,
    /// Each with the children that have yet to be written.
    open: Vec<Element<'a>>,
}

impl<'a> XmlSink<'a> {
    pub fn new(pipeline: &'a Pipeline, indent: Option<usize>, out: &'a mut Output) -> Self {
        let text = format!("<?xml version=\"1.0\" encoding=\"{}\"?>", out.encoding_name());
        Self { export: &pipeline.export, formatter: ValueFormatter::of(pipeline), indent, out, text, open: Vec::new() }
    }

    /// Its index in `export.order`. Elements without one keep their order, after the others.
    fn rank(&self, parent: &str, name: &str) -> Option<usize> {
        self.export.order.get(parent)?.iter().position(|other| other == name)
    }

    /// Writes the open element's own children, up to where one of this name belongs.
    fn write_pending(&mut self, next: Option<&str>) -> io::Result<()> {
        let Some(mut parent) = self.open.pop_if(|parent| !parent.children.is_empty()) else { return Ok(()) };
        let limit = next.and_then(|next| self.rank(parent.name, next));
        let is_due = |child: &mut Element<'_>| limit.is_none() || self.rank(parent.name, child.name) <= limit;
        let mut due: Vec<_> = parent.children.extract_if(.., is_due).collect();
        self.sort(parent.name, &mut due);
        self.open.push(parent);
        due.into_iter().try_for_each(|child| self.element(child, self.open.len(), true))
    }

    fn sort(&self, parent: &str, children: &mut [Element<'_>]) {
        if self.export.order.contains_key(parent) {
            children.sort_by_cached_key(|child| self.rank(parent, child.name).unwrap_or(usize::MAX));
        }
    }

    fn element(&mut self, mut element: Element<'_>, depth: usize, starts_line: bool) -> io::Result<()> {
        self.start_tag(&element, depth, starts_line)?;
        if element.value.is_null() && element.children.is_empty() {
            self.text.push_str("/>");
            return Ok(());
        }
        self.text.push('>');
        let text = self.formatter.format(&element.value);
        escape(&text, false, &mut self.text).map_err(|cause| unwritable(element.name, &cause))?;
        let has_lines = self.indent.is_some() && element.value.is_null();
        self.sort(element.name, &mut element.children);
        for child in element.children {
            self.element(child, depth + 1, has_lines)?;
        }
        self.end_tag(element.name, depth, has_lines);
        Ok(())
    }

    /// Leaves out the last bracket.
    fn start_tag(&mut self, element: &Element<'_>, depth: usize, starts_line: bool) -> io::Result<()> {
        self.line(depth, starts_line);
        self.text.push('<');
        // No reference can stand in a name.
        self.out.check_characters(element.name, false)?;
        self.name("", element.name);
        for (name, value) in &element.attributes {
            self.out.check_characters(name, false)?;
            self.text.push(' ');
            self.name("@", name);
            self.text.push_str("=\"");
            escape(&self.formatter.format(value), true, &mut self.text).map_err(|cause| unwritable(name, &cause))?;
            self.text.push('"');
        }
        for (prefix, uri) in self.export.namespaces.iter().filter(|_| depth == 0) {
            self.text.extend([" xmlns", if prefix.is_empty() { "" } else { ":" }, prefix, "=\""]);
            escape(uri, true, &mut self.text).map_err(|cause| unwritable("xmlns", &cause))?;
            self.text.push('"');
        }
        Ok(())
    }

    fn end_tag(&mut self, name: &str, depth: usize, starts_line: bool) {
        self.line(depth, starts_line);
        self.text.push_str("</");
        self.name("", name);
        self.text.push('>');
    }

    fn line(&mut self, depth: usize, starts_line: bool) {
        if starts_line {
            self.text.push('\n');
            self.text.extend(std::iter::repeat_n(' ', depth * self.indent.unwrap_or(0)));
        }
    }

    fn name(&mut self, sign: &str, name: &str) {
        let find = |name| self.export.prefixes.iter().find(|(key, _)| key.strip_prefix(sign) == Some(name));
        if let Some((_, prefix)) = find(name).or_else(|| find(ALL)).filter(|(_, prefix)| !prefix.is_empty()) {
            self.text.extend([prefix, ":"]);
        }
        self.text.push_str(&xml_name(name));
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.out.write_all(self.text.as_bytes())?;
        self.text.clear();
        Ok(())
    }
}

impl<'a> Sink<'a> for XmlSink<'a> {
    fn open(&mut self, element: Element<'a>) -> Result<(), Error> {
        self.write_pending(Some(element.name))?;
        self.start_tag(&element, self.open.len(), true)?;
        self.text.push('>');
        self.open.push(element);
        Ok(())
    }

    fn add(&mut self, element: Element<'a>) -> Result<(), Error> {
        self.write_pending(Some(element.name))?;
        self.element(element, self.open.len(), true)?;
        self.flush()
    }

    fn close(&mut self) -> Result<(), Error> {
        self.write_pending(None)?;
        if let Some(element) = self.open.pop() {
            self.end_tag(element.name, self.open.len(), true);
        }
        self.line(0, self.open.is_empty());
        self.flush()
    }
}

/// Fails with the cause. White space that a parser would normalise is written as a reference.
pub fn escape(text: &str, is_attribute: bool, out: &mut String) -> Result<(), String> {
    // Without branches, so that it is vectorised. U+FFFE and U+FFFF start with 0xEF.
    let is_special = |byte: u8| (byte < b' ') | (byte == 0xef) | matches!(byte, b'&' | b'<' | b'>' | b'"' | b'\'');
    if !text.bytes().fold(false, |found, byte| found | is_special(byte)) {
        out.push_str(text);
        return Ok(());
    }
    for character in text.chars() {
        match character {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '\r' => out.push_str("&#13;"),
            '"' | '\'' | '\t' | '\n' if is_attribute => out.push_str(&format!("&#{};", u32::from(character))),
            '\t' | '\n' => out.push(character),
            ..' ' | '\u{fffe}' | '\u{ffff}' => {
                return Err(format!("XML cannot hold U+{:04X}; remove it, or choose another format", character as u32));
            }
            _ => out.push(character),
        }
    }
    Ok(())
}
