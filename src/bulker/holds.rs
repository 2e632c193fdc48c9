//! A bulker's part in review: it sets records aside, keeps an approval to what was shown, and supersedes what waits.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::held_change;
use super::pending::{PendingRecord, RecordResult, ReviewResult};
use crate::common::DbResult;
use crate::context::{Approved, PassContext, ReviewState};
use crate::db::{Connection, DbTransaction};
use crate::descriptor::{Pass, Pipeline};
use crate::ledger::change::HeldRecord;
use crate::ledger::holds::{self, Decision, Hold};
use crate::ledger::{Counts, RunId, to_json};
use crate::model::{Code, Key, Level, Mode, Outcome, Problem};
use crate::plan::{Action, Change, Footprint, Precision, Record};

/// Whether a planned change is written.
pub fn admit(
    context: &PassContext<'_>,
    tx: &mut DbTransaction<'_>,
    record: &Record,
    change: &Change<'_>,
    result: &mut RecordResult,
) -> DbResult<bool> {
    let pipeline = context.run.pipeline;
    let Some(review) = context.run.review else { return Ok(result.outcome != Outcome::Held) };
    if context.pass == Pass::Data {
        note_stored_scope(pipeline, review, change);
    }
    let footprint = |precision| Footprint::of(pipeline, record, change, precision);
    match &review.approved {
        Some(Approved { records: Some(_), .. }) if context.pass == Pass::Relations => {}
        Some(Approved { records: Some(_), footprint: shown, .. }) if shown.covers(&footprint(Precision::OldValues)) => {
            result.problems.retain(|problem| problem.level != Level::Hold);
            result.outcome = change.outcome();
        }
        Some(Approved { records: Some(_), run, .. }) => {
            let reason = format!("its stored values have changed since run {run} showed them");
            result.problems.push(*Problem::new(Code::Conflict, reason).level(Level::Hold));
            result.outcome = Outcome::Held;
        }
        Some(Approved { footprint: shown, .. }) if !shown.covers(&footprint(Precision::Fields)) => {
            result.review = Some(Box::new(ReviewResult::NotShown));
        }
        _ => {}
    }
    if result.outcome != Outcome::Held {
        if let Some(all) = &review.footprint {
            all.lock().extend(footprint(Precision::Fields));
        }
        return Ok(true);
    }
    let values_hash = record.values_hash(pipeline);
    if review.discarded.contains(&values_hash) {
        *result =
            RecordResult { review: Some(Box::new(ReviewResult::Discarded)), ..RecordResult::new(Outcome::Ignored) };
        return Ok(false);
    }
    let reasons = result.problems.iter().filter(|problem| problem.level == Level::Hold);
    let mut reasons: Vec<String> = reasons.map(|problem| problem.reason.clone()).collect();
    reasons.dedup();
    let held = HeldRecord { change: held_change::describe(pipeline, tx, record, change, &review.inputs)?, reasons };
    let hold = Hold {
        key_hash: record.key_hash.cast_signed(),
        values_hash: values_hash.cast_signed(),
        details: to_json(&held)?,
        footprint: footprint(Precision::OldValues).to_bytes(),
        ..Hold::new(&review.origin, context.run.fence.run, record.position.number.cast_signed())
    };
    result.review = Some(Box::new(ReviewResult::Held(hold)));
    Ok(false)
}

/// Enters what a batch has held, and supersedes the holds that it has overtaken.
pub fn record(
    context: &PassContext<'_>,
    connection: &mut dyn Connection,
    batch: &[PendingRecord<'_>],
    counts: &mut Counts,
) -> DbResult<()> {
    let Some(review) = context.run.review else { return Ok(()) };
    note_scopes(context, review, batch);
    let mut held = Vec::new();
    for pending in batch.iter().filter(|pending| !pending.outcome().is_refused()) {
        match pending.result.review.as_deref() {
            Some(ReviewResult::Held(hold)) => held.push(hold),
            Some(ReviewResult::Discarded) => counts.review.discarded += 1,
            Some(ReviewResult::NotShown) => counts.review.not_shown += 1,
            None => {}
        }
    }
    if context.run.is_dry || context.pass != Pass::Data {
        return Ok(());
    }
    let run = context.run.fence.run;
    let open = open_holds(review, connection, batch)?;
    let mut overtaken: BTreeMap<RunId, Vec<i64>> = BTreeMap::new();
    for (earlier, pending) in &open {
        let new = match pending.result.review.as_deref() {
            Some(ReviewResult::Held(new)) => Some(new),
            _ => None,
        };
        let is_own = earlier.is_from(&review.origin);
        let is_repeat = is_own && new.is_some_and(|new| new.values_hash == earlier.values_hash);
        if is_repeat && (earlier.is_waiting() || earlier.run_id == run) {
            held.retain(|new| new.key_hash != earlier.key_hash);
        } else if earlier.origin <= review.origin.run && supersedes(pending, is_own) {
            overtaken.entry(earlier.run_id).or_default().push(earlier.record);
        }
    }
    for (earlier_run, records) in overtaken {
        let superseded = holds::decide(connection, earlier_run, &records, Decision::superseded_by(run))?;
        counts.review.new -= if earlier_run == run { superseded as i64 } else { 0 };
    }
    if let Some(Approved { run: approved, records: Some(_), .. }) = review.approved {
        holds::supersede_approved(connection, approved, &Vec::from_iter(held.iter().map(|hold| hold.record)))?;
    }
    if !held.is_empty() {
        review.waiting.write().extend(held.iter().map(|hold| hold.key_hash.cast_unsigned()));
        counts.review.new += held.len() as i64;
    }
    holds::add(connection, &held)
}

/// Each with the batch's record of the same key.
fn open_holds<'b, 'r>(
    review: &ReviewState,
    connection: &mut dyn Connection,
    batch: &'b [PendingRecord<'r>],
) -> DbResult<Vec<(Hold, &'b PendingRecord<'r>)>> {
    let waiting = review.waiting.read();
    let candidates = batch.iter().filter(|pending| !waiting.is_empty() && waiting.contains(&pending.record.key_hash));
    let by_key: HashMap<i64, _> = candidates.map(|pending| (pending.record.key_hash.cast_signed(), pending)).collect();
    drop(waiting);
    let holds = holds::open_by_key(connection, &Vec::from_iter(by_key.keys().copied()))?;
    Ok(holds.into_iter().filter_map(|hold| by_key.get(&hold.key_hash).map(|&pending| (hold, pending))).collect())
}

/// Another pipeline, which may be about other fields, supersedes a record only by changing it.
fn supersedes(pending: &PendingRecord<'_>, is_own: bool) -> bool {
    match pending.outcome() {
        Outcome::Inserted | Outcome::Updated | Outcome::Deleted => true,
        Outcome::Unchanged | Outcome::Held => is_own,
        Outcome::Ignored => is_own && pending.record.mode == Mode::Delete,
        Outcome::Omitted | Outcome::Unmapped | Outcome::Rejected => false,
    }
}

fn note_scopes(context: &PassContext<'_>, review: &ReviewState, batch: &[PendingRecord<'_>]) {
    let Some(scopes) = &review.scopes else { return };
    let mut scopes = scopes.lock();
    for PendingRecord { record, .. } in batch.iter().filter(|pending| pending.record.early_outcome.is_none()) {
        let fields = context.run.pipeline.tables[record.table].prune_scope.iter().flatten();
        let scope: Option<Key> = fields.map(|&field| record.row.values[field].clone()).collect();
        scopes.entry(record.table).or_default().extend(scope);
    }
}

/// A record may not say which scope it is in, or may leave one.
fn note_stored_scope(pipeline: &Pipeline, review: &ReviewState, change: &Change<'_>) {
    let (Some(scopes), Action::Update { stored, .. } | Action::Delete { stored }) = (&review.scopes, &change.action)
    else {
        return;
    };
    if let Some(fields) = pipeline.tables[change.table].prune_scope.as_ref().filter(|fields| !fields.is_empty()) {
        let scope = fields.iter().map(|&field| stored.values[field].clone()).collect();
        scopes.lock().entry(change.table).or_default().insert(scope);
    }
}
