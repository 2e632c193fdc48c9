//! Fills a worker's two pools from the queue, and takes jobs back from dead workers.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use super::eligibility::{Pool, Wait, waiting_jobs};
use super::wakeup::MAX_WAIT;
use super::{AppState, attempt, spawn};
use crate::common::{DbError, DbResult, Error, HolderId};
use crate::engine::notify::Notifications;
use crate::engine::{self, Handle, MAX_CRASHES};
use crate::ledger::jobs::{self, QueuedJob};
use crate::ledger::lock::{self, Holder};
use crate::ledger::{RunId, chunks, commits, runs};
use crate::model::Status;

/// Nobody is notified when a lock is freed or a worker dies, so a queue that is not empty is polled this often.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A poll reads only the head of a long queue. A job behind it that could start waits for the next full poll.
const POLLED_JOBS: usize = 100;
const FULL_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// After an outage a living worker needs a moment to take its locks again.
const GRACE_PERIOD: Duration = Duration::from_millis(700);

pub struct Scheduler<'a> {
    state: &'a AppState,
    threads: Vec<JobThread>,
    /// The holders of jobs that are no longer among the living.
    missing_since: BTreeMap<HolderId, Instant>,
    /// When it last read the whole queue.
    read_all: Instant,
}

struct JobThread {
    run: RunId,
    pool: Pool,
    part: Part,
    handle: Handle,
    /// Disconnects when the thread is done.
    alive: flume::Receiver<()>,
}

/// What a thread does of its job.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Whole,
    Chunk,
}

impl<'a> Scheduler<'a> {
    pub fn new(state: &'a AppState) -> Self {
        Self { state, threads: Vec::new(), missing_since: BTreeMap::new(), read_all: Instant::now() }
    }

    /// Returns once it is cancelled and each job has come to a checkpoint.
    pub fn run(mut self) {
        thread::scope(|scope| {
            let mut last_error = None;
            loop {
                let seen = self.state.wakeup.generation();
                if self.state.cancel_token.is_cancelled() {
                    break;
                }
                self.threads.retain(|thread| !thread.alive.is_disconnected());
                let job_count = self.poll(scope).map_err(|error| error.to_string());
                if let Some(error) = job_count.as_ref().err().filter(|error| last_error.as_ref() != Some(*error)) {
                    tracing::warn!("the queue is out of reach: {error}");
                }
                self.state.wakeup.wait(seen, if job_count == Ok(0) { MAX_WAIT } else { POLL_INTERVAL });
                last_error = job_count.err();
            }
            for thread in &self.threads {
                thread.handle.cancel();
            }
        });
    }

    /// Starts what can start, and returns how many jobs the queue has.
    fn poll<'s>(&mut self, scope: &'s Scope<'s, 'a>) -> Result<usize, Error> {
        let reads_all = self.read_all.elapsed() >= FULL_POLL_INTERVAL;
        if reads_all {
            self.read_all = Instant::now();
        }
        let mut jobs = self
            .state
            .reader
            .read(|connection| jobs::first(connection, if reads_all { usize::MAX } else { POLLED_JOBS }))?;
        if jobs.is_empty() {
            return Ok(0);
        }
        let holders = lock::holders(&self.state.reader)?;
        self.recover_orphans(&jobs, &holders)?;
        // One that a thread here is about to claim counts as claimed.
        for job in jobs.iter_mut().filter(|job| self.is_running(job.run, Part::Whole)) {
            job.holder.get_or_insert(runs::NO_HOLDER);
        }
        for (job, _) in waiting_jobs(&jobs, &holders).into_iter().filter(|(_, wait)| *wait == Wait::Thread) {
            self.start(scope, job, Part::Whole)?;
        }
        let with_free_chunks = self.state.reader.read(chunks::runs_with_free_chunks)?;
        for job in &jobs {
            if with_free_chunks.contains(&job.run) && holders.iter().any(|holder| Some(holder.id) == job.holder) {
                self.start(scope, job, Part::Chunk)?;
            }
        }
        Ok(jobs.len())
    }

    fn is_running(&self, run: RunId, part: Part) -> bool {
        self.threads.iter().any(|thread| thread.run == run && thread.part == part)
    }

    /// Does nothing if the job's pool is full.
    fn start<'s>(&mut self, scope: &'s Scope<'s, 'a>, job: &QueuedJob, part: Part) -> Result<(), Error> {
        let state = self.state;
        let config = &state.engine.configuration.service;
        let pool = Pool::of(job);
        let size = if pool == Pool::Priority { config.priority_threads } else { config.normal_threads };
        let is_full = self.threads.iter().filter(|thread| thread.pool == pool).count() >= size.get();
        if is_full || self.is_running(job.run, Part::Whole) || self.is_running(job.run, part) {
            return Ok(());
        }
        let (sender, alive) = flume::bounded(0);
        let handle = Handle::default();
        self.threads.push(JobThread { run: job.run, pool, part, handle: handle.clone(), alive });
        let work = if part == Part::Whole { attempt::run_job } else { attempt::run_chunk };
        let job = job.clone();
        spawn(scope, &format!("job{}", job.run), move || {
            // After a panic the job's holder is gone, which counts as a crash.
            match catch_unwind(AssertUnwindSafe(|| work(state, &job, &handle))) {
                Ok(Err(Error::Locked(_) | Error::Db(DbError::Cancelled))) => thread::sleep(POLL_INTERVAL / 10),
                Ok(Err(error)) => {
                    tracing::warn!("run {}: {error}", job.run);
                    thread::sleep(GRACE_PERIOD);
                }
                Ok(Ok(())) | Err(_) => {}
            }
            drop(sender);
            state.wakeup.notify();
        })?;
        Ok(())
    }

    fn recover_orphans(&mut self, jobs: &[QueuedJob], living: &[Holder]) -> DbResult<()> {
        let missing_before = std::mem::take(&mut self.missing_since);
        for job in jobs {
            let Some(holder) = job.holder else { continue };
            if living.iter().any(|other| other.id == holder) || self.is_running(job.run, Part::Whole) {
                continue;
            }
            let since = missing_before.get(&holder).copied().unwrap_or_else(Instant::now);
            self.missing_since.insert(holder, since);
            if since.elapsed() >= GRACE_PERIOD {
                match self.recover(job, holder) {
                    Ok(()) | Err(DbError::TakenOver) => {}
                    failed => return failed,
                }
            }
        }
        Ok(())
    }

    /// Makes a dead worker's job pending again, or fails it after too many crashes.
    fn recover(&self, job: &QueuedJob, dead: HolderId) -> DbResult<()> {
        let outcome = self.state.database.transaction(|tx| {
            let connection = &mut *tx.connection;
            let stored_run = runs::find(connection, job.run)?.filter(|run| run.holder == dead);
            let stored_run = stored_run.ok_or(DbError::TakenOver)?;
            let is_chunked = !chunks::for_run(connection, job.run)?.is_empty();
            let (fence, mut report) = engine::take_over(connection, &stored_run)?;
            let commits = commits::count(connection, job.run)?;
            if !jobs::first(connection, 0)?.iter().any(|other| other.run == job.run && other.holder.is_some()) {
                return Err(DbError::TakenOver);
            }
            // Chunks count their own crashes.
            let crashes = if is_chunked && commits > job.commits { job.crashes } else { job.crashes + 1 };
            if crashes < MAX_CRASHES {
                runs::update(connection, fence, &report.restarted(Status::Pending))?;
                jobs::release(connection, &QueuedJob { crashes, commits, ..job.clone() })?;
                return Ok("it is pending again");
            }
            report.fail(&Error::Precondition(format!(
                "its worker has died {crashes} times; look for the cause in the workers' logs, and resume it"
            )));
            runs::update(connection, fence, &report)?;
            Notifications::of(&report, &self.state.engine.configuration).enqueue(connection)?;
            jobs::remove(connection, job.run)?;
            Ok("it has failed")
        })?;
        tracing::warn!("the worker of run {} has died; {outcome}", job.run);
        self.state.wakeup.notify();
        Ok(())
    }
}
