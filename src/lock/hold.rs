//! Locks while they are held. A thread passes on a request to cancel, and takes the locks again after an outage.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use flume::{RecvTimeoutError, Sender};

use super::{Holder, Registry};
use crate::error::Error;
use crate::ledger::{RunId, Token};
use crate::stop::Stop;
use crate::store::{Address, StoreError};

const INTERVAL: Duration = Duration::from_millis(100);

pub struct Hold {
    pub token: Token,
    state: Arc<Mutex<State>>,
    /// The watcher ends when the sender is dropped.
    watcher: Option<(Sender<()>, JoinHandle<()>)>,
}

struct State {
    registry: Box<dyn Registry>,
    holder: Holder,
    /// Who took the locks during an outage.
    lost_to: Option<String>,
}

impl Hold {
    /// With `waits`, until the locks are free or the stop is asked for.
    pub fn acquire(address: &Address, holder: Holder, waits: bool, stop: &Stop) -> Result<Self, Error> {
        let (token, mut has_said) = (holder.token, false);
        let mut state = State { registry: super::registry(address), holder, lost_to: None };
        stop.listen();
        loop {
            match state.enter() {
                Err(Error::Locked(_)) if stop.is_asked() => return Err(StoreError::Cancelled.into()),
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
        let (watched, stop) = (state.clone(), stop.clone());
        let watch = move || {
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                lock(&watched).watch(&stop);
            }
        };
        let thread = std::thread::Builder::new().name("locks".into()).spawn(watch).map_err(Error::Spawn)?;
        Ok(Self { token, state, watcher: Some((sender, thread)) })
    }

    /// Tells others which run holds the locks.
    pub fn name_run(&self, run: RunId) {
        let mut state = lock(&self.state);
        state.holder.run = Some(run);
        // If this fails the watcher enters the holder again.
        let _ = state.enter();
    }

    /// Fails if the stop was asked for because another has the locks now.
    pub fn check(&self) -> Result<(), Error> {
        let lost = |by| Error::Hindered(format!("the locks were lost with the connection, and now {by}"));
        lock(&self.state).lost_to.as_ref().map_or(Ok(()), |by| Err(lost(by)))
    }
}

impl State {
    fn enter(&mut self) -> Result<(), Error> {
        self.registry.enter(&self.holder, &|others| self.holder.check_against(others))
    }

    fn watch(&mut self, stop: &Stop) {
        let is_cancelled = self.registry.is_asked_to_cancel(self.holder.token).unwrap_or_else(|_| {
            if let Err(Error::Locked(by)) = self.enter() {
                self.lost_to = Some(by);
            }
            self.lost_to.is_some()
        });
        if is_cancelled || stop.is_asked() {
            stop.ask();
            let _ = self.registry.interrupt();
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.watcher.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
