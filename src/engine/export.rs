//! An export as a run. It changes no table, so one that did not finish resumes from its start.

use std::io;
use std::time::Instant;

use super::job::{Job, ResumableRun, Task};
use super::session::{RunSession, RunSetup};
use super::{Destination, ExportRequest, RunControl, RunResult, bind_read_only};
use crate::common::{DbError, Diagnostic, Error, FileContext, count_of};
use crate::config::Settings;
use crate::db::{BoundPipeline, Database};
use crate::descriptor::{Format, Pass};
use crate::export::{AtomicFile, ExportFilter, ExportMapping, Exporter, Reader, changed_since};
use crate::ledger::{PassReport, Report, seconds_since};
use crate::transfer::{Client, FileAddress};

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
    let pipeline = bind_read_only(&prepared.pipeline, address, Database::open_to_read(address)?.as_ref())?;
    if pipeline.roots.iter().all(|&root| pipeline.schema.db_table(root).is_new) {
        let message = format!("{address} has no table of {}; import a file first, or check --db", report.pipeline);
        return Err(Error::Precondition(message));
    }
    // A wrong condition should fail before there is a run.
    ExportFilter::new(&pipeline, &ExportMapping::own(&pipeline), &request.conditions)?;
    let job = match resumed {
        Some(run) => run.job.clone(),
        None => Job::new(control.engine, request.claims(&prepared), Task::Export(Box::new(request.clone())))?,
    };
    let setup = RunSetup::new(control, settings, resumed.map(|run| &run.stored_run), report)?;
    report.add_notices(&prepared.warnings);
    let (session, ()) = setup.start(&job, report, |_| Ok(()))?;
    let started = Instant::now();
    // The tables may have changed while it waited for its locks.
    let result = bind_read_only(&prepared.pipeline, address, Some(&session.database))
        .and_then(|pipeline| write(request, &pipeline, &session, &prepared.settings, report));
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
    pipeline: &BoundPipeline,
    session: &RunSession<'_>,
    settings: &Settings,
    report: &mut Report,
) -> Result<(), Error> {
    let RunSetup { control, log, .. } = &*session.setup;
    let home = &control.engine.home;
    let run = session.fence.run;
    let options = &request.layout;
    let mapping = options.mapping(pipeline);
    for Diagnostic { line, message, remedy } in &mapping.gaps {
        report.add_notice(format!("{}: {message}; {remedy}", pipeline.origin.locate(*line)));
    }
    let mut connections = control.address().snapshot(Exporter::connections_needed(&mapping))?;
    let mut filter = ExportFilter::new(pipeline, &mapping, &request.conditions)?;
    for name in &filter.open_params {
        report.add_notice(format!(
            "the records of every `{name}` are mixed, and the file cannot tell them apart; add --param {name}=VALUE"
        ));
    }
    if let Some(since) = request.since {
        filter.changed = Some(changed_since(&mut *connections[0], since, run, pipeline)?);
    }

    let path = match &request.destination {
        Destination::Home => {
            Some(home.export().join(format!("{}-{run}.{}", pipeline.name, options.extension(pipeline))))
        }
        Destination::File(path) => Some(control.engine.folder.join(path)),
        Destination::StandardOutput | Destination::Url { .. } => None,
    };
    let file = path.as_ref().map(|path| AtomicFile::create(path).on_file("write", path)).transpose()?;
    let temp = &home.temp();
    let is_upload = matches!(request.destination, Destination::Url { .. });
    let to_upload = is_upload.then(|| tempfile::tempfile_in(temp).on_file("write into", temp)).transpose()?;
    let mut out = match file.as_ref().map(|file| &file.file).or(to_upload.as_ref()) {
        Some(file) => options.output(pipeline, Box::new(file.try_clone()?))?,
        None => options.output(pipeline, Box::new(io::stdout()))?,
    };
    let reader = Reader { pipeline, mapping: &mapping, filter: &filter, page_size: settings.of(Pass::Data).batch_size };
    let sink = options.sink(&mapping, &mut out, temp)?;
    let groups_names = options.format(pipeline) == Some(Format::Json);
    let counts = Exporter::new(reader, sink, log, control.cancel_token()).run(&mut connections, groups_names)?;
    out.finish()?;
    if let Some(file) = file {
        file.persist()?;
    }
    if let (Some(file), Destination::Url { url, credentials }) = (&to_upload, &request.destination) {
        drop(connections);
        let address = &FileAddress::parse_url(url)?;
        let policy = control.engine.transfer_policy(settings);
        Client { address, credentials, policy, cancel_token: control.cancel_token() }.upload(file)?;
        report.uploaded_to = Some(address.to_string());
    }
    if counts.left_out > 0 {
        let cause = "a table without `at` has room for one in each record";
        let remedy = "choose a format that the pipeline does not read";
        report.add_notice(format!("{} rows are left out, because {cause}; {remedy}", counts.left_out));
    }
    if counts.lost_references > 0 {
        let references = count_of(counts.lost_references, "reference");
        let cause = "the target is gone, or a level of its path holds the separator";
        report.add_notice(format!("the file lacks {references}, since {cause}; an import of it may clear them"));
    }
    report.counts.exported = counts.records as i64;
    report.files.export = path;
    Ok(())
}
