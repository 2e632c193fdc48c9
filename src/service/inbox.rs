//! The threads that apply entries.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::AppState;
use super::wakeup::LONGEST_WAIT;
use crate::common::{DbResult, Error};
use crate::descriptor;
use crate::engine::EntryWorker;
use crate::ledger::entries::{self, Stream};

/// An applier has connections of its own.
const MAX_OPEN: usize = 2;
const IDLE: Duration = Duration::from_secs(2);
/// After this an applier is opened anew, with the descriptor as it is by then.
const LIFETIME: Duration = Duration::from_secs(60);
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const SHORT_PAUSE: Duration = Duration::from_millis(100);
const FAULT_PAUSE: Duration = Duration::from_secs(10);

pub struct Inbox<'d> {
    state: &'d AppState,
    /// Those whose pipeline cannot run as it is, each with the time of its next attempt.
    broken: Mutex<BTreeMap<Stream, Instant>>,
}

struct Open {
    stream: Stream,
    worker: EntryWorker,
    opened: Instant,
    used: Instant,
}

impl<'d> Inbox<'d> {
    pub fn new(state: &'d AppState) -> Self {
        Self { state, broken: Mutex::default() }
    }

    /// Whether no entry is left that could be applied.
    pub fn is_empty(&self) -> bool {
        self.ready().is_ok_and(|ready| ready.iter().all(|stream| self.broken().contains_key(stream)))
    }

    pub fn work(&self) {
        let (mut open, mut ready, mut looked, mut was_busy) =
            (Vec::<Open>::new(), Ok(BTreeSet::new()), Instant::now(), false);
        loop {
            let seen = self.state.wakeup.rings();
            if self.state.cancel_token.is_cancelled() {
                return;
            }
            if !was_busy || looked.elapsed() >= LOOK_INTERVAL {
                (ready, looked) = (self.ready(), Instant::now());
            }
            was_busy = ready.iter().flatten().filter(|stream| self.turn(stream, &mut open)).count() > 0;
            let has_to_yield = open.iter().any(|own| own.worker.has_to_yield());
            open.retain(|own| !has_to_yield && own.used.elapsed() < IDLE && own.opened.elapsed() < LIFETIME);
            match ready.as_ref().map(BTreeSet::is_empty) {
                _ if has_to_yield => std::thread::sleep(3 * SHORT_PAUSE),
                _ if was_busy => {}
                Ok(true) => self.state.wakeup.wait(seen, if open.is_empty() { LONGEST_WAIT } else { SHORT_PAUSE }),
                _ if open.is_empty() => std::thread::sleep(3 * SHORT_PAUSE),
                _ => self.state.wakeup.wait(seen, SHORT_PAUSE),
            }
        }
    }

    /// Whether it has applied any.
    fn turn(&self, stream: &Stream, open: &mut Vec<Open>) -> bool {
        if self.broken().get(stream).is_some_and(|next| *next > Instant::now())
            || open.iter().any(|own| own.worker.has_to_yield())
        {
            return false;
        }
        let own = open
            .iter()
            .position(|own| own.stream == *stream)
            .map_or_else(|| self.open(stream), |position| Ok(open.remove(position)));
        match own.and_then(|mut own| Ok((own.worker.apply()?.records.read > 0, own))) {
            Ok((has_applied, own)) => {
                self.broken().remove(stream);
                open.insert(0, Open { used: if has_applied { Instant::now() } else { own.used }, ..own });
                open.truncate(MAX_OPEN);
                return has_applied;
            }
            Err(Error::Locked(_)) => {}
            Err(error) if error.is_cancelled() => std::thread::sleep(3 * SHORT_PAUSE),
            Err(Error::Db(cause)) if cause.is_transient() => tracing::debug!("entries of {}: {cause}", stream.pipeline),
            Err(error) => {
                tracing::warn!("the entries of {} in unit {} have to wait: {error}", stream.pipeline, stream.unit);
                self.broken().insert(stream.clone(), Instant::now() + FAULT_PAUSE);
            }
        }
        false
    }

    fn open(&self, stream: &Stream) -> Result<Open, Error> {
        let worker = EntryWorker::open(
            &self.state.engine,
            &descriptor::find(&stream.pipeline, &self.state.engine.home)?,
            &stream.unit,
        )?;
        Ok(Open { stream: stream.clone(), worker, opened: Instant::now(), used: Instant::now() })
    }

    fn ready(&self) -> DbResult<BTreeSet<Stream>> {
        Ok(self.state.reader.read(entries::ready_streams)?.into_iter().collect())
    }

    fn broken(&self) -> MutexGuard<'_, BTreeMap<Stream, Instant>> {
        self.broken.lock()
    }
}
