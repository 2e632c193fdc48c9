//! A validator thread: it validates the parser's batches, and splits each among the bulkers.

use std::sync::Arc;

use flume::Sender;

use super::Validator;
use crate::common::Error;
use crate::context::{
    Advance, KeyLog, LoggedKey, MemoryBudget, Parsed, PassContext, Place, RoundRobinReceiver, Validated, send_each,
};
use crate::descriptor::Pipeline;
use crate::model::tree::Layout;
use crate::model::{Mode, Outcome, digest};
use crate::plan::Record;

pub fn run(
    context: &PassContext<'_>,
    input: RoundRobinReceiver<Parsed<'_>>,
    bulkers: &[Sender<Validated>],
    key_log: Option<&KeyLog>,
) -> Result<(), Error> {
    let mut validator = Validator::of(context);
    for Parsed { parsed, number_style, advance, permit } in input {
        validator.number_style = number_style;
        let mut records = validator.validate(&parsed, |number| context.wants(number))?;
        if let Some(key_log) = key_log {
            key_log.add(logged_keys(context.run.pipeline, parsed.batch.tree.layout, &records))?;
        }
        drop(parsed);
        // What is done is validated all the same, since the report tells what the whole file holds.
        let has_post_commit = context.has_post_commit();
        let is_pending =
            |number| !context.state.is_done(number) || (has_post_commit && context.state.lacks_post_commit(number));
        records.retain(|record| context.concerns(record) && is_pending(record.position.number));
        if !send_each(bulkers, split(context, records, advance, &permit.budget)) {
            break;
        }
    }
    context.summary.lock().merge(validator.finish());
    Ok(())
}

impl<'a> Validator<'a> {
    pub fn of(context: &'a PassContext<'a>) -> Self {
        let run = context.run;
        Self {
            reads_only_keys: context.kind.is_prune(),
            extension: run.extensions.validator.as_deref(),
            ..Self::new(run.pipeline, context.pass, context.settings.mode, &context.run)
        }
    }
}

/// Rows repeat a key on purpose where they fill several tables, so there only other values make a conflict.
/// Documents do so where each has a part of the record, such as one language.
fn logged_keys(pipeline: &Pipeline, layout: Layout, records: &[Record]) -> impl Iterator<Item = LoggedKey> {
    let compares_values = match layout {
        Layout::Rows => pipeline.tables.len() > 1,
        Layout::FoldedRows => pipeline.roots.len() > 1,
        Layout::Elements | Layout::Members => false,
    };
    let is_document = matches!(layout, Layout::Elements | Layout::Members);
    let is_stored = |record: &&Record| {
        let is_deletion = record.row.mode.unwrap_or(record.mode) == Mode::Delete;
        !is_deletion && record.early_outcome.is_none_or(|outcome| outcome == Outcome::Omitted)
    };
    records.iter().filter(is_stored).map(move |Record { position, key_hash, row, .. }| LoggedKey {
        hash: key_hash.wrapping_add(if is_document { position.file.into() } else { 0 }),
        place: Place { file: u16::try_from(position.file).unwrap_or(u16::MAX), line: position.line },
        values: compares_values.then(|| digest(0, row.values.iter().flatten()) as u16),
    })
}

/// Records of one key, or of one group, go to the same bulker.
fn split(
    context: &PassContext<'_>,
    records: Vec<Record>,
    advance: Advance,
    budget: &Arc<MemoryBudget>,
) -> impl Iterator<Item = Validated> {
    let refused = records.iter().filter(|record| record.early_outcome.is_some_and(Outcome::is_refused));
    let refused: Arc<[u64]> = refused.map(|record| record.position.number).collect();
    let count = context.settings.bulkers as u64;
    let mut parts: Vec<Vec<Record>> = (0..count).map(|_| Vec::new()).collect();
    if let [only] = parts.as_mut_slice() {
        *only = records;
    } else {
        for record in records {
            parts[(record.group_hash(context.run.pipeline) % count) as usize].push(record);
        }
    }
    (0..).zip(parts).map(move |(bulker, records)| Validated {
        permit: budget.acquire(records.iter().map(Record::size).sum()),
        records,
        refused: refused.clone(),
        advance: Advance { records: (advance.records + bulker) / count, bytes: (advance.bytes + bulker) / count },
    })
}
