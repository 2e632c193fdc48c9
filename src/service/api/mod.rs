//! The JSON API. The router and the OpenAPI description are made from the same functions.
//!
//! A function's name is its `operationId`, and its doc comment is its summary.

mod entries;
mod feeds;
mod params;
mod review;
mod runs;

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::any;
use axum::{Json, Router};
use serde::Serialize;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Info, Ref, ResponseBuilder};
use utoipa::{OpenApi, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::AppState;
use super::handlers::{ApiError, ApiResult, ListedPipeline, PipelineView, QueueView, schema};
use super::http::{Call, blocking};
use crate::ledger::jobs;

const FAILURES: &str = "400 wrong request, 401 no valid token, 403 wrong role or unit, 404 unknown, 409 not now, \
    413 too large, 422 entry refused, 429 backlog full, 503 database busy";

/// The schemas here are those that no body refers to.
#[derive(OpenApi)]
#[openapi(security(("token" = [])), components(schemas(ApiError, schema::EntryStatus, schema::Passes)))]
struct Description;

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
}

pub fn router() -> Router<Arc<AppState>> {
    let not_found = |_: Call| async { ApiError::not_found("there is no such route; /api/openapi.json lists them") };
    routes().route("/api/{*rest}", any(not_found)).into()
}

fn routes() -> OpenApiRouter<Arc<AppState>> {
    OpenApiRouter::with_openapi(Description::openapi())
        .routes(routes!(get_healthz))
        .routes(routes!(get_metrics))
        .routes(routes!(get_openapi_json))
        .routes(routes!(get_pipelines))
        .routes(routes!(get_pipelines_name))
        .routes(routes!(runs::get_runs, runs::post_runs))
        .routes(routes!(runs::get_runs_run))
        .routes(routes!(runs::get_runs_run_problems))
        .routes(routes!(runs::get_runs_run_changes))
        .routes(routes!(runs::get_runs_run_files_file))
        .routes(routes!(runs::post_runs_run_cancel))
        .routes(routes!(runs::post_runs_run_resume))
        .routes(routes!(runs::post_runs_run_undo))
        .routes(routes!(runs::post_runs_run_confirm))
        .routes(routes!(runs::post_runs_run_retry))
        .routes(routes!(review::get_reviews))
        .routes(routes!(review::get_runs_run_review))
        .routes(routes!(review::get_runs_run_review_changes))
        .routes(routes!(review::post_runs_run_approve))
        .routes(routes!(review::post_runs_run_discard))
        .routes(routes!(runs::post_exports))
        .routes(routes!(feeds::get_feeds))
        .routes(routes!(feeds::post_feeds_name_run))
        .routes(routes!(entries::get_entries, entries::post_entries))
        .routes(routes!(entries::get_entries_id, entries::put_entries_id))
        .routes(routes!(entries::post_entries_id_retry))
        .routes(routes!(entries::post_entries_id_discard))
        .routes(routes!(runs::get_history))
        .routes(routes!(runs::get_changes))
        .routes(routes!(get_queue))
        .routes(routes!(get_locks))
}

/// Whether the database answers. It needs no token
#[utoipa::path(get, path = "/healthz", security(), responses((status = OK, body = Health)))]
async fn get_healthz(State(state): State<Arc<AppState>>) -> ApiResult<Json<Health>> {
    blocking(&state, |state| Ok(state.reader.read(jobs::count)?)).await?;
    Ok(Json(Health { status: "ok" }))
}

/// Figures for Prometheus
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = String)))]
async fn get_metrics(call: Call) -> ApiResult<impl IntoResponse> {
    let text = call.handle(|handlers, _| handlers.metrics()).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

/// This description
#[utoipa::path(get, path = "/api/openapi.json", responses((status = OK, body = Object)))]
async fn get_openapi_json(_: Call) -> Json<openapi::OpenApi> {
    let mut description = routes().into_openapi();
    description.info = Info::new("impex", env!("CARGO_PKG_VERSION"));
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);

    let body = Content::new(Some(Ref::from_schema_name(ApiError::name())));
    let failure = ResponseBuilder::new().description(FAILURES).content("application/json", body).build();
    for path in description.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.put, &mut path.post].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), failure.clone().into());
        }
    }
    Json(description)
}

/// Lists the pipelines
#[utoipa::path(get, path = "/api/pipelines", responses((status = OK, body = Vec<ListedPipeline>)))]
async fn get_pipelines(call: Call) -> ApiResult<Json<Vec<ListedPipeline>>> {
    call.handle(|handlers, _| Ok(handlers.pipelines())).await.map(Json)
}

/// A pipeline's tables, fields and rules
#[utoipa::path(get, path = "/api/pipelines/{name}", responses((status = OK, body = PipelineView)))]
async fn get_pipelines_name(call: Call, Path(name): Path<String>) -> ApiResult<Json<PipelineView>> {
    call.handle(move |handlers, _| handlers.pipeline(&name)).await.map(Json)
}

/// The pools, their jobs, and the workers
#[utoipa::path(get, path = "/api/queue", responses((status = OK, body = QueueView)))]
async fn get_queue(call: Call) -> ApiResult<Json<QueueView>> {
    call.handle(|handlers, _| handlers.queue()).await.map(Json)
}

/// The locks that are held
#[utoipa::path(get, path = "/api/locks", responses((status = OK, body = Vec<Object>)))]
async fn get_locks(call: Call) -> ApiResult<Json<Vec<serde_json::Value>>> {
    call.handle(|handlers, _| handlers.locks()).await.map(Json)
}
