//! What puts runs into the queue, and takes them out. These are all the options that a caller has.

use std::fs::File;
use std::io::Seek;
use std::time::Duration;

use axum::http::StatusCode;

use super::{Answer, Failure, Office, Options};
use crate::common::{Error, Word};
use crate::config::Key;
use crate::descriptor::{self, Pass};
use crate::engine::{self, Amendments, ExportRequest, PruneLimit, Request, UndoRequest};
use crate::export::{Layout, Template};
use crate::ledger::RunId;

/// How many changed records a preview keeps.
const KEPT_CHANGES: u64 = 200;
const CANCEL_WAIT: Duration = Duration::from_secs(3);
const DEFAULT_PRUNE_LIMIT: PruneLimit = PruneLimit::Percent(10.0);

pub struct Upload {
    pub name: String,
    pub file: File,
}

impl Office<'_> {
    pub fn check_room(self) -> Answer<()> {
        let most = self.desk.engine.configuration.service.max_jobs;
        if self.desk.is_full()? {
            Err(Failure::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("the queue has {most} jobs, which is its limit; try again later"),
            ))
        } else {
            Ok(())
        }
    }

    pub fn import(self, mut options: Options, uploads: Vec<Upload>) -> Answer<RunId> {
        let mut request = self.request(&mut options)?;
        request.overrides.mode = options.word("mode")?;
        request.overrides.set = max_errors(&mut options);
        request.pass = match options.text("pass").filter(|pass| pass != "all") {
            Some(pass) => Some(
                Pass::from_word(&pass).ok_or_else(|| Failure::wrong("`pass` is none; use data, relations or all"))?,
            ),
            None => None,
        };
        request.only = options.all("only").iter().flat_map(|list| list.split(',')).map(String::from).collect();
        (request.dry_run, request.allow_empty, request.is_atomic) =
            (options.flag("dry_run")?, options.flag("allow_empty")?, options.flag("atomic")?);
        request.prune = options.flag("prune")?.then_some(options.parsed("max_prune")?.unwrap_or(DEFAULT_PRUNE_LIMIT));
        options.finish()?;
        if uploads.is_empty() {
            return Err(Failure::wrong("there is no file; choose one"));
        }
        let submission = self.desk.check_import(request, &self.caller.name, KEPT_CHANGES)?;
        let rewound = |Upload { name, mut file }| file.rewind().map(|()| (name, file)).map_err(Error::from);
        Ok(self.desk.submit_import(submission, uploads.into_iter().map(rewound))?)
    }

    pub fn export(self, mut options: Options) -> Answer<RunId> {
        let base = self.request(&mut options)?;
        let template = options.text("template").map(|name| {
            Template::shipped(&name)
                .ok_or_else(|| Failure::wrong("`template` can only name a shipped one; use google-merchant"))
        });
        let layout = Layout {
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
        Ok(self.desk.submit_export(request, &self.caller.name)?)
    }

    pub fn undo(self, run: RunId, mut options: Options) -> Answer<RunId> {
        let (original, request) = (
            self.find(run)?,
            UndoRequest { run, dry_run: options.flag("dry_run")?, skips_conflicts: options.flag("skip_conflicts")? },
        );
        options.finish()?;
        self.check_room()?;
        Ok(self.desk.submit_undo(&original, request, &self.caller.name, KEPT_CHANGES)?)
    }

    pub fn confirm(self, preview: RunId, options: Options) -> Answer<RunId> {
        let preview = self.find(preview)?;
        options.finish()?;
        self.check_room()?;
        Ok(self.desk.confirm(&preview, &self.caller.name)?)
    }

    pub fn resume(self, run: RunId, mut options: Options) -> Answer<RunId> {
        let stored_run = self.find(run)?;
        let amendments = Amendments {
            set: max_errors(&mut options),
            max_prune: options.parsed("max_prune")?,
            skips_conflicts: options.flag("skip_conflicts")?,
        };
        options.finish()?;
        Ok(self.desk.requeue(&stored_run, amendments).map(|()| run)?)
    }

    pub fn cancel(self, run: RunId, options: Options) -> Answer<RunId> {
        self.find(run)?;
        options.finish()?;
        Ok(engine::cancel(&self.desk.engine.address.under(None), run, CANCEL_WAIT).map(|_| run)?)
    }

    fn request(self, options: &mut Options) -> Answer<Request> {
        let unit = self.unit(options.text("unit"))?;
        let pipeline = descriptor::named(&options.required("pipeline")?, &self.desk.engine.home)?.name;
        let request = Request {
            pipeline,
            unit,
            params: options.pairs("param")?.into_iter().collect(),
            source: options.pairs("source")?,
            ..Request::default()
        };
        if request.params.contains_key("unit") {
            Err(Failure::wrong("the unit is no parameter here; give it as `unit`"))
        } else {
            Ok(request)
        }
    }
}

fn max_errors(options: &mut Options) -> Vec<(String, String)> {
    Vec::from_iter(options.text("max_errors").map(|limit| (Key::MaxErrors.to_string(), limit)))
}
