//! A walk over TOML that knows lines, refuses unknown keys, and goes on after an error.

use std::cell::RefCell;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::extends::overlay;
use crate::common::{Diagnostic, Keyword, suggest};
use crate::model::expression::{Expression, Input, Purpose, Variable};
use crate::model::{Kind, Value};

/// A descriptor's text, followed by those that it extends. Offsets and lines count through all of them.
pub struct Document {
    /// Each after as many spaces as the earlier ones have bytes.
    parts: Vec<String>,
    /// In bytes.
    line_ends: Vec<usize>,
    diagnostics: RefCell<Vec<Diagnostic>>,
}

impl Document {
    pub fn new<'t>(texts: impl IntoIterator<Item = &'t str>) -> Self {
        let mut document = Self { parts: Vec::new(), line_ends: Vec::new(), diagnostics: RefCell::default() };
        for text in texts {
            let start = document.line_ends.last().map_or(0, |end| end + 1);
            let part = " ".repeat(start) + text;
            document.line_ends.extend(memchr::memchr_iter(b'\n', part.as_bytes()).chain([part.len()]));
            document.parts.push(part);
        }
        document
    }

    pub fn last_part(&self) -> &str {
        self.parts.last().map_or("", String::as_str)
    }

    pub fn lines_before_parts(&self) -> impl Iterator<Item = usize> {
        std::iter::once(0).chain(self.parts.iter().map(|part| self.line(part.len())))
    }

    /// None after syntax errors, beyond which nothing can be trusted.
    pub fn parse(&self) -> Option<DeTable<'_>> {
        let tables: Option<Vec<_>> = self.parts.iter().map(|part| self.parse_part(part)).collect();
        tables?.into_iter().rev().reduce(overlay)
    }

    fn parse_part<'a>(&self, text: &'a str) -> Option<DeTable<'a>> {
        let (table, errors) = DeTable::parse_recoverable(text);
        for error in &errors {
            let line = self.line(error.span().map_or(0, |span| span.start));
            self.report(line, error.message().trim(), "correct the TOML syntax");
        }
        errors.is_empty().then(|| table.into_inner())
    }

    pub fn section<'a>(&'a self, table: Option<&'a DeTable<'a>>, line: usize) -> Section<'a> {
        Section { document: self, table, line, known_keys: RefCell::default() }
    }

    pub fn report(&self, line: usize, message: impl Into<String>, remedy: impl Into<String>) {
        self.diagnostics.borrow_mut().push(Diagnostic::new(line, message, remedy));
    }

    pub fn take_diagnostics(&self) -> Vec<Diagnostic> {
        self.diagnostics.take()
    }

    pub fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|&end| end < offset) + 1
    }
}

/// A TOML table. When it is dropped, it reports the keys that nobody asked for.
pub struct Section<'a> {
    document: &'a Document,
    /// None reads as an empty table.
    table: Option<&'a DeTable<'a>>,
    line: usize,
    known_keys: RefCell<Vec<&'a str>>,
}

impl<'a> Section<'a> {
    pub fn get(&self, key: &'static str) -> Option<Entry<'a>> {
        let mut known = self.known_keys.borrow_mut();
        if !known.contains(&key) {
            known.push(key);
        }
        self.all().find(|entry| entry.key == key)
    }

    pub fn require(&self, key: &'static str, remedy: &str) -> Option<Entry<'a>> {
        let entry = self.get(key);
        if entry.is_none() {
            self.document.report(self.line, format!("`{key}` is missing"), remedy);
        }
        entry
    }

    /// All entries of a table whose keys the user chooses.
    pub fn entries(&self) -> Vec<Entry<'a>> {
        self.known_keys.borrow_mut().extend(self.all().map(|entry| entry.key));
        self.all().collect()
    }

    pub fn text(&self, key: &'static str) -> Option<&'a str> {
        self.get(key)?.text()
    }

    pub fn strings(&self, key: &'static str) -> Vec<String> {
        self.get(key).iter().flat_map(Entry::strings).collect()
    }

    pub fn items(&self, key: &'static str) -> Vec<Entry<'a>> {
        self.get(key).iter().flat_map(Entry::items).collect()
    }

    pub fn flag(&self, key: &'static str) -> Option<bool> {
        self.get(key)?.flag()
    }

    pub fn one_of(&self, key: &'static str, words: &[&str]) -> Option<&'a str> {
        self.get(key)?.one_of(words)
    }

    pub fn keyword<K: Keyword>(&self, key: &'static str) -> Option<K> {
        self.keyword_among(key, K::ALL)
    }

    pub fn keyword_among<K: Keyword>(&self, key: &'static str, allowed: &[K]) -> Option<K> {
        let words: Vec<&str> = allowed.iter().map(|keyword| keyword.as_str()).collect();
        K::from_keyword(self.one_of(key, &words)?)
    }

    /// Empty if it is not given.
    pub fn section(&self, key: &'static str) -> Self {
        let given = self.get(key).and_then(|entry| entry.section());
        given.unwrap_or_else(|| self.document.section(None, self.line))
    }

    fn all(&self) -> impl Iterator<Item = Entry<'a>> {
        let document = self.document;
        self.table.into_iter().flatten().map(move |(key, value)| {
            let line = document.line(key.span().start);
            Entry { document, key: key.get_ref(), value: value.get_ref(), line }
        })
    }
}

impl Drop for Section<'_> {
    fn drop(&mut self) {
        let known = self.known_keys.take();
        for entry in self.all().filter(|entry| !known.contains(&entry.key)) {
            entry.report(format!("unknown key `{}`", entry.key), suggest(entry.key, known.iter().copied()));
        }
    }
}

/// A key with its value. A getter that finds another type reports that, and gives None.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    document: &'a Document,
    pub key: &'a str,
    pub value: &'a DeValue<'a>,
    pub line: usize,
}

impl<'a> Entry<'a> {
    pub fn report(&self, message: impl Into<String>, remedy: impl Into<String>) {
        self.document.report(self.line, message, remedy);
    }

    pub fn on_line(self, line: usize) -> Self {
        Self { line, ..self }
    }

    pub fn named(self, key: &'a str) -> Self {
        Self { key, ..self }
    }

    pub fn expected<T>(&self, what: &str) -> Option<T> {
        self.report(format!("`{}` cannot be this {}", self.key, self.value.type_str()), format!("give {what}"));
        None
    }

    pub fn text(&self) -> Option<&'a str> {
        self.value.as_str().or_else(|| self.expected("a text in quotes"))
    }

    pub fn flag(&self) -> Option<bool> {
        self.value.as_bool().or_else(|| self.expected("true or false"))
    }

    /// One text, or a list of them.
    pub fn texts(&self) -> Vec<&'a str> {
        self.items().iter().filter_map(Self::text).collect()
    }

    pub fn strings(&self) -> Vec<String> {
        self.texts().into_iter().map(String::from).collect()
    }

    /// An array's items, or else the value itself.
    pub fn items(&self) -> Vec<Self> {
        let Some(array) = self.value.as_array() else { return vec![*self] };
        let line = |item: &Spanned<_>| self.document.line(item.span().start);
        array.iter().map(|item| Self { value: item.get_ref(), line: line(item), ..*self }).collect()
    }

    /// Any single value, as a file would spell it.
    pub fn scalar(&self) -> Option<String> {
        match self.value {
            DeValue::String(text) => Some(text.to_string()),
            DeValue::Integer(number) => match i64::from_str_radix(number.as_str(), number.radix()) {
                Ok(number) => Some(number.to_string()),
                Err(_) => self.expected("a smaller number"),
            },
            DeValue::Float(number) => Some(number.as_str().into()),
            DeValue::Boolean(flag) => Some(flag.to_string()),
            DeValue::Datetime(time) => Some(time.to_string()),
            DeValue::Array(_) | DeValue::Table(_) => self.expected("a single value"),
        }
    }

    pub fn constant(&self, kind: Kind) -> Option<Value> {
        let parsed = kind.parse_constant(&self.scalar()?);
        if let Err(error) = &parsed {
            self.report(format!("`{}` is not of the type {kind}", self.key), error.to_string());
        }
        parsed.ok()
    }

    pub fn compile(
        &self,
        text: &str,
        purpose: Purpose,
        bind: impl FnMut(&Variable) -> Option<Input>,
    ) -> Option<Expression> {
        let compiled = Expression::compile(text, purpose, bind);
        if let Err(error) = &compiled {
            self.report(format!("`{}`: {error}", self.key), "correct the expression");
        }
        compiled.ok()
    }

    pub fn count(&self) -> Option<usize> {
        let integer = self.value.as_integer();
        let count = integer.and_then(|number| usize::from_str_radix(number.as_str(), number.radix()).ok());
        count.filter(|&count| count > 0).or_else(|| self.expected("a whole number above zero"))
    }

    pub fn one_of(&self, words: &[&str]) -> Option<&'a str> {
        let text = self.text()?;
        if !words.contains(&text) {
            self.report(format!("`{}` cannot be `{text}`", self.key), suggest(text, words.iter().copied()));
            return None;
        }
        Some(text)
    }

    pub fn section(&self) -> Option<Section<'a>> {
        if self.value.is_table() { Some(self.long_form()) } else { self.expected("a table, as in { key = value }") }
    }

    pub fn entries(&self) -> Option<Vec<Self>> {
        Some(self.section()?.entries())
    }

    /// The keys of `name = { … }`. There are none in the short form, `name = value`.
    pub fn long_form(&self) -> Section<'a> {
        self.document.section(self.value.as_table(), self.line)
    }

    /// Looks at one key of the long form, and reports nothing.
    pub fn peek(&self, key: &str) -> Option<&'a DeValue<'a>> {
        self.value.get(key).map(Spanned::get_ref)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_unknown_key_is_offered_each_known_one_once() {
        let document = super::Document::new(["no_such_key = 1"]);
        let table = document.parse();
        let section = document.section(table.as_ref(), 1);
        for key in ["parent", "at", "parent"] {
            section.get(key);
        }
        drop(section);
        assert_eq!(document.take_diagnostics()[0].remedy, "use one of: parent, at");
    }
}
