//! Sets an import up: its files, its session, its tables, and what it has to know of other runs.

use parking_lot::Mutex;

use super::Import;
use super::newer::Newer;
use crate::common::{Claim, Error, Resource};
use crate::context::{ReviewState, RunContext};
use crate::db::{BoundPipeline, Database, migrations};
use crate::descriptor::{Guard, Pass, ResolvedBy};
use crate::engine::binding::{bind_read_only, create_tables};
use crate::engine::job::{Job, ResumableRun, RunFingerprint, Task};
use crate::engine::request::{Inputs, PreparedPipeline};
use crate::engine::review::HeldRun;
use crate::engine::session::{RunSession, RunSetup};
use crate::engine::{Engine, ImportRequest, RunControl, RunResult, StoredInputs, confinement, recognition};
use crate::ledger::holds::Origin;
use crate::ledger::journal::JournalDetail;
use crate::ledger::{Records, Report, RunId, commits, writers};

pub fn run(request: &ImportRequest, control: &RunControl<'_>) -> RunResult {
    control.supervise(request.report(), |report| start(request, control, None, report))
}

pub fn start(
    request: &ImportRequest,
    control: &RunControl<'_>,
    resumed: Option<&ResumableRun>,
    report: &mut Report,
) -> Result<(), Error> {
    let engine = control.engine;
    let held = request.approval.as_ref().map(|approval| HeldRun::open(engine, approval.run)).transpose()?;
    let fetched = match (&held, resumed) {
        (Some(held), _) => Some(StoredInputs::fetch(&held.database, held.id(), &engine.home)?),
        (None, Some(run)) if request.files.is_empty() => {
            Some(StoredInputs::fetch(&engine.open()?, run.stored_run.id, &engine.home)?)
        }
        _ => None,
    };
    let (mut prepared, inputs) = match &fetched {
        None => request.prepare(engine, report)?,
        Some(StoredInputs { files, names, .. }) => {
            ImportRequest { files: files.clone(), names: names.clone(), ..request.clone() }.prepare(engine, report)?
        }
    };
    if let Some(assignment) = control.assignment {
        prepared.settings.limit(assignment.threads);
    }
    for ResumableRun { stored_run, job } in held.iter().map(|held| &held.run).chain(resumed) {
        job.fingerprint
            .iter()
            .try_for_each(|fingerprint| fingerprint.enforce(stored_run, &mut prepared, &inputs.all))?;
    }
    let first_pass = prepared.settings.of(request.pass.unwrap_or(Pass::Data));
    report.dry_run |= first_pass.mode.omits_all();
    report.inputs = inputs.all.iter().map(|input| input.name.clone()).collect();
    if control.diff.is_some() && !report.dry_run {
        return Err(Error::Usage("--diff previews a run; add --dry-run".into()));
    }
    let setup = RunSetup::new(control, first_pass, resumed.map(|run| &run.stored_run), report)?;
    report.counts.warnings = prepared.warnings.len() as i64;
    report.add_notices(&prepared.warnings);
    let mut newer_than = None;
    let (session, pipeline) = if report.dry_run {
        let original = Database::open_to_read(control.address())?;
        let pipeline = bind_read_only(&prepared.pipeline, control.address(), original.as_ref())?;
        (setup.start_dry(original, &pipeline.schema, report)?, pipeline)
    } else {
        let job = job_for(request, &prepared, &inputs, engine, resumed)?;
        newer_than = job.newer_than;
        setup.start(&job, report, |connection| {
            // Another approval may have had the locks until now.
            if let Some(held) = held.as_ref().filter(|_| resumed.is_none()) {
                held.check_waiting(connection)?;
            }
            let pipeline = create_tables(&prepared.pipeline, connection)?;
            let known = writers::all(connection)?;
            confinement::add_writers(connection, &pipeline, &known)?;
            Ok(pipeline)
        })?
    };
    let started = Started { request, prepared: &prepared, pipeline: &pipeline, session: &session, inputs: &inputs };
    let mut result = started.import(held.as_ref(), newer_than, report);
    let Records { read, rejected, ignored, .. } = report.counts.records;
    if read == 0 && result.is_err() {
        result = result.map_err(|error| recognition::with_fitting(error, &inputs.originals, engine, report));
    } else if read == rejected + ignored && !report.unread.is_empty() {
        let hint = recognition::report_fitting(&inputs.originals, engine, report);
        report.add_notices(hint.as_slice());
    }
    if result.is_err() && report.passes.is_empty() && newer_than.is_some() {
        // It failed before it could count what earlier attempts had committed.
        let earlier = session.database.read(|connection| commits::counts_of(connection, session.fence.run));
        report.counts = earlier.unwrap_or_default();
    }
    session.finish(report, result)
}

fn job_for(
    request: &ImportRequest,
    prepared: &PreparedPipeline,
    inputs: &Inputs,
    engine: &Engine,
    resumed: Option<&ResumableRun>,
) -> Result<Job, Error> {
    let mut job = match resumed {
        Some(run) => run.job.clone(),
        None => new_job(request.clone(), prepared, engine)?,
    };
    let has_failed_before =
        resumed.is_some_and(|run| !run.stored_run.report.status.is_open()) || job.resumed_by.is_some();
    if job.fingerprint.is_some() || has_failed_before {
        job.newer_than = job.newer_than.or(resumed.map(|run| run.stored_run.id));
    }
    if job.fingerprint.is_none() {
        job.fingerprint = Some(RunFingerprint::of(prepared, &inputs.all)?);
        // Only the files tell whether `source.rows` hands them to another descriptor.
        let mut further = prepared.pipeline.claims(&request.unit);
        further.retain(|claim| !job.claims.contains(claim));
        job.claims.extend(further);
    }
    Ok(job)
}

fn new_job(mut request: ImportRequest, prepared: &PreparedPipeline, engine: &Engine) -> Result<Job, Error> {
    let files = request.files.iter().filter(|file| file.as_os_str() != "-" && file.is_file());
    let mut claims = prepared.pipeline.claims(&request.unit);
    claims.extend(files.map(|file| Claim::exclusive(Resource::file(file))));
    // An approval may come on another host, and after the descriptor has changed.
    if prepared.pipeline.may_hold() && request.descriptors.is_empty() {
        request.detach(engine)?;
    }
    Job::new(engine, claims, Task::Import(Box::new(request)))
}

/// A run that has its session.
struct Started<'a> {
    request: &'a ImportRequest,
    prepared: &'a PreparedPipeline,
    pipeline: &'a BoundPipeline,
    session: &'a RunSession<'a>,
    inputs: &'a Inputs,
}

impl Started<'_> {
    fn import(&self, held: Option<&HeldRun>, newer_than: Option<RunId>, report: &mut Report) -> Result<(), Error> {
        let Self { request, prepared: PreparedPipeline { settings, extensions, .. }, pipeline, session, inputs } =
            *self;
        let RunSession { database, fence, .. } = session;
        let lookups = self.open_lookup_database()?;
        let find_newer = |since| Newer::find(database, pipeline, since, fence.run, request.overwrites_newer);
        let newer = newer_than.map(find_newer).transpose()?.unwrap_or_default();
        report.add_notices(newer.notice().as_slice());
        let first_pass = settings.of(request.pass.unwrap_or(Pass::Data));
        let journal_detail = match session.setup.control.diff {
            Some(_) => JournalDetail::Full,
            None => JournalDetail::from_history(first_pass.keeps_history && !report.dry_run),
        };
        let review = self.review_state(held, report)?;
        let run = RunContext {
            newer: newer.records.as_ref(),
            review: Some(&review),
            is_guarded: held.is_some() || !(pipeline.guards.is_empty() || first_pass.mode.omits_all()),
            ..RunContext::new(pipeline, extensions, database, lookups.as_ref(), *fence, journal_detail)
        };
        Import::new(request, settings, session, run, inputs, &newer).execute(report)
    }

    /// None if the validators look nothing up, or have no database to do so in.
    fn open_lookup_database(&self) -> Result<Option<Database>, Error> {
        let looks_up = self.pipeline.references().any(|(.., reference)| reference.resolved_by == ResolvedBy::Validator);
        if !looks_up && self.pipeline.schema.opaque_columns.is_empty() {
            return Ok(None);
        }
        let setup = &self.session.setup;
        Ok(Database::open_to_read(setup.control.address())?.map(|database| setup.with_retries(database)))
    }

    fn review_state(&self, held: Option<&HeldRun>, report: &Report) -> Result<ReviewState, Error> {
        let RunSession { database, fence, .. } = self.session;
        let origin = Origin::of(report, held.map_or(fence.run, |held| held.origin));
        let mut state = database.original().unwrap_or(database).read(|connection| {
            match !report.dry_run || migrations::is_current(connection)? {
                true => ReviewState::load(connection, origin.clone()),
                false => Ok(ReviewState::new(origin.clone())),
            }
        })?;
        state.inputs.clone_from(&report.inputs);
        state.scopes = self.pipeline.guards.has(Guard::MaxChanges).then(Mutex::default);
        if let (Some(held), Some(approval)) = (held, &self.request.approval) {
            state.approved = Some(held.approved(&approval.selection, fence.run)?);
        }
        Ok(state)
    }
}
