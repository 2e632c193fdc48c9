//! Locks on named resources, across processes. They go when their holder dies.
//!
//! Each holder enters all its claims at once in a registry, if no living holder's claims exclude them. The backend
//! knows which holders live.

mod guard;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::{RunId, from_json, random_id};
use crate::common::{Claim, DbResult, Error, HolderId, Progress, host};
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
    /// Set on one that holds nothing, and stands for another that waits: what stood in that one's way.
    #[serde(default)]
    pub waits_for: Option<String>,
}

impl Holder {
    pub fn new(purpose: &str, claims: Vec<Claim>) -> Self {
        let mut distinct = Vec::new();
        for claim in claims {
            if !distinct.contains(&claim) {
                distinct.push(claim);
            }
        }
        Self {
            id: random_id(),
            run: None,
            purpose: purpose.into(),
            user: host::user(),
            host: whoami::hostname().unwrap_or_default(),
            process: std::process::id(),
            since: host::now(),
            claims: distinct,
            is_preemptible: false,
            progress: None,
            pools: None,
            waits_for: None,
        }
    }

    pub fn name(&self) -> String {
        self.run.map_or_else(|| self.purpose.clone(), |run| format!("run {run} of {}", self.purpose))
    }

    /// One of its locks, as JSON.
    pub fn claim_json(&self, claim: &Claim) -> Json {
        json!({
            "resource": claim.resource.name(), "unit": claim.resource.unit, "shared": claim.is_shared,
            "holder": self.name(), "run": self.run,
            "user": self.user, "host": self.host, "process": self.process, "since": self.since,
        })
    }

    /// Names the first of its locks that excludes one of these claims.
    pub fn conflict(&self, claims: &[Claim]) -> Option<String> {
        let resource = &self.claims.iter().find(|held| held.excludes_any(claims))?.resource;
        let Self { user, host, process, since, .. } = self;
        Some(format!("{resource} is locked by {} ({user} on {host}, process {process}, since {since})", self.name()))
    }
}

/// The holders that are alive.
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
