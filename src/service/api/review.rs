//! The routes of review.

use axum::Json;
use axum::extract::{Path, Request};
use axum::response::Response;

use super::params::Unit;
use super::runs::accept;
use crate::engine::review::Review;
use crate::service::handlers::{ApiResult, RunView, schema};
use crate::service::http::{Call, send_file};

const KEYS: &str = "The keys of held records; by default all that waits";

/// Lists the runs in which something waits, the oldest first
#[utoipa::path(get, path = "/api/reviews", responses((status = OK, body = Vec<Object>)), params(Unit))]
pub async fn get_reviews(call: Call) -> ApiResult<Json<Vec<Review>>> {
    call.handle(|handlers, options| handlers.reviews(options)).await.map(Json)
}

/// What a run has held, and what has become of that
#[utoipa::path(get, path = "/api/runs/{run}/review", responses((status = OK, body = Object)))]
pub async fn get_runs_run_review(call: Call, Path(run): Path<i64>) -> ApiResult<Json<Review>> {
    call.handle(move |handlers, options| handlers.review(run, options)).await.map(Json)
}

/// All changes that wait in a run
#[utoipa::path(get, path = "/api/runs/{run}/review/changes", responses(
    (status = OK, body = schema::File, content_type = "application/octet-stream"),
), params(
    ("format" = Option<String>, Query, description = "csv, the default, or jsonl"),
))]
pub async fn get_runs_run_review_changes(call: Call, Path(run): Path<i64>) -> ApiResult<Response> {
    let file = call.handle(move |handlers, options| handlers.review_changes(run, options)).await?;
    Ok(send_file(call, file))
}

/// Submits what a run has held
#[utoipa::path(post, path = "/api/runs/{run}/approve", responses((status = ACCEPTED, body = RunView)), params(
    ("key" = Option<Vec<String>>, Query, description = KEYS),
))]
pub async fn post_runs_run_approve(call: Call, Path(run): Path<i64>, request: Request) -> ApiResult<Response> {
    let call = call.with_form(request).await?;
    accept(call, move |handlers, options| handlers.approve(run, options)).await
}

/// Drops what a run has held, and answers with its review
#[utoipa::path(post, path = "/api/runs/{run}/discard", responses((status = OK, body = Object)), params(
    ("key" = Option<Vec<String>>, Query, description = KEYS),
))]
pub async fn post_runs_run_discard(call: Call, Path(run): Path<i64>, request: Request) -> ApiResult<Json<Review>> {
    let call = call.with_form(request).await?;
    call.handle(move |handlers, options| handlers.discard(run, options)).await.map(Json)
}
