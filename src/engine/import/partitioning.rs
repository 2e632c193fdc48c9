//! Partitions a run's inputs into chunks, so that the records of one key or group are in one chunk, in file order.
//!
//! A chunk is stored as blocks of the record tree: a worker reads its own records only, whatever the format.

use parking_lot::Mutex;

use super::sample::Sample;
use super::stages::Stages;
use crate::common::{DbError, DbResult, Error, SourceError};
use crate::config::Log;
use crate::context::{Parsed, PassContext, RoundRobinSender, RunContext, send_each};
use crate::descriptor::Pipeline;
use crate::ledger::contents::{self, FileId};
use crate::ledger::{chunks, runs};
use crate::model::{Amount, NumberDoubts, NumberStyle};
use crate::parser::{self, Sources};
use crate::plan::{ParsedBatch, RawRecord, Record, RecordBatch};
use crate::validator::Validator;

/// A block of each is in memory while they are written.
const MAX_CHUNKS: u64 = 256;
const BLOCK_BYTES: usize = 256 << 10;

pub struct Chunks {
    pub files: Vec<FileId>,
    /// Why the inputs were not read to their end.
    pub source_error: Option<SourceError>,
}

struct ChunkWriter<'a> {
    run: RunContext<'a>,
    file: FileId,
    stored_blocks: i64,
    block: ParsedBatch,
}

impl Chunks {
    /// None if there would be only one.
    pub fn partition(context: &PassContext<'_>, sources: &Sources<'_>, log: &Log) -> Result<Option<Self>, Error> {
        let records = Sample::read(context.run.pipeline, sources).estimated_records;
        let count = MAX_CHUNKS.min((records / context.settings.chunk_size as f64).round() as u64);
        if count < 2 {
            return Ok(None);
        }
        let mut chunks = Self { files: (0..count).map(|_| contents::new_file()).collect(), source_error: None };
        if let Err(error) = chunks.write(context, sources, log) {
            chunks.discard(context.run);
            return Err(error);
        }
        Ok(Some(chunks))
    }

    fn write(&mut self, context: &PassContext<'_>, sources: &Sources<'_>, log: &Log) -> Result<(), Error> {
        let run = context.run;
        let writer = |&file| ChunkWriter { run, file, stored_blocks: 0, block: empty_block(run) };
        let writers: Mutex<Vec<_>> = Mutex::new(self.files.iter().map(writer).collect());
        let _bar = log.show_progress("Chunking", sources.size());
        let result = Stages { bulkers: 1, queue_size: 1, ..Stages::of(context) }.run(
            |output| parser::run(context, sources, output),
            |input, output| {
                let mut validator = Validator::of(context);
                validator.reads_only_keys = true;
                for message in input {
                    validator.number_style = message.number_style;
                    let records = validator.validate(&message.parsed, |_| true)?;
                    if !send_each(&output, [(message, records)]) {
                        break;
                    }
                }
                Ok(())
            },
            |input| {
                for (message, records) in input {
                    distribute(run.pipeline, &message, &records, &mut writers.lock())?;
                    log.advance(records.len() as u64, message.advance.bytes);
                }
                Ok(())
            },
        );
        match result {
            Err(Error::Source(error)) => self.source_error = Some(error),
            result => result?,
        }
        Ok(writers.into_inner().iter_mut().try_for_each(ChunkWriter::flush)?)
    }

    /// What cannot be dropped now is left to a purge.
    pub fn discard(&self, RunContext { database, fence, .. }: RunContext<'_>) {
        let _ = database.transaction(|tx| {
            if runs::check_fence(tx.connection, fence).is_ok() {
                chunks::clear(tx.connection, fence.run)?;
            }
            contents::drop_unused(tx.connection, &self.files)
        });
    }
}

fn distribute(
    pipeline: &Pipeline,
    message: &Parsed<'_>,
    records: &[Record],
    writers: &mut [ChunkWriter<'_>],
) -> DbResult<()> {
    let Parsed { parsed, number_style, .. } = message;
    let roots = &pipeline.roots;
    // Other workers have no file to search.
    let mixes_currencies = Amount::may_have_currency(&parsed.batch.tree.text) && number_style.mixes_currencies();
    let number_doubts = NumberDoubts::new(number_style.may_group_with_dots(), mixes_currencies);
    for writer in writers.iter_mut() {
        if writer.block.file != parsed.file || writer.block.batch.tree.size() >= BLOCK_BYTES {
            writer.flush()?;
        }
        writer.block.file = parsed.file;
        let tree = &mut writer.block.batch.tree;
        if !tree.number_doubts.mixes_currencies() {
            tree.number_doubts = number_doubts;
        }
        writer.block.batch.start_copying();
    }
    for record in records {
        let ordinal = record.position.number / roots.len() as u64;
        let raw = &parsed.batch.raw_records[(ordinal - parsed.ordinals[0]) as usize];
        // A row may be a record of several tables, each with a chunk of its own.
        let repeats = roots.iter().copied().filter(|&root| root != record.table).collect();
        // The hash's low bits choose the bulker.
        let writer = &mut writers[(record.group_hash(pipeline) >> 32) as usize % writers.len()];
        writer.block.batch.add_copy(&parsed.batch, RawRecord { repeats, ..raw.clone() });
        writer.block.ordinals.push(ordinal);
    }
    Ok(())
}

impl ChunkWriter<'_> {
    fn flush(&mut self) -> DbResult<()> {
        if !self.block.ordinals.is_empty() {
            let bytes = postcard::to_allocvec(&self.block).map_err(unreadable)?;
            self.run.database.write(|tx| contents::add_block(tx.connection, self.file, self.stored_blocks, &bytes))?;
            self.stored_blocks += 1;
        }
        self.block = empty_block(self.run);
        Ok(())
    }
}

/// Stands in for the parser: it sends a chunk's blocks.
pub fn load(run: RunContext<'_>, file: FileId, mut output: RoundRobinSender<Parsed<'_>>) -> Result<(), Error> {
    for number in 0.. {
        run.cancel_token.check()?;
        let Some(bytes) = run.database.read(|connection| contents::block(connection, file, number))? else { break };
        let stored: ParsedBatch = postcard::from_bytes(&bytes).map_err(unreadable)?;
        // Copying gives the names the numbers that they have in this process's paths.
        let mut batch = RecordBatch::new(run.pipeline, 0);
        for raw in &stored.batch.raw_records {
            batch.add_copy(&stored.batch, raw.clone());
        }
        let number_style = stored.batch.tree.number_doubts.as_static();
        if !output.send_batch(ParsedBatch { batch, ..stored }, number_style, 0) {
            break;
        }
    }
    Ok(())
}

fn empty_block(run: RunContext<'_>) -> ParsedBatch {
    ParsedBatch { batch: RecordBatch::new(run.pipeline, 0), file: 0, ordinals: Vec::new() }
}

fn unreadable(error: postcard::Error) -> DbError {
    DbError::Failed(format!("a chunk cannot be read: {error}; give all workers the same version"))
}
