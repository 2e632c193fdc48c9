//! Carries out runs: imports with their passes, undos and exports, and their resumption.

pub mod api;
mod binding;
mod confinement;
mod control;
mod detached;
mod entries;
mod error_files;
mod export;
pub mod feed;
pub mod file_sample;
pub mod history;
mod import;
pub mod infer;
mod job;
pub mod notify;
mod purge;
pub(crate) mod recognition;
mod remote;
mod request;
mod resume;
pub mod review;
mod runs;
mod session;
mod stored_inputs;
mod undo;

use std::path::PathBuf;
use std::time::Duration;

use crate::common::{CancelToken, Error, Home, ProgressCell};
use crate::config::{Configuration, Overrides, Settings};
use crate::db::{Address, Database, Lease};
use crate::descriptor::{Catalog, Pass, Pipeline};
use crate::extension::Extensions;
use crate::ledger::lock::Holder;
use crate::transfer::TransferPolicy;

pub use binding::bind_read_only;
pub use control::{DiffSink, RunControl, RunResult, WorkerAssignment};
pub use entries::{EntryValidator, EntryWorker, PostedEntry, store_entries};
pub use export::export;
pub use import::{MAX_CRASHES, later_work, work_on_chunk};
pub use job::{Job, ResumableRun, ResumeOptions, Task};
pub use purge::purge;
pub use remote::run;
pub use request::{DEFAULT_PRUNE_LIMIT, Destination, ExportRequest, ImportRequest, PruneLimit, UndoRequest};
pub use resume::resume;
pub use runs::{cancel, find_run, list_runs, open_ledger, open_run, take_over};
pub use stored_inputs::StoredInputs;
pub use undo::{undo, undo_claims};

/// A home folder and a database, in which pipelines run.
#[derive(Clone)]
pub struct Engine {
    pub(crate) home: Home,
    /// Where relative paths start. It is empty, unless a run is resumed.
    pub(crate) folder: PathBuf,
    pub(crate) address: Address,
    pub(crate) extensions: Extensions,
    pub(crate) configuration: Configuration,
}

/// Follows and cancels one run, from any thread.
#[derive(Clone, Debug, Default)]
pub struct Handle {
    pub(crate) cancel_token: CancelToken,
    pub(crate) progress_cell: ProgressCell,
}

impl Engine {
    /// The same engine, whose sessions end when the holder has been silent for too long.
    pub(crate) fn leased_to(&self, holder: &Holder) -> Self {
        let term = Duration::from_secs(self.configuration.service.lease_seconds.get());
        Self { address: self.address.with_lease(Some(Lease { holder: holder.id, term })), ..self.clone() }
    }

    pub(crate) fn catalog(&self) -> Catalog<'_> {
        Catalog { home: &self.home, folder: &self.folder }
    }

    pub(crate) fn settings(&self, pipeline: &Pipeline, overrides: &Overrides) -> Result<Settings, Error> {
        let properties = overrides.properties.as_ref().map(|file| self.folder.join(file));
        let overrides = Overrides { properties, ..overrides.clone() };
        let mut settings = Settings::resolve(pipeline, &self.home, self.address.capabilities(), &overrides)?;
        settings.rebase(&self.folder);
        Ok(settings)
    }

    pub(crate) fn transfer_policy(&self, settings: &Settings) -> TransferPolicy {
        let service = &self.configuration.service;
        TransferPolicy {
            retry_timeout: settings.of(Pass::Data).retry_timeout,
            settle_seconds: service.settle_seconds,
            max_bytes: service.max_upload_mb.saturating_mul(1 << 20),
            temp: self.home.temp(),
        }
    }

    /// Fails if the pipeline's tables are closed to a unit's token.
    #[cfg(feature = "service")]
    pub(crate) fn check_access(&self, pipeline: &Pipeline, unit: &str, database: &Database) -> Result<(), Error> {
        let tables: Vec<_> = pipeline.tables.iter().map(|table| table.into.clone()).collect();
        let confinement = self.confinement(unit);
        let schema = database.read(|connection| {
            let mut schema = crate::db::introspect(connection, &tables, Vec::new())?;
            confinement::confine(&mut schema, connection, &confinement)?;
            Ok(schema)
        })?;
        confinement::check_tables(&schema, tables.iter().filter_map(|name| schema.find(name)))
    }

    /// The database, with its ledger up to date.
    pub(crate) fn open(&self) -> Result<Database, Error> {
        self.home.create_folders()?;
        runs::open_to_write(&self.address)
    }
}
