//! Which jobs may start, and what the others wait for.

use std::fmt;

use serde::Serialize;
use strum::{Display, IntoStaticStr, VariantArray};
use utoipa::ToSchema;

use crate::common::{Claim, Resource};
use crate::descriptor::HIGHEST_NORMAL_PRIORITY;
use crate::ledger::RunId;
use crate::ledger::jobs::QueuedJob;
use crate::ledger::lock::Holder;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Display, IntoStaticStr, VariantArray, ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Pool {
    Normal,
    Priority,
}

#[derive(Debug, PartialEq)]
pub enum Wait {
    /// For a thread of its pool, if at all.
    Thread,
    /// For an earlier job of its pipeline's queue.
    Predecessor(RunId),
    /// For a job that has the lock, or is due to have it first.
    Reserved(Resource, RunId),
    /// For another holder, as this text says.
    Locked(String),
}

impl Pool {
    pub fn of(job: &QueuedJob) -> Self {
        if job.priority > HIGHEST_NORMAL_PRIORITY { Self::Priority } else { Self::Normal }
    }
}

/// The jobs that no worker has, in their order. One that waits reserves its locks, so that later ones cannot starve it.
pub fn waiting_jobs<'j>(jobs: &'j [QueuedJob], holders: &[Holder]) -> Vec<(&'j QueuedJob, Wait)> {
    let mut reserved = Vec::new();
    for job in jobs.iter().filter(|job| job.holder.is_some()) {
        reserve(&mut reserved, job);
    }
    let mut waiting = Vec::new();
    for job in jobs.iter().filter(|job| job.holder.is_none()) {
        let mut conflicts = reserved.iter().filter(|(claim, _)| claim.excludes_any(&job.claims));
        if let Some((_, earlier)) = conflicts.clone().find(|(claim, _)| claim.resource.is_queue()) {
            waiting.push((job, Wait::Predecessor(*earlier)));
            continue;
        }
        let mut firm_holders = holders.iter().filter(|holder| !holder.is_preemptible);
        let wait = match firm_holders.find_map(|holder| holder.conflict(&job.claims)) {
            Some(conflict) => Wait::Locked(conflict),
            None => conflicts.next().map_or(Wait::Thread, |(claim, run)| Wait::Reserved(claim.resource.clone(), *run)),
        };
        waiting.push((job, wait));
        reserve(&mut reserved, job);
    }
    waiting
}

/// Each claim stays with the first run that needs it.
fn reserve<'j>(reserved: &mut Vec<(&'j Claim, RunId)>, job: &'j QueuedJob) {
    for claim in &job.claims {
        if reserved.iter().all(|(other, _)| *other != claim) {
            reserved.push((claim, job.run));
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Thread => f.write_str("it waits for a free thread of its pool"),
            Self::Predecessor(run) => write!(f, "its pipeline takes one file at a time, and run {run} comes first"),
            Self::Reserved(resource, run) => write!(f, "{resource} goes to run {run} first"),
            Self::Locked(conflict) => f.write_str(conflict),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(name: &str) -> Resource {
        Resource::parse(name).unwrap()
    }

    #[test]
    fn a_job_waits_for_its_queue_and_for_locks_that_earlier_ones_need() {
        let job = |run, resources: &[Resource]| QueuedJob {
            run,
            claims: resources.iter().cloned().map(Claim::exclusive).collect(),
            ..QueuedJob::default()
        };
        let jobs = [
            QueuedJob { holder: Some(9), ..job(1, &[Resource::queue("p"), table("a")]) },
            job(2, &[Resource::queue("p"), table("b")]),
            job(3, &[table("b")]),
            job(4, &[table("a"), table("c")]),
            job(5, &[table("c")]),
            job(6, &[table("d")]),
            job(7, &[table("e")]),
        ];
        let holder = |name, is_preemptible| Holder {
            is_preemptible,
            ..Holder::new("backup", vec![Claim::exclusive(table(name))])
        };
        let holders = [holder("d", false), holder("e", true)];
        let locked = Wait::Locked(holders[0].conflict(&jobs[5].claims).unwrap());
        let found: Vec<Wait> = waiting_jobs(&jobs, &holders).into_iter().map(|(_, wait)| wait).collect();
        let reserved = |name, run| Wait::Reserved(table(name), run);
        assert_eq!(
            found,
            [Wait::Predecessor(1), Wait::Thread, reserved("a", 1), reserved("c", 4), locked, Wait::Thread]
        );
    }
}
