//! The threads that apply entries.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Desk;
use super::bell::LONGEST_WAIT;
use crate::common::{Error, StoreResult};
use crate::descriptor;
use crate::engine::Applier;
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
    desk: &'d Desk,
    /// Those whose pipeline cannot run as it is, each with the time of its next attempt.
    broken: Mutex<BTreeMap<Stream, Instant>>,
}

struct Open {
    stream: Stream,
    applier: Applier,
    opened: Instant,
    used: Instant,
}

impl<'d> Inbox<'d> {
    pub fn new(desk: &'d Desk) -> Self {
        Self { desk, broken: Mutex::default() }
    }

    /// Whether no entry is left that could be applied.
    pub fn is_empty(&self) -> bool {
        self.ready().is_ok_and(|ready| ready.iter().all(|stream| self.broken().contains_key(stream)))
    }

    pub fn work(&self) {
        let (mut open, mut ready, mut looked, mut was_busy) =
            (Vec::<Open>::new(), Ok(BTreeSet::new()), Instant::now(), false);
        loop {
            let seen = self.desk.bell.rings();
            if self.desk.stop.is_asked() {
                return;
            }
            if !was_busy || looked.elapsed() >= LOOK_INTERVAL {
                (ready, looked) = (self.ready(), Instant::now());
            }
            was_busy = ready.iter().flatten().filter(|stream| self.turn(stream, &mut open)).count() > 0;
            let has_to_yield = open.iter().any(|own| own.applier.has_to_yield());
            open.retain(|own| !has_to_yield && own.used.elapsed() < IDLE && own.opened.elapsed() < LIFETIME);
            match ready.as_ref().map(BTreeSet::is_empty) {
                _ if has_to_yield => std::thread::sleep(3 * SHORT_PAUSE),
                _ if was_busy => {}
                Ok(true) => self.desk.bell.wait(seen, if open.is_empty() { LONGEST_WAIT } else { SHORT_PAUSE }),
                _ if open.is_empty() => std::thread::sleep(3 * SHORT_PAUSE),
                _ => self.desk.bell.wait(seen, SHORT_PAUSE),
            }
        }
    }

    /// Whether it has applied any.
    fn turn(&self, stream: &Stream, open: &mut Vec<Open>) -> bool {
        if self.broken().get(stream).is_some_and(|next| *next > Instant::now())
            || open.iter().any(|own| own.applier.has_to_yield())
        {
            return false;
        }
        let own = open
            .iter()
            .position(|own| own.stream == *stream)
            .map_or_else(|| self.open(stream), |position| Ok(open.remove(position)));
        match own.and_then(|mut own| Ok((own.applier.apply()?.records.read > 0, own))) {
            Ok((has_applied, own)) => {
                self.broken().remove(stream);
                open.insert(0, Open { used: if has_applied { Instant::now() } else { own.used }, ..own });
                open.truncate(MAX_OPEN);
                return has_applied;
            }
            Err(Error::Locked(_)) => {}
            Err(error) if error.is_cancelled() => std::thread::sleep(3 * SHORT_PAUSE),
            Err(Error::Store(cause)) if cause.may_pass() => tracing::debug!("entries of {}: {cause}", stream.pipeline),
            Err(error) => {
                tracing::warn!("the entries of {} in unit {} have to wait: {error}", stream.pipeline, stream.unit);
                self.broken().insert(stream.clone(), Instant::now() + FAULT_PAUSE);
            }
        }
        false
    }

    fn open(&self, stream: &Stream) -> Result<Open, Error> {
        let applier = Applier::open(
            &self.desk.engine,
            &descriptor::find(&stream.pipeline, &self.desk.engine.home)?,
            &stream.unit,
        )?;
        Ok(Open { stream: stream.clone(), applier, opened: Instant::now(), used: Instant::now() })
    }

    fn ready(&self) -> StoreResult<BTreeSet<Stream>> {
        Ok(self.desk.reader.read(entries::ready_streams)?.into_iter().collect())
    }

    fn broken(&self) -> MutexGuard<'_, BTreeMap<Stream, Instant>> {
        self.broken.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
