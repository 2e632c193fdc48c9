//! Elements as XML.

use std::io::{self, Write};

use super::element::{Element, ValueFormatter};
use super::output::unwritable;
use super::{Output, Sink};
use crate::common::Error;
use crate::descriptor::ExportOptions;

pub struct Xml<'b> {
    export: &'b ExportOptions,
    formatter: ValueFormatter<'b>,
    indent: Option<usize>,
    out: &'b mut Output,
    text: String,
    /// Each with the children that have yet to be written.
    open: Vec<Element<'b>>,
}

impl<'b> Xml<'b> {
    pub fn new(
        export: &'b ExportOptions,
        formatter: ValueFormatter<'b>,
        indent: Option<usize>,
        out: &'b mut Output,
    ) -> Self {
        let text = format!("<?xml version=\"1.0\" encoding=\"{}\"?>", out.encoding_name());
        Self { export, formatter, indent, out, text, open: Vec::new() }
    }

    /// Those without a rank keep their order, after the others.
    fn rank(&self, parent: &str, name: &str) -> Option<usize> {
        self.export.order.get(parent)?.iter().position(|own| own == name)
    }

    /// Writes the open element's own children, up to where one of this name belongs.
    fn catch_up(&mut self, next: Option<&str>) -> io::Result<()> {
        let Some(parent) = self.open.last_mut().filter(|parent| !parent.children.is_empty()) else { return Ok(()) };
        let (name, children) = (parent.name, std::mem::take(&mut parent.children));
        let limit = next.and_then(|next| self.rank(name, next));
        let (later, mut due): (Vec<_>, Vec<_>) =
            children.into_iter().partition(|child| limit.is_some() && self.rank(name, child.name) > limit);
        self.sort(name, &mut due);
        self.open.last_mut().into_iter().zip([later]).for_each(|(parent, later)| parent.children = later);
        due.into_iter().try_for_each(|child| self.element(child, self.open.len(), true))
    }

    fn sort(&self, parent: &str, children: &mut [Element<'_>]) {
        if self.export.order.contains_key(parent) {
            children.sort_by_cached_key(|child| self.rank(parent, child.name).unwrap_or(usize::MAX));
        }
    }

    fn element(&mut self, mut element: Element<'_>, depth: usize, starts_line: bool) -> io::Result<()> {
        self.start(&element, depth, starts_line)?;
        if element.value.is_null() && element.children.is_empty() {
            self.text.push_str("/>");
            return Ok(());
        }
        self.text.push('>');
        escape(&self.formatter.spell(&element.value), false, &mut self.text)
            .map_err(|cause| unwritable(element.name, &cause))?;
        let has_lines = self.indent.is_some() && element.value.is_null();
        self.sort(element.name, &mut element.children);
        element.children.into_iter().try_for_each(|child| self.element(child, depth + 1, has_lines))?;
        self.end(element.name, depth, has_lines);
        Ok(())
    }

    /// All of a start tag but its last bracket.
    fn start(&mut self, element: &Element<'_>, depth: usize, starts_line: bool) -> io::Result<()> {
        self.line(depth, starts_line);
        self.text.push('<');
        self.name("", element.name);
        for (name, value) in &element.attributes {
            self.text.push(' ');
            self.name("@", name);
            self.text.push_str("=\"");
            escape(&self.formatter.spell(value), true, &mut self.text).map_err(|cause| unwritable(name, &cause))?;
            self.text.push('"');
        }
        Ok(())
    }

    fn end(&mut self, name: &str, depth: usize, starts_line: bool) {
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
        if let Some((_, prefix)) = self.export.prefixes.iter().find(|(own, _)| own.strip_prefix(sign) == Some(name)) {
            self.text.extend([prefix, ":"]);
        }
        if !name.starts_with(|c: char| c.is_alphabetic() || c == '_') {
            self.text.push('_');
        }
        self.text.extend(name.chars().map(|c| if c.is_alphanumeric() || matches!(c, '-' | '.') { c } else { '_' }));
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.out.write_all(self.text.as_bytes())?;
        self.text.clear();
        Ok(())
    }
}

impl<'b> Sink<'b> for Xml<'b> {
    fn open(&mut self, element: Element<'b>) -> Result<(), Error> {
        self.catch_up(Some(element.name))?;
        self.start(&element, self.open.len(), true)?;
        for (prefix, uri) in self.export.namespaces.iter().filter(|_| self.open.is_empty()) {
            self.text.extend([" xmlns", if prefix.is_empty() { "" } else { ":" }, prefix, "=\""]);
            escape(uri, true, &mut self.text).map_err(Error::Usage)?;
            self.text.push('"');
        }
        self.text.push('>');
        self.open.push(element);
        Ok(())
    }

    fn add(&mut self, element: Element<'b>) -> Result<(), Error> {
        self.catch_up(Some(element.name))?;
        self.element(element, self.open.len(), true)?;
        self.flush()
    }

    fn close(&mut self) -> Result<(), Error> {
        self.catch_up(None)?;
        self.open.pop().into_iter().for_each(|element| self.end(element.name, self.open.len(), true));
        self.line(0, self.open.is_empty());
        self.flush()
    }
}

/// Fails with the cause. A reader would turn some white space into other, unless it is a reference.
pub fn escape(text: &str, is_attribute: bool, out: &mut String) -> Result<(), String> {
    if !text.bytes().fold(false, |found, byte| {
        found | (byte < b' ') | (byte == 0xef) | matches!(byte, b'&' | b'<' | b'>' | b'"' | b'\'')
    }) {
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
                return Err(format!(
                    "XML cannot hold U+{:04X}; remove it, or choose another format",
                    u32::from(character)
                ));
            }
            _ => out.push(character),
        }
    }
    Ok(())
}
