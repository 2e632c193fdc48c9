//! Applies the inbox's entries, a batch to a transaction, which also moves them to the archive.
//!
//! A batch goes through the validator and the bulker as a small file would. An entry succeeds or fails whole, though it
//! may be several records with relations: so a batch in which some fail is taken back, and applied again without them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::import::create_tables;
use super::pass::look_up;
use super::prepare::PreparedPipeline;
use super::{Engine, ImportRequest};
use crate::bulker::{Bulker, PassState, Work};
use crate::common::{CancelToken, Claim, DbError, Error, Keyword};
use crate::config::{DefaultMode, PassSettings};
use crate::db::{Access, Database, Dialect, Schema, WriteOrder};
use crate::descriptor::{Descriptor, Pass};
use crate::extension::{self, Cause, Processor, Refusal, Transaction};
use crate::ledger::entries::{self, EntryStatus, PARTITIONS, StoredEntry, Stream};
use crate::ledger::journal::JournalDetail;
use crate::ledger::lock::{Holder, LockGuard};
use crate::ledger::runs::{self, FencingToken, History, NOBODY};
use crate::ledger::{Counts, Report, RunId, RunKind, from_json, problems, seconds_since};
use crate::model::unread::Unread;
use crate::model::{Key, Level, Mode, Outcome, Status};
use crate::parser::{Input, Source};
use crate::plan::{ParsedBatch, RecordBatch};
use crate::validator::Validator;

const BATCH_SIZE: usize = 1000;
/// An entry's records are numbered below its own number.
const RECORD_BITS: u32 = 20;
/// Only giving up the whole transaction ends a deadlock.
const RETRY_TIMEOUT: Duration = Duration::from_millis(200);

/// The error of each entry, by its number.
type Failures = BTreeMap<i64, String>;

/// One thread's turn at the entries of one pipeline and unit. It yields to any run that needs its locks.
pub struct EntryWorker {
    stream: Stream,
    prepared: PreparedPipeline,
    schema: Schema,
    orders: [WriteOrder; 2],
    database: Database,
    reader: Database,
    run: RunId,
    /// What the last batch held and the descriptor does not map.
    unread: RefCell<Unread>,
    cancel_token: CancelToken,
    _hold: LockGuard,
}

impl EntryWorker {
    pub fn open(engine: &Engine, descriptor: &Descriptor, unit: &str) -> Result<Self, Error> {
        let (request, now) =
            (ImportRequest { unit: unit.into(), ..ImportRequest::default() }, crate::common::host::now());
        let mut prepared = request.prepare_with(descriptor, engine, &now)?;
        let (name, cancel_token) = (descriptor.name.as_str(), CancelToken::default());
        let claims = prepared.pipeline.claims(unit).into_iter().map(Claim::shared).collect();
        let holder = Holder { yields: true, ..Holder::new(&format!("entries of {name}"), claims) };
        let address = engine.leased_to(&holder).address;
        let lock_guard = LockGuard::acquire(&address, holder, false, &cancel_token)?;

        let mut database = Database::open(&address, Access::Write)?;
        (database.retry_timeout, database.cancel_token) = (RETRY_TIMEOUT, cancel_token.clone());
        let report = Report {
            kind: RunKind::Entries,
            status: Status::Success,
            user: "inbox".into(),
            ..Report::new(name, unit, Vec::new())
        };
        let history = if prepared.settings.of(Pass::Data).keeps_history { History::Kept } else { History::Off };
        let idempotency_key = runs::idempotency_key_for(&["entries", name, unit, &now[..10]]);
        let ((pipeline, schema), fence) = database.write(|tx| {
            tx.connection.lock_schema()?;
            let created = create_tables(prepared.pipeline.clone(), tx.connection)?;
            Ok::<_, Error>((created, runs::start(tx.connection, &report, "null", history, (NOBODY, idempotency_key))?))
        })?;
        let orders = [Pass::Data, Pass::Relations].map(|pass| WriteOrder::of(&schema, &pipeline, pass));
        prepared.pipeline = pipeline;
        let (stream, reader) =
            (Stream { pipeline: name.into(), unit: unit.into() }, Database::open(&address, Access::Read)?);
        Ok(Self {
            stream,
            prepared,
            schema,
            orders,
            database,
            reader,
            run: fence.run,
            unread: RefCell::default(),
            cancel_token,
            _hold: lock_guard,
        })
    }

    pub fn has_to_yield(&self) -> bool {
        self.cancel_token.is_cancelled()
    }

    /// Applies a batch from each lane that no other thread has. `read` is 0 if there was none.
    pub fn apply(&mut self) -> Result<Counts, Error> {
        let now = BTreeMap::from([("now".into(), crate::common::host::now())]);
        self.prepared.pipeline.set_params(&now).map_err(Error::Usage)?;
        let is_parallel = self.database.address.dialect() == Dialect::Postgres
            && self.orders.iter().all(|order| order.one_bulker.is_none());
        let (mut partitions, mut counts): (Vec<i64>, _) = ((0..PARTITIONS).collect(), Counts::default());
        if is_parallel {
            fastrand::shuffle(&mut partitions);
        }
        for partitions in partitions.chunks(if is_parallel { 1 } else { partitions.len() }) {
            counts.add(&self.batch(partitions, BATCH_SIZE)?);
        }
        Ok(counts)
    }

    /// A refusal that takes the transaction with it, as a deferred constraint's does, is narrowed down by halving.
    fn batch(&self, partitions: &[i64], limit: usize) -> Result<Counts, Error> {
        let mut numbers = Vec::new();
        let result = self.database.atomically(&self.cancel_token, || {
            let taken = self.database.read(|connection| entries::take(connection, &self.stream, partitions, limit))?;
            numbers = taken.iter().map(|entry| entry.number).collect();
            if taken.is_empty() { Ok(Counts::default()) } else { self.settle(taken, Failures::new()) }
        });
        match (result, numbers.as_slice()) {
            (Err(Error::Db(cause @ (DbError::Refused(_) | DbError::RolledBack(_)))), &[number]) => {
                self.database.atomically(&self.cancel_token, || {
                    let mut taken =
                        self.database.read(|connection| entries::take(connection, &self.stream, partitions, 1))?;
                    taken.retain(|entry| entry.number == number);
                    let failures = taken.iter().map(|_| (number, cause.to_string())).collect();
                    self.settle(taken, failures)
                })
            }
            (Err(Error::Db(DbError::Refused(_) | DbError::RolledBack(_))), [_, _, ..]) => {
                self.batch(partitions, numbers.len() / 2)
            }
            (result, _) => result,
        }
    }

    fn settle(&self, mut taken: Vec<StoredEntry>, mut failures: Failures) -> Result<Counts, Error> {
        let (waits, started) = (self.prepared.pipeline.entries.waits_after_error, Instant::now());
        let (applied, mut counts) = loop {
            if waits {
                let mut blocked = foldhash::HashSet::default();
                taken.retain(|entry| {
                    !blocked.contains(&entry.key)
                        && (!failures.contains_key(&entry.number) || blocked.insert(entry.key.clone()))
                });
                failures.retain(|number, _| taken.binary_search_by_key(number, |entry| entry.number).is_ok());
            }
            let rest: Vec<&StoredEntry> = taken.iter().filter(|entry| !failures.contains_key(&entry.number)).collect();
            self.database.read(|connection| connection.execute("SAVEPOINT impex_entries"))?;
            let mut more = Failures::new();
            let counts = match &self.prepared.extensions.processor {
                Some(processor) => self.process(&rest, &**processor, &mut more),
                None => self.load(&rest, &mut more),
            }?;
            if more.is_empty() {
                break (rest.iter().map(|entry| entry.number).collect::<Vec<_>>(), counts);
            }
            self.database.read(|connection| connection.execute("ROLLBACK TO impex_entries"))?;
            // What an entry wrote before it failed may be the cause of a later failure of its key.
            let (pipeline, mut keys) = (&self.prepared.pipeline, foldhash::HashSet::default());
            let may_fail_late = pipeline.has_relations() || pipeline.roots.len() > 1;
            let sure = rest.iter().filter_map(|entry| {
                more.remove_entry(&entry.number).filter(|_| keys.insert(&entry.key) || !may_fail_late)
            });
            failures.extend(sure);
        };
        counts.records.count(Outcome::Rejected, failures.len() as i64);
        self.database.read(|connection| {
            failures.iter().try_for_each(|(&number, error)| entries::fail(connection, number, error, waits))?;
            entries::move_to_archive(connection, &applied, EntryStatus::Processed)?;
            runs::amend(connection, self.run, |report| {
                report.counts.add(&counts);
                report.unread.merge(&self.unread.take());
                report.seconds = ((report.seconds + seconds_since(started)) * 1000.0).round() / 1000.0;
                report.conclude(false);
            })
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
            let mut reason = None;
            let processed = self.database.transaction(|tx| {
                processor.process(&entry, &mut Transaction(tx.connection)).map_err(|Refusal(cause)| match cause {
                    Cause::Own(own) => DbError::Refused(reason.insert(own).clone()),
                    Cause::Db(error) => error,
                })
            });
            match processed {
                Err(error @ DbError::Refused(_)) => {
                    _ = failures.insert(*number, reason.unwrap_or_else(|| error.to_string()))
                }
                processed => processed.map(|()| counts.records.count(Outcome::Updated, 1))?,
            }
        }
        Ok(counts)
    }

    fn load(&self, entries: &[&StoredEntry], failures: &mut Failures) -> Result<Counts, Error> {
        let (
            Self {
                prepared: PreparedPipeline { pipeline, settings, extensions, .. },
                schema,
                database,
                cancel_token,
                reader,
                ..
            },
            mut counts,
        ) = (self, Counts::default());
        let batches = self.parse(entries, failures);
        let (finder, mut data_pass) =
            (|reference: usize, lookup_keys: &[Key]| look_up(Some(reader), schema, reference, lookup_keys), None);
        for &pass in Pass::ALL.iter().filter(|&&pass| pass == Pass::Data || pipeline.has_relations()) {
            let mut state = database.read(|connection| PassState::open(connection, self.run, pass.into()))?;
            state.data_pass = data_pass.take();
            let settings = &PassSettings { mode: DefaultMode::Unset, ..settings.of(pass).clone() };
            let work = Work {
                pipeline,
                schema,
                pass,
                order: &self.orders[pass as usize],
                settings,
                database,
                fence: FencingToken::new(self.run, NOBODY),
                cancel_token,
                detail: if settings.keeps_history { JournalDetail::Compact } else { JournalDetail::Off },
                state: &state,
                fetcher: None,
                extensions,
                is_dry: false,
            };
            let (mut validator, mut records) = (Validator::new(pipeline, pass, settings.mode, &finder), Vec::new());
            validator.extension = extensions.validator.as_deref();
            for (mode, parsed) in &batches {
                validator.mode = DefaultMode::Set(*mode);
                records.extend(
                    validator
                        .validate(parsed, |number| work.wants(number))?
                        .into_iter()
                        .filter(|record| work.concerns(record)),
                );
            }
            if pass == Pass::Data {
                self.unread.replace(validator.unread);
            }
            Bulker::new(work).commit(&mut records)?;
            counts.add(&data_pass.insert(state.close()).counts);
        }
        if counts.has_errors() || counts.invalid_modes > 0 {
            self.collect(entries, failures)?;
        }
        Ok(counts)
    }

    /// The entries' records, in batches of one mode. An entry's data stands where the first table has its records.
    fn parse(&self, entries: &[&StoredEntry], failures: &mut Failures) -> Vec<(Mode, ParsedBatch)> {
        let PreparedPipeline { pipeline, settings, .. } = &self.prepared;
        let route = pipeline
            .roots
            .first()
            .and_then(|&root| pipeline.tables[root].at.as_ref()?.routes()?.into_iter().next())
            .unwrap_or_default();
        let names =
            route.iter().map(|name| serde_json::Value::from(name.map_or("record", |name| pipeline.names.text(name))));
        let (opening, closing): (String, _) =
            (names.map(|name| format!("{{{name}:")).collect(), "}".repeat(route.len()));
        let (mut batches, mut waiting) =
            (Vec::new(), entries.chunk_by(|a, b| a.mode == b.mode).rev().collect::<Vec<_>>());
        while let Some(own) = waiting.pop() {
            let (mut bytes, mut ends) = (Vec::new(), Vec::new());
            for entry in own {
                [&opening, &entry.data, &closing, "\n"].iter().for_each(|part| bytes.extend(part.as_bytes()));
                ends.push(bytes.len() as u64);
            }
            let source =
                Source { input: &Input::json_lines("data", bytes), pipeline, limits: settings.of(Pass::Data).limits };
            match (read_all(source), own) {
                (Err(error), [entry]) => _ = failures.insert(entry.number, error.message),
                (Err(_), _) => waiting.extend(own.chunks(1).rev()),
                (Ok(read), _) => {
                    let mut seen = vec![0; own.len()];
                    for batch in read {
                        let ordinals = batch.raw_records.iter().map(|raw| {
                            let position = ends.partition_point(|&end| end <= raw.span.start);
                            seen[position] += 1;
                            ((own[position].number as u64) << RECORD_BITS) + seen[position] - 1
                        });
                        batches.push((mode_of(own[0]), ParsedBatch { ordinals: ordinals.collect(), batch, file: 0 }));
                    }
                    let unfit = own.iter().zip(seen).filter(|(_, records)| !(1..1 << RECORD_BITS).contains(records));
                    failures.extend(
                        unfit.map(|(entry, records)| {
                            (entry.number, format!("its data holds {records} records; send one"))
                        }),
                    );
                }
            }
        }
        batches
    }

    /// Makes the problems that the bulker has entered the errors of their entries.
    fn collect(&self, entries: &[&StoredEntry], failures: &mut Failures) -> Result<(), Error> {
        let per_entry = (self.prepared.pipeline.roots.len() as i64) << RECORD_BITS;
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return Ok(()) };
        let mut after = (first.number * per_entry - 1, i64::MAX);
        while after.0 / per_entry <= last.number {
            let page = self.database.read(|connection| problems::page(connection, self.run, after, 5000))?;
            let Some(end) = page.last() else { break };
            after = (end.record, end.position);
            let is_error = |problem: &&problems::StoredProblem| {
                problem.level != Level::Warn.as_str() || problem.code == crate::model::Code::InvalidMode.as_str()
            };
            for problem in page.iter().filter(is_error) {
                let number = problem.record / per_entry;
                if entries.binary_search_by_key(&number, |entry| entry.number).is_ok() {
                    let error = failures.entry(number).or_default();
                    *error += &format!("{}{}", if error.is_empty() { "" } else { "\n" }, problem.sentence());
                }
            }
        }
        Ok(())
    }
}

fn read_all(source: Source<'_>) -> Result<Vec<RecordBatch>, crate::common::SourceError> {
    let (mut reader, mut batches, mut more) = (source.open()?, Vec::new(), true);
    while more {
        let mut batch = RecordBatch::new(source.pipeline, BATCH_SIZE);
        more = reader.fill(&mut batch)?;
        batches.push(batch);
    }
    Ok(batches)
}

fn mode_of(entry: &StoredEntry) -> Mode {
    Mode::from_keyword(&entry.mode).unwrap_or(Mode::Omit)
}
