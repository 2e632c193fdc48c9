//! The queue, the locks, and Prometheus's figures.

use serde_json::json;

use super::{ApiResult, Handlers};
use crate::common::{Claim, Keyword};
use crate::ledger::entries::{self, EntryStatus};
use crate::ledger::jobs::{self, QueuedJob};
use crate::ledger::{lock, outbox, runs};
use crate::service::eligibility::{Pool, waits};

/// Of each pool's waiting jobs.
const MAX_LISTED: usize = 200;

impl Handlers<'_> {
    pub fn queue(self) -> ApiResult {
        let (all, holders) = (self.state.reader.read(jobs::all)?, lock::holders(&self.state.reader)?);
        let (waiting, workers) =
            (waits(&all, &holders), || holders.iter().filter_map(|holder| Some((holder, holder.pools?))));
        let pool = |&pool: &Pool| {
            let is_shown = |job: &QueuedJob| Pool::of(job) == pool && self.caller.sees(&job.unit);
            let running = all.iter().filter(|job| job.holder.is_some() && is_shown(job)).map(|job| {
                let holder = holders.iter().find(|holder| Some(holder.id) == job.holder);
                json!({"run": job.run, "pipeline": job.pipeline, "unit": job.unit, "priority": job.priority,
                    "host": holder.map(|holder| &holder.host), "process": holder.map(|holder| holder.process), "progress": holder.map(|holder| &holder.progress)})
            });
            let waiting = waiting.iter().filter(|(job, _)| is_shown(job));
            let listed = waiting.clone().take(MAX_LISTED).map(|(job, wait)| json!({"run": job.run, "pipeline": job.pipeline, "unit": job.unit, "priority": job.priority, "waits_for": wait.to_string()}));
            json!({"name": pool, "threads": workers().map(|(_, threads)| threads[pool as usize]).sum::<usize>(),
                "running": running.collect::<Vec<_>>(), "waiting": listed.collect::<Vec<_>>(), "waiting_count": waiting.count()})
        };
        let workers = workers().map(|(worker, [normal, priority])| json!({"host": worker.host, "process": worker.process, "since": worker.since, "normal_threads": normal, "priority_threads": priority}));
        Ok(json!({"pools": Pool::ALL.iter().map(pool).collect::<Vec<_>>(), "workers": workers.collect::<Vec<_>>()}))
    }

    /// Without those on files, whose names are paths.
    pub fn locks(self) -> ApiResult {
        let is_seen = |claim: &Claim| claim.resource.unit.as_ref().is_none_or(|unit| self.caller.sees(unit));
        let holders = lock::holders(&self.state.reader)?;
        let seen = holders.iter().filter(|holder| holder.claims.iter().all(is_seen));
        Ok(seen
            .flat_map(|holder| {
                holder.claims.iter().filter(|claim| !claim.resource.is_file()).map(|claim| holder.describe(claim))
            })
            .collect())
    }

    pub fn metrics(self) -> ApiResult<String> {
        let (reader, unit, queue, mut text) =
            (&self.state.reader, self.caller.unit.as_deref(), self.queue()?, String::new());
        let mut gauge = |name: &str, meaning: &str, samples: Vec<(String, i64)>| {
            text += &format!("# HELP impex_{name} {meaning}\n# TYPE impex_{name} gauge\n");
            text.extend(samples.iter().map(|(labels, value)| format!("impex_{name}{labels} {value}\n")));
        };
        let label = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let census = reader.read(|connection| runs::census(connection, unit))?.into_iter();
        gauge(
            "runs",
            "Runs by pipeline and status.",
            census
                .map(|(pipeline, status, count)| {
                    (format!("{{pipeline=\"{}\",status=\"{status}\"}}", label(&pipeline)), count)
                })
                .collect(),
        );
        let pools = |count: &dyn Fn(&serde_json::Value) -> Option<i64>| {
            Pool::ALL
                .iter()
                .map(|&pool| (format!("{{pool=\"{pool}\"}}"), count(&queue["pools"][pool as usize]).unwrap_or(0)))
                .collect()
        };
        gauge("jobs_waiting", "Jobs that no worker has.", pools(&|pool| pool["waiting_count"].as_i64()));
        gauge("jobs_running", "Jobs that a worker has.", pools(&|pool| Some(pool["running"].as_array()?.len() as i64)));
        gauge("pool_threads", "The threads of all workers.", pools(&|pool| pool["threads"].as_i64()));
        gauge(
            "workers",
            "Living workers.",
            vec![(String::new(), queue["workers"].as_array().map_or(0, Vec::len) as i64)],
        );
        let count = |status: EntryStatus| {
            reader
                .read(|connection| entries::count(connection, status, unit))
                .map(|count| (format!("{{status=\"{status}\"}}"), count))
        };
        gauge("entries", "Entries in the inbox.", vec![count(EntryStatus::Initial)?, count(EntryStatus::Error)?]);
        gauge(
            "notifications_waiting",
            "Notifications in the outbox.",
            vec![(String::new(), reader.read(outbox::count)?)],
        );
        Ok(text)
    }
}
