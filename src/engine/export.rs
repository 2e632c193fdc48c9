//! An export as a run. It changes no table, so one that did not finish resumes from its start.

use std::io;
use std::path::PathBuf;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::job::{Job, Task, Unfinished};
use super::prepare::Prepared;
use super::session::{Opening, Session};
use super::{Control, Ended, Engine, Request, preview};
use crate::common::{Claim, Error, Mistake, OnFile, StoreError};
use crate::db::{Database, Schema};
use crate::descriptor::{self, Descriptor, Format, Pass};
use crate::export::{Blueprint, Changed, Choice, Layout, Output, Style, Walk, Whole};
use crate::ledger::journal::Page;
use crate::ledger::{self, PassReport, Report, RunId, RunKind, seconds_since};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ExportRequest {
    /// Its pipeline, unit, parameters and settings.
    pub base: Request,
    pub destination: Destination,
    pub layout: Layout,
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

pub fn export(request: &ExportRequest, control: &Control<'_>) -> Ended {
    control.ended(request.report(), |report| start(request, control, None, report))
}

impl ExportRequest {
    pub fn report(&self) -> Report {
        Report { kind: RunKind::Export, ..Report::new(&self.base.pipeline, &self.base.unit, Vec::new()) }
    }

    /// Checks all that can be without a database.
    pub fn prepare(&self, engine: &Engine, now: &str) -> Result<Prepared, Error> {
        let (base, descriptor) = (Request { is_export: true, ..self.base.clone() }, self.base.descriptor(engine)?);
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
    pub fn claims(&self, prepared: &Prepared) -> Vec<Claim> {
        prepared.pipeline.claims(&self.base.unit).into_iter().map(Claim::shared).collect()
    }
}

pub(super) fn start(
    request: &ExportRequest,
    control: &Control<'_>,
    resumed: Option<&Unfinished>,
    report: &mut Report,
) -> Result<(), Error> {
    let (mut prepared, address) = (request.prepare(control.engine, &report.started)?, control.address());
    report.pipeline.clone_from(&prepared.pipeline.name);
    let mut schema = preview(&mut prepared.pipeline, address, Database::open_to_read(address)?.as_ref())?;
    if prepared.pipeline.roots.iter().all(|&root| schema.shape_of(root).is_new) {
        return Err(Error::Hindered(format!(
            "{address} has no table of {}; import a file first, or check --db",
            report.pipeline
        )));
    }
    Choice::new(&Blueprint::own(&prepared.pipeline), &schema, &request.conditions).map_err(Error::Usage)?;
    let job = resumed.map_or_else(
        || Job::new(control.engine, request.claims(&prepared), Task::Export(Box::new(request.clone()))),
        |run| Ok(run.job.clone()),
    )?;
    let opening = Opening::new(control, prepared.settings.of(Pass::Data), resumed.map(|run| &run.stored_run), report)?;
    prepared.warnings.iter().for_each(|warning| report.notice(warning.clone()));
    let (session, ()) = opening.real(&job, report, |_| Ok(()))?;
    let (mut fitted, started) = (prepared.pipeline.clone(), Instant::now());
    let result = preview(&mut fitted, address, Some(&session.database)).and_then(|locked| {
        schema = locked;
        write(
            request,
            &Blueprint::new(&fitted, request.layout.style(&fitted)),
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
            Error::Output(cause) if cause.kind() == io::ErrorKind::BrokenPipe => StoreError::Cancelled.into(),
            other => other,
        }),
    )
}

fn write(
    request: &ExportRequest,
    blueprint: &Blueprint<'_>,
    schema: &Schema,
    session: &Session<'_>,
    page_size: usize,
    report: &mut Report,
) -> Result<(), Error> {
    let (pipeline, layout, run, Opening { control, log, .. }) =
        (blueprint.pipeline, &request.layout, session.tenure.run, &session.opening);
    for Mistake { line, message, remedy } in &blueprint.gaps {
        report.notice(format!("{}:{line}: {message}; {remedy}", pipeline.origin));
    }
    if blueprint.style == Style::Names && layout.template.is_none() {
        report.notice(format!("{} does not read this format, so the file cannot be imported again", pipeline.name));
    }
    // An empty page marks the place in history from which a later `--since` goes on.
    session.database.write(|store| ledger::journal::add(store.connection, run, Page::default()))?;
    let mut connections = crate::db::snapshot(control.address(), Walk::connections(blueprint))?;
    let mut choice = Choice::new(blueprint, schema, &request.conditions).map_err(Error::Usage)?;
    choice.changed = request.since.map(|since| Changed::since(&mut connections[0], since, pipeline)).transpose()?;

    let path = match &request.destination {
        Destination::Home => {
            Some(control.engine.home.export().join(format!("{}-{run}.{}", pipeline.name, layout.extension(pipeline))))
        }
        Destination::File(path) => Some(path.clone()),
        Destination::StandardOutput => None,
    };
    let whole = path.as_deref().map(Whole::create).transpose()?;
    let target: Box<dyn io::Write + Send> = match whole.as_ref().zip(path.as_deref()) {
        Some((whole, path)) => Box::new(whole.file.try_clone().on_file("write", path)?),
        None => Box::new(io::stdout()),
    };
    let mut out = Output::new(target, layout, pipeline)?;
    let groups_by_name = layout.format(pipeline) == Some(Format::Json);
    let walk = Walk { blueprint, schema, choice: &choice, page_size, groups_by_name, log, stop: control.stop() };
    let (records, left_out) =
        walk.write(&mut connections, &mut *layout.sink(blueprint, &mut out, &control.engine.home.temp())?)?;
    out.finish()?;
    whole.map(Whole::keep).transpose()?;
    if left_out > 0 {
        report.notice(format!("{left_out} rows are left out, because a table without `at` has room for one in each record; choose a format that the pipeline does not read"));
    }
    (report.counts.exported, report.files.export) = (records as i64, path);
    Ok(())
}
