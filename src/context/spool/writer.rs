//! Sorts records into segments, and writes those to the spool's file.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::reader::{Segment, Spool, Storage};
use crate::common::{Error, FileContext};
use crate::config::PassSettings;
use crate::context::packed::{KeyPrefix, PackedRecord, PackedRecords, RecordOrder};

const WRITE_BYTES: usize = 256 << 10;

pub struct SpoolWriter {
    order: RecordOrder,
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

impl SpoolWriter {
    pub fn new(order: RecordOrder, settings: &PassSettings, folder: PathBuf) -> Self {
        Self {
            order,
            folder,
            // A small segment is sorted within the processor's cache.
            segment_bytes: settings.buffer_bytes / 8,
            segment_records: settings.batch_size * settings.commit_size,
            state: Mutex::new(Ok(State::default())),
        }
    }

    /// Takes batches in any order. False once the spool has failed, whose cause [`Self::finish`] tells.
    pub fn add(&self, batch: PackedRecords) -> bool {
        let mut guard = self.state.lock();
        let Ok(state) = &mut *guard else { return false };
        state.bytes += batch.size();
        state.records += batch.count();
        state.batches.extend(Some(batch).filter(|batch| batch.count() > 0));
        let is_full = state.bytes >= self.segment_bytes || state.records >= self.segment_records;
        if is_full && let Err(error) = state.spill(self.order, &self.folder) {
            *guard = Err(error);
        }
        guard.is_ok()
    }

    pub fn has_failed(&self) -> bool {
        self.state.lock().is_err()
    }

    /// A spool of one segment stays in memory.
    pub fn finish(self) -> Result<Spool, Error> {
        let Self { order, folder, state, .. } = self;
        let finished = state.into_inner().and_then(|mut state| {
            let mut memory = Vec::new();
            if state.file.is_some() {
                state.spill(order, &folder)?;
            } else {
                state.write_segment(order, &mut memory)?;
            }
            Ok((state.file.map_or(Storage::Memory(memory), Storage::File), state.segments))
        });
        let (storage, segments) = finished.on_file("write into", &folder)?;
        Ok(Spool { order, storage, segments, folder })
    }
}

impl State {
    fn spill(&mut self, order: RecordOrder, folder: &Path) -> io::Result<()> {
        let file = match self.file.take() {
            Some(file) => file,
            None => fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder))?,
        };
        // The database may lie on the same disk, and will take about as much again.
        let needed = self.written_bytes() + 2 * self.bytes as u64;
        if rustix::fs::fstatvfs(&file).is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < needed) {
            return Err(io::Error::new(io::ErrorKind::StorageFull, "too little room is left on its disk"));
        }
        self.write_segment(order, BufWriter::with_capacity(WRITE_BYTES, &file))?;
        self.file = Some(file);
        Ok(())
    }

    fn write_segment(&mut self, order: RecordOrder, mut out: impl Write) -> io::Result<()> {
        for record in sorted(&self.batches, order) {
            out.write_all(record.bytes)?;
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

fn sorted(batches: &[PackedRecords], order: RecordOrder) -> impl Iterator<Item = PackedRecord<'_>> {
    let records = batches.iter().flat_map(PackedRecords::iter);
    let prefix = (order == RecordOrder::Key).then(|| KeyPrefix::among(records.clone()));
    let rank = |record: PackedRecord<'_>| prefix.map_or([0, record.header().number], |prefix| prefix.of(record));
    let mut ranked: Vec<_> = records.map(|record| (rank(record), record)).collect();
    ranked.sort_unstable_by_key(|(rank, _)| *rank);
    for tied in ranked.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
        tied.sort_unstable_by_key(|(_, record)| (record.sort_key(), record.header().number));
    }
    ranked.into_iter().map(|(_, record)| record)
}
