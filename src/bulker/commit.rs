//! Writes records in one transaction, with their counts, problems, history and checkpoint.

use super::batch::BatchWriter;
use super::bisector::Bisector;
use super::constraints::Constraints;
use super::error::WriteError;
use super::pending::PendingRecord;
use super::stats::CommitStats;
use super::targets::TargetCache;
use super::{Fetcher, levels, post_commit};
use crate::common::{DbError, DbResult};
use crate::context::{PassContext, PassKind};
use crate::db::{BoundTable, DbTransaction};
use crate::ledger::commits::{self, Checkpoint, CommitId};
use crate::ledger::deletions;
use crate::model::Outcome;
use crate::plan::{Record, prefetch};

pub struct Bulker<'a> {
    context: &'a PassContext<'a>,
    fetcher: Option<&'a Fetcher<'a>>,
    targets: TargetCache,
    /// None while it is optimistic.
    bisector: Option<Bisector>,
    /// Read at the first refusal.
    constraints: Option<Constraints>,
}

impl<'a> Bulker<'a> {
    pub fn new(context: &'a PassContext<'a>, fetcher: Option<&'a Fetcher<'a>>) -> Self {
        Self { context, fetcher, targets: TargetCache::default(), bisector: None, constraints: None }
    }

    /// Writes records, given in file order as far as that matters, and adds them to the pass's state.
    pub fn commit(&mut self, records: &mut [Record]) -> DbResult<()> {
        self.ignore_deleted(records)?;
        // A resumed run passes on those done records that still lack their post-commit work.
        let (done, fresh): (Vec<_>, Vec<_>) =
            records.iter_mut().partition(|record| self.context.state.is_done(record.position.number));
        post_commit::run(self.context, self.fetcher, done.into_iter().map(|record| &*record))?;
        self.commit_pending(&mut fresh.into_iter().map(PendingRecord::new).collect::<Vec<_>>())?;
        self.bisector = self.bisector.take().and_then(Bisector::for_next_commit);
        self.refresh_statistics()
    }

    /// "A links X; DELETE A; A" leaves no link.
    fn ignore_deleted(&self, records: &mut [Record]) -> DbResult<()> {
        let PassContext { run, kind, .. } = self.context;
        if matches!(kind, PassKind::Relations(data_pass) if data_pass.counts.records.deleted > 0) {
            let hashes: Vec<u64> = records.iter().map(|record| record.key_hash).collect();
            let last = run.database.read(|connection| deletions::last(connection, run.fence.run, &hashes))?;
            for record in records.iter_mut().filter(|record| last.get(&record.key_hash) > Some(&record.position.number))
            {
                record.early_outcome.get_or_insert(Outcome::Ignored);
            }
        }
        Ok(())
    }

    fn commit_pending(&mut self, all: &mut [PendingRecord<'_>]) -> DbResult<()> {
        let context @ PassContext { run, kind, state, .. } = self.context;
        let Some(first_record) = all.iter().map(PendingRecord::number).min() else { return Ok(()) };
        let id = CommitId { run: run.fence.run, phase: kind.phase(), first_record };
        loop {
            let mut checkpoint = Checkpoint::default();
            let problem = match run.database.retry(run.cancel_token, || self.attempt(id, all, &mut checkpoint)) {
                Ok(()) => {
                    state.add(&checkpoint);
                    let loaded = all.iter().filter(|pending| pending.outcome().is_loaded());
                    return post_commit::run(context, self.fetcher, loaded.map(|pending| &*pending.record));
                }
                Err(WriteError::Db(error)) => return Err(error),
                Err(WriteError::Refused(problem)) => problem,
            };
            let was_optimistic = self.bisector.is_none();
            self.bisector.get_or_insert_default().saw_refusal = true;
            match all {
                _ if was_optimistic => {}
                [PendingRecord { record, .. }] if record.early_outcome.is_none() => {
                    record.early_outcome = Some(Outcome::Rejected);
                    record.problems.push(*problem);
                }
                [] | [_] => return Err(DbError::Failed(problem.reason)),
                _ => {
                    all.sort_unstable_by_key(PendingRecord::number);
                    let (earlier, later) = all.split_at_mut(all.len() / 2);
                    self.commit_pending(earlier)?;
                    return self.commit_pending(later);
                }
            }
        }
    }

    /// If an earlier attempt turns out to have committed, its checkpoint and results stand.
    fn attempt(
        &mut self,
        id: CommitId,
        all: &mut [PendingRecord<'_>],
        checkpoint: &mut Checkpoint,
    ) -> Result<(), WriteError> {
        let context = self.context;
        levels::sort(all, context.run.pipeline, context.pass, &context.order);
        context.run.database.transaction(|tx| {
            if context.run.claim(tx.connection, id)? {
                tx.insert_method = context.settings.insert_method;
                *checkpoint = self.write(tx, all)?.into_checkpoint(context);
                commits::complete(tx.connection, id, checkpoint)?;
            }
            Ok(())
        })
    }

    fn write(&mut self, tx: &mut DbTransaction<'_>, all: &mut [PendingRecord<'_>]) -> Result<CommitStats, WriteError> {
        let context = self.context;
        let mut stats = CommitStats::default();
        if self.bisector.is_some() && self.constraints.is_none() {
            self.constraints = Some(Constraints::of(context, tx.connection)?);
        }
        let constraints = self.constraints.as_ref().filter(|_| self.bisector.is_some());
        let mut writer = BatchWriter { context, targets: &mut self.targets, constraints };
        for level in all.chunk_by_mut(|a, b| a.sort_key.level == b.sort_key.level) {
            for batch in level.chunks_mut(context.settings.batch_size) {
                prefetch(batch.iter().map(|pending| &*pending.record));
                match &mut self.bisector {
                    _ if batch[0].record.early_outcome.is_some() => {}
                    None => stats.counts.add(&writer.write(tx, batch, context.run.is_dry)?),
                    Some(bisector) => bisector.write(batch, |part, fetches_all| {
                        let written = tx.savepoint(|tx| writer.write(tx, part, fetches_all || context.run.is_dry))?;
                        Ok(written.map(|counts| stats.counts.add(&counts)))
                    })?,
                }
                stats.add(context, tx.connection, batch)?;
            }
        }
        Ok(stats)
    }

    /// A planner that still takes a table for empty would scan all of it for every batch.
    fn refresh_statistics(&self) -> DbResult<()> {
        let PassContext { run, state, .. } = self.context;
        for id in 0..run.pipeline.tables.len() {
            let BoundTable { db_table, column_map, .. } = run.pipeline.table(id);
            if !run.is_dry
                && !db_table.is_view
                && let Some(gained) = state.claim_analysis(&db_table.name)
            {
                tracing::debug!("refreshing the statistics of `{}` at {gained} new rows", db_table.name);
                let sql = run.database.address.backend.analyze(db_table, &column_map.key);
                run.database.retry(run.cancel_token, || run.database.transaction(|tx| tx.connection.execute(&sql)))?;
            }
        }
        Ok(())
    }
}
