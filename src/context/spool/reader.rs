//! Merges a spool's segments.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::common::{Error, FileContext};
use crate::context::packed::{PackedRecords, RecordHead, RecordOrder};

/// The segments share this much for reading ahead.
const READ_AHEAD_BYTES: usize = 4 << 20;
const MIN_READ_BYTES: usize = 4 << 10;
/// A batch ends at this size, however few records it has.
const BATCH_BYTES: usize = 512 << 10;

pub struct Spool {
    pub order: RecordOrder,
    pub(super) storage: Storage,
    pub(super) segments: Vec<Segment>,
    pub(super) folder: PathBuf,
}

pub(super) enum Storage {
    Memory(Vec<u8>),
    File(File),
}

/// Records in the spool's order.
pub(super) struct Segment {
    pub bytes: Range<u64>,
    pub records: usize,
}

struct SegmentReader<'a> {
    storage: &'a Storage,
    unread: Range<u64>,
}

impl Spool {
    pub fn count(&self) -> u64 {
        self.segments.iter().map(|segment| segment.records as u64).sum()
    }

    /// Gives all records in their order, for as long as `each` asks for more.
    pub fn read(
        &self,
        batch_size: usize,
        mut each: impl FnMut(PackedRecords) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let mut merge = Merge::new(self).on_file("read from", &self.folder)?;
        let mut capacity = 0;
        while !merge.heads.is_empty() {
            let mut batch = PackedRecords::with_capacity(capacity);
            merge.fill(&mut batch, batch_size).on_file("read from", &self.folder)?;
            capacity = BATCH_BYTES.min(batch.size() + batch.size() / 8);
            if !each(batch)? {
                break;
            }
        }
        Ok(())
    }
}

struct Merge<'a> {
    /// For each segment its reader, and how many records follow its head.
    readers: Vec<(BufReader<SegmentReader<'a>>, usize)>,
    heads: BinaryHeap<SegmentHead>,
}

/// The next record of a segment. The one that comes first is the greatest.
struct SegmentHead {
    head: RecordHead,
    segment: usize,
    order: RecordOrder,
}

impl Ord for SegmentHead {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_key = match self.order {
            RecordOrder::Key => other.head.sort_key.cmp(&self.head.sort_key),
            RecordOrder::File => Ordering::Equal,
        };
        by_key.then(other.head.header.number.cmp(&self.head.header.number))
    }
}

impl PartialOrd for SegmentHead {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for SegmentHead {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for SegmentHead {}

impl<'a> Merge<'a> {
    fn new(Spool { storage, segments, order, .. }: &'a Spool) -> io::Result<Self> {
        let mut merge = Self { readers: Vec::new(), heads: BinaryHeap::new() };
        for Segment { bytes, records } in segments.iter().filter(|segment| segment.records > 0) {
            let share = MIN_READ_BYTES.max(READ_AHEAD_BYTES / segments.len()).min((bytes.end - bytes.start) as usize);
            let mut reader = BufReader::with_capacity(share, SegmentReader { storage, unread: bytes.clone() });
            let mut head = RecordHead::default();
            head.read(&mut reader)?;
            merge.heads.push(SegmentHead { head, segment: merge.readers.len(), order: *order });
            merge.readers.push((reader, records - 1));
        }
        Ok(merge)
    }

    fn fill(&mut self, batch: &mut PackedRecords, batch_size: usize) -> io::Result<()> {
        while batch.count() < batch_size && batch.size() < BATCH_BYTES {
            let Some(mut least) = self.heads.peek_mut() else { break };
            let SegmentHead { head, segment, .. } = &mut *least;
            let (reader, left) = &mut self.readers[*segment];
            batch.read_body(head, reader)?;
            if *left == 0 {
                PeekMut::pop(least);
            } else {
                *left -= 1;
                head.read(reader)?;
            }
        }
        Ok(())
    }
}

impl Read for SegmentReader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Range { start, end } = self.unread;
        let length = out.len().min((end - start) as usize);
        let count = match self.storage {
            Storage::Memory(bytes) => (&bytes[start as usize..]).read(&mut out[..length])?,
            Storage::File(file) => file.read_at(&mut out[..length], start)?,
        };
        self.unread.start += count as u64;
        Ok(count)
    }
}
