//! Counts by name, of a size that no file can make grow without end.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const MAX_NAMES: usize = 1000;
const OTHERS: &str = "(others)";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally(pub BTreeMap<String, u64>);

impl Tally {
    /// Past [`MAX_NAMES`], further names are counted together.
    pub fn add(&mut self, name: &str, count: u64) {
        let name = if self.0.len() < MAX_NAMES || self.0.contains_key(name) { name } else { OTHERS };
        match self.0.get_mut(name) {
            Some(total) => *total += count,
            None => _ = self.0.insert(name.into(), count),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn merge(&mut self, other: &Self) {
        for (name, &count) in &other.0 {
            self.add(name, count);
        }
    }
}
