//! Signing in and out, which needs no session.

use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::json;

use super::render::{render, render_error};
use super::security::{check_origin, parse_form, read_cookie, set_cookie};
use crate::ledger::tokens;
use crate::service::AppState;
use crate::service::access::SESSION_SECONDS;
use crate::service::handlers::{ApiError, ApiResult, Options};
use crate::service::http::blocking;

/// Anybody may send these forms.
const MAX_FORM_BYTES: usize = 8 << 10;

type PageResult = Result<Response, ErrorPage>;

pub struct ErrorPage(ApiError);

impl From<ApiError> for ErrorPage {
    fn from(error: ApiError) -> Self {
        Self(error)
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        render_error(&self.0, json!({}))
    }
}

pub async fn page(State(state): State<Arc<AppState>>, Query(query): Query<Vec<(String, String)>>) -> PageResult {
    render_page(&state, StatusCode::OK, Options::new(query).text("next")).await
}

pub async fn sign_in(State(state): State<Arc<AppState>>, headers: HeaderMap, request: Request) -> PageResult {
    let mut form = read_form(request).await?;
    let token = form.text("token").unwrap_or_default();
    let next = form.text("next");
    let Some(secret) = blocking(&state, move |state| Ok(state.sign_in(token.trim())?)).await? else {
        return render_page(&state, StatusCode::UNAUTHORIZED, next).await;
    };
    let next = next.as_deref().filter(|next| is_local(next)).unwrap_or("/");
    Ok((set_cookie(&headers, &secret, SESSION_SECONDS), Redirect::to(next)).into_response())
}

/// It asks for no proof, which a page of an earlier session would lack. The origin keeps other sites out.
pub async fn sign_out(State(state): State<Arc<AppState>>, headers: HeaderMap, request: Request) -> PageResult {
    let secret = read_cookie(&headers);
    read_form(request).await?;
    blocking(&state, move |state| Ok(state.sign_out(&secret)?)).await?;
    Ok((set_cookie(&headers, "", 0), Redirect::to("/sign-in")).into_response())
}

async fn render_page(state: &Arc<AppState>, status: StatusCode, next: Option<String>) -> PageResult {
    let is_first = blocking(state, |state| Ok(state.reader.read(tokens::all)?.is_empty())).await?;
    Ok(render(status, "sign-in", &json!({"is_first": is_first, "is_refused": status != StatusCode::OK, "next": next})))
}

async fn read_form(request: Request) -> ApiResult<Options> {
    let (parts, body) = request.into_parts();
    check_origin(&parts.headers)?;
    let body = axum::body::to_bytes(body, MAX_FORM_BYTES).await;
    let body = body.map_err(|_| ApiError::too_large("the form is too large; send only the token"))?;
    parse_form(parts, body).await.map(Options::new)
}

/// Whether a redirect to it stays on this site.
fn is_local(url: &str) -> bool {
    url.starts_with('/') && !url.starts_with("//") && url.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
}
