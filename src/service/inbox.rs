//! The threads that apply entries.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::AppState;
use super::wakeup::MAX_WAIT;
use crate::common::{DbResult, Error};
use crate::engine::EntryWorker;
use crate::ledger::entries::{self, Stream};

/// For each thread. A worker has connections of its own.
const MAX_CACHED_WORKERS: usize = 2;
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
/// After this a worker is opened anew, with the descriptor as it is by then.
const MAX_LIFETIME: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const SHORT_WAIT: Duration = Duration::from_millis(100);
/// Long enough for a run that waits for the locks to take them.
const BACKOFF: Duration = Duration::from_millis(300);
const RETRY_DELAY: Duration = Duration::from_secs(10);

pub struct Inbox<'a> {
    state: &'a AppState,
    /// The streams whose pipeline cannot run as it is, each with the time of its next attempt.
    broken: Mutex<BTreeMap<Stream, Instant>>,
}

struct CachedWorker {
    stream: Stream,
    worker: EntryWorker,
    opened: Instant,
    used: Instant,
}

impl<'a> Inbox<'a> {
    pub fn new(state: &'a AppState) -> Self {
        Self { state, broken: Mutex::default() }
    }

    /// Whether no entry is left that could be applied.
    pub fn is_empty(&self) -> bool {
        self.ready_streams().is_ok_and(|ready| ready.iter().all(|stream| self.broken.lock().contains_key(stream)))
    }

    pub fn run(&self) {
        let wakeup = &self.state.wakeup;
        let mut cache: Vec<CachedWorker> = Vec::new();
        let mut ready = Ok(BTreeSet::new());
        let mut polled = Instant::now();
        let mut was_busy = false;
        loop {
            let seen = wakeup.generation();
            if self.state.cancel_token.is_cancelled() {
                return;
            }
            if !was_busy || polled.elapsed() >= POLL_INTERVAL {
                ready = self.ready_streams();
                polled = Instant::now();
            }
            was_busy = false;
            for stream in ready.iter().flatten() {
                was_busy |= self.try_apply(stream, &mut cache);
            }
            if has_to_yield(&cache) {
                cache.clear();
                sleep(BACKOFF);
                continue;
            }
            cache.retain(|cached| cached.used.elapsed() < IDLE_TIMEOUT && cached.opened.elapsed() < MAX_LIFETIME);
            match &ready {
                _ if was_busy => {}
                _ if !cache.is_empty() => wakeup.wait(seen, SHORT_WAIT),
                Ok(ready) if ready.is_empty() => wakeup.wait(seen, MAX_WAIT),
                _ => sleep(BACKOFF),
            }
        }
    }

    /// Whether it has applied any entry.
    fn try_apply(&self, stream: &Stream, cache: &mut Vec<CachedWorker>) -> bool {
        let is_due = self.broken.lock().get(stream).is_none_or(|retry_at| *retry_at <= Instant::now());
        if !is_due || has_to_yield(cache) {
            return false;
        }
        match self.apply(stream, cache) {
            Ok(has_applied) => return has_applied,
            Err(Error::Locked(_)) => {}
            Err(error) if error.is_cancelled() => sleep(BACKOFF),
            Err(Error::Db(cause)) if cause.is_transient() => tracing::debug!("entries of {}: {cause}", stream.pipeline),
            Err(error) => {
                tracing::warn!("the entries of {} in unit {} have to wait: {error}", stream.pipeline, stream.unit);
                self.broken.lock().insert(stream.clone(), Instant::now() + RETRY_DELAY);
            }
        }
        false
    }

    /// A worker that fails leaves the cache.
    fn apply(&self, stream: &Stream, cache: &mut Vec<CachedWorker>) -> Result<bool, Error> {
        let mut cached = match cache.iter().position(|cached| cached.stream == *stream) {
            Some(position) => cache.remove(position),
            None => self.open(stream)?,
        };
        let applied = cached.worker.apply()?.records.read;
        if applied > 0 {
            cached.used = Instant::now();
        }
        self.broken.lock().remove(stream);
        cache.insert(0, cached);
        cache.truncate(MAX_CACHED_WORKERS);
        Ok(applied > 0)
    }

    fn open(&self, stream: &Stream) -> Result<CachedWorker, Error> {
        let engine = &self.state.engine;
        let worker = EntryWorker::open(engine, &engine.catalog().find(&stream.pipeline)?, &stream.unit)?;
        Ok(CachedWorker { stream: stream.clone(), worker, opened: Instant::now(), used: Instant::now() })
    }

    fn ready_streams(&self) -> DbResult<BTreeSet<Stream>> {
        Ok(self.state.reader.read(entries::ready_streams)?.into_iter().collect())
    }
}

fn has_to_yield(cache: &[CachedWorker]) -> bool {
    cache.iter().any(|cached| cached.worker.has_to_yield())
}
