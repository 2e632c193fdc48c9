//! Locks while they are held. A thread passes on a request to cancel, and takes the locks again after an outage.

use std::cell::RefCell;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use flume::{RecvTimeoutError, Sender};
use parking_lot::{Mutex, MutexGuard};

use super::{Holder, Registry};
use crate::common::{CancelToken, DbError, Error, ProgressCell};
use crate::db::Address;
use crate::ledger::{HolderId, RunId};

const INTERVAL: Duration = Duration::from_millis(100);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
/// How long a holder that yields is given to do so.
const YIELDING: Duration = Duration::from_secs(10);

pub struct LockGuard {
    pub token: HolderId,
    state: Arc<Mutex<State>>,
    /// The watcher ends when the sender is dropped.
    watcher: Option<(Sender<()>, JoinHandle<()>)>,
}

struct State {
    registry: Box<dyn Registry>,
    holder: Holder,
    /// Who took the locks during an outage.
    lost_to: Option<String>,
    /// Whether another process has asked it to stop.
    is_cancelled: bool,
    /// Whose reading others are shown, and when they last were.
    progress_cell: Option<(ProgressCell, Instant)>,
    /// The holders that stood in its way, if all of them yield.
    yielding: Vec<HolderId>,
}

impl LockGuard {
    /// With `waits`, until the locks are free or the stop is asked for.
    pub fn acquire(address: &Address, holder: Holder, waits: bool, cancel_token: &CancelToken) -> Result<Self, Error> {
        let (token, started, mut has_said) = (holder.token, Instant::now(), false);
        let mut state = State {
            registry: super::registry(address),
            holder,
            lost_to: None,
            is_cancelled: false,
            progress_cell: None,
            yielding: Vec::new(),
        };
        cancel_token.observe();
        loop {
            match state.enter() {
                Err(Error::Locked(_)) if cancel_token.is_cancelled() => return Err(DbError::Cancelled.into()),
                Err(Error::Locked(_))
                    if !state.yielding.is_empty() && !state.holder.yields && started.elapsed() < YIELDING =>
                {
                    state.yielding.iter().try_for_each(|&other| state.registry.ask_to_cancel(other))?;
                    std::thread::sleep(INTERVAL / 2);
                }
                Err(Error::Locked(by)) if waits => {
                    if !std::mem::replace(&mut has_said, true) {
                        tracing::info!("waiting: {by}");
                    }
                    std::thread::sleep(INTERVAL);
                }
                entered => break entered?,
            }
        }
        let (state, (sender, ended)) = (Arc::new(Mutex::new(state)), flume::bounded::<()>(0));
        let (watched, cancel_token) = (state.clone(), cancel_token.clone());
        let watch = move || {
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                lock(&watched).watch(&cancel_token);
            }
        };
        let thread = std::thread::Builder::new().name("locks".into()).spawn(watch).map_err(Error::Spawn)?;
        Ok(Self { token, state, watcher: Some((sender, thread)) })
    }

    /// Tells others which run holds the locks, and from now on how far it has come.
    pub fn name_run(&self, run: RunId, progress_cell: &ProgressCell) {
        let mut state = lock(&self.state);
        state.progress_cell = Some((progress_cell.clone(), Instant::now()));
        if state.holder.run.replace(run).is_some() {
            return;
        }
        // If this fails the watcher enters the holder again.
        let _ = state.enter();
    }

    pub fn is_cancelled(&self) -> bool {
        lock(&self.state).is_cancelled
    }

    /// Fails if the stop was asked for because another has the locks now.
    pub fn check(&self) -> Result<(), Error> {
        let lost = |by| Error::Precondition(format!("the locks were lost with the connection, and now {by}"));
        lock(&self.state).lost_to.as_ref().map_or(Ok(()), |by| Err(lost(by)))
    }
}

impl State {
    fn enter(&mut self) -> Result<(), Error> {
        let (own, yielding) = (&self.holder, RefCell::new(Vec::new()));
        let entered = self.registry.enter(own, &|others| {
            let others = others.iter().filter(|other| other.token != own.token);
            let mut in_the_way: Vec<_> =
                others.filter_map(|other| Some((other, other.hindrance(&own.claims)?))).collect();
            if in_the_way.iter().all(|(other, _)| other.yields) {
                yielding.replace(in_the_way.iter().map(|(other, _)| other.token).collect());
            }
            in_the_way.sort_by_key(|(other, _)| other.yields);
            in_the_way.into_iter().next().map_or(Ok(()), |(_, hindrance)| Err(Error::Locked(hindrance)))
        });
        self.yielding = yielding.take();
        entered
    }

    fn watch(&mut self, cancel_token: &CancelToken) {
        let mut is_news = false;
        if let Some((progress_cell, shown)) =
            self.progress_cell.as_mut().filter(|(_, shown)| shown.elapsed() >= PROGRESS_INTERVAL)
        {
            (*shown, is_news) = (Instant::now(), self.holder.progress != progress_cell.read());
            self.holder.progress = progress_cell.read();
        }
        let asked = self.registry.is_asked_to_cancel(self.holder.token);
        self.is_cancelled |= matches!(asked, Ok(true));
        if (is_news || asked.is_err())
            && let Err(Error::Locked(by)) = self.enter()
        {
            self.lost_to = Some(by);
        }
        if self.is_cancelled || self.lost_to.is_some() || cancel_token.is_cancelled() {
            cancel_token.cancel();
            let _ = self.registry.interrupt();
        }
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

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock()
}
