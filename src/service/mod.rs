//! `impex serve`: a worker for jobs, entries and notifications, with the HTTP API and the console.
//!
//! All that workers share is in the database, so any number of them can run, and any of them can die.

mod access;
mod api;
mod attempt;
mod console;
mod drop_folder;
mod eligibility;
mod handlers;
mod http;
mod inbox;
mod scheduler;
mod state;
mod wakeup;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use crate::common::{CancelToken, Error};
use crate::config::{Log, PassSettings};
use crate::engine::{Engine, notify};
use crate::ledger::lock::{Holder, LockGuard};
use crate::ledger::{jobs, tokens};
use drop_folder::DropFolder;
use inbox::Inbox;
use scheduler::Scheduler;

pub use access::Role;
pub use state::AppState;

const OUTBOX_INTERVAL: Duration = Duration::from_secs(5);
const DRAIN_INTERVAL: Duration = Duration::from_millis(100);

type Duty<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Returns once the stop is asked for, or with `drains` once nothing is left to do.
pub fn serve(
    engine: Engine,
    listener: Option<TcpListener>,
    drains: bool,
    cancel_token: &CancelToken,
) -> Result<(), Error> {
    let (capabilities, sizes) = (engine.address.capabilities(), engine.configuration.service.clone());
    let _ = tracing::dispatcher::set_global_default(
        Log::create(None, &Default::default(), true)?.dispatch(&PassSettings::defaults(capabilities)),
    );
    engine.open()?;
    let holder = Holder {
        pools: Some([sizes.normal_threads.get(), sizes.priority_threads.get()]),
        ..Holder::new("worker", Vec::new())
    };
    let engine = engine.leased_to(&holder);
    let _presence = LockGuard::acquire(&engine.address, holder, false, &CancelToken::default())?;
    let state = &Arc::new(AppState::open(engine)?.until(cancel_token));
    cancel_token.observe();

    let server = listener.map(|listener| http::Server::start(state, listener)).transpose()?;
    if server.is_some() && state.reader.read(tokens::all)?.is_empty() {
        tracing::warn!("there is no token to sign in with; make one with `impex token add NAME --role operator`");
    }
    let (inbox, drop_folder) = (&Inbox::new(state), &DropFolder::new(state));
    let result = std::thread::scope(|scope| {
        let mut threads: Vec<(&str, Duty<'_>)> = vec![
            ("bell", Box::new(|| wakeup::listen(state))),
            ("scheduler", Box::new(|| Scheduler::new(state).run())),
            ("drop-folder", Box::new(|| drop_folder.watch())),
            ("outbox", Box::new(|| keep_delivering(state))),
        ];
        // SQLite has one writer.
        for _ in 0..if capabilities.concurrent_writers { sizes.entry_threads.get() } else { 1 } {
            threads.push(("inbox", Box::new(|| inbox.work())));
        }
        let spawn = |(name, work): (&str, _)| {
            std::thread::Builder::new().name(name.into()).spawn_scoped(scope, work).map_err(Error::Spawn)
        };
        let threads: Result<Vec<_>, _> = threads.into_iter().map(spawn).collect();
        let is_drained =
            || drop_folder.is_empty() && matches!(state.reader.read(jobs::count), Ok(0)) && inbox.is_empty();
        // A thread that has ended has panicked, and a worker that lacks one must not stay.
        while threads.as_ref().is_ok_and(|all| all.iter().all(|thread| !thread.is_finished()))
            && !cancel_token.is_cancelled()
            && !(drains && is_drained())
        {
            std::thread::sleep(DRAIN_INTERVAL);
        }
        if drains {
            deliver(state, cancel_token);
        }
        cancel_token.cancel();
        state.wakeup.ring();
        threads.map(drop)
    });
    server.into_iter().for_each(http::Server::end);
    result
}

fn keep_delivering(state: &AppState) {
    loop {
        let seen = state.wakeup.rings();
        deliver(state, &state.cancel_token);
        if state.cancel_token.is_cancelled() {
            return;
        }
        state.wakeup.wait(seen, OUTBOX_INTERVAL);
    }
}

fn deliver(state: &AppState, cancel_token: &CancelToken) {
    let failures = notify::deliver(&state.database, &state.engine.configuration, cancel_token)
        .unwrap_or_else(|error| vec![error.to_string()]);
    failures.iter().for_each(|cause| tracing::warn!("{cause}"));
}
