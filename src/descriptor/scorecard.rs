//! What a table adds to a run's scorecard.

use super::Field;
use super::document::Section;
use super::field::field_list;
use super::spec::SpecReader;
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

impl ScorecardSpec {
    pub(super) fn read(section: &Section<'_>, fields: &[Field], reader: &mut SpecReader<'_>) -> Self {
        let mut counters = Vec::new();
        for entry in section.section("counters").entries() {
            let counter = if entry.value.is_table() {
                changes(&entry.long_form(), fields)
            } else {
                reader.expression(&entry).map(Counter::Rows)
            };
            let Some(counter) = counter else { continue };
            counters.push((entry.key.to_owned(), counter));
        }
        let distributions = field_list(section.get("distributions"), fields);
        Self { counters, distributions, duplicates: field_list(section.get("duplicates"), fields) }
    }
}

fn changes(section: &Section<'_>, fields: &[Field]) -> Option<Counter> {
    let from = section.get("from");
    let to = section.get("to");
    let field = *field_list(section.require("field", "name the field whose changes are counted"), fields).first()?;
    let [from, to] = [from, to].map(|entry| entry?.constant(fields[field].spec.kind));
    Some(Counter::Changes { field, from, to })
}
