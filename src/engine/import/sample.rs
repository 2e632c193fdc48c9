//! The first records of a run's files, by which it estimates the rest.

use crate::descriptor::Pipeline;
use crate::parser::Sources;
use crate::plan::{ParsedBatch, RecordBatch};

const SAMPLED_RECORDS: usize = 2000;

pub struct Sample {
    pub parsed: ParsedBatch,
    /// Of all files, if their records are as long as these.
    pub estimated_records: f64,
}

impl Sample {
    pub fn read(pipeline: &Pipeline, sources: &Sources<'_>) -> Self {
        let mut batch = RecordBatch::new(pipeline, SAMPLED_RECORDS);
        // A small first file, such as one of categories, says little about the others.
        let largest = sources.files.iter().max_by_key(|source| source.input.size);
        if let Some(Ok(mut reader)) = largest.map(|source| source.open()) {
            // The pass itself reports a break in the file.
            let _ = reader.fill(&mut batch);
        }
        let count = batch.raw_records.len() as u64;
        let ends = batch.raw_records.first().zip(batch.raw_records.last());
        let bytes = ends.map_or(0, |(first, last)| last.span.end.saturating_sub(first.span.start));
        let estimated_records = sources.size() as f64 * count as f64 / bytes.max(1) as f64;
        Self { parsed: ParsedBatch { batch, file: 0, ordinals: (0..count).collect() }, estimated_records }
    }
}
