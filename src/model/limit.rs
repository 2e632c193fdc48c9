//! The limit of `--max-prune` and of a guard.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A number of records, or a share of them. A run that would prune more prunes nothing, and fails.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RecordLimit {
    /// In all tables together.
    Records(u64),
    /// When pruning, of the records that each table had in the scope before the run.
    Percent(f64),
}

impl RecordLimit {
    /// How a count stands to it. A share is one of `whole`.
    pub(crate) fn compare(self, count: u64, whole: u64) -> Ordering {
        match self {
            Self::Records(limit) => count.cmp(&limit),
            Self::Percent(limit) => (count as f64 * 100.0).total_cmp(&(whole as f64 * limit.abs())),
        }
    }

    pub(crate) fn is_share(self) -> bool {
        matches!(self, Self::Percent(_))
    }
}

impl FromStr for RecordLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let limit = match text.strip_suffix('%') {
            Some(share) => share.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share)).map(Self::Percent),
            None => text.parse().ok().map(Self::Records),
        };
        limit.ok_or("give a number of records, as in 500, or a share up to 100%")
    }
}

impl fmt::Display for RecordLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Records(count) => count.fmt(f),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}
