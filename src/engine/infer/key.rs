//! Guesses a key: few fields, with telling names, whose values no two records share.

use foldhash::HashSet;

use super::stats::NodeStats;
use crate::model::Kind;

const MAX_PARTS: usize = 5;
/// Longer values are prose, and too much for an index.
const MAX_LENGTH: usize = 200;
/// The likeliest first.
const WORDS: [&str; 10] = ["sku", "id", "aid", "pid", "code", "number", "no", "nr", "key", "handle"];

/// Whether a field's name says that it is a code, which stays text even if it has only digits.
pub fn is_code(name: &str) -> bool {
    rank(name) < WORDS.len()
        || name.split('_').any(|word| ["zip", "ean", "upc", "gtin", "isbn", "phone", "version"].contains(&word))
}

fn rank(name: &str) -> usize {
    WORDS.iter().position(|word| name.rsplit('_').next() == Some(word)).unwrap_or(WORDS.len())
}

/// The positions of its fields, if the sampled records have one.
pub fn find(fields: &[(&str, &NodeStats)], records: u64, sampled: u32) -> Option<Vec<usize>> {
    let mut candidates: Vec<usize> =
        (0..fields.len()).filter(|&field| fields[field].1.longest <= MAX_LENGTH && !fields[field].1.is_mixed).collect();
    candidates.sort_by_key(|&field| (rank(fields[field].0) == WORDS.len(), fields[field].1.kind() == Kind::Decimal));
    let (mut key, mut hashes, mut distinct) = (Vec::new(), vec![0_u64; sampled as usize], 0);
    while distinct < hashes.len() {
        let extended = |field: usize| {
            let mut all: Vec<u64> = hashes.iter().map(|hash| hash.wrapping_mul(31)).collect();
            fields[field].1.sample.iter().for_each(|&(record, hash)| all[record as usize] ^= hash);
            all
        };
        // The first part has to be in every record.
        let usable = candidates.iter().rev().filter(|&&field| !key.is_empty() || fields[field].1.filled == records);
        let counts: Vec<(usize, usize)> = usable
            .map(|&field| (extended(field).into_iter().collect::<HashSet<_>>().len(), field))
            .filter(|(count, _)| *count > distinct)
            .collect();
        let &(count, field) = counts
            .iter()
            .max_by_key(|(count, field)| (*count == hashes.len(), rank(fields[*field].0) < WORDS.len(), *count))
            .filter(|_| key.len() < MAX_PARTS)?;
        (hashes, distinct) = (extended(field), count);
        key.push(field);
    }
    key.sort_unstable();
    Some(key)
}
