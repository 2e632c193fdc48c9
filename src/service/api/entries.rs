//! The routes of entries.

use axum::Json;
use axum::extract::{Path, Request};
use axum::http::StatusCode;

use super::params::{CURSOR, KEY, Limit, PIPELINE, Unit};
use crate::ledger::entries::EntryStatus;
use crate::service::handlers::{ApiError, ApiResult, Correction, EntryPage, EntryPost, EntryView, Receipt, schema};
use crate::service::http::{Call, read_body};

type EntryResponse = ApiResult<Json<EntryView>>;

/// Lists entries, the oldest first
#[utoipa::path(get, path = "/api/entries", responses((status = OK, body = EntryPage)), params(
    ("status" = Option<schema::EntryStatus>, Query, description = "Only those with this status"),
    ("type" = Option<String>, Query, description = PIPELINE),
    ("key" = Option<String>, Query, description = KEY),
    ("day" = Option<String>, Query, format = Date, description = "Only those that were applied or failed on this day, in UTC"),
    ("after" = Option<String>, Query, description = CURSOR),
    Unit, Limit,
))]
pub async fn get_entries(call: Call) -> ApiResult<Json<EntryPage>> {
    call.handle(|handlers, options| handlers.entries(options)).await.map(Json)
}

/// Stores one entry or many: all, or none
#[utoipa::path(post, path = "/api/entries", params(Unit), request_body = EntryPost,
    responses((status = ACCEPTED, body = Receipt)))]
pub async fn post_entries(call: Call, request: Request) -> ApiResult<(StatusCode, Json<Receipt>)> {
    let body = read_body(&call, request).await?;
    let receipt = call.handle(move |handlers, options| handlers.post_entries(&body, options)).await?;
    Ok((StatusCode::ACCEPTED, Json(receipt)))
}

/// One entry
#[utoipa::path(get, path = "/api/entries/{id}", params(Unit), responses((status = OK, body = EntryView)))]
pub async fn get_entries_id(call: Call, Path(id): Path<String>) -> EntryResponse {
    call.handle(move |handlers, options| handlers.entry(&id, options)).await.map(Json)
}

/// Corrects an entry in error
#[utoipa::path(put, path = "/api/entries/{id}", params(Unit), request_body = Option<Correction>,
    responses((status = OK, body = EntryView)))]
pub async fn put_entries_id(call: Call, Path(id): Path<String>, request: Request) -> EntryResponse {
    correct(call, id, request, EntryStatus::Error).await
}

/// Retries an entry in error, perhaps corrected
#[utoipa::path(post, path = "/api/entries/{id}/retry", request_body = Option<Correction>,
    responses((status = OK, body = EntryView)), params(
    Unit,
    ("overwrite_newer" = Option<bool>, Query, description = "Applies it though a newer entry of its key has been applied"),
))]
pub async fn post_entries_id_retry(call: Call, Path(id): Path<String>, request: Request) -> EntryResponse {
    correct(call, id, request, EntryStatus::Initial).await
}

/// Gives up an entry in error
#[utoipa::path(post, path = "/api/entries/{id}/discard", params(Unit), responses((status = OK, body = EntryView)))]
pub async fn post_entries_id_discard(call: Call, Path(id): Path<String>, request: Request) -> EntryResponse {
    correct(call, id, request, EntryStatus::Discarded).await
}

async fn correct(call: Call, id: String, request: Request, status: EntryStatus) -> EntryResponse {
    let body = read_body(&call, request).await?;
    let json: &[u8] = if body.trim_ascii().is_empty() { b"{}" } else { &body };
    let correction = serde_json::from_slice(json)
        .map_err(|error| ApiError::bad_request(format!("{error}; send a JSON object with `data`, `mode` or both")))?;
    call.handle(move |handlers, options| handlers.correct_entry(&id, options, correction, status)).await.map(Json)
}
