//! The console: pages rendered on the server, from the answers that the API gives too.

mod advice;
mod command;
mod decimals;
mod pages;
mod render;
mod security;
mod session;
mod sign_in;

use std::sync::Arc;

use axum::Router;
use axum::http::header;
use axum::routing::{get, post};

use super::AppState;
use super::handlers::ApiError;
use pages::{entries, feeds, history, import, pipelines, review, runs};
use session::ConsoleSession;

/// Each with its path and its content type.
const STATIC_FILES: [(&str, &str, &str); 3] = [
    ("/static/console.css", "text/css; charset=utf-8", include_str!("static/console.css")),
    ("/static/console.js", "text/javascript; charset=utf-8", include_str!("static/console.js")),
    ("/static/icon.svg", "image/svg+xml", include_str!("static/icon.svg")),
];

pub fn router() -> Router<Arc<AppState>> {
    let mut router = Router::new()
        .route("/", get(import::form))
        .route("/sign-in", get(sign_in::page).post(sign_in::sign_in))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/runs", get(runs::list).post(import::upload))
        .route("/runs/{run}", get(runs::run))
        .route("/runs/{run}/changes", get(runs::changes))
        .route("/runs/{run}/options", get(import::options).post(import::retry))
        .route("/runs/{run}/review", get(review::review).post(review::decide))
        .route("/runs/{run}/review/changes", get(review::changes_file))
        .route("/runs/{run}/{action}", post(runs::act))
        .route("/runs/{run}/files/{file}", get(runs::file))
        .route("/review", get(review::list))
        .route("/feeds", get(feeds::list))
        .route("/feeds/{name}/run", post(feeds::start))
        .route("/exports", post(pipelines::export))
        .route("/pipelines", get(pipelines::list))
        .route("/pipelines/{name}", get(pipelines::pipeline))
        .route("/pipelines/{name}/empty.csv", get(pipelines::empty_csv))
        .route("/queue", get(runs::queue))
        .route("/entries", get(entries::list))
        .route("/entry", get(entries::entry).post(entries::correct_entry))
        .route("/history", get(history::history))
        .fallback(async |session: ConsoleSession| session.render_error(&ApiError::not_found("there is no such page")));
    for (path, content_type, text) in STATIC_FILES {
        let headers = [(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "no-cache")];
        router = router.route(path, get((headers, text)));
    }
    router
}
