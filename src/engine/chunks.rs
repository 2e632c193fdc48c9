//! A pass that workers share. The run's holder offers its chunks, works on them too, and waits until all have ended.
//!
//! Each transaction of a chunk confirms both the run's holder and the chunk's, and writes the run's own checkpoints and
//! problems. So the run stays one, and is resumed as any other.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::partitioning::Chunks;
use super::pass::{InputSummary, PassRun};
use super::prepare::PreparedPipeline;
use super::{Job, ResumableRun, RunControl, Task, WorkerAssignment, preview};
use crate::bulker::{Fetcher, PassState, Work};
use crate::common::{DbError, DbResult, Error, Keyword};
use crate::config::{DefaultMode, Log};
use crate::db::{Access, Database, WriteOrder};
use crate::descriptor::{Descriptor, Pass};
use crate::ledger::chunks::{self, Chunk, FREE};
use crate::ledger::commits::{self, Phase};
use crate::ledger::journal::JournalDetail;
use crate::ledger::runs::{self, FencingToken, History};
use crate::ledger::{from_json, lock, to_json};

/// A job or a chunk whose worker has died so often is taken for the cause.
pub const MAX_CRASHES: i64 = 3;
const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default, Serialize, Deserialize)]
struct ChunkEnd {
    notes: InputSummary,
    records: u64,
    worker: String,
    error: Option<String>,
}

pub struct ChunkCoordinator<'a> {
    pub run: &'a PassRun<'a>,
    pub chunks: &'a Chunks,
}

impl ChunkCoordinator<'_> {
    pub fn lead(&self) -> Result<(), Error> {
        let Work { pipeline, pass, database, fence, state, settings, .. } = self.run.work;
        let offer = |files: &[_]| {
            database.write(|tx| {
                runs::confirm(tx.connection, fence).and_then(|()| chunks::offer(tx.connection, fence.run, pass, files))
            })
        };
        offer(&self.chunks.files)?;
        let _bar = self.run.log.show_progress(pipeline.pass_id(pass), self.chunks.files.len() as u64);
        // Once the chunks are withdrawn no helper can commit, so the counts are final.
        self.follow().and(offer(&[]).map_err(Error::from))?;
        let mut totals = database.read(|connection| PassState::open(connection, fence.run, state.phase))?;
        totals.data_pass.clone_from(&state.data_pass);
        match (settings.max_errors.filter(|&limit| totals.refused() > limit), &self.chunks.broke) {
            (Some(limit), _) => Err(Error::TooManyErrors(limit)),
            (_, Some(error)) => Err(error.clone().into()),
            _ => Ok(()),
        }
    }

    fn follow(&self) -> Result<(), Error> {
        let (Work { database, fence, cancel_token, .. }, count) = (self.run.work, self.chunks.files.len());
        let mut has_ended = vec![false; count];
        loop {
            let all = database.read(|connection| chunks::of(connection, fence.run))?;
            let alive = lock::holders(database)?;
            if cancel_token.is_cancelled() {
                return Err(DbError::Cancelled.into());
            }
            if all.iter().map(|chunk| &chunk.file).ne(&self.chunks.files) {
                return Err(DbError::TakenOver.into());
            }
            for (chunk, has_ended) in all.iter().zip(&mut has_ended).filter(|(_, has_ended)| !**has_ended) {
                if let Some(outcome) = &chunk.outcome {
                    self.enter(chunk, from_json(outcome)?)?;
                    *has_ended = true;
                } else if chunk.holder != FREE && alive.iter().all(|holder| holder.token != chunk.holder) {
                    self.reap(chunk)?;
                }
            }
            if has_ended.iter().all(|&has_ended| has_ended) {
                return Ok(());
            }
            match database.write(|tx| chunks::claim(tx.connection, fence.run, fence.holder))? {
                Some(chunk) => work_on(&chunk, self.run.work, self.run.reader, self.run.log)?,
                None => std::thread::sleep(INTERVAL),
            }
        }
    }

    fn enter(&self, chunk: &Chunk, ChunkEnd { notes, records, worker, error }: ChunkEnd) -> Result<(), Error> {
        let name = format!("chunk {} of {}", chunk.number + 1, self.chunks.files.len());
        if let Some(error) = error {
            return Err(Error::Precondition(format!("{name} has failed: {error}")));
        }
        tracing::info!("{name}: {records} records, by {worker}");
        self.run.log.advance(records, 1);
        self.run.notes.lock().merge(notes);
        Ok(())
    }

    fn reap(&self, chunk: &Chunk) -> DbResult<()> {
        let crashes = chunk.crashes + 1;
        let failed = ChunkEnd { error: Some(format!("its worker has died {crashes} times")), ..ChunkEnd::default() };
        let after = match crashes < MAX_CRASHES {
            true => Chunk { holder: FREE, crashes, ..chunk.clone() },
            false => Chunk { outcome: Some(to_json(&failed)?), ..chunk.clone() },
        };
        tracing::warn!("the worker of chunk {} has died", chunk.number + 1);
        self.run.work.database.write(|tx| chunks::update(tx.connection, chunk, &after))
    }
}

/// Works on one free chunk of another worker's run, if one is left.
pub fn help(
    ResumableRun { stored_run, job }: &ResumableRun,
    control: &RunControl<'_>,
    assignment: &WorkerAssignment,
) -> Result<(), Error> {
    let Job { task: Task::Import(request), fingerprint: Some(fingerprint), .. } = job else { return Ok(()) };
    let Some(descriptor) = request.descriptors.iter().find(|own| own.fingerprint() == fingerprint.descriptor) else {
        return Ok(());
    };
    let descriptor = Descriptor { name: stored_run.report.pipeline.clone(), ..descriptor.clone() };
    let PreparedPipeline { mut pipeline, mut settings, extensions, .. } =
        request.prepare_with(&descriptor, control.engine, &stored_run.report.started)?;
    settings.keep(fingerprint.modes, stored_run.history == History::Kept);
    settings.limit(assignment.threads);

    let mut database = Database::open(control.address(), Access::Write)?;
    (database.retry_timeout, database.cancel_token) =
        (settings.of(Pass::Data).retry_timeout, control.cancel_token().clone());
    let schema = preview(&mut pipeline, control.address(), Some(&database))?;
    let Some(chunk) = database.write(|tx| chunks::claim(tx.connection, stored_run.id, assignment.lock_guard.token))?
    else {
        return Ok(());
    };
    let pass = Pass::from_keyword(&chunk.pass).unwrap_or(Pass::Data);
    let mut state = database.read(|connection| PassState::open(connection, stored_run.id, pass.into()))?;
    let mut own = settings.of(pass).clone();
    if pass == Pass::Relations && request.pass.is_none() {
        state.data_pass = Some(database.read(|connection| commits::total(connection, stored_run.id, Phase::Data))?);
        if own.mode == DefaultMode::Unset {
            own.mode = settings.of(Pass::Data).mode;
        }
    }
    let fetcher = Fetcher::new(&own.assets, control.engine.home.assets());
    let work = Work {
        pipeline: &pipeline,
        schema: &schema,
        pass,
        order: &WriteOrder::of(&schema, &pipeline, pass),
        settings: &own,
        database: &database,
        fence: FencingToken::new(stored_run.id, stored_run.holder),
        cancel_token: control.cancel_token(),
        detail: if own.keeps_history { JournalDetail::Compact } else { JournalDetail::Off },
        state: &state,
        fetcher: fetcher.as_ref(),
        extensions: &extensions,
        is_dry: false,
    };
    work_on(&chunk, work, Some(&database), &Log::create(None, &control.handle.progress_cell, false)?)
}

/// Stores the chunk's outcome, or frees it and fails if the cause lies with this worker.
fn work_on(chunk: &Chunk, work: Work<'_>, reader: Option<&Database>, log: &Log) -> Result<(), Error> {
    // An earlier holder of the chunk may have committed since the pass began.
    let mut state = work.database.read(|connection| PassState::open(connection, work.fence.run, work.state.phase))?;
    state.data_pass.clone_from(&work.state.data_pass);
    let (fence, log) =
        (FencingToken { chunk: Some((chunk.number, chunk.holder)), ..work.fence }, log.without_progress());
    let run = PassRun { chunk: Some(chunk.file), ..PassRun::new(Work { state: &state, fence, ..work }, reader, &log) };
    let update = |after: Chunk| work.database.write(|tx| chunks::update(tx.connection, chunk, &after));
    let error = match run.run() {
        Err(Error::Db(cause)) if cause.is_transient() || matches!(cause, DbError::Cancelled | DbError::TakenOver) => {
            return update(Chunk { holder: FREE, ..chunk.clone() }).and(Err(cause)).map_err(Error::from);
        }
        result => result.err().map(|error| error.to_string()),
    };
    let worker = format!("process {} on {}", std::process::id(), whoami::hostname().unwrap_or_default());
    let outcome = ChunkEnd { records: log.records(), notes: run.notes.into_inner(), worker, error };
    Ok(update(Chunk { outcome: Some(to_json(&outcome)?), ..chunk.clone() })?)
}
