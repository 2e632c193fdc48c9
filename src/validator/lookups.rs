//! A validator's cache of the rows that its lookups found.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::common::DbResult;
use crate::model::Key;
use crate::plan::Match;

/// Past this many entries the cache starts anew, so that memory stays flat.
const CAPACITY: usize = 100_000;

/// Takes a reference's index and lookup keys, and gives a match for each.
pub type Finder<'a> = Box<dyn Fn(usize, &[Key]) -> DbResult<Vec<Match>> + 'a>;

pub struct Lookups<'a> {
    finder: Finder<'a>,
    cache: HashMap<(usize, Key), Match>,
    missed: BTreeMap<usize, Vec<Key>>,
    has_missed: bool,
}

impl<'a> Lookups<'a> {
    pub fn new(finder: Finder<'a>) -> Self {
        Self { finder, cache: HashMap::default(), missed: BTreeMap::new(), has_missed: false }
    }

    /// None if the answer has yet to be fetched.
    pub fn get(&mut self, reference: usize, lookup_key: &Key) -> Option<&Match> {
        let found = self.cache.get(&(reference, lookup_key.clone()));
        if found.is_none() {
            self.missed.entry(reference).or_default().push(lookup_key.clone());
            self.has_missed = true;
        }
        found
    }

    /// Whether [`Self::get`] has failed since the last call.
    pub fn take_missed(&mut self) -> bool {
        std::mem::take(&mut self.has_missed)
    }

    pub fn fetch_missed(&mut self) -> DbResult<()> {
        for (reference, mut lookup_keys) in std::mem::take(&mut self.missed) {
            lookup_keys.sort_unstable();
            lookup_keys.dedup();
            let matches = (self.finder)(reference, &lookup_keys)?;
            self.cache.extend(lookup_keys.into_iter().map(|lookup_key| (reference, lookup_key)).zip(matches));
        }
        Ok(())
    }

    pub fn trim(&mut self) {
        if self.cache.len() > CAPACITY {
            self.cache.clear();
        }
    }
}
