//! Feeds.

use axum::extract::{Path, Request};
use axum::response::{Redirect, Response};
use serde_json::json;

use crate::service::console::session::ConsoleSession;

pub async fn list(session: ConsoleSession) -> Response {
    session.page("feeds", |handlers, options| Ok(json!({"feeds": handlers.feeds(options)?}))).await
}

pub async fn start(mut session: ConsoleSession, Path(name): Path<String>, request: Request) -> Response {
    let started = session.handle_form(request, move |handlers, options| handlers.start_feed(&name, options)).await;
    session.respond(started.map(|_| Redirect::to("/feeds")))
}
