//! A signed-in user's request.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::{Value as Json, json};

use super::render::{render, render_error, segment};
use super::security::{check_csrf_token, check_origin, csrf_token, parse_form, read_cookie};
use crate::ledger::RunId;
use crate::service::AppState;
use crate::service::handlers::{ApiError, ApiResult, Handlers, Options};
use crate::service::http::{Call, blocking, check_run_number, read_body};

pub struct ConsoleSession {
    pub call: Call,
    csrf_token: String,
}

impl FromRequestParts<Arc<AppState>> for ConsoleSession {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &Arc<AppState>) -> Result<Self, Response> {
        let secret = read_cookie(&parts.headers);
        let csrf_token = csrf_token(&secret);
        let caller = blocking(state, move |state| Ok(state.session_caller(&secret)?)).await;
        let Some(caller) = caller.map_err(|error| render_error(&error, json!({})))? else {
            // A form cannot be sent again, so its page is the way back.
            let referrer =
                parts.headers.get(header::REFERER).and_then(|value| value.to_str().ok()?.parse::<Uri>().ok());
            let page = if parts.method.is_safe() { Some(&parts.uri) } else { referrer.as_ref() };
            let next = page.and_then(Uri::path_and_query).filter(|next| *next != "/");
            let query = next.map(|next| format!("?next={}", segment(next.as_str()))).unwrap_or_default();
            return Err(Redirect::to(&format!("/sign-in{query}")).into_response());
        };
        let refuse = |error| render_error(&error, json!({"caller": caller, "proof": csrf_token}));
        if !parts.method.is_safe() {
            check_origin(&parts.headers).map_err(refuse)?;
        }
        check_run_number(parts, StatusCode::NOT_FOUND).await.map_err(refuse)?;
        let call = Call::new(state, caller.clone(), parts).map_err(refuse)?;
        Ok(Self { call, csrf_token })
    }
}

impl ConsoleSession {
    /// Renders a template with the context that the handler returns.
    pub async fn page(
        self,
        template: &'static str,
        handler: impl FnOnce(Handlers<'_>, Options) -> ApiResult<Json> + Send + 'static,
    ) -> Response {
        match self.call.handle(handler).await {
            Ok(context) => self.render(StatusCode::OK, template, context),
            Err(error) => self.render_error(&error),
        }
    }

    pub fn render(&self, status: StatusCode, template: &str, mut context: Json) -> Response {
        context["caller"] = json!(self.call.caller);
        context["proof"] = json!(self.csrf_token);
        context["query"] = self.call.options.given.iter().cloned().collect();
        render(status, template, &context)
    }

    pub fn render_error(&self, error: &ApiError) -> Response {
        render_error(error, json!({"caller": self.call.caller, "proof": self.csrf_token}))
    }

    /// The response, or else the page of its error.
    pub fn respond(&self, result: ApiResult<impl IntoResponse>) -> Response {
        result.map_err(|error| self.render_error(&error)).into_response()
    }

    pub fn redirect_to_run(&self, run: ApiResult<RunId>) -> Response {
        self.respond(run.map(|run| Redirect::to(&format!("/runs/{run}"))))
    }

    /// Runs a handler with a form's fields among its options, if the form is this session's.
    pub async fn handle_form<T: Send + 'static>(
        &mut self,
        request: Request,
        handler: impl FnOnce(Handlers<'_>, Options) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let (parts, body) = request.into_parts();
        let body = read_body(&self.call, Request::from_parts(parts.clone(), body)).await?;
        self.call.options.given.extend(parse_form(parts, body).await?);
        self.check_csrf_token()?;
        self.call.handle(handler).await
    }

    pub fn check_csrf_token(&mut self) -> ApiResult<()> {
        check_csrf_token(&mut self.call.options, &self.csrf_token)
    }
}
