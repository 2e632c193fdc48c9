//! What waits for review, and the decisions about it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufWriter, Write};

use serde::Serialize;

use super::{ApiError, ApiResult, Handlers, Options, RunFile, end_page};
use crate::common::{DbResult, Error, FileContext};
use crate::engine::review::{self, ChangeFormat, HeldRun, Review, Selection};
use crate::ledger::change::HeldRecord;
use crate::ledger::holds::{self, Backlog, HoldGroup};
use crate::ledger::{Report, RunId, from_json};

const PAGE_SIZE: usize = 50;

#[derive(Serialize)]
pub struct WaitingRun {
    run: RunId,
    pipeline: String,
    unit: String,
    is_whole_run: bool,
    count: i64,
    /// Of its guards, or of its first records.
    reasons: BTreeSet<String>,
    inputs: Vec<String>,
    user: String,
    started: String,
}

#[derive(Serialize)]
pub struct HeldView {
    whole_run: Option<Review>,
    /// What waits, and what has been decided.
    groups: Vec<HoldGroup>,
    #[serde(flatten)]
    page: RecordPage,
}

#[derive(Default, Serialize)]
struct RecordPage {
    records: Vec<WaitingRecord>,
    next: Option<i64>,
}

#[derive(Serialize)]
struct WaitingRecord {
    number: i64,
    #[serde(flatten)]
    held: HeldRecord,
}

impl Handlers<'_> {
    pub fn reviews(self, mut options: Options) -> ApiResult<Vec<Review>> {
        let unit = self.unit_filter(options.text("unit"))?;
        options.finish()?;
        Ok(review::list(&self.state.engine, unit.as_deref())?)
    }

    /// Without the summary of its records, which takes as long as they are many.
    pub fn waiting(self) -> ApiResult<Vec<WaitingRun>> {
        let reader = &self.state.reader;
        let mut all = Vec::new();
        for backlog in reader.read(holds::backlog)?.into_iter().filter(|backlog| self.caller.sees(&backlog.unit)) {
            let Report { guards, inputs, user, started, .. } = self.find_run(backlog.run)?.report;
            let is_whole_run = backlog.is_whole_run();
            let records = if is_whole_run { Vec::new() } else { self.waiting_records(backlog.run, i64::MIN)?.records };
            let of_records = records.into_iter().flat_map(|record| record.held.reasons);
            let reasons = guards.into_iter().map(|trip| trip.message).chain(of_records).collect();
            let Backlog { run, pipeline, unit, count, .. } = backlog;
            all.push(WaitingRun { run, pipeline, unit, is_whole_run, count, reasons, inputs, user, started });
        }
        Ok(all)
    }

    pub fn held(self, run: RunId, mut options: Options) -> ApiResult<HeldView> {
        let held = self.held_run(run)?;
        let after = options.parsed("after")?.unwrap_or(i64::MIN);
        options.finish()?;
        Ok(HeldView {
            whole_run: held.is_whole.then(|| Review::of(&held)).transpose()?,
            groups: self.state.reader.read(|connection| holds::groups(connection, run))?,
            page: if held.is_whole { RecordPage::default() } else { self.waiting_records(run, after)? },
        })
    }

    fn waiting_records(self, run: RunId, after: i64) -> ApiResult<RecordPage> {
        let mut holds = self.state.reader.read(|connection| holds::waiting(connection, run, after, PAGE_SIZE + 1))?;
        let next = end_page(&mut holds, PAGE_SIZE).map(|last| last.record);
        let records =
            holds.iter().map(|hold| Ok(WaitingRecord { number: hold.record, held: from_json(&hold.details)? }));
        Ok(RecordPage { records: records.collect::<DbResult<_>>()?, next })
    }

    pub fn review(self, run: RunId, options: Options) -> ApiResult<Review> {
        options.finish()?;
        Ok(Review::of(&self.held_run(run)?)?)
    }

    /// In a file that has no name, and goes with its download.
    pub fn review_changes(self, run: RunId, mut options: Options) -> ApiResult<RunFile> {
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
        Ok(RunFile::of_changes(format!("changes.{format}"), size, file))
    }

    pub fn approve(self, run: RunId, mut options: Options) -> ApiResult<RunId> {
        self.find_run(run)?;
        let selection = selection(&mut options)?;
        options.finish()?;
        self.check_capacity()?;
        Ok(self.state.submit_approval(run, selection, self.caller)?)
    }

    pub fn discard(self, run: RunId, mut options: Options) -> ApiResult<Review> {
        let held = self.held_run(run)?;
        let selection = selection(&mut options)?;
        options.finish()?;
        held.discard(&selection, &self.caller.name)?;
        Ok(Review::of(&held)?)
    }

    fn held_run(self, run: RunId) -> ApiResult<HeldRun> {
        self.find_run(run)?;
        Ok(HeldRun::open(&self.state.engine, run)?)
    }
}

/// An empty one must not pass for none, which means all records.
fn selection(options: &mut Options) -> ApiResult<Selection> {
    if let Some((name, _)) =
        options.given.iter().find(|(name, value)| matches!(&**name, "key" | "number") && value.is_empty())
    {
        return Err(ApiError::bad_request(format!(
            "`{name}` is empty; give a record's {name}, or leave it out for all"
        )));
    }
    let parse =
        |text: &String| text.parse().map_err(|_| ApiError::bad_request(format!("`{text}` is no record's number")));
    let records = options.all("number").iter().map(parse).collect::<ApiResult<_>>()?;
    Ok(Selection { keys: options.all("key"), records })
}
