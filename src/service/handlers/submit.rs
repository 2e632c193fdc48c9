//! What puts runs into the queue, and takes them out. These are all the options that a caller has.

use std::fs::File;
use std::io::Seek;
use std::time::Duration;

use axum::http::StatusCode;

use super::{ApiError, ApiResult, Handlers, Options};
use crate::common::{Error, Keyword};
use crate::config::SettingKey;
use crate::descriptor::{self, Pass};
use crate::engine::{self, ExportRequest, ImportRequest, PruneLimit, ResumeOptions, UndoRequest};
use crate::export::{OutputOptions, Template};
use crate::ledger::RunId;

/// How many changed records a preview keeps.
const KEPT_CHANGES: u64 = 200;
const CANCEL_WAIT: Duration = Duration::from_secs(3);
const DEFAULT_PRUNE_LIMIT: PruneLimit = PruneLimit::Percent(10.0);

pub struct Upload {
    pub name: String,
    pub file: File,
}

impl Handlers<'_> {
    pub fn check_room(self) -> ApiResult<()> {
        let most = self.state.engine.configuration.service.max_jobs;
        if self.state.is_full()? {
            Err(ApiError::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("the queue has {most} jobs, which is its limit; try again later"),
            ))
        } else {
            Ok(())
        }
    }

    pub fn import(self, mut options: Options, uploads: Vec<Upload>) -> ApiResult<RunId> {
        let mut request = self.request(&mut options)?;
        request.overrides.mode = options.word("mode")?;
        request.overrides.set = max_errors(&mut options);
        request.pass = match options.text("pass").filter(|pass| pass != "all") {
            Some(pass) => Some(
                Pass::from_keyword(&pass)
                    .ok_or_else(|| ApiError::wrong("`pass` is none; use data, relations or all"))?,
            ),
            None => None,
        };
        request.only = options.all("only").iter().flat_map(|list| list.split(',')).map(String::from).collect();
        (request.dry_run, request.allow_empty, request.is_atomic) =
            (options.flag("dry_run")?, options.flag("allow_empty")?, options.flag("atomic")?);
        request.prune = options.flag("prune")?.then_some(options.parsed("max_prune")?.unwrap_or(DEFAULT_PRUNE_LIMIT));
        options.finish()?;
        if uploads.is_empty() {
            return Err(ApiError::wrong("there is no file; choose one"));
        }
        let submission = self.state.check_import(request, &self.caller.name, KEPT_CHANGES)?;
        let rewound = |Upload { name, mut file }| file.rewind().map(|()| (name, file)).map_err(Error::from);
        Ok(self.state.submit_import(submission, uploads.into_iter().map(rewound))?)
    }

    pub fn export(self, mut options: Options) -> ApiResult<RunId> {
        let base = self.request(&mut options)?;
        let template = options.text("template").map(|name| {
            Template::shipped(&name)
                .ok_or_else(|| ApiError::wrong("`template` can only name a shipped one; use google-merchant"))
        });
        let layout = OutputOptions {
            format: options.word("format")?,
            template: template.transpose()?,
            indent: options.parsed("indent")?,
            encoding: options.text("encoding"),
            is_gzipped: options.flag("gzip")?,
            is_raw: options.flag("raw")?,
        };
        let request = ExportRequest {
            base,
            layout,
            conditions: options.pairs("where")?,
            since: options.parsed("since")?,
            ..ExportRequest::default()
        };
        options.finish()?;
        self.check_room()?;
        Ok(self.state.submit_export(request, &self.caller.name)?)
    }

    pub fn undo(self, run: RunId, mut options: Options) -> ApiResult<RunId> {
        let (original, request) = (
            self.find_run(run)?,
            UndoRequest { run, dry_run: options.flag("dry_run")?, skips_conflicts: options.flag("skip_conflicts")? },
        );
        options.finish()?;
        self.check_room()?;
        Ok(self.state.submit_undo(&original, request, &self.caller.name, KEPT_CHANGES)?)
    }

    pub fn confirm(self, preview: RunId, options: Options) -> ApiResult<RunId> {
        let preview = self.find_run(preview)?;
        options.finish()?;
        self.check_room()?;
        Ok(self.state.confirm(&preview, &self.caller.name)?)
    }

    pub fn resume(self, run: RunId, mut options: Options) -> ApiResult<RunId> {
        let stored_run = self.find_run(run)?;
        let resume_options = ResumeOptions {
            set: max_errors(&mut options),
            max_prune: options.parsed("max_prune")?,
            skips_conflicts: options.flag("skip_conflicts")?,
        };
        options.finish()?;
        Ok(self.state.requeue(&stored_run, resume_options).map(|()| run)?)
    }

    pub fn cancel(self, run: RunId, options: Options) -> ApiResult<RunId> {
        self.find_run(run)?;
        options.finish()?;
        Ok(engine::cancel(&self.state.engine.address.with_lease(None), run, CANCEL_WAIT).map(|_| run)?)
    }

    fn request(self, options: &mut Options) -> ApiResult<ImportRequest> {
        let unit = self.unit(options.text("unit"))?;
        let pipeline = descriptor::named(&options.required("pipeline")?, &self.state.engine.home)?.name;
        let request = ImportRequest {
            pipeline,
            unit,
            params: options.pairs("param")?.into_iter().collect(),
            source: options.pairs("source")?,
            ..ImportRequest::default()
        };
        if request.params.contains_key("unit") {
            Err(ApiError::wrong("the unit is no parameter here; give it as `unit`"))
        } else {
            Ok(request)
        }
    }
}

fn max_errors(options: &mut Options) -> Vec<(String, String)> {
    Vec::from_iter(options.text("max_errors").map(|limit| (SettingKey::MaxErrors.to_string(), limit)))
}
