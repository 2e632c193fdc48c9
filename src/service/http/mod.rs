//! The HTTP server, and the JSON API.

mod download;
mod upload;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, FromRequestParts, Query};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use super::AppState;
use super::access::{Caller, Role};
use super::handlers::{ApiError, ApiResult, Handlers, Options};
use crate::common::Error;

pub use download::{attachment, download};
pub use upload::{read_body, receive};

/// Each may hold a connection to the database.
const BLOCKING_THREADS: usize = 8;
const LONGEST_END: Duration = Duration::from_secs(5);
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// For what may wait long, so that threads are left for a health check, a page or a cancel.
static SLOW_LANES: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(BLOCKING_THREADS - 3);

pub struct Server {
    runtime: Runtime,
    serving: JoinHandle<std::io::Result<()>>,
}

/// A request of a known caller. Only an operator gets one that may change something.
#[derive(Clone)]
pub struct Call {
    pub state: Arc<AppState>,
    pub caller: Caller,
    pub options: Options,
    may_be_slow: bool,
}

impl Server {
    pub fn start(state: &Arc<AppState>, listener: TcpListener) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .max_blocking_threads(BLOCKING_THREADS)
            .thread_name("http")
            .enable_all()
            .build()
            .map_err(Error::Spawn)?;
        let router = super::api::router().merge(super::console::router());
        let router: Router = router
            .layer(DefaultBodyLimit::disable())
            .layer(axum::middleware::map_response(harden))
            .with_state(state.clone());
        listener.set_nonblocking(true)?;
        let (address, cancel_token) = (listener.local_addr()?, state.cancel_token.clone());
        let stopped = async move {
            while !cancel_token.is_cancelled() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let serving = runtime.spawn(async move {
            axum::serve(tokio::net::TcpListener::from_std(listener)?, router).with_graceful_shutdown(stopped).await
        });
        tracing::info!("listening on http://{address}");
        Ok(Self { runtime, serving })
    }

    /// Gives open requests a moment to finish.
    pub fn end(self) {
        let _ = self.runtime.block_on(async { tokio::time::timeout(LONGEST_END, self.serving).await });
        self.runtime.shutdown_background();
    }
}

async fn harden(mut response: Response) -> Response {
    let fixed = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in fixed {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub async fn blocking<T: Send + 'static>(
    state: &Arc<AppState>,
    work: impl FnOnce(&AppState) -> ApiResult<T> + Send + 'static,
) -> ApiResult<T> {
    let state = state.clone();
    tokio::task::spawn_blocking(move || work(&state))
        .await
        .unwrap_or_else(|error| Err(Error::Panic { thread: "http".into(), message: error.to_string() }.into()))
}

impl Call {
    pub fn new(state: &Arc<AppState>, caller: Caller, parts: &Parts) -> ApiResult<Self> {
        if !parts.method.is_safe() && caller.role != Role::Operator {
            return Err(ApiError::new(StatusCode::FORBIDDEN, "a viewer can change nothing; use an operator's token"));
        }
        let Query(given) = Query::try_from_uri(&parts.uri).map_err(|error| ApiError::wrong(error.body_text()))?;
        let may_be_slow = if parts.method.is_safe() {
            parts.uri.path().ends_with("/history")
        } else {
            !parts.uri.path().ends_with("/cancel")
        };
        Ok(Self { state: state.clone(), caller, options: Options::new(given), may_be_slow })
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(Handlers<'_>, Options) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let (caller, options) = (self.caller.clone(), self.options.clone());
        let lane = if self.may_be_slow { SLOW_LANES.acquire().await.ok() } else { None };
        blocking(&self.state, move |state| {
            let _lane = lane;
            work(Handlers { state, caller: &caller }, options)
        })
        .await
    }
}

impl FromRequestParts<Arc<AppState>> for Call {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &Arc<AppState>) -> ApiResult<Self> {
        let given = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token =
            given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim().to_owned());
        let caller =
            blocking(state, |state| Ok(token.map(|token| state.caller(&token)).transpose()?.flatten())).await?;
        let unknown = || {
            ApiError::new(
                StatusCode::UNAUTHORIZED,
                "there is no valid token; send `Authorization: Bearer TOKEN` with one from `impex token add`",
            )
        };
        Self::new(state, caller.ok_or_else(unknown)?, parts)
    }
}
