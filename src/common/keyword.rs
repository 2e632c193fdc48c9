//! Enums whose variants are spelled the same in descriptors, messages, JSON and the ledger.

use strum::VariantArray;

/// Any enum that derives strum's `IntoStaticStr` and `VariantArray`.
pub trait Keyword: Copy + VariantArray + Into<&'static str> {
    const ALL: &'static [Self] = Self::VARIANTS;

    fn as_str(self) -> &'static str {
        self.into()
    }

    /// In any letter case.
    fn from_keyword(text: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|variant| variant.as_str().eq_ignore_ascii_case(text))
    }

    /// All keywords, for a message.
    fn choices() -> String {
        Self::ALL.iter().map(|variant| variant.as_str()).collect::<Vec<_>>().join(", ")
    }
}

impl<T: Copy + VariantArray + Into<&'static str>> Keyword for T {}
