//! Cuts a run's inputs into chunks, so that the records of one key or group are in one chunk, in file order.
//!
//! A chunk is stored as pieces of the record tree: a worker reads its own records only, whatever the format.

use parking_lot::Mutex;

use super::pass::PassRun;
use crate::bulker::Work;
use crate::common::{DbError, DbResult, Error, SourceError};
use crate::db::Database;
use crate::ledger::chunks;
use crate::ledger::contents::{self, FileId};
use crate::ledger::runs::{self, FencingToken};
use crate::model::tree::NodeId;
use crate::plan::{ParsedBatch, RawRecord, Record, RecordBatch};

/// A piece of each is in memory while they are cut.
const MAX_CHUNKS: u64 = 256;
const PIECE_BYTES: usize = 256 << 10;
const SAMPLED_RECORDS: usize = 2000;

pub struct Chunks {
    pub files: Vec<FileId>,
    /// Why the inputs were not read to their end.
    pub broke: Option<SourceError>,
}

/// A chunk in the making.
struct Pieces {
    file: FileId,
    stored: i64,
    open: ParsedBatch,
    context: Option<(u32, NodeId)>,
}

impl Chunks {
    /// None if there would be only one.
    pub fn partition(run: &PassRun<'_>) -> Result<Option<Self>, Error> {
        let (work, count) = (run.work, estimate(run).min(MAX_CHUNKS));
        if count < 2 {
            return Ok(None);
        }
        let mut own = Self { files: (0..count).map(|_| contents::new_file()).collect(), broke: None };
        let all = Mutex::new(
            own.files
                .iter()
                .map(|&file| Pieces { file, stored: 0, open: empty(work), context: None })
                .collect::<Vec<_>>(),
        );
        let lock = || all.lock();
        let read = match run.read_cuts(|parsed, records| Ok(deal(work, parsed, records, &mut lock())?)) {
            Err(Error::Source(error)) => {
                own.broke = Some(error);
                Ok(())
            }
            read => read,
        };
        match read.and_then(|()| Ok(lock().iter_mut().try_for_each(|pieces| pieces.store(work))?)) {
            Ok(()) => Ok(Some(own)),
            Err(error) => {
                own.discard(work.database, work.fence);
                Err(error)
            }
        }
    }

    /// What cannot be dropped now is left to a purge.
    pub fn discard(&self, database: &Database, fence: FencingToken) {
        let _ = database.transaction(|tx| {
            if runs::confirm(tx.connection, fence).is_ok() {
                chunks::clear(tx.connection, fence.run)?;
            }
            contents::drop_unused(tx.connection, &self.files)
        });
    }
}

/// How many chunks there should be, going by the size of the first records.
fn estimate(run: &PassRun<'_>) -> u64 {
    let mut batch = RecordBatch::new(run.work.pipeline, SAMPLED_RECORDS);
    let _ = run.sources.first().map(|source| source.open().and_then(|mut reader| reader.fill(&mut batch)));
    let (Some(first), Some(last)) = (batch.raw_records.first(), batch.raw_records.last()) else { return 0 };
    let per_record = (last.span.end - first.span.start).max(1) as f64 / batch.raw_records.len() as f64;
    let bytes: u64 = run.sources.iter().map(|source| source.input.size).sum();
    (bytes as f64 / per_record / run.work.settings.chunk_size as f64).round() as u64
}

fn deal(work: Work<'_>, parsed: &ParsedBatch, records: &[Record], all: &mut [Pieces]) -> DbResult<()> {
    let roots = &work.pipeline.roots;
    for pieces in all.iter_mut() {
        if pieces.open.file != parsed.file || pieces.open.batch.tree.size() >= PIECE_BYTES {
            pieces.store(work)?;
        }
        (pieces.open.file, pieces.context) = (parsed.file, None);
    }
    for record in records {
        let ordinal = record.position.number / roots.len() as u64;
        let raw = &parsed.batch.raw_records[(ordinal - parsed.ordinals[0]) as usize];
        // A row may be a record of several tables, each with a chunk of its own.
        let raw =
            RawRecord { repeats: roots.iter().copied().filter(|&root| root != record.table).collect(), ..raw.clone() };
        // The hash's low bits choose the bulker.
        let Pieces { open, context, .. } = &mut all[(record.group_hash(work.pipeline) >> 32) as usize % all.len()];
        open.batch.add_copy(&parsed.batch, raw, context);
        open.ordinals.push(ordinal);
    }
    Ok(())
}

impl Pieces {
    fn store(&mut self, work: Work<'_>) -> DbResult<()> {
        if !self.open.ordinals.is_empty() {
            let bytes = postcard::to_allocvec(&std::mem::replace(&mut self.open, empty(work))).map_err(unreadable)?;
            work.database.write(|tx| contents::add_block(tx.connection, self.file, self.stored, &bytes))?;
            self.stored += 1;
        }
        Ok(())
    }
}

/// None after a chunk's last piece.
pub fn load(work: Work<'_>, file: FileId, number: i64) -> DbResult<Option<ParsedBatch>> {
    let Some(bytes) = work.database.read(|connection| contents::block(connection, file, number))? else {
        return Ok(None);
    };
    let stored: ParsedBatch = postcard::from_bytes(&bytes).map_err(unreadable)?;
    // Copying gives the names the numbers that they have in this process's paths.
    let (mut batch, mut context) = (empty(work).batch, None);
    stored.batch.raw_records.iter().for_each(|raw| batch.add_copy(&stored.batch, raw.clone(), &mut context));
    Ok(Some(ParsedBatch { batch, ..stored }))
}

fn empty(work: Work<'_>) -> ParsedBatch {
    ParsedBatch { batch: RecordBatch::new(work.pipeline, 0), file: 0, ordinals: Vec::new() }
}

fn unreadable(error: postcard::Error) -> DbError {
    DbError::Failed(format!("a chunk cannot be read: {error}; give all workers the same version"))
}
