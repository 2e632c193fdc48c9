//! Fills a worker's two pools from the queue, and takes jobs back from dead workers.

use std::collections::BTreeMap;
use std::thread::Scope;
use std::time::{Duration, Instant};

use super::eligibility::{Pool, Wait, waits};
use super::wakeup::LONGEST_WAIT;
use super::{AppState, attempt};
use crate::common::{DbError, Error, HolderId};
use crate::engine::notify::Notifications;
use crate::engine::{self, Handle, MAX_CRASHES};
use crate::ledger::jobs::{self, QueuedJob};
use crate::ledger::lock::{self, Holder};
use crate::ledger::{RunId, chunks, commits, runs};
use crate::model::Status;

/// No bell rings when a lock is freed or a worker dies, so a queue that is not empty is looked at this often.
const BUSY_WAIT: Duration = Duration::from_millis(250);
/// After an outage a living worker needs a moment to take its locks again.
const GRACE: Duration = Duration::from_millis(700);

pub struct Scheduler<'d> {
    state: &'d AppState,
    turns: Vec<JobAttempt>,
    /// Since when each holder of a job has been missing.
    missing: BTreeMap<HolderId, Instant>,
}

/// A thread that works on a job, or on one of its chunks.
struct JobAttempt {
    run: RunId,
    pool: Pool,
    part: Part,
    handle: Handle,
    /// Disconnects when the thread is done.
    alive: flume::Receiver<()>,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Whole,
    Chunk,
}

impl<'d> Scheduler<'d> {
    pub fn new(state: &'d AppState) -> Self {
        Self { state, turns: Vec::new(), missing: BTreeMap::new() }
    }

    /// Returns once the stop is asked for and each job has come to a checkpoint.
    pub fn run(mut self) {
        std::thread::scope(|scope| {
            let mut last_error = None;
            loop {
                let seen = self.state.wakeup.rings();
                if self.state.cancel_token.is_cancelled() {
                    return self.turns.iter().for_each(|turn| turn.handle.cancel());
                }
                self.turns.retain(|turn| !turn.alive.is_disconnected());
                let looked = self.look(scope).map_err(|error| error.to_string());
                if let Some(error) = looked.as_ref().err().filter(|error| last_error.as_ref() != Some(*error)) {
                    tracing::warn!("the queue is out of reach: {error}");
                }
                self.state.wakeup.wait(seen, if looked == Ok(0) { LONGEST_WAIT } else { BUSY_WAIT });
                last_error = looked.err();
            }
        });
    }

    /// Tells how many jobs there are.
    fn look<'s>(&mut self, scope: &'s Scope<'s, 'd>) -> Result<usize, Error> {
        let mut all = self.state.reader.read(jobs::all)?;
        if all.is_empty() {
            return Ok(0);
        }
        let holders = lock::holders(&self.state.reader)?;
        self.reap(&all, &holders)?;
        // One that a thread here is about to claim counts as claimed.
        all.iter_mut()
            .filter(|job| self.has(job.run, Part::Whole))
            .for_each(|job| job.holder = job.holder.or(Some(runs::NOBODY)));
        for (job, _) in waits(&all, &holders).into_iter().filter(|(_, wait)| *wait == Wait::Thread) {
            self.start(scope, job, Part::Whole)?;
        }
        let shared = self.state.reader.read(chunks::runs_with_free_ones)?;
        let is_led = |job: &&QueuedJob| holders.iter().any(|holder| Some(holder.id) == job.holder);
        all.iter()
            .filter(|job| shared.contains(&job.run))
            .filter(is_led)
            .try_for_each(|job| self.start(scope, job, Part::Chunk))?;
        Ok(all.len())
    }

    fn has(&self, run: RunId, part: Part) -> bool {
        self.turns.iter().any(|turn| turn.run == run && turn.part == part)
    }

    /// Does nothing if the job's pool is full.
    fn start<'s>(&mut self, scope: &'s Scope<'s, 'd>, job: &QueuedJob, part: Part) -> Result<(), Error> {
        let (state, pool, sizes) = (self.state, Pool::of(job), &self.state.engine.configuration.service);
        let size = if pool == Pool::Priority { sizes.priority_threads } else { sizes.normal_threads };
        if self.has(job.run, Part::Whole)
            || self.has(job.run, part)
            || self.turns.iter().filter(|turn| turn.pool == pool).count() >= size.get()
        {
            return Ok(());
        }
        let ((sender, alive), handle, job) = (flume::bounded(0), Handle::default(), job.clone());
        self.turns.push(JobAttempt { run: job.run, pool, part, handle: handle.clone(), alive });
        let work = if part == Part::Whole { attempt::carry_out } else { attempt::help };
        let thread = std::thread::Builder::new().name(format!("job{}", job.run));
        let take = move || {
            // After a panic the job's holder is gone, which counts as a crash.
            match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(state, &job, &handle))) {
                Ok(Err(Error::Locked(_) | Error::Db(DbError::Cancelled))) => std::thread::sleep(BUSY_WAIT / 10),
                Ok(Err(error)) => {
                    tracing::warn!("run {}: {error}", job.run);
                    std::thread::sleep(GRACE);
                }
                Ok(Ok(())) | Err(_) => {}
            }
            drop(sender);
            state.wakeup.ring();
        };
        thread.spawn_scoped(scope, take).map(drop).map_err(Error::Spawn)
    }

    fn reap(&mut self, all: &[QueuedJob], alive: &[Holder]) -> Result<(), Error> {
        let earlier = std::mem::take(&mut self.missing);
        for (job, token) in all.iter().filter_map(|job| Some((job, job.holder?))) {
            if alive.iter().all(|holder| holder.id != token) && !self.has(job.run, Part::Whole) {
                let since =
                    *self.missing.entry(token).or_insert(earlier.get(&token).copied().unwrap_or_else(Instant::now));
                match (since.elapsed() >= GRACE).then(|| self.take_back(job, token)) {
                    Some(Err(error)) if !matches!(error, DbError::TakenOver) => return Err(error.into()),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn take_back(&self, job: &QueuedJob, dead: HolderId) -> Result<(), DbError> {
        let crashes = self.state.database.transaction(|tx| {
            let connection = &mut *tx.connection;
            let stored_run = runs::find(connection, job.run)?
                .filter(|stored_run| stored_run.holder == dead)
                .ok_or(DbError::TakenOver)?;
            let is_shared = !chunks::of(connection, job.run)?.is_empty();
            let ((fence, mut report), commits) =
                (engine::take_over(connection, &stored_run)?, commits::count(connection, job.run)?);
            jobs::all(connection)?
                .iter()
                .find(|own| own.run == job.run && own.holder.is_some())
                .ok_or(DbError::TakenOver)?;
            // Chunks count their own crashes.
            let crashes = job.crashes + i64::from(!(is_shared && commits > job.commits));
            if crashes < MAX_CRASHES {
                runs::update(connection, fence, &report.afresh(Status::Pending))?;
                return jobs::release(connection, &QueuedJob { crashes, commits, ..job.clone() }).map(|()| crashes);
            }
            report.fail(&Error::Precondition(format!(
                "its worker has died {crashes} times; look for the cause in the workers' logs, and resume it"
            )));
            runs::update(connection, fence, &report)?;
            Notifications::of(&report, &self.state.engine.configuration).enqueue(connection)?;
            jobs::remove(connection, job.run).map(|()| crashes)
        })?;
        tracing::warn!(
            "the worker of run {} has died; {}",
            job.run,
            if crashes < MAX_CRASHES { "it is pending again" } else { "it has failed" }
        );
        self.state.wakeup.ring();
        Ok(())
    }
}
