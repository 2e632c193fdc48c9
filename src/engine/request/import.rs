//! What an import is asked to do, and all that follows from that without a database: its pipeline, settings and inputs.

use std::collections::BTreeMap;
use std::io::{BufRead, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::PruneLimit;
use crate::common::{Error, host};
use crate::config::{DefaultMode, Overrides, Settings};
use crate::descriptor::{Descriptor, Format, Pass, Pipeline};
use crate::engine::{Engine, recognition};
use crate::extension::ResolvedExtensions;
use crate::ledger::parameters::Parameters;
use crate::ledger::{Report, RunId};
use crate::model::Mode;
use crate::parser::{Input, PlainFile, Unpacker};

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
    /// Whether it writes the values that `update` would spare.
    pub overwrites: bool,
    /// How much may be pruned, if anything is to be.
    pub prune: Option<PruneLimit>,
    /// Whether the token of one unit has asked for it.
    pub is_confined: bool,
    /// Whether a resumed or confirmed run may overwrite and prune what later runs have written.
    pub overwrites_newer: bool,
    /// Keys of `[guards]`, with limits that apply beside the descriptor's.
    pub guards: Vec<(String, String)>,
    /// Set if it applies what another run has held. The ledger then has its files, under that run.
    pub approval: Option<Approval>,
    /// An export needs no parameter, and its template may take any.
    #[serde(skip)]
    pub is_export: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Approval {
    pub run: RunId,
    /// False where it has held single records.
    pub is_of_whole_run: bool,
    #[serde(flatten)]
    pub selection: Selection,
}

/// The held records that a decision is about. It is empty for all that wait.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Selection {
    /// As a person types them: their first parts may be left out.
    pub keys: Vec<String>,
    /// Their numbers in the run, which no other record can be taken for.
    pub records: Vec<i64>,
}

impl Selection {
    pub fn of_keys(keys: Vec<String>) -> Self {
        Self { keys, records: Vec::new() }
    }

    pub fn is_all(&self) -> bool {
        self.keys.is_empty() && self.records.is_empty()
    }
}

/// A run's files.
pub struct Inputs {
    /// As they were given, before anything was unpacked.
    pub originals: Vec<PlainFile>,
    pub all: Vec<Input>,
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
        let unnamed = self.files.iter().skip(self.names.len()).map(|file| file.display().to_string());
        self.names.iter().take(self.files.len()).cloned().chain(unnamed).collect()
    }

    pub fn report(&self) -> Report {
        let approves = self.approval.as_ref().map(|approval| approval.run);
        Report { dry_run: self.dry_run, approves, ..Report::new(&self.pipeline, &self.unit, self.input_names()) }
    }

    /// Takes copies of what it names on this host, but for its files, and checks all that can be without them.
    pub fn detach(&mut self, engine: &Engine) -> Result<PreparedPipeline, Error> {
        let descriptor = self.descriptor(engine)?;
        let rows = descriptor.compile()?.source.rows.map(|name| engine.catalog().find(&name)).transpose()?;
        self.descriptors = [descriptor].into_iter().chain(rows).collect();
        self.overrides.detach()?;
        self.prepare_with(&self.descriptors[0], engine, &host::now())
    }

    pub fn descriptor(&self, engine: &Engine) -> Result<Descriptor, Error> {
        self.descriptors.first().cloned().map_or_else(|| engine.catalog().find(&self.pipeline), Ok)
    }

    /// The descriptor that a pipeline leaves CSV and xlsx to, under the pipeline's name.
    pub fn rows_descriptor(&self, pipeline: &Pipeline, engine: &Engine) -> Result<Option<Descriptor>, Error> {
        let Some(name) = &pipeline.source.rows else { return Ok(None) };
        let descriptor = self.descriptors.get(1).cloned().map_or_else(|| engine.catalog().find(name), Ok)?;
        Ok(Some(Descriptor { name: pipeline.name.clone(), ..descriptor }))
    }

    pub fn prepare(&self, engine: &Engine, report: &mut Report) -> Result<(PreparedPipeline, Inputs), Error> {
        let descriptor = self.descriptor(engine)?;
        report.pipeline.clone_from(&descriptor.name);
        let mut prepared = self.prepare_with(&descriptor, engine, &report.started)?;
        let limits = prepared.settings.of(Pass::Data).limits;
        let unpacker = Unpacker { temp: &engine.home.temp(), limits, options: &prepared.pipeline.source.clone() };
        let mut originals = Vec::new();
        let mut files = Vec::new();
        for (file, name) in self.files.iter().zip(self.input_names()) {
            let path = if file == "-" { file.clone() } else { engine.folder.join(file) };
            let original = unpacker.locate(&path, name)?;
            files.extend(unpacker.unpack(&original)?);
            originals.push(original);
        }
        if let Some(parser) = &prepared.extensions.parser {
            let parse = |input: &mut dyn BufRead, out: &mut dyn Write| {
                parser.parse(input, &mut |record| writeln!(out, "{record}")).map_err(|error| error.to_string())
            };
            files = files.into_iter().map(|file| unpacker.parse(file, parse)).collect::<Result<_, _>>()?;
        }
        let with_rows = files.iter().filter(|file| file.format.is_some_and(Format::has_rows)).count();
        if let Some(other) = &prepared.pipeline.source.rows
            && (1..files.len()).contains(&with_rows)
        {
            let name = descriptor.name;
            return Err(Error::Usage(format!(
                "`{name}` leaves CSV and xlsx files to `{other}`; give them a run of their own"
            )));
        }
        let rows = self.rows_descriptor(&prepared.pipeline, engine)?.filter(|_| with_rows > 0);
        let for_rows = rows.map(|descriptor| self.prepare_with(&descriptor, engine, &report.started)).transpose()?;
        let mut inputs = Vec::new();
        for file in files {
            let opened = Input::open_all(file, &for_rows.as_ref().unwrap_or(&prepared).pipeline, &unpacker);
            inputs.extend(opened.map_err(|error| recognition::with_fitting(error, &originals, engine, report))?);
        }
        match by_name_format(&inputs)? {
            Some(format) => prepared.read_by_name(format)?,
            None => {
                if let Some(mut for_rows) = for_rows {
                    let (own, other) = (&prepared.pipeline.name, &for_rows.pipeline.name);
                    let warning =
                        format!("`{other}` reads this file, so what `{own}` adds does not apply; extend that");
                    for_rows.warnings.extend((!descriptor.bases.is_empty()).then_some(warning));
                    prepared = for_rows;
                }
            }
        }
        self.pass_on_decimal_comma(&mut prepared.pipeline, &mut inputs);
        Ok((prepared, Inputs { originals, all: inputs }))
    }

    /// A decimal comma that one run was told of holds for its reject files, so that `1.250` stays 1250.
    fn pass_on_decimal_comma(&self, pipeline: &mut Pipeline, inputs: &mut [Input]) {
        let decimal = &mut pipeline.source.value_format.decimal;
        let is_given = *decimal == Some(',') && self.source.iter().any(|(key, _)| key == "decimal");
        let is_carried = decimal.is_none() && !inputs.is_empty() && inputs.iter().all(Input::carries_chosen_comma);
        if is_carried {
            *decimal = Some(',');
            // Other workers would compile the descriptor as it is written.
            pipeline.queue_options.is_chunked = false;
        }
        for input in inputs {
            input.has_chosen_comma = is_given || is_carried;
        }
    }

    pub fn set_source_options(&self, pipeline: &mut Pipeline) -> Result<(), Error> {
        self.source.iter().try_for_each(|(key, value)| {
            pipeline.source.set(key, value).map_err(|remedy| Error::Usage(format!("--source {key}={value}: {remedy}")))
        })
    }

    pub fn prepare_with(&self, descriptor: &Descriptor, engine: &Engine, now: &str) -> Result<PreparedPipeline, Error> {
        if self.prune.is_some() && (self.pass == Some(Pass::Relations) || !self.only.is_empty()) {
            let message = "--prune deletes whole records, so it goes with neither --only nor --pass relations";
            return Err(Error::Usage(message.into()));
        }
        if let Some(limit @ PruneLimit::Percent(share)) = self.prune
            && !(0.0..=100.0).contains(&share)
        {
            return Err(Error::Usage(format!("the limit for pruning is {limit}; give a share from 0% to 100%")));
        }
        let mut pipeline = descriptor.compile()?;
        self.set_source_options(&mut pipeline)?;
        if let Some(schema) = pipeline.source.schema.as_mut().filter(|_| !self.is_export) {
            *schema = engine.folder.join(&schema);
            schema.metadata().map_err(|error| Error::Usage(format!("cannot read {}: {error}", schema.display())))?;
        }
        if self.prune.is_some() {
            pipeline.check_prune_scopes().map_err(Error::Usage)?;
        }
        pipeline.overwrites = self.overwrites;
        pipeline.confinement = self.is_confined.then(|| engine.confinement(&self.unit));
        let settings = engine.settings(&pipeline, &self.overrides)?;
        if self.prune.is_some() && settings.of(Pass::Data).mode == DefaultMode::Set(Mode::Delete) {
            let message = "--prune with DELETE would delete what the files name and what they do not; choose one";
            return Err(Error::Usage(message.into()));
        }
        let mut params = BTreeMap::from([("now".into(), now.into())]);
        params.extend(self.params.clone());
        params.insert("unit".into(), self.unit.clone());
        if self.is_export {
            for name in params.keys() {
                pipeline.params.entry(name.clone()).or_default();
            }
            for param in pipeline.params.values_mut() {
                param.required = false;
            }
        }
        let mut warnings = pipeline.set_params(&params).map_err(Error::Usage)?;
        for (name, limit) in &self.guards {
            let wrong = |remedy| Error::Usage(format!("the guard {name}={limit} cannot be read; {remedy}"));
            warnings.extend(pipeline.guards.tighten(name, limit).map_err(wrong)?);
        }
        warnings.extend(settings.warnings.iter().cloned());
        pipeline.restrict_to(&self.only).map_err(Error::Usage)?;
        Ok(PreparedPipeline { extensions: engine.extensions.resolve(&pipeline)?, pipeline, settings, warnings })
    }
}

impl PreparedPipeline {
    fn read_by_name(&mut self, format: Format) -> Result<(), Error> {
        if let Some([first, second]) = self.pipeline.xml_name_clash().filter(|_| format == Format::Xml) {
            let cause = format!("`{first}` and `{second}` have the same name in an XML export");
            return Err(Error::Usage(format!("{cause}; export another format")));
        }
        let skipped = self.pipeline.checks_skipped_by_name();
        if !skipped.is_empty() {
            let cause = "the file is an export by the names of tables and fields";
            self.warnings.push(format!("{cause}, so it is not checked by {}", skipped.join(" or ")));
        }
        self.pipeline = self.pipeline.by_name(format);
        Ok(())
    }
}

/// That of a run's exports by name. The pipeline changes to read them, so it can read nothing else.
fn by_name_format(inputs: &[Input]) -> Result<Option<Format>, Error> {
    let Some(export) = inputs.iter().find(|input| input.is_by_name) else { return Ok(None) };
    match inputs.iter().find(|input| !input.is_by_name || input.format != export.format) {
        Some(other) => Err(Error::Usage(format!(
            "{} is an export by the names of tables and fields, and {} is another kind; give each a run of its own",
            export.name, other.name
        ))),
        None => Ok(Some(export.format)),
    }
}
