//! Locks on named resources, across processes. They go when their holder dies.
//!
//! Each holder enters all its claims at once in a registry, if no living holder's claims exclude them. The backend
//! knows which holders live.

mod guard;

use serde::{Deserialize, Serialize};

use super::{RunId, from_json};
use crate::common::{Claim, DbResult, Error, HolderId, Progress};
use crate::db::{Address, Database};

pub use guard::LockGuard;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    #[serde(rename = "token")]
    pub id: HolderId,
    pub run: Option<RunId>,
    /// A pipeline, or the program that `impex lock` runs.
    pub purpose: String,
    pub user: String,
    pub host: String,
    pub process: u32,
    pub since: String,
    pub claims: Vec<Claim>,
    /// Whether it lets go when it stands in another's way, as the inbox does.
    #[serde(rename = "yields")]
    pub is_preemptible: bool,
    pub progress: Option<Progress>,
    /// For a worker: the threads of its normal pool and of its priority pool.
    pub pools: Option<[usize; 2]>,
}

impl Holder {
    pub fn new(purpose: &str, claims: Vec<Claim>) -> Self {
        let mut distinct = Vec::new();
        claims.into_iter().for_each(|claim| distinct.extend((!distinct.contains(&claim)).then_some(claim)));
        Self {
            id: crate::ledger::random_id(),
            run: None,
            purpose: purpose.into(),
            user: crate::common::host::user(),
            host: whoami::hostname().unwrap_or_default(),
            process: std::process::id(),
            since: crate::common::host::now(),
            claims: distinct,
            is_preemptible: false,
            progress: None,
            pools: None,
        }
    }

    pub fn name(&self) -> String {
        self.run.map_or_else(|| self.purpose.clone(), |run| format!("run {run} of {}", self.purpose))
    }

    /// One of its locks, for programs.
    pub fn describe(&self, Claim { resource, is_shared }: &Claim) -> serde_json::Value {
        let Self { run, user, host, process, since, .. } = self;
        serde_json::json!({"resource": resource.name(), "unit": resource.unit, "shared": is_shared, "holder": self.name(),
            "run": run, "user": user, "host": host, "process": process, "since": since})
    }

    /// Names the first of its locks that excludes one of these claims.
    pub fn conflict(&self, claims: &[Claim]) -> Option<String> {
        let resource = &self.claims.iter().find(|held| held.excludes_any(claims))?.resource;
        let Self { user, host, process, since, .. } = self;
        Some(format!("{resource} is locked by {} ({user} on {host}, process {process}, since {since})", self.name()))
    }
}

/// The living ones.
pub fn holders(database: &Database) -> DbResult<Vec<Holder>> {
    parse(&database.read(|connection| connection.lock_holders())?)
}

/// The same for a database that may not exist yet.
pub fn holders_at(address: &Address) -> Result<Vec<Holder>, Error> {
    Ok(parse(&address.lock_registry().holders()?)?)
}

fn parse(entries: &[String]) -> DbResult<Vec<Holder>> {
    entries.iter().map(|entry| from_json(entry)).collect()
}
