//! Elements as JSON and JSON Lines, in the form that the reader takes: `@name` is an attribute, and `#text` the value.

use std::io::{self, Write};

use super::element::{Element, ValueFormatter};
use super::{Output, Sink};
use crate::common::Error;
use crate::model::Value;
use crate::parser::TEXT_MEMBER;

/// JSON text in the making.
pub struct Printer<'b> {
    formatter: ValueFormatter<'b>,
    indent: Option<usize>,
    pub text: Vec<u8>,
    /// For each open bracket, its counterpart, and whether anything stands in it.
    brackets: Vec<(u8, bool)>,
}

impl<'b> Printer<'b> {
    pub fn new(formatter: ValueFormatter<'b>, indent: Option<usize>) -> Self {
        Self { formatter, indent, text: Vec::new(), brackets: Vec::new() }
    }

    /// The value of a member whose elements these are.
    pub fn group(&mut self, group: &[&Element<'_>]) -> io::Result<()> {
        if let [only @ Element { position: None, .. }] = group {
            return self.element(only);
        }
        self.begin(*b"[]");
        for element in group {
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
        self.start(element).map(|()| self.end(false))
    }

    /// Leaves the object open.
    fn start(&mut self, element: &Element<'_>) -> io::Result<()> {
        self.begin(*b"{}");
        for (name, value) in &element.attributes {
            self.next(Some(&format!("@{name}")), false)?;
            serde_json::to_writer(&mut self.text, &self.formatter.spell(value))?;
        }
        if !element.value.is_null() {
            self.next(Some(TEXT_MEMBER), false)?;
            self.value(&element.value)?;
        }
        element
            .groups()
            .iter()
            .try_for_each(|group| self.next(Some(group[0].name), false).and_then(|()| self.group(group)))
    }

    fn value(&mut self, value: &Value) -> io::Result<()> {
        match value {
            Value::Null => self.text.write_all(b"null"),
            Value::Float(number) if !number.get().is_finite() => {
                Ok(serde_json::to_writer(&mut self.text, &value.to_text())?)
            }
            Value::Integer(_) | Value::Decimal(_) | Value::Float(_) | Value::Boolean(_) => write!(self.text, "{value}"),
            _ => Ok(serde_json::to_writer(&mut self.text, &value.to_text())?),
        }
    }

    fn begin(&mut self, [opening, closing]: [u8; 2]) {
        self.text.push(opening);
        self.brackets.push((closing, false));
    }

    /// Starts a member, or an item.
    fn next(&mut self, name: Option<&str>, starts_line: bool) -> io::Result<()> {
        if self.brackets.last_mut().is_some_and(|(_, is_filled)| std::mem::replace(is_filled, true)) {
            self.text.push(b',');
        }
        self.line(starts_line);
        let Some(name) = name else { return Ok(()) };
        serde_json::to_writer(&mut self.text, name)?;
        self.text.write_all(if self.indent.is_some() { b": " } else { b":" })
    }

    fn end(&mut self, starts_line: bool) {
        if let Some((closing, is_filled)) = self.brackets.pop() {
            is_filled.then(|| self.line(starts_line));
            self.text.push(closing);
        }
    }

    fn line(&mut self, starts_line: bool) {
        if starts_line || self.indent.is_some() {
            self.text.push(b'\n');
            self.text.extend(std::iter::repeat_n(b' ', self.brackets.len() * self.indent.unwrap_or(0)));
        }
    }

    fn flush(&mut self, out: &mut Output) -> Result<(), Error> {
        out.write_all(&self.text)?;
        self.text.clear();
        Ok(())
    }
}

pub struct Document<'b> {
    printer: Printer<'b>,
    /// If not, the root is a list of records.
    has_named_records: bool,
    /// For each open element, the name of its open array.
    arrays: Vec<Option<&'b str>>,
    out: &'b mut Output,
}

impl<'b> Document<'b> {
    pub fn new(
        formatter: ValueFormatter<'b>,
        indent: Option<usize>,
        has_named_records: bool,
        out: &'b mut Output,
    ) -> Self {
        Self { printer: Printer::new(formatter, indent), has_named_records, arrays: Vec::new(), out }
    }

    fn next(&mut self, element: &Element<'b>) -> io::Result<()> {
        let Some(array) = self.arrays.last_mut().filter(|_| self.has_named_records) else {
            return self.printer.next(None, true);
        };
        if array.take_if(|name| *name != element.name).is_some() {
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

impl<'b> Sink<'b> for Document<'b> {
    fn open(&mut self, element: Element<'b>) -> Result<(), Error> {
        match (self.arrays.is_empty(), self.has_named_records) {
            (true, false) => self.printer.begin(*b"[]"),
            (true, true) => self.printer.start(&element)?,
            (false, _) => self.next(&element).and_then(|()| self.printer.start(&element))?,
        }
        self.arrays.push(None);
        Ok(())
    }

    fn add(&mut self, element: Element<'b>) -> Result<(), Error> {
        self.next(&element)?;
        self.printer.element(&element)?;
        self.printer.flush(self.out)
    }

    fn close(&mut self) -> Result<(), Error> {
        self.arrays.pop().flatten().inspect(|_| self.printer.end(true));
        self.printer.end(!self.has_named_records);
        self.printer.text.extend(self.arrays.is_empty().then_some(b'\n'));
        self.printer.flush(self.out)
    }
}

/// Each line is a whole document, with one record and all that stands around it.
pub struct Lines<'b> {
    printer: Printer<'b>,
    has_named_records: bool,
    open: Vec<Element<'b>>,
    out: &'b mut Output,
}

impl<'b> Lines<'b> {
    pub fn new(formatter: ValueFormatter<'b>, has_named_records: bool, out: &'b mut Output) -> Self {
        Self { printer: Printer::new(formatter, None), has_named_records, open: Vec::new(), out }
    }
}

impl<'b> Sink<'b> for Lines<'b> {
    fn open(&mut self, element: Element<'b>) -> Result<(), Error> {
        self.open.push(if self.open.is_empty() { Element::new("") } else { element });
        Ok(())
    }

    fn add(&mut self, element: Element<'b>) -> Result<(), Error> {
        if element.position.is_none() {
            return Ok(());
        }
        let wrap = |inner: Element<'b>, outer: &Element<'b>| {
            let mut outer = outer.clone();
            outer.children.push(Element { position: None, ..inner });
            outer
        };
        self.printer.element(&self.open.iter().rev().filter(|_| self.has_named_records).fold(element, wrap))?;
        self.printer.text.push(b'\n');
        self.printer.flush(self.out)
    }

    fn close(&mut self) -> Result<(), Error> {
        self.open.pop();
        Ok(())
    }
}
