//! `impex serve`: a worker for jobs, feeds, entries and notifications, with the HTTP API and the console.
//!
//! All that workers share is in the database, so any number of them can run, and any of them can die.

mod access;
mod api;
mod attempt;
mod console;
mod drop_folder;
mod eligibility;
mod feed_scheduler;
mod handlers;
mod http;
mod inbox;
mod listener;
mod scheduler;
mod server;
mod state;
mod submission;
mod wakeup;

use std::net::TcpListener;
use std::sync::Arc;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use crate::common::{CancelToken, Error};
use crate::config::{Log, PassSettings};
use crate::engine::{Engine, notify};
use crate::ledger::lock::{Holder, LockGuard};
use crate::ledger::{jobs, tokens};
use drop_folder::DropFolder;
use feed_scheduler::FeedScheduler;
use inbox::Inbox;
use scheduler::Scheduler;
use server::Server;

pub use access::{Caller, Role};
pub use state::AppState;

const OUTBOX_INTERVAL: Duration = Duration::from_secs(5);
const SUPERVISION_INTERVAL: Duration = Duration::from_millis(100);

/// Returns once it is cancelled, or with `drains` once nothing is left to do.
pub fn serve(
    engine: Engine,
    socket: Option<TcpListener>,
    drains: bool,
    cancel_token: &CancelToken,
) -> Result<(), Error> {
    let log = Log::create(None, &Default::default(), true)?;
    let _ =
        tracing::dispatcher::set_global_default(log.dispatch(&PassSettings::defaults(engine.address.capabilities())));
    engine.open()?;
    let config = &engine.configuration.service;
    let pools = Some([config.normal_threads.get(), config.priority_threads.get()]);
    let holder = Holder { pools, ..Holder::new("worker", Vec::new()) };
    let engine = engine.leased_to(&holder);
    // It locks nothing, but tells others that this worker is alive.
    let _presence = LockGuard::acquire(&engine.address, holder, false, &CancelToken::default())?;
    let state = &Arc::new(AppState::open(engine)?.with_cancel_token(cancel_token));
    cancel_token.observe();

    let server = socket.map(|socket| Server::start(state, socket)).transpose()?;
    if server.is_some() && state.reader.read(tokens::all)?.is_empty() {
        tracing::warn!("there is no token to sign in with; make one with `impex token add NAME --role operator`");
    }
    let inbox = Inbox::new(state);
    let drop_folder = DropFolder::new(state);
    let feeds = FeedScheduler::new(state);
    let result = thread::scope(|scope| {
        let result = supervise(scope, state, &inbox, &drop_folder, &feeds, drains);
        if drains {
            deliver_notifications(state);
        }
        cancel_token.cancel();
        state.wakeup.notify();
        result
    });
    if let Some(server) = server {
        server.shut_down();
    }
    result
}

/// Starts the worker's threads, and returns when it is time to stop them.
fn supervise<'s>(
    scope: &'s Scope<'s, '_>,
    state: &'s AppState,
    inbox: &'s Inbox<'_>,
    drop_folder: &'s DropFolder<'_>,
    feeds: &'s FeedScheduler<'_>,
    drains: bool,
) -> Result<(), Error> {
    let mut threads = vec![
        spawn(scope, "listener", || listener::run(state))?,
        spawn(scope, "scheduler", || Scheduler::new(state).run())?,
        spawn(scope, "drop-folder", || drop_folder.run())?,
        spawn(scope, "feeds", || feeds.run())?,
        spawn(scope, "outbox", || run_outbox(state))?,
    ];
    let Engine { address, configuration, .. } = &state.engine;
    let writers = if address.capabilities().concurrent_writers { configuration.service.entry_threads.get() } else { 1 };
    for _ in 0..writers {
        threads.push(spawn(scope, "inbox", || inbox.run())?);
    }
    let is_drained = || {
        drop_folder.is_empty() && matches!(state.reader.read(jobs::count), Ok(0)) && inbox.is_empty() && feeds.is_idle()
    };
    // A thread that has ended has panicked, and a worker that lacks one must not stay.
    let has_panicked = || threads.iter().any(ScopedJoinHandle::is_finished);
    while !(has_panicked() || state.cancel_token.is_cancelled() || drains && is_drained()) {
        thread::sleep(SUPERVISION_INTERVAL);
    }
    Ok(())
}

fn spawn<'s>(
    scope: &'s Scope<'s, '_>,
    name: &str,
    work: impl FnOnce() + Send + 's,
) -> Result<ScopedJoinHandle<'s, ()>, Error> {
    thread::Builder::new().name(name.into()).spawn_scoped(scope, work).map_err(Error::Spawn)
}

fn run_outbox(state: &AppState) {
    loop {
        let seen = state.wakeup.generation();
        deliver_notifications(state);
        if state.cancel_token.is_cancelled() {
            return;
        }
        state.wakeup.wait(seen, OUTBOX_INTERVAL);
    }
}

fn deliver_notifications(state: &AppState) {
    let failures = notify::deliver(&state.database, &state.engine.configuration, &state.cancel_token);
    for cause in failures.unwrap_or_else(|error| vec![error.to_string()]) {
        tracing::warn!("{cause}");
    }
}
