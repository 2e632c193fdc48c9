//! The console: pages rendered on the server, from the answers that the API gives too.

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
use session::ConsoleSession;

/// Each with its path and its content type.
const STATIC_FILES: [(&str, &str, &str); 3] = [
    ("/static/console.css", "text/css; charset=utf-8", include_str!("static/console.css")),
    ("/static/console.js", "text/javascript; charset=utf-8", include_str!("static/console.js")),
    ("/static/icon.svg", "image/svg+xml", include_str!("static/icon.svg")),
];

pub fn router() -> Router<Arc<AppState>> {
    let mut router = Router::new()
        .route("/", get(pages::import))
        .route("/sign-in", get(sign_in::page).post(sign_in::sign_in))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/runs", get(pages::runs).post(pages::upload))
        .route("/runs/{run}", get(pages::run))
        .route("/runs/{run}/{action}", post(pages::act_on_run))
        .route("/runs/{run}/files/{file}", get(pages::file))
        .route("/exports", post(pages::export))
        .route("/pipelines", get(pages::pipelines))
        .route("/pipelines/{name}", get(pages::pipeline))
        .route("/pipelines/{name}/empty.csv", get(pages::empty_csv))
        .route("/queue", get(pages::queue))
        .route("/entries", get(pages::entries))
        .route("/entry", get(pages::entry).post(pages::correct_entry))
        .route("/history", get(pages::history))
        .fallback(async |session: ConsoleSession| session.render_error(&ApiError::not_found("there is no such page")));
    for (path, content_type, text) in STATIC_FILES {
        let headers = [(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "no-cache")];
        router = router.route(path, get((headers, text)));
    }
    router
}
