//! Finds the keys that come twice in a pass. Their hashes go to disk in buckets, so that memory stays flat.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::common::{Error, FileContext};

const BUCKETS: usize = 256;
const MAX_BUFFERED_BYTES: usize = 1 << 20;
const ENTRY_BYTES: usize = size_of::<u128>();
const MAX_EXAMPLES: usize = 3;

/// Where a record starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub file: u16,
    pub line: u32,
}

#[derive(Clone, Copy)]
pub struct LoggedKey {
    pub hash: u64,
    pub place: Place,
    /// A digest of the values, where records that agree in them may share a key.
    pub values: Option<u16>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct RepeatedKeys {
    /// The records whose key another one has had.
    pub count: u64,
    /// The first pairs of records with one key.
    pub examples: Vec<[Place; 2]>,
}

pub struct KeyLog {
    temp: PathBuf,
    buckets: Mutex<Buckets>,
}

struct Buckets {
    buffered: Vec<Vec<u8>>,
    buffered_bytes: usize,
    file: Option<File>,
    file_bytes: u64,
    /// For each bucket, its parts of the file.
    spilled: Vec<Vec<Range<u64>>>,
}

impl KeyLog {
    pub fn new(temp: PathBuf) -> Self {
        let (buffered, spilled) = (vec![Vec::new(); BUCKETS], vec![Vec::new(); BUCKETS]);
        Self { temp, buckets: Buckets { buffered, buffered_bytes: 0, file: None, file_bytes: 0, spilled }.into() }
    }

    pub fn add(&self, keys: impl Iterator<Item = LoggedKey>) -> Result<(), Error> {
        let mut buckets = self.buckets.lock();
        for key in keys {
            buckets.buffered[(key.hash >> 56) as usize].extend(key.to_bytes());
            buckets.buffered_bytes += ENTRY_BYTES;
        }
        if buckets.buffered_bytes < MAX_BUFFERED_BYTES {
            return Ok(());
        }
        let file = match buckets.file.take() {
            Some(file) => Ok(file),
            None => fs::create_dir_all(&self.temp).and_then(|()| tempfile::tempfile_in(&self.temp)),
        };
        file.and_then(|file| buckets.spill(file)).on_file("write into", &self.temp)
    }

    pub fn into_repeats(self) -> Result<RepeatedKeys, Error> {
        let Buckets { buffered, file, spilled, .. } = self.buckets.into_inner();
        let mut repeats = RepeatedKeys::default();
        let mut seen: HashMap<u64, LoggedKey> = HashMap::default();
        let mut bytes = Vec::new();
        for (buffered, ranges) in buffered.iter().zip(spilled) {
            bytes.clear();
            for (file, range) in file.iter().cycle().zip(ranges) {
                let start = bytes.len();
                bytes.resize(start + (range.end - range.start) as usize, 0);
                file.read_exact_at(&mut bytes[start..], range.start).on_file("read from", &self.temp)?;
            }
            bytes.extend(buffered);
            seen.clear();
            for key in bytes.as_chunks().0.iter().map(LoggedKey::from_bytes) {
                let earlier = seen.insert(key.hash, key);
                if let Some(earlier) = earlier.filter(|earlier| key.values.is_none() || earlier.values != key.values) {
                    repeats.count += 1;
                    repeats.add_example([earlier.place.min(key.place), earlier.place.max(key.place)]);
                }
            }
        }
        Ok(repeats)
    }
}

impl Buckets {
    fn spill(&mut self, mut file: File) -> io::Result<()> {
        file.write_all(&self.buffered.concat())?;
        for (buffered, spilled) in self.buffered.iter_mut().zip(&mut self.spilled) {
            spilled.push(self.file_bytes..self.file_bytes + buffered.len() as u64);
            self.file_bytes += buffered.len() as u64;
            buffered.clear();
        }
        self.buffered_bytes = 0;
        self.file = Some(file);
        Ok(())
    }
}

impl LoggedKey {
    fn to_bytes(self) -> [u8; ENTRY_BYTES] {
        let Self { hash, place: Place { file, line }, values } = self;
        let values = values.map_or(0, |digest| u64::from(digest.max(1)));
        let rest = u64::from(file) << 48 | u64::from(line) << 16 | values;
        (u128::from(hash) << 64 | u128::from(rest)).to_le_bytes()
    }

    fn from_bytes(bytes: &[u8; ENTRY_BYTES]) -> Self {
        let bits = u128::from_le_bytes(*bytes);
        let place = Place { file: (bits >> 48) as u16, line: (bits >> 16) as u32 };
        Self { hash: (bits >> 64) as u64, place, values: Some(bits as u16).filter(|&digest| digest != 0) }
    }
}

impl RepeatedKeys {
    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        for example in other.examples {
            self.add_example(example);
        }
    }

    fn add_example(&mut self, example: [Place; 2]) {
        self.examples.push(example);
        self.examples.sort_unstable();
        self.examples.truncate(MAX_EXAMPLES);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_again_after_it_went_to_disk() {
        let temp = tempfile::tempdir().unwrap();
        let log = KeyLog::new(temp.path().into());
        let key = |number: u32, line| LoggedKey {
            hash: u64::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15),
            place: Place { file: 1, line },
            values: None,
        };
        let count = (MAX_BUFFERED_BYTES / ENTRY_BYTES) as u32;
        log.add((0..count).map(|number| key(number, number))).unwrap();
        assert!(log.buckets.lock().file.is_some());
        log.add([key(7, count)].into_iter()).unwrap();
        let repeats = log.into_repeats().unwrap();
        assert_eq!((repeats.count, repeats.examples), (1, vec![[key(7, 7).place, key(7, count).place]]));
    }
}
