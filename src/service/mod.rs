//! `impex serve`: a worker for jobs, entries and notifications, with the HTTP API and the console.
//!
//! All that workers share is in the database, so any number of them can run, and any of them can die.

mod access;
mod bell;
mod choose;
mod console;
mod desk;
mod drop_folder;
mod http;
mod inbox;
mod office;
mod scheduler;
mod turn;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use crate::common::{Error, Stop};
use crate::config::{Log, PassSettings};
use crate::db::Dialect;
use crate::engine::{Engine, notify};
use crate::ledger::lock::{Hold, Holder};
use crate::ledger::{jobs, tokens};
use drop_folder::DropFolder;
use inbox::Inbox;
use scheduler::Scheduler;

pub use access::Role;
pub use desk::Desk;

const OUTBOX_INTERVAL: Duration = Duration::from_secs(5);
const DRAIN_INTERVAL: Duration = Duration::from_millis(100);

type Duty<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Returns once the stop is asked for, or with `drains` once nothing is left to do.
pub fn serve(engine: Engine, listener: Option<TcpListener>, drains: bool, stop: &Stop) -> Result<(), Error> {
    let (dialect, sizes) = (engine.address.dialect(), engine.configuration.service.clone());
    let _ = tracing::dispatcher::set_global_default(
        Log::create(None, &Default::default(), true)?.dispatch(&PassSettings::defaults(dialect)),
    );
    engine.open()?;
    let holder = Holder {
        pools: Some([sizes.normal_threads.get(), sizes.priority_threads.get()]),
        ..Holder::new("worker", Vec::new())
    };
    let engine = engine.leased_to(&holder);
    let _presence = Hold::acquire(&engine.address, holder, false, &Stop::default())?;
    let desk = &Arc::new(Desk::open(engine)?.until(stop));
    stop.listen();

    let server = listener.map(|listener| http::Server::start(desk, listener)).transpose()?;
    if server.is_some() && desk.reader.read(tokens::all)?.is_empty() {
        tracing::warn!("there is no token to sign in with; make one with `impex token add NAME --role operator`");
    }
    let (inbox, drop_folder) = (&Inbox::new(desk), &DropFolder::new(desk));
    let result = std::thread::scope(|scope| {
        let mut threads: Vec<(&str, Duty<'_>)> = vec![
            ("bell", Box::new(|| bell::listen(desk))),
            ("scheduler", Box::new(|| Scheduler::new(desk).run())),
            ("drop-folder", Box::new(|| drop_folder.watch())),
            ("outbox", Box::new(|| keep_delivering(desk))),
        ];
        // SQLite has one writer.
        for _ in 0..if dialect == Dialect::Sqlite { 1 } else { sizes.entry_threads.get() } {
            threads.push(("inbox", Box::new(|| inbox.work())));
        }
        let spawn = |(name, work): (&str, _)| {
            std::thread::Builder::new().name(name.into()).spawn_scoped(scope, work).map_err(Error::Spawn)
        };
        let threads: Result<Vec<_>, _> = threads.into_iter().map(spawn).collect();
        let is_drained =
            || drop_folder.is_empty() && matches!(desk.reader.read(jobs::count), Ok(0)) && inbox.is_empty();
        // A thread that has ended has panicked, and a worker that lacks one must not stay.
        while threads.as_ref().is_ok_and(|all| all.iter().all(|thread| !thread.is_finished()))
            && !stop.is_asked()
            && !(drains && is_drained())
        {
            std::thread::sleep(DRAIN_INTERVAL);
        }
        if drains {
            deliver(desk, stop);
        }
        stop.ask();
        desk.bell.ring();
        threads.map(drop)
    });
    server.into_iter().for_each(http::Server::end);
    result
}

fn keep_delivering(desk: &Desk) {
    loop {
        let seen = desk.bell.rings();
        deliver(desk, &desk.stop);
        if desk.stop.is_asked() {
            return;
        }
        desk.bell.wait(seen, OUTBOX_INTERVAL);
    }
}

fn deliver(desk: &Desk, stop: &Stop) {
    let failures = notify::deliver(&desk.database, &desk.engine.configuration, stop)
        .unwrap_or_else(|error| vec![error.to_string()]);
    failures.iter().for_each(|cause| tracing::warn!("{cause}"));
}
