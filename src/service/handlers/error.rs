//! Why a request was not carried out, and the status that says so.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::common::{DbError, Error};

pub type ApiResult<T> = Result<T, ApiError>;

#[derive(Serialize, ToSchema)]
#[schema(as = Failure)]
pub struct ApiError {
    #[serde(skip)]
    pub status: StatusCode,
    /// The cause, then the remedy.
    #[serde(rename = "error")]
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<RefusedEntry>,
}

#[derive(Serialize, ToSchema)]
pub struct RefusedEntry {
    pub position: usize,
    pub id: serde_json::Value,
    pub error: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), refused: Vec::new() }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn is_conflict(&self) -> bool {
        self.status == StatusCode::CONFLICT
    }

    pub fn too_large(message: impl Into<String>) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let (status, message) = match &error {
            Error::Usage(_) | Error::Descriptor(_) | Error::Db(DbError::Refused(_)) => {
                return Self::bad_request(error.to_string());
            }
            Error::Precondition(_) | Error::Locked(_) | Error::Db(DbError::TakenOver) => {
                return Self::new(StatusCode::CONFLICT, error.to_string());
            }
            Error::Db(cause) if cause.is_transient() || error.is_cancelled() => {
                (StatusCode::SERVICE_UNAVAILABLE, "the database is busy or out of reach; try again")
            }
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "the server has failed; its log says why"),
        };
        tracing::warn!("a request has failed: {error}");
        Self::new(status, message)
    }
}

impl From<DbError> for ApiError {
    fn from(error: DbError) -> Self {
        Error::from(error).into()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let hint = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "10")]),
            _ => None,
        };
        (self.status, hint, Json(self)).into_response()
    }
}
