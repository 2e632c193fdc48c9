//! What the API and the console share: authenticated calls, uploads and downloads.

mod download;
mod upload;

use std::sync::Arc;

use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use tokio::sync::Semaphore;

use super::AppState;
use super::access::{Caller, Role};
use super::handlers::{ApiError, ApiResult, Handlers, Options};
use crate::common::Error;
use crate::ledger::RunId;

pub use download::{attachment, download, send_file};
pub use upload::{read_body, receive_files};

/// Each may hold a connection to the database.
pub const BLOCKING_THREADS: usize = 8;
const NO_TOKEN: &str = "there is no valid token; send `Authorization: Bearer TOKEN` with one from `impex token add`";

/// Limits the calls that may wait long, so that threads are left for a health check, a page or a cancel.
static SLOW_CALLS: Semaphore = Semaphore::const_new(BLOCKING_THREADS - 3);

/// A request of a known caller. Only an operator gets one that may change something.
#[derive(Clone)]
pub struct Call {
    pub state: Arc<AppState>,
    pub caller: Caller,
    pub options: Options,
    may_be_slow: bool,
}

impl Call {
    pub fn new(state: &Arc<AppState>, caller: Caller, Parts { method, uri, .. }: &Parts) -> ApiResult<Self> {
        if !method.is_safe() && caller.role != Role::Operator {
            return Err(ApiError::new(StatusCode::FORBIDDEN, "a viewer can change nothing; use an operator's token"));
        }
        let options = Options::parse(uri.query().unwrap_or_default().as_bytes())?;
        let path = uri.path();
        let may_be_slow = if method.is_safe() {
            path.ends_with("/history") || path.ends_with("/options") || path.contains("/review")
        } else {
            !path.ends_with("/cancel")
        };
        Ok(Self { state: state.clone(), caller, options, may_be_slow })
    }

    /// For a call that takes no file, and whose options may stand in a form.
    pub async fn with_form(mut self, request: Request) -> ApiResult<Self> {
        upload::receive_options(&mut self, request).await?;
        Ok(self)
    }

    /// Runs a handler on a thread that may block.
    pub async fn handle<T: Send + 'static>(
        &self,
        handler: impl FnOnce(Handlers<'_>, Options) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let Self { caller, options, .. } = self.clone();
        let permit = if self.may_be_slow { SLOW_CALLS.acquire().await.ok() } else { None };
        let work = move |state: &AppState| {
            // The thread holds it, since the thread goes on if the client hangs up.
            let _permit = permit;
            handler(Handlers { state, caller: &caller }, options)
        };
        blocking(&self.state, work).await
    }
}

impl FromRequestParts<Arc<AppState>> for Call {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &Arc<AppState>) -> ApiResult<Self> {
        let unauthorized = || ApiError::new(StatusCode::UNAUTHORIZED, NO_TOKEN);
        let token = bearer_token(&parts.headers).ok_or_else(unauthorized)?;
        let caller = blocking(state, move |state| Ok(state.token_caller(&token)?)).await?;
        let caller = caller.ok_or_else(unauthorized)?;
        check_run_number(parts, StatusCode::BAD_REQUEST).await?;
        Self::new(state, caller, parts)
    }
}

/// Comes before the path's own extractor, whose message is not for people.
pub async fn check_run_number(parts: &mut Parts, status: StatusCode) -> ApiResult<()> {
    let params = match RawPathParams::from_request_parts(parts, &()).await {
        Err(RawPathParamsRejection::InvalidUtf8InPathParam(_)) => {
            return Err(ApiError::new(status, "the address is not UTF-8"));
        }
        Err(_) => return Ok(()),
        Ok(params) => params,
    };
    match params.iter().find(|(name, text)| *name == "run" && text.parse::<RunId>().is_err()) {
        Some((_, text)) => Err(ApiError::new(status, format!("there is no run `{text}`; a run has a number"))),
        None => Ok(()),
    }
}

pub async fn blocking<T: Send + 'static>(
    state: &Arc<AppState>,
    work: impl FnOnce(&AppState) -> ApiResult<T> + Send + 'static,
) -> ApiResult<T> {
    let state = state.clone();
    let joined = tokio::task::spawn_blocking(move || work(&state)).await;
    joined.map_err(|error| Error::Panic { thread: "http".into(), message: error.to_string() })?
}

fn bearer_token(headers: &HeaderMap) -> Option<String> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().into())
}
