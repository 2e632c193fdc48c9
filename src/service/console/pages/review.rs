//! What waits for review, and the decisions about it.

use axum::extract::{Path, Request};
use axum::response::{Redirect, Response};
use serde_json::json;

use super::runs::preview;
use crate::ledger::RunId;
use crate::service::console::decimals::align_decimals;
use crate::service::console::session::ConsoleSession;
use crate::service::handlers::{ApiError, Options};
use crate::service::http::send_file;

pub async fn list(session: ConsoleSession) -> Response {
    session.page("reviews", |handlers, _| Ok(json!({"waiting": handlers.waiting()?}))).await
}

pub async fn review(session: ConsoleSession, Path(run): Path<RunId>) -> Response {
    let page = session.page("review", move |handlers, mut options| {
        let is_late = options.flag("late")?;
        let view = handlers.run(run)?;
        let mut held = json!(handlers.held(run, options)?);
        align_decimals(&mut held["records"], &handlers.decimal_fields(&view.summary.report.pipeline));
        let preview = preview(handlers, run, Options::default().with("limit", "10"))?;
        Ok(json!({"run": view, "held": held, "preview": preview, "is_late": is_late}))
    });
    page.await
}

pub async fn changes_file(session: ConsoleSession, Path(run): Path<RunId>) -> Response {
    let file = session.call.handle(move |handlers, options| handlers.review_changes(run, options)).await;
    session.respond(file.map(|file| send_file(session.call.clone(), file)))
}

/// The button says whether to `approve` or `discard`, and whether `all` or the `chosen` records.
pub async fn decide(mut session: ConsoleSession, Path(run): Path<RunId>, request: Request) -> Response {
    let decide = session.handle_form(request, move |handlers, mut options| {
        let approval = options.text("approve");
        match approval.as_deref().or(options.text("discard").as_deref()) {
            Some("all") => _ = options.all("number"),
            Some(_) if options.given.iter().any(|(name, _)| name == "number") => {}
            _ => return Err(ApiError::bad_request("no record is chosen; tick those that are meant")),
        }
        let decided = match approval {
            Some(_) => handlers.approve(run, options).map(|approval| format!("/runs/{approval}")),
            None => handlers.discard(run, options).map(|_| format!("/runs/{run}/review")),
        };
        let url = decided
            .or_else(|error| if error.is_conflict() { Ok(format!("/runs/{run}/review?late")) } else { Err(error) })?;
        Ok(Redirect::to(&url))
    });
    let redirect = decide.await;
    session.respond(redirect)
}
