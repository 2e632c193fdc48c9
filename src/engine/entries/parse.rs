//! Reads entries as a file of JSON Lines would be read.

use std::collections::BTreeMap;

use crate::common::{Keyword, SourceError};
use crate::config::InputLimits;
use crate::descriptor::Pipeline;
use crate::ledger::entries::StoredEntry;
use crate::model::Mode;
use crate::parser::{Input, Source};
use crate::plan::{ParsedBatch, RecordBatch};

pub const BATCH_SIZE: usize = 1000;
/// An entry's records are numbered below its own number.
pub const RECORD_BITS: u32 = 20;

/// The error of each entry, by its number.
pub type Failures = BTreeMap<i64, String>;

/// The entries' records, in batches of one mode.
pub fn parse(
    pipeline: &Pipeline,
    limits: InputLimits,
    entries: &[&StoredEntry],
    failures: &mut Failures,
) -> Vec<(Mode, ParsedBatch)> {
    let (opening, closing) = envelope(pipeline);
    let mut batches = Vec::new();
    let mut groups: Vec<_> = entries.chunk_by(|a, b| a.mode == b.mode).rev().collect();
    while let Some(group) = groups.pop() {
        let mut text = String::new();
        let mut ends = Vec::new();
        for entry in group {
            text.extend([&opening, &entry.data, &closing, "\n"]);
            ends.push(text.len() as u64);
        }
        let input = Input::json_lines("data", text.into_bytes());
        match (read_all(Source { input: &input, pipeline, limits }), group) {
            (Err(error), [entry]) => _ = failures.insert(entry.number, error.message),
            (Err(_), _) => groups.extend(group.chunks(1).rev()),
            (Ok(read), _) => {
                let mut counts = vec![0; group.len()];
                for batch in read {
                    let mut ordinals = Vec::new();
                    for raw in &batch.raw_records {
                        let position = ends.partition_point(|&end| end <= raw.span.start);
                        ordinals.push(((group[position].number as u64) << RECORD_BITS) + counts[position]);
                        counts[position] += 1;
                    }
                    batches.push((mode_of(group[0]), ParsedBatch { ordinals, batch, file: 0 }));
                }
                for (entry, count) in
                    group.iter().zip(counts).filter(|(_, count)| !(1..1 << RECORD_BITS).contains(count))
                {
                    failures.insert(entry.number, format!("its data holds {count} records; send one"));
                }
            }
        }
    }
    batches
}

pub fn mode_of(entry: &StoredEntry) -> Mode {
    Mode::from_keyword(&entry.mode).unwrap_or(Mode::Omit)
}

/// The JSON before and after an entry's data, which puts it where the first table has its records.
fn envelope(pipeline: &Pipeline) -> (String, String) {
    let at = pipeline.roots.first().and_then(|&root| pipeline.tables[root].at.as_ref());
    let route = at.and_then(|at| at.routes()?.into_iter().next()).unwrap_or_default();
    let names =
        route.iter().map(|part| serde_json::Value::from(part.name.map_or("record", |name| pipeline.names.text(name))));
    (names.map(|name| format!("{{{name}:")).collect(), "}".repeat(route.len()))
}

fn read_all(source: Source<'_>) -> Result<Vec<RecordBatch>, SourceError> {
    let mut reader = source.open()?;
    let mut batches = Vec::new();
    let mut has_more = true;
    while has_more {
        let mut batch = RecordBatch::new(source.pipeline, BATCH_SIZE);
        has_more = reader.fill(&mut batch)?;
        batches.push(batch);
    }
    Ok(batches)
}
