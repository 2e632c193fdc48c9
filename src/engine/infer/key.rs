//! Guesses a key: few fields, with telling names, whose values no two records share.

use foldhash::HashSet;

use super::fields::Field;
use super::stats::RecordStats;
use crate::model::Kind;

const MAX_PARTS: usize = 5;
/// Longer values are prose, and too much for an index.
const MAX_LENGTH: usize = 200;
const KEY_WORDS: [&str; 10] = ["sku", "id", "aid", "pid", "code", "number", "no", "nr", "key", "handle"];
const CODE_WORDS: [&str; 7] = ["zip", "ean", "upc", "gtin", "isbn", "phone", "version"];

/// Whether a field's name says that it is a code, which stays text even if it has only digits.
pub fn is_code(name: &str) -> bool {
    is_key_name(name) || name.split('_').any(|word| CODE_WORDS.contains(&word))
}

fn is_key_name(name: &str) -> bool {
    name.rsplit('_').next().is_some_and(|word| KEY_WORDS.contains(&word))
}

/// The names of its fields in their order, if the sampled records have one.
pub fn guess<'a>(fields: &[&'a Field<'_>], records: &RecordStats) -> Option<Vec<&'a str>> {
    let mut candidates = fields.to_vec();
    candidates.retain(|field| field.stats.longest <= MAX_LENGTH && !field.stats.is_mixed);
    candidates.sort_by_key(|field| (!is_key_name(&field.name), field.stats.kind() == Kind::Decimal));
    let mut key = Vec::new();
    // For each record, of the key so far.
    let mut hashes = vec![0; records.sampled as usize];
    let mut distinct = 0;
    while distinct < hashes.len() {
        // The first part has to be in every record. Reversed, so that the first of equals wins.
        let usable =
            candidates.iter().rev().filter(|field| !key.is_empty() || field.stats.filled == records.root.count);
        let counts = usable.map(|field| (field, HashSet::from_iter(extend(&hashes, field)).len()));
        let gains = counts.filter(|&(_, count)| count > distinct && key.len() < MAX_PARTS);
        let (field, count) =
            gains.max_by_key(|&(field, count)| (count == hashes.len(), is_key_name(&field.name), count))?;
        hashes = extend(&hashes, field);
        distinct = count;
        key.push(field.name.as_str());
    }
    Some(fields.iter().map(|field| field.name.as_str()).filter(|name| key.contains(name)).collect())
}

fn extend(hashes: &[u64], field: &Field<'_>) -> Vec<u64> {
    let mut extended: Vec<u64> = hashes.iter().map(|hash| hash.wrapping_mul(31)).collect();
    for &(record, hash) in &field.stats.sample {
        extended[record as usize] ^= hash;
    }
    extended
}
