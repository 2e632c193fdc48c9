//! What is wrong with a descriptor: each diagnostic has its line and its remedy.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    pub line: usize,
    pub message: String,
    pub remedy: String,
}

impl Diagnostic {
    pub fn new(line: usize, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { line, message: message.into(), remedy: remedy.into() }
    }
}

/// A descriptor's file, and those that it extends. Lines are numbered through all of them.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub name: String,
    /// Each with the number of lines before it.
    pub bases: Vec<(String, usize)>,
}

impl Origin {
    /// As in `shop.toml:12`.
    pub fn locate(&self, line: usize) -> String {
        let (file, own_line) = self.file_of(line);
        format!("{file}:{own_line}")
    }

    /// With the line's number in that file.
    pub fn file_of(&self, line: usize) -> (&str, usize) {
        let base = self.bases.iter().rfind(|(_, before)| line > *before);
        base.map_or((&self.name, line), |(base, before)| (base, line - before))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[derive(Debug, thiserror::Error)]
pub struct Diagnostics {
    pub origin: Origin,
    pub all: Vec<Diagnostic>,
}

impl Diagnostics {
    /// Fails if there are any, with them in the order of their lines.
    pub fn check(origin: &Origin, mut all: Vec<Diagnostic>) -> Result<(), Self> {
        all.sort();
        all.dedup();
        if all.is_empty() { Ok(()) } else { Err(Self { origin: origin.clone(), all }) }
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.all.len();
        write!(f, "{count} mistake{} in {}", if count == 1 { "" } else { "s" }, self.origin)?;
        for Diagnostic { line, message, remedy } in &self.all {
            write!(f, "\n{}: {message}\n  help: {remedy}", self.origin.locate(*line))?;
        }
        Ok(())
    }
}
