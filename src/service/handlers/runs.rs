//! Runs, their problems, and the history of records.

use jiff::civil::Date;
use serde_json::{Value as Json, json};

use super::{ApiError, ApiResult, Handlers, Options};
use crate::common::DbResult;
use crate::descriptor;
use crate::engine::{self, Job, ResumableRun, Task, history};
use crate::ledger::runs::{self, Filter, StoredRun};
use crate::ledger::{Role, RunId, RunKind, jobs, lock, parameters, problems};
use crate::model::{Mode, Status};
use crate::service::access::Role as CallerRole;
use crate::service::eligibility::waits;

impl Handlers<'_> {
    /// Another unit's run is as unknown as one that does not exist.
    pub(super) fn find(self, run: RunId) -> ApiResult<StoredRun> {
        let found =
            engine::find_in(&self.state.reader, run)?.filter(|stored_run| self.caller.sees(&stored_run.report.unit));
        found.ok_or_else(|| ApiError::unknown(format!("there is no run {run}")))
    }

    pub fn runs(self, mut options: Options) -> ApiResult {
        let (unit, pipeline, limit) = (self.scope(options.text("unit"))?, options.text("pipeline"), options.limit()?);
        let filter = Filter {
            up_to: options.parsed::<RunId>("before")?.map(|run| run.saturating_sub(1)),
            status: options.word("status")?,
            pipeline: pipeline.as_deref(),
            unit: unit.as_deref(),
            from: options.parsed::<Date>("from")?.map(|day| day.to_string()),
            until: options.parsed::<Date>("to")?.and_then(|day| day.tomorrow().ok()).map(|day| day.to_string()),
        };
        options.finish()?;
        let mut entries = engine::list(&self.state.reader, &filter, limit as i64 + 1)?;
        let next = entries.get(limit).map(|_| entries[limit - 1].id);
        entries.truncate(limit);
        Ok(json!({"runs": entries.iter().map(brief).collect::<Vec<_>>(), "next": next}))
    }

    pub fn run(self, run: RunId) -> ApiResult {
        let (stored_run, reader) = (self.find(run)?, &self.state.reader);
        let (mut view, downloads) = (brief(&stored_run), self.downloads(&stored_run)?);
        let url = |slug: &str| format!("/api/runs/{run}/files/{slug}");
        view["files"] = json!({"errors": null, "warnings": null, "log": null, "rejects": [], "unmapped": [], "export": null, "changes": null});
        for download in downloads.iter().filter(|download| download.role != Role::Input) {
            match &mut view["files"][download.role.to_string()] {
                Json::Array(list) => list.push(url(&download.slug).into()),
                single => *single = url(&download.slug).into(),
            }
        }
        view["contents"] = downloads.iter().map(|own| json!({"role": own.role, "name": own.name, "size": own.size, "file": own.slug, "url": url(&own.slug)})).collect();
        view["parameters"] = json!(reader.read(|connection| parameters::of(connection, run))?);
        let job = reader.read(|connection| Ok(Job::of(connection, &stored_run).ok()))?;
        let request =
            job.as_ref().and_then(|job| if let Task::Import(request) = &job.task { Some(request) } else { None });
        view["mode"] = json!(request.and_then(|request| request.overrides.mode));
        view["prune"] = request.is_some_and(|request| request.prune.is_some()).into();
        view["undone_by"] = json!(reader.read(|connection| runs::undone_by(connection, run))?.map(|(undo, _)| undo));
        view["confirmed_as"] = json!(self.state.confirmed(run)?);
        let is_confirmable = view["confirmed_as"].is_null()
            && request.is_none_or(|request| request.dry_run && request.overrides.mode != Some(Mode::Omit));
        view["actions"] = json!(self.actions(&stored_run, is_confirmable)?);
        view["waits_for"] = Json::Null;
        if stored_run.report.status == Status::Pending {
            let (all, holders) = (reader.read(jobs::all)?, lock::holders(reader)?);
            view["waits_for"] =
                json!(waits(&all, &holders).iter().find(|(job, _)| job.run == run).map(|(_, wait)| wait.to_string()));
        }
        Ok(view)
    }

    /// Those that the caller can take now.
    fn actions(self, stored_run: &StoredRun, is_confirmable: bool) -> DbResult<Vec<&'static str>> {
        let (report, is_kept) = (&stored_run.report, stored_run.history != runs::History::Purged);
        let (is_resumable, is_undoable) = self.state.reader.read(|connection| {
            let is_resumable =
                ResumableRun::of(connection, stored_run.clone()).is_ok_and(|run| run.job.priority.is_some());
            Ok((is_resumable, engine::undo_claims(connection, stored_run).is_ok()))
        })?;
        let has_written = report.counts.tables.values().any(|rows| *rows != Default::default())
            || report.counts.relations != Default::default();
        let all = [
            ("cancel", report.status.is_open() || stored_run.is_in_queue),
            ("resume", is_resumable),
            ("undo", is_undoable && has_written),
            (
                "confirm",
                report.dry_run
                    && report.status.is_complete()
                    && report.kind != RunKind::Export
                    && is_kept
                    && is_confirmable,
            ),
        ];
        Ok(all
            .into_iter()
            .filter(|(_, is_possible)| *is_possible && self.caller.role == CallerRole::Operator)
            .map(|(action, _)| action)
            .collect())
    }

    /// A page costs the same however many there are.
    pub fn problems(self, run: RunId, mut options: Options) -> ApiResult {
        let (stored_run, limit) = (self.find(run)?, options.limit()?);
        let cursor = |text: String| {
            text.split_once('.').and_then(|(record, position)| Some((record.parse().ok()?, position.parse().ok()?)))
        };
        let after = options
            .text("after")
            .map_or(Some((-1, 0)), cursor)
            .ok_or_else(|| ApiError::wrong("`after` is no place; give the `next` of the page before"))?;
        options.finish()?;
        let page = self.state.reader.read(|connection| problems::page(connection, run, after, limit as i64 + 1))?;
        let describe = |problems::StoredProblem {
                            file,
                            line,
                            level,
                            table_name,
                            record_key,
                            field,
                            value,
                            code,
                            reason,
                            ..
                        }: &problems::StoredProblem| {
            let file = stored_run.report.inputs.get(*file as usize);
            json!({"file": file, "line": file.map(|_| line), "level": level, "table": table_name, "key": record_key, "field": field, "value": value, "code": code, "reason": reason})
        };
        let next = page.get(limit).map(|_| format!("{}.{}", page[limit - 1].record, page[limit - 1].position));
        Ok(json!({"problems": page.iter().take(limit).map(describe).collect::<Vec<_>>(), "next": next}))
    }

    pub fn history(self, mut options: Options) -> ApiResult {
        let unit = self.scope(options.text("unit"))?;
        let pipeline = descriptor::named(&options.required("pipeline")?, &self.state.engine.home)?
            .compile()
            .map_err(crate::common::Error::from)?;
        let key = Some(options.all("key"))
            .filter(|key| !key.is_empty())
            .ok_or_else(|| ApiError::wrong("`key` is missing; give it once for each part"))?;
        options.finish()?;
        let mut events = history::search(&self.state.reader, &pipeline, &key)?;
        events.retain(|event| unit.as_ref().is_none_or(|unit| *unit == event.unit));
        Ok(json!(events))
    }
}

/// The report, without the paths of its worker's files.
fn brief(stored_run: &StoredRun) -> Json {
    let mut view = json!(stored_run.report);
    view.as_object_mut().and_then(|members| members.shift_remove("files"));
    view["progress"] = json!(stored_run.progress);
    view
}
