//! Sorts records into segments, and writes those to the spool's file.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::packed::{Entry, PackedRecords, SpoolOrder};
use super::reader::{Segment, Spool, Storage};
use crate::common::{Error, FileContext};
use crate::config::PassSettings;
use crate::db::BoundPipeline;
use crate::plan::Record;

const WRITE_BYTES: usize = 256 << 10;

pub struct SpoolWriter<'a> {
    pipeline: &'a BoundPipeline,
    order: SpoolOrder,
    folder: PathBuf,
    /// Either ends a segment.
    segment_bytes: usize,
    segment_records: usize,
    /// The first failure takes the place of all that was written, and so frees its room.
    state: Mutex<io::Result<State>>,
}

#[derive(Default)]
struct State {
    /// Those of the next segment.
    batches: Vec<PackedRecords>,
    bytes: usize,
    records: usize,
    file: Option<File>,
    segments: Vec<Segment>,
}

impl<'a> SpoolWriter<'a> {
    pub fn new(pipeline: &'a BoundPipeline, order: SpoolOrder, settings: &PassSettings, folder: PathBuf) -> Self {
        Self {
            pipeline,
            order,
            folder,
            // A small segment is sorted within the processor's cache.
            segment_bytes: settings.buffer_bytes / 8,
            segment_records: settings.batch_size * settings.commit_size,
            state: Mutex::new(Ok(State::default())),
        }
    }

    /// Gives what [`Self::add`] takes, and holds nobody up meanwhile.
    pub fn pack(&self, records: &[Record]) -> io::Result<PackedRecords> {
        PackedRecords::pack(records, self.pipeline, self.order)
    }

    /// Takes batches in any order. False once the spool has failed, whose cause [`Self::finish`] tells.
    pub fn add(&self, batch: io::Result<PackedRecords>) -> bool {
        let mut guard = self.state.lock();
        let Ok(state) = &mut *guard else { return false };
        let added = batch.and_then(|batch| {
            state.bytes += batch.size();
            state.records += batch.count();
            state.batches.extend(Some(batch).filter(|batch| batch.count() > 0));
            let is_full = state.bytes >= self.segment_bytes || state.records >= self.segment_records;
            if is_full { state.spill(&self.folder) } else { Ok(()) }
        });
        if let Err(error) = added {
            *guard = Err(error);
        }
        guard.is_ok()
    }

    pub fn has_failed(&self) -> bool {
        self.state.lock().is_err()
    }

    /// A spool of one segment stays in memory.
    pub fn finish(self) -> Result<Spool, Error> {
        let Self { folder, state, .. } = self;
        let finished = state.into_inner().and_then(|mut state| {
            let mut memory = Vec::new();
            if state.file.is_some() {
                state.spill(&folder)?;
            } else {
                state.write_segment(&mut memory)?;
            }
            Ok((state.file.map_or(Storage::Memory(memory), Storage::File), state.segments))
        });
        let (storage, segments) = finished.on_file("write into", &folder)?;
        Ok(Spool { storage, segments, folder })
    }
}

impl State {
    fn spill(&mut self, folder: &Path) -> io::Result<()> {
        let file = match self.file.take() {
            Some(file) => file,
            None => fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder))?,
        };
        // The database may lie on the same disk, and will take about as much again.
        let needed = self.written_bytes() + 2 * self.bytes as u64;
        if rustix::fs::fstatvfs(&file).is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < needed) {
            return Err(io::Error::new(io::ErrorKind::StorageFull, "too little room is left on its disk"));
        }
        self.write_segment(BufWriter::with_capacity(WRITE_BYTES, &file))?;
        self.file = Some(file);
        Ok(())
    }

    fn write_segment(&mut self, mut out: impl Write) -> io::Result<()> {
        let entries: Vec<Entry<'_>> = self.batches.iter().flat_map(PackedRecords::entries).collect();
        for position in sorted_positions(&entries) {
            out.write_all(entries[position].bytes)?;
        }
        let start = self.written_bytes();
        self.segments.push(Segment { bytes: start..start + self.bytes as u64, records: self.records });
        self.batches.clear();
        self.bytes = 0;
        self.records = 0;
        out.flush()
    }

    fn written_bytes(&self) -> u64 {
        self.segments.last().map_or(0, |segment| segment.bytes.end)
    }
}

/// Compares the first bytes in which the keys differ as a number, and looks at the keys only where those are equal.
fn sorted_positions(entries: &[Entry<'_>]) -> impl Iterator<Item = usize> + use<> {
    let first_key = entries.first().map_or(&[][..], |entry| entry.sort_key);
    let shared = entries.iter().fold(first_key.len(), |shared, Entry { sort_key, .. }| {
        first_key[..shared].iter().zip(*sort_key).take_while(|(a, b)| a == b).count()
    });
    let prefix = |Entry { sort_key, .. }: &Entry<'_>| {
        let mut bytes = [0; size_of::<u128>()];
        let length = bytes.len().min(sort_key.len() - shared);
        bytes[..length].copy_from_slice(&sort_key[shared..][..length]);
        u128::from_be_bytes(bytes)
    };
    let mut order: Vec<(u128, usize)> = entries.iter().map(prefix).zip(0..).collect();
    order.sort_unstable_by_key(|(prefix, _)| *prefix);
    for tied in order.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
        tied.sort_unstable_by_key(|&(_, position)| entries[position].sort_key);
    }
    order.into_iter().map(|(_, position)| position)
}
