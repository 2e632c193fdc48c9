//! Elements as JSON and JSON Lines, as the parser reads them: `@name` is an attribute, and `#text` the value.

use std::io::{self, Write};

use super::Sink;
use super::element::{Element, ValueFormatter};
use super::mapping::ExportMapping;
use super::output::Output;
use crate::common::Error;
use crate::model::Value;
use crate::parser::TEXT_MEMBER;

pub struct Printer<'a> {
    formatter: ValueFormatter<'a>,
    indent: Option<usize>,
    pub text: Vec<u8>,
    /// The counterpart of each open bracket.
    closing_brackets: Vec<u8>,
    /// Whether nothing follows the last opening bracket yet.
    is_first: bool,
}

impl<'a> Printer<'a> {
    pub fn new(formatter: ValueFormatter<'a>, indent: Option<usize>) -> Self {
        Self { formatter, indent, text: Vec::new(), closing_brackets: Vec::new(), is_first: true }
    }

    /// The value of a member whose elements these are.
    pub fn group(&mut self, group: &[&Element<'_>]) -> io::Result<()> {
        if let [only @ Element { position: None, .. }] = group {
            return self.element(only);
        }
        self.begin(*b"[]");
        let is_empty = matches!(group, [only] if only.is_leaf() && only.value.is_null());
        for element in group.iter().filter(|_| !is_empty) {
            self.next(None, false)?;
            self.element(element)?;
        }
        self.end(false);
        Ok(())
    }

    fn element(&mut self, element: &Element<'_>) -> io::Result<()> {
        if element.is_leaf() {
            return self.value(&element.value);
        }
        self.begin_object(element)?;
        self.end(false);
        Ok(())
    }

    fn begin_object(&mut self, element: &Element<'_>) -> io::Result<()> {
        self.begin(*b"{}");
        for (name, value) in &element.attributes {
            self.next(Some(&format!("@{name}")), false)?;
            serde_json::to_writer(&mut self.text, &self.formatter.format(value))?;
        }
        if !element.value.is_null() {
            self.next(Some(TEXT_MEMBER), false)?;
            self.value(&element.value)?;
        }
        for group in element.groups() {
            self.next(Some(group[0].name), false)?;
            self.group(&group)?;
        }
        Ok(())
    }

    fn value(&mut self, value: &Value) -> io::Result<()> {
        match value {
            Value::Null => self.text.write_all(b"null"),
            Value::Float(number) if number.get().is_finite() => write!(self.text, "{value}"),
            Value::Integer(_) | Value::Decimal(_) | Value::Boolean(_) | Value::Json(_) => write!(self.text, "{value}"),
            _ => Ok(serde_json::to_writer(&mut self.text, &value.to_text())?),
        }
    }

    fn begin(&mut self, [opening, closing]: [u8; 2]) {
        self.text.push(opening);
        self.closing_brackets.push(closing);
        self.is_first = true;
    }

    /// Starts a member, or an item.
    fn next(&mut self, name: Option<&str>, starts_line: bool) -> io::Result<()> {
        if !self.is_first {
            self.text.push(b',');
        }
        self.is_first = false;
        self.line(starts_line);
        let Some(name) = name else { return Ok(()) };
        serde_json::to_writer(&mut self.text, name)?;
        self.text.write_all(if self.indent.is_some() { b": " } else { b":" })
    }

    fn end(&mut self, starts_line: bool) {
        let Some(closing) = self.closing_brackets.pop() else { return };
        if !self.is_first {
            self.line(starts_line);
        }
        self.text.push(closing);
        self.is_first = false;
    }

    fn line(&mut self, starts_line: bool) {
        if starts_line || self.indent.is_some() {
            self.text.push(b'\n');
            self.text.extend(std::iter::repeat_n(b' ', self.closing_brackets.len() * self.indent.unwrap_or(0)));
        }
    }

    fn flush(&mut self, out: &mut Output) -> Result<(), Error> {
        out.write_all(&self.text)?;
        self.text.clear();
        Ok(())
    }
}

pub struct JsonSink<'a> {
    printer: Printer<'a>,
    /// If not, the root is a list of records.
    has_named_records: bool,
    /// For each open element, the name of its open array.
    arrays: Vec<Option<&'a str>>,
    out: &'a mut Output,
}

impl<'a> JsonSink<'a> {
    pub fn new(mapping: &ExportMapping<'a>, indent: Option<usize>, out: &'a mut Output) -> Self {
        let printer = Printer::new(ValueFormatter::of(mapping.pipeline), indent);
        Self { printer, has_named_records: mapping.has_named_records(), arrays: Vec::new(), out }
    }

    fn next(&mut self, element: &Element<'a>) -> io::Result<()> {
        let Some(array) = self.arrays.last_mut().filter(|_| self.has_named_records) else {
            return self.printer.next(None, true);
        };
        if array.is_some_and(|name| name != element.name) {
            *array = None;
            self.printer.end(true);
        }
        if array.is_none() {
            self.printer.next(Some(element.name), false)?;
            if element.position.is_none() {
                return Ok(());
            }
            self.printer.begin(*b"[]");
            *array = Some(element.name);
        }
        self.printer.next(None, true)
    }
}

impl<'a> Sink<'a> for JsonSink<'a> {
    fn open(&mut self, element: Element<'a>) -> Result<(), Error> {
        if !self.arrays.is_empty() {
            self.next(&element)?;
        }
        if self.arrays.is_empty() && !self.has_named_records {
            self.printer.begin(*b"[]");
        } else {
            self.printer.begin_object(&element)?;
        }
        self.arrays.push(None);
        Ok(())
    }

    fn add(&mut self, element: Element<'a>) -> Result<(), Error> {
        self.next(&element)?;
        self.printer.element(&element)?;
        self.printer.flush(self.out)
    }

    fn close(&mut self) -> Result<(), Error> {
        if let Some(Some(_)) = self.arrays.pop() {
            self.printer.end(true);
        }
        self.printer.end(!self.has_named_records);
        if self.arrays.is_empty() {
            self.printer.text.push(b'\n');
        }
        self.printer.flush(self.out)
    }
}

/// Each line is a whole document, with one record and all that stands around it.
pub struct JsonLinesSink<'a> {
    printer: Printer<'a>,
    has_named_records: bool,
    open: Vec<Element<'a>>,
    out: &'a mut Output,
}

impl<'a> JsonLinesSink<'a> {
    pub fn new(mapping: &ExportMapping<'a>, out: &'a mut Output) -> Self {
        let printer = Printer::new(ValueFormatter::of(mapping.pipeline), None);
        Self { printer, has_named_records: mapping.has_named_records(), open: Vec::new(), out }
    }
}

impl<'a> Sink<'a> for JsonLinesSink<'a> {
    fn open(&mut self, element: Element<'a>) -> Result<(), Error> {
        self.open.push(if self.open.is_empty() { Element::new("") } else { element });
        Ok(())
    }

    fn add(&mut self, element: Element<'a>) -> Result<(), Error> {
        if element.position.is_none() {
            return Ok(());
        }
        let wrap = |inner: Element<'a>, outer: &Element<'a>| {
            let mut outer = outer.clone();
            outer.children.push(Element { position: None, ..inner });
            outer
        };
        let document = if self.has_named_records { self.open.iter().rfold(element, wrap) } else { element };
        self.printer.element(&document)?;
        self.printer.text.push(b'\n');
        self.printer.flush(self.out)
    }

    fn close(&mut self) -> Result<(), Error> {
        self.open.pop();
        Ok(())
    }
}
