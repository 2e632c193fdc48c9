//! Which different texts a column takes for equal.

use std::cmp::Ordering;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Collation {
    #[default]
    Exact,
    /// It may pass over spaces at the end, and over how accents are composed.
    CaseSensitive,
    /// It also passes over case and accents.
    AccentInsensitive,
    /// It has rules of its own, such as those of a language.
    Other,
}

impl Collation {
    /// What a scratch database knows [`compare_without_accents`] as.
    pub const WITHOUT_ACCENTS: &str = "impex_without_accents";

    pub fn is_loose(self) -> bool {
        self != Self::Exact
    }

    pub fn ignores_case(self) -> bool {
        matches!(self, Self::AccentInsensitive | Self::Other)
    }

    /// Whether two texts of printable ASCII can be equal only if they differ in case, or in spaces at the end.
    pub fn tells_ascii_apart(self) -> bool {
        self != Self::Other
    }

    /// The nearest one of a dry run's scratch database.
    pub(super) fn on_scratch(self) -> &'static str {
        match self {
            Self::Exact => "BINARY",
            Self::CaseSensitive => "RTRIM",
            Self::AccentInsensitive => Self::WITHOUT_ACCENTS,
            Self::Other => "NOCASE",
        }
    }
}

pub(super) fn compare_without_accents(one: &str, other: &str) -> Ordering {
    let [one, other] = [one, other].map(|text| text.trim_end_matches(' '));
    if one.is_ascii() && other.is_ascii() {
        let [one, other] = [one, other].map(|text| text.bytes().map(|byte| byte.to_ascii_lowercase()));
        return one.cmp(other);
    }
    let [one, other] =
        [one, other].map(|text| text.nfd().filter(|&c| !is_combining_mark(c)).flat_map(char::to_lowercase));
    one.cmp(other)
}
