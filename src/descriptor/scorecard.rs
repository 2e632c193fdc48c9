//! What a table adds to a run's scorecard.

use super::Field;
use super::document::{Entry, Section};
use super::params::constant;
use super::table::field_list;
use crate::model::Value;
use crate::model::expression::Expression;

#[derive(Clone, Debug, Default)]
pub struct ScorecardSpec {
    pub counters: Vec<(String, Counter)>,
    /// The fields whose values are counted.
    pub distributions: Vec<usize>,
    /// The fields whose values should be in one row only.
    pub duplicates: Vec<usize>,
}

#[derive(Clone, Debug)]
pub enum Counter {
    /// The loaded rows for which this holds.
    Rows(Expression),
    /// The updates of a field, perhaps only from or to some value.
    Changes { field: usize, from: Option<Value>, to: Option<Value> },
}

pub(super) fn read(
    section: &Section<'_>,
    fields: &[Field],
    mut compile: impl FnMut(&Entry<'_>) -> Option<Expression>,
) -> ScorecardSpec {
    let counter = |entry: &Entry<'_>| {
        let counter =
            if entry.value.is_table() { changes(&entry.section()?, fields) } else { compile(entry).map(Counter::Rows) };
        Some((entry.key.to_owned(), counter?))
    };
    ScorecardSpec {
        counters: section
            .section("counters")
            .map(|counters| counters.entries())
            .unwrap_or_default()
            .iter()
            .filter_map(counter)
            .collect(),
        distributions: field_list(section.get("distributions"), fields),
        duplicates: field_list(section.get("duplicates"), fields),
    }
}

fn changes(section: &Section<'_>, fields: &[Field]) -> Option<Counter> {
    let (from, to) = (section.get("from"), section.get("to"));
    let field = *field_list(section.require("field", "name the field whose changes are counted"), fields).first()?;
    let [from, to] = [from, to].map(|entry| constant(&entry?, fields[field].spec.kind));
    Some(Counter::Changes { field, from, to })
}
