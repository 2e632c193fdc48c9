//! An export as a run. It changes no table, so one that did not finish resumes from its start.

use std::io;
use std::path::PathBuf;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::job::{Job, ResumableRun, Task};
use super::prepare::PreparedPipeline;
use super::session::{RunSession, RunSetup};
use super::{Engine, ImportRequest, RunControl, RunResult, preview};
use crate::common::{Claim, DbError, Diagnostic, Error, FileContext};
use crate::db::{Database, Schema};
use crate::descriptor::{self, Descriptor, Format, Pass};
use crate::export::{AtomicFile, Changed, ExportFilter, ExportMapping, Exporter, Output, OutputOptions, Style};
use crate::ledger::journal::Page;
use crate::ledger::{self, PassReport, Report, RunId, RunKind, seconds_since};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ExportRequest {
    /// Its pipeline, unit, parameters and settings.
    pub base: ImportRequest,
    pub destination: Destination,
    pub layout: OutputOptions,
    /// Fields, each with its value.
    pub conditions: Vec<(String, String)>,
    pub since: Option<RunId>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Destination {
    /// The home's `export`.
    #[default]
    Home,
    File(PathBuf),
    StandardOutput,
}

pub fn export(request: &ExportRequest, control: &RunControl<'_>) -> RunResult {
    control.ended(request.report(), |report| start(request, control, None, report))
}

impl ExportRequest {
    pub fn report(&self) -> Report {
        Report { kind: RunKind::Export, ..Report::new(&self.base.pipeline, &self.base.unit, Vec::new()) }
    }

    /// Checks all that can be without a database.
    pub fn prepare(&self, engine: &Engine, now: &str) -> Result<PreparedPipeline, Error> {
        let (base, descriptor) =
            (ImportRequest { is_export: true, ..self.base.clone() }, self.base.descriptor(engine)?);
        let mut prepared = base.prepare_with(&descriptor, engine, now)?;
        let has_rows = self.layout.template.is_none() && self.layout.format.is_some_and(Format::has_rows);
        if let Some(other) = prepared.pipeline.source.rows.as_ref().filter(|_| has_rows) {
            let other = base.descriptors.get(1).cloned().map_or_else(|| descriptor::find(other, &engine.home), Ok)?;
            prepared = base.prepare_with(&Descriptor { name: descriptor.name, ..other }, engine, now)?;
            prepared.warnings.push(format!("CSV and xlsx hold only what {} maps", prepared.pipeline.origin));
        }
        self.layout.encoding(&prepared.pipeline).map(|_| prepared)
    }

    /// They keep out imports, so that the file never shows half of one.
    pub fn claims(&self, prepared: &PreparedPipeline) -> Vec<Claim> {
        prepared.pipeline.claims(&self.base.unit).into_iter().map(Claim::shared).collect()
    }
}

pub(super) fn start(
    request: &ExportRequest,
    control: &RunControl<'_>,
    resumed: Option<&ResumableRun>,
    report: &mut Report,
) -> Result<(), Error> {
    let (mut prepared, address) = (request.prepare(control.engine, &report.started)?, control.address());
    report.pipeline.clone_from(&prepared.pipeline.name);
    let mut schema = preview(&mut prepared.pipeline, address, Database::open_to_read(address)?.as_ref())?;
    if prepared.pipeline.roots.iter().all(|&root| schema.db_table(root).is_new) {
        return Err(Error::Precondition(format!(
            "{address} has no table of {}; import a file first, or check --db",
            report.pipeline
        )));
    }
    ExportFilter::new(&ExportMapping::own(&prepared.pipeline), &schema, &request.conditions).map_err(Error::Usage)?;
    let job = resumed.map_or_else(
        || Job::new(control.engine, request.claims(&prepared), Task::Export(Box::new(request.clone()))),
        |run| Ok(run.job.clone()),
    )?;
    let setup = RunSetup::new(control, prepared.settings.of(Pass::Data), resumed.map(|run| &run.stored_run), report)?;
    prepared.warnings.iter().for_each(|warning| report.notice(warning.clone()));
    let (session, ()) = setup.real(&job, report, |_| Ok(()))?;
    let (mut fitted, started) = (prepared.pipeline.clone(), Instant::now());
    let result = preview(&mut fitted, address, Some(&session.database)).and_then(|locked| {
        schema = locked;
        write(
            request,
            &ExportMapping::new(&fitted, request.layout.style(&fitted)),
            &schema,
            &session,
            prepared.settings.of(Pass::Data).batch_size,
            report,
        )
    });
    report.passes.push(PassReport { id: "Export".into(), seconds: seconds_since(started), ..PassReport::default() });
    report.conclude(false);
    session.finish(
        report,
        result.map_err(|error| match error {
            Error::Output(cause) if cause.kind() == io::ErrorKind::BrokenPipe => DbError::Cancelled.into(),
            other => other,
        }),
    )
}

fn write(
    request: &ExportRequest,
    mapping: &ExportMapping<'_>,
    schema: &Schema,
    session: &RunSession<'_>,
    page_size: usize,
    report: &mut Report,
) -> Result<(), Error> {
    let (pipeline, layout, run, RunSetup { control, log, .. }) =
        (mapping.pipeline, &request.layout, session.fence.run, &session.setup);
    for Diagnostic { line, message, remedy } in &mapping.gaps {
        report.notice(format!("{}:{line}: {message}; {remedy}", pipeline.origin));
    }
    if mapping.style == Style::Names && layout.template.is_none() {
        report.notice(format!("{} does not read this format, so the file cannot be imported again", pipeline.name));
    }
    // An empty page marks the place in history from which a later `--since` goes on.
    session.database.write(|tx| ledger::journal::add(tx.connection, run, Page::default()))?;
    let mut connections = crate::db::snapshot(control.address(), Exporter::connections(mapping))?;
    let mut filter = ExportFilter::new(mapping, schema, &request.conditions).map_err(Error::Usage)?;
    filter.changed = request.since.map(|since| Changed::since(&mut connections[0], since, pipeline)).transpose()?;

    let path = match &request.destination {
        Destination::Home => {
            Some(control.engine.home.export().join(format!("{}-{run}.{}", pipeline.name, layout.extension(pipeline))))
        }
        Destination::File(path) => Some(path.clone()),
        Destination::StandardOutput => None,
    };
    let whole = path.as_deref().map(AtomicFile::create).transpose()?;
    let target: Box<dyn io::Write + Send> = match whole.as_ref().zip(path.as_deref()) {
        Some((whole, path)) => Box::new(whole.file.try_clone().on_file("write", path)?),
        None => Box::new(io::stdout()),
    };
    let mut out = Output::new(target, layout, pipeline)?;
    let groups_by_name = layout.format(pipeline) == Some(Format::Json);
    let exporter = Exporter {
        mapping,
        schema,
        filter: &filter,
        page_size,
        groups_by_name,
        log,
        cancel_token: control.cancel_token(),
    };
    let (records, left_out) =
        exporter.write(&mut connections, &mut *layout.sink(mapping, &mut out, &control.engine.home.temp())?)?;
    out.finish()?;
    whole.map(AtomicFile::keep).transpose()?;
    if left_out > 0 {
        report.notice(format!("{left_out} rows are left out, because a table without `at` has room for one in each record; choose a format that the pipeline does not read"));
    }
    (report.counts.exported, report.files.export) = (records as i64, path);
    Ok(())
}
