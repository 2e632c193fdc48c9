//! Runs, and the history of records.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::{Serialize, Serializer, ser};
use utoipa::ToSchema;

use super::{ApiError, ApiResult, Handlers, Options, RunFile, end_page, schema};
use crate::common::{Error, Progress};
use crate::engine::history::{self, Event};
use crate::engine::{self, Job, ResumableRun, Task};
use crate::ledger::runs::{self, Filter, History, StoredRun};
use crate::ledger::{FileRole, Report, RunId, RunKind, holds, jobs, lock, parameters};
use crate::model::{Mode, Status};
use crate::service::access;
use crate::service::eligibility::waiting_jobs;

#[derive(Serialize, ToSchema)]
pub struct RunPage {
    runs: Vec<RunSummary>,
    next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
pub struct RunSummary {
    #[serde(flatten, serialize_with = "without_files")]
    #[schema(value_type = schema::Report)]
    pub report: Report,
    #[schema(value_type = Option<schema::Progress>)]
    progress: Option<Progress>,
}

/// What `impex run --json` prints, with URLs for its files
#[derive(Serialize, ToSchema)]
#[schema(as = Run)]
pub struct RunView {
    #[serde(flatten)]
    pub summary: RunSummary,
    files: FileUrls,
    contents: Vec<RunFile>,
    parameters: BTreeMap<String, String>,
    #[schema(value_type = Option<schema::Mode>)]
    mode: Option<Mode>,
    prune: bool,
    /// An export's conditions, each as `FIELD=VALUE`.
    #[serde(rename = "where")]
    conditions: Vec<String>,
    /// Set where only the command line can resume it.
    resume_command: Option<String>,
    undone_by: Option<i64>,
    confirmed_as: Option<i64>,
    /// Those that the caller can take now.
    actions: Vec<Action>,
    /// Whether the caller can submit its files again.
    can_retry: bool,
    waits_for: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct FileUrls {
    errors: Option<String>,
    warnings: Option<String>,
    log: Option<String>,
    rejects: Vec<String>,
    unmapped: Vec<String>,
    export: Option<String>,
    changes: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Cancel,
    Resume,
    Undo,
    Confirm,
    Approve,
    Discard,
}

impl Handlers<'_> {
    pub fn runs(self, mut options: Options) -> ApiResult<RunPage> {
        let unit = self.unit_filter(options.text("unit"))?;
        let pipeline = options.text("pipeline");
        let limit = options.limit()?;
        let filter = Filter {
            up_to: options.parsed::<RunId>("before")?.map(|run| run.saturating_sub(1)),
            status: options.keyword("status")?,
            pipeline: pipeline.as_deref(),
            unit: unit.as_deref(),
            from: options.parsed::<Date>("from")?.map(|day| day.to_string()),
            until: options.parsed::<Date>("to")?.and_then(|day| day.tomorrow().ok()).map(|day| day.to_string()),
        };
        options.finish()?;
        let mut runs = engine::list_runs(&self.state.reader, &filter, limit as i64 + 1)?;
        let next = end_page(&mut runs, limit).map(|last| last.id);
        let runs = runs.into_iter().map(|run| RunSummary { report: run.report, progress: run.progress }).collect();
        Ok(RunPage { runs, next })
    }

    pub fn run(self, run: RunId) -> ApiResult<RunView> {
        let reader = &self.state.reader;
        let stored_run = self.find_run(run)?;
        let contents = self.downloads(&stored_run)?;
        let (import, conditions) = match reader.read(|connection| Ok(Job::of(connection, &stored_run).ok()))? {
            Some(Job { task: Task::Import(request), .. }) => (Some(request), Vec::new()),
            Some(Job { task: Task::Export(request), .. }) => (None, request.conditions),
            _ => (None, Vec::new()),
        };
        let resumable = reader.read(|connection| Ok(ResumableRun::of(connection, stored_run.clone()).ok()))?;
        let is_submitted = resumable.map(|run| run.job.priority.is_some());
        let mode = import.as_ref().and_then(|request| request.overrides.mode);
        let only_checks = mode == Some(Mode::Omit) || import.as_ref().is_some_and(|request| !request.dry_run);
        let confirmed_as = self.state.confirmed_as(run)?;
        Ok(RunView {
            files: FileUrls::of(&contents),
            contents,
            parameters: reader.read(|connection| parameters::for_run(connection, run))?,
            mode,
            prune: import.is_some_and(|request| request.prune.is_some()),
            conditions: conditions.iter().map(|(field, value)| format!("{field}={value}")).collect(),
            resume_command: (is_submitted == Some(false)).then(|| format!("impex resume {run}")),
            undone_by: reader.read(|connection| runs::undone_by(connection, run))?.map(|undo| undo.run),
            confirmed_as,
            actions: self.actions(&stored_run, confirmed_as.is_none() && !only_checks, is_submitted == Some(true))?,
            can_retry: self.can_retry(&stored_run)?,
            waits_for: self.waits_for(&stored_run)?,
            summary: RunSummary { report: stored_run.report, progress: stored_run.progress },
        })
    }

    fn actions(self, stored_run: &StoredRun, is_confirmable: bool, is_resumable: bool) -> ApiResult<Vec<Action>> {
        if self.caller.role != access::Role::Operator {
            return Ok(Vec::new());
        }
        let reader = &self.state.reader;
        let Report { status, dry_run, kind, counts, .. } = &stored_run.report;
        let is_undoable = reader.read(|connection| Ok(engine::undo_claims(connection, stored_run).is_ok()))?;
        let is_waiting = !reader.read(|connection| holds::waiting(connection, stored_run.id, i64::MIN, 1))?.is_empty();
        let is_preview = *dry_run && status.is_complete() && *kind != RunKind::Export;
        let actions = [
            (status.is_open() || stored_run.is_in_queue).then_some(Action::Cancel),
            is_resumable.then_some(Action::Resume),
            (is_undoable && counts.has_written()).then_some(Action::Undo),
            (is_preview && is_confirmable && stored_run.history != History::Purged).then_some(Action::Confirm),
            is_waiting.then_some(Action::Approve),
            is_waiting.then_some(Action::Discard),
        ];
        Ok(actions.into_iter().flatten().collect())
    }

    fn can_retry(self, stored_run: &StoredRun) -> ApiResult<bool> {
        let has_ended = !stored_run.report.status.is_open() && !stored_run.is_in_queue;
        let is_operator = self.caller.role == access::Role::Operator;
        Ok(is_operator && has_ended && self.repeatable_request(stored_run)?.is_some())
    }

    fn waits_for(self, stored_run: &StoredRun) -> ApiResult<Option<String>> {
        if stored_run.report.status != Status::Pending {
            return Ok(None);
        }
        let jobs = self.state.reader.read(jobs::all)?;
        let waiting = waiting_jobs(&jobs, &lock::holders(&self.state.reader)?);
        Ok(waiting.iter().find(|(job, _)| job.run == stored_run.id).map(|(_, wait)| self.describe_wait(wait)))
    }

    pub fn history(self, mut options: Options) -> ApiResult<Vec<Event>> {
        let unit = self.unit_filter(options.text("unit"))?;
        let descriptor = self.state.engine.catalog().named(&options.required("pipeline")?)?;
        let pipeline = descriptor.compile().map_err(Error::from)?;
        let key = options.all("key");
        if key.is_empty() {
            return Err(ApiError::bad_request("`key` is missing; give it once for each part"));
        }
        options.finish()?;
        if let Some(unit) = &self.caller.unit {
            self.state.engine.check_access(&pipeline, unit, &self.state.reader)?;
        }
        let mut events = history::search(&self.state.reader, &pipeline, &key)?;
        events.retain(|event| unit.as_ref().is_none_or(|unit| *unit == event.unit));
        Ok(events)
    }
}

impl FileUrls {
    fn of(downloads: &[RunFile]) -> Self {
        let urls = |role| downloads.iter().filter(move |file| file.role == role).map(|file| file.url.clone());
        Self {
            errors: urls(FileRole::Errors).next_back(),
            warnings: urls(FileRole::Warnings).next_back(),
            log: urls(FileRole::Log).next_back(),
            rejects: urls(FileRole::Rejects).collect(),
            unmapped: urls(FileRole::Unmapped).collect(),
            export: urls(FileRole::Export).next_back(),
            changes: urls(FileRole::Changes).next_back(),
        }
    }
}

/// A report's files are paths on its worker, which a caller must not see.
fn without_files<S: Serializer>(report: &Report, serializer: S) -> Result<S::Ok, S::Error> {
    let mut json = serde_json::to_value(report).map_err(ser::Error::custom)?;
    if let Some(members) = json.as_object_mut() {
        members.shift_remove("files");
    }
    json.serialize(serializer)
}
