//! Locks while they are held. A thread passes on a request to cancel, and takes the locks again after an outage.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use flume::{RecvTimeoutError, Sender};
use parking_lot::Mutex;

use super::{Holder, parse};
use crate::common::{CancelToken, Error, HolderId, ProgressCell};
use crate::db::{Address, LockRegistry};
use crate::ledger::{RunId, to_json};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
/// How long a preemptible holder is given to let go.
const PREEMPTION_TIMEOUT: Duration = Duration::from_secs(10);

pub struct LockGuard {
    pub holder: HolderId,
    state: Arc<Mutex<State>>,
    /// The watcher ends when the sender is dropped.
    watcher: Option<(Sender<()>, JoinHandle<()>)>,
}

struct State {
    registry: Box<dyn LockRegistry>,
    holder: Holder,
    /// Who took the locks during an outage.
    lost_to: Option<String>,
    /// Whether another process has asked it to stop.
    is_cancelled: bool,
    progress_cell: ProgressCell,
    progress_read: Instant,
    /// The holders that stood in its way, if all of them are preemptible.
    preemptible: Vec<HolderId>,
}

impl LockGuard {
    /// With `waits`, until the locks are free or it is cancelled.
    pub fn acquire(address: &Address, holder: Holder, waits: bool, cancel_token: &CancelToken) -> Result<Self, Error> {
        let id = holder.id;
        let mut state = State {
            registry: address.lock_registry(),
            holder,
            lost_to: None,
            is_cancelled: false,
            progress_cell: ProgressCell::default(),
            progress_read: Instant::now(),
            preemptible: Vec::new(),
        };
        cancel_token.observe();
        state.acquire(address, waits, cancel_token)?;

        let state = Arc::new(Mutex::new(state));
        let (sender, ended) = flume::bounded(0);
        let watched = state.clone();
        let cancel_token = cancel_token.clone();
        let watch = move || {
            while ended.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                watched.lock().watch(&cancel_token);
            }
        };
        let thread = std::thread::Builder::new().name("locks".into()).spawn(watch).map_err(Error::Spawn)?;
        Ok(Self { holder: id, state, watcher: Some((sender, thread)) })
    }

    /// Tells others which run holds the locks, and from now on how far it has come.
    pub fn name_run(&self, run: RunId, progress_cell: &ProgressCell) {
        let mut state = self.state.lock();
        state.progress_cell = progress_cell.clone();
        if state.holder.run.is_none() {
            state.holder.run = Some(run);
            // If this fails the watcher enters the holder again.
            let _ = state.enter();
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.state.lock().is_cancelled
    }

    /// Fails if it was cancelled because another has the locks now.
    pub fn check(&self) -> Result<(), Error> {
        match &self.state.lock().lost_to {
            Some(conflict) => {
                Err(Error::Precondition(format!("the locks were lost with the connection, and now {conflict}")))
            }
            None => Ok(()),
        }
    }
}

impl State {
    fn acquire(&mut self, address: &Address, waits: bool, cancel_token: &CancelToken) -> Result<(), Error> {
        let started = Instant::now();
        let mut announcement = None;
        loop {
            let conflict = match self.enter() {
                Err(Error::Locked(conflict)) => conflict,
                entered => return entered,
            };
            cancel_token.check()?;
            if !self.preemptible.is_empty() && !self.holder.is_preemptible && started.elapsed() < PREEMPTION_TIMEOUT {
                for &other in &self.preemptible {
                    self.registry.request_cancel(other)?;
                }
            } else if !waits {
                return Err(Error::Locked(conflict));
            } else if announcement.is_none() {
                tracing::info!("waiting: {conflict}");
                let waiter = Holder { waits_for: Some(conflict), ..Holder::new(&self.holder.purpose, Vec::new()) };
                announcement = Some(LockGuard::acquire(address, waiter, false, &CancelToken::default()));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn enter(&mut self) -> Result<(), Error> {
        let own = &self.holder;
        self.preemptible.clear();
        self.registry.enter(own.id, &to_json(own)?, &own.claims, &mut |entries| {
            let others = parse(entries)?;
            let others = others.iter().filter(|other| other.id != own.id);
            let conflicts: Vec<_> = others.filter_map(|other| Some((other, other.conflict(&own.claims)?))).collect();
            if conflicts.iter().all(|(other, _)| other.is_preemptible) {
                self.preemptible = conflicts.iter().map(|(other, _)| other.id).collect();
            }
            match conflicts.into_iter().min_by_key(|(other, _)| other.is_preemptible) {
                Some((_, conflict)) => Err(Error::Locked(conflict)),
                None => Ok(()),
            }
        })
    }

    fn watch(&mut self, cancel_token: &CancelToken) {
        let has_progressed = self.read_progress();
        let requested = self.registry.is_cancel_requested(self.holder.id);
        self.is_cancelled |= matches!(requested, Ok(true));
        if (has_progressed || requested.is_err())
            && let Err(Error::Locked(conflict)) = self.enter()
        {
            self.lost_to = Some(conflict);
        }
        if self.is_cancelled || self.lost_to.is_some() || cancel_token.is_cancelled() {
            cancel_token.cancel();
            let _ = self.registry.interrupt();
        }
    }

    /// Whether there is news for others.
    fn read_progress(&mut self) -> bool {
        if self.progress_read.elapsed() < PROGRESS_INTERVAL {
            return false;
        }
        self.progress_read = Instant::now();
        let before = std::mem::replace(&mut self.holder.progress, self.progress_cell.read());
        before != self.holder.progress
    }
}

impl Drop for LockGuard {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.watcher.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}
