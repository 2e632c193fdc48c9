//! What a caller can ask for, within its unit. The API gives the answers as JSON, and the console as pages.

mod changes;
mod entries;
mod error;
mod feeds;
mod files;
mod matching;
mod metrics;
mod options;
mod pipelines;
mod preview;
mod problems;
mod queue;
mod review;
mod runs;
pub mod schema;
mod source_options;
mod submit;

use axum::http::StatusCode;

use super::AppState;
use super::access::Caller;
use crate::common::DEFAULT_UNIT;
use crate::engine;
use crate::ledger::RunId;
use crate::ledger::runs::StoredRun;

pub use changes::ChangePage;
pub use entries::{Correction, EntryPage, EntryPost, EntryView, Receipt};
pub use error::{ApiError, ApiResult, RefusedEntry};
pub use files::{Location, RunFile};
pub use options::Options;
pub use pipelines::{ListedPipeline, PipelineView};
pub use preview::PreviewPage;
pub use problems::ProblemPage;
pub use queue::QueueView;
pub use runs::{RunPage, RunView};
pub use source_options::RENAME_PREFIX;
pub use submit::Upload;

const MAX_UNIT_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub struct Handlers<'a> {
    pub state: &'a AppState,
    pub caller: &'a Caller,
}

impl Handlers<'_> {
    /// Another unit's run is as unknown as one that does not exist.
    pub fn find_run(self, run: RunId) -> ApiResult<StoredRun> {
        let found = engine::find_run(&self.state.reader, run)?.filter(|found| self.caller.sees(&found.report.unit));
        found.ok_or_else(|| ApiError::not_found(format!("there is no run {run}")))
    }

    /// The unit that was requested, or else the caller's own, if it has one.
    fn unit_filter(self, requested: Option<String>) -> ApiResult<Option<String>> {
        match requested.map(|unit| unit.trim().to_owned()).filter(|unit| !unit.is_empty()) {
            Some(unit) if !self.caller.sees(&unit) => {
                Err(ApiError::new(StatusCode::FORBIDDEN, "this token is for another unit; leave out `unit`"))
            }
            Some(unit) if unit.len() > MAX_UNIT_BYTES || unit.contains(char::is_control) => Err(ApiError::bad_request(
                format!("`unit` is no name; give at most {MAX_UNIT_BYTES} bytes of plain text"),
            )),
            unit => Ok(unit.or(self.caller.unit.clone())),
        }
    }

    fn unit(self, requested: Option<String>) -> ApiResult<String> {
        Ok(self.unit_filter(requested)?.unwrap_or(DEFAULT_UNIT.into()))
    }
}

/// Truncates the items to the limit, and returns the last one if another page follows it.
fn end_page<T>(items: &mut Vec<T>, limit: usize) -> Option<&T> {
    let has_more = items.len() > limit;
    items.truncate(limit);
    items.last().filter(|_| has_more)
}
