//! The routes of feeds.

use axum::Json;
use axum::extract::{Path, Request};
use axum::http::StatusCode;

use super::params::Unit;
use crate::engine::feed::FeedView;
use crate::service::handlers::ApiResult;
use crate::service::http::Call;

/// Lists the feeds, with their last result and next time
#[utoipa::path(get, path = "/api/feeds", responses((status = OK, body = Vec<Object>)), params(Unit))]
pub async fn get_feeds(call: Call) -> ApiResult<Json<Vec<FeedView>>> {
    call.handle(|handlers, options| handlers.feeds(options)).await.map(Json)
}

/// Asks a worker to run a feed
#[utoipa::path(post, path = "/api/feeds/{name}/run", responses((status = ACCEPTED, body = Object)))]
pub async fn post_feeds_name_run(
    call: Call,
    Path(name): Path<String>,
    request: Request,
) -> ApiResult<(StatusCode, Json<FeedView>)> {
    let call = call.with_form(request).await?;
    let view = call.handle(move |handlers, options| handlers.start_feed(&name, options)).await?;
    Ok((StatusCode::ACCEPTED, Json(view)))
}
