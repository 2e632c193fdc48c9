//! A validator's cache of the rows that its lookups found.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::descriptor::{Missing, Reference};
use crate::problem::{Code, Level, Problem};
use crate::record::join;
use crate::store::StoreError;
use crate::value::{Key, Value};

/// Past this many entries the cache starts anew, so that memory stays flat.
const CAPACITY: usize = 100_000;

/// What a reference's `match` found.
#[derive(Clone, Debug)]
pub enum Match {
    None,
    /// The row's identity, then the columns that expressions read.
    One(Key),
    Several,
}

/// Takes a reference's index and probes, and gives a match for each.
pub type Finder<'a> = dyn Fn(usize, &[Key]) -> Result<Vec<Match>, StoreError> + Sync + 'a;

pub struct Lookups<'a> {
    finder: &'a Finder<'a>,
    cache: HashMap<(usize, Key), Match>,
    missed: BTreeMap<usize, Vec<Key>>,
    has_missed: bool,
}

impl<'a> Lookups<'a> {
    pub fn new(finder: &'a Finder<'a>) -> Self {
        Self { finder, cache: HashMap::default(), missed: BTreeMap::new(), has_missed: false }
    }

    /// None if the answer has yet to be fetched.
    pub fn get(&mut self, reference: usize, probe: &Key) -> Option<&Match> {
        let found = self.cache.get(&(reference, probe.clone()));
        if found.is_none() {
            self.missed.entry(reference).or_default().push(probe.clone());
            self.has_missed = true;
        }
        found
    }

    /// Whether [`Self::get`] has failed since the last call.
    pub fn take_missed(&mut self) -> bool {
        std::mem::take(&mut self.has_missed)
    }

    pub fn fetch_missed(&mut self) -> Result<(), StoreError> {
        for (reference, mut probes) in std::mem::take(&mut self.missed) {
            probes.sort_unstable();
            probes.dedup();
            let matches = (self.finder)(reference, &probes)?;
            self.cache.extend(probes.into_iter().map(|probe| (reference, probe)).zip(matches));
        }
        Ok(())
    }

    pub fn trim(&mut self) {
        if self.cache.len() > CAPACITY {
            self.cache.clear();
        }
    }
}

/// The problem of a reference that matches no row or several, unless its `missing` allows for that.
pub fn no_single_match(reference: &Reference, probe: &[Value], found: &Match) -> Option<Box<Problem>> {
    let (level, code, count, remedy) = match (found, reference.missing) {
        (Match::One(_), _) | (Match::None, Missing::Null | Missing::Create | Missing::Ignore) => return None,
        (Match::Several, _) => {
            (Level::Reject, Code::Ambiguous, "more than one row", "match on columns that are unique")
        }
        (_, Missing::Reject) => (Level::Reject, Code::NotFound, "no row", "correct the value, or load that row first"),
        (_, Missing::Unmapped) => {
            (Level::Unmapped, Code::NotFound, "no row", "add that row, then run the unmapped file")
        }
        (_, Missing::Report) => (Level::Unresolved, Code::Unresolved, "no row", "load it, then run --pass relations"),
    };
    let conditions = reference.matches.iter().zip(probe).map(|((column, _), value)| match value {
        Value::Null => format!("no {column}"),
        value => format!("{column} '{value}'"),
    });
    let reason =
        format!("{count} of `{}` has {}; {remedy}", reference.target, conditions.collect::<Vec<_>>().join(" and "));
    let from_file =
        reference.matches.iter().zip(probe).filter(|((_, spec), _)| spec.param.is_none()).map(|(_, value)| value);
    Some(Problem::new(code, reason).level(level).value(&join(from_file)))
}
