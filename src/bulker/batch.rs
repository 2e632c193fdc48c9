//! One batch of records that do not depend on each other: resolve, fetch, plan, write.

use super::constraints::Constraints;
use super::error::WriteError;
use super::pending::{PendingRecord, RecordResult};
use super::targets::TargetCache;
use super::write::RowWriter;
use super::{fetch, holds, journal, resolve, versions};
use crate::common::fail_point;
use crate::context::{PassContext, PassKind, RunContext};
use crate::db::DbTransaction;
use crate::descriptor::Pass;
use crate::extension::{Refusal, ResolvedExtensions, Row, Transaction, Written};
use crate::ledger::journal::{Recorder, stream};
use crate::ledger::{self, Counts, RunId};
use crate::model::{Code, Mode, Outcome, Problem, refusal};
use crate::plan::{Change, Plan, Planner, Record, StoredRow};

/// A batch is also planned again when another has changed one of its rows, which is locked from then on.
const MAX_PLANS: usize = 8;

pub struct BatchWriter<'a> {
    pub context: &'a PassContext<'a>,
    pub targets: &'a mut TargetCache,
    /// None while the bulker is optimistic.
    pub constraints: Option<&'a Constraints>,
}

impl BatchWriter<'_> {
    /// Gives each record its result, and counts the rows that were written.
    /// Without `fetches_all`, INITIAL leaves it to a unique index to notice a stored record.
    pub fn write(
        &mut self,
        tx: &mut DbTransaction<'_>,
        batch: &mut [PendingRecord<'_>],
        fetches_all: bool,
    ) -> Result<Counts, WriteError> {
        let context @ PassContext { run, .. } = self.context;
        fail_point();
        run.cancel_token.check()?;
        let mut counts = Counts::default();
        let mut has_created_before = false;
        // Missing rows are created only for records that turn out to be written, which then are planned again.
        for _ in 0..MAX_PLANS {
            let missing = resolve::references(context, self.targets, tx, batch)?;
            let stored = fetch::stored_records(context, tx, batch, fetches_all)?;
            let mut changes = Vec::with_capacity(batch.len());
            let mut changed = Vec::with_capacity(batch.len());
            let mut may_exist = false;
            for (PendingRecord { record, result, .. }, stored) in batch.iter_mut().zip(&stored) {
                match plan(context, record, stored.as_ref(), result) {
                    Some(change) if !holds::admit(context, tx, record, &change, result)? => {
                        may_exist |= record.mode == Mode::Initial;
                    }
                    Some(change) => {
                        changes.push(change);
                        changed.push((&**record, result));
                    }
                    None => may_exist |= record.mode == Mode::Initial && result.outcome.is_refused(),
                }
            }
            if let Some(constraints) = self.constraints {
                let violations = constraints.violations(run.pipeline, tx, &changes)?;
                may_exist |= refuse(violations, &mut changes, &mut changed);
            }
            // That it exists is the first thing to say of a record, whatever else is wrong with it.
            if may_exist && !fetches_all {
                return self.write(tx, batch, true);
            }
            let is_alone = stored.len() == 1;
            if !versions::lock(run.pipeline, tx, &changes, is_alone)? {
                continue;
            }
            let mut recorder = Recorder::new(&run.pipeline.schema.db_tables, run.journal_detail);
            if recorder.is_on() {
                for ((record, _), change) in changed.iter().zip(&changes) {
                    recorder.add_record(journal::header(context, record, change));
                }
            } else if !run.is_dry {
                for &table in
                    run.pipeline.roots.iter().filter(|&&root| changes.iter().any(|change| change.table == root))
                {
                    stream::add_gap(tx.connection, run.fence.run, &run.pipeline.schema.db_table(table).name)?;
                }
            }
            let mut writer = RowWriter {
                pipeline: run.pipeline,
                pass: context.pass,
                order: &context.order,
                tx,
                recorder,
                counts: &mut counts,
                is_alone,
            };
            let has_created = writer.create_needed(missing, &changes)?;
            if !has_created {
                writer.write(&changes)?;
            }
            if let Some(mut page) = writer.recorder.finish() {
                if has_created {
                    page.records.iter_mut().for_each(|record| record.action = None);
                }
                ledger::journal::add(tx.connection, run.fence.run, page)?;
            }
            if !has_created {
                call_extensions(context, tx, batch)?;
                return Ok(counts);
            }
            if std::mem::replace(&mut has_created_before, true) {
                return Err(WriteError::not_created());
            }
        }
        Err(WriteError::row_skipped())
    }
}

fn plan<'r>(
    context: &PassContext<'_>,
    record: &'r Record,
    stored: Option<&'r StoredRow>,
    result: &mut RecordResult,
) -> Option<Change<'r>> {
    let pipeline = context.run.pipeline;
    let only_passes_through = !pipeline.tables[record.table].is_written_in(context.pass);
    if only_passes_through && stored.is_none() && !result.has_problem(Code::Ambiguous) {
        let has_to_be_stored = match context.kind {
            PassKind::Data | PassKind::Prune => true,
            PassKind::RelationsOnly => record.names_relations(pipeline),
            PassKind::Relations(_) => false,
        };
        *result = RecordResult::new(Outcome::Ignored);
        if has_to_be_stored && record.mode != Mode::Delete {
            let reason = "it is not stored, and this run writes only what belongs to stored records; load it first";
            *result = RecordResult::refused(*Problem::new(Code::NotStored, reason));
        }
        return None;
    }
    if let Some(outcome) = refusal(&result.problems) {
        result.outcome = outcome;
        return None;
    }
    let mut planned = Planner::new(pipeline, context.pass).plan(record.table, record.mode, &record.row, stored);
    if let Ok(Plan { change: Some(_), .. }) = planned
        && let Some(run) = changed_by(context, record, stored)
    {
        let reason = format!("the later run {run} has changed it; to overwrite that, import the reject file");
        planned = Err(Problem::new(Code::Conflict, reason));
    }
    match planned {
        Ok(Plan { outcome, change, warnings, kept }) => {
            result.kept = kept;
            result.review = None;
            result.outcome = outcome;
            result.problems.extend(warnings);
            change
        }
        Err(problem) => {
            *result = RecordResult::refused(*problem);
            None
        }
    }
}

/// Takes the changes that have a problem out, with their records. Tells whether one of those is in INITIAL.
fn refuse(
    problems: Vec<Option<Box<Problem>>>,
    changes: &mut Vec<Change<'_>>,
    records: &mut Vec<(&Record, &mut RecordResult)>,
) -> bool {
    let mut is_kept = problems.iter().map(Option::is_none);
    changes.retain(|_| is_kept.next() == Some(true));
    let mut problems = problems.into_iter();
    let mut has_initial = false;
    records.retain_mut(|(record, result)| {
        let Some(problem) = problems.next().flatten() else { return true };
        **result = RecordResult::refused(*problem);
        has_initial |= record.mode == Mode::Initial;
        false
    });
    has_initial
}

/// The later run that has changed a record.
fn changed_by(context: &PassContext<'_>, record: &Record, stored: Option<&StoredRow>) -> Option<RunId> {
    let newer = context.run.newer?;
    let table = &context.run.pipeline.tables[record.table];
    match stored {
        Some(stored) => newer.changed_by(record.table, stored.key(table)),
        None => newer.changed_by(record.table, record.row.key(table)),
    }
}

/// Calls the user's own bulker and service.
fn call_extensions(
    context: &PassContext<'_>,
    tx: &mut DbTransaction<'_>,
    batch: &[PendingRecord<'_>],
) -> Result<(), Refusal> {
    let RunContext { pipeline, extensions: ResolvedExtensions { bulker, service, .. }, is_dry, .. } = context.run;
    if is_dry || context.pass != Pass::Data || (bulker.is_none() && service.is_none()) {
        return Ok(());
    }
    let mut written = Vec::new();
    for pending @ PendingRecord { record, .. } in batch {
        if let outcome @ (Outcome::Inserted | Outcome::Updated | Outcome::Deleted) = pending.outcome() {
            written.push(Written { row: Row { pipeline, table: record.table, row: &record.row }, outcome });
        }
    }
    let mut transaction = Transaction(tx.connection);
    if let Some(bulker) = bulker
        && !written.is_empty()
    {
        bulker.write(&written, &mut transaction)?;
    }
    if let Some(service) = service {
        written.iter().try_for_each(|record| service.call(record, &mut transaction))?;
    }
    Ok(())
}
