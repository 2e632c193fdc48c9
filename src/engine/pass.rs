//! One pass over a run's files: what each of the three stages does.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use flume::{RecvTimeoutError, Sender};
use parking_lot::{Mutex, MutexGuard};

use super::budget::{MemoryBudget, MemoryPermit};
use super::stages::{RoundRobinReceiver, RoundRobinSender, Stages, hand_over};
use super::timer::StageTimer;
use crate::bulker::{Bulker, Work};
use crate::common::{DbError, DbResult, Error, SourceError};
use crate::config::{Log, PassSettings};
use crate::db::{Database, Schema};
use crate::descriptor::Pass;
use crate::ledger::contents::FileId;
use crate::model::unread::Unread;
use crate::model::{Key, Outcome};
use crate::parser::Source;
use crate::plan::{Match, ParsedBatch, Record, RecordBatch};
use crate::validator::Validator;

/// How long a bulker waits for more before it commits what it has.
const GATHERING: Duration = Duration::from_secs(1);

pub struct PassRun<'a> {
    pub work: Work<'a>,
    pub sources: Vec<Source<'a>>,
    /// The chunk to read instead of the sources.
    pub chunk: Option<FileId>,
    /// For the validators' look-ups.
    pub reader: Option<&'a Database>,
    pub log: &'a Log,
    pub allow_empty: bool,

    pub budget: MemoryBudget,
    pub clock: StageTimer,
    pub notes: Mutex<InputSummary>,
}

/// What the parser and the validators find out about the files as a whole.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct InputSummary {
    pub unread: Unread,
    /// The records that were omitted because neither they nor the run named a mode.
    pub without_mode: u64,
    pub warnings: Vec<String>,
}

impl InputSummary {
    pub fn merge(&mut self, other: Self) {
        self.unread.merge(&other.unread);
        self.without_mode += other.without_mode;
        self.warnings.extend(other.warnings);
    }
}

struct Parsed<'b> {
    parsed: ParsedBatch,
    /// How much further into the input it reaches.
    progress: u64,
    _lease: MemoryPermit<'b>,
}

/// One bulker's part of a batch.
struct Part<'b> {
    records: Vec<Record>,
    /// The numbers of the whole batch's refused records, by which every bulker finds the same place to stop.
    refused: Arc<[u64]>,
    /// Its share of the batch's records and bytes.
    progress: (u64, u64),
    lease: MemoryPermit<'b>,
}

impl<'a> PassRun<'a> {
    pub fn new(work: Work<'a>, reader: Option<&'a Database>, log: &'a Log) -> Self {
        let (budget, (clock, notes)) = (MemoryBudget::new(work.settings.buffer_bytes), Default::default());
        Self { work, sources: Vec::new(), chunk: None, reader, log, allow_empty: false, budget, clock, notes }
    }

    pub fn run(&self) -> Result<(), Error> {
        let refused_before = self.work.state.refused();
        self.run_stages(|inbox| self.bulk(inbox, refused_before))
    }

    /// Gives each batch's records, of which only the keys count, to a function instead of a bulker.
    pub fn read_keys(&self, each: impl Fn(Vec<Record>) -> Result<(), Error> + Sync) -> Result<(), Error> {
        self.run_stages(|mut inbox| {
            while let Ok(Part { records, progress, .. }) = inbox.next(None) {
                each(records)?;
                self.log.advance(progress.0, progress.1);
            }
            Ok(())
        })
    }

    /// Gives each batch in file order, with its records, of which only the keys count.
    pub fn read_cuts(&self, each: impl Fn(&ParsedBatch, &[Record]) -> Result<(), Error> + Sync) -> Result<(), Error> {
        let (Work { pipeline, pass, settings, schema, .. }, name) = (self.work, &self.name());
        let _bar = self.show_progress("Cutting");
        let finder = |reference: usize, lookup_keys: &[Key]| look_up(self.reader, schema, reference, lookup_keys);
        Stages { bulkers: 1, queue_size: 1, ..self.stages(name) }.run(
            |sender| self.parse(sender),
            |mut batches, consumers| {
                let mut validator = Validator::new(pipeline, pass, settings.mode, &finder);
                validator.reads_only_keys = true;
                while let Ok(parsed) = batches.next(None) {
                    let records = validator.validate(&parsed.parsed, |_| true)?;
                    if !hand_over(&consumers, [(parsed, records)]) {
                        break;
                    }
                }
                Ok(())
            },
            |mut inbox| {
                while let Ok((parsed, records)) = inbox.next(None) {
                    each(&parsed.parsed, &records)?;
                    self.log.advance(records.len() as u64, parsed.progress);
                }
                Ok(())
            },
        )
    }

    fn run_stages<'b>(
        &'b self,
        bulk: impl Fn(RoundRobinReceiver<Part<'b>>) -> Result<(), Error> + Sync,
    ) -> Result<(), Error> {
        let _bar =
            self.show_progress(if self.work.prunes() { "Prune" } else { self.work.pipeline.pass_id(self.work.pass) });
        self.stages(&self.name()).run(
            |sender| self.parse(sender),
            |batches, bulkers| self.validate(batches, &bulkers),
            bulk,
        )
    }

    fn show_progress(&self, title: &str) -> impl Drop {
        self.log.show_progress(title, self.sources.iter().map(|source| source.input.size).sum())
    }

    fn name(&self) -> String {
        if self.work.is_dry { "dry".into() } else { format!("run{}", self.work.fence.run) }
    }

    fn stages<'s>(&'s self, name: &'s str) -> Stages<'s> {
        let PassSettings { validators, bulkers, queue_size, .. } = *self.work.settings;
        Stages { name, validators, bulkers, queue_size, budget: &self.budget, clock: &self.clock }
    }

    fn load_chunk<'b>(&'b self, file: FileId, mut sender: RoundRobinSender<'_, Parsed<'b>>) -> Result<(), Error> {
        for number in 0.. {
            if self.work.cancel_token.is_cancelled() {
                return Err(DbError::Cancelled.into());
            }
            let Some(parsed) = super::partitioning::load(self.work, file, number)? else { break };
            let lease = self.budget.lease(parsed.batch.tree.size());
            if !sender.deal(Parsed { parsed, progress: 0, _lease: lease }) {
                break;
            }
        }
        Ok(())
    }

    fn parse<'b>(&'b self, mut sender: RoundRobinSender<'_, Parsed<'b>>) -> Result<(), Error> {
        if let Some(file) = self.chunk {
            return self.load_chunk(file, sender);
        }
        let (pipeline, mut first) = (self.work.pipeline, 0);
        for (file, source) in (0..).zip(&self.sources) {
            let (mut reader, start, mut position) = (source.open()?, first, 0);
            let mut counts = vec![0; pipeline.tables.len()];
            let mut next = RecordBatch::new(pipeline, self.work.settings.batch_size);
            loop {
                if self.work.cancel_token.is_cancelled() {
                    return Err(DbError::Cancelled.into());
                }
                let more = reader.fill(&mut next);
                let successor = next.successor(pipeline);
                let batch = std::mem::replace(&mut next, successor);
                for (table, count) in pipeline.tables.iter().zip(&mut counts).filter(|(table, _)| table.count.is_some())
                {
                    *count += batch
                        .raw_records
                        .iter()
                        .filter(|raw| table.at.as_ref().is_some_and(|at| at.leads_to(batch.tree.node(raw.node))))
                        .count();
                }
                let (count, lease) = (batch.raw_records.len() as u64, self.budget.lease(batch.tree.size()));
                let progress = source.input.position.load(Relaxed).saturating_sub(position);
                let parsed = ParsedBatch { batch, file, ordinals: (first..first + count).collect() };
                if !sender.deal(Parsed { parsed, progress, _lease: lease }) {
                    return Ok(());
                }
                (first, position) = (first + count, position + progress);
                if !more? {
                    break;
                }
            }
            let summary = reader.summary();
            if first == start && !self.allow_empty {
                return Err(no_records(*source, &summary.unread).into());
            }
            let mut notes = self.notes();
            if self.work.pass == Pass::Data {
                notes.unread.merge(&summary.unread);
                for (table, said) in
                    summary.counts.iter().filter(|(table, said)| said.parse() != Ok(counts[*table]) && !said.is_empty())
                {
                    let (file, found, name) = (&source.input.name, counts[*table], &pipeline.tables[*table].name);
                    notes.warnings.push(format!(
                        "{file} says that it has {said} records of `{name}`, but has {found}; check that it is complete"
                    ));
                }
            }
        }
        Ok(())
    }

    fn validate<'b>(
        &'b self,
        mut batches: RoundRobinReceiver<Parsed<'b>>,
        bulkers: &[Sender<Part<'b>>],
    ) -> Result<(), Error> {
        let Work { pipeline, pass, settings, schema, extensions, .. } = self.work;
        let finder = |reference: usize, lookup_keys: &[Key]| look_up(self.reader, schema, reference, lookup_keys);
        let mut validator = Validator::new(pipeline, pass, settings.mode, &finder);
        validator.reads_only_keys = self.work.prunes();
        validator.extension = extensions.validator.as_deref();
        while let Ok(Parsed { parsed, progress, _lease }) = batches.next(None) {
            let records = validator.validate(&parsed, |number| self.work.wants(number))?;
            let raw_records = parsed.batch.raw_records.len() as u64;
            drop(parsed);
            if !hand_over(bulkers, self.split(records, (raw_records, progress))) {
                break;
            }
        }
        let mut notes = self.notes();
        notes.without_mode += validator.without_mode;
        notes.unread.merge(&validator.unread);
        Ok(())
    }

    /// Records of one key, or of one group, go to the same bulker.
    fn split(&self, mut records: Vec<Record>, (raw_records, bytes): (u64, u64)) -> impl Iterator<Item = Part<'_>> {
        let Work { pipeline, state, .. } = self.work;
        records.retain(|record| self.work.concerns(record));
        // What is done is validated all the same, since the report tells what the whole file holds.
        let has_post_commit = self.work.has_post_commit();
        records.retain(|Record { position, .. }| {
            !state.is_done(position.number) || (has_post_commit && state.lacks_post_commit(position.number))
        });
        let is_refused = |record: &&Record| record.early_outcome.is_some_and(Outcome::is_refused);
        let refused: Arc<[u64]> = records.iter().filter(is_refused).map(|record| record.position.number).collect();
        let count = self.work.settings.bulkers as u64;
        let mut parts: Vec<Vec<Record>> = (0..count).map(|_| Vec::new()).collect();
        match parts.as_mut_slice() {
            [only] => *only = records,
            parts => records
                .into_iter()
                .for_each(|record| parts[(record.group_hash(pipeline) % count) as usize].push(record)),
        }
        (0..).zip(parts).map(move |(number, records)| Part {
            lease: self.budget.lease(records.iter().map(Record::size).sum()),
            records,
            refused: refused.clone(),
            progress: ((raw_records + number) / count, (bytes + number) / count),
        })
    }

    /// Never waits for input within a transaction: it would hold locks in a deadlock that no database can see.
    fn bulk(&self, mut inbox: RoundRobinReceiver<Part<'_>>, mut refused: u64) -> Result<(), Error> {
        let Work { settings, state, .. } = self.work;
        let limit = settings.max_errors.unwrap_or(u64::MAX);
        // The other half of the budget lets the earlier stages work ahead meanwhile.
        let (max_records, max_bytes) =
            (settings.batch_size * settings.commit_size, settings.buffer_bytes / 2 / self.work.settings.bulkers);
        let (mut bulker, mut records, mut is_last) = (Bulker::new(self.work), Vec::new(), false);
        while !is_last && refused <= limit {
            let (mut leases, mut bytes, mut progress, mut deadline) = (Vec::new(), 0, (0, 0), None);
            while !is_last && records.len() < max_records && bytes < max_bytes && leases.len() < max_records {
                let mut part = match inbox.next(deadline) {
                    Ok(part) => part,
                    Err(ended) => {
                        is_last = ended == RecvTimeoutError::Disconnected;
                        break;
                    }
                };
                if let Some(&last) =
                    usize::try_from(limit.saturating_sub(refused)).ok().and_then(|allowed| part.refused.get(allowed))
                {
                    part.records.retain(|record| record.position.number <= last);
                    is_last = true;
                }
                refused += part.refused.len() as u64;
                (bytes, progress) =
                    (bytes + part.lease.bytes, (progress.0 + part.progress.0, progress.1 + part.progress.1));
                records.append(&mut part.records);
                leases.push(part.lease);
                deadline.get_or_insert_with(|| Instant::now() + GATHERING);
            }
            if !records.is_empty() {
                bulker.commit(&mut records)?;
                tracing::debug!("committed {} records", records.len());
                records.clear();
            }
            self.log.advance(progress.0, progress.1);
            if refused.max(state.refused()) > limit {
                return Err(Error::TooManyErrors(limit));
            }
        }
        if is_last { Ok(()) } else { Err(Error::TooManyErrors(limit)) }
    }

    fn notes(&self) -> MutexGuard<'_, InputSummary> {
        self.notes.lock()
    }
}

/// A validator's look-up.
pub fn look_up(
    reader: Option<&Database>,
    schema: &Schema,
    reference: usize,
    lookup_keys: &[Key],
) -> DbResult<Vec<Match>> {
    let (Some(database), Some(target)) = (reader, &schema.targets[reference]) else {
        return Ok(vec![Match::None; lookup_keys.len()]);
    };
    let db_table = &schema.db_tables[target.db_table];
    match crate::db::find(target, lookup_keys, &mut |by, lookup_keys, select, each| {
        database
            .fetch(db_table, by, lookup_keys, select)
            .map(|rows| rows.into_iter().for_each(|(lookup_key, row)| each(lookup_key, row)))
    }) {
        // What a column's type cannot read, as a uuid column cannot read most texts, matches nothing.
        Err(DbError::Refused(_)) if lookup_keys.len() == 1 => Ok(vec![Match::None]),
        Err(DbError::Refused(_)) => {
            let (earlier, later) = lookup_keys.split_at(lookup_keys.len() / 2);
            Ok([look_up(reader, schema, reference, earlier)?, look_up(reader, schema, reference, later)?].concat())
        }
        found => found,
    }
}

fn no_records(source: Source<'_>, unread: &Unread) -> SourceError {
    let pipeline = source.pipeline;
    let paths = pipeline.roots.iter().filter_map(|&root| pipeline.tables[root].at.as_ref());
    let paths: Vec<&str> = paths.map(|at| at.text.as_str()).collect();
    let expected = if paths.is_empty() { String::new() } else { format!(" at {}", paths.join(" or ")) };
    let found = unread
        .0
        .iter()
        .filter(|(path, _)| !path.starts_with('@'))
        .take(8)
        .map(|(path, count)| format!("{path} ({count})"));
    let found = match found.collect::<Vec<_>>().join(", ") {
        _ if source.input.size == 0 => "it is empty".into(),
        found if found.is_empty() => "it holds at most a header".into(),
        found => format!("it holds {found}"),
    };
    source.error(None, format!("no records{expected}; {found}; check the pipeline, or pass --allow-empty"))
}
