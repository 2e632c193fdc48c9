//! `--max-prune`

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How much a run may prune. If more would go, it prunes nothing and fails.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PruneLimit {
    /// In all tables together.
    Records(u64),
    /// Of the records that each table had in the scope before the run.
    Percent(f64),
}

impl FromStr for PruneLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let limit = match text.strip_suffix('%') {
            Some(share) => share.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share)).map(Self::Percent),
            None => text.parse().ok().map(Self::Records),
        };
        limit.ok_or("give a number of records, as in 500, or a share up to 100%")
    }
}

impl fmt::Display for PruneLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Records(count) => count.fmt(f),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}
