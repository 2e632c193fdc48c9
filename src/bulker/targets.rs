//! The ids that a bulker's `ref`s have found, so that it seeks a target once however many records point at it.

use std::hash::Hash;

use foldhash::HashMap;
use smallvec::smallvec;
use xxhash_rust::xxh3::Xxh3Default;

use crate::descriptor::{Pipeline, Reference};
use crate::model::{Key, Value};
use crate::plan::Match;

/// What a table of 13 MB holds. Further targets are sought each time.
const CAPACITY: usize = 450_000;

/// By a 128-bit hash of the reference and its lookup key, which takes a third of their room.
#[derive(Default)]
pub struct TargetCache(HashMap<[u64; 2], i64>);

impl TargetCache {
    /// [`Match::None`] for what is not known. The table is read in a loop of its own, to wait for memory less often.
    pub fn find(&self, asked: &[(&Reference, &Key)]) -> impl Iterator<Item = Match> + use<> {
        let hashes: Vec<_> = asked
            .iter()
            .map(|(reference, lookup_key)| reference.is_ref().then(|| hash(reference, lookup_key)))
            .collect();
        let ids: Vec<_> = hashes.iter().map(|hash| self.0.get(hash.as_ref()?).copied()).collect();
        ids.into_iter().map(|id| id.map_or(Match::None, |id| Match::One(smallvec![Value::Integer(id)])))
    }

    /// Keeps only what cannot change before the pass ends.
    pub fn insert(&mut self, pipeline: &Pipeline, reference: &Reference, lookup_key: &[Value], found: &Match) {
        if let Match::One(identity) = found
            && let [Value::Integer(id), ..] = **identity
            && self.0.len() < CAPACITY
            && reference.is_ref()
            && pipeline.owns_target(reference, lookup_key)
        {
            self.0.insert(hash(reference, lookup_key), id);
        }
    }
}

fn hash(reference: &Reference, lookup_key: &[Value]) -> [u64; 2] {
    let mut hasher = Xxh3Default::new();
    (reference.index, lookup_key).hash(&mut hasher);
    let hash = hasher.digest128();
    [(hash >> 64) as u64, hash as u64]
}
