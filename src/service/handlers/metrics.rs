//! Gauges in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::queue::PoolView;
use super::{ApiResult, Handlers};
use crate::ledger::entries::{self, EntryStatus};
use crate::ledger::{holds, outbox, runs};

impl Handlers<'_> {
    pub fn metrics(self) -> ApiResult<String> {
        let reader = &self.state.reader;
        let unit = self.caller.unit.as_deref();
        let queue = self.queue()?;
        let by_pool = |count: fn(&PoolView) -> usize| {
            queue.pools.iter().map(move |pool| (format!("{{pool=\"{}\"}}", pool.name), count(pool)))
        };
        let runs = reader.read(|connection| runs::count_by_status(connection, unit))?.into_iter();
        let runs = runs.map(|(pipeline, status, count)| {
            (format!("{{pipeline=\"{}\",status=\"{status}\"}}", escape(&pipeline)), count)
        });
        let mut entries = Vec::new();
        for status in [EntryStatus::Initial, EntryStatus::Error] {
            let count = reader.read(|connection| entries::count(connection, status, unit))?;
            entries.push((format!("{{status=\"{status}\"}}"), count));
        }
        let mut waiting: BTreeMap<String, i64> = BTreeMap::new();
        for backlog in reader.read(holds::backlog)?.iter().filter(|backlog| self.caller.sees(&backlog.unit)) {
            let kind = if backlog.is_whole_run() { "run" } else { "record" };
            *waiting.entry(format!("{{pipeline=\"{}\",kind=\"{kind}\"}}", escape(&backlog.pipeline))).or_default() +=
                backlog.count;
        }
        let gauges = [
            gauge("runs", "Runs by pipeline and status.", runs),
            gauge("review_waiting", "Held runs and records that wait for a decision.", waiting),
            gauge("jobs_waiting", "Jobs that no worker has.", by_pool(|pool| pool.waiting_count)),
            gauge("jobs_running", "Jobs that a worker has.", by_pool(|pool| pool.running.len())),
            gauge("pool_threads", "The threads of all workers.", by_pool(|pool| pool.threads)),
            gauge("workers", "Living workers.", [("", queue.workers.len())]),
            gauge("entries", "Entries in the inbox.", entries),
            gauge("notifications_waiting", "Notifications in the outbox.", [("", reader.read(outbox::count)?)]),
        ];
        Ok(gauges.concat())
    }
}

/// Each sample is its labels and its value.
fn gauge(name: &str, help: &str, samples: impl IntoIterator<Item = (impl Display, impl Display)>) -> String {
    let lines: String = samples.into_iter().map(|(labels, value)| format!("impex_{name}{labels} {value}\n")).collect();
    format!("# HELP impex_{name} {help}\n# TYPE impex_{name} gauge\n{lines}")
}

fn escape(label: &str) -> String {
    label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}
