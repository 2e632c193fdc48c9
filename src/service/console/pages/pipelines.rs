//! Pipelines, and their exports.

use axum::extract::{Path, Request};
use axum::response::Response;
use serde_json::json;

use crate::parser::guard_formula;
use crate::service::console::session::ConsoleSession;
use crate::service::handlers::ApiError;
use crate::service::http::attachment;

pub async fn list(session: ConsoleSession) -> Response {
    session.page("pipelines", |handlers, _| Ok(json!({"pipelines": handlers.pipelines()}))).await
}

pub async fn pipeline(session: ConsoleSession, Path(name): Path<String>) -> Response {
    let page = session.page("pipeline", move |handlers, _| {
        Ok(json!({"pipeline": handlers.pipeline(&name)?, "units": handlers.units(&name)?}))
    });
    page.await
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

pub async fn export(mut session: ConsoleSession, request: Request) -> Response {
    let run = session.handle_form(request, |handlers, mut options| {
        match (options.text("field"), options.text("value")) {
            (Some(field), value) => options = options.with("where", &format!("{field}={}", value.unwrap_or_default())),
            (None, Some(_)) => {
                return Err(ApiError::bad_request("a value is given, and no field; choose one under “Only where”"));
            }
            (None, None) => {}
        }
        handlers.export(options)
    });
    let run = run.await;
    session.redirect_to_run(run)
}
