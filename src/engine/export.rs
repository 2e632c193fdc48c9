//! An export as a run. It changes no table, so one that did not finish resumes from its start.

use std::io;
use std::time::Instant;

use super::job::{Job, ResumableRun, Task};
use super::session::{RunSession, RunSetup};
use super::{Destination, ExportRequest, RunControl, RunResult, preview};
use crate::common::{DbError, Diagnostic, Error, FileContext};
use crate::db::{Database, Schema};
use crate::descriptor::{Format, Pass};
use crate::export::{AtomicFile, Changed, ExportFilter, ExportMapping, Exporter, Output, Style};
use crate::ledger::journal::Page;
use crate::ledger::{self, PassReport, Report, seconds_since};

pub fn export(request: &ExportRequest, control: &RunControl<'_>) -> RunResult {
    control.supervise(request.report(), |report| start(request, control, None, report))
}

pub(super) fn start(
    request: &ExportRequest,
    control: &RunControl<'_>,
    resumed: Option<&ResumableRun>,
    report: &mut Report,
) -> Result<(), Error> {
    let address = control.address();
    let prepared = request.prepare(control.engine, &report.started)?;
    let settings = prepared.settings.of(Pass::Data);
    report.pipeline.clone_from(&prepared.pipeline.name);
    let pipeline = preview(&prepared.pipeline, address, Database::open_to_read(address)?.as_ref())?;
    if pipeline.roots.iter().all(|&root| pipeline.schema.db_table(root).is_new) {
        return Err(Error::Precondition(format!(
            "{address} has no table of {}; import a file first, or check --db",
            report.pipeline
        )));
    }
    ExportFilter::new(&ExportMapping::own(&pipeline), &pipeline.schema, &request.conditions).map_err(Error::Usage)?;
    let job = match resumed {
        Some(run) => run.job.clone(),
        None => Job::new(control.engine, request.claims(&prepared), Task::Export(Box::new(request.clone())))?,
    };
    let setup = RunSetup::new(control, settings, resumed.map(|run| &run.stored_run), report)?;
    report.add_notices(&prepared.warnings);
    let (session, ()) = setup.real(&job, report, |_| Ok(()))?;
    let started = Instant::now();
    // The tables may have changed while it waited for its locks.
    let result = preview(&prepared.pipeline, address, Some(&session.database)).and_then(|pipeline| {
        let mapping = ExportMapping::new(&pipeline, request.layout.style(&pipeline));
        write(request, &mapping, &pipeline.schema, &session, settings.batch_size, report)
    });
    report.passes.push(PassReport { id: "Export".into(), seconds: seconds_since(started), ..PassReport::default() });
    report.conclude(false);
    let result = match result {
        Err(Error::Output(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => Err(DbError::Cancelled.into()),
        result => result,
    };
    session.finish(report, result)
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
    let mut connections = control.address().snapshot(Exporter::connections(mapping))?;
    let mut filter = ExportFilter::new(mapping, schema, &request.conditions).map_err(Error::Usage)?;
    filter.changed = request.since.map(|since| Changed::since(&mut *connections[0], since, pipeline)).transpose()?;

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
