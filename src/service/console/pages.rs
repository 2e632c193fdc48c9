//! Each page's data, and what its forms do.

use axum::extract::{Path, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::render::segment;
use super::visit::Visit;
use crate::ledger::RunId;
use crate::ledger::entries::EntryStatus;
use crate::parser::guard_formula;
use crate::service::Role;
use crate::service::http::{attachment, download, receive};
use crate::service::office::{Answer, Correction, Failure, Options};

pub async fn import(visit: Visit) -> Response {
    if visit.call.caller.role == Role::Viewer {
        return Redirect::to("/runs").into_response();
    }
    visit.page("import", |office, _| Ok(json!({"pipelines": office.pipelines()}))).await
}

/// An upload is always previewed first.
pub async fn upload(mut visit: Visit, request: Request) -> Response {
    let run = async {
        let uploads = receive(&mut visit.call, request).await?;
        visit.check_proof()?;
        visit.call.options.given.push(("dry_run".into(), "true".into()));
        visit.call.ask(|office, options| office.import(options, uploads)).await
    };
    let run = run.await;
    visit.follow(run)
}

pub async fn export(mut visit: Visit, request: Request) -> Response {
    let run = async {
        visit.read_form(request).await?;
        visit.call.ask(|office, options| office.export(options)).await
    }
    .await;
    visit.follow(run)
}

pub async fn runs(visit: Visit) -> Response {
    visit
        .page("runs", |office, options| Ok(json!({"page": office.runs(options)?, "pipelines": office.pipelines()})))
        .await
}

pub async fn run(visit: Visit, Path(run): Path<RunId>) -> Response {
    let page = visit.page("run", move |office, options| {
        let report = office.run(run)?;
        let passes = report["pipeline"].as_str().filter(|_| report["status"] == "running").and_then(|name| office.pipeline(name).ok());
        Ok(json!({"run": report, "page": office.problems(run, options)?, "changes": office.changes(run)?, "passes": passes.map(|pipeline| pipeline["passes"].clone())}))
    });
    page.await
}

pub async fn act_on_run(mut visit: Visit, Path((run, action)): Path<(RunId, String)>, request: Request) -> Response {
    let next = async {
        visit.read_form(request).await?;
        let asked = visit.call.ask(move |office, mut options| match action.as_str() {
            "cancel" => office.cancel(run, options),
            "resume" => office.resume(run, options),
            "undo" => {
                options.given.push(("dry_run".into(), "true".into()));
                office.undo(run, options)
            }
            "confirm" if office.run(run)?["pruned"] != 0 && !options.flag("is_sure")? => {
                Err(Failure::wrong("a full sync deletes records; tick the box if that is meant"))
            }
            "confirm" => office.confirm(run, options),
            _ => Err(Failure::unknown("there is no such action")),
        });
        asked.await
    };
    let next = next.await;
    visit.follow(next)
}

pub async fn file(visit: Visit, Path((run, file)): Path<(RunId, String)>) -> Response {
    download(visit.call.clone(), run, file).await.unwrap_or_else(|failure| visit.failed(&failure))
}

pub async fn pipelines(visit: Visit) -> Response {
    visit.page("pipelines", |office, _| Ok(json!({"pipelines": office.pipelines()}))).await
}

pub async fn pipeline(visit: Visit, Path(name): Path<String>) -> Response {
    visit.page("pipeline", move |office, _| Ok(json!({"pipeline": office.pipeline(&name)?}))).await
}

pub async fn empty_csv(visit: Visit, Path(name): Path<String>) -> Response {
    let file = visit.call.ask(move |office, _| {
        let pipeline = office.pipeline(&name)?;
        let headings =
            pipeline["headings"].as_array().ok_or_else(|| Failure::unknown(format!("{name} reads no CSV")))?;
        // The byte order mark tells Excel the encoding.
        let mut writer = csv::Writer::from_writer("\u{feff}".as_bytes().to_vec());
        let written = writer
            .write_record(headings.iter().filter_map(Json::as_str).map(|heading| guard_formula(heading).into_owned()));
        let bytes = written.ok().and_then(|()| writer.into_inner().ok()).unwrap_or_default();
        Ok((attachment(&format!("{name}.csv")), bytes))
    });
    file.await.map_or_else(|failure| visit.failed(&failure), IntoResponse::into_response)
}

pub async fn queue(visit: Visit) -> Response {
    visit.page("queue", |office, _| Ok(json!({"queue": office.queue()?, "locks": office.locks()?}))).await
}

pub async fn entries(mut visit: Visit) -> Response {
    let given = &mut visit.call.options.given;
    given.extend(
        given.iter().all(|(name, _)| name != "status").then(|| ("status".into(), EntryStatus::Error.to_string())),
    );
    visit
        .page("entries", |office, options| {
            Ok(json!({"page": office.entries(options)?, "pipelines": office.pipelines()}))
        })
        .await
}

pub async fn entry(visit: Visit) -> Response {
    visit.page("entry", |office, mut options| entry_page(office, &options.required("id")?, options)).await
}

fn entry_page(office: crate::service::office::Office<'_>, id: &str, options: Options) -> Answer {
    let entry = office.entry(id, options)?;
    Ok(json!({"data": indented(entry.data.get()), "entry": entry}))
}

/// A correction that is refused comes back as it was typed.
pub async fn correct_entry(mut visit: Visit, request: Request) -> Response {
    if let Err(failure) = visit.read_form(request).await {
        return visit.failed(&failure);
    }
    let outcome = visit.call.ask(|office, mut options| {
        let (id, mode, data, discards) = (
            options.required("id")?,
            options.text("mode"),
            options.text("data").unwrap_or_default(),
            options.flag("discard")?,
        );
        let parsed = || {
            RawValue::from_string(data.clone())
                .map_err(|error| Failure::wrong(format!("the data is not JSON: {error}")))
        };
        let corrected = match discards {
            true => office.correct_entry(&id, options.clone(), Correction::default(), EntryStatus::Discarded),
            false => parsed().and_then(|data| {
                office.correct_entry(&id, options.clone(), Correction { mode, data: Some(data) }, EntryStatus::Initial)
            }),
        };
        let mut page = entry_page(office, &id, options)?;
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
        Ok(Err(page)) => visit.show(StatusCode::UNPROCESSABLE_ENTITY, "entry", page),
        Err(failure) => visit.failed(&failure),
    }
}

/// A key is typed as reports show it, with `/` between its parts. A part may hold one too.
pub async fn history(visit: Visit) -> Response {
    let page = visit.page("history", |office, mut options| {
        let mut events = Json::Null;
        if let Some(key) = options.text("key") {
            let starts = key.match_indices('/').map(|(slash, _)| slash + 1).rev().take(8);
            for start in [0].into_iter().chain(starts) {
                let (mut own, parts) = (options.clone(), key[..start].split_terminator('/').chain([&key[start..]]));
                own.given.extend(parts.map(|part| ("key".into(), part.trim().into())));
                events = office.history(own)?;
                if events != json!([]) {
                    break;
                }
            }
        }
        Ok(json!({"events": events, "pipelines": office.pipelines()}))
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
