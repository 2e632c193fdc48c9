//! An import: set-up, the data pass, the relation pass, and the pruning of what the files do not name.

mod chunks;
mod newer;
mod notices;
mod partitioning;
mod pass;
mod prune;
mod sample;
mod sorting;
mod spooling;
mod stages;

use std::time::Instant;

use super::binding::{create_tables, preview};
use super::job::{Job, ResumableRun, RunFingerprint, Task};
use super::request::PreparedPipeline;
use super::session::{RunSession, RunSetup};
use super::{Engine, ImportRequest, RunControl, RunResult, confinement};
use crate::common::{Claim, Error, Resource};
use crate::config::{DefaultMode, PassSettings, Settings};
use crate::context::{InputSummary, PassContext, PassKind, RunContext, Spool};
use crate::db::{BoundPipeline, Database};
use crate::descriptor::{Pass, ResolvedBy};
use crate::ledger::commits::{self, Checkpoint, Phase};
use crate::ledger::journal::JournalDetail;
use crate::ledger::{PassReport, Report, seconds_since, writers};
use crate::model::Status;
use crate::parser::{Input, Source, Sources};
use chunks::ChunkCoordinator;
use newer::Newer;
use partitioning::Chunks;
use pass::PassRunner;

pub use chunks::{MAX_CRASHES, help};

struct Import<'a> {
    request: &'a ImportRequest,
    settings: &'a Settings,
    session: &'a RunSession<'a>,
    run: RunContext<'a>,
    inputs: &'a [Input],
    newer: &'a Newer,
    /// The inputs as workers share them, once they are partitioned.
    chunks: Option<Chunks>,
    /// What the data pass has left for the relation pass.
    relation_spool: Option<Spool>,
    /// Whether records were omitted for want of a valid mode.
    lacks_mode: bool,
    /// The notice about something unread that may hold records.
    left_out: Option<String>,
}

/// What a pass has committed, also if it has failed.
struct PassEnd {
    committed: Checkpoint,
    result: Result<(), Error>,
}

pub fn run(request: &ImportRequest, control: &RunControl<'_>) -> RunResult {
    let report =
        Report { dry_run: request.dry_run, ..Report::new(&request.pipeline, &request.unit, request.input_names()) };
    control.supervise(report, |report| start(request, control, None, report))
}

pub(super) fn start(
    request: &ImportRequest,
    control: &RunControl<'_>,
    resumed: Option<&ResumableRun>,
    report: &mut Report,
) -> Result<(), Error> {
    let (mut prepared, inputs) = request.prepare(control.engine, report)?;
    if let Some(assignment) = control.assignment {
        prepared.settings.limit(assignment.threads);
    }
    if let Some(ResumableRun { stored_run, job: Job { fingerprint: Some(fingerprint), .. } }) = resumed {
        fingerprint.enforce(stored_run, &mut prepared, &inputs)?;
    }
    let first_pass = prepared.settings.of(request.pass.unwrap_or(Pass::Data));
    report.dry_run |= first_pass.mode.omits_all();
    report.inputs = inputs.iter().map(|input| input.name.clone()).collect();
    if control.diff.is_some() && !report.dry_run {
        return Err(Error::Usage("--diff previews a run; add --dry-run".into()));
    }
    let setup = RunSetup::new(control, first_pass, resumed.map(|run| &run.stored_run), report)?;
    report.counts.warnings = prepared.warnings.len() as i64;
    report.add_notices(&prepared.warnings);
    let mut newer_than = None;
    let (session, pipeline) = if report.dry_run {
        let original = Database::open_to_read(control.address())?;
        let pipeline = preview(&prepared.pipeline, control.address(), original.as_ref())?;
        (setup.start_dry(original, &pipeline.schema, report)?, pipeline)
    } else {
        let mut job = match resumed {
            Some(run) => run.job.clone(),
            None => new_job(request, &prepared, control.engine)?,
        };
        if job.fingerprint.is_none() {
            job.fingerprint = Some(RunFingerprint::of(&prepared, &inputs)?);
        } else {
            job.newer_than = job.newer_than.or(resumed.map(|run| run.stored_run.id));
        }
        newer_than = job.newer_than;
        setup.start(&job, report, |connection| {
            let pipeline = create_tables(&prepared.pipeline, connection)?;
            let known = writers::all(connection)?;
            confinement::add_writers(connection, &pipeline, &known)?;
            Ok(pipeline)
        })?
    };
    let journal_detail = match control.diff {
        Some(_) => JournalDetail::Full,
        None => JournalDetail::from_history(first_pass.keeps_history && !report.dry_run),
    };
    let result = open_lookup_database(&pipeline, &session.setup).and_then(|lookups| {
        let find_newer =
            |since| Newer::find(&session.database, &pipeline, since, session.fence.run, request.overwrites_newer);
        let newer = &newer_than.map(find_newer).transpose()?.unwrap_or_default();
        report.add_notices(newer.notice().as_slice());
        let mut run = RunContext::new(
            &pipeline,
            &prepared.extensions,
            &session.database,
            lookups.as_ref(),
            session.fence,
            journal_detail,
        );
        run.newer = newer.records.as_ref();
        let settings = &prepared.settings;
        Import {
            request,
            settings,
            session: &session,
            run,
            inputs: &inputs,
            newer,
            chunks: None,
            relation_spool: None,
            lacks_mode: false,
            left_out: None,
        }
        .execute(report)
    });
    if result.is_err() && report.passes.is_empty() && newer_than.is_some() {
        // It failed before it could count what earlier attempts had committed.
        let earlier = session.database.read(|connection| commits::counts_of(connection, session.fence.run));
        report.counts = earlier.unwrap_or_default();
    }
    session.finish(report, result)
}

fn new_job(request: &ImportRequest, prepared: &PreparedPipeline, engine: &Engine) -> Result<Job, Error> {
    let files = request.files.iter().filter(|file| file.as_os_str() != "-" && file.is_file());
    let mut claims = prepared.pipeline.claims(&request.unit);
    claims.extend(files.map(|file| Claim::exclusive(Resource::file(file))));
    Job::new(engine, claims, Task::Import(Box::new(request.clone())))
}

/// None if the validators look nothing up, or have no database to do so in.
fn open_lookup_database(pipeline: &BoundPipeline, setup: &RunSetup<'_>) -> Result<Option<Database>, Error> {
    let looks_up = pipeline.references().any(|(.., reference)| reference.resolved_by == ResolvedBy::Validator);
    if !looks_up && pipeline.schema.opaque_columns.is_empty() {
        return Ok(None);
    }
    Ok(Database::open_to_read(setup.control.address())?.map(|database| setup.with_retries(database)))
}

impl<'a> Import<'a> {
    fn execute(mut self, report: &mut Report) -> Result<(), Error> {
        report.add_notices(&self.run.pipeline.schema.notices);
        for table in &self.run.pipeline.tables {
            report.counts.table(&table.into);
            for (name, _) in &table.scorecard.counters {
                report.counts.scorecard.counters.add(name, 0);
            }
        }
        if self.request.is_atomic { self.load_atomically(report) } else { self.load(report) }
    }

    fn load_atomically(&mut self, report: &mut Report) -> Result<(), Error> {
        let mut was_committed = false;
        let result = self.session.atomically(0, || {
            // A process may have died between the COMMIT and the report.
            was_committed = !self.run.committed(PassKind::first(self.request.pass).phase())?.done.is_empty();
            self.load(report)?;
            if report.status != Status::Success {
                let message =
                    "not everything could be loaded, so --atomic took it all back; mend the errors, and run it again";
                return Err(Error::Precondition(message.into()));
            }
            Ok(())
        });
        if result.is_err() && !was_committed {
            report.rolled_back = true;
            report.counts.roll_back();
        }
        result
    }

    fn load(&mut self, report: &mut Report) -> Result<(), Error> {
        let mut result = self.passes(report);
        self.relation_spool = None;
        if let Some(chunks) = self.chunks.take() {
            chunks.discard(self.run);
        }
        if result.is_ok()
            && let Some(limit) = self.request.prune
        {
            result = self.prune(limit, report);
        }
        report.unread.0.retain(|path, _| !self.run.pipeline.source.ignores(path));
        report.conclude(self.lacks_mode);
        let published = self.session.publish(&self.run.pipeline.schema, &self.sources(Pass::Data).files, report);
        result.and(published)
    }

    fn passes(&mut self, report: &mut Report) -> Result<(), Error> {
        let PassEnd { committed, result } = self.pass(PassKind::first(self.request.pass), report)?;
        if self.request.pass.is_some() {
            return result;
        }
        // The whole records before a break in the file stay, and get their relations.
        if self.run.pipeline.has_relations() && matches!(result, Ok(()) | Err(Error::Source(_))) {
            let relations = self.pass(PassKind::Relations(Box::new(committed)), report)?;
            return relations.result.and(result);
        }
        // An earlier process may have come further.
        report.counts.add(&self.run.committed(Phase::Relations).unwrap_or_default().counts);
        result
    }

    fn pass(&mut self, kind: PassKind, report: &mut Report) -> Result<PassEnd, Error> {
        let started = Instant::now();
        let RunSetup { log, control, .. } = &self.session.setup;
        let context = PassContext::new(self.run, kind, self.settings)?;
        let _logging = tracing::dispatcher::set_default(&log.dispatch(&context.settings));
        let id = self.run.pipeline.pass_id(context.pass);
        let PassSettings { validators, bulkers, mode, .. } = context.settings;
        if let Some(reason) = &context.order.one_bulker
            && self.settings.of(context.pass).bulkers > 1
        {
            report.add_notice(format!(
                "{id} has one bulker, in file order, because {reason}; `independent = true` overrides this"
            ));
        }
        let mode_text = if mode == DefaultMode::Unset { "no mode".into() } else { mode.mode().to_string() };
        tracing::info!("{id}: {mode_text}, validators: {validators}, bulkers: {bulkers}");

        let mut pass_report = PassReport { id: id.into(), validators, bulkers, ..PassReport::default() };
        let sources = self.sources(context.pass);
        let (home, settings) = (&control.engine.home, self.settings);
        let result = if let Some(chunks) = self.chunks_for(&context, &sources, report)? {
            pass_report.chunks = chunks.files.len();
            ChunkCoordinator { context: &context, chunks, settings, home, log }.run()
        } else {
            let runner = PassRunner::new(&context, home, log);
            let result = self.write(&runner, &sources, report);
            pass_report = pass_report.with_stages(runner.timer.stages());
            result
        };
        // Other workers have committed a part of a chunked pass.
        let committed =
            if pass_report.chunks > 0 { self.run.committed(context.kind.phase())? } else { context.state.committed() };
        self.add_summary(context.summary.into_inner(), report);
        self.lacks_mode |= committed.counts.invalid_modes > 0 || mode == DefaultMode::Invalid;
        report.counts.add(&committed.counts);
        report.passes.push(PassReport { seconds: seconds_since(started), ..pass_report });
        Ok(PassEnd { committed, result })
    }

    /// None unless workers are to share the pass.
    fn chunks_for(
        &mut self,
        context: &PassContext<'_>,
        sources: &Sources<'_>,
        report: &mut Report,
    ) -> Result<Option<&Chunks>, Error> {
        let RunSetup { log, control, .. } = &self.session.setup;
        let is_shareable = control.assignment.is_some()
            && control.address().capabilities().concurrent_writers
            && !self.run.is_dry
            && !self.request.is_atomic;
        if !is_shareable || !self.run.pipeline.queue_options.is_chunked {
            return Ok(None);
        }
        if let Some(reason) = &context.order.one_bulker {
            let id = self.run.pipeline.pass_id(context.pass);
            report.add_notice(format!("{id} is not chunked, because {reason}; `independent = true` overrides this"));
            return Ok(None);
        }
        if self.chunks.is_none() {
            self.chunks = Chunks::partition(context, sources, log)?;
        }
        Ok(self.chunks.as_ref())
    }

    fn add_summary(&mut self, summary: InputSummary, report: &mut Report) {
        for notice in &summary.notices {
            report.add_notice(notice.text.clone());
            if notice.blocks_prune {
                self.left_out.get_or_insert_with(|| notice.text.clone());
            }
        }
        report.add_notices(&notices::renamed_fields(&summary, self.run.pipeline));
        report.add_notices(notices::repeated_keys(&summary.repeated_keys, self.inputs).as_slice());
        let InputSummary { unread, without_mode, warnings, .. } = summary;
        report.unread.merge(&unread);
        report.counts.warnings += warnings.len() as i64;
        report.add_notices(&warnings);
        if without_mode > 0 {
            self.lacks_mode = true;
            report.add_notice(format!(
                "no mode is set, so {without_mode} records were omitted; choose one, as in --mode UPDATE, or set DefaultImportMode"
            ));
        }
    }

    fn sources(&self, pass: Pass) -> Sources<'a> {
        let limits = self.settings.of(pass).limits;
        let files = self.inputs.iter().map(|input| Source { input, pipeline: self.run.pipeline, limits }).collect();
        Sources { files, allow_empty: self.request.allow_empty }
    }
}
