//! The routes of runs, exports and history.

use axum::Json;
use axum::extract::{Path, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::params::{AS_IN_CLI, CURSOR, KEY, Limit, PAIRS, PIPELINE, Unit};
use crate::engine::history::Event;
use crate::ledger::RunId;
use crate::service::handlers::{
    ApiResult, ChangePage, Handlers, Options, PreviewPage, ProblemPage, RunPage, RunView, schema,
};
use crate::service::http::{Call, download, receive_files};

/// Lists runs, the newest first
#[utoipa::path(get, path = "/api/runs", responses((status = OK, body = RunPage)), params(
    ("status" = Option<schema::Status>, Query, description = "Only those with this status"),
    ("pipeline" = Option<String>, Query, description = PIPELINE),
    ("from" = Option<String>, Query, format = Date, description = "The first day, in UTC"),
    ("to" = Option<String>, Query, format = Date, description = "The last day, in UTC"),
    ("before" = Option<String>, Query, description = CURSOR),
    Unit, Limit,
))]
pub async fn get_runs(call: Call) -> ApiResult<Json<RunPage>> {
    call.handle(|handlers, options| handlers.runs(options)).await.map(Json)
}

/// Submits the body, or the files of a form
#[utoipa::path(post, path = "/api/runs", responses((status = ACCEPTED, body = RunView)), params(
    ("pipeline" = Option<String>, Query, description = PIPELINE),
    ("name" = Option<String>, Query,
        description = "The name of a file that is the whole body. Its extension tells its format"),
    ("mode" = Option<schema::Mode>, Query, description = "For records that name none"),
    ("dry_run" = Option<bool>, Query, description = AS_IN_CLI),
    ("pass" = Option<schema::Passes>, Query, description = "The passes to run"),
    ("param" = Option<Vec<String>>, Query, description = PAIRS),
    ("source" = Option<Vec<String>>, Query, description = PAIRS),
    ("only" = Option<String>, Query, description = AS_IN_CLI),
    ("allow_empty" = Option<bool>, Query, description = AS_IN_CLI),
    ("atomic" = Option<bool>, Query, description = AS_IN_CLI),
    ("overwrite" = Option<bool>, Query, description = AS_IN_CLI),
    ("guard" = Option<Vec<String>>, Query, description = PAIRS),
    ("prune" = Option<bool>, Query, description = AS_IN_CLI),
    ("max_prune" = Option<String>, Query, description = AS_IN_CLI),
    ("max_errors" = Option<String>, Query, description = "The setting MaxErrors"),
    Unit,
), request_body(content((schema::File = "application/octet-stream"), (schema::FileForm = "multipart/form-data"))))]
pub async fn post_runs(mut call: Call, request: Request) -> ApiResult<Response> {
    let uploads = receive_files(&mut call, request).await?;
    accept(call, |handlers, options| handlers.import(options, uploads)).await
}

/// A run's report and progress
#[utoipa::path(get, path = "/api/runs/{run}", responses((status = OK, body = RunView)))]
pub async fn get_runs_run(call: Call, Path(run): Path<i64>) -> ApiResult<Json<RunView>> {
    call.handle(move |handlers, _| handlers.run(run)).await.map(Json)
}

/// A run's errors and warnings, in file order
#[utoipa::path(get, path = "/api/runs/{run}/problems", responses((status = OK, body = ProblemPage)), params(
    ("after" = Option<String>, Query, description = CURSOR),
    Limit,
))]
pub async fn get_runs_run_problems(call: Call, Path(run): Path<i64>) -> ApiResult<Json<ProblemPage>> {
    call.handle(move |handlers, options| handlers.problems(run, options)).await.map(Json)
}

/// All changes of a submitted dry run, or of a held run
#[utoipa::path(get, path = "/api/runs/{run}/changes", responses((status = OK, body = PreviewPage)), params(
    ("kind" = Option<String>, Query, description = "inserted, updated or deleted"),
    ("field" = Option<String>, Query, description = "Only those that change this `table.field`"),
    ("after" = Option<String>, Query, description = CURSOR),
    Limit,
))]
pub async fn get_runs_run_changes(call: Call, Path(run): Path<i64>) -> ApiResult<Json<PreviewPage>> {
    call.handle(move |handlers, options| handlers.preview_changes(run, options)).await.map(Json)
}

/// One of a run's contents
#[utoipa::path(get, path = "/api/runs/{run}/files/{file}", responses(
    (status = OK, body = schema::File, content_type = "application/octet-stream"),
))]
pub async fn get_runs_run_files_file(call: Call, Path((run, file)): Path<(i64, String)>) -> ApiResult<Response> {
    download(call, run, file).await
}

/// Stops a run at its last commit
#[utoipa::path(post, path = "/api/runs/{run}/cancel", responses((status = ACCEPTED, body = RunView)))]
pub async fn post_runs_run_cancel(call: Call, Path(run): Path<i64>, request: Request) -> ApiResult<Response> {
    let call = call.with_form(request).await?;
    accept(call, move |handlers, options| handlers.cancel(run, options)).await
}

/// Puts a submitted run back into the queue
#[utoipa::path(post, path = "/api/runs/{run}/resume", responses((status = ACCEPTED, body = RunView)), params(
    ("max_errors" = Option<String>, Query, description = "The setting MaxErrors"),
    ("max_prune" = Option<String>, Query, description = AS_IN_CLI),
    ("skip_conflicts" = Option<bool>, Query, description = AS_IN_CLI),
    ("overwrite_newer" = Option<bool>, Query, description = AS_IN_CLI),
))]
pub async fn post_runs_run_resume(call: Call, Path(run): Path<i64>, request: Request) -> ApiResult<Response> {
    let call = call.with_form(request).await?;
    accept(call, move |handlers, options| handlers.resume(run, options)).await
}

/// Submits the undo of a run
#[utoipa::path(post, path = "/api/runs/{run}/undo", responses((status = ACCEPTED, body = RunView)), params(
    ("dry_run" = Option<bool>, Query, description = AS_IN_CLI),
    ("skip_conflicts" = Option<bool>, Query, description = AS_IN_CLI),
))]
pub async fn post_runs_run_undo(call: Call, Path(run): Path<i64>, request: Request) -> ApiResult<Response> {
    let call = call.with_form(request).await?;
    accept(call, move |handlers, options| handlers.undo(run, options)).await
}

/// Submits what a dry run has previewed
#[utoipa::path(post, path = "/api/runs/{run}/confirm", responses((status = ACCEPTED, body = RunView)), params(
    ("overwrite_newer" = Option<bool>, Query, description = "Overwrites and prunes what was written after the preview"),
))]
pub async fn post_runs_run_confirm(call: Call, Path(run): Path<i64>, request: Request) -> ApiResult<Response> {
    let call = call.with_form(request).await?;
    accept(call, move |handlers, options| handlers.confirm(run, options)).await
}

/// Submits a run's files again, with the options of `POST /api/runs`
#[utoipa::path(post, path = "/api/runs/{run}/retry", responses((status = ACCEPTED, body = RunView)))]
pub async fn post_runs_run_retry(call: Call, Path(run): Path<i64>, request: Request) -> ApiResult<Response> {
    let call = call.with_form(request).await?;
    accept(call, move |handlers, options| handlers.retry(run, options)).await
}

/// Submits an export
#[utoipa::path(post, path = "/api/exports", responses((status = ACCEPTED, body = RunView)), params(
    ("pipeline" = Option<String>, Query, description = PIPELINE),
    ("format" = Option<schema::Format>, Query, description = "By default what the pipeline reads"),
    ("template" = Option<String>, Query, description = "The name of a shipped template"),
    ("where" = Option<Vec<String>>, Query, description = PAIRS),
    ("since" = Option<i64>, Query, description = AS_IN_CLI),
    ("indent" = Option<u32>, Query, description = AS_IN_CLI),
    ("encoding" = Option<String>, Query, description = AS_IN_CLI),
    ("gzip" = Option<bool>, Query, description = AS_IN_CLI),
    ("raw" = Option<bool>, Query, description = AS_IN_CLI),
    ("param" = Option<Vec<String>>, Query, description = PAIRS),
    ("source" = Option<Vec<String>>, Query, description = PAIRS),
    Unit,
))]
pub async fn post_exports(call: Call, request: Request) -> ApiResult<Response> {
    let call = call.with_form(request).await?;
    accept(call, |handlers, options| handlers.export(options)).await
}

/// A record's changes
#[utoipa::path(get, path = "/api/history", responses((status = OK, body = Vec<Object>)), params(
    ("pipeline" = Option<String>, Query, description = PIPELINE),
    ("key" = Option<Vec<String>>, Query, description = KEY),
    Unit,
))]
pub async fn get_history(call: Call) -> ApiResult<Json<Vec<Event>>> {
    call.handle(|handlers, options| handlers.history(options)).await.map(Json)
}

/// The changes of a pipeline's records after a cursor
#[utoipa::path(get, path = "/api/changes", responses((status = OK, body = ChangePage)), params(
    ("pipeline" = Option<String>, Query, description = PIPELINE),
    ("after" = Option<String>, Query, description = CURSOR),
    Unit, Limit,
))]
pub async fn get_changes(call: Call) -> ApiResult<Json<ChangePage>> {
    call.handle(|handlers, options| handlers.streamed_changes(options)).await.map(Json)
}

/// Answers 202, with the run that the action returns.
pub async fn accept(
    call: Call,
    action: impl FnOnce(Handlers<'_>, Options) -> ApiResult<RunId> + Send + 'static,
) -> ApiResult<Response> {
    call.handle(|handlers, options| {
        let run = action(handlers, options)?;
        let location = [(header::LOCATION, format!("/api/runs/{run}"))];
        Ok((StatusCode::ACCEPTED, location, Json(handlers.run(run)?)).into_response())
    })
    .await
}
