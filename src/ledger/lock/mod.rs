//! Locks on named resources, across processes. They go when their holder dies.
//!
//! Each holder enters all its claims at once in a registry, if no living holder's claims exclude them. What proves
//! that it lives is a lock that the system frees: on a file for SQLite, and an advisory one for PostgreSQL.

mod advisory;
mod files;
mod guard;

use serde::{Deserialize, Serialize};

use super::{HolderId, RunId};
use crate::common::{Claim, Error, Progress};
use crate::db::Address;

pub use advisory::holders;
pub use guard::LockGuard;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub token: HolderId,
    pub run: Option<RunId>,
    /// A pipeline, or the program that `impex lock` runs.
    pub purpose: String,
    pub user: String,
    pub host: String,
    pub process: u32,
    pub since: String,
    pub claims: Vec<Claim>,
    /// Whether it lets go when it stands in another's way, as the inbox does.
    pub yields: bool,
    pub progress: Option<Progress>,
    /// For a worker: the threads of its normal pool and of its priority pool.
    pub pools: Option<[usize; 2]>,
}

/// Fails if the living holders leave no room for a new one.
type Admission<'a> = &'a dyn Fn(&[Holder]) -> Result<(), Error>;

pub trait Registry: Send {
    /// The living ones. This writes nothing.
    fn holders(&mut self) -> Result<Vec<Holder>, Error>;

    /// Enters a holder, or updates it, with no other doing so meanwhile. It lives as long as the registry.
    fn enter(&mut self, holder: &Holder, admit: Admission<'_>) -> Result<(), Error>;

    fn ask_to_cancel(&mut self, token: HolderId) -> Result<(), Error>;

    /// For the holder that was entered here. An error means that its locks are gone.
    fn is_asked_to_cancel(&mut self, token: HolderId) -> Result<bool, Error>;

    /// Wakes the holder's transactions that wait for another's rows.
    fn interrupt(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

pub fn registry(address: &Address) -> Box<dyn Registry> {
    match address {
        Address::Sqlite(path) => Box::new(files::Folder::beside(path)),
        Address::Postgres(_) => Box::new(advisory::Session::new(address)),
    }
}

impl Holder {
    pub fn new(purpose: &str, claims: Vec<Claim>) -> Self {
        let mut distinct = Vec::new();
        claims.into_iter().for_each(|claim| distinct.extend((!distinct.contains(&claim)).then_some(claim)));
        Self {
            token: crate::ledger::random_id(),
            run: None,
            purpose: purpose.into(),
            user: crate::common::host::user(),
            host: whoami::hostname().unwrap_or_default(),
            process: std::process::id(),
            since: crate::common::host::now(),
            claims: distinct,
            yields: false,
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
    pub fn hindrance(&self, claims: &[Claim]) -> Option<String> {
        let resource = &self.claims.iter().find(|held| held.excludes_any(claims))?.resource;
        let Self { user, host, process, since, .. } = self;
        Some(format!("{resource} is locked by {} ({user} on {host}, process {process}, since {since})", self.name()))
    }
}
