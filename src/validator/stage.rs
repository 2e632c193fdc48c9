//! A validator thread: it validates the parser's batches, and splits each among the bulkers.

use std::sync::Arc;

use flume::Sender;

use super::Validator;
use crate::common::{DbResult, Error};
use crate::config::DefaultMode;
use crate::context::{
    Advance, KeyLog, LoggedKey, MemoryBudget, PackedRecord, PackedRecords, Parsed, PassContext, Place,
    RoundRobinReceiver, SpoolWriter, Spooled, Validated, send_each,
};
use crate::descriptor::{Pass, Pipeline};
use crate::model::tree::Layout;
use crate::model::{Mode, Outcome, digest};
use crate::plan::Record;

/// About how much more room records take once they are unpacked.
const UNPACKED_FACTOR: usize = 5;

/// What validators note beside the records of their own pass.
#[derive(Clone, Copy, Default)]
pub struct SideOutputs<'a> {
    pub key_log: Option<&'a KeyLog>,
    /// Takes the records of the relation pass, which has this mode.
    pub relations: Option<(&'a SpoolWriter, DefaultMode)>,
}

/// Gives each batch's pending records to `send`, for as long as that asks for more.
pub fn run(
    context: &PassContext<'_>,
    input: RoundRobinReceiver<Parsed<'_>>,
    SideOutputs { key_log, relations }: SideOutputs<'_>,
    send: impl Fn(Vec<Record>, Advance, &Arc<MemoryBudget>) -> DbResult<bool>,
) -> Result<(), Error> {
    let pipeline = context.run.pipeline;
    let is_pending = pending_filter(context);
    let mut validator = Validator::of(context);
    let mut relations =
        relations.map(|(spool, mode)| (spool, Validator::new(pipeline, Pass::Relations, mode, &context.run)));
    for Parsed { parsed, number_style, advance, permit } in input {
        validator.number_style = number_style;
        let mut records = validator.validate(&parsed, |number| context.wants(number))?;
        if let Some(key_log) = key_log {
            key_log.add(logged_keys(pipeline, parsed.batch.tree.layout, &records))?;
        }
        if let Some((spool, validator)) = relations.as_mut().filter(|(spool, _)| !spool.has_failed()) {
            validator.number_style = number_style;
            let mut records = validator.validate(&parsed, |number| pipeline.table_of_record(number).has_relations)?;
            records.retain(|record| record.concerns_relations(pipeline));
            spool.add(PackedRecords::pack(&records, pipeline)?);
        }
        drop(parsed);
        // What is done is validated all the same, since the report tells what the whole file holds.
        records.retain(|record| context.concerns(record) && is_pending(record.position.number));
        if !send(records, advance, &permit.budget)? {
            break;
        }
    }
    context.summary.lock().merge(validator.finish());
    Ok(())
}

/// Stands in for [`run`] where the records come from a spool.
pub fn route(context: &PassContext<'_>, input: RoundRobinReceiver<Spooled>, bulkers: &[Sender<Validated>]) {
    let is_pending = pending_filter(context);
    for Spooled { mut records, permit } in input {
        let advance = Advance { records: records.count() as u64, bytes: records.count() as u64 };
        records.retain(|header| context.wants(header.number) && is_pending(header.number));
        if !send_to_bulkers(context, bulkers, records, advance, &permit.budget) {
            break;
        }
    }
}

/// Tells by a record's number whether work on it is left.
fn pending_filter(context: &PassContext<'_>) -> impl Fn(u64) -> bool {
    let has_post_commit = context.has_post_commit();
    move |number| !context.state.is_done(number) || (has_post_commit && context.state.lacks_post_commit(number))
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

/// Records of one key, or of one group, go to the same bulker. False if one has ended.
pub fn send_to_bulkers(
    context: &PassContext<'_>,
    bulkers: &[Sender<Validated>],
    records: PackedRecords,
    advance: Advance,
    budget: &Arc<MemoryBudget>,
) -> bool {
    let refused = records.iter().map(PackedRecord::header).filter(|header| header.is_refused());
    let refused: Arc<[u64]> = refused.map(|header| header.number).collect();
    // Post-commit work takes all of a commit's records, unpacked.
    let weight = if context.has_post_commit() { 1 + UNPACKED_FACTOR } else { 1 };
    let count = bulkers.len() as u64;
    let parts = (0..).zip(partition(records, bulkers.len())).map(|(bulker, records)| Validated {
        permit: budget.acquire(weight * records.capacity()),
        records,
        refused: refused.clone(),
        advance: Advance { records: (advance.records + bulker) / count, bytes: (advance.bytes + bulker) / count },
    });
    send_each(bulkers, parts)
}

fn partition(records: PackedRecords, count: usize) -> Vec<PackedRecords> {
    if count == 1 {
        return vec![records];
    }
    let part_of = |record: PackedRecord<'_>| record.header().group_hash as usize % count;
    let mut sizes = vec![0; count];
    for record in records.iter() {
        sizes[part_of(record)] += record.bytes.len();
    }
    let mut parts: Vec<PackedRecords> = sizes.into_iter().map(PackedRecords::with_capacity).collect();
    for record in records.iter() {
        parts[part_of(record)].push(record);
    }
    parts
}
