//! What `run`, `resume` and `undo` share: signals, the preview, the report and the exit status.

use std::io;

use clap::Args;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::{CANCELLED, Exit, print, print_json, remark};
use crate::common::{CancelToken, Error};
use crate::engine::history::RecordChange;
use crate::engine::{DiffSink, Engine, Handle, RunControl, RunResult};
use crate::ledger::Report;
use crate::model::Status;

#[derive(Args)]
pub struct ForegroundArgs {
    /// Waits for locks that others hold, instead of failing
    #[arg(long)]
    pub wait: bool,
    /// Prints the report as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Default)]
pub struct PreviewArgs {
    /// Reports what would happen, and writes nothing
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run, shows each record's changes. With --json they are JSON Lines, and the report is the last line
    #[arg(long)]
    pub diff: bool,
}

impl ForegroundArgs {
    pub fn run_in_foreground(
        &self,
        engine: &Engine,
        preview: &PreviewArgs,
        run: impl FnOnce(&RunControl<'_>) -> RunResult,
    ) -> Result<Exit, Error> {
        let (show, handle) = (
            |change: &RecordChange| self.show_change(change),
            Handle { cancel_token: stop_on_signals()?, ..Handle::default() },
        );
        let diff = preview.diff.then_some(DiffSink { each: &show, limit: None });
        let (report, result) =
            run(&RunControl { waits: self.wait, is_foreground: true, diff, ..RunControl::new(engine, &handle) });
        self.show_report(&report, preview.diff)?;
        report.undelivered.iter().for_each(|cause| remark("warning", cause));
        let Err(error) = result else {
            return Ok(if report.status == Status::Partial { Exit::Partial } else { Exit::Success });
        };
        let exit = Exit::after(&error);
        if let (Some(run), Error::Db(_) | Error::TooManyErrors(_)) =
            (report.run.filter(|_| report.kind != crate::ledger::RunKind::Export), error)
        {
            remark("note", &format!("`impex resume {run}` goes on from where it stopped"));
        }
        Ok(exit)
    }

    pub fn show_change(&self, change: &RecordChange) -> Result<(), Error> {
        if self.json { print_line(change) } else { print(&change.to_string()) }
    }

    pub fn show_report(&self, report: &Report, has_diff: bool) -> Result<(), Error> {
        match (self.json, has_diff) {
            (true, true) => print_line(report),
            (true, false) => print_json(report),
            _ if report.passes.is_empty() => Ok(()),
            _ => print(&format!("{}{report}", if has_diff { "\n" } else { "" })),
        }
    }
}

/// Until the stop is listened to, Ctrl-C and SIGTERM end the process at once.
pub fn stop_on_signals() -> io::Result<CancelToken> {
    let cancel_token = CancelToken { is_unobserved: std::sync::Arc::new(true.into()), ..CancelToken::default() };
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_shutdown(signal, CANCELLED.into(), cancel_token.is_unobserved.clone())?;
        flag::register(signal, cancel_token.is_cancelled.clone())?;
    }
    Ok(cancel_token)
}

fn print_line(value: &impl serde::Serialize) -> Result<(), Error> {
    print(&(serde_json::to_string(value).map_err(io::Error::from)? + "\n"))
}
