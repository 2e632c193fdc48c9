//! The library's face. It shows no more of the engine's types than a program needs.

mod outcome;
mod review;
mod runs;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Engine, EntryValidator, EntryWorker, ExportRequest, Handle, ImportRequest, PostedEntry, UndoRequest};
use crate::common::{self, DEFAULT_UNIT, Home, Progress, host};
use crate::config::Configuration;
use crate::db::Address;
use crate::descriptor::Descriptor;
use crate::engine;
use crate::extension::{Entry, Extensions};
use crate::ledger::{Counts, Records};

pub use outcome::{Error, Report};
pub use review::{Discard, Review};
pub use runs::{Approve, Export, Import, Resume, Undo};

/// A descriptor without mistakes.
pub struct Pipeline<'a> {
    engine: &'a Engine,
    /// Its name or path.
    given: String,
    descriptor: Descriptor,
}

impl Engine {
    /// An engine whose database is `impex.db` in its home. Nothing is created before a run needs it.
    ///
    /// # Errors
    /// If the home has an `impex.toml` with a mistake.
    pub fn new(home: impl Into<PathBuf>) -> Result<Self, Error> {
        let home = Home(home.into());
        let address = Address::file(home.default_database());
        let configuration = Configuration::read(&home)?;
        Ok(Self { home, folder: PathBuf::new(), address, configuration, extensions: Extensions::default() })
    }

    /// Uses another database: the path of a SQLite file, or a `postgres://` or `mysql://` URL.
    ///
    /// # Errors
    /// If the text is neither.
    pub fn database(self, database: &str) -> Result<Self, Error> {
        let mut address = Address::parse(database).map_err(common::Error::Usage)?;
        address.ledger_schema = self.address.ledger_schema;
        Ok(Self { address, ..self })
    }

    /// `--ledger-schema`
    #[must_use]
    pub fn ledger_schema(mut self, schema: &str) -> Self {
        self.address.ledger_schema = Some(schema.into());
        self
    }

    /// Lets descriptors name these extensions.
    #[must_use]
    pub fn extensions(self, extensions: Extensions) -> Self {
        Self { extensions, ..self }
    }

    /// Loads a pipeline by its name, or by the path of its descriptor.
    ///
    /// # Errors
    /// If there is none, or with all its mistakes.
    pub fn pipeline(&self, name: impl AsRef<Path>) -> Result<Pipeline<'_>, Error> {
        let given = name.as_ref().to_string_lossy().into_owned();
        let descriptor = self.catalog().find(&given)?;
        let pipeline = descriptor.compile().map_err(common::Error::from)?;
        self.extensions.resolve(&pipeline).map_err(common::Error::from)?;
        Ok(Pipeline { engine: self, given, descriptor })
    }

    /// Begins to describe how a run that crashed, failed or was cancelled is to be finished.
    ///
    /// # Errors
    /// If there is no such run, or if it cannot be resumed.
    pub fn resume(&self, run: i64) -> Result<Resume<'_>, Error> {
        Ok(Resume::find(self, run)?)
    }

    /// Begins to describe the undo of a run.
    pub fn undo(&self, run: i64) -> Undo<'_> {
        Undo::new(self, UndoRequest { run, ..UndoRequest::default() })
    }
}

impl<'a> Pipeline<'a> {
    /// Begins to describe an import of these files.
    pub fn import(&self, files: impl IntoIterator<Item = impl Into<PathBuf>>) -> Import<'a> {
        let files = files.into_iter().map(Into::into).collect();
        Import::new(self.engine, ImportRequest { files, ..self.request() })
    }

    /// Begins to describe an export of the stored records into a file, whose name gives the format.
    ///
    /// # Errors
    /// If the name is that of a format which impex does not write.
    pub fn export(&self, file: impl Into<PathBuf>) -> Result<Export<'a>, Error> {
        let mut request = ExportRequest { base: self.request(), ..ExportRequest::default() };
        request.set_file(file.into())?;
        Ok(Export::new(self.engine, request))
    }

    fn request(&self) -> ImportRequest {
        ImportRequest { pipeline: self.given.clone(), unit: DEFAULT_UNIT.into(), ..ImportRequest::default() }
    }

    /// Stores entries in the inbox, and tells how many were new. Only a worker's API minds `service.max_entries`.
    ///
    /// # Errors
    /// If one is refused, in which case none is stored, or if the database fails.
    pub fn post(&self, entries: impl IntoIterator<Item = Entry>) -> Result<usize, Error> {
        let sender = host::user();
        let mut validators = BTreeMap::new();
        let mut checked = Vec::new();
        for Entry { id, key, unit, mode, data } in entries {
            if !validators.contains_key(&unit) {
                validators.insert(unit.clone(), EntryValidator::new(self.engine, &self.descriptor, &unit)?);
            }
            let refused = |reason: String| common::Error::Usage(format!("entry {id}: {reason}"));
            let data = serde_json::value::to_raw_value(&data).map_err(|error| refused(error.to_string()))?;
            let posted = PostedEntry { id: id.clone(), key, mode: Some(mode), data: &data, is_confined: false };
            checked.push(validators[&unit].check(posted, &sender).map_err(refused)?);
        }
        Ok(engine::store_entries(&self.engine.open()?, &checked).map_err(common::Error::from)?)
    }

    /// Applies the entries that are ready in a unit, as `impex serve` does. Those in error count as rejected.
    ///
    /// # Errors
    /// If a run has the pipeline's locks, or if the database fails.
    pub fn apply_entries(&self, unit: &str) -> Result<Records, Error> {
        self.engine.open()?;
        let mut worker = EntryWorker::open(self.engine, &self.descriptor, unit)?;
        let mut total = Counts::default();
        loop {
            let counts = worker.apply()?;
            if counts.records.read == 0 {
                return Ok(total.records);
            }
            total.add(&counts);
        }
    }
}

impl Handle {
    /// Stops the run at its last commit. It can be resumed.
    pub fn cancel(&self) {
        self.cancel_token.cancel();
    }

    /// None before the first pass.
    pub fn progress(&self) -> Option<Progress> {
        self.progress_cell.read()
    }
}
