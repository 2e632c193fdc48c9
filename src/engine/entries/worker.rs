//! Applies the inbox's entries, a batch to a transaction, which also moves them to the archive.
//!
//! A batch goes through the validator and the bulker as a small file would. An entry succeeds or fails whole, though it
//! may be several records with relations: so a batch in which some fail is taken back, and applied again without them.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::parse::{BATCH_SIZE, Failures, RECORD_BITS, mode_of, parse};
use super::pipelines::Pipelines;
use crate::bulker::{Bulker, CommitOrder};
use crate::common::{CancelToken, Claim, DbError, Error, Keyword, host};
use crate::config::{DefaultMode, Settings};
use crate::context::{PackedRecords, PassContext, PassKind, RunContext};
use crate::db::{Access, BoundPipeline, Database, WriteOrder, migrations};
use crate::descriptor::{Descriptor, Pass};
use crate::engine::binding::create_tables;
use crate::engine::request::PreparedPipeline;
use crate::engine::{Engine, ImportRequest};
use crate::extension::{self, Cause, Processor, Refusal, ResolvedExtensions, Transaction};
use crate::ledger::commits::Checkpoint;
use crate::ledger::entries::{self, Batch, EntryStatus, PARTITIONS, StoredEntry, Stream};
use crate::ledger::journal::{JournalDetail, stream};
use crate::ledger::lock::{Holder, LockGuard};
use crate::ledger::runs::{self, FencingToken, History, NO_HOLDER};
use crate::ledger::{Counts, Report, RunKind, from_json, problems, seconds_since};
use crate::model::unread::Unread;
use crate::model::{Code, Level, Mode, Outcome, Status};
use crate::plan::ParsedBatch;
use crate::validator::Validator;

/// Only giving up the whole transaction ends a deadlock.
const RETRY_TIMEOUT: Duration = Duration::from_millis(200);

/// One thread's work on the entries of one pipeline and unit. It yields to any run that needs its locks.
pub struct EntryWorker {
    stream: Stream,
    pipelines: Pipelines,
    settings: Settings,
    extensions: ResolvedExtensions,
    database: Database,
    lookup_database: Database,
    fence: FencingToken,
    /// What the last batch held and the descriptor does not map.
    unread: RefCell<Unread>,
    _lock_guard: LockGuard,
}

impl EntryWorker {
    pub fn open(engine: &Engine, descriptor: &Descriptor, unit: &str) -> Result<Self, Error> {
        let now = host::now();
        let name = descriptor.name.as_str();
        let request = ImportRequest { unit: unit.into(), ..ImportRequest::default() };
        let PreparedPipeline { pipeline, mut settings, extensions, .. } =
            request.prepare_with(descriptor, engine, &now)?;
        settings.adapt_to_entries();
        let claims = pipeline.claims(unit).into_iter().map(Claim::shared).collect();
        let holder = Holder { is_preemptible: true, ..Holder::new(&format!("entries of {name}"), claims) };
        let address = engine.leased_to(&holder).address;
        let cancel_token = CancelToken::default();
        let lock_guard = LockGuard::acquire(&address, holder, false, &cancel_token)?;

        let database =
            Database::open(&address, Access::Write)?.with_retry_timeout(RETRY_TIMEOUT).with_cancel_token(&cancel_token);
        let report = Report {
            kind: RunKind::Entries,
            status: Status::Success,
            user: "inbox".into(),
            ..Report::new(name, unit, Vec::new())
        };
        let history = if settings.of(Pass::Data).keeps_history { History::Kept } else { History::Off };
        let idempotency_key = runs::idempotency_key_for(&["entries", name, unit, &now[..10]]);
        let (bound, fence) = database.write(|tx| {
            migrations::lock_schema(tx.connection)?;
            let bound = create_tables(&pipeline, tx.connection)?;
            let fence = runs::start(tx.connection, &report, runs::NO_JOB, history, NO_HOLDER, idempotency_key)?;
            Ok::<_, Error>((bound, fence))
        })?;
        Ok(Self {
            stream: Stream { pipeline: name.into(), unit: unit.into() },
            pipelines: Pipelines::new(bound, pipeline, engine.confinement(unit)),
            settings,
            extensions,
            database,
            lookup_database: Database::open(&address, Access::Read)?,
            fence,
            unread: RefCell::default(),
            _lock_guard: lock_guard,
        })
    }

    pub fn has_to_yield(&self) -> bool {
        self.database.cancel_token().is_cancelled()
    }

    /// Applies a batch from each partition that no other thread has. `read` is 0 if there was none.
    pub fn apply(&mut self) -> Result<Counts, Error> {
        self.pipelines.refresh(&self.database)?;
        let is_independent =
            Pass::ALL.iter().all(|&pass| WriteOrder::of(&self.pipelines.unconfined, pass).one_bulker.is_none());
        let mut partitions: Vec<i64> = (0..PARTITIONS).collect();
        if !is_independent || !self.database.address.capabilities().concurrent_writers {
            return self.apply_batch(&partitions, BATCH_SIZE);
        }
        fastrand::shuffle(&mut partitions);
        let mut counts = Counts::default();
        for partition in partitions {
            counts.add(&self.apply_batch(&[partition], BATCH_SIZE)?);
        }
        Ok(counts)
    }

    /// A refusal that takes the transaction with it, as a deferred constraint's does, is narrowed down by halving.
    fn apply_batch(&self, partitions: &[i64], limit: usize) -> Result<Counts, Error> {
        let cancel_token = self.database.cancel_token();
        let take = |limit| self.database.read(|connection| entries::take(connection, &self.stream, partitions, limit));
        let mut numbers = Vec::new();
        let result = self.database.atomically(cancel_token, || {
            let taken = take(limit)?;
            numbers = taken.entries.iter().map(|entry| entry.number).collect();
            if numbers.is_empty() { Ok(Counts::default()) } else { self.apply_and_archive(taken, Failures::new()) }
        });
        let Err(Error::Db(cause @ (DbError::Refused(_) | DbError::RolledBack(_)))) = &result else { return result };
        match *numbers {
            [] => result,
            [number] => self.database.atomically(cancel_token, || {
                let mut taken = take(1)?;
                taken.entries.retain(|entry| entry.number == number);
                let failures = taken.entries.iter().map(|_| (number, cause.to_string())).collect();
                self.apply_and_archive(taken, failures)
            }),
            _ => self.apply_batch(partitions, numbers.len() / 2),
        }
    }

    fn apply_and_archive(&self, batch: Batch, mut failures: Failures) -> Result<Counts, Error> {
        let Batch { entries: mut taken, is_confined } = batch;
        let started = Instant::now();
        let pipeline = self.pipelines.get(is_confined).unwrap_or_else(|cause| {
            failures.extend(taken.iter().map(|entry| (entry.number, cause.clone())));
            &self.pipelines.unconfined
        });
        let waits = pipeline.entries.waits_after_error;
        let (applied, mut counts) = loop {
            if waits {
                leave_blocked(&mut taken, &mut failures);
            }
            let rest: Vec<&StoredEntry> = taken.iter().filter(|entry| !failures.contains_key(&entry.number)).collect();
            self.database.read(|connection| connection.savepoint())?;
            let mut new_failures = Failures::new();
            let counts = match &self.extensions.processor {
                Some(processor) => self.process(&rest, &**processor, &mut new_failures)?,
                None => self.load(pipeline, &rest, &mut new_failures)?,
            };
            if new_failures.is_empty() {
                break (rest.iter().map(|entry| entry.number).collect::<Vec<_>>(), counts);
            }
            if !self.database.read(|connection| connection.rollback_savepoint())? {
                return Err(DbError::RolledBack("it refused a record".into()).into());
            }
            // What an entry wrote before it failed may be the cause of a later failure of its key.
            let may_fail_late = pipeline.has_relations() || pipeline.roots.len() > 1;
            let mut failed_keys = HashSet::default();
            for entry in rest {
                let Some(error) = new_failures.remove(&entry.number) else { continue };
                let is_first_of_key = failed_keys.insert(&entry.key);
                if is_first_of_key || !may_fail_late {
                    failures.insert(entry.number, error);
                }
            }
        };
        counts.records.count(Outcome::Rejected, failures.len() as i64);
        self.database.read(|connection| {
            for (&number, error) in &failures {
                entries::fail(connection, number, error, waits)?;
            }
            entries::move_to_archive(connection, &applied, EntryStatus::Processed)?;
            if !applied.is_empty() {
                self.pipelines.add_writers(connection)?;
            }
            runs::amend(connection, self.fence.run, |report| {
                report.counts.add(&counts);
                report.unread.merge(&self.unread.take());
                report.seconds = ((report.seconds + seconds_since(started)) * 1000.0).round() / 1000.0;
                report.conclude(false);
            })?;
            stream::publish(connection)
        })?;
        Ok(counts)
    }

    fn process(
        &self,
        entries: &[&StoredEntry],
        processor: &dyn Processor,
        failures: &mut Failures,
    ) -> Result<Counts, Error> {
        let mut counts = Counts::default();
        for stored @ StoredEntry { number, id, key, unit, data, .. } in entries {
            let entry = extension::Entry {
                id: id.clone(),
                key: key.clone(),
                unit: unit.clone(),
                mode: mode_of(stored),
                data: from_json(data)?,
            };
            let mut own_reason = None;
            let processed =
                self.database.transaction(|tx| match processor.process(&entry, &mut Transaction(tx.connection)) {
                    Ok(()) => Ok(()),
                    Err(Refusal(Cause::Db(error))) => Err(error),
                    Err(Refusal(Cause::Extension(reason))) => {
                        own_reason = Some(reason.clone());
                        Err(DbError::Refused(reason))
                    }
                });
            match processed {
                Ok(()) => counts.records.count(Outcome::Updated, 1),
                Err(error @ DbError::Refused(_)) => {
                    _ = failures.insert(*number, own_reason.unwrap_or_else(|| error.to_string()))
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(counts)
    }

    fn load(
        &self,
        pipeline: &BoundPipeline,
        entries: &[&StoredEntry],
        failures: &mut Failures,
    ) -> Result<Counts, Error> {
        let batches = parse(pipeline, self.settings.of(Pass::Data).limits, entries, failures);
        let data_pass = self.pass(pipeline, PassKind::Data, &batches)?;
        let mut counts = data_pass.counts.clone();
        if pipeline.has_relations() {
            counts.add(&self.pass(pipeline, PassKind::Relations(Box::new(data_pass)), &batches)?.counts);
        }
        if counts.has_errors() || counts.invalid_modes > 0 {
            self.collect_failures(entries, failures)?;
        }
        Ok(counts)
    }

    fn pass(
        &self,
        pipeline: &BoundPipeline,
        kind: PassKind,
        batches: &[(Mode, ParsedBatch)],
    ) -> Result<Checkpoint, Error> {
        let journal_detail = JournalDetail::from_history(self.settings.of(Pass::Data).keeps_history);
        let run = RunContext::new(
            pipeline,
            &self.extensions,
            &self.database,
            Some(&self.lookup_database),
            self.fence,
            journal_detail,
        );
        let context = PassContext::new(run, kind, &self.settings)?;
        let mut validator = Validator::of(&context);
        let mut records = Vec::new();
        for (mode, parsed) in batches {
            validator.mode = DefaultMode::Set(*mode);
            records.extend(validator.validate(parsed, |number| context.wants(number))?);
        }
        records.retain(|record| context.concerns(record));
        let unread = validator.finish().unread;
        if context.pass == Pass::Data {
            self.unread.replace(unread);
        }
        Bulker::new(&context, None, CommitOrder::ByKey).commit(&[PackedRecords::pack(&records, run.pipeline)?])?;
        Ok(context.state.committed())
    }

    /// Makes the problems that the bulker has stored the errors of their entries.
    fn collect_failures(&self, entries: &[&StoredEntry], failures: &mut Failures) -> Result<(), Error> {
        let per_entry = (self.pipelines.unconfined.roots.len() as i64) << RECORD_BITS;
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return Ok(()) };
        let mut after = problems::Cursor::before(first.number * per_entry);
        while after.record / per_entry <= last.number {
            let page = self.database.read(|connection| problems::page(connection, self.fence.run, after, 5000))?;
            let Some(end) = page.last() else { break };
            after = end.cursor();
            for problem in &page {
                let is_error = problem.level != Level::Warn.as_str() || problem.code == Code::InvalidMode.as_str();
                let number = problem.record / per_entry;
                if is_error && entries.binary_search_by_key(&number, |entry| entry.number).is_ok() {
                    let error = failures.entry(number).or_default();
                    if !error.is_empty() {
                        error.push('\n');
                    }
                    *error += &problem.sentence();
                }
            }
        }
        Ok(())
    }
}

/// Leaves in the inbox the entries that come after a failed one of their key.
fn leave_blocked(taken: &mut Vec<StoredEntry>, failures: &mut Failures) {
    let mut failed_keys = HashSet::default();
    taken.retain(|entry| {
        let is_blocked = failed_keys.contains(&entry.key);
        if is_blocked {
            failures.remove(&entry.number);
        } else if failures.contains_key(&entry.number) {
            failed_keys.insert(entry.key.clone());
        }
        !is_blocked
    });
}
