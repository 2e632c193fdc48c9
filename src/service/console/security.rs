//! The session cookie, and the guards against forms from other sites.

use axum::Form;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};

use crate::service::access::hash;
use crate::service::handlers::{ApiError, ApiResult, Options};

const COOKIE_NAME: &str = "impex_session";

/// The session's secret, which is empty if there is none.
pub fn read_cookie(headers: &HeaderMap) -> String {
    let lines = headers.get_all(header::COOKIE).iter().flat_map(|value| value.to_str());
    let cookies = lines.flat_map(Cookie::split_parse).flatten();
    let last = cookies.filter(|cookie| cookie.name() == COOKIE_NAME).last();
    last.map(|cookie| cookie.value().into()).unwrap_or_default()
}

pub fn set_cookie(request_headers: &HeaderMap, secret: &str, seconds: i64) -> [(HeaderName, String); 1] {
    let cookie = Cookie::build((COOKIE_NAME, secret))
        .path("/")
        .max_age(Duration::seconds(seconds))
        .http_only(true)
        .same_site(SameSite::Strict)
        .secure(request_headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https"));
    [(header::SET_COOKIE, cookie.to_string())]
}

pub async fn parse_form(parts: Parts, body: Bytes) -> ApiResult<Vec<(String, String)>> {
    let form = Form::from_request(Request::from_parts(parts, body.into()), &()).await;
    form.map(|Form(fields)| fields).map_err(|error| ApiError::bad_request(error.body_text()))
}

/// What a session's forms carry as `proof`, and another site cannot know.
pub fn csrf_token(secret: &str) -> String {
    hash(&format!("proof of {secret}"))
}

/// Comparing their hashes takes a time that tells nothing.
pub fn check_csrf_token(form: &mut Options, expected: &str) -> ApiResult<()> {
    let given = form.text("proof");
    if given.is_some_and(|given| hash(&given) == hash(expected)) { Ok(()) } else { Err(foreign_form()) }
}

/// A browser says where a form comes from. Over plain HTTP to another host it gives only the origin.
pub fn check_origin(headers: &HeaderMap) -> ApiResult<()> {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let own_host = header("x-forwarded-host").or(header("host"));
    let is_same_origin = match header("sec-fetch-site") {
        Some(site) => ["same-origin", "none"].contains(&site),
        None => header("origin").is_none_or(|origin| origin.split_once("://").map(|(_, host)| host) == own_host),
    };
    if is_same_origin { Ok(()) } else { Err(foreign_form()) }
}

fn foreign_form() -> ApiError {
    ApiError::new(StatusCode::FORBIDDEN, "the form is from another site or an earlier session; load its page again")
}
