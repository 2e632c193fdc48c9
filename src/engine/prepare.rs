//! All that a run needs before it touches a database: its pipeline, settings and inputs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::PruneLimit;
use crate::descriptor::{self, Pass, Pipeline};
use crate::error::Error;
use crate::home::Home;
use crate::plan::Mode;
use crate::report::Report;
use crate::settings::{DefaultMode, Overrides, Settings};
use crate::source::{Input, Unpacker};
use crate::store::Address;

/// What a run is asked to do.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    /// A name, or the path of a descriptor.
    pub pipeline: String,
    pub files: Vec<PathBuf>,
    pub home: Home,

    pub unit: String,
    pub params: BTreeMap<String, String>,
    /// Keys of `[source]`, with values that beat the descriptor's.
    pub source: Vec<(String, String)>,
    pub overrides: Overrides,
    /// None for both.
    pub pass: Option<Pass>,
    /// The child tables to write, if not all tables.
    pub only: Vec<String>,
    pub dry_run: bool,
    pub allow_empty: bool,
    pub is_atomic: bool,
    /// How much may be pruned, if anything is to be.
    pub prune: Option<PruneLimit>,
}

pub struct Prepared {
    pub pipeline: Pipeline,
    pub settings: Settings,
    pub inputs: Vec<Input>,
    pub warnings: Vec<String>,
}

impl Request {
    pub(super) fn prepare(&self, address: &Address, report: &mut Report) -> Result<Prepared, Error> {
        if self.prune.is_some() && (self.pass == Some(Pass::Relations) || !self.only.is_empty()) {
            return Err(Error::Usage(
                "--prune deletes whole records, so it goes with neither --only nor --pass relations".into(),
            ));
        }
        let resolve = |pipeline: &Pipeline| Settings::resolve(pipeline, &self.home, address.dialect(), &self.overrides);
        let mut pipeline = self.compile(&self.pipeline)?;
        let mut settings = resolve(&pipeline)?;
        report.pipeline.clone_from(&pipeline.name);
        let unpacker = Unpacker { temp: &self.home.temp(), max_expansion: settings.of(Pass::Data).max_expansion };
        let mut files = Vec::new();
        for file in &self.files {
            files.extend(unpacker.unpack(file)?);
        }
        let with_rows = files.iter().filter(|file| file.format.is_some_and(|format| format.has_rows())).count();
        if let Some(other) = pipeline.source.rows.as_ref().filter(|_| with_rows > 0) {
            if with_rows < files.len() {
                return Err(Error::Usage(format!(
                    "`{}` leaves CSV and xlsx files to `{other}`; give them a run of their own",
                    pipeline.name
                )));
            }
            pipeline = Pipeline { name: pipeline.name.clone(), ..self.compile(other)? };
            settings = resolve(&pipeline)?;
        }
        if self.prune.is_some() && settings.of(Pass::Data).mode == DefaultMode::Set(Mode::Delete) {
            return Err(Error::Usage(
                "--prune with DELETE would delete what the files name and what they do not; choose one".into(),
            ));
        }
        let mut params = BTreeMap::from([("now".into(), report.started.clone())]);
        params.extend(self.params.clone());
        params.insert("unit".into(), self.unit.clone());
        let mut warnings = pipeline.set_params(&params).map_err(Error::Usage)?;
        warnings.extend(settings.warnings.iter().cloned());
        pipeline.restrict_to(&self.only).map_err(Error::Usage)?;
        let inputs = files.into_iter().map(|file| Input::new(file, &pipeline, &unpacker)).collect::<Result<_, _>>()?;
        Ok(Prepared { pipeline, settings, inputs, warnings })
    }

    fn compile(&self, name: &str) -> Result<Pipeline, Error> {
        let mut pipeline = descriptor::find(name, &self.home)?.compile()?;
        for (key, value) in &self.source {
            pipeline
                .source
                .set(key, value)
                .map_err(|remedy| Error::Usage(format!("--source {key}={value}: {remedy}")))?;
        }
        Ok(pipeline)
    }
}
