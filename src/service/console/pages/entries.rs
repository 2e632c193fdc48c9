//! Entries, and their correction.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use crate::common::Keyword;
use crate::ledger::entries::EntryStatus;
use crate::service::console::render::{indent_json, segment};
use crate::service::console::session::ConsoleSession;
use crate::service::handlers::{ApiError, ApiResult, Correction, Handlers, Options};

enum Corrected {
    Stored(Redirect),
    /// The context of the entry's page, with all that was typed.
    Refused(Json),
}

pub async fn list(mut session: ConsoleSession) -> Response {
    let given = &mut session.call.options.given;
    if given.iter().all(|(name, _)| name != "status") {
        given.push(("status".into(), EntryStatus::Error.to_string()));
    }
    let page = session.page("entries", |handlers, options| {
        Ok(json!({"page": handlers.entries(options)?, "pipelines": handlers.pipeline_names()}))
    });
    page.await
}

pub async fn entry(session: ConsoleSession) -> Response {
    let page = session.page("entry", |handlers, mut options| {
        let id = options.required("id")?;
        let is_late = options.flag("late")?;
        let entry = handlers.entry(&id, options)?;
        Ok(json!({"data": indent_json(entry.data.get()), "entry": entry, "is_late": is_late}))
    });
    page.await
}

pub async fn correct_entry(mut session: ConsoleSession, request: Request) -> Response {
    match session.handle_form(request, correct).await {
        Ok(Corrected::Stored(redirect)) => redirect.into_response(),
        Ok(Corrected::Refused(context)) => session.render(StatusCode::UNPROCESSABLE_ENTITY, "entry", context),
        Err(error) => session.render_error(&error),
    }
}

fn correct(handlers: Handlers<'_>, mut options: Options) -> ApiResult<Corrected> {
    let id = options.required("id")?;
    let mode = options.text("mode");
    let typed = options.text("data").unwrap_or_default();
    let discards = options.flag("discard")?;
    let overwrites_newer = options.flag("overwrite_newer")? && !discards;
    let retry_options =
        if overwrites_newer { options.clone().with("overwrite_newer", "true") } else { options.clone() };
    let store = |correction, status| handlers.correct_entry(&id, retry_options.clone(), correction, status);
    let result = match RawValue::from_string(typed.clone()) {
        _ if discards => store(Correction::default(), EntryStatus::Discarded),
        Ok(data) => store(Correction { mode: mode.clone(), data: Some(data) }, EntryStatus::Initial),
        Err(error) => Err(ApiError::bad_request(format!("the data is not JSON: {error}"))),
    };
    let entry = handlers.entry(&id, options)?;
    let url = format!("/entry?unit={}&id={}", segment(&entry.unit), segment(&id));
    Ok(match result {
        Ok(_) => Corrected::Stored(Redirect::to(&url)),
        // A second click, or one in an older tab.
        Err(_) if entry.status != EntryStatus::Error.as_str() => {
            Corrected::Stored(Redirect::to(&format!("{url}&late")))
        }
        Err(error) => Corrected::Refused(json!({
            "data": typed, "mode": mode, "entry": entry, "refusal": error.message,
            "is_outdated": error.is_conflict() || overwrites_newer, "overwrites_newer": overwrites_newer,
        })),
    })
}
