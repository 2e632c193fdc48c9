//! Each page's data, and what its forms do.

use axum::extract::{Path, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::render::{indent_json, segment};
use super::session::ConsoleSession;
use crate::engine::history::Event;
use crate::ledger::RunId;
use crate::ledger::entries::EntryStatus;
use crate::model::Status;
use crate::parser::guard_formula;
use crate::service::access::Role;
use crate::service::handlers::{ApiError, ApiResult, Correction, Handlers, Options};
use crate::service::http::{attachment, download, receive_files};

/// How many of a key's slashes are tried as the start of its last part.
const MAX_KEY_SPLITS: usize = 8;

enum Corrected {
    Stored(Redirect),
    /// The context of the entry's page, with the data as it was typed.
    Refused(Json),
}

pub async fn import(session: ConsoleSession) -> Response {
    if session.call.caller.role == Role::Viewer {
        return Redirect::to("/runs").into_response();
    }
    session.page("import", |handlers, _| Ok(json!({"pipelines": handlers.pipelines()}))).await
}

/// An upload is always previewed first.
pub async fn upload(mut session: ConsoleSession, request: Request) -> Response {
    let submit = async {
        let uploads = receive_files(&mut session.call, request).await?;
        session.check_csrf_token()?;
        session.call.handle(|handlers, options| handlers.import(options.with("dry_run", "true"), uploads)).await
    };
    let run = submit.await;
    session.redirect_to_run(run)
}

pub async fn export(mut session: ConsoleSession, request: Request) -> Response {
    let run = session.handle_form(request, |handlers, options| handlers.export(options)).await;
    session.redirect_to_run(run)
}

pub async fn runs(session: ConsoleSession) -> Response {
    let page = session.page("runs", |handlers, options| {
        Ok(json!({"page": handlers.runs(options)?, "pipelines": handlers.pipelines()}))
    });
    page.await
}

pub async fn run(session: ConsoleSession, Path(run): Path<RunId>) -> Response {
    let page = session.page("run", move |handlers, options| {
        let view = handlers.run(run)?;
        let report = &view.summary.report;
        let pipeline = if report.status == Status::Running { handlers.pipeline(&report.pipeline).ok() } else { None };
        let passes = pipeline.map(|pipeline| pipeline.summary.passes);
        let problems = handlers.problems(run, options)?;
        Ok(json!({"run": view, "page": problems, "changes": handlers.changes(run)?, "passes": passes}))
    });
    page.await
}

pub async fn act_on_run(mut session: ConsoleSession, path: Path<(RunId, String)>, request: Request) -> Response {
    let Path((run, action)) = path;
    let act = session.handle_form(request, move |handlers, mut options| match action.as_str() {
        "cancel" => handlers.cancel(run, options),
        "resume" => handlers.resume(run, options),
        "undo" => handlers.undo(run, options.with("dry_run", "true")),
        "confirm" if handlers.find_run(run)?.report.counts.pruned != 0 && !options.flag("is_sure")? => {
            Err(ApiError::bad_request("a full sync deletes records; tick the box if that is meant"))
        }
        "confirm" => handlers.confirm(run, options),
        _ => Err(ApiError::not_found("there is no such action")),
    });
    let next_run = act.await;
    session.redirect_to_run(next_run)
}

pub async fn file(session: ConsoleSession, Path((run, file)): Path<(RunId, String)>) -> Response {
    session.respond(download(session.call.clone(), run, file).await)
}

pub async fn pipelines(session: ConsoleSession) -> Response {
    session.page("pipelines", |handlers, _| Ok(json!({"pipelines": handlers.pipelines()}))).await
}

pub async fn pipeline(session: ConsoleSession, Path(name): Path<String>) -> Response {
    session.page("pipeline", move |handlers, _| Ok(json!({"pipeline": handlers.pipeline(&name)?}))).await
}

pub async fn empty_csv(session: ConsoleSession, Path(name): Path<String>) -> Response {
    let file = session.call.handle(move |handlers, _| {
        let headings = handlers.pipeline(&name)?.headings;
        let headings = headings.ok_or_else(|| ApiError::not_found(format!("{name} reads no CSV")))?;
        // The byte order mark tells Excel the encoding. Writing to memory cannot fail.
        let mut writer = csv::Writer::from_writer("\u{feff}".as_bytes().to_vec());
        let _ = writer.write_record(headings.iter().map(|heading| guard_formula(heading).into_owned()));
        Ok((attachment(&format!("{name}.csv")), writer.into_inner().unwrap_or_default()))
    });
    session.respond(file.await)
}

pub async fn queue(session: ConsoleSession) -> Response {
    session.page("queue", |handlers, _| Ok(json!({"queue": handlers.queue()?, "locks": handlers.locks()?}))).await
}

pub async fn entries(mut session: ConsoleSession) -> Response {
    let given = &mut session.call.options.given;
    if given.iter().all(|(name, _)| name != "status") {
        given.push(("status".into(), EntryStatus::Error.to_string()));
    }
    let page = session.page("entries", |handlers, options| {
        Ok(json!({"page": handlers.entries(options)?, "pipelines": handlers.pipelines()}))
    });
    page.await
}

pub async fn entry(session: ConsoleSession) -> Response {
    let page = session.page("entry", |handlers, mut options| {
        let id = options.required("id")?;
        let entry = handlers.entry(&id, options)?;
        Ok(json!({"data": indent_json(entry.data.get()), "entry": entry}))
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
        Ok(data) => store(Correction { mode, data: Some(data) }, EntryStatus::Initial),
        Err(error) => Err(ApiError::bad_request(format!("the data is not JSON: {error}"))),
    };
    Ok(match result {
        Ok(entry) => {
            Corrected::Stored(Redirect::to(&format!("/entry?unit={}&id={}", segment(&entry.unit), segment(&id))))
        }
        Err(error) => {
            let entry = handlers.entry(&id, options)?;
            let is_outdated = error.status == StatusCode::CONFLICT;
            Corrected::Refused(
                json!({"data": typed, "entry": entry, "refusal": error.message, "is_outdated": is_outdated}),
            )
        }
    })
}

pub async fn history(session: ConsoleSession) -> Response {
    let page = session.page("history", |handlers, mut options| {
        let key = options.text("key");
        let events = key.map(|key| search_history(handlers, &options, &key)).transpose()?;
        Ok(json!({"events": events, "pipelines": handlers.pipelines()}))
    });
    page.await
}

/// A key is typed as reports show it, with `/` between its parts. Its last part may hold one too.
fn search_history(handlers: Handlers<'_>, options: &Options, key: &str) -> ApiResult<Vec<Event>> {
    let splits = key.rmatch_indices('/').map(|(slash, _)| slash + 1).take(MAX_KEY_SPLITS);
    for split in [0].into_iter().chain(splits) {
        let (leading, last) = key.split_at(split);
        let parts = leading.split_terminator('/').chain([last]);
        let events = handlers.history(parts.fold(options.clone(), |options, part| options.with("key", part.trim())))?;
        if !events.is_empty() {
            return Ok(events);
        }
    }
    Ok(Vec::new())
}
