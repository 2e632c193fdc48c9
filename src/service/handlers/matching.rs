//! Trying a run's files again under other options: how they would be read, and the choices that were kept.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{ApiError, ApiResult, Handlers, Options};
use crate::common::{Error, Keyword};
use crate::config::SettingKey;
use crate::descriptor::SourceOptions;
use crate::engine::file_sample::{FileSample, SampledFile};
use crate::engine::{ImportRequest, Job, Task};
use crate::ledger::matchings::{self, Matching};
use crate::ledger::runs::StoredRun;
use crate::ledger::{FileRole, RunId, contents};

/// The source options that cannot change a file's headings.
const BELOW_HEADINGS: [&str; 6] = ["rename", "decimal", "date_format", "timezone", "null", "skip_last"];

#[derive(Serialize)]
pub struct SampleView {
    #[serde(flatten)]
    pub sample: FileSample,
    /// What was kept for the same headings, unless that is chosen already.
    pub kept: Option<Matching>,
}

impl Handlers<'_> {
    /// Its request, if its files are stored and the options of a submitted run can say all of that.
    pub(super) fn repeatable_request(self, stored_run: &StoredRun) -> ApiResult<Option<ImportRequest>> {
        let reader = &self.state.reader;
        let job = reader.read(|connection| Ok(Job::of(connection, stored_run).ok()))?;
        let Some(Job { task: Task::Import(request), .. }) = job else { return Ok(None) };
        let is_plain = request.pipeline == stored_run.report.pipeline
            && request.approval.is_none()
            && request.overrides.properties.is_none()
            && request.overrides.set.iter().all(|(key, _)| key == SettingKey::MaxErrors.as_str())
            && !request.source.iter().any(|(key, _)| SourceOptions::is_path_key(key));
        Ok(Some(*request).filter(|_| is_plain).zip(self.inputs(stored_run.id)?.first()).map(|(request, _)| request))
    }

    fn inputs(self, run: RunId) -> ApiResult<Vec<contents::Content>> {
        Ok(self.state.reader.read(|connection| contents::with_role(connection, run, FileRole::Input))?)
    }

    fn required_request(self, run: RunId) -> ApiResult<ImportRequest> {
        let cause = "has no stored file, or has settings that only the command line can give; upload its file again";
        Ok(self
            .repeatable_request(&self.find_run(run)?)?
            .ok_or_else(|| Error::Precondition(format!("run {run} {cause}")))?)
    }

    /// Those with which the run was submitted, but for `dry_run`.
    pub fn import_options(self, run: RunId) -> ApiResult<Options> {
        let request = self.required_request(run)?;
        let flags = [
            ("allow_empty", request.allow_empty),
            ("atomic", request.is_atomic),
            ("overwrite", request.overwrites),
            ("prune", request.prune.is_some()),
        ];
        let texts = [
            ("pipeline", Some(request.pipeline)),
            ("unit", Some(request.unit)),
            ("mode", request.overrides.mode.map(|mode| mode.to_string())),
            ("pass", request.pass.map(|pass| pass.as_str().into())),
            ("only", (!request.only.is_empty()).then(|| request.only.join(","))),
            ("max_prune", request.prune.map(|limit| limit.to_string())),
            ("max_errors", request.overrides.set.last().map(|(_, limit)| limit.clone())),
        ];
        let mut given: Vec<_> = texts.into_iter().filter_map(|(name, text)| Some((name.to_owned(), text?))).collect();
        given.extend(flags.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| (name.into(), "true".into())));
        given.extend(request.params.into_iter().map(|(name, value)| (format!("param.{name}"), value)));
        given.extend(request.guards.into_iter().map(|(name, limit)| (format!("guard.{name}"), limit)));
        Ok(Options::new(given).with_source(&request.source))
    }

    /// Submits a run's files again.
    pub fn retry(self, run: RunId, options: Options) -> ApiResult<RunId> {
        self.required_request(run)?;
        let request = self.import_request(options)?;
        self.check_capacity()?;
        Ok(self.state.submit_stored(self.check_import(request)?, self.inputs(run)?)?)
    }

    /// Of the run's first file. None for an archive or workbook above `max_bytes`.
    pub fn sample(self, run: RunId, options: Options, max_bytes: i64) -> ApiResult<Option<SampleView>> {
        let request = self.import_request(options)?;
        let Some(file) = self.sampled_file(run, max_bytes)? else { return Ok(None) };
        let engine = &self.state.engine;
        let sample = file.sample(&request, engine);
        let mut headings = BTreeMap::from([(above_headings(&request.source), sample.headings())]);
        let has_same_headings = |kept: &Matching| {
            let read =
                || file.sample(&ImportRequest { source: kept.source.clone(), ..request.clone() }, engine).headings();
            *headings.entry(above_headings(&kept.source)).or_insert_with(read) == kept.headings
        };
        let all =
            self.state.reader.read(|connection| matchings::latest(connection, &request.pipeline, &request.unit))?;
        let in_force = as_options(&request.source);
        let is_chosen = all.iter().any(|kept| as_options(&kept.source) == in_force);
        let kept = all.into_iter().filter(|_| !is_chosen).find(has_same_headings);
        Ok(Some(SampleView { sample, kept }))
    }

    /// Keeps the source options for files of the same pipeline and unit that have the same headings.
    pub fn keep_matching(self, run: RunId, options: Options) -> ApiResult<()> {
        let request = self.import_request(options)?;
        let sample = self.sampled_file(run, i64::MAX)?.map(|file| file.sample(&request, &self.state.engine));
        let headings = sample.map(|sample| sample.headings()).filter(|headings| !headings.is_empty());
        let headings =
            headings.ok_or_else(|| ApiError::bad_request("no headings are found, so nothing can be kept"))?;
        let matching = Matching { headings, source: request.source, user: self.caller.name.clone() };
        Ok(self
            .state
            .database
            .write(|tx| matchings::keep(tx.connection, &request.pipeline, &request.unit, &matching))?)
    }

    fn sampled_file(self, run: RunId, max_bytes: i64) -> ApiResult<Option<SampledFile>> {
        self.find_run(run)?;
        let Some(input) = self.inputs(run)?.into_iter().next() else { return Ok(None) };
        Ok(SampledFile::fetch(&self.state.engine, &self.state.reader, &input, max_bytes)?)
    }
}

fn above_headings(source: &[(String, String)]) -> BTreeSet<(String, String)> {
    source.iter().filter(|(key, _)| !BELOW_HEADINGS.contains(&key.as_str())).cloned().collect()
}

/// The same for the same choices, in whatever order.
fn as_options(source: &[(String, String)]) -> BTreeSet<(String, String)> {
    Options::default().with_source(source).given.into_iter().collect()
}
