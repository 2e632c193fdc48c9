//! Runs the feeds that are due, asked for or approved, and watches for late ones.
//!
//! A due time counts as done only when its run has ended, under the feed's lock. So it runs once, whichever worker dies.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, ScopedJoinHandle};
use std::time::Duration;

use jiff::Timestamp;

use super::AppState;
use crate::common::{DEFAULT_UNIT, DbResult, Error, host};
use crate::engine::feed::{self, Feed, FeedOptions, FeedSession, Trigger};
use crate::engine::{Handle, MAX_CRASHES, RunControl};
use crate::ledger::feeds::{self, FeedState, LastResult, StepStatus};
use crate::ledger::{Report, jobs, lock};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct FeedScheduler<'a> {
    state: &'a AppState,
    is_idle: AtomicBool,
}

impl<'a> FeedScheduler<'a> {
    pub fn new(state: &'a AppState) -> Self {
        Self { state, is_idle: false.into() }
    }

    /// Whether the last look found nothing for this worker to do.
    pub fn is_idle(&self) -> bool {
        self.is_idle.load(SeqCst)
    }

    pub fn run(&self) {
        let AppState { engine, cancel_token, .. } = self.state;
        thread::scope(|scope| {
            let mut running: BTreeMap<String, (ScopedJoinHandle<'_, ()>, Handle)> = BTreeMap::new();
            let mut failures = BTreeMap::new();
            loop {
                running.retain(|_, (thread, _)| !thread.is_finished());
                // A job may be an approval, after which a feed goes on.
                let awaits_job =
                    !Feed::names(&engine.home).is_empty() && !matches!(self.state.reader.read(jobs::count), Ok(0));
                for feed in self.due_feeds(&mut failures) {
                    if running.contains_key(&feed.name)
                        || running.len() >= engine.configuration.service.normal_threads.get()
                    {
                        continue;
                    }
                    let (name, handle) = (feed.name.clone(), Handle::default());
                    let own = handle.clone();
                    let work = move || match self.run_if_due(&feed, &own) {
                        Ok(()) | Err(Error::Locked(_)) => {}
                        Err(error) => tracing::warn!("feed {}: {error}", feed.name),
                    };
                    match thread::Builder::new().name("feed".into()).spawn_scoped(scope, work) {
                        Ok(thread) => drop(running.insert(name, (thread, handle))),
                        Err(cause) => tracing::warn!("{}", Error::Spawn(cause)),
                    }
                }
                self.is_idle.store(running.is_empty() && !awaits_job, SeqCst);
                if cancel_token.sleep(POLL_INTERVAL).is_err() {
                    return running.values().for_each(|(_, handle)| handle.cancel_token.cancel());
                }
            }
        });
    }

    /// `failures` has what was last logged of each feed.
    fn due_feeds(&self, failures: &mut BTreeMap<String, String>) -> Vec<Feed> {
        let home = &self.state.engine.home;
        let mut due = Vec::new();
        for name in Feed::names(home) {
            match Feed::find(home, &name).and_then(|feed| Ok(self.watch(&feed)?.then_some(feed))) {
                Ok(feed) => {
                    failures.remove(&name);
                    due.extend(feed);
                }
                Err(error) if failures.insert(name.clone(), error.to_string()) != Some(error.to_string()) => {
                    tracing::warn!("feed {name}: {error}");
                    if !matches!(error, Error::Db(_))
                        && let Err(error) = self.enter_unreadable(&name, &error)
                    {
                        tracing::warn!("feed {name}: {error}");
                    }
                }
                Err(_) => {}
            }
        }
        due
    }

    /// Such a feed neither runs nor is found late, so somebody has to hear of it.
    fn enter_unreadable(&self, name: &str, error: &Error) -> DbResult<()> {
        let cause = format!("feed {name} does not run: {error}");
        let empty = Report::new(name, DEFAULT_UNIT, Vec::new());
        let mut report =
            Report { feed: Some(name.into()), user: "schedule".into(), error: Some(cause.clone()), ..empty };
        report.fail(error);
        self.state.enter_unstarted(&report, &[&cause, &Timestamp::now().strftime("%F").to_string()])
    }

    /// Whether it is due, and nobody runs it.
    fn watch(&self, feed: &Feed) -> DbResult<bool> {
        let AppState { engine, database, reader, .. } = self.state;
        let state = match reader.read(|connection| feeds::find(connection, &feed.name))? {
            Some(state) => state,
            None => database.write(|tx| feeds::update(tx.connection, &feed.name, |state| state.clone()))?,
        };
        feed::watch_lateness(database, feed, &state, &engine.configuration)?;
        Ok(self.is_due(feed, &state)
            && lock::holders(reader)?.iter().all(|holder| !holder.claims.contains(&feed.claim())))
    }

    fn is_due(&self, feed: &Feed, state: &FeedState) -> bool {
        let next = feed.schedule.as_ref().and_then(|schedule| schedule.next_after(state.scheduled_until));

        next.is_some_and(|next| next <= Timestamp::now())
            || state.request.is_some()
            || state.starts > 0
            || feed::approved_runs(&self.state.reader, state).iter().any(|run| !state.seen_approvals.contains(run))
    }

    fn run_if_due(&self, feed: &Feed, handle: &Handle) -> Result<(), Error> {
        let holder = feed.holder();
        let engine = self.state.engine.leased_to(&holder);
        let session = FeedSession::lock(feed, holder, &RunControl::new(&engine, handle))?;
        let before = session.state()?;
        if !self.is_due(feed, &before) {
            return Ok(());
        }
        let started = Timestamp::now().as_second();
        let approvals = feed::approved_runs(&self.state.reader, &before);
        if before.starts < MAX_CRASHES {
            session.update(|state| state.starts = before.starts + 1)?;
            let person = before
                .request
                .as_ref()
                .map(|it| Trigger::Person { user: it.user.clone(), options: FeedOptions::default() });
            let report = feed::run(&session, &person.unwrap_or(Trigger::Worker))?;
            let cause = report.error().map(|error| format!(": {error}")).unwrap_or_default();
            tracing::info!("feed {}: {}{cause}", feed.name, report.status);
            if report.status == StepStatus::Cancelled && self.state.cancel_token.is_cancelled() {
                return Ok(session.update(|state| state.starts = before.starts.max(1))?);
            }
        } else {
            let error = format!("its worker has died {MAX_CRASHES} times; it waits for its next time");
            tracing::warn!("feed {}: {error}", feed.name);
            let last =
                LastResult { status: StepStatus::Failed, ended: host::now(), error: Some(error), steps: Vec::new() };
            session.update(|state| state.last = Some(last.clone()))?;
        }
        Ok(session.update(|state| {
            state.starts = 0;
            state.seen_approvals.clone_from(&approvals);
            state.scheduled_until = state.scheduled_until.max(started);
            state.request.take_if(|request| Some(&*request) == before.request.as_ref());
        })?)
    }
}
