//! The queue, its workers, and the locks.

use serde::Serialize;
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::{ApiResult, Handlers, schema};
use crate::common::{Claim, Keyword, Progress};
use crate::ledger::jobs::{self, QueuedJob};
use crate::ledger::lock::{self, Holder};
use crate::service::eligibility::{Pool, Wait, waiting_jobs};

/// Of each pool's waiting jobs.
const MAX_LISTED: usize = 200;

#[derive(Serialize, ToSchema)]
pub struct QueueView {
    pub pools: Vec<PoolView>,
    pub workers: Vec<WorkerView>,
    /// The commands that wait for a lock, and so have no run yet.
    pub commands: Vec<WaitingCommand>,
}

#[derive(Serialize, ToSchema)]
pub struct WaitingCommand {
    /// A pipeline, or the program that `impex lock` runs.
    purpose: String,
    user: String,
    host: String,
    since: String,
    waits_for: String,
}

#[derive(Serialize, ToSchema)]
pub struct PoolView {
    pub name: Pool,
    pub threads: usize,
    pub running: Vec<JobView>,
    waiting: Vec<JobView>,
    pub waiting_count: usize,
}

#[derive(Serialize, ToSchema)]
pub struct JobView {
    run: i64,
    pipeline: String,
    unit: String,
    priority: i64,
    #[serde(flatten)]
    state: JobState,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum JobState {
    /// All are null if its worker has died.
    Running {
        #[schema(required)]
        host: Option<String>,
        process: Option<u32>,
        #[schema(value_type = Option<schema::Progress>)]
        progress: Option<Progress>,
    },
    Waiting {
        waits_for: String,
    },
}

#[derive(Serialize, ToSchema)]
pub struct WorkerView {
    host: String,
    process: u32,
    since: String,
    normal_threads: usize,
    priority_threads: usize,
}

impl Handlers<'_> {
    pub fn queue(self) -> ApiResult<QueueView> {
        let jobs = self.state.reader.read(jobs::all)?;
        let holders = lock::holders(&self.state.reader)?;
        let waiting = waiting_jobs(&jobs, &holders);
        let pool_view = |&pool: &Pool| {
            let is_shown = |job: &QueuedJob| Pool::of(job) == pool && self.caller.sees(&job.unit);
            let running = jobs.iter().filter(|job| job.holder.is_some() && is_shown(job));
            let waiting = waiting.iter().filter(|(job, _)| is_shown(job));
            let listed = waiting.clone().take(MAX_LISTED);
            PoolView {
                name: pool,
                threads: holders.iter().filter_map(|holder| holder.pools).map(|sizes| sizes[pool as usize]).sum(),
                running: running.map(|job| running_job(job, &holders)).collect(),
                waiting: listed
                    .map(|(job, wait)| job_view(job, JobState::Waiting { waits_for: self.describe_wait(wait) }))
                    .collect(),
                waiting_count: waiting.count(),
            }
        };
        let pools = Pool::ALL.iter().map(pool_view).collect();
        let commands = holders.iter().filter_map(|holder| self.waiting_command(holder)).collect();
        Ok(QueueView { pools, commands, workers: holders.into_iter().filter_map(worker_view).collect() })
    }

    pub(super) fn describe_wait(self, wait: &Wait) -> String {
        match wait {
            Wait::Locked(_) if self.caller.is_confined() => "another command has a lock that it needs".into(),
            _ => wait.to_string(),
        }
    }

    fn waiting_command(self, holder: &Holder) -> Option<WaitingCommand> {
        let Holder { purpose, user, host, since, waits_for, .. } = holder.clone();
        // A conflict may name a file's path, or another unit's run.
        let waits_for = waits_for.filter(|_| !self.caller.is_confined())?;
        Some(WaitingCommand { purpose, user, host, since, waits_for })
    }

    /// Without those on files, whose names are paths.
    pub fn locks(self) -> ApiResult<Vec<Json>> {
        let is_visible = |claim: &Claim| claim.resource.unit.as_ref().is_none_or(|unit| self.caller.sees(unit));
        let mut locks = Vec::new();
        for holder in lock::holders(&self.state.reader)?.iter().filter(|holder| holder.claims.iter().all(is_visible)) {
            let claims = holder.claims.iter().filter(|claim| !claim.resource.is_file());
            locks.extend(claims.map(|claim| holder.claim_json(claim)));
        }
        Ok(locks)
    }
}

fn job_view(job: &QueuedJob, state: JobState) -> JobView {
    JobView { run: job.run, pipeline: job.pipeline.clone(), unit: job.unit.clone(), priority: job.priority, state }
}

fn running_job(job: &QueuedJob, holders: &[Holder]) -> JobView {
    let holder = holders.iter().find(|holder| Some(holder.id) == job.holder);
    let host = holder.map(|holder| holder.host.clone());
    let process = holder.map(|holder| holder.process);
    let progress = holder.and_then(|holder| holder.progress.clone());
    job_view(job, JobState::Running { host, process, progress })
}

fn worker_view(Holder { host, process, since, pools, .. }: Holder) -> Option<WorkerView> {
    let [normal_threads, priority_threads] = pools?;
    Some(WorkerView { host, process, since, normal_threads, priority_threads })
}
