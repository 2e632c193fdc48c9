//! A pass that workers share. The run's holder offers its chunks, works on them too, and waits until all have ended.
//!
//! Each transaction of a chunk confirms both the run's holder and the chunk's, and writes the run's own checkpoints and
//! problems. So the run stays one, and is resumed as any other.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::newer::Newer;
use super::partitioning::{self, Chunks};
use super::pass::PassRunner;
use crate::bulker::CommitOrder;
use crate::common::{DbError, DbResult, Error, Home, Keyword};
use crate::config::{Log, Settings};
use crate::context::{InputSummary, PassContext, PassKind, ReviewState, RunContext};
use crate::db::{Access, Database};
use crate::descriptor::{Descriptor, Pass};
use crate::engine::binding::bind_read_only;
use crate::engine::job::{Job, ResumableRun, Task};
use crate::engine::request::PreparedPipeline;
use crate::engine::{RunControl, WorkerAssignment};
use crate::ledger::chunks::{self, Chunk, FREE};
use crate::ledger::commits::Phase;
use crate::ledger::contents::FileId;
use crate::ledger::holds::Origin;
use crate::ledger::journal::JournalDetail;
use crate::ledger::runs::{self, FencingToken, History};
use crate::ledger::{from_json, lock, to_json};

/// A job or a chunk whose worker has died so often is taken for the cause.
pub const MAX_CRASHES: i64 = 3;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default, Serialize, Deserialize)]
struct ChunkOutcome {
    #[serde(rename = "notes")]
    summary: InputSummary,
    records: u64,
    worker: String,
    error: Option<String>,
}

pub struct ChunkCoordinator<'a> {
    pub context: &'a PassContext<'a>,
    pub chunks: &'a Chunks,
    pub settings: &'a Settings,
    pub home: &'a Home,
    pub log: &'a Log,
}

impl ChunkCoordinator<'_> {
    pub fn run(&self) -> Result<(), Error> {
        let PassContext { run, kind, pass, settings, .. } = self.context;
        self.offer(&self.chunks.files)?;
        let _bar = self.log.show_progress(run.pipeline.pass_id(*pass), self.chunks.files.len() as u64);
        let result = self.work_and_wait();
        // Once the chunks are withdrawn no helper can commit, so the counts are final.
        let withdrawn = self.offer(&[]);
        result.and(withdrawn)?;
        let refused = PassContext::new(*run, kind.clone(), self.settings)?.refused();
        match (settings.max_errors, &self.chunks.source_error) {
            (Some(limit), _) if refused > limit => Err(Error::TooManyErrors(limit)),
            (_, Some(error)) => Err(error.clone().into()),
            _ => Ok(()),
        }
    }

    fn offer(&self, files: &[FileId]) -> Result<(), Error> {
        let RunContext { database, fence, .. } = self.context.run;
        database.write(|tx| {
            runs::check_fence(tx.connection, fence)?;
            Ok(chunks::offer(tx.connection, fence.run, self.context.pass, files)?)
        })
    }

    fn work_and_wait(&self) -> Result<(), Error> {
        let run @ RunContext { database, fence, .. } = self.context.run;
        let mut has_ended = vec![false; self.chunks.files.len()];
        loop {
            let all = database.read(|connection| chunks::for_run(connection, fence.run))?;
            let alive = lock::holders(database)?;
            run.cancel_token.check()?;
            if all.iter().map(|chunk| &chunk.file).ne(&self.chunks.files) {
                return Err(DbError::TakenOver.into());
            }
            for (chunk, has_ended) in all.iter().zip(&mut has_ended).filter(|(_, has_ended)| !**has_ended) {
                if let Some(outcome) = &chunk.outcome {
                    self.add_outcome(chunk, from_json(outcome)?)?;
                    *has_ended = true;
                } else if chunk.holder != FREE && alive.iter().all(|holder| holder.id != chunk.holder) {
                    self.note_crash(chunk)?;
                }
            }
            if !has_ended.contains(&false) {
                return Ok(());
            }
            match database.write(|tx| chunks::claim(tx.connection, fence.run, fence.holder))? {
                Some(chunk) => work_on(&chunk, run, self.context.kind.clone(), self.settings, self.home, self.log)?,
                None => std::thread::sleep(POLL_INTERVAL),
            }
        }
    }

    fn add_outcome(
        &self,
        chunk: &Chunk,
        ChunkOutcome { summary, records, worker, error }: ChunkOutcome,
    ) -> Result<(), Error> {
        let name = format!("chunk {} of {}", chunk.number + 1, self.chunks.files.len());
        if let Some(error) = error {
            return Err(Error::Precondition(format!("{name} has failed: {error}")));
        }
        tracing::info!("{name}: {records} records, by {worker}");
        self.log.advance(records, 1);
        self.context.summary.lock().merge(summary);
        Ok(())
    }

    fn note_crash(&self, chunk: &Chunk) -> DbResult<()> {
        let crashes = chunk.crashes + 1;
        let after = if crashes < MAX_CRASHES {
            Chunk { holder: FREE, crashes, ..chunk.clone() }
        } else {
            let failed =
                ChunkOutcome { error: Some(format!("its worker has died {crashes} times")), ..ChunkOutcome::default() };
            Chunk { outcome: Some(to_json(&failed)?), ..chunk.clone() }
        };
        tracing::warn!("the worker of chunk {} has died", chunk.number + 1);
        self.context.run.database.write(|tx| chunks::update(tx.connection, chunk, &after))
    }
}

/// Works on one free chunk of another worker's run, if one is left.
pub fn work_on_chunk(
    ResumableRun { stored_run, job }: &ResumableRun,
    control: &RunControl<'_>,
    assignment: &WorkerAssignment,
) -> Result<(), Error> {
    let Job { task: Task::Import(request), fingerprint: Some(fingerprint), .. } = job else { return Ok(()) };
    let Some(descriptor) = request.descriptors.iter().find(|own| own.fingerprint() == fingerprint.descriptor) else {
        return Ok(());
    };
    let descriptor = Descriptor { name: stored_run.report.pipeline.clone(), ..descriptor.clone() };
    let PreparedPipeline { pipeline, mut settings, extensions, .. } =
        request.prepare_with(&descriptor, control.engine, &stored_run.report.started)?;
    let keeps_history = stored_run.history == History::Kept;
    settings.keep(fingerprint.modes, keeps_history);
    settings.limit(assignment.threads);

    let database = Database::open(control.address(), Access::Write)?
        .with_retry_timeout(settings.of(Pass::Data).retry_timeout)
        .with_cancel_token(control.cancel_token());
    let pipeline = bind_read_only(&pipeline, control.address(), Some(&database))?;
    let find_newer = |since| Newer::find(&database, &pipeline, since, stored_run.id, request.overwrites_newer);
    let newer = job.newer_than.map(find_newer).transpose()?.unwrap_or_default();
    let Some(chunk) = database.write(|tx| chunks::claim(tx.connection, stored_run.id, assignment.lock_guard.holder))?
    else {
        return Ok(());
    };
    let fence = FencingToken::new(stored_run.id, stored_run.holder);
    let mut run = RunContext::new(
        &pipeline,
        &extensions,
        &database,
        Some(&database),
        fence,
        JournalDetail::from_history(keeps_history),
    );
    run.newer = newer.records.as_ref();
    let origin = Origin::of(&stored_run.report, stored_run.id);
    let review = database.read(|connection| ReviewState::load(connection, origin.clone()))?;
    let review = ReviewState { inputs: stored_run.report.inputs.clone(), ..review };
    run.review = Some(&review);
    let kind = match Pass::from_keyword(&chunk.pass) {
        Some(Pass::Relations) if request.pass.is_none() => PassKind::Relations(Box::new(run.committed(Phase::Data)?)),
        pass => PassKind::first(pass),
    };
    work_on(
        &chunk,
        run,
        kind,
        &settings,
        &control.engine.home,
        &Log::create(None, &control.handle.progress_cell, false)?,
    )
}

/// Stores the chunk's outcome, or frees it and fails if the cause lies with this worker.
fn work_on(
    chunk: &Chunk,
    run: RunContext<'_>,
    kind: PassKind,
    settings: &Settings,
    home: &Home,
    log: &Log,
) -> Result<(), Error> {
    let fence =
        FencingToken { chunk: Some(runs::HeldChunk { number: chunk.number, holder: chunk.holder }), ..run.fence };
    // A context of its own has what an earlier holder of the chunk has committed since the pass began.
    let context = PassContext::new(RunContext { fence, ..run }, kind, settings)?;
    let log = log.without_progress();
    let update = |after: Chunk| run.database.write(|tx| chunks::update(tx.connection, chunk, &after));
    let written = PassRunner::new(&context, home, &log)
        .write(CommitOrder::ByKey, None, |output| partitioning::load(run, chunk.file, output));
    let error = match written {
        Err(Error::Db(cause)) if cause.is_transient() || matches!(cause, DbError::Cancelled | DbError::TakenOver) => {
            update(Chunk { holder: FREE, ..chunk.clone() })?;
            return Err(cause.into());
        }
        result => result.err().map(|error| error.to_string()),
    };
    let worker = format!("process {} on {}", std::process::id(), whoami::hostname().unwrap_or_default());
    let outcome = ChunkOutcome { records: log.records(), summary: context.summary.into_inner(), worker, error };
    Ok(update(Chunk { outcome: Some(to_json(&outcome)?), ..chunk.clone() })?)
}
