//! A signed-in visitor: the session cookie, and the guards against requests from other sites.

use std::sync::Arc;

use axum::Form;
use axum::extract::{FromRequest, FromRequestParts, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use serde_json::{Map, Value as Json, json};

use super::render::{render, segment};
use crate::ledger::tokens;
use crate::service::AppState;
use crate::service::access::{SESSION_SECONDS, hash};
use crate::service::handlers::{ApiError, ApiResult, Handlers, Options};
use crate::service::http::{Call, blocking, read_body};

const COOKIE: &str = "impex_session";
const MAX_SIGN_IN_BYTES: usize = 8 << 10;

type Fields = Vec<(String, String)>;

pub struct ConsoleSession {
    pub call: Call,
    /// What this session's forms carry, and another site cannot know.
    proof: String,
}

impl FromRequestParts<Arc<AppState>> for ConsoleSession {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &Arc<AppState>) -> Result<Self, Response> {
        let session = session(&parts.headers);
        let proof = proof(&session);
        let Some(caller) = blocking(state, move |state| Ok(state.visitor(&session)?))
            .await
            .map_err(|failure| failed(&failure, json!({})))?
        else {
            let back = parts.uri.path_and_query().filter(|place| parts.method.is_safe() && *place != "/");
            return Err(Redirect::to(
                &back.map_or("/sign-in".into(), |place| format!("/sign-in?next={}", segment(place.as_str()))),
            )
            .into_response());
        };
        let frame = json!({"caller": caller, "proof": proof});
        let call = if parts.method.is_safe() { Ok(()) } else { check_site(&parts.headers) }
            .and_then(|()| Call::new(state, caller, parts));
        Ok(Self { call: call.map_err(|failure| failed(&failure, frame))?, proof })
    }
}

impl ConsoleSession {
    pub async fn page(
        self,
        page: &'static str,
        work: impl FnOnce(Handlers<'_>, Options) -> ApiResult<Json> + Send + 'static,
    ) -> Response {
        match self.call.ask(work).await {
            Ok(context) => self.show(StatusCode::OK, page, context),
            Err(failure) => self.failed(&failure),
        }
    }

    pub fn show(&self, status: StatusCode, page: &str, mut context: Json) -> Response {
        let query: Map<_, _> =
            self.call.options.given.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect();
        (context["caller"], context["proof"], context["query"]) =
            (json!(self.call.caller), json!(self.proof), query.into());
        render(status, page, &context)
    }

    pub fn failed(&self, failure: &ApiError) -> Response {
        failed(failure, json!({"caller": self.call.caller, "proof": self.proof}))
    }

    /// Adds a form's fields to the options, once it has proved to be this session's.
    pub async fn read_form(&mut self, request: Request) -> ApiResult<()> {
        let (parts, body) = request.into_parts();
        let body = read_body(&self.call, Request::from_parts(parts.clone(), body)).await?;
        self.call.options.given.extend(fields(Request::from_parts(parts, body.into())).await?);
        self.check_proof()
    }

    pub fn check_proof(&mut self) -> ApiResult<()> {
        check_proof(self.call.options.text("proof"), &self.proof)
    }

    /// Leads on to the page of the run that the work gives.
    pub fn follow(&self, run: ApiResult<crate::ledger::RunId>) -> Response {
        run.map_or_else(|failure| self.failed(&failure), |run| Redirect::to(&format!("/runs/{run}")).into_response())
    }
}

pub async fn sign_in_page(State(state): State<Arc<AppState>>, Query(query): Query<Fields>) -> Response {
    show_sign_in(&state, StatusCode::OK, Options::new(query).text("next")).await
}

async fn show_sign_in(state: &Arc<AppState>, status: StatusCode, next: Option<String>) -> Response {
    match blocking(state, |state| Ok(state.reader.read(tokens::all)?.is_empty())).await {
        Ok(is_first) => render(
            status,
            "sign-in",
            &json!({"is_first": is_first, "is_refused": status != StatusCode::OK, "next": next}),
        ),
        Err(failure) => failed(&failure, json!({})),
    }
}

pub async fn sign_in(State(state): State<Arc<AppState>>, headers: HeaderMap, request: Request) -> Response {
    let attempt = async {
        let mut form = small_form(&headers, request).await?;
        let (token, next) = (form.text("token").unwrap_or_default(), form.text("next"));
        Ok((blocking(&state, move |state| Ok(state.sign_in(token.trim())?)).await?, next))
    };
    match attempt.await {
        Ok((Some(session), next)) => {
            let is_here = |place: &String| {
                place.starts_with('/')
                    && !place.starts_with("//")
                    && place.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
            };
            (cookie(&headers, &session, SESSION_SECONDS), Redirect::to(&next.filter(is_here).unwrap_or("/".into())))
                .into_response()
        }
        Ok((None, next)) => show_sign_in(&state, StatusCode::UNAUTHORIZED, next).await,
        Err(failure) => failed(&failure, json!({})),
    }
}

pub async fn sign_out(State(state): State<Arc<AppState>>, headers: HeaderMap, request: Request) -> Response {
    let session = session(&headers);
    let attempt = async {
        check_proof(small_form(&headers, request).await?.text("proof"), &proof(&session))?;
        blocking(&state, move |state| Ok(state.sign_out(&session)?)).await
    };
    attempt.await.map_or_else(
        |failure| failed(&failure, json!({})),
        |()| (cookie(&headers, "", 0), Redirect::to("/sign-in")).into_response(),
    )
}

fn failed(failure: &ApiError, mut frame: Json) -> Response {
    (frame["status"], frame["message"]) = (failure.status.as_u16().into(), failure.message.as_str().into());
    render(failure.status, "failure", &frame)
}

/// One that anybody may send.
async fn small_form(headers: &HeaderMap, request: Request) -> ApiResult<Options> {
    check_site(headers)?;
    let (parts, body) = request.into_parts();
    let body = axum::body::to_bytes(body, MAX_SIGN_IN_BYTES)
        .await
        .map_err(|_| ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "the form is too large; send only the token"))?;
    fields(Request::from_parts(parts, body.into())).await.map(Options::new)
}

async fn fields(request: Request) -> ApiResult<Fields> {
    Form::from_request(request, &())
        .await
        .map(|Form(fields)| fields)
        .map_err(|error| ApiError::wrong(error.body_text()))
}

fn session(headers: &HeaderMap) -> String {
    let lines = headers.get_all(header::COOKIE).iter().flat_map(|value| value.to_str());
    let cookies = lines.flat_map(Cookie::split_parse).flatten();
    let last = cookies.filter(|cookie| cookie.name() == COOKIE).last();
    last.map(|cookie| cookie.value().into()).unwrap_or_default()
}

fn cookie(headers: &HeaderMap, session: &str, seconds: i64) -> [(header::HeaderName, String); 1] {
    let cookie = Cookie::build((COOKIE, session))
        .path("/")
        .max_age(Duration::seconds(seconds))
        .http_only(true)
        .same_site(SameSite::Strict)
        .secure(headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https"));
    [(header::SET_COOKIE, cookie.to_string())]
}

fn proof(session: &str) -> String {
    hash(&format!("proof of {session}"))
}

/// Comparing their hashes takes a time that tells nothing.
fn check_proof(given: Option<String>, proof: &str) -> ApiResult<()> {
    given.filter(|given| hash(given) == hash(proof)).map(drop).ok_or_else(foreign)
}

/// A browser says where a form comes from. Over plain HTTP to another host it gives only the origin.
fn check_site(headers: &HeaderMap) -> ApiResult<()> {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let is_own = match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => ["same-origin", "none"].contains(&site),
        (None, Some(origin)) => {
            origin.split_once("://").map(|(_, host)| host) == text("x-forwarded-host").or(text("host"))
        }
        (None, None) => true,
    };
    if is_own { Ok(()) } else { Err(foreign()) }
}

fn foreign() -> ApiError {
    ApiError::new(StatusCode::FORBIDDEN, "the form is from another site or an earlier session; load its page again")
}
