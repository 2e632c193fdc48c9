//! Names for tables and columns, from those in a file.

use std::collections::BTreeSet;

/// Leaves room within PostgreSQL's 63 bytes for `_id` and a number.
const MAX_NAME_BYTES: usize = 54;
pub const LEAST_SIMILARITY: f64 = 0.9;
/// Every table of PostgreSQL has these.
pub const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

/// As a key in TOML.
pub fn bare(name: &str) -> String {
    if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') { name.into() } else { quoted(name) }
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

/// A name that SQL takes without quotes.
pub fn snake(text: &str) -> String {
    let mut name = String::new();
    for (before, own) in
        [' '].into_iter().chain(text.chars()).zip(text.chars()).filter(|(_, own)| own.is_alphanumeric())
    {
        let starts_word = !before.is_alphanumeric() || (own.is_uppercase() && !before.is_uppercase());
        name.extend((starts_word && !name.is_empty()).then_some('_'));
        name.extend(own.to_lowercase());
    }
    let name = name.trim_matches('_');
    if name.starts_with(char::is_alphabetic) {
        name.into()
    } else {
        format!("field_{name}").trim_end_matches('_').into()
    }
}

pub fn unique(name: &str, taken: &mut BTreeSet<String>) -> String {
    // The end of a long name tells it from its neighbours.
    let name = name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..].trim_start_matches('_');
    let free = [name.to_owned()]
        .into_iter()
        .chain((2..).map(|number| format!("{name}_{number}")))
        .find(|own| !taken.contains(own))
        .unwrap_or_default();
    taken.insert(free.clone());
    free
}

pub fn similarity(column: &str, field: &str) -> f64 {
    match strsim::normalized_levenshtein(&column.replace('_', ""), &field.replace('_', "")) {
        score if score < LEAST_SIMILARITY && field.ends_with(&format!("_{column}")) => LEAST_SIMILARITY,
        score => score,
    }
}
