//! Shows a decimal column's values with equally many places, as in 29.00 beside 39.95.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

/// A table's name, and a field's.
type Column = (String, String);

/// `changes` is a list of records' changes.
pub fn align_decimals(changes: &mut Json, decimals: &BTreeSet<Column>) {
    let mut by_column: BTreeMap<Column, Vec<&mut String>> = BTreeMap::new();
    let records = changes.as_array_mut().into_iter().flatten();
    for row in records.filter_map(|record| record["rows"].as_array_mut()).flatten() {
        let table = row["table"].as_str().unwrap_or_default().to_owned();
        for (field, cell) in row["fields"].as_object_mut().into_iter().flatten() {
            let column = (table.clone(), field.clone());
            let Some(cell) = cell.as_object_mut().filter(|_| decimals.contains(&column)) else { continue };
            let texts =
                cell.values_mut().filter_map(|value| if let Json::String(text) = value { Some(text) } else { None });
            by_column.entry(column).or_default().extend(texts.filter(|text| is_plain_number(text)));
        }
    }
    for texts in by_column.into_values() {
        let most = texts.iter().map(|text| places(text)).max().unwrap_or(0);
        for text in texts.into_iter().filter(|text| places(text) < most) {
            let point = if text.contains('.') { "" } else { "." };
            *text = format!("{text}{point}{}", "0".repeat(most - places(text)));
        }
    }
}

fn is_plain_number(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-'))
}

fn places(number: &str) -> usize {
    number.split_once('.').map_or(0, |(_, fraction)| fraction.len())
}
