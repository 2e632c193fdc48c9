//! What puts runs into the queue, and takes them out. These are all the options that a caller has.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Seek;
use std::time::Duration;

use axum::http::StatusCode;

use super::{ApiError, ApiResult, Handlers, Options};
use crate::common::{Error, Keyword};
use crate::config::SettingKey;
use crate::descriptor::{Pass, SourceOptions};
use crate::engine::{self, DEFAULT_PRUNE_LIMIT, ExportRequest, ImportRequest, Job, ResumeOptions, Task, UndoRequest};
use crate::export::{OutputOptions, Template};
use crate::ledger::{RunId, RunKind};
use crate::service::submission::Submission;

/// How many changed records a preview's file of changes has.
const KEPT_CHANGES: u64 = 200;
const CANCEL_WAIT: Duration = Duration::from_secs(3);

pub struct Upload {
    pub name: String,
    pub file: File,
}

impl Handlers<'_> {
    pub fn check_capacity(self) -> ApiResult<()> {
        if self.state.is_queue_full()? {
            let limit = self.state.engine.configuration.service.max_jobs;
            let message = format!("the queue has {limit} jobs, which is its limit; try again later");
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        Ok(())
    }

    pub fn import(self, options: Options, uploads: Vec<Upload>) -> ApiResult<RunId> {
        let request = self.import_request(options)?;
        if uploads.is_empty() {
            return Err(ApiError::bad_request("there is no file; choose one"));
        }
        let rewound = |Upload { name, mut file }| file.rewind().map(|()| (name, file)).map_err(Error::from);
        Ok(self.state.submit_import(self.check_import(request)?, uploads.into_iter().map(rewound))?)
    }

    pub(super) fn check_import(self, request: ImportRequest) -> Result<Submission, Error> {
        self.state.check_import(request, &self.caller.name, KEPT_CHANGES)
    }

    pub fn import_request(self, mut options: Options) -> ApiResult<ImportRequest> {
        let mut request = self.base_request(&mut options)?;
        request.overrides.mode = options.keyword("mode")?;
        request.overrides.set = max_errors(&mut options);
        let invalid_pass = || ApiError::bad_request("`pass` is none; use data, relations or all");
        let pass = options.text("pass").filter(|pass| pass != "all");
        request.pass = pass.map(|pass| Pass::from_keyword(&pass).ok_or_else(invalid_pass)).transpose()?;
        request.only = options.all("only").iter().flat_map(|list| list.split(',')).map(String::from).collect();
        request.dry_run = options.flag("dry_run")?;
        request.allow_empty = options.flag("allow_empty")?;
        request.is_atomic = options.flag("atomic")?;
        request.overwrites = options.flag("overwrite")?;
        request.guards = options.pairs("guard")?;
        let prunes = options.flag("prune")?;
        let prune_limit = options.parsed("max_prune")?.unwrap_or(DEFAULT_PRUNE_LIMIT);
        request.prune = prunes.then_some(prune_limit);
        options.finish()?;
        Ok(request)
    }

    pub fn export(self, mut options: Options) -> ApiResult<RunId> {
        let base = self.base_request(&mut options)?;
        let not_shipped = || ApiError::bad_request("`template` can only name a shipped one; use google-merchant");
        let template = options.text("template").map(|name| Template::shipped(&name).ok_or_else(not_shipped));
        let layout = OutputOptions {
            format: options.keyword("format")?,
            template: template.transpose()?,
            indent: options.parsed("indent")?,
            encoding: options.text("encoding"),
            is_gzipped: options.flag("gzip")?,
            is_raw: options.flag("raw")?,
        };
        let conditions = options.pairs("where")?;
        let since = options.parsed("since")?;
        let request = ExportRequest { base, layout, conditions, since, ..ExportRequest::default() };
        options.finish()?;
        self.check_capacity()?;
        Ok(self.state.submit_export(request, &self.caller.name)?)
    }

    pub fn undo(self, run: RunId, mut options: Options) -> ApiResult<RunId> {
        let original = self.find_run(run)?;
        let dry_run = options.flag("dry_run")?;
        let skips_conflicts = options.flag("skip_conflicts")?;
        let request = UndoRequest { run, dry_run, skips_conflicts, is_confined: self.caller.is_confined() };
        options.finish()?;
        self.check_capacity()?;
        Ok(self.state.submit_undo(&original, request, &self.caller.name, KEPT_CHANGES)?)
    }

    pub fn confirm(self, preview: RunId, mut options: Options) -> ApiResult<RunId> {
        let preview = self.find_run(preview)?;
        let overwrites_newer = options.flag("overwrite_newer")?;
        options.finish()?;
        self.check_capacity()?;
        Ok(self.state.confirm(&preview, overwrites_newer, self.caller)?)
    }

    /// A new preview in place of a full sync's, if a later run may have added what that would delete.
    pub fn renew_preview(self, preview: RunId) -> ApiResult<Option<RunId>> {
        let preview = self.find_run(preview)?;
        let job = self.state.reader.read(|connection| Job::of(connection, &preview))?;
        let Task::Import(request) = &job.task else { return Ok(None) };
        if request.prune.is_none() || !preview.report.dry_run || self.state.confirmed_as(preview.id)?.is_some() {
            return Ok(None);
        }
        let pipeline = request.descriptor(&self.state.engine)?.compile().map_err(Error::from)?;
        let later = engine::later_work(&self.state.reader, &pipeline, &request.unit, preview.id, preview.id)?;
        // Entries never end. The limit of the confirmed run spares what they add.
        if later.runs.iter().all(|run| run.report.kind == RunKind::Entries) {
            return Ok(None);
        }
        self.check_capacity()?;
        Ok(Some(self.state.repeat_preview(&preview, job, self.caller)?))
    }

    pub fn resume(self, run: RunId, mut options: Options) -> ApiResult<RunId> {
        let stored_run = self.find_run(run)?;
        let resume_options = ResumeOptions {
            set: max_errors(&mut options),
            max_prune: options.parsed("max_prune")?,
            skips_conflicts: options.flag("skip_conflicts")?,
            overwrites_newer: options.flag("overwrite_newer")?,
        };
        options.finish()?;
        self.state.requeue(&stored_run, resume_options, self.caller)?;
        Ok(run)
    }

    pub fn cancel(self, run: RunId, options: Options) -> ApiResult<RunId> {
        self.find_run(run)?;
        options.finish()?;
        engine::cancel(&self.state.engine.address.with_lease(None), run, CANCEL_WAIT)?;
        Ok(run)
    }

    /// What imports and exports have in common.
    fn base_request(self, options: &mut Options) -> ApiResult<ImportRequest> {
        let unit = self.unit(options.text("unit"))?;
        let pipeline = self.state.engine.catalog().named(&options.required("pipeline")?)?.name;
        let params: BTreeMap<_, _> = options.pairs("param")?.into_iter().collect();
        let source = options.source()?;
        if let Some((key, _)) = source.iter().find(|(key, _)| SourceOptions::is_path_key(key)) {
            return Err(ApiError::bad_request(format!("`{key}` names a file of the server; set it in the descriptor")));
        }
        if params.contains_key("unit") {
            return Err(ApiError::bad_request("the unit is no parameter here; give it as `unit`"));
        }
        Ok(ImportRequest {
            pipeline,
            unit,
            params,
            source,
            is_confined: self.caller.is_confined(),
            ..ImportRequest::default()
        })
    }
}

fn max_errors(options: &mut Options) -> Vec<(String, String)> {
    Vec::from_iter(options.text("max_errors").map(|limit| (SettingKey::MaxErrors.to_string(), limit)))
}
