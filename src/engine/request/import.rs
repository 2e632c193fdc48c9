//! All that a run needs before it touches a database: its pipeline, settings and inputs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::PruneLimit;
use crate::common::Error;
use crate::config::{DefaultMode, Overrides, Settings};
use crate::descriptor::{self, Descriptor, Pass, Pipeline};
use crate::engine::{Engine, RunControl};
use crate::extension::ResolvedExtensions;
use crate::ledger::Report;
use crate::ledger::parameters::Parameters;
use crate::model::Mode;
use crate::parser::{Input, Unpacker};

/// What an import is asked to do.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ImportRequest {
    /// A name, or the path of a descriptor.
    pub pipeline: String,
    /// What a submitted run takes instead: that descriptor, and then the one that it leaves rows to.
    pub descriptors: Vec<Descriptor>,
    pub files: Vec<PathBuf>,
    /// What the files are called, if not by their paths.
    pub names: Vec<String>,
    pub unit: String,
    /// The ledger has them as rows.
    #[serde(skip)]
    pub params: Parameters,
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
    /// An export needs no parameter, and its template may take any.
    #[serde(skip)]
    pub is_export: bool,
}

/// A pipeline with all that a request says about it.
pub struct PreparedPipeline {
    pub pipeline: Pipeline,
    pub settings: Settings,
    pub extensions: ResolvedExtensions,
    pub warnings: Vec<String>,
}

impl ImportRequest {
    pub fn input_names(&self) -> Vec<String> {
        let name = |(position, file): (usize, &PathBuf)| {
            self.names.get(position).cloned().unwrap_or_else(|| file.display().to_string())
        };
        self.files.iter().enumerate().map(name).collect()
    }

    /// Takes copies of what it names on this host, but for its files, and checks all that can be without them.
    pub fn detach(&mut self, engine: &Engine) -> Result<PreparedPipeline, Error> {
        let descriptor = self.descriptor(engine)?;
        let rows = descriptor.compile()?.source.rows.map(|name| descriptor::find(&name, &engine.home)).transpose()?;
        self.descriptors = [descriptor].into_iter().chain(rows).collect();
        self.overrides.detach()?;
        self.prepare_with(&self.descriptors[0], engine, &crate::common::host::now())
    }

    pub fn descriptor(&self, engine: &Engine) -> Result<Descriptor, Error> {
        self.descriptors.first().cloned().map_or_else(|| descriptor::find(&self.pipeline, &engine.home), Ok)
    }

    pub fn prepare(
        &self,
        control: &RunControl<'_>,
        report: &mut Report,
    ) -> Result<(PreparedPipeline, Vec<Input>), Error> {
        let (engine, descriptor) = (control.engine, self.descriptor(control.engine)?);
        report.pipeline.clone_from(&descriptor.name);
        let mut prepared = self.prepare_with(&descriptor, engine, &report.started)?;
        let unpacker = Unpacker { temp: &engine.home.temp(), limits: prepared.settings.of(Pass::Data).limits };
        let mut files = Vec::new();
        for (file, name) in self.files.iter().zip(self.input_names()) {
            files.extend(unpacker.unpack(file, name)?);
        }
        if let Some(parser) = &prepared.extensions.parser {
            let parse = |input: &mut dyn std::io::BufRead, out: &mut dyn std::io::Write| {
                parser.parse(input, &mut |record| writeln!(out, "{record}")).map_err(|error| error.to_string())
            };
            files = files.into_iter().map(|file| unpacker.parse(file, parse)).collect::<Result<_, _>>()?;
        }
        let with_rows = files.iter().filter(|file| file.format.is_some_and(|format| format.has_rows())).count();
        if let Some(other) = prepared.pipeline.source.rows.as_ref().filter(|_| with_rows > 0) {
            if with_rows < files.len() {
                return Err(Error::Usage(format!(
                    "`{}` leaves CSV and xlsx files to `{other}`; give them a run of their own",
                    descriptor.name
                )));
            }
            let other = self.descriptors.get(1).cloned().map_or_else(|| descriptor::find(other, &engine.home), Ok)?;
            prepared = self.prepare_with(&Descriptor { name: descriptor.name, ..other }, engine, &report.started)?;
        }
        control.assignment.iter().for_each(|assignment| prepared.settings.limit(assignment.threads));
        let inputs =
            files.into_iter().map(|file| Input::new(file, &prepared.pipeline, &unpacker)).collect::<Result<_, _>>()?;
        Ok((prepared, inputs))
    }

    pub fn prepare_with(&self, descriptor: &Descriptor, engine: &Engine, now: &str) -> Result<PreparedPipeline, Error> {
        if self.prune.is_some() && (self.pass == Some(Pass::Relations) || !self.only.is_empty()) {
            return Err(Error::Usage(
                "--prune deletes whole records, so it goes with neither --only nor --pass relations".into(),
            ));
        }
        let mut pipeline = descriptor.compile()?;
        for (key, value) in &self.source {
            pipeline
                .source
                .set(key, value)
                .map_err(|remedy| Error::Usage(format!("--source {key}={value}: {remedy}")))?;
        }
        let settings = Settings::resolve(&pipeline, &engine.home, engine.address.capabilities(), &self.overrides)?;
        if self.prune.is_some() && settings.of(Pass::Data).mode == DefaultMode::Set(Mode::Delete) {
            return Err(Error::Usage(
                "--prune with DELETE would delete what the files name and what they do not; choose one".into(),
            ));
        }
        let mut params = BTreeMap::from([("now".into(), now.into())]);
        params.extend(self.params.clone());
        params.insert("unit".into(), self.unit.clone());
        if self.is_export {
            params.keys().for_each(|name| _ = pipeline.params.entry(name.clone()).or_default());
            pipeline.params.values_mut().for_each(|param| param.required = false);
        }
        let mut warnings = pipeline.set_params(&params).map_err(Error::Usage)?;
        warnings.extend(settings.warnings.iter().cloned());
        pipeline.restrict_to(&self.only).map_err(Error::Usage)?;
        Ok(PreparedPipeline { extensions: engine.extensions.bind(&pipeline)?, pipeline, settings, warnings })
    }
}
