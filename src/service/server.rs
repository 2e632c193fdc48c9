//! The HTTP server, on a runtime of its own.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderValue, header};
use axum::middleware::map_response;
use axum::response::Response;
use tokio::runtime::{self, Runtime};
use tokio::task::JoinHandle;

use super::http::BLOCKING_THREADS;
use super::{AppState, api, console};
use crate::common::Error;

const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub struct Server {
    runtime: Runtime,
    task: JoinHandle<std::io::Result<()>>,
}

impl Server {
    pub fn start(state: &Arc<AppState>, socket: TcpListener) -> Result<Self, Error> {
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .max_blocking_threads(BLOCKING_THREADS)
            .thread_name("http")
            .enable_all()
            .build()
            .map_err(Error::Spawn)?;
        let routes = api::router().merge(console::router()).with_state(state.clone());
        let router = routes.layer(DefaultBodyLimit::disable()).layer(map_response(add_security_headers));
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?;
        let cancel_token = state.cancel_token.clone();
        let cancelled = async move {
            while !cancel_token.is_cancelled() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let task = runtime.spawn(async move {
            axum::serve(tokio::net::TcpListener::from_std(socket)?, router).with_graceful_shutdown(cancelled).await
        });
        tracing::info!("listening on http://{address}");
        Ok(Self { runtime, task })
    }

    /// Gives open requests a moment to finish.
    pub fn shut_down(self) {
        let _ = self.runtime.block_on(async { tokio::time::timeout(SHUTDOWN_TIMEOUT, self.task).await });
        self.runtime.shutdown_background();
    }
}

async fn add_security_headers(mut response: Response) -> Response {
    let defaults = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in defaults {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
