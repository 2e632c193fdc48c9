//! The console: pages rendered on the server, from the answers that the API gives too.

mod pages;
mod render;
mod session;

use std::sync::Arc;

use axum::Router;
use axum::http::header;
use axum::routing::{get, post};

use super::AppState;
use super::handlers::ApiError;
use session::ConsoleSession;

const FILES: [(&str, &str, &str); 3] = [
    ("/static/console.css", "text/css; charset=utf-8", include_str!("static/console.css")),
    ("/static/console.js", "text/javascript; charset=utf-8", include_str!("static/console.js")),
    ("/static/icon.svg", "image/svg+xml", include_str!("static/icon.svg")),
];

pub fn router() -> Router<Arc<AppState>> {
    let router = Router::new()
        .route("/", get(pages::import))
        .route("/sign-in", get(session::sign_in_page).post(session::sign_in))
        .route("/sign-out", post(session::sign_out))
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
        .fallback(|session: ConsoleSession| async move { session.failed(&ApiError::unknown("there is no such page")) });
    FILES.into_iter().fold(router, |router, (path, kind, text)| {
        router.route(
            path,
            get(move || async move { ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-cache")], text) }),
        )
    })
}
