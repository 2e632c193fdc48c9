//! Guesses a key: few fields, with telling names, whose values no two records share.

use foldhash::HashSet;

use super::fields::Field;
use super::stats::RecordStats;
use super::words::{KeyRank, is_count, key_rank};
use crate::model::Kind;

const MAX_PARTS: usize = 5;
/// Longer values are prose, and too much for an index.
const MAX_LENGTH: usize = 200;

pub struct KeyGuess<'a> {
    /// In the fields' order.
    pub names: Vec<&'a str>,
    /// How many of the sampled records repeat it.
    pub repeats: usize,
}

/// None if the sampled records have none.
pub fn guess<'a>(fields: &[&'a Field<'_>], records: &RecordStats) -> Option<KeyGuess<'a>> {
    let mut candidates = fields.to_vec();
    candidates.retain(|field| field.stats.longest <= MAX_LENGTH && !field.stats.is_mixed);
    candidates.sort_by_key(|field| field.stats.exact_kind() == Kind::Decimal);
    let mut key = Vec::new();
    // For each record, of the key so far.
    let mut hashes = vec![0; records.sampled as usize];
    let mut distinct = 0;
    // Beside a row's product number, a name or a price that happens to differ makes no key.
    let mut is_product_key = false;
    while distinct < hashes.len() {
        // The first part has to be in every record. Reversed, so that the first of equals wins.
        let usable = candidates.iter().rev().map(|field| (field, rank_of(field))).filter(|(field, rank)| {
            (!key.is_empty() || field.stats.filled == records.root.count) && (!is_product_key || *rank > KeyRank::Prose)
        });
        let counts = usable.map(|(field, rank)| (field, rank, HashSet::from_iter(extend(&hashes, field)).len()));
        let gains = counts.filter(|&(.., count)| count > distinct && key.len() < MAX_PARTS);
        let is_product_number = |rank, count| rank == KeyRank::ProductNumber && 2 * count > hashes.len();
        let best = gains.max_by_key(|&(_, rank, count)| {
            let is_unique = count == hashes.len();
            let rank_among_unique = is_unique.then_some(rank.max(KeyRank::Unknown));
            (
                is_product_number(rank, count),
                rank > KeyRank::Measure,
                rank_among_unique,
                rank >= KeyRank::Reference,
                count,
            )
        });
        let Some((field, rank, count)) = best else { break };
        is_product_key |= key.is_empty() && records.at.is_none() && is_product_number(rank, count);
        hashes = extend(&hashes, field);
        distinct = count;
        key.push(field.name.as_str());
    }
    let names = fields.iter().map(|field| field.name.as_str()).filter(|name| key.contains(name)).collect();
    let repeats = hashes.len() - distinct;
    (repeats == 0 || is_product_key).then_some(KeyGuess { names, repeats })
}

fn rank_of(field: &Field<'_>) -> KeyRank {
    match key_rank(&field.name) {
        // Such as the currency of a price, or the quantity from which it holds.
        KeyRank::Measure if field.stats.written.has_non_number || is_count(&field.name) => KeyRank::Unknown,
        rank => rank,
    }
}

fn extend(hashes: &[u64], field: &Field<'_>) -> Vec<u64> {
    let mut extended: Vec<u64> = hashes.iter().map(|hash| hash.wrapping_mul(31)).collect();
    for &(record, hash) in &field.stats.sample {
        extended[record as usize] ^= hash;
    }
    extended
}
