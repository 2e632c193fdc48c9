//! What waits for review, and the decisions about it.

use std::fs::File;
use std::io::{BufWriter, Write};

use super::{ApiError, ApiResult, Download, Handlers, Options};
use crate::common::{Error, FileContext};
use crate::engine::review::{self, ChangeFormat, HeldRun, Review};
use crate::ledger::RunId;

impl Handlers<'_> {
    pub fn reviews(self, mut options: Options) -> ApiResult<Vec<Review>> {
        let unit = self.unit_filter(options.text("unit"))?;
        options.finish()?;
        Ok(review::list(&self.state.engine, unit.as_deref())?)
    }

    pub fn review(self, run: RunId, options: Options) -> ApiResult<Review> {
        options.finish()?;
        Ok(Review::of(&self.held_run(run)?)?)
    }

    /// In a file that has no name, and goes with its download.
    pub fn review_changes(self, run: RunId, mut options: Options) -> ApiResult<Download> {
        let format = options.keyword("format")?.unwrap_or(ChangeFormat::Csv);
        options.finish()?;
        let held = self.held_run(run)?;
        let temp = self.state.engine.home.temp();
        let write = |file: &File| {
            let mut out = BufWriter::new(file);
            held.write_changes(format, &mut out)?;
            out.flush()?;
            Ok::<_, Error>(file.metadata()?.len())
        };
        let file = tempfile::tempfile_in(&temp).on_file("write into", &temp)?;
        let size = write(&file)?;
        Ok(Download::of_changes(format!("changes.{format}"), size, file))
    }

    pub fn approve(self, run: RunId, mut options: Options) -> ApiResult<RunId> {
        self.find_run(run)?;
        let keys = keys(&mut options)?;
        options.finish()?;
        self.check_capacity()?;
        Ok(self.state.submit_approval(run, keys, self.caller)?)
    }

    pub fn discard(self, run: RunId, mut options: Options) -> ApiResult<Review> {
        let held = self.held_run(run)?;
        let keys = keys(&mut options)?;
        options.finish()?;
        held.discard(&keys, &self.caller.name)?;
        Ok(Review::of(&held)?)
    }

    fn held_run(self, run: RunId) -> ApiResult<HeldRun> {
        self.find_run(run)?;
        Ok(HeldRun::open(&self.state.engine, run)?)
    }
}

/// An empty one must not pass for none, which means all records.
fn keys(options: &mut Options) -> ApiResult<Vec<String>> {
    if options.given.iter().any(|(name, value)| name == "key" && value.is_empty()) {
        return Err(ApiError::bad_request("`key` is empty; give a record's key, or leave it out for all"));
    }
    Ok(options.all("key"))
}
