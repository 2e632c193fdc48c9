//! The stream of changes, a page at a time.

use serde::Serialize;
use utoipa::ToSchema;

use super::{ApiResult, Handlers, Options};
use crate::common::Error;
use crate::engine::history::{ChangeReader, Cursor, StreamedChange};

#[derive(Serialize, ToSchema)]
pub struct ChangePage {
    #[schema(value_type = Vec<Object>)]
    changes: Vec<StreamedChange>,
    /// The cursor to go on from, now or later.
    #[schema(value_type = String)]
    next: Cursor,
}

impl Handlers<'_> {
    pub fn streamed_changes(self, mut options: Options) -> ApiResult<ChangePage> {
        let engine = &self.state.engine;
        let unit = self.unit_filter(options.text("unit"))?;
        let pipeline = engine.catalog().named(&options.required("pipeline")?)?.compile().map_err(Error::from)?;
        let after = options.parsed("after")?;
        let limit = options.limit()?;
        options.finish()?;
        if let Some(unit) = &self.caller.unit {
            engine.check_access(&pipeline, unit, &self.state.reader)?;
        }
        let reader = ChangeReader::open(&engine.address, &pipeline, unit.as_deref())?;
        let Some(reader) = reader else {
            return Ok(ChangePage { changes: Vec::new(), next: after.unwrap_or_default() });
        };
        let start = after.map_or_else(|| reader.start(), Ok)?;
        let changes = reader.read(start, limit)?;
        Ok(ChangePage { next: changes.last().map_or(start, |last| last.cursor), changes })
    }
}
