//! The mistakes in a descriptor, each with its line and its remedy.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mistake {
    pub line: usize,
    pub message: String,
    pub remedy: String,
}

impl Mistake {
    pub fn new(line: usize, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { line, message: message.into(), remedy: remedy.into() }
    }
}

#[derive(Debug, thiserror::Error)]
pub struct Mistakes {
    pub origin: String,
    pub all: Vec<Mistake>,
}

impl Mistakes {
    pub fn check(origin: &str, mut all: Vec<Mistake>) -> Result<(), Self> {
        all.sort();
        all.dedup();
        if all.is_empty() { Ok(()) } else { Err(Self { origin: origin.into(), all }) }
    }
}

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.all.len();
        write!(f, "{count} mistake{} in {}", if count == 1 { "" } else { "s" }, self.origin)?;
        let write = |Mistake { line, message, remedy }: &Mistake| {
            write!(f, "\n{}:{line}: {message}\n  help: {remedy}", self.origin)
        };
        self.all.iter().try_for_each(write)
    }
}
