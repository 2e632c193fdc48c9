//! A Bloom filter of the parts of a page's keys, by which a search passes over most pages. It is a stored format.

use xxhash_rust::xxh3::xxh3_64;

use super::RecordHeader;
use crate::model::Value;

/// A part sets four bits of one 64-bit word. With so many to a word, about one page in 200 is read in vain.
const PARTS_PER_WORD: usize = 4;

pub fn build(records: &[RecordHeader]) -> Vec<u8> {
    let mut hashes = Vec::with_capacity(records.len());
    let mut previous: &[Value] = &[];
    for RecordHeader { key, .. } in records {
        let new_parts = key.iter().enumerate().filter(|(position, part)| previous.get(*position) != Some(part));
        hashes.extend(new_parts.map(|(_, part)| match part {
            Value::Integer(number) => xxh3_64(itoa::Buffer::new().format(*number).as_bytes()),
            other => xxh3_64(other.to_text().as_bytes()),
        }));
        previous = key;
    }
    let mut words = vec![0_u64; hashes.len().div_ceil(PARTS_PER_WORD)];
    for hash in hashes {
        let position = word_of(hash, words.len());
        words[position] |= bits_of(hash);
    }
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

/// False only if no key of the page has this part.
pub fn may_hold(filter: &[u8], part: &str) -> bool {
    let hash = xxh3_64(part.as_bytes());
    let (words, _) = filter.as_chunks::<8>();
    let word = words.get(word_of(hash, words.len())).map_or(0, |bytes| u64::from_le_bytes(*bytes));
    word & bits_of(hash) == bits_of(hash)
}

fn word_of(hash: u64, words: usize) -> usize {
    (((hash >> 32) * words as u64) >> 32) as usize
}

fn bits_of(hash: u64) -> u64 {
    (0..4).fold(0, |bits, part| bits | 1 << (hash >> (6 * part) & 63))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_holds_its_parts_and_few_others() {
        let header = |number: i64| RecordHeader {
            named_key: None,
            number: 0,
            position: None,
            table: 0,
            key: ["north".into(), Value::Integer(number)].into(),
            action: None,
        };
        let filter = build(&(0..500).map(header).collect::<Vec<_>>());
        let held =
            |numbers: std::ops::Range<i64>| numbers.filter(|number| may_hold(&filter, &number.to_string())).count();
        assert!(may_hold(&filter, "north") && !may_hold(&[], "north"));
        assert_eq!(held(0..500), 500);
        assert!(held(500..10_500) < 100);
    }
}
