//! Each page's data, and what its forms do.

use axum::extract::{Path, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::render::segment;
use super::session::ConsoleSession;
use crate::ledger::RunId;
use crate::ledger::entries::EntryStatus;
use crate::model::Status;
use crate::parser::guard_formula;
use crate::service::Role;
use crate::service::handlers::{ApiError, ApiResult, Correction, Options};
use crate::service::http::{attachment, download, receive};

pub async fn import(session: ConsoleSession) -> Response {
    if session.call.caller.role == Role::Viewer {
        return Redirect::to("/runs").into_response();
    }
    session.page("import", |handlers, _| Ok(json!({"pipelines": handlers.pipelines()}))).await
}

/// An upload is always previewed first.
pub async fn upload(mut session: ConsoleSession, request: Request) -> Response {
    let run = async {
        let uploads = receive(&mut session.call, request).await?;
        session.check_proof()?;
        session.call.options.given.push(("dry_run".into(), "true".into()));
        session.call.ask(|handlers, options| handlers.import(options, uploads)).await
    };
    let run = run.await;
    session.follow(run)
}

pub async fn export(mut session: ConsoleSession, request: Request) -> Response {
    let run = async {
        session.read_form(request).await?;
        session.call.ask(|handlers, options| handlers.export(options)).await
    }
    .await;
    session.follow(run)
}

pub async fn runs(session: ConsoleSession) -> Response {
    session
        .page("runs", |handlers, options| {
            Ok(json!({"page": handlers.runs(options)?, "pipelines": handlers.pipelines()}))
        })
        .await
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

pub async fn act_on_run(
    mut session: ConsoleSession,
    Path((run, action)): Path<(RunId, String)>,
    request: Request,
) -> Response {
    let next = async {
        session.read_form(request).await?;
        let asked = session.call.ask(move |handlers, mut options| match action.as_str() {
            "cancel" => handlers.cancel(run, options),
            "resume" => handlers.resume(run, options),
            "undo" => {
                options.given.push(("dry_run".into(), "true".into()));
                handlers.undo(run, options)
            }
            "confirm" if handlers.find_run(run)?.report.counts.pruned != 0 && !options.flag("is_sure")? => {
                Err(ApiError::wrong("a full sync deletes records; tick the box if that is meant"))
            }
            "confirm" => handlers.confirm(run, options),
            _ => Err(ApiError::unknown("there is no such action")),
        });
        asked.await
    };
    let next = next.await;
    session.follow(next)
}

pub async fn file(session: ConsoleSession, Path((run, file)): Path<(RunId, String)>) -> Response {
    download(session.call.clone(), run, file).await.unwrap_or_else(|failure| session.failed(&failure))
}

pub async fn pipelines(session: ConsoleSession) -> Response {
    session.page("pipelines", |handlers, _| Ok(json!({"pipelines": handlers.pipelines()}))).await
}

pub async fn pipeline(session: ConsoleSession, Path(name): Path<String>) -> Response {
    session.page("pipeline", move |handlers, _| Ok(json!({"pipeline": handlers.pipeline(&name)?}))).await
}

pub async fn empty_csv(session: ConsoleSession, Path(name): Path<String>) -> Response {
    let file = session.call.ask(move |handlers, _| {
        let pipeline = handlers.pipeline(&name)?;
        let headings = pipeline.headings.ok_or_else(|| ApiError::unknown(format!("{name} reads no CSV")))?;
        // The byte order mark tells Excel the encoding.
        let mut writer = csv::Writer::from_writer("\u{feff}".as_bytes().to_vec());
        let written = writer.write_record(headings.iter().map(|heading| guard_formula(heading).into_owned()));
        let bytes = written.ok().and_then(|()| writer.into_inner().ok()).unwrap_or_default();
        Ok((attachment(&format!("{name}.csv")), bytes))
    });
    file.await.map_or_else(|failure| session.failed(&failure), IntoResponse::into_response)
}

pub async fn queue(session: ConsoleSession) -> Response {
    session.page("queue", |handlers, _| Ok(json!({"queue": handlers.queue()?, "locks": handlers.locks()?}))).await
}

pub async fn entries(mut session: ConsoleSession) -> Response {
    let given = &mut session.call.options.given;
    given.extend(
        given.iter().all(|(name, _)| name != "status").then(|| ("status".into(), EntryStatus::Error.to_string())),
    );
    session
        .page("entries", |handlers, options| {
            Ok(json!({"page": handlers.entries(options)?, "pipelines": handlers.pipelines()}))
        })
        .await
}

pub async fn entry(session: ConsoleSession) -> Response {
    session.page("entry", |handlers, mut options| entry_page(handlers, &options.required("id")?, options)).await
}

fn entry_page(handlers: crate::service::handlers::Handlers<'_>, id: &str, options: Options) -> ApiResult<Json> {
    let entry = handlers.entry(id, options)?;
    Ok(json!({"data": indented(entry.data.get()), "entry": entry}))
}

/// A correction that is refused comes back as it was typed.
pub async fn correct_entry(mut session: ConsoleSession, request: Request) -> Response {
    if let Err(failure) = session.read_form(request).await {
        return session.failed(&failure);
    }
    let outcome = session.call.ask(|handlers, mut options| {
        let (id, mode, data, discards) = (
            options.required("id")?,
            options.text("mode"),
            options.text("data").unwrap_or_default(),
            options.flag("discard")?,
        );
        let parsed = || {
            RawValue::from_string(data.clone())
                .map_err(|error| ApiError::wrong(format!("the data is not JSON: {error}")))
        };
        let corrected = match discards {
            true => handlers.correct_entry(&id, options.clone(), Correction::default(), EntryStatus::Discarded),
            false => parsed().and_then(|data| {
                handlers.correct_entry(
                    &id,
                    options.clone(),
                    Correction { mode, data: Some(data) },
                    EntryStatus::Initial,
                )
            }),
        };
        let mut page = entry_page(handlers, &id, options)?;
        Ok(match corrected {
            Ok(_) => Ok(format!(
                "/entry?unit={}&id={}",
                segment(page["entry"]["unit"].as_str().unwrap_or_default()),
                segment(&id)
            )),
            Err(failure) => {
                (page["data"], page["refusal"]) = (data.into(), failure.message.into());
                Err(page)
            }
        })
    });
    match outcome.await {
        Ok(Ok(place)) => Redirect::to(&place).into_response(),
        Ok(Err(page)) => session.show(StatusCode::UNPROCESSABLE_ENTITY, "entry", page),
        Err(failure) => session.failed(&failure),
    }
}

/// A key is typed as reports show it, with `/` between its parts. A part may hold one too.
pub async fn history(session: ConsoleSession) -> Response {
    let page = session.page("history", |handlers, mut options| {
        let mut events = Json::Null;
        if let Some(key) = options.text("key") {
            let starts = key.match_indices('/').map(|(slash, _)| slash + 1).rev().take(8);
            for start in [0].into_iter().chain(starts) {
                let (mut own, parts) = (options.clone(), key[..start].split_terminator('/').chain([&key[start..]]));
                own.given.extend(parts.map(|part| ("key".into(), part.trim().into())));
                events = json!(handlers.history(own)?);
                if events != json!([]) {
                    break;
                }
            }
        }
        Ok(json!({"events": events, "pipelines": handlers.pipelines()}))
    });
    page.await
}

/// Indents JSON without reading its numbers, which would round them.
fn indented(json: &str) -> String {
    let (mut text, mut depth, mut is_quoted, mut is_escaped) = (String::new(), 0_usize, false, false);
    let line = |depth: usize| format!("\n{}", "  ".repeat(depth));
    for character in json.chars() {
        match character {
            _ if is_quoted || character == '"' => {
                is_quoted ^= character == '"' && !is_escaped;
                is_escaped = character == '\\' && !is_escaped;
                text.push(character);
            }
            '{' | '[' | ',' => {
                depth += usize::from(character != ',');
                text += &format!("{character}{}", line(depth));
            }
            '}' | ']' => {
                depth = depth.saturating_sub(1);
                text += &format!("{}{character}", line(depth));
            }
            ':' => text += ": ",
            _ => text.extend((!character.is_whitespace()).then_some(character)),
        }
    }
    text
}
