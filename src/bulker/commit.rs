//! Writes records in one transaction, with their counts, problems, history and checkpoint.

use super::batch::BatchWriter;
use super::bisector::Bisector;
use super::constraints::Constraints;
use super::error::WriteError;
use super::levels::CommitOrder;
use super::pending::PendingRecord;
use super::queued::QueuedRecord;
use super::stats::CommitStats;
use super::targets::TargetCache;
use super::{Fetcher, levels, post_commit};
use crate::common::{DbError, DbResult};
use crate::context::{PackedRecords, PassContext, PassKind};
use crate::db::{BoundTable, DbTransaction};
use crate::ledger::commits::{self, Checkpoint, CommitId};
use crate::ledger::deletions;
use crate::plan::Record;

/// A batch ends at this many packed bytes, however few records it has.
const BATCH_BYTES: usize = 2 << 20;

pub struct Bulker<'a> {
    pub(super) context: &'a PassContext<'a>,
    fetcher: Option<&'a Fetcher<'a>>,
    order: CommitOrder,
    targets: TargetCache,
    /// None while it is optimistic.
    bisector: Option<Bisector>,
    /// Read at the first refusal.
    constraints: Option<Constraints>,
}

/// What an attempt at a commit has done.
#[derive(Default)]
struct Attempt {
    checkpoint: Checkpoint,
    /// Kept only for post-commit work.
    loaded: Vec<Record>,
}

impl<'a> Bulker<'a> {
    pub fn new(context: &'a PassContext<'a>, fetcher: Option<&'a Fetcher<'a>>, order: CommitOrder) -> Self {
        Self { context, fetcher, order, targets: TargetCache::default(), bisector: None, constraints: None }
    }

    /// Writes records, given in file order as far as that matters, and adds them to the pass's state.
    pub fn commit(&mut self, parts: &[PackedRecords]) -> DbResult<()> {
        let mut fresh = Vec::with_capacity(parts.iter().map(PackedRecords::count).sum());
        // A resumed run passes on those done records that still lack their post-commit work.
        let mut done = Vec::new();
        for record in parts.iter().flat_map(PackedRecords::iter).map(QueuedRecord::new) {
            match self.context.state.is_done(record.number()) {
                true => done.push(record.unpack()?),
                false => fresh.push(record),
            }
        }
        post_commit::run(self.context, self.fetcher, &done)?;
        self.ignore_deleted(&mut fresh)?;
        self.commit_queued(&mut fresh)?;
        self.bisector = self.bisector.take().and_then(Bisector::for_next_commit);
        self.refresh_statistics()
    }

    /// "A links X; DELETE A; A" leaves no link.
    fn ignore_deleted(&self, records: &mut [QueuedRecord<'_>]) -> DbResult<()> {
        let PassContext { run, kind, .. } = self.context;
        if matches!(kind, PassKind::Relations(data_pass) if data_pass.counts.records.deleted > 0) {
            let hashes: Vec<u64> = records.iter().map(|record| record.header.key_hash).collect();
            let last = run.database.read(|connection| deletions::last(connection, run.fence.run, &hashes))?;
            for (record, hash) in records.iter_mut().zip(&hashes) {
                record.is_ignored = last.get(hash) > Some(&record.number());
            }
        }
        Ok(())
    }

    fn commit_queued(&mut self, all: &mut [QueuedRecord<'_>]) -> DbResult<()> {
        let context @ PassContext { run, kind, state, .. } = self.context;
        let Some(first_record) = all.iter().map(QueuedRecord::number).min() else { return Ok(()) };
        let id = CommitId { run: run.fence.run, phase: kind.phase(), first_record };
        loop {
            let mut written = Attempt::default();
            let problem = match run.database.retry(run.cancel_token, || self.attempt(id, all, &mut written)) {
                Ok(()) => {
                    state.add(&written.checkpoint);
                    return post_commit::run(context, self.fetcher, &written.loaded);
                }
                Err(WriteError::Db(error)) => return Err(error),
                Err(WriteError::Refused(problem)) => problem,
            };
            let was_optimistic = self.bisector.is_none();
            self.bisector.get_or_insert_default().saw_refusal = true;
            match all {
                _ if was_optimistic => {}
                [record] if !record.has_early_outcome() => record.refusal = Some(problem),
                [] | [_] => return Err(DbError::Failed(problem.reason)),
                _ => {
                    all.sort_unstable_by_key(QueuedRecord::number);
                    let (earlier, later) = all.split_at_mut(all.len() / 2);
                    self.commit_queued(earlier)?;
                    return self.commit_queued(later);
                }
            }
        }
    }

    /// If an earlier attempt turns out to have committed, what that has written stands.
    fn attempt(&mut self, id: CommitId, all: &mut [QueuedRecord<'_>], written: &mut Attempt) -> Result<(), WriteError> {
        let context = self.context;
        levels::sort(all, context.run.pipeline, context.pass, &context.order, self.order)?;
        context.run.database.transaction(|tx| {
            if context.run.claim(tx.connection, id)? {
                tx.insert_method = context.settings.insert_method;
                *written = self.write(tx, all)?;
                if context.run.is_guarded {
                    tx.connection.check_deferred()?;
                }
                commits::complete(tx.connection, id, &written.checkpoint)?;
            }
            Ok(())
        })
    }

    fn write(&mut self, tx: &mut DbTransaction<'_>, all: &[QueuedRecord<'_>]) -> Result<Attempt, WriteError> {
        let context = self.context;
        let mut stats = CommitStats::default();
        let mut loaded = Vec::new();
        // A guarded run has one COMMIT, which is too late to learn of a refusal.
        let checks_constraints = self.bisector.is_some() || context.run.is_guarded;
        if checks_constraints && self.constraints.is_none() {
            self.constraints = Some(Constraints::of(context, tx.connection)?);
        }
        let constraints = self.constraints.as_ref().filter(|_| checks_constraints);
        let mut writer = BatchWriter { context, targets: &mut self.targets, constraints };
        let mut records = Vec::new();
        for queued in batches(all, context.settings.batch_size) {
            records.clear();
            for record in queued {
                records.push(record.unpack()?);
            }
            let level = queued[0].sort_key.level;
            let mut batch: Vec<_> =
                records.iter_mut().map(|record| PendingRecord { level, ..PendingRecord::new(record) }).collect();
            match &mut self.bisector {
                _ if queued[0].has_early_outcome() => {}
                None => stats.counts.add(&writer.write(tx, &mut batch, context.run.is_dry)?),
                Some(bisector) => bisector.write(&mut batch, |part, fetches_all| {
                    let written = tx.savepoint(|tx| writer.write(tx, part, fetches_all || context.run.is_dry))?;
                    Ok(written.map(|counts| stats.counts.add(&counts)))
                })?,
            }
            stats.add(context, tx.connection, &batch)?;
            if context.has_post_commit() {
                let is_loaded: Vec<bool> = batch.iter().map(|pending| pending.outcome().is_loaded()).collect();
                loaded.extend(
                    records.drain(..).zip(is_loaded).filter_map(|(record, is_loaded)| is_loaded.then_some(record)),
                );
            }
        }
        Ok(Attempt { checkpoint: stats.into_checkpoint(context), loaded })
    }

    /// A planner that still takes a table for empty would scan all of it for every batch.
    fn refresh_statistics(&self) -> DbResult<()> {
        let PassContext { run, state, .. } = self.context;
        for id in 0..run.pipeline.tables.len() {
            let BoundTable { db_table, column_map, .. } = run.pipeline.table(id);
            if !run.is_dry
                && !db_table.is_view
                && let Some(gained) = state.claim_analysis(&db_table.name)
                && let Some(sql) = run.database.address.backend.analyze(db_table, &column_map.key)
            {
                tracing::debug!("refreshing the statistics of `{}` at {gained} new rows", db_table.name);
                run.database.retry(run.cancel_token, || run.database.transaction(|tx| tx.connection.execute(&sql)))?;
            }
        }
        Ok(())
    }
}

/// Cuts sorted records into batches, each of one level.
fn batches<'q, 'p>(
    mut rest: &'q [QueuedRecord<'p>],
    batch_size: usize,
) -> impl Iterator<Item = &'q [QueuedRecord<'p>]> {
    std::iter::from_fn(move || {
        let level = rest.first()?.sort_key.level;
        let mut bytes = 0;
        let fits = |record: &&QueuedRecord<'_>| {
            let has_room = bytes < BATCH_BYTES;
            bytes += record.packed.bytes.len();
            has_room && record.sort_key.level == level
        };
        let count = rest.iter().take(batch_size).take_while(fits).count();
        rest.split_off(..count)
    })
}
