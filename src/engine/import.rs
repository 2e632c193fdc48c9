//! An import: set-up, the data pass, the relation pass, and the pruning of what the files do not name.

use std::time::Instant;

use super::chunks::ChunkCoordinator;
use super::job::{Job, ResumableRun, RunFingerprint, Task};
use super::partitioning::Chunks;
use super::pass::{InputSummary, PassRun};
use super::prepare::{ImportRequest, PreparedPipeline};
use super::session::{RunSession, RunSetup};
use super::{RunControl, RunResult};
use crate::bulker::{Fetcher, PassState, Work};
use crate::common::{Claim, Error, Resource};
use crate::config::{DefaultMode, PassSettings, Settings};
use crate::db::{Address, Connection, Database, Dialect, Schema, WriteOrder};
use crate::descriptor::{Pass, Pipeline, ResolvedBy};
use crate::extension::ResolvedExtensions;
use crate::ledger::commits::{Checkpoint, Phase};
use crate::ledger::journal::JournalDetail;
use crate::ledger::{self, PassReport, Report, references, seconds_since};
use crate::model::Status;
use crate::parser::{Input, Source};

pub fn run(request: &ImportRequest, control: &RunControl<'_>) -> RunResult {
    let report =
        Report { dry_run: request.dry_run, ..Report::new(&request.pipeline, &request.unit, request.input_names()) };
    control.ended(report, |report| start(request, control, None, report))
}

pub(super) struct Import<'a> {
    pub request: &'a ImportRequest,
    pub pipeline: &'a Pipeline,
    pub settings: &'a Settings,
    pub session: &'a RunSession<'a>,
    pub schema: &'a Schema,
    pub inputs: &'a [Input],
    pub is_dry: bool,
    extensions: &'a ResolvedExtensions,
    /// The inputs as workers share them, once they have been cut.
    chunks: Option<Chunks>,
    /// For the validators' look-ups, if there are any. Its connections do not disturb the writers' caches.
    reader: Option<Database>,
    /// Whether records were omitted for want of a valid mode.
    lacks_mode: bool,
}

pub(super) fn start(
    request: &ImportRequest,
    control: &RunControl<'_>,
    resumed: Option<&ResumableRun>,
    report: &mut Report,
) -> Result<(), Error> {
    let ((mut prepared, inputs), address) = (request.prepare(control, report)?, control.address());
    if let Some(ResumableRun { stored_run, job: Job { fingerprint: Some(fingerprint), .. } }) = resumed {
        fingerprint.hold_to(stored_run, &mut prepared, &inputs)?;
    }
    let (PreparedPipeline { pipeline, settings, extensions, warnings }, inputs) = (&prepared, &inputs);
    let first = settings.of(request.pass.unwrap_or(Pass::Data));
    report.dry_run |= first.mode.omits_all();
    report.inputs = inputs.iter().map(|input| input.name.clone()).collect();
    if control.diff.is_some() && !report.dry_run {
        return Err(Error::Usage("--diff previews a run; add --dry-run".into()));
    }
    let setup = RunSetup::new(control, first, resumed.map(|run| &run.stored_run), report)?;
    report.counts.warnings = warnings.len() as i64;
    warnings.iter().for_each(|warning| report.notice(warning.clone()));
    let (session, (pipeline, schema)) = if report.dry_run {
        let (original, mut pipeline) = (Database::open_to_read(address)?, pipeline.clone());
        let schema = preview(&mut pipeline, address, original.as_ref())?;
        (setup.dry(original, &schema, report)?, (pipeline, schema))
    } else {
        let files = request.files.iter().filter(|file| file.as_os_str() != "-" && file.is_file());
        let mut claims = pipeline.claims(&request.unit);
        claims.extend(files.map(|file| Claim::exclusive(Resource::file(file))));
        let mut job = resumed.map_or_else(
            || Job::new(control.engine, claims, Task::Import(Box::new(request.clone()))),
            |run| Ok(run.job.clone()),
        )?;
        if job.fingerprint.is_none() {
            job.fingerprint = Some(RunFingerprint::of(&prepared, inputs)?);
        }
        setup.real(&job, report, |connection| create_tables(pipeline.clone(), connection))?
    };
    let looks_up = pipeline.references().any(|(.., reference)| reference.resolved_by == ResolvedBy::Validator);
    let result =
        looks_up.then(|| Database::open_to_read(address)).transpose().map_err(Error::from).and_then(|reader| {
            let reader = reader.flatten().map(|reader| session.setup.patient(reader));
            let (pipeline, session, schema, is_dry) = (&pipeline, &session, &schema, report.dry_run);
            Import {
                request,
                pipeline,
                settings,
                session,
                schema,
                inputs,
                is_dry,
                extensions,
                chunks: None,
                reader,
                lacks_mode: false,
            }
            .carry_out(report)
        });
    session.finish(report, result)
}

pub(super) fn create_tables(mut pipeline: Pipeline, connection: &mut Connection) -> Result<(Pipeline, Schema), Error> {
    let known = references::all(connection)?;
    let schema = crate::db::bind(&mut pipeline, connection.dialect(), Some(connection), known.clone())?;
    for statement in &schema.statements {
        tracing::debug!("{statement}");
        connection.execute(statement)?;
    }
    for reference in schema.declared_references.iter().filter(|reference| !known.contains(reference)) {
        references::put(connection, reference)?;
    }
    Ok((pipeline, schema))
}

/// Fits a pipeline to a database that is only read, or that does not exist yet.
pub fn preview(pipeline: &mut Pipeline, address: &Address, database: Option<&Database>) -> Result<Schema, Error> {
    let Some(database) = database else { return crate::db::bind(pipeline, address.dialect(), None, Vec::new()) };
    database.read(|connection| {
        let known = if ledger::exists(connection)? { references::all(connection)? } else { Vec::new() };
        Ok(crate::db::bind(pipeline, address.dialect(), Some(connection), known))
    })?
}

impl<'a> Import<'a> {
    fn carry_out(mut self, report: &mut Report) -> Result<(), Error> {
        self.schema.notices.iter().for_each(|notice| report.notice(notice.clone()));
        for table in &self.pipeline.tables {
            report.counts.table(&table.into);
            table.scorecard.counters.iter().for_each(|(name, _)| report.counts.scorecard.counters.add(name, 0));
        }
        if !self.request.is_atomic {
            return self.load(report);
        }
        let mut was_committed = false;
        let result = self.session.atomically(0, || {
            // A process may have died between the COMMIT and the report.
            was_committed = !self.state(self.request.pass.unwrap_or(Pass::Data).into())?.close().done.is_empty();
            self.load(report).and_then(|()| match report.status {
                Status::Success => Ok(()),
                _ => Err(Error::Precondition(
                    "not everything could be loaded, so --atomic took it all back; mend the errors, and run it again"
                        .into(),
                )),
            })
        });
        result.inspect_err(|_| {
            if !was_committed {
                report.rolled_back = true;
                report.counts.roll_back();
            }
        })
    }

    fn load(&mut self, report: &mut Report) -> Result<(), Error> {
        let mut result = self.passes(report);
        self.chunks.take().iter().for_each(|chunks| chunks.discard(&self.session.database, self.session.fence));
        if let Some(limit) = self.request.prune.filter(|_| result.is_ok()) {
            let unsure = || {
                Error::Precondition(
                    "nothing was pruned, because records were omitted for want of a valid mode; choose one".into(),
                )
            };
            result = if self.lacks_mode { Err(unsure()) } else { self.prune(limit, report) };
        }
        report.unread.ignore(&self.pipeline.source.ignore);
        report.conclude(self.lacks_mode);
        result.and(self.session.publish(self.schema, &self.sources(Pass::Data), &report.inputs.clone(), report))
    }

    fn passes(&mut self, report: &mut Report) -> Result<(), Error> {
        if let Some(pass) = self.request.pass {
            return self.pass(pass, None, report)?.1;
        }
        let (committed, result) = self.pass(Pass::Data, None, report)?;
        // The whole records before a break in the file stay, and get their relations.
        if self.pipeline.has_relations() && matches!(result, Ok(()) | Err(Error::Source(_))) {
            return self.pass(Pass::Relations, Some(committed), report)?.1.and(result);
        }
        // An earlier process may have come further.
        report.counts.add(&self.state(Phase::Relations).map(|state| state.close().counts).unwrap_or_default());
        result
    }

    /// Gives what the pass has committed, and how it ended.
    fn pass(
        &mut self,
        pass: Pass,
        data_pass: Option<Checkpoint>,
        report: &mut Report,
    ) -> Result<(Checkpoint, Result<(), Error>), Error> {
        let (mut settings, started) = (self.settings.of(pass).clone(), Instant::now());
        if settings.mode == DefaultMode::Unset && data_pass.is_some() {
            settings.mode = self.settings.of(Pass::Data).mode;
        }
        let _logging = tracing::dispatcher::set_default(&self.session.setup.log.dispatch(&settings));
        let (id, order) = (self.pipeline.pass_id(pass), WriteOrder::of(self.schema, self.pipeline, pass));
        let mut state = self.state(pass.into())?;
        state.data_pass = data_pass;
        if let Some(reason) = order.one_bulker.as_ref().filter(|_| settings.bulkers > 1) {
            report.notice(format!(
                "{id} has one bulker, in file order, because {reason}; `independent = true` overrides this"
            ));
            settings.bulkers = 1;
        }
        let PassSettings { validators, bulkers, mode, .. } = settings;
        let mode_text = if mode == DefaultMode::Unset { "no mode".into() } else { mode.mode().to_string() };
        tracing::info!("{id}: {mode_text}, validators: {validators}, bulkers: {bulkers}");
        let RunControl { engine, assignment, .. } = self.session.setup.control;
        let fetcher = Fetcher::new(&settings.assets, engine.home.assets()).filter(|_| !self.is_dry);
        let may_share = self.pipeline.queue_options.is_chunked
            && assignment.is_some()
            && engine.address.dialect() == Dialect::Postgres
            && !self.is_dry
            && !self.request.is_atomic;
        let mut chunks = self.chunks.take();
        let pass_run = self.pass_run(Work { fetcher: fetcher.as_ref(), ..self.work(pass, &order, &settings, &state) });
        match order.one_bulker.as_ref().filter(|_| may_share) {
            Some(reason) => {
                report.notice(format!("{id} is not chunked, because {reason}; `independent = true` overrides this"))
            }
            None if may_share && chunks.is_none() => chunks = Chunks::partition(&pass_run)?,
            None => {}
        }
        let shared = chunks.as_ref().filter(|_| order.one_bulker.is_none());
        let (result, stages) = match shared {
            Some(chunks) => (ChunkCoordinator { run: &pass_run, chunks }.lead(), Vec::new()),
            None => (pass_run.run(), pass_run.clock.stages()),
        };
        let chunk_count = shared.map_or(0, |chunks| chunks.files.len());
        let InputSummary { unread, without_mode, warnings } = pass_run.notes.into_inner();
        self.chunks = chunks;
        report.unread.merge(&unread);
        report.counts.warnings += warnings.len() as i64;
        warnings.into_iter().for_each(|warning| report.notice(warning));
        if without_mode > 0 {
            report.notice(format!(
                "no mode is set, so {without_mode} records were omitted; choose one, as in --mode UPDATE, or set DefaultImportMode"
            ));
        }
        let committed = if chunk_count > 0 { self.state(pass.into())? } else { state }.close();
        self.lacks_mode |= without_mode > 0 || committed.counts.invalid_modes > 0 || mode == DefaultMode::Invalid;
        report.counts.add(&committed.counts);
        let timed = PassReport {
            id: id.into(),
            validators,
            bulkers,
            chunks: chunk_count,
            seconds: seconds_since(started),
            ..PassReport::default()
        };
        report.passes.push(timed.with_stages(stages));
        Ok((committed, result))
    }

    pub fn state(&self, phase: Phase) -> Result<PassState, Error> {
        Ok(self.session.database.read(|connection| PassState::open(connection, self.session.fence.run, phase))?)
    }

    pub fn work<'w>(
        &'w self,
        pass: Pass,
        order: &'w WriteOrder,
        settings: &'w PassSettings,
        state: &'w PassState,
    ) -> Work<'w> {
        let (Self { pipeline, schema, is_dry, extensions, .. }, RunSession { database, fence, setup, .. }) =
            (self, self.session);
        let detail = match (setup.control.diff, self.settings.of(self.request.pass.unwrap_or(Pass::Data)).keeps_history)
        {
            (Some(_), _) => JournalDetail::Full,
            (None, true) if !is_dry => JournalDetail::Compact,
            (None, _) => JournalDetail::Off,
        };
        let (fence, cancel_token, is_dry) = (*fence, setup.control.cancel_token(), *is_dry);
        Work {
            pipeline,
            schema,
            pass,
            order,
            settings,
            database,
            fence,
            cancel_token,
            detail,
            state,
            fetcher: None,
            extensions,
            is_dry,
        }
    }

    pub fn pass_run<'w>(&'w self, work: Work<'w>) -> PassRun<'w> {
        PassRun {
            sources: self.sources(work.pass),
            allow_empty: self.request.allow_empty,
            ..PassRun::new(work, self.reader.as_ref(), &self.session.setup.log)
        }
    }

    fn sources(&self, pass: Pass) -> Vec<Source<'a>> {
        let (pipeline, limits) = (self.pipeline, self.settings.of(pass).limits);
        self.inputs.iter().map(|input| Source { input, pipeline, limits }).collect()
    }
}
