//! The API's routes. The router and the OpenAPI description are both made from this list.

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::handler::Handler;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, on};
use axum::{Json, Router};
use serde::Serialize;
use serde_json::json;

use super::openapi::{self, Body};
use super::{Call, blocking, download, read_body, receive};
use crate::ledger::entries::EntryStatus;
use crate::ledger::{RunId, jobs};
use crate::service::AppState;
use crate::service::handlers::{ApiError, ApiResult, Correction, Handlers, Options};

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    /// The names of its options, with spaces between.
    pub options: &'static str,
    pub takes: Option<Body>,
    pub gives: (StatusCode, Body),
    handler: MethodRouter<Arc<AppState>>,
}

pub fn all() -> Vec<Route> {
    use Body::{Entries, File, Plain, Run, Text};
    const IMPORT: &str =
        "pipeline name unit mode dry_run pass param source only allow_empty atomic prune max_prune max_errors";
    let queued = |path, summary, options, handler| Route {
        gives: (StatusCode::ACCEPTED, Run),
        handler,
        ..route(Method::POST, path, summary, options, health)
    };
    let act = |action: fn(Handlers<'_>, RunId, Options) -> ApiResult<RunId>| {
        axum::routing::post(move |call: Call, Path(run)| async move {
            accepted(&call, move |handlers, options| action(handlers, run, options)).await
        })
    };
    let correct =
        |status| move |call: Call, Path(id): Path<String>, request: Request| correct_entry(call, id, request, status);
    let get = Method::GET;
    vec![
        route(get.clone(), "/healthz", "Whether the database answers. It needs no token", "", health),
        Route {
            gives: (StatusCode::OK, Text),
            ..route(get.clone(), "/metrics", "Figures for Prometheus", "", metrics)
        },
        route(get.clone(), "/api/openapi.json", "This description", "", |_: Call| async {
            Json(openapi::document(&all()))
        }),
        route(get.clone(), "/api/pipelines", "Lists the pipelines", "", |call: Call| {
            answer(call, |handlers, _| Ok(handlers.pipelines()))
        }),
        route(
            get.clone(),
            "/api/pipelines/{name}",
            "A pipeline's tables, fields and rules",
            "",
            |call: Call, Path(name): Path<String>| answer(call, move |handlers, _| handlers.pipeline(&name)),
        ),
        route(
            get.clone(),
            "/api/runs",
            "Lists runs, the newest first",
            "status pipeline unit from to before limit",
            |call: Call| answer(call, |handlers, options| handlers.runs(options)),
        ),
        Route {
            takes: Some(File),
            ..queued("/api/runs", "Submits the body, or the files of a form", IMPORT, axum::routing::post(submit))
        },
        Route {
            gives: (StatusCode::OK, Run),
            ..route(get.clone(), "/api/runs/{run}", "A run's report and progress", "", |call: Call, Path(run)| {
                answer(call, move |handlers, _| handlers.run(run))
            })
        },
        route(
            get.clone(),
            "/api/runs/{run}/problems",
            "A run's errors and warnings, in file order",
            "after limit",
            |call: Call, Path(run)| answer(call, move |handlers, options| handlers.problems(run, options)),
        ),
        Route {
            gives: (StatusCode::OK, File),
            ..route(
                get.clone(),
                "/api/runs/{run}/files/{file}",
                "One of a run's contents",
                "",
                |call: Call, Path((run, file))| download(call, run, file),
            )
        },
        queued(
            "/api/runs/{run}/cancel",
            "Stops a run at its last commit",
            "",
            act(|handlers, run, options| handlers.cancel(run, options)),
        ),
        queued(
            "/api/runs/{run}/resume",
            "Puts a submitted run back into the queue",
            "max_errors max_prune skip_conflicts",
            act(|handlers, run, options| handlers.resume(run, options)),
        ),
        queued(
            "/api/runs/{run}/undo",
            "Submits the undo of a run",
            "dry_run skip_conflicts",
            act(|handlers, run, options| handlers.undo(run, options)),
        ),
        queued(
            "/api/runs/{run}/confirm",
            "Submits what a dry run has previewed",
            "",
            act(|handlers, run, options| handlers.confirm(run, options)),
        ),
        queued(
            "/api/exports",
            "Submits an export",
            "pipeline unit format template where since indent encoding gzip raw param source",
            axum::routing::post(export),
        ),
        route(
            get.clone(),
            "/api/entries",
            "Lists entries, the oldest first",
            "status type unit key after limit",
            |call: Call| answer(call, |handlers, options| handlers.entries(options)),
        ),
        Route {
            takes: Some(Entries),
            gives: (StatusCode::ACCEPTED, Plain),
            ..route(Method::POST, "/api/entries", "Stores one entry or many: all, or none", "unit", post_entries)
        },
        route(get.clone(), "/api/entries/{id}", "One entry", "unit", |call: Call, Path(id): Path<String>| {
            answer(call, move |handlers, options| handlers.entry(&id, options))
        }),
        Route {
            takes: Some(Body::Correction),
            ..route(Method::PUT, "/api/entries/{id}", "Corrects an entry in error", "unit", correct(EntryStatus::Error))
        },
        Route {
            takes: Some(Body::Correction),
            ..route(
                Method::POST,
                "/api/entries/{id}/retry",
                "Retries an entry in error, perhaps corrected",
                "unit",
                correct(EntryStatus::Initial),
            )
        },
        route(
            Method::POST,
            "/api/entries/{id}/discard",
            "Gives up an entry in error",
            "unit",
            correct(EntryStatus::Discarded),
        ),
        route(get.clone(), "/api/history", "A record's changes", "pipeline key unit", |call: Call| {
            answer(call, |handlers, options| handlers.history(options))
        }),
        route(get.clone(), "/api/queue", "The pools, their jobs, and the workers", "", |call: Call| {
            answer(call, |handlers, _| handlers.queue())
        }),
        route(get, "/api/locks", "The locks that are held", "", |call: Call| {
            answer(call, |handlers, _| handlers.locks())
        }),
    ]
}

pub fn router() -> Router<Arc<AppState>> {
    let unknown = |_: Call| async { ApiError::unknown("there is no such route; /api/openapi.json lists them") };
    all()
        .into_iter()
        .fold(Router::new(), |router, route| router.route(route.path, route.handler))
        .route("/api/{*rest}", axum::routing::any(unknown))
}

fn route<T: 'static>(
    method: Method,
    path: &'static str,
    summary: &'static str,
    options: &'static str,
    handler: impl Handler<T, Arc<AppState>>,
) -> Route {
    let handler = on(MethodFilter::try_from(method.clone()).unwrap_or(MethodFilter::GET), handler);
    Route { method, path, summary, options, takes: None, gives: (StatusCode::OK, Body::Plain), handler }
}

async fn answer<T: Serialize + Send + 'static>(
    call: Call,
    work: impl FnOnce(Handlers<'_>, Options) -> ApiResult<T> + Send + 'static,
) -> ApiResult<Json<T>> {
    call.ask(work).await.map(Json)
}

async fn accepted(
    call: &Call,
    work: impl FnOnce(Handlers<'_>, Options) -> ApiResult<RunId> + Send + 'static,
) -> ApiResult<Response> {
    let run = call.ask(|handlers, options| handlers.run(work(handlers, options)?)).await?;
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, format!("/api/runs/{}", run["run"]))], Json(run)).into_response())
}

async fn health(State(state): State<Arc<AppState>>) -> ApiResult<Response> {
    blocking(&state, |state| Ok(state.reader.read(jobs::count)?))
        .await
        .map(|_| Json(json!({"status": "ok"})).into_response())
}

async fn metrics(call: Call) -> ApiResult<Response> {
    Ok((
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        call.ask(|handlers, _| handlers.metrics()).await?,
    )
        .into_response())
}

async fn submit(mut call: Call, request: Request) -> ApiResult<Response> {
    let uploads = receive(&mut call, request).await?;
    accepted(&call, |handlers, options| handlers.import(options, uploads)).await
}

async fn export(call: Call) -> ApiResult<Response> {
    accepted(&call, |handlers, options| handlers.export(options)).await
}

async fn post_entries(call: Call, request: Request) -> ApiResult<Response> {
    let body = read_body(&call, request).await?;
    Ok((StatusCode::ACCEPTED, answer(call, move |handlers, options| handlers.post_entries(&body, options)).await?)
        .into_response())
}

async fn correct_entry(call: Call, id: String, request: Request, status: EntryStatus) -> ApiResult<Response> {
    let body = read_body(&call, request).await?;
    let correction =
        if body.trim_ascii().is_empty() { Ok(Correction::default()) } else { serde_json::from_slice(&body) };
    let correction = correction
        .map_err(|error| ApiError::wrong(format!("{error}; send a JSON object with `data`, `mode` or both")))?;
    Ok(answer(call, move |handlers, options| handlers.correct_entry(&id, options, correction, status))
        .await?
        .into_response())
}
