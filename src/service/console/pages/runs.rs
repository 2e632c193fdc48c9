//! Runs, their changes, and the queue.

use axum::extract::{Path, Request};
use axum::response::{Redirect, Response};
use serde_json::{Value as Json, json};

use crate::ledger::RunId;
use crate::model::Status;
use crate::service::console::decimals::align_decimals;
use crate::service::console::session::ConsoleSession;
use crate::service::handlers::{ApiError, ApiResult, Handlers, Options};
use crate::service::http::download;

/// A run's page samples a workbook or an archive up to this size. Unpacking a larger one would hold the page up.
const MAX_SAMPLED_BYTES: i64 = 200 << 10;
const CHANGES_ON_RUN_PAGE: &str = "10";
const CHANGES_PER_PAGE: &str = "25";

pub async fn list(session: ConsoleSession) -> Response {
    let page = session.page("runs", |handlers, options| {
        let commands = handlers.queue()?.commands;
        Ok(json!({"page": handlers.runs(options)?, "pipelines": handlers.pipeline_names(), "commands": commands}))
    });
    page.await
}

pub async fn run(session: ConsoleSession, Path(run): Path<RunId>) -> Response {
    let page = session.page("run", move |handlers, mut options| {
        let replaces: Option<RunId> = options.parsed("replaces")?;
        let view = handlers.run(run)?;
        let report = &view.summary.report;
        let pipeline = if report.status == Status::Running { handlers.pipeline(&report.pipeline).ok() } else { None };
        let shows_sample = !report.status.is_open() && (report.dry_run || report.status == Status::Failed);
        let own_options = shows_sample.then(|| handlers.import_options(run).ok()).flatten();
        Ok(json!({
            "replaces": replaces,
            "passes": pipeline.map(|pipeline| pipeline.summary.passes),
            "page": handlers.problems(run, options)?,
            "preview": preview(handlers, run, Options::default().with("limit", CHANGES_ON_RUN_PAGE))?,
            "sample": own_options.and_then(|options| handlers.sample(run, options, MAX_SAMPLED_BYTES).ok()),
            "run": view,
        }))
    });
    page.await
}

/// With `only` it shows one change, and all of that.
pub async fn changes(session: ConsoleSession, Path(run): Path<RunId>) -> Response {
    let page = session.page("changes", move |handlers, mut options| {
        let options = match options.parsed::<u32>("only")? {
            Some(number) => options.with("after", &number.saturating_sub(1).to_string()).with("limit", "1"),
            None => options.with("limit", CHANGES_PER_PAGE),
        };
        Ok(json!({"run": handlers.run(run)?, "preview": preview(handlers, run, options)?}))
    });
    page.await
}

pub(super) fn preview(handlers: Handlers<'_>, run: RunId, options: Options) -> ApiResult<Json> {
    let mut page = json!(handlers.preview_changes(run, options)?);
    if page["total"] != 0 {
        align_decimals(&mut page["changes"], &handlers.decimal_fields(&handlers.find_run(run)?.report.pipeline));
    }
    Ok(page)
}

pub async fn act(mut session: ConsoleSession, path: Path<(RunId, String)>, request: Request) -> Response {
    let Path((run, action)) = path;
    let act = session.handle_form(request, move |handlers, options| {
        let next_run = match action.as_str() {
            "cancel" => handlers.cancel(run, options),
            "resume" => handlers.resume(run, options),
            "undo" => handlers.undo(run, options.with("dry_run", "true")),
            "confirm" => return confirm(handlers, run, options),
            _ => Err(ApiError::not_found("there is no such action")),
        };
        // After a second click, or one in an older tab, the page shows how the run stands.
        let is_overtaken = |error: &ApiError| error.is_conflict() && action != "undo";
        let next_run = next_run.or_else(|error| match is_overtaken(&error) && !offers(handlers, run, &action) {
            true => Ok(run),
            false => Err(error),
        })?;
        Ok(Redirect::to(&format!("/runs/{next_run}")))
    });
    let redirect = act.await;
    session.respond(redirect)
}

fn offers(handlers: Handlers<'_>, run: RunId, action: &str) -> bool {
    handlers
        .run(run)
        .is_ok_and(|view| json!(view)["actions"].as_array().is_some_and(|all| all.contains(&action.into())))
}

fn confirm(handlers: Handlers<'_>, run: RunId, mut options: Options) -> ApiResult<Redirect> {
    if let Some(renewed) = handlers.renew_preview(run)? {
        return Ok(Redirect::to(&format!("/runs/{renewed}?replaces={run}")));
    }
    if !options.flag("is_sure")? && handlers.find_run(run)?.report.counts.pruned != 0 {
        return Err(ApiError::bad_request("a full sync deletes records; tick the box if that is meant"));
    }
    Ok(Redirect::to(&format!("/runs/{}", handlers.confirm(run, options)?)))
}

pub async fn file(session: ConsoleSession, Path((run, file)): Path<(RunId, String)>) -> Response {
    session.respond(download(session.call.clone(), run, file).await)
}

pub async fn queue(session: ConsoleSession) -> Response {
    session.page("queue", |handlers, _| Ok(json!({"queue": handlers.queue()?, "locks": handlers.locks()?}))).await
}
