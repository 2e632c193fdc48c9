//! A walk over TOML that knows lines, refuses unknown keys, and goes on after a mistake.

use std::cell::RefCell;

use toml::de::{DeTable, DeValue};

use crate::common::{Diagnostic, Keyword, suggest};

pub struct Document<'a> {
    text: &'a str,
    /// Their offsets.
    line_ends: Vec<usize>,
    diagnostics: RefCell<Vec<Diagnostic>>,
}

impl<'a> Document<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, line_ends: memchr::memchr_iter(b'\n', text.as_bytes()).collect(), diagnostics: RefCell::default() }
    }

    /// None after syntax errors, beyond which nothing can be trusted.
    pub fn parse(&self) -> Option<DeTable<'a>> {
        let (table, errors) = DeTable::parse_recoverable(self.text);
        for error in &errors {
            let line = self.line(error.span().map_or(0, |span| span.start));
            self.mistake(line, error.message().trim(), "correct the TOML syntax");
        }
        errors.is_empty().then(|| table.into_inner())
    }

    pub fn root(&'a self, table: &'a DeTable<'a>) -> Section<'a> {
        Section { document: self, table, line: 1, asked: RefCell::default() }
    }

    pub fn mistake(&self, line: usize, message: impl Into<String>, remedy: impl Into<String>) {
        self.diagnostics.borrow_mut().push(Diagnostic::new(line, message, remedy));
    }

    pub fn take_diagnostics(&self) -> Vec<Diagnostic> {
        self.diagnostics.take()
    }

    fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|&end| end < offset) + 1
    }
}

/// A TOML table. When it is dropped, the keys that nobody asked for are mistakes.
pub struct Section<'a> {
    document: &'a Document<'a>,
    table: &'a DeTable<'a>,
    pub line: usize,
    asked: RefCell<Vec<&'a str>>,
}

impl<'a> Section<'a> {
    pub fn get(&self, key: &'static str) -> Option<Entry<'a>> {
        self.asked.borrow_mut().push(key);
        self.all().find(|entry| entry.key == key)
    }

    pub fn require(&self, key: &'static str, remedy: &str) -> Option<Entry<'a>> {
        let entry = self.get(key);
        if entry.is_none() {
            self.document.mistake(self.line, format!("`{key}` is missing"), remedy);
        }
        entry
    }

    /// All entries of a table whose keys the user chooses.
    pub fn entries(&self) -> Vec<Entry<'a>> {
        self.asked.borrow_mut().extend(self.all().map(|entry| entry.key));
        self.all().collect()
    }

    pub fn text(&self, key: &'static str) -> Option<&'a str> {
        self.get(key)?.text()
    }

    pub fn flag(&self, key: &'static str) -> Option<bool> {
        let entry = self.get(key)?;
        entry.value.as_bool().or_else(|| entry.expected("true or false"))
    }

    pub fn word<W: Keyword>(&self, key: &'static str) -> Option<W> {
        self.get(key)?.choice(W::ALL)
    }

    /// Whether a key that takes one of two words has the first.
    pub fn either(&self, key: &'static str, words: [&'static str; 2]) -> Option<bool> {
        self.get(key)?.among(&words).map(|index| index == 0)
    }

    pub fn section(&self, key: &'static str) -> Option<Self> {
        self.get(key)?.section()
    }

    fn all(&self) -> impl Iterator<Item = Entry<'a>> {
        let document = self.document;
        self.table.iter().map(move |(key, value)| Entry {
            document,
            key: key.get_ref(),
            value: value.get_ref(),
            line: document.line(key.span().start),
        })
    }
}

impl Drop for Section<'_> {
    fn drop(&mut self) {
        let asked = self.asked.take();
        for entry in self.all().filter(|entry| !asked.contains(&entry.key)) {
            entry.mistake(format!("unknown key `{}`", entry.key), suggest(entry.key, asked.iter().copied()));
        }
    }
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    document: &'a Document<'a>,
    pub key: &'a str,
    pub value: &'a DeValue<'a>,
    pub line: usize,
}

impl<'a> Entry<'a> {
    pub fn mistake(&self, message: impl Into<String>, remedy: impl Into<String>) {
        self.document.mistake(self.line, message, remedy);
    }

    pub fn on_line(self, line: usize) -> Self {
        Self { line, ..self }
    }

    pub fn expected<T>(&self, what: &str) -> Option<T> {
        self.mistake(format!("`{}` cannot be this {}", self.key, self.value.type_str()), format!("give {what}"));
        None
    }

    pub fn text(&self) -> Option<&'a str> {
        self.value.as_str().or_else(|| self.expected("a text in quotes"))
    }

    /// One text, or a list of them.
    pub fn texts(&self) -> Vec<&'a str> {
        self.items().iter().filter_map(Self::text).collect()
    }

    /// An array's items, or else the value itself.
    pub fn items(&self) -> Vec<Self> {
        let item = |item: &'a toml::Spanned<DeValue<'a>>| Self {
            value: item.get_ref(),
            line: self.document.line(item.span().start),
            ..*self
        };
        self.value.as_array().map_or_else(|| vec![*self], |array| array.iter().map(item).collect())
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

    pub fn count(&self) -> Option<usize> {
        let number =
            self.value.as_integer().and_then(|number| usize::from_str_radix(number.as_str(), number.radix()).ok());
        number.filter(|&number| number > 0).or_else(|| self.expected("a whole number above zero"))
    }

    pub fn choice<W: Keyword>(&self, allowed: &[W]) -> Option<W> {
        self.among(&allowed.iter().map(|word| word.as_str()).collect::<Vec<_>>()).map(|index| allowed[index])
    }

    fn among(&self, words: &[&str]) -> Option<usize> {
        let text = self.text()?;
        let index = words.iter().position(|word| *word == text);
        if index.is_none() {
            self.mistake(format!("`{}` cannot be `{text}`", self.key), suggest(text, words.iter().copied()));
        }
        index
    }

    pub fn section(&self) -> Option<Section<'a>> {
        let table = self.value.as_table().or_else(|| self.expected("a table, as in { key = value }"))?;
        Some(Section { document: self.document, table, line: self.line, asked: RefCell::default() })
    }
}
