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

#[derive(Debug, thiserror::Error)]
pub struct Diagnostics {
    pub origin: String,
    pub all: Vec<Diagnostic>,
}

impl Diagnostics {
    /// Fails if there are any, with them in the order of their lines.
    pub fn check(origin: &str, mut all: Vec<Diagnostic>) -> Result<(), Self> {
        all.sort();
        all.dedup();
        if all.is_empty() { Ok(()) } else { Err(Self { origin: origin.into(), all }) }
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.all.len();
        write!(f, "{count} mistake{} in {}", if count == 1 { "" } else { "s" }, self.origin)?;
        for Diagnostic { line, message, remedy } in &self.all {
            write!(f, "\n{}:{line}: {message}\n  help: {remedy}", self.origin)?;
        }
        Ok(())
    }
}
