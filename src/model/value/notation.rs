//! What is known about how a value was written, and about the other numbers of its file.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy)]
pub enum Notation<'a> {
    /// By a program, as a number in JSON or a date in a workbook is.
    Plain,
    /// By a person.
    Written,
    /// By a person, in a file whose other numbers may put this one in doubt.
    InFile(&'a dyn NumberStyle),
}

/// How a file writes its numbers. The first call of each method may read the whole file.
pub trait NumberStyle: Sync {
    /// Whether `1.250` may be 1250.
    fn may_group_with_dots(&self) -> bool;

    /// Whether some field has amounts in different currencies.
    fn mixes_currencies(&self) -> bool;
}

/// The answers of a [`NumberStyle`], for a worker that has no file to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum NumberDoubts {
    #[default]
    None,
    Dots,
    Currencies,
    Both,
}

impl NumberDoubts {
    pub fn new(dots: bool, currencies: bool) -> Self {
        match (dots, currencies) {
            (false, false) => Self::None,
            (true, false) => Self::Dots,
            (false, true) => Self::Currencies,
            (true, true) => Self::Both,
        }
    }

    pub fn as_static(self) -> &'static Self {
        match self {
            Self::None => &Self::None,
            Self::Dots => &Self::Dots,
            Self::Currencies => &Self::Currencies,
            Self::Both => &Self::Both,
        }
    }
}

impl NumberStyle for NumberDoubts {
    fn may_group_with_dots(&self) -> bool {
        matches!(self, Self::Dots | Self::Both)
    }

    fn mixes_currencies(&self) -> bool {
        matches!(self, Self::Currencies | Self::Both)
    }
}
