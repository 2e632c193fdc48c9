//! What a run's records were like: why they were refused, what changed, and what the descriptor asks to have counted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::common::{MAX_NAMES, Tally};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Scorecard {
    /// Refused records, by the code of their first problem.
    pub rejects: Tally,
    /// Updates, by the field's label, or else by table and field.
    pub changes: Tally,
    /// The stored values that `update` has spared, by the same names.
    pub kept: Tally,
    pub counters: Tally,
    pub distributions: BTreeMap<String, Tally>,
    /// By field, the values that several rows have, each with the number of those rows.
    pub duplicates: BTreeMap<String, Tally>,
}

impl Scorecard {
    pub fn add(&mut self, other: &Self) {
        self.rejects.merge(&other.rejects);
        self.changes.merge(&other.changes);
        self.kept.merge(&other.kept);
        self.counters.merge(&other.counters);
        for (name, values) in &other.distributions {
            self.distributions.entry(name.clone()).or_default().merge(values);
        }
        for (name, Tally(values)) in &other.duplicates {
            let Tally(known) = self.duplicates.entry(name.clone()).or_default();
            for (value, &rows) in values {
                if known.len() < MAX_NAMES || known.contains_key(value) {
                    let highest = known.entry(value.clone()).or_default();
                    *highest = rows.max(*highest);
                }
            }
        }
    }

    /// Each part under its title.
    pub fn parts(&self) -> impl Iterator<Item = (String, &Tally)> {
        let fixed = [
            ("refused for", &self.rejects),
            ("changes of", &self.changes),
            ("kept in", &self.kept),
            ("counter", &self.counters),
        ];
        let fixed = fixed.into_iter().map(|(title, tally)| (title.to_owned(), tally));
        let distributions = self.distributions.iter().map(|(name, tally)| (format!("by {name}"), tally));
        let duplicates = self.duplicates.iter().map(|(name, tally)| (format!("duplicate {name}"), tally));
        fixed.chain(distributions).chain(duplicates)
    }
}
