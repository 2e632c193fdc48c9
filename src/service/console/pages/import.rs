//! Uploading a file, and trying it again with other options.

use axum::extract::{Path, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::{Value as Json, json};

use crate::ledger::RunId;
use crate::service::access::Role;
use crate::service::console::command::command_line;
use crate::service::console::session::ConsoleSession;
use crate::service::handlers::{ApiError, ApiResult, Handlers, Options, RENAME_PREFIX};
use crate::service::http::receive_files;

enum Retried {
    Submitted(RunId),
    /// The context of the page of options, with all that was chosen.
    Shown(StatusCode, Json),
}

pub async fn form(session: ConsoleSession) -> Response {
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

/// Starts from the run's own options. A link may name another `pipeline`, or what to `use`.
pub async fn options(session: ConsoleSession, Path(run): Path<RunId>) -> Response {
    let page = session.page("options", move |handlers, mut query| {
        if handlers.caller.role == Role::Viewer {
            return Err(ApiError::new(StatusCode::FORBIDDEN, "a viewer cannot import; use an operator's token"));
        }
        let mut options = handlers.import_options(run)?;
        if let Some(pipeline) = query.text("pipeline") {
            options = options.with("pipeline", &pipeline);
        }
        options_context(handlers, run, options, query.text("use"))
    });
    page.await
}

/// With `preview` it submits the files, and else it shows their rows under the form's options.
pub async fn retry(mut session: ConsoleSession, Path(run): Path<RunId>, request: Request) -> Response {
    let retried = session.handle_form(request, move |handlers, mut options| {
        let (previews, keeps, offer) = (options.flag("preview")?, options.flag("keep")?, options.text("use"));
        let submit = || {
            if keeps {
                handlers.keep_matching(run, options.clone())?;
            }
            handlers.retry(run, options.clone().with("dry_run", "true"))
        };
        let refusal = match previews.then(submit) {
            Some(Ok(preview)) => return Ok(Retried::Submitted(preview)),
            refused => refused.and_then(Result::err),
        };
        let mut context = options_context(handlers, run, options, offer)?;
        context["keeps"] = keeps.into();
        if let Some(error) = &refusal {
            context["refusal"] = error.message.as_str().into();
        }
        Ok(Retried::Shown(refusal.map_or(StatusCode::OK, |error| error.status), context))
    });
    match retried.await {
        Ok(Retried::Submitted(preview)) => session.redirect_to_run(Ok(preview)),
        Ok(Retried::Shown(status, context)) => session.render(status, "options", context),
        Err(error) => session.render_error(&error),
    }
}

fn options_context(handlers: Handlers<'_>, run: RunId, mut options: Options, offer: Option<String>) -> ApiResult<Json> {
    let inputs = handlers.find_run(run)?.report.inputs;
    let sample = |options: &Options| handlers.sample(run, options.clone(), i64::MAX);
    if let Some((offer, view)) = offer.and_then(|offer| Some((offer, sample(&options).ok()??))) {
        options = match view.kept.filter(|_| offer == "kept") {
            Some(kept) => options.with_source(&kept.source),
            None => {
                let columns = view.sample.table.iter().flat_map(|table| &table.columns);
                let suggested = columns.filter_map(|column| Some((&column.heading, column.suggestion.as_ref()?)));
                suggested
                    .fold(options, |options, (heading, name)| options.with(&format!("{RENAME_PREFIX}{heading}"), name))
            }
        };
    }
    let form: Json = options.given.iter().filter(|(_, value)| !value.is_empty()).cloned().collect();
    let command = handlers.import_request(options.clone()).ok().map(|request| command_line(&request, &inputs));
    let (sample, refusal) = sample(&options).map_or_else(|error| (None, Some(error.message)), |view| (view, None));
    let pipeline = form["pipeline"].as_str().and_then(|name| handlers.pipeline(name).ok());
    Ok(json!({
        "run": run, "inputs": inputs, "form": form, "given": options.given, "sample": sample, "refusal": refusal, "command": command,
        "pipeline": pipeline, "pipelines": handlers.pipeline_names(),
    }))
}
