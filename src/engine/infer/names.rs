//! Names for tables and columns, from those in a file.

use std::collections::BTreeSet;

/// Leaves room within PostgreSQL's 63 bytes for `_id` and a number.
const MAX_NAME_BYTES: usize = 54;
pub const MIN_SIMILARITY: f64 = 0.9;
/// Every table of PostgreSQL has these.
pub const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

pub fn toml_key(name: &str) -> String {
    if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') { name.into() } else { quoted(name) }
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

/// A name that SQL takes without quotes.
pub fn snake(text: &str) -> String {
    let mut name = String::new();
    let mut previous = ' ';
    for c in text.chars() {
        if c.is_alphanumeric() {
            if !previous.is_alphanumeric() || (c.is_uppercase() && !previous.is_uppercase()) {
                name.push('_');
            }
            name.extend(c.to_lowercase());
        }
        previous = c;
    }
    match name.trim_matches('_') {
        "" => "field".into(),
        name if name.starts_with(char::is_alphabetic) => name.into(),
        name => format!("field_{name}"),
    }
}

pub fn unique(name: &str, taken: &mut BTreeSet<String>) -> String {
    // The end of a long name tells it from its neighbours.
    let name = name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..].trim_start_matches('_');
    let mut candidates = std::iter::once(name.to_owned()).chain((2..).map(|number| format!("{name}_{number}")));
    let free = candidates.find(|candidate| !taken.contains(candidate)).unwrap_or_default();
    taken.insert(free.clone());
    free
}

pub fn similarity(column: &str, field: &str) -> f64 {
    let score = strsim::normalized_levenshtein(&column.replace('_', ""), &field.replace('_', ""));
    if field.ends_with(&format!("_{column}")) { score.max(MIN_SIMILARITY) } else { score }
}
