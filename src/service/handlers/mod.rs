//! What a caller can ask for, within its unit. The API gives the answers as JSON, and the console as pages.

mod entries;
mod files;
mod options;
mod overview;
mod pipelines;
mod runs;
mod submit;

use axum::http::StatusCode;
use serde_json::Value as Json;

use super::AppState;
use super::access::Caller;
use crate::common::{DEFAULT_UNIT, DbError, Error};

pub use entries::Correction;
pub use files::{Download, Place};
pub use options::Options;
pub use submit::Upload;

const MAX_UNIT_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub struct Handlers<'a> {
    pub state: &'a AppState,
    pub caller: &'a Caller,
}

/// Why a request was not carried out.
pub struct ApiError {
    pub status: StatusCode,
    /// The cause, then the remedy.
    pub message: String,
    /// The entries of a post that were refused.
    pub refused: Vec<Json>,
}

pub type ApiResult<T = Json> = Result<T, ApiError>;

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), refused: Vec::new() }
    }

    pub fn wrong(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unknown(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let (status, message) = match &error {
            Error::Usage(_) | Error::Descriptor(_) | Error::Db(DbError::Refused(_)) => {
                return Self::wrong(error.to_string());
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

impl Handlers<'_> {
    /// The unit that was asked for, or else the caller's own, if it has one.
    fn scope(self, asked: Option<String>) -> ApiResult<Option<String>> {
        match asked.map(|unit| unit.trim().to_owned()).filter(|unit| !unit.is_empty()) {
            Some(unit) if !self.caller.sees(&unit) => {
                Err(ApiError::new(StatusCode::FORBIDDEN, "this token is for another unit; leave out `unit`"))
            }
            Some(unit) if unit.len() > MAX_UNIT_BYTES || unit.contains(char::is_control) => {
                Err(ApiError::wrong(format!("`unit` is no name; give at most {MAX_UNIT_BYTES} bytes of plain text")))
            }
            asked => Ok(asked.or(self.caller.unit.clone())),
        }
    }

    fn unit(self, asked: Option<String>) -> ApiResult<String> {
        Ok(self.scope(asked)?.unwrap_or(DEFAULT_UNIT.into()))
    }
}
