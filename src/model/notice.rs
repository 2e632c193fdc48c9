//! What a run has to say about a file apart from its records.

use serde::{Deserialize, Serialize};

/// A list in a message ends after so many names.
const MAX_LISTED: usize = 8;
const MIN_SIMILARITY: f64 = 0.75;
/// Shorter names lie within others by chance.
const MIN_CONTAINED_CHARS: usize = 4;

/// Words that suppliers exchange for each other.
const SYNONYMS: [&[&str]; 6] = [
    &["price", "amount", "cost", "preis", "prix"],
    &["name", "title", "label", "bezeichnung"],
    &["stock", "quantity", "qty", "inventory", "bestand", "menge"],
    &["brand", "manufacturer", "vendor", "maker", "marke", "hersteller"],
    &["ean", "gtin", "upc", "barcode"],
    &["sku", "article", "item", "artnr", "artikelnummer"],
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    /// The cause, then the remedy.
    pub text: String,
    /// Whether something was left out that may hold records.
    pub blocks_prune: bool,
}

impl Notice {
    pub fn new(file: &str, text: impl AsRef<str>) -> Self {
        Self { text: format!("{file}: {}", text.as_ref()), blocks_prune: false }
    }

    pub fn blocking_prune(self, blocks_prune: bool) -> Self {
        Self { blocks_prune, ..self }
    }
}

/// As in "`a`, `b` and 3 more".
pub fn list_names(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<String> = names.iter().take(MAX_LISTED).map(|name| format!("`{:.80}`", name.as_ref())).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Whether two names differ by little more than a typing error.
pub fn is_spelled_alike(a: &str, b: &str) -> bool {
    strsim::normalized_damerau_levenshtein(&letters(a), &letters(b)) >= MIN_SIMILARITY
}

/// Whether one name may be the other after a renaming.
pub fn may_mean_the_same(a: &str, b: &str) -> bool {
    let (a, b) = (letters(a), letters(b));
    let contains = |whole: &str, part: &str| part.chars().count() >= MIN_CONTAINED_CHARS && whole.contains(part);
    let are_synonyms = SYNONYMS.iter().any(|words| words.contains(&&*a) && words.contains(&&*b));
    are_synonyms || contains(&a, &b) || contains(&b, &a) || is_spelled_alike(&a, &b)
}

fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).take(80).flat_map(char::to_lowercase).collect()
}
