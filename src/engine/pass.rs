//! One pass over a run's files: what each of the three stages does.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use flume::{RecvTimeoutError, Sender};

use super::budget::{Budget, Lease};
use super::clock::Clock;
use super::stages::{Dealer, Inbox, Stages, hand_over};
use crate::bulker::{Bulker, Work};
use crate::common::{Error, SourceError, StoreError, StoreResult};
use crate::config::{Log, PassSettings};
use crate::db::{Database, Schema};
use crate::descriptor::Pass;
use crate::ledger::contents::FileId;
use crate::model::unread::Unread;
use crate::model::{Key, Outcome};
use crate::parser::Source;
use crate::plan::{Batch, Match, Numbered, Record};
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

    pub budget: Budget,
    pub clock: Clock,
    pub notes: Mutex<Notes>,
}

/// What the parser and the validators find out about the files as a whole.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Notes {
    pub unread: Unread,
    /// The records that were omitted because neither they nor the run named a mode.
    pub without_mode: u64,
    pub warnings: Vec<String>,
}

impl Notes {
    pub fn merge(&mut self, other: Self) {
        self.unread.merge(&other.unread);
        self.without_mode += other.without_mode;
        self.warnings.extend(other.warnings);
    }
}

struct Parsed<'b> {
    numbered: Numbered,
    /// How much further into the input it reaches.
    progress: u64,
    _lease: Lease<'b>,
}

/// One bulker's part of a batch.
struct Part<'b> {
    records: Vec<Record>,
    /// The numbers of the whole batch's refused records, by which every bulker finds the same place to stop.
    refused: Arc<[u64]>,
    /// Its share of the batch's records and bytes.
    progress: (u64, u64),
    lease: Lease<'b>,
}

impl<'a> PassRun<'a> {
    pub fn new(work: Work<'a>, reader: Option<&'a Database>, log: &'a Log) -> Self {
        let (budget, (clock, notes)) = (Budget::new(work.settings.buffer_bytes), Default::default());
        Self { work, sources: Vec::new(), chunk: None, reader, log, allow_empty: false, budget, clock, notes }
    }

    pub fn run(&self) -> Result<(), Error> {
        let refused_before = self.work.books.refused();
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
    pub fn read_cuts(&self, each: impl Fn(&Numbered, &[Record]) -> Result<(), Error> + Sync) -> Result<(), Error> {
        let (Work { pipeline, pass, settings, schema, .. }, name) = (self.work, &self.name());
        let _bar = self.show_progress("Cutting");
        let finder = |reference: usize, probes: &[Key]| look_up(self.reader, schema, reference, probes);
        Stages { bulkers: 1, queue_size: 1, ..self.stages(name) }.run(
            |dealer| self.parse(dealer),
            |mut batches, consumers| {
                let mut validator = Validator::new(pipeline, pass, settings.mode, &finder);
                validator.reads_only_keys = true;
                while let Ok(parsed) = batches.next(None) {
                    let records = validator.validate(&parsed.numbered, |_| true)?;
                    if !hand_over(&consumers, [(parsed, records)]) {
                        break;
                    }
                }
                Ok(())
            },
            |mut inbox| {
                while let Ok((parsed, records)) = inbox.next(None) {
                    each(&parsed.numbered, &records)?;
                    self.log.advance(records.len() as u64, parsed.progress);
                }
                Ok(())
            },
        )
    }

    fn run_stages<'b>(&'b self, bulk: impl Fn(Inbox<Part<'b>>) -> Result<(), Error> + Sync) -> Result<(), Error> {
        let _bar =
            self.show_progress(if self.work.prunes() { "Prune" } else { self.work.pipeline.pass_id(self.work.pass) });
        self.stages(&self.name()).run(
            |dealer| self.parse(dealer),
            |batches, bulkers| self.validate(batches, &bulkers),
            bulk,
        )
    }

    fn show_progress(&self, title: &str) -> impl Drop {
        self.log.show_progress(title, self.sources.iter().map(|source| source.input.size).sum())
    }

    fn name(&self) -> String {
        if self.work.is_dry { "dry".into() } else { format!("run{}", self.work.tenure.run) }
    }

    fn stages<'s>(&'s self, name: &'s str) -> Stages<'s> {
        let PassSettings { validators, bulkers, queue_size, .. } = *self.work.settings;
        Stages { name, validators, bulkers, queue_size, budget: &self.budget, clock: &self.clock }
    }

    fn load_chunk<'b>(&'b self, file: FileId, mut dealer: Dealer<'_, Parsed<'b>>) -> Result<(), Error> {
        for number in 0.. {
            if self.work.stop.is_asked() {
                return Err(StoreError::Cancelled.into());
            }
            let Some(numbered) = super::cutting::load(self.work, file, number)? else { break };
            let lease = self.budget.lease(numbered.batch.tree.size());
            if !dealer.deal(Parsed { numbered, progress: 0, _lease: lease }) {
                break;
            }
        }
        Ok(())
    }

    fn parse<'b>(&'b self, mut dealer: Dealer<'_, Parsed<'b>>) -> Result<(), Error> {
        if let Some(file) = self.chunk {
            return self.load_chunk(file, dealer);
        }
        let (pipeline, mut first) = (self.work.pipeline, 0);
        for (file, source) in (0..).zip(&self.sources) {
            let (mut reader, start, mut position) = (source.open()?, first, 0);
            let mut counts = vec![0; pipeline.tables.len()];
            let mut next = Batch::new(pipeline, self.work.settings.batch_size);
            loop {
                if self.work.stop.is_asked() {
                    return Err(StoreError::Cancelled.into());
                }
                let more = reader.fill(&mut next);
                let successor = next.successor(pipeline);
                let batch = std::mem::replace(&mut next, successor);
                for (table, count) in pipeline.tables.iter().zip(&mut counts).filter(|(table, _)| table.count.is_some())
                {
                    *count += batch
                        .cuts
                        .iter()
                        .filter(|cut| table.at.as_ref().is_some_and(|at| at.leads_to(batch.tree.node(cut.node))))
                        .count();
                }
                let (count, lease) = (batch.cuts.len() as u64, self.budget.lease(batch.tree.size()));
                let progress = source.input.position.load(Relaxed).saturating_sub(position);
                let numbered = Numbered { batch, file, ordinals: (first..first + count).collect() };
                if !dealer.deal(Parsed { numbered, progress, _lease: lease }) {
                    return Ok(());
                }
                (first, position) = (first + count, position + progress);
                if !more? {
                    break;
                }
            }
            let remainder = reader.remainder();
            if first == start && !self.allow_empty {
                return Err(no_records(*source, &remainder.unread).into());
            }
            let mut notes = self.notes();
            if self.work.pass == Pass::Data {
                notes.unread.merge(&remainder.unread);
                for (table, said) in remainder
                    .counts
                    .iter()
                    .filter(|(table, said)| said.parse() != Ok(counts[*table]) && !said.is_empty())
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

    fn validate<'b>(&'b self, mut batches: Inbox<Parsed<'b>>, bulkers: &[Sender<Part<'b>>]) -> Result<(), Error> {
        let Work { pipeline, pass, settings, schema, extensions, .. } = self.work;
        let finder = |reference: usize, probes: &[Key]| look_up(self.reader, schema, reference, probes);
        let mut validator = Validator::new(pipeline, pass, settings.mode, &finder);
        validator.reads_only_keys = self.work.prunes();
        validator.extension = extensions.validator.as_deref();
        while let Ok(Parsed { numbered, progress, _lease }) = batches.next(None) {
            let records = validator.validate(&numbered, |number| self.work.wants(number))?;
            let cuts = numbered.batch.cuts.len() as u64;
            drop(numbered);
            if !hand_over(bulkers, self.split(records, (cuts, progress))) {
                break;
            }
        }
        let mut notes = self.notes();
        notes.without_mode += validator.without_mode;
        notes.unread.merge(&validator.unread);
        Ok(())
    }

    /// Records of one key, or of one group, go to the same bulker.
    fn split(&self, mut records: Vec<Record>, (cuts, bytes): (u64, u64)) -> impl Iterator<Item = Part<'_>> {
        let Work { pipeline, books, .. } = self.work;
        records.retain(|record| self.work.concerns(record));
        // What is done is validated all the same, since the report tells what the whole file holds.
        let follows_up = self.work.follows_up();
        records.retain(|Record { place, .. }| {
            !books.is_done(place.number) || (follows_up && books.lacks_follow_up(place.number))
        });
        let is_refused = |record: &&Record| record.settled.is_some_and(Outcome::is_refused);
        let refused: Arc<[u64]> = records.iter().filter(is_refused).map(|record| record.place.number).collect();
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
            progress: ((cuts + number) / count, (bytes + number) / count),
        })
    }

    /// Never waits for input within a transaction: it would hold locks in a deadlock that no database can see.
    fn bulk(&self, mut inbox: Inbox<Part<'_>>, mut refused: u64) -> Result<(), Error> {
        let Work { settings, books, .. } = self.work;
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
                    part.records.retain(|record| record.place.number <= last);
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
            if refused.max(books.refused()) > limit {
                return Err(Error::TooManyErrors(limit));
            }
        }
        if is_last { Ok(()) } else { Err(Error::TooManyErrors(limit)) }
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A validator's look-up.
pub fn look_up(
    reader: Option<&Database>,
    schema: &Schema,
    reference: usize,
    probes: &[Key],
) -> StoreResult<Vec<Match>> {
    let (Some(database), Some(target)) = (reader, &schema.targets[reference]) else {
        return Ok(vec![Match::None; probes.len()]);
    };
    let shape = &schema.shapes[target.shape];
    match crate::db::find(target, probes, &mut |by, probes, select, each| {
        database.fetch(shape, by, probes, select).map(|rows| rows.into_iter().for_each(|(probe, row)| each(probe, row)))
    }) {
        // What a column's type cannot read, as a uuid column cannot read most texts, matches nothing.
        Err(StoreError::Refused(_)) if probes.len() == 1 => Ok(vec![Match::None]),
        Err(StoreError::Refused(_)) => {
            let (earlier, later) = probes.split_at(probes.len() / 2);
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
